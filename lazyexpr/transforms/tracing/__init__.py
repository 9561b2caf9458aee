"""`fuse`: find the programs that a call of a function amounts to, and from then on just launch them.

    function    the decorator, and the cache of traces
    shortcuts   the quick way from a call to one of its `bindings`; `repeats` is quicker still
    arguments   sorts the `parts` of a call; `aliasing` says which of its arrays share memory
    labels      Series and DataArrays among them
    results     puts its results together

What the function can see:

    state       finds all of it; `snapshot` notices when any has changed, by its `conditions`
    survey      what its code may do, from the `bytecode` and from what is known of each `library`
    questions   whether it could tell a stand-in from the real thing

Tracing, which runs no kernel and has no effect:

    tracer      calls a twin of the function on stand-ins
    loans       its arguments, and what it assigns to them
    mirror      makes the twin, with `tripwires` for what no replay could repeat
    namespace   what it has in place of `numpy.zeros` and the like
    recorder    writes its statements down as `steps`, with the `fallbacks` to NumPy between them
    merging     joins those into few programs, by the `lifetimes` of stores and the `checks` of data
    trace       replays the programs on other memory; `explaining` shows them

A *stand-in* is a tensor for an array, or a traced number for a number. A trace is kept only if its replay
is sure to equal a call. Otherwise the function is called, and one of the `refusals` says why.
"""
