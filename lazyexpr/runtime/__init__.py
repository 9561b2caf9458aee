"""Running plans.

executable   a plan with a runner for each step, and the cache of those
plans        where its steps come from: a template, `disk_cache` or the planner
sources      the digest of the package's code, which is in the key of all that is kept on disk
runner       what a backend makes of a step
cpu, cuda    the two backends
compiler     from a kernel to its two builds, through `disk_cache` and `jit`, which alone knows llvmlite
workers      the pool of threads, whose size is set in `threads`
interrupts   signals, such as Ctrl-C, in work that Python cannot see into
memory       storages, and which of them are the same memory; large ones are reused through `pool`
maps         which file lies behind a piece of memory
files        replacing a file's contents, all or nothing
dlpack       the fields of DLPack's capsules
"""
