"""Programs in which NumPy's own arrays take part, and write to memory without telling the engine.

A program is a list of statements. Variables such as v1 are the library's, and those such as a2 are ndarrays.
Values stay small multiples of 1/16, so that comparisons need no tolerance.

    values         which values a program may hold
    sides          one side's names, and what the judges have in common
    blanks         fills templates in, to suit the variables that exist
    shared_memory  the templates and the judge for `lazyexpr`
    drop_in        the same for `lazyexpr.numpy`
    search         writes programs, runs them, and shortens those that fail
"""
