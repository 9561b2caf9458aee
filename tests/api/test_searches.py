"""`searchsorted`, `digitize` and `interp`."""

import numpy as np
import pytest

import lazyexpr as lx
from tests.checks import DTYPES, assert_like_numpy, assert_same, counting, noise
from tests.differences import check, sample
from tests.fusing import is_replayed

SPECIAL = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1, 1, 2, 3, -2])


def awkward(count, dtype, seed=0):
    """Few distinct values, so that there are ties, with NaNs and infinities where the dtype has them."""
    rng, kind = np.random.default_rng(seed), np.dtype(dtype).kind
    x = rng.choice(SPECIAL if kind in "fc" else SPECIAL[3:], count).astype(dtype if kind in "fc" else int)
    if kind == "c":
        x.imag = rng.choice(SPECIAL, count)
    return x.astype(dtype)


@pytest.mark.parametrize("dtype", [*DTYPES, ">f8"])
def test_searchsorted_has_the_order_of_sort(dtype):
    def program(m, table, keys):
        return m.searchsorted(table, keys), m.searchsorted(table, keys, "right")

    assert_like_numpy(lx, program, np.sort(awkward(37, dtype)), awkward(101, dtype, seed=1))


@pytest.mark.parametrize("length", [0, 1, 2, 7, 8, 9])
def test_searchsorted_in_any_table(xp, length):
    def program(_, table, keys):
        return (
            np.searchsorted(table, keys.T * 2, side="right"),
            np.searchsorted((table * 2)[::-1], keys, sorter=np.arange(length)[::-1]),
            table[::2].searchsorted(1.5),
            np.searchsorted([0.5, 1], keys[:0]),
        )

    with counting() as moved:
        assert_like_numpy(xp, program, np.arange(length, dtype="i2"), awkward((5, 9), "f4"))
    assert not moved.fallbacks


def test_a_search_fuses_on_both_sides():
    table, x = lx.asarray(np.arange(200.0), copy=True), lx.asarray(noise(999), copy=True)
    assert len(lx.explain((lx.searchsorted(table, x * 99) % 7).sum()).kernels) == 1
    assert len(lx.explain(np.interp(x * 99, table, table) + 1).kernels) == 1


@pytest.mark.parametrize("bins", [[], [1], [1, 1], [-2, 1, 1, 3], [3, 1, 1, -2], [np.nan, 1], [0, 1, np.nan]])
def test_digitize(xp, bins):
    def program(_, x, edges):
        return np.digitize(x, bins), np.digitize(x, edges * 1, right=True)

    assert_like_numpy(xp, program, awkward(50, "f8"), np.array(bins, float))


@pytest.mark.parametrize("bins", [[0, 2, 1], [1, 1, 0, 3], [1, np.nan, 0, 3]])
def test_digitize_refuses_edges_that_turn_back(bins):
    for x, edges in ((np.ones(3), bins), (lx.ones(3), bins), (lx.ones(3), lx.asarray(bins) * 1)):
        with pytest.raises(ValueError, match="monotonically"):
            np.digitize(x, edges).tolist()


TABLES = {
    "plain": ([-2, 0, 1, 2.5], [1, -0.0, -3, 4]),
    "one knot": ([1], [5]),
    "repeated knots": ([-2, -2, 1, 1, 3, 3], [1, 2, 3, 4, 5, 6]),
    "infinite heights": ([-3, -1, 0.5, 1, 2, 2.5], [np.inf, np.inf, 1, np.nan, 2, -np.inf]),
    "infinite knots": ([-np.inf, 0, 1, np.inf], [1, 2, 3, 3]),
    "complex": ([-2, 0, 0.7, 2.5], [1j, 2 - 1j, 0.3, np.inf + 4j]),
}


@pytest.mark.parametrize("name", TABLES)
def test_interp_has_numpys_bits(xp, name):
    x, (knots, heights) = np.concatenate([SPECIAL, sample(60) * 3]), TABLES[name]
    for ends in ({}, {"left": -7, "right": 8.5}):
        got, wanted = np.interp(xp.asarray(x), knots, heights, **ends), np.interp(x, knots, heights, **ends)
        assert_same(got.real, wanted.real)
        assert_same(got.imag, wanted.imag)
        assert_same(lx.signbit(got.real) & (got.real == 0), np.signbit(wanted.real) & (wanted.real == 0))


def test_interp_with_a_period_and_of_one_number(xp):
    def program(_, x, knots, heights):
        return np.interp(x, knots, heights, period=-5), np.interp(0.3, np.arange(6), heights * 2)

    assert_like_numpy(xp, program, np.arange(-9, 9).reshape(3, 6).T, sample(6) * 9, noise(6, "f4"))


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (ValueError, lambda x: np.searchsorted(x, 1, side="middle")),
        (ValueError, lambda x: np.searchsorted(x[None], 1)),
        (ValueError, lambda x: np.searchsorted(x, 1, sorter=[0, 1])),
        (ValueError, lambda x: np.searchsorted(x, 1, sorter=(x + 7).astype(int))),
        (TypeError, lambda x: np.searchsorted(x, 1, sorter=x)),
        (ValueError, lambda x: np.digitize(x, [1, 3, 2])),
        (ValueError, lambda x: np.digitize(1, x % 2)),
        (TypeError, lambda x: np.digitize(x * 1j, [1])),
        (ValueError, lambda x: np.interp(x, [], [])),
        (ValueError, lambda x: np.interp(x, [1, 2], [1])),
        (ValueError, lambda x: np.interp(x, x, x, period=0)),
        (TypeError, lambda x: np.interp(x * 1j, x, x)),
    ],
)
def test_errors(error, call):
    for x in (np.arange(3.0), lx.arange(3.0)):
        with pytest.raises(error):
            call(x).tolist()


def test_searches_are_replayed_with_other_tables():
    def plain(x, knots):
        return np.interp(x, knots, knots**2) + np.digitize(x, knots)

    fused, x = lx.fuse(plain), sample(40)
    assert is_replayed(fused, x, np.sort(sample(5)))
    knots = np.sort(sample(5, seed=1))
    assert_same(fused(x, knots), plain(x, knots))


def test_the_gradient_of_interp(xp):
    def function(x, knots, heights, left):
        return np.interp(x, knots, heights, left)

    check(xp, function, function, sample(12) * 1.5, np.sort(sample(5)), sample(5, seed=1), sample())


def test_interp_has_a_slope_at_a_knot_and_none_at_infinity():
    x, heights = lx.asarray([0.0, np.inf]), lx.asarray([0.0, 3.0])
    slopes = lx.vjp(lambda x, y: np.interp(x, [0, 1], y), x, heights)[1](lx.ones(2))
    assert [each.tolist() for each in slopes] == [[3, 0], [1, 1]]
