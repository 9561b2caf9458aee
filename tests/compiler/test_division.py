"""Integers are divided by way of reciprocals and floats, and still exactly."""

import numpy as np
import pytest

import lazyexpr as lx
from tests.support import host


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_every_byte_by_every_divisor(xp, dtype):
    values = np.arange(256).astype(dtype)
    divisors = values[:, None]
    for operation in (np.floor_divide, np.remainder):
        found = getattr(lx, operation.__name__)(xp.asarray(values), xp.asarray(divisors))
        np.testing.assert_array_equal(host(found), operation(values, divisors), strict=True)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_huge_dividends_at_and_beside_multiples_of_the_divisor(xp, dtype):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    sizes = [0, 1, 2, 3, 7, 10**9, 86400 * 10**9, 2**50 - 1, 2**50 + 1, *rng.integers(2**49, size=9) >> 20]
    divisors = np.array([sizes, np.negative(sizes)]).reshape(-1, 1).astype(dtype)
    values = rng.integers(limits.min, limits.max, 64, dtype) >> (np.arange(64) % 20).astype(dtype)
    values[:2] = limits.min, limits.max
    with np.errstate(all="ignore"):
        multiples = values // divisors * divisors
        dividends = np.hstack([multiples, multiples - 1, multiples + 1, multiples * 0 + values])
        for operation in (np.floor_divide, np.remainder, np.fmod):
            found = operation(xp.asarray(dividends), xp.asarray(divisors))
            np.testing.assert_array_equal(host(found), operation(dividends, divisors), strict=True)
