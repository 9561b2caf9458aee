"""The sign of a NaN, which PTX's `neg`, `abs` and `cvt` lose."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyexpr as lx
from tests import standin
from tests.standin import specimens
from tests.support import host

VALUES = [np.nan, -np.nan, 0.0, -0.0, 1.5, -np.inf] * 3


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_real_operators_keep_to_numpys_signs(gpu, dtype):
    def results(xp, x):
        return -x, abs(x), xp.fabs(x), -abs(x), xp.copysign(2, -x), xp.copysign(x, -1), xp.signbit(x)

    a = np.array(VALUES, dtype)
    for result, expected in zip(results(lx, gpu.asarray(a)), results(np, a), strict=True):
        assert_array_equal(result := host(result), expected)
        assert_array_equal(np.signbit(result), np.signbit(expected))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["negative", "conj"])
def test_complex_operators_keep_to_numpys_bits(gpu, name, dtype):
    a = np.array(VALUES + VALUES[::-1], dtype).view(np.result_type(dtype, 1j))
    assert host(getattr(lx, name)(gpu.asarray(a))).tobytes() == getattr(np, name)(a).tobytes()


@pytest.mark.parametrize(
    ("function", "dtype", "signs"),
    [(abs, "float64", [0, 1]), (abs, "float32", [0, 0]), (lambda x: -x, "float32", [0, 0])],
)
def test_the_stand_in_does_not_treat_a_nan_as_a_number(function, dtype, signs):
    a = np.resize(np.array([np.nan, -np.nan], dtype), specimens.BLOCK)
    ptx, _ = specimens.elementwise(function, [a.dtype], 1, 90)
    standin.run(ptx, "k", 1, specimens.BLOCK, out := np.empty_like(a), a)
    assert np.isnan(out).all() and np.signbit(out[:2]).tolist() == signs
