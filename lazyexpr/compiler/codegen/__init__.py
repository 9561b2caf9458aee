"""From the kernel IR to LLVM IR: one lowering, written against what a `Target` provides."""
