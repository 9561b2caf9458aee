"""`where=`, `initial=`, and reductions of `x[mask]`."""

import warnings

import numpy as np
import pytest

import lazyexpr as lx
from tests.checks import assert_like_numpy, assert_same, counting, noise
from tests.differences import check, sample
from tests.fusing import is_replayed

WITH_INITIAL = ["sum", "prod", "max", "min", "nansum", "nanprod", "nanmax", "nanmin"]
WITHOUT_INITIAL = ["any", "all", "mean", "var", "std", "nanmean", "nanvar", "nanstd"]


@pytest.fixture(autouse=True)
def empty_slices():
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        yield


def spoilt():
    """Values and a mask that leaves out an infinity, one of two NaNs and a whole row."""
    x, mask = noise((4, 37)), noise((4, 37), seed=1) > 1
    x[0, :2], x[1, 0], mask[0, :2], mask[1, 0], mask[2] = (np.inf, np.nan), np.nan, False, True, False
    return x, mask


@pytest.mark.parametrize("name", WITH_INITIAL + WITHOUT_INITIAL)
def test_where_and_initial(xp, name):
    options = {"initial": 1.25} if name in WITH_INITIAL else {}
    with counting() as moved:
        assert_like_numpy(
            xp, lambda _, x, m: getattr(np, name)(x, 1, where=m, **options), *spoilt(), rtol=1e-13
        )
    assert not moved.fallbacks


@pytest.mark.parametrize("initial", [False, True, 2])
def test_logical_reductions_take_an_initial(xp, initial):
    def program(_, x, mask):
        return tuple(f.reduce(x, 1, where=mask, initial=initial) for f in (np.logical_or, np.logical_and))

    with counting() as moved:
        assert_like_numpy(xp, program, *spoilt())
    assert not moved.fallbacks


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "complex64"])
def test_initial_takes_the_dtype_of_the_result_and_masks_broadcast(dtype, xp):
    def program(_, x, mask):
        return x.sum(0, where=mask, initial=2.5), np.minimum.reduce(x, 1, where=mask, initial=3)

    assert_like_numpy(xp, program, np.arange(12).reshape(3, 4).astype(dtype), np.arange(4) % 3 > 0)


def test_initial_serves_an_empty_array_and_keeps_a_product_in_range(xp):
    assert_like_numpy(xp, lambda _, x: (x.max(0, initial=-1), x.prod(initial=3)), np.zeros((0, 3)))
    assert_like_numpy(xp, lambda _, x: x.prod(initial=2.0**-900), np.full(3, 2.0**600))
    assert_like_numpy(xp, lambda _, x: np.nanmax(x, 1, initial=np.nan), np.array([[np.nan, 1], [np.nan] * 2]))


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (ValueError, lambda x: x.max(where=x > 0)),
        (ValueError, lambda x: np.nanmin(x, where=x > 0)),
        (ValueError, lambda x: x.sum(where=np.ones((2, 3), bool))),
        (ValueError, lambda x: x.sum(initial=[1, 2])),
        (TypeError, lambda x: x.sum(where=np.arange(3))),
        (OverflowError, lambda x: x.astype("u1").max(initial=-1)),
        (ValueError, lambda x: float(x[x > 5].max())),
        (ValueError, lambda x: float(np.nanmin(x[x > 5]))),
    ],
)
def test_errors(error, call):
    for x in (np.ones(3), lx.ones(3)):
        with pytest.raises(error):
            call(x)


@pytest.mark.parametrize("name", [*WITH_INITIAL, *WITHOUT_INITIAL, "count_nonzero"])
def test_a_reduction_of_a_selection_waits_and_picks_nothing_out(name):
    x, mask = spoilt()
    whole, chosen = lx.asarray(x, copy=True), lx.asarray(mask, copy=True)
    with counting() as moved:
        total = getattr(np, name)((whole * 2)[chosen] - 1)
    assert (moved.launches, moved.fallbacks) == (0, 0)
    assert_same(total, getattr(np, name)(x[mask] * 2 - 1), rtol=1e-13)


@pytest.mark.parametrize("axis", [None, 0, (0, -1)])
def test_a_reduction_of_selected_rows(xp, axis):
    def program(_, x, mask):
        return x[mask].mean(axis), x[mask].max(axis, keepdims=True), x[mask & False].sum(axis)

    assert_like_numpy(xp, program, noise((3, 5, 2, 4)), noise((3, 5), seed=1) > 1, rtol=1e-13)


def test_a_reduction_of_a_selection_is_replayed():
    def plain(x):
        return x[x > 1].mean() + x[x < 1].max()

    fused, x = lx.fuse(plain), noise(100, seed=1)
    assert is_replayed(fused, noise(100))
    assert_same(fused(x), plain(x), rtol=1e-13)
    with pytest.raises(ValueError, match="zero-size array"):
        fused(x + 1)


MASK = sample(3, 5, seed=2) > -0.3
HOLES = np.where(MASK, 0, np.nan)
SLOPED = {
    "sum": lambda a, s, m, _: np.sum(a * a, 1, where=m, initial=s),
    "prod": lambda a, s, m, _: np.prod(a, 1, where=m, initial=s),
    "max": lambda a, s, m, _: np.max(a, 0, where=m, initial=s),
    "std beside NaNs": lambda a, s, m, holes: np.std(a + holes, 1, where=m) * s,
    "nanmean": lambda a, s, _, holes: np.nanmean(a + holes, 1) * s,
    "selection": lambda a, s, m, _: a[m].mean() * a[m].min() * s,
}


@pytest.mark.parametrize("name", SLOPED)
def test_gradients(name):
    def function(a, s):
        return SLOPED[name](a, s, lx.asarray(MASK) if isinstance(a, lx.Tensor) else MASK, HOLES)

    check(lx, function, function, sample(3, 5), np.array(0.1))
