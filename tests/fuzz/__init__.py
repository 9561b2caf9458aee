"""A differential fuzzer: a Hypothesis state machine writes whole programs and runs them beside NumPy.

A program is Python text, so a failure reads as its own report. `python -m tests.fuzz` runs long.

    inputs      arrays in awkward layouts, next to pages that must not be touched
    thresholds  the sizes at which schedules change, and how to bring them down
    exactness   which results the rules determine, so that comparisons need no tolerance
    oracle      NumPy under our names, refusing all other results
    differences its gradients
    rewriting   keeps NumPy from shortcuts that change what it gives
    comparison  both sides in step, compared after each statement
    grammar     the statements, as templates
    writer      fills the templates in, to suit the variables that exist
    program     adds the statements that the oracle accepts
    functions   adds functions to fuse and to differentiate
    machine     the rules, and the search
    outside     a generator of its own, for writes behind the engine's back and for `lazyexpr.numpy`
    long_run    the command line
"""
