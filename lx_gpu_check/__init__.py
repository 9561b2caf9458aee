"""Checks and times lazyexpr on a real GPU. It is installed with lazyexpr, and uses it as any program does.

__main__    the order of the work, and its time limits
worker      the process that does it
cases       programs whose results must be NumPy's
workloads   the programs that speed is judged on, on the CPU too; `awkward` has ten more
timing      their times, and that of the device's own copy
peers       the same programs in CuPy, JAX and PyTorch
report      the one file that comes out
"""
