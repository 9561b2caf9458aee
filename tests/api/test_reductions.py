import math

import numpy as np
import pytest

import lazyexpr as lx
from tests.checks import DTYPES, assert_like_numpy, assert_same, counting, noise
from tests.fuzz.inputs import small_numbers
from tests.support import host

EXACT = ["sum", "max", "min", "any", "all", "argmax", "argmin", "count_nonzero"]


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_reduction_of_every_dtype(xp, dtype):
    def program(xp, x, signs):
        return [*(getattr(xp, name)(x, axis=axis) for name in EXACT), xp.prod(signs, axis=axis)]

    arrays = [small_numbers(0, (21, 37), dtype, kind).astype(dtype) for kind in ("wild", "signs")]
    with counting() as work:
        for axis in xp.size((0, 1), (1,)):  # noqa: B007
            assert_like_numpy(xp, program, *arrays)
    assert work.fallbacks == 0


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float32", "complex64"])
def test_moments_of_every_kind_of_dtype(xp, dtype):
    def program(xp, x):
        return x.mean(axis=1), x.var(axis=1), x.std(axis=1, ddof=1), xp.var(x, axis=1, correction=0.5)

    array = small_numbers(0, (5, 37), dtype).astype(dtype)
    assert_like_numpy(xp, program, array, rtol=8 * np.finfo(array.std().dtype).eps)


@pytest.mark.parametrize("axis", [None, 0, 1, -1, (0, 2), (2, 1), (0, 1, 2), ()], ids=str)
def test_axes_and_keepdims(xp, axis):
    def program(xp, x):
        return x.sum(axis), (x * 2).max(axis, keepdims=True), x.T.mean(axis), x - x.min(axis, keepdims=True)

    assert_like_numpy(xp, program, small_numbers(1, (5, 18, 35), float))


@pytest.mark.parametrize(
    ("source", "dtype"),
    [("f8", "i4"), ("i8", "i1"), ("i1", "f4"), ("i4", "bool"), ("f4", "f8"), ("f4", "c8")],
)
def test_dtype_casts_first(xp, source, dtype):
    array = (small_numbers(2, (3, 70), source) * 20.25).astype(source)
    assert_like_numpy(xp, lambda xp, x: (x.sum(1, dtype), x[:, :2].prod(1, dtype)), array)


def test_out(xp):
    def program(xp, x, out, places):
        assert xp.sum(x, axis=0, out=out[0]).shape == (9,)
        xp.max(x, axis=0, keepdims=True, out=out[1:2])
        xp.mean(x, axis=0, out=out[2, ::-1])
        xp.argmin(x, axis=0, out=places)

    assert_like_numpy(xp, program, small_numbers(3, (4, 9), float), np.zeros((3, 9)), np.zeros(9, np.int64))


def test_the_first_of_equal_extremes_wins_across_lanes_and_tiles(xp):
    length = xp.size(300_007, 3001)
    for places in ([0, length - 1], [length // 2 + 5, length // 2 + 16, length - 2], [length - 1]):
        for extreme in (9, np.nan):
            array = np.ones(length, np.float32)
            array[places] = extreme
            assert_like_numpy(xp, lambda xp, x: (x.argmax(), (-x).argmin(), x[::-1].argmax(), x.max()), array)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((4_000_037,), 0),
        ((1_000_003, 3), 0),
        ((3, 1_000_003), 1),
        ((40_003, 70), 0),
        ((70, 40_003), 1),
        ((9001, 520), 0),
    ],
    ids=str,
)
def test_a_long_sum_is_accurate_along_any_axis(xp, shape, axis):
    """A running float32 sum of tenths is wrong in the fourth digit after ten thousand of them."""
    shape = tuple(min(extent, xp.size(extent, 10_001 if a == axis else 3)) for a, extent in enumerate(shape))
    for array in (np.full(shape, 0.1, np.float32), noise(shape, np.float32)):
        exact = array.sum(axis, np.float64)
        pairwise_bound = math.log2(shape[axis]) * np.finfo("f4").eps / 2
        np.testing.assert_allclose(host(xp.asarray(array).sum(axis)), exact, rtol=pairwise_bound)


def test_a_long_sum_is_accurate_over_axes_that_do_not_merge():
    array = np.full((150, 150, 151), 0.1, np.float32)[:, :-1, :-1]
    assert float(lx.asarray(array).sum()) == pytest.approx(array.sum(dtype=np.float64), rel=5e-7)


@pytest.mark.parametrize(
    "specials", [[math.inf], [-math.inf], [math.inf, -math.inf], [math.nan], [3e38, 3e38]]
)
def test_compensation_does_not_spoil_infinities(xp, specials):
    array = np.ones((xp.size(200_003, 2003), 2), np.float32)
    array[[5, -700][: len(specials)], 0] = specials
    assert_like_numpy(xp, lambda xp, x: (x.sum(), x.sum(axis=0)), array)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
def test_large_terms_that_cancel_their_neighbours_do_not_overflow(xp, dtype):
    for pairs in (2, 3, 7):
        array = np.tile([1, -1], pairs).astype(dtype) * np.finfo(dtype).max
        assert xp.asarray(array).sum().item() == 0


def test_variance_does_not_cancel(xp):
    array = noise((3, 1001), np.float64) + 1e9
    assert_like_numpy(xp, lambda xp, x: (x.var(axis=1), x.std()), array, rtol=1e-9)


def test_float16_accumulates_in_float32(xp):
    x = xp.asarray(np.ones((3000, 2), np.float16))
    assert_same(x.sum(axis=0), np.full(2, 3000, np.float16))
    assert_same((x * 1000).mean(axis=0), np.full(2, 1000, np.float16))


def test_any_nonzero_byte_is_true():
    mask = np.resize(np.array([0, 1, 2, 255], np.uint8), 99).view(bool)
    assert_like_numpy(lx, lambda xp, x: (x.sum(), x[1:4].all(), x.argmax(), x.cumsum()), mask)
