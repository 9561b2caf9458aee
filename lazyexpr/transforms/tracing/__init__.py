"""`fuse`: run a function once while recording its kernels, and from then on just launch them.

    function    the decorator, and the cache of traces
    arguments   takes a call apart, and puts its results together
    containers  lends the function its lists and dicts, and carries their changes back
    escapes     puts real values where the function left stand-ins
    aliasing    which of its arrays lie in the same memory
    recorder    turns one real run into a trace
    checks      raises an error in the data at the line that caused it
    trace       what was recorded, and how it is replayed on other memory
    state       finds everything else that the function can see
    snapshot    notices when any of that has changed
    bytecode    what one function's code mentions
    survey      what all the code that it can reach may do
    library     what is known of code that is not read: NumPy's, Python's and our own
    questions   whether the function could tell a stand-in from the real argument

While it is traced, a function gets *stand-ins*: tensors for ndarrays, and traced numbers for numbers.
A trace is kept only if replaying it is sure to equal calling the function. Otherwise the function
is simply called, and `stats().reasons` says why.
"""
