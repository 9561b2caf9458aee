"""The Python numbers that a fused function is given."""

import numpy as np
import pytest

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


BYTES = np.uint8([200, 1])


@pytest.mark.parametrize(
    "function",
    [
        lambda x, k: x + np.where(BYTES > 9, BYTES, k),
        lambda x, k: x + np.select([BYTES > 9, BYTES < 9], [np.float32(BYTES), k]),
        lambda x, k: x.astype(np.result_type(BYTES, k)) + k,
        lambda x, k: (np.copyto(filled := BYTES.copy(), k), x + filled)[1],
    ],
)
def test_a_number_takes_on_an_ndarrays_dtype_in_numpys_functions(function):
    fused, x = lx.fuse(function), np.uint8([100, 100])
    for k in (3, 4, 3):
        assert_same(fused(x, k), function(x, k))


def test_a_number_beside_a_tensor_in_numpys_functions_stays_an_argument():
    fused, x, traces = lx.fuse(lambda x, k: np.clip(k, 0, np.where(x > 2, x, k))), ramp(4), lx.stats().traces
    for k in (1.5, 2.5, 3.5):
        assert_same(fused(x, k), np.clip(k, 0, np.where(x > 2, x, k)))
    assert lx.stats().traces == traces + 1
