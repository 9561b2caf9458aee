"""Bytes that share a divisor are divided by its reciprocal."""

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
