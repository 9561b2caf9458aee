"""What users touch: tensors and functions, with NumPy's rules for types, shapes and errors.

Each part imports only those before it: core, functions, protocols, tensor, shortcuts. The first three
name `Tensor` in annotations alone, and make one through its base class, `Handle`.
"""
