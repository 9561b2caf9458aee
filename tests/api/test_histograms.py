"""`bincount`, the histograms, and `ufunc.at`."""

import numpy as np
import pytest

import lazyexpr as lx
from lazyexpr.api.functions import binning
from tests.checks import assert_like_numpy, assert_same, counting, noise, thread_count
from tests.differences import check, sample
from tests.fusing import is_replayed


def labels(count, kinds, dtype=np.int64):
    return np.random.default_rng(count).integers(kinds, size=count).astype(dtype)


def assert_fused(xp, program, *arrays, rtol=0):
    with counting() as moved:
        assert_like_numpy(xp, program, *arrays, rtol=rtol)
    assert not moved.fallbacks


@pytest.mark.parametrize(
    ("count", "kinds", "dtype"), [(0, 1, "i8"), (1, 9, "u1"), (70, 2, "?"), (90, 999, "u2"), (9001, 5, "i4")]
)
def test_bincount(xp, count, kinds, dtype):
    def program(_, k, weights):
        return np.bincount(k), np.bincount(k, weights * weights, minlength=7)

    assert_fused(xp, program, labels(count, kinds, dtype), noise(count, "f4"), rtol=1e-13)


def test_totals_repeat_for_any_number_of_threads():
    k, weights, totals = labels(200_003, 11), sample(200_003), []
    for threads in (1, 2, 5):
        with thread_count(threads), counting() as moved:
            totals.append(np.bincount(lx.asarray(k), lx.exp(lx.asarray(weights))).tolist())
        assert bool(moved.threaded_launches) == (threads > 1)
    assert totals[0] == totals[1] == totals[2]
    np.testing.assert_allclose(totals[0], np.bincount(k, np.exp(weights)), 1e-13)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("ends", [(-0.3, 0.7), (np.float32(1e-3), np.float32(7)), (0, 3), (2, 2), None])
def test_values_on_and_beside_edges_land_where_numpy_puts_them(dtype, ends):
    edges = np.histogram_bin_edges(np.array([-0.1, 1.3], dtype), 49, ends).astype(dtype)
    x = np.concatenate([edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)])
    x = np.append(x, np.array([np.nan, np.inf, -np.inf], dtype)) if ends else edges

    def program(_, x):
        return *np.histogram(x, 49, ends), *np.histogram2d(x, x[::-1], (49, 7), [ends, ends])

    assert_fused(lx, program, x)


@pytest.mark.parametrize("dtype", ["i1", "u8", "f4"])
def test_histogram_options(xp, dtype):
    def program(_, x, weights):
        return (
            *np.histogram(x.T, 7, density=True),
            *np.histogram(x[:, 1:], [3, 9, 9, 50, 99, 99], weights=weights[:, 1:]),
            *np.histogram(x, 3, (x[0, 0] * 0, 80), weights=weights * 1j),
            *np.histogram(x[:0], 2),
        )

    assert_fused(
        xp, program, labels(90, 100, dtype).reshape(9, 10), labels(90, 4, "f4").reshape(9, 10), rtol=1e-14
    )


def test_a_histogram_of_a_large_broadcast_stores_nothing_large(xp):
    p = labels(xp.size(400, 90), 50, "f4")
    assert_fused(xp, lambda _, p: np.histogram(abs(p[:, None] - p), 5, (0, 40)), p)
    counts, _ = np.histogram(abs(xp.asarray(p)[:, None] - xp.asarray(p)), 5, (0, 40))
    assert sum("abs" in kernel.ir and "takes sum" in kernel.ir for kernel in lx.explain(counts).kernels) == 1


def test_histograms_in_several_dimensions(xp):
    def program(_, points, weights):
        counts, edges = np.histogramdd(points, (2, [-1, 0, 0.5], 3), weights=weights, density=True)
        return counts, *edges, *np.histogram2d(points[:, 0], weights, [-1, 0, 0.9, 1])

    assert_fused(xp, program, sample(80, 3), noise(80, "f4"), rtol=1e-13)


@pytest.mark.parametrize(
    ("ufunc", "dtype"),
    [
        *((np.add, dtype) for dtype in ("?", "i1", "f4", "c16")),
        *(
            (np.subtract, "u2"),
            (np.multiply, "i8"),
            (np.maximum, "f2"),
            (np.minimum, "i4"),
            (np.logical_or, "?"),
        ),
    ],
)
def test_at(xp, ufunc, dtype, monkeypatch):
    monkeypatch.setattr(binning, "LEAST_BINNED", 500)

    def program(_, x, k, values):
        ufunc.at(x[::-1], k - 3, values)

    values = labels(701, 3, dtype)[1:]
    assert_fused(xp, program, labels(9, 5, dtype), labels(700, 7), values)


def test_at_with_rows_pairs_nans_and_negative_zeros():
    def program(_, sums, best, k, points):
        np.add.at(sums, k, points)
        np.add.at(sums, (k, k % 3), 1)
        np.maximum.at(best, k[:9], np.where(k[:9] == 2, np.nan, points[:9, 0]))
        return np.signbit(sums)

    k = labels(binning.LEAST_BINNED, 4)
    assert_fused(lx, program, np.full((5, 3), -0.0), np.ones(5), k, noise((len(k), 3)), rtol=1e-12)


def test_many_values_for_few_places_are_shared_out_and_a_bad_index_changes_nothing():
    x, k = lx.zeros(5), labels(1 << 18, 5)
    with thread_count(2), counting() as moved:
        np.add.at(x, k, 0.5)
    assert moved.threaded_launches
    with pytest.raises(IndexError, match="index 5 is out of bounds"):
        np.add.at(x, lx.asarray(k) + 1, 1.0)
    assert_same(x, np.bincount(k) / 2)


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (ValueError, lambda k: np.bincount(k - 1)),
        (ValueError, lambda k: np.bincount(k[None])),
        (ValueError, lambda k: np.bincount(k, k[1:])),
        (ValueError, lambda k: np.bincount(k, minlength=-1)),
        (TypeError, lambda k: np.bincount(k * 1.0)),
        (ValueError, lambda k: np.histogram(k, 0)[0]),
        (TypeError, lambda k: np.histogram(k, 2.5)[0]),
        (ValueError, lambda k: np.histogram(k, k % 2)[0]),
        (ValueError, lambda k: np.histogram(k, 2, (1, 0))[0]),
        (ValueError, lambda k: np.histogram(k * np.inf)[0]),
        (ValueError, lambda k: np.histogram(1 + k * 2.0**-52)[0]),
        (ValueError, lambda k: np.histogram(k, weights=k[1:])[0]),
        (ValueError, lambda k: np.histogram2d(k, k[1:])[0]),
        (ValueError, lambda k: np.histogram2d(k, k, [2, 0])[0]),
    ],
)
def test_errors(xp, error, call):
    for k in (np.arange(3), xp.arange(3)):
        with pytest.raises(error):
            call(k).tolist()


def test_histograms_are_replayed_even_with_a_range_of_their_own():
    def plain(x):
        return *np.histogram(x * 2, 5), np.histogram2d(x, x * x, 3, [(-1, 1), None])[0]

    fused, x = lx.fuse(plain), sample(99, seed=1)
    assert is_replayed(fused, sample(99))
    for got, wanted in zip(fused(x), plain(x), strict=True):
        assert_same(got, wanted)
    with pytest.raises(ValueError, match="not finite"):
        fused(x * np.inf)


def _extrema(k, weights):
    best = weights[:4] * 1
    np.maximum.at(best, k, weights * 2)
    return best


@pytest.mark.parametrize(
    "totals",
    [np.bincount, lambda k, w: np.histogram(k, 2, (0, 2), density=True, weights=w + 2)[0], _extrema],
)
def test_the_gradient_of_weights(xp, totals):
    k = labels(15, 4)
    check(xp, lambda w: totals(xp.asarray(k), w), lambda w: totals(k, w), sample(15))


def test_the_gradient_of_many_reads_of_a_short_vector():
    k = labels(binning.LEAST_BINNED, 3)
    check(lx, lambda x: x[k].mean() * x, lambda x: x[k].mean() * x, sample(3))
