"""The CPU target: lanes are an explicit LLVM vector, and a worker is a thread. `builds` is the way in."""
