"""When work runs, and what keeps laziness invisible.

evaluation   gives pending nodes memory, one plan at a time
repeats      recognises an elementwise statement that has run before
retention    decides which intermediate results are stored on the way
growth       evaluates graphs that have grown too large, or pin too much memory
writes       assignment, in place or through temporaries
readers      keeps pending expressions from seeing a write
guards       does the same for writes that the engine cannot see, with copies and `seals`
failures     gives an error in the data its cause and its line
overlap      whether loads share memory
scatters     assignment at computed positions
saving       writes to files, which tensors may be mapped from
transfers    copies between devices
eager        runs every operation at once in NumPy, for debugging
recording    the hook through which `fuse` watches
numbers      the Python numbers that `fuse` keeps as arguments
"""
