"""The Python numbers that a fused function is given."""

import math

import numpy as np
import pytest

import lazyexpr as lx
from tests.checks import assert_same, ramp
from tests.fusing import is_replayed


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


def test_a_comparison_needs_one_trace_for_each_answer():
    def damped(x, rate):
        if rate < 0:
            raise ValueError("a negative rate")
        return x * min(rate, 1.0) if rate else -x

    fused, traces = lx.fuse(damped, strict=True), lx.stats().traces
    for rate in (0.5, 0.25, 2.0, 0.0, 0.75, 3.0, -0.0, 0.1):
        assert_same(fused(ramp(3), rate), damped(ramp(3), rate))
        with pytest.raises(ValueError, match="a negative rate"):
            fused(ramp(3), -1 - rate)
    assert lx.stats().traces == traces + 3


def test_a_comparison_may_guard_arithmetic_that_would_fail():
    def scaled(x, k):
        return x * (1 / k) if k and 1 / k > 0.3 else x + k

    fused = lx.fuse(scaled, strict=True)
    for k in (2, 0, 5, 3, 0, 7):
        assert_same(fused(ramp(3), k), scaled(ramp(3), k))


@pytest.mark.parametrize("function", [lambda x, k: x < k, lambda x, k: k < x, lambda x, k: np.clip(x, 0, k)])
def test_a_number_beyond_the_dtype_does_not_stand_for_one_within_it(function):
    fused, x = lx.fuse(function, strict=True), np.uint8([1, 5, 200])
    for k in (300, 3, 400, 6, 300):
        assert_same(fused(x, k), function(x, k))


def test_an_operation_on_numbers_alone_goes_with_any_device(xp):
    def fill(x, k):
        lx.add(3, k + 1, out=x[1:])
        return x * lx.sqrt(lx.maximum(k, 1))

    fused, traces = lx.fuse(fill, strict=True), lx.stats().traces
    for k in (4.0, 9.0, -1.0):
        x = xp.asarray([1.0, 1.0])
        assert fused(x, k).tolist() == [math.sqrt(max(k, 1)), (k + 4) * math.sqrt(max(k, 1))]
        assert x.tolist() == [1, k + 4]
    assert lx.stats().traces == traces + 1


def test_a_function_that_needs_a_trace_for_every_call_is_mostly_called():
    fused, x, traces = lx.fuse(lambda x, i: x[i] * 2), ramp(1000), lx.stats().traces
    with pytest.warns(RuntimeWarning, match="change too often"):
        assert [fused(x, i) for i in range(1000)] == (x * 2).tolist()
    assert lx.stats().traces - traces < 150
    for _ in range(100):
        fused(x, 500)
    assert is_replayed(fused, x, 500)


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
