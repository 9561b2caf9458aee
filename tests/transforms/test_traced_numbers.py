"""The Python numbers that a fused function is given."""

import math

import numpy as np
import pytest

import lazyexpr as lx
from tests.checks import assert_same, ramp


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_function_of_a_number_needs_no_new_trace(dtype):
    def discounted(x, rate):
        return x * np.exp(-rate * 2) + math.sqrt(float(rate)), x * math.cos(rate), np.sqrt(rate)

    fused, x, traces = lx.fuse(discounted, strict=True), ramp(3).astype(dtype), lx.stats().traces
    for rate in (0.5, 0.25, 3.0):
        for got, want in zip(fused(x, rate), discounted(x, rate), strict=True):
            assert type(got) is type(want)
            np.testing.assert_array_equal(got, want, strict=True)
    assert lx.stats().traces == traces + 1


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
