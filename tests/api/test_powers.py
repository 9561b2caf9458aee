"""The short cuts of NumPy's powers, where they show in a dtype or a value."""

import numpy as np
import pytest

import lazyexpr as lx
from tests.checks import assert_same
from tests.support import host


@pytest.mark.parametrize("power", [lambda x, k: x**k, lambda x, k: np.power(x, k)], ids=["operator", "ufunc"])
def test_powers_of_booleans(xp, power):
    array, fused = np.array([True, False]), lx.fuse(power)
    for k in (0, 1, 2, 3, 0.5, 2.0, 2, 3):
        # Before NumPy 2.3, its operator took 2.0 for the integer.
        want = (np.power if type(k) is float else power)(array, k)
        assert_same(power(xp.asarray(array), k), want)
        assert_same(fused(xp.asarray(array), k), want)
        assert_same(fused(array, k), want)


def assert_same_signs(got, want):
    assert_same(got, want)
    assert_same(np.signbit(host(got)[want == 0]), np.signbit(want[want == 0]))


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.3.0", reason="its short cuts were others")
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_one_exponent_of_a_half_is_a_square_root(xp, dtype):
    array = np.array([-0.0, 0.0, -np.inf, np.inf, -4, 4], dtype)
    x = xp.asarray(array)
    assert_same_signs(x**0.5, array**0.5)
    assert_same_signs(lx.pow(x, 0.5), np.power(array, 0.5))
    for shape, value in [((), 0.5), ((1,), 0.5), ((6,), 0.5), ((), 1.5), ((), 3)]:
        assert_same_signs(x ** xp.full(shape, value, dtype), array ** np.full(shape, value, dtype))


def test_an_exponent_of_a_half_has_its_gradient(xp):
    gradient = lx.grad(lambda y: (xp.asarray([4.0, 9.0]) ** y).sum())(xp.full((), 0.5))
    assert gradient.item() == pytest.approx(2 * np.log(4) + 3 * np.log(9))
