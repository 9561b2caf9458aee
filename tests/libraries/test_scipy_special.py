"""SciPy's special functions on tensors and lazy arrays: its values and dtypes, from our kernels."""

import numpy as np
import pytest
from scipy import special

import lazyexpr as lx
import lazyexpr.numpy as lnp
from tests.checks import DTYPES, counting
from tests.differences import check
from tests.fusing import is_replayed
from tests.support import host

NAMES = ["erf", "erfc", "ndtr", "ndtri", "expit", "logit", "gammaln", "xlogy", "xlog1py"]
UFUNCS = [getattr(special, name) for name in NAMES]
EDGES = np.array([0, -0.0, 1, -1, 2, -2, 0.5, 0.25, 0.875, -0.5, -3.5, 7.5, 12, np.inf, -np.inf, np.nan])


def of_all(x):
    return [ufunc(*(x[:, None], x)[-ufunc.nin :]) for ufunc in UFUNCS]


def assert_close(results, expected):
    for name, got, want in zip(NAMES, results, expected, strict=True):
        info = np.finfo(want.dtype)
        np.testing.assert_allclose(host(got), want, 200 * info.eps, info.tiny, err_msg=name, strict=True)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float32", "float64"])
def test_values_and_dtypes_are_scipys(xp, dtype):
    x = EDGES.astype(dtype) if "float" in dtype else np.arange(-2, 9).astype(dtype)
    with counting() as moved:
        results = lx.evaluate(*of_all(xp.asarray(x)))
    assert_close(results, of_all(x))
    assert not moved.fallbacks


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if "complex" not in dtype])
def test_promotion_is_scipys(dtype):
    x = np.zeros(0, dtype)
    assert [each.dtype for each in of_all(lx.asarray(x))] == [each.dtype for each in of_all(x)]
    for number in (2, 2.5, np.float32(2)):
        assert special.xlogy(number, lx.asarray(x)).dtype == special.xlogy(number, x).dtype


def test_complex_operands_and_namesakes_are_not_ours():
    z = np.array([1 + 2j, -0.5j])
    np.testing.assert_array_equal(special.erf(lx.asarray(z)), special.erf(z))

    def erf(x):
        return 7.0

    assert np.frompyfunc(erf, 1, 1)(lx.zeros(2)).tolist() == [7, 7]


def test_on_lazy_arrays_and_inside_fuse():
    def gelu(x):
        return x * special.ndtr(x) + special.expit(x, out=x * 0)

    x = np.linspace(-5, 5, 40_000)
    with counting() as moved:
        results = [np.asarray(gelu(lnp.array(x))), (fused := lx.fuse(gelu))(x)]
    np.testing.assert_allclose(results, [gelu(x)] * 2, 1e-13, 1e-15)
    assert not moved.fallbacks and is_replayed(fused, x)


def test_the_slope_of_gammaln_is_digamma(xp):
    x = np.array([1e-300, 1e-3, 0.5, 1, 1.4616, 9, 1e5, 1e300, -0.5, -1e-9, -7.25, -1e6 - 0.125])
    np.testing.assert_allclose(
        host(lx.grad(lambda x: lx.gammaln(x).sum())(xp.asarray(x))), special.psi(x), 1e-14, 2e-15
    )
    check(xp, lx.grad(lambda x: lx.gammaln(x).sum()), special.psi, np.array([0.3, 2.0, 20.0, -1.4]))


def test_a_weight_of_zero_has_no_slope_at_the_pole():
    zeros = lx.zeros(1)
    assert lx.grad(lambda y: (special.xlogy(zeros, y) + special.xlog1py(zeros, y - 1)).sum())(
        zeros
    ).tolist() == [0]
