"""A pure function from a program to kernels. It knows no address, and no size that it need not know.

plan       what fuses, and how each kernel is scheduled
codegen    from a kernel to LLVM IR, for the CPU and for NVPTX
ir         the kernels that pass between those two
operators  the table of elementwise operators, whose arithmetic is in `maths`
ssa        typed values that write LLVM IR as text
"""
