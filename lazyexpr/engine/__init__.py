"""When work runs, and what keeps laziness invisible.

statements   turns results and writes into one program, and runs it: the only way to a kernel
evaluation   gives pending nodes memory
retention    decides which intermediate results are stored on the way
growth       cuts a graph that has grown too large, or has come round a loop
pinning      bounds the memory that only pending expressions keep alive
writes       assignment, in place or through temporaries
readers      keeps pending expressions from seeing a write
guards       does the same for writes that the engine cannot see, with copies and `seals`
failures     gives an error in the data its cause and its line
overlap      whether loads share memory
scatters     assignment at computed positions
saving       writes to files, which tensors may be mapped from
transfers    copies between devices
eager        runs every operation at once in NumPy, for debugging
recording    the hook through which `fuse` takes over statements
numbers      the Python numbers that `fuse` keeps as arguments
"""
