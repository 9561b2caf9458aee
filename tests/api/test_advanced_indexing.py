"""Keys that hold arrays: gathers, scatters and masks, against NumPy."""

import numpy as np
import pytest
from numpy import s_
from numpy.testing import assert_array_equal

import lazyexpr as lx
from tests.checks import assert_like_numpy, counting
from tests.fuzz.inputs import guarded_results
from tests.support import host

A = np.arange(120.0).reshape(2, 3, 4, 5)
PAIR, COLUMN, TWICE = (
    np.array([1, -2]),
    np.array([[0], [1], [-1]], np.int8),
    np.array([1, 0, 1, 1], np.uint16),
)

KEYS = {
    "leading": s_[TWICE],
    "last": s_[..., TWICE],
    "list": s_[:, [2, 0, 2]],
    "side by side": s_[:, COLUMN, PAIR],
    "apart": s_[:, PAIR, ::-2, COLUMN],
    "apart by an empty ellipsis": s_[:, PAIR, ..., PAIR, :],
    "apart from an integer": s_[1, :, TWICE],
    "beside an integer": s_[:, 1, TWICE],
    "new axes": s_[None, PAIR, None, 1:, PAIR],
    "every axis": s_[PAIR, COLUMN, PAIR, COLUMN],
    "nothing": s_[:, []],
    "broadcast away": s_[[5], []],
    "empty mask": s_[np.zeros(0, bool)],
    "mask": s_[A % 7 == 0],
    "mask of the middle": s_[:, A[0, :, :, 0] % 3 == 0, 1:],
    "mask with an array": s_[np.array([True, True]), :, PAIR],
    "true": s_[:, True, 1],
    "false": s_[False],
}


def on_device(xp, key):
    items = key if isinstance(key, tuple) else (key,)
    return tuple(xp.asarray(item) if isinstance(item, np.ndarray) else item for item in items)


@pytest.mark.parametrize("name", KEYS)
def test_reads_match_numpy(xp, name):
    key = KEYS[name]
    plain = xp.asarray(A)[key]
    assert_array_equal(host(plain), A[key], strict=True)
    assert_array_equal(host((xp.asarray(A) + 1)[on_device(xp, key)] * 2), (A + 1)[key] * 2, strict=True)
    assert plain.is_contiguous == A[key].flags.c_contiguous


@pytest.mark.parametrize("name", KEYS)
def test_writes_match_numpy(xp, name):
    key, expected, x = KEYS[name], A.copy(), xp.asarray(A, copy=True)
    values = np.random.default_rng(0).random(A[key].shape)
    expected[key] = values
    x[on_device(xp, key)] = xp.asarray(values)
    assert_array_equal(host(x), expected)
    np.add.at(expected, key, values)
    xp.add_at(x, key, xp.asarray(values))
    assert_array_equal(host(x), expected)


def test_repeated_indices_resolve_in_order(xp):
    rng, count = np.random.default_rng(1), xp.size(400_000, 60)
    indices, values = rng.integers(0, 9, count), rng.normal(size=count).astype(np.float32)
    last, total = np.zeros((2, 9), np.float32)
    last[indices] = values
    np.add.at(total, indices, values)
    x, y = xp.zeros(9, np.float32), xp.zeros(9, np.float32)
    x[xp.asarray(indices)] = xp.asarray(values)
    xp.add_at(y, xp.asarray(indices), xp.asarray(values))
    assert_array_equal(host(x), last)
    assert_array_equal(host(y), total)


def test_rows_are_added_in_order(xp):
    rng, shape = np.random.default_rng(2), xp.size((3000, 301), (12, 37))
    indices, values = rng.integers(0, 5, shape[0]), rng.normal(size=shape).astype(np.float32)
    expected, x = np.zeros((5, shape[1]), np.float32), xp.zeros((5, shape[1]), np.float32)
    np.add.at(expected, indices, values)
    xp.add_at(x, indices, xp.asarray(values))
    assert_array_equal(host(x), expected)


def test_a_scatter_touches_only_its_positions():
    x = lx.broadcast_to(lx.zeros(1), (1 << 50,))  # reading is as cheap, on an axis that no loop could cover
    assert host(x[[5, -1]]).tolist() == [0, 0]
    big, before = lx.zeros(1 << 24), lx.stats()
    address = np.asarray(big).ctypes.data
    big[lx.asarray([3, -1])] = 2.0
    after = lx.stats()
    assert (after.copies, after.temporary_bytes) == (before.copies, before.temporary_bytes)
    assert after.launches - before.launches == 2  # for the checked positions and the stores
    assert np.asarray(big).ctypes.data == address
    assert np.flatnonzero(big).tolist() == [3, (1 << 24) - 1]


def test_a_scatter_reads_old_values_and_spares_pending_readers(xp):
    a = np.array([3, 0, 1, 2, 4])
    x = xp.asarray(a, copy=True)
    doubled, gathered = x * 2, x[x]
    x[x] = x[::-1]
    expected = a.copy()
    expected[a] = a[::-1]
    assert_array_equal(host(x), expected)
    assert_array_equal(host(doubled), a * 2)
    assert_array_equal(host(gathered), a[a])


def test_a_pending_result_takes_a_scatter_of_converted_and_broadcast_values(xp):
    x, expected = xp.arange(12).reshape(4, 3) * 2, np.arange(12).reshape(4, 3) * 2
    for array, module in ((x, xp), (expected, np)):
        array[[0, 2]] = module.asarray([[[1.5, 2.5, -3.5]]])
        array[[1], [1]] = 9
        array[[3, 3]] += 1
    assert_array_equal(host(x), expected)


@pytest.mark.parametrize("bad", [5, -6, 1 << 40, -(1 << 63)])
def test_a_bad_index_raises_and_writes_nothing(xp, bad):
    x, out, indices = xp.asarray(np.arange(5.0), copy=True), xp.zeros(3), xp.asarray([0, bad, 1])
    with pytest.raises(IndexError, match=f"index {bad} is out of bounds for axis 0 with size 5"):
        x[[0, bad]]
    with pytest.raises(IndexError, match="out of bounds for axis 0 with size 5"):
        out[...] = x[indices] + 1
    with pytest.raises(IndexError):
        x[indices] = -1
    with pytest.raises(IndexError):
        xp.add_at(x, indices, 1.0)
    assert_array_equal(host(x), np.arange(5.0))
    assert not host(out).any()


@pytest.mark.parametrize("dtype", ["i1", "u2", ">i4", "i8", "u8"])
def test_a_short_index_in_range_needs_no_check_by_a_kernel(dtype):
    a, i = A[0, 0], np.array([3, 0, 3], dtype)
    x, indices, out = lx.asarray(a, copy=True), lx.asarray(i, copy=True), lx.empty((3, 5))
    with counting() as moved:
        out[...] = x[indices] + 1
        x[indices] = 7
    assert (moved.launches, moved.copies) == (2, 0)
    assert_array_equal(host(out), a[i] + 1)
    assert_array_equal(host(x), np.where([[1], [0], [0], [1]], 7, a))


def test_a_short_index_is_read_when_any_other_operand_would_be():
    x, memory = lx.asarray(np.arange(5.0), copy=True), np.array([1, 2])
    own = lx.asarray(memory, copy=True)
    results = x[own], x[lx.asarray(memory)], x[lx.asarray(memory, copy=False)]
    own[0], memory[0] = 1 << 40, 4
    assert [each.tolist() for each in results] == [[1, 2], [1, 2], [4, 2]]


def test_an_index_is_checked_even_where_it_makes_no_difference(xp):
    for source in (xp.ones(1), xp.broadcast_to(xp.ones(1), (4,))):
        with pytest.raises(IndexError):
            host(source[xp.asarray([0, 4])])
    with pytest.raises(IndexError):
        xp.zeros(0)[xp.asarray([0])]


# Each makes one index out of a whole row, so that the row's checks are inside a loop of their own.
INDICES_FROM_A_ROW = {
    "argmax": lambda xp, row: xp.argmax(row, keepdims=True),
    "sum": lambda xp, row: xp.sum(row, keepdims=True) % 1,
    "scan and max": lambda xp, row: xp.max(xp.cumsum(row), keepdims=True),
}
READERS = {
    "alone": lambda xp, picked, other: picked,
    "map": lambda xp, picked, other: picked + other,
    "sum": lambda xp, picked, other: xp.sum(picked + other[:2]),
    "sum as long as the row": lambda xp, picked, other: xp.sum(picked + other),
    "scan": lambda xp, picked, other: xp.cumsum(picked + other),
}


@pytest.mark.parametrize("mode", ["raise", "clip"])
@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("index", INDICES_FROM_A_ROW)
def test_the_checks_behind_an_unused_index_stay_in_their_own_loop(xp, index, reader, mode):
    def program(xp, one, table, positions, other):
        picked = xp.take(one, INDICES_FROM_A_ROW[index](xp, table[positions]), mode=mode)
        return READERS[reader](xp, picked, other)

    arrays = np.array([7]), np.zeros(5, int), np.arange(100) % 5, np.arange(100)
    with guarded_results():
        assert_like_numpy(xp, program, *arrays)
        arrays[2][77] = 5
        with pytest.raises(IndexError):
            host(program(xp, *map(xp.asarray, arrays)))


@pytest.mark.parametrize("dtype", ["int64", "bool", "float16", "complex64"])
def test_picking_the_greatest_of_equal_values_stores_one_element(xp, dtype):
    def program(xp, one, positions):
        spread = one[positions**2 % 1]  # costly enough to be kept between sweeps, one for each lane
        row = spread + xp.sum(spread, keepdims=True)
        return row[xp.argmax(row, keepdims=True)]

    with guarded_results():
        assert_like_numpy(xp, program, np.array([7], dtype), np.arange(3))


def test_a_masked_fill_is_one_kernel_and_no_fallback(xp):
    x, expected, before = xp.asarray(A, copy=True), A.copy(), lx.stats()
    x[x % 2 == 1] = -1
    assert (lx.stats().launches - before.launches, lx.stats().fallbacks) == (1, before.fallbacks)
    x[A[..., 0] > 50] = xp.arange(5)
    expected[expected % 2 == 1] = -1
    expected[A[..., 0] > 50] = np.arange(5)
    assert_array_equal(host(x), expected)


def test_a_masked_read_is_no_fallback(xp):
    x, before = xp.asarray(A), lx.stats().fallbacks
    assert x[x > 100].shape == (19,)
    assert lx.stats().fallbacks == before


TAKES = {
    "flat": lambda m, x: m.take(x, m.asarray(COLUMN)),
    "axis": lambda m, x: m.take(x, m.asarray(COLUMN), axis=2),
    "one index": lambda m, x: m.take(x, -1, axis=1),
    "wrap": lambda m, x: m.take(x, m.asarray([-9, 7]), axis=3, mode="wrap"),
    "clip": lambda m, x: m.take(x, [-9, 7], axis=3, mode="clip"),
    "along the best": lambda m, x: m.take_along_axis(x, m.argmax(x % 7, axis=2, keepdims=True), axis=2),
    "along, broadcast": lambda m, x: m.take_along_axis(x[0, :1], m.asarray(COLUMN[:, None]), axis=-1),
}


@pytest.mark.parametrize("name", TAKES)
def test_takes_match_numpy(xp, name):
    assert_array_equal(host(TAKES[name](xp, xp.asarray(A))), TAKES[name](np, A), strict=True)


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (IndexError, lambda m, x: x[[0.5]]),
        (IndexError, lambda m, x: x[1.0]),
        (IndexError, lambda m, x: x["a"]),
        (IndexError, lambda m, x: x[[0, 1], [0, 1, 2]]),
        (IndexError, lambda m, x: x[[0], 0, 0, 0, 0]),
        (IndexError, lambda m, x: x[[True, False, True]]),
        (IndexError, lambda m, x: x.__setitem__(np.ones(3, bool), 0)),
        (ValueError, lambda m, x: x.__setitem__([0, 1], np.ones(3))),
        (ValueError, lambda m, x: m.broadcast_to(x, x.shape).__setitem__([0], 1)),
        (IndexError, lambda m, x: m.take(x, [120])),
        (TypeError, lambda m, x: m.take(x, np.array([1.0]))),
        (ValueError, lambda m, x: m.take_along_axis(x, PAIR, axis=0)),
    ],
)
def test_refuses_what_numpy_refuses(error, call):
    for module in (np, lx):
        with pytest.raises(error):
            call(module, module.asarray(A.copy()))
