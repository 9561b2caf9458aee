"""The Python numbers that a fused function is given."""

import lazyexpr as lx
from lazyexpr.engine.numbers import Formulas
from tests.checks import assert_same, ramp


def test_a_number_that_outlives_its_call_is_a_plain_value():
    formulas = Formulas()
    k = formulas.argument(3)
    formulas.is_open = False
    assert (-k, +k, abs(k), ~k, k + 1, 2**k) == (-3, 3, 3, -4, 4, 8)


def test_an_error_that_the_function_catches_ties_the_trace_to_the_number():
    def scaled(x, k):
        try:
            return x * (1 << k)
        except ValueError:
            return -x

    fused = lx.fuse(scaled)
    for k in (-1, 2, -1, 3):
        assert_same(fused(ramp(3), k), scaled(ramp(3), k))
