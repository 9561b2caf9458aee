"""The real transcendental functions: their error over the whole range, and their special values."""

import mpmath
import numpy as np
import pytest

import lazyexpr as lx
from tests.real_errors import (
    BINARY,
    MPMATH,
    UNARY,
    around,
    bound,
    by_numpy,
    computed,
    log_probabilities,
    measurements,
    whole_range,
)
from tests.support import host
from tests.ulp import assert_within, ulp_error

pytestmark = [
    pytest.mark.parametrize("dtype", [np.float32, np.float64]),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


def special_values(dtype):
    info = np.finfo(dtype)
    ends = [0, info.smallest_subnormal, info.smallest_normal, info.max, np.inf, np.nan]
    odd_and_even = [1, 2, 3, 4, 5, 6, 2**info.nmant + 1, 2 ** (info.nmant + 1)]
    positive = np.array([*ends, *odd_and_even, 0.5, 1.5], dtype)
    return np.concatenate([positive, -positive])


def pairs(first, second):
    return [grid.flatten() for grid in np.meshgrid(first, second)]


@pytest.mark.parametrize("name", [*UNARY, *BINARY])
def test_error(name, dtype):
    for measurement in measurements(name, dtype):
        assert_within(bound(name), *measurement)


@pytest.mark.parametrize("name", [*UNARY, *BINARY])
def test_special_values(name, dtype):
    values = special_values(dtype)
    arguments = [values] if name in UNARY else pairs(values, values)
    got = computed(name, *arguments)
    want = by_numpy(name, *arguments).astype(dtype)
    exact = ~np.isfinite(want) | (want == 0) | np.all([~np.isfinite(a) | (a == 0) for a in arguments], axis=0)
    np.testing.assert_array_equal(got[exact], want[exact])
    np.testing.assert_array_equal(np.signbit(got[~np.isnan(want)]), np.signbit(want[~np.isnan(want)]))
    assert_within(4, ulp_error(got, want.astype(np.float64)), arguments)


def test_logaddexp_of_probabilities_that_add_up_to_one(xp, dtype):
    """All of the operands' digits cancel. In float64 that may leave more than 2 ulp, but a known amount."""
    operands = [x[:: xp.size(4, 100)] for x in log_probabilities(dtype, seed=1, closest=1e-300)]
    x, y = (operand[np.isfinite(operands).all(axis=0)] for operand in operands)
    got = host(lx.logaddexp(xp.asarray(x), xp.asarray(y)))
    with mpmath.workprec(200):
        for ours, a, b in zip(got.tolist(), x.tolist(), y.tolist(), strict=True):
            true = MPMATH["logaddexp"](mpmath.mpf(a), mpmath.mpf(b))
            allowed = 2 * float(np.spacing(dtype(abs(true)))) + 2.0**-102 * abs(max(a, b))
            assert abs(ours - true) <= allowed, (a, b)


def test_representable_results_are_exact(dtype):
    info = np.finfo(dtype)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    twos, exponents = np.ldexp(dtype(1), exponents), exponents.astype(dtype)
    np.testing.assert_array_equal(computed("exp2", exponents), twos)
    np.testing.assert_array_equal(computed("log2", twos), exponents)
    np.testing.assert_array_equal(computed("pow", np.full_like(twos, 2), exponents), twos)

    largest = 2 ** (info.nmant + 1)
    tens = np.array([(k, float(10**k)) for k in range(30) if 5**k < largest], dtype)
    np.testing.assert_array_equal(computed("log10", tens[:, 1].copy()), tens[:, 0])
    cases = [(b, k, b**k) for b in range(2, 2000) for k in range(54) if b**k < largest]
    cases += [(10, *case) for case in tens] + [(b * b, 0.5, b) for b in range(2000)]
    base, exponent, power = np.array(cases, dtype).T.copy()
    np.testing.assert_array_equal(computed("pow", base, exponent), power)

    roots = np.arange(-255, 256, dtype=dtype)
    np.testing.assert_array_equal(computed("cbrt", roots * roots * roots), roots)


@pytest.mark.parametrize(
    ("name", "low"), [("sin", -1), ("cos", -1), ("tanh", -1), ("erf", -1), ("sigmoid", 0)]
)
def test_bounded_functions_reach_their_bounds_and_stay_inside(name, low, dtype):
    peaks = around(np.arange(1, 20) * (np.pi / 2), dtype, reach=2000)
    result = computed(name, np.concatenate([whole_range(dtype), peaks]))
    assert (result.min(), result.max()) == (low, 1)


@pytest.mark.parametrize("name", [*UNARY, *BINARY])
def test_a_result_does_not_depend_on_its_neighbours(name, dtype):
    arguments = [whole_range(dtype, seed)[::20].copy() for seed in range(1 if name in UNARY else 2)]
    arguments[-1][-2000::3] = np.resize(np.arange(-5, 6), arguments[-1][-2000::3].shape)
    order = np.random.default_rng(0).permutation(arguments[0].size)
    shuffled = computed(name, *(argument[order] for argument in arguments))
    np.testing.assert_array_equal(shuffled, computed(name, *arguments)[order])


def test_gammaln_next_to_its_negative_zeros(xp, dtype):
    """Its terms cancel there. In float64 that leaves more than 2 ulp, but a known amount."""
    with mpmath.workprec(200):
        starts = [(-2.45, -2.46), (-2.74, -2.75), (-3.14, -3.15), (-3.95, -3.96), (-6.001, -6.002)]
        zeros = [float(mpmath.findroot(MPMATH["gammaln"], pair, solver="anderson")) for pair in starts]
        x = np.multiply.outer(zeros, 1 + np.array([0, *np.geomspace(1e-15, 1e-2, 30)])).ravel().astype(dtype)
        for ours, point in zip(host(lx.gammaln(xp.asarray(x))).tolist(), x.tolist(), strict=True):
            true = MPMATH["gammaln"](mpmath.mpf(point))
            assert abs(ours - true) <= 2 * float(np.spacing(dtype(abs(true)))) + 2.0**-57, point
