"""NumPy's arithmetic and maths functions, written once from primitive operations for every target.

Each function works lane by lane and is total. Inactive lanes hold garbage, so nothing here may
trap, loop for ever or produce poison, whatever bits it is given.

`elements`, `half` and `casts` say how each dtype is held in registers. `integer` and `floating` have
the operations with one right answer. The real functions are approximated with `primitives`,
`double_word` and `coefficients`, and the `complex_` modules are built on the real functions.
"""
