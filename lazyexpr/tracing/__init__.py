"""`fuse`: run a function once while recording its kernels, and from then on just launch them.

    function    the decorator, and the cache of traces
    arguments   takes a call apart, and puts its results together
    containers  lends the function its lists and dicts, and carries their changes back
    aliasing    which of its arrays lie in the same memory
    recorder    turns one real run into a trace
    trace       what was recorded, and how it is replayed on other memory
    state       notices when anything else that the function can see has changed

A trace is kept only if replaying it is sure to equal calling the function. Otherwise the function
is simply called, and `stats().reasons` says why.
"""
