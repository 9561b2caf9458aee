"""Assignments: pending expressions keep their values, overlap is safe, and copies are made only for cause."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import lazyexpr as lx
from tests.checks import assert_like_numpy, assert_same, counting, ramp


def statements(text):
    return lambda xp, a, b: exec(text, {"xp": xp, "a": a, "b": b})


def operands(xp):
    side = xp.size(523, 37)
    return ramp(side, side) % 7, ramp(side, side) % 5


@pytest.mark.parametrize(
    "text",
    [
        "a[...] = a * 2 + 1",
        "a *= a",
        "a[1:-1] += b[2:]",
        "a[:, 0] = a[:, 1]",
        "a[::2][:-1] = a[1::2] * 2",
        "a[:10] = a[-10:]",
        "a.T[...] = a.T - b",
        "a -= a.max(axis=1, keepdims=True)",
        "a /= a.sum(axis=0)",
        "a[...] = a.cumsum(axis=1)",
        "xp.cumsum(a.reshape(-1), out=a.reshape(-1))",
        "xp.add(a, b, out=a)",
        "a[...] = a",
        "y = a * 2; a[...] = y",
    ],
)
def test_these_need_no_copy(xp, text):
    with counting() as work:
        assert_like_numpy(xp, statements(text), *operands(xp))
    assert work.copies == 0


@pytest.mark.parametrize(
    "text",
    [
        "a[1:] = a[:-1]",
        "a[:, :-1] = a[:, 1:] * 2",
        "a[...] = a.T",
        "a += a[::-1]",
        "a -= a[0]",
        "a -= a[:, :1]",
        "a[1:-1] = a[:-2] + a[2:]",
        "a[...] = a.cumsum(axis=0)[::-1] + a[::-1]",
        "a[...] = a - a.sum(axis=1)[::-1, None] * a.T",
    ],
)
def test_an_overlap_in_another_order_pays_for_one_copy_and_says_why(xp, text):
    with counting() as work:
        assert_like_numpy(xp, statements(text), *operands(xp))
    assert work.copies == 1
    assert any(reason.startswith("copy: the destination overlaps") for reason in work.reasons)


@pytest.mark.parametrize(
    "text", ["a[0] = a.sum(axis=0)", "a[:, 0] = a.max(axis=0)", "a -= a.sum()", "a @= a"]
)
def test_a_fold_reads_all_the_old_values(xp, text):
    assert_like_numpy(xp, statements(text), *operands(xp))


READERS = {
    "map": lambda xp, a: a * 2,
    "view of a map": lambda xp, a: (a * 2)[1:, ::-1],
    "reduction": lambda xp, a: a.sum(axis=0),
    "scan": lambda xp, a: a.cumsum(axis=1),
    "product": lambda xp, a: a @ a,
    "larger than its input": lambda xp, a: a[:, :, None] * a[0],
    "many": lambda xp, a: [a + k for k in range(12)],
    "chain": lambda xp, a: [y := a + 1, z := y * y, z - a],
}


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize("text", ["a[...] = 0", "a[2, 3] = -1", "a.T[1:] += b[1:]"])
def test_a_pending_expression_keeps_its_value(xp, name, text):
    def program(xp, a, b):
        readers = READERS[name](xp, a)
        statements(text)(xp, a, b)
        return readers

    assert_like_numpy(xp, program, ramp(6, 6), ramp(6, 6))


def test_a_write_leaves_readers_of_other_elements_pending(xp):
    a = xp.asarray(ramp(10, 2))
    reader = a[:, 0] * 2
    with counting() as work:
        a[:, 1] = 0
    assert reader.kind == "mapper" and work.copies == 0
    assert_same(reader, ramp(10, 2)[:, 0] * 2)


@pytest.mark.parametrize("is_private", [False, True])
@pytest.mark.parametrize("value", [lambda a: a * 2, lambda a: a.cumsum(), lambda a: a - a.max()])
def test_a_live_right_hand_side_keeps_its_value(xp, value, is_private):
    def program(xp, a):
        a = a.copy() if is_private else a
        y = value(a)
        z, tail = y + 1, y[2:]
        a[...] = y
        a += 1
        y[0] = 99
        return a, y, z, tail

    assert_like_numpy(xp, program, ramp(9))


def test_a_right_hand_side_does_not_live_in_memory_that_numpy_can_write():
    array = np.zeros(4)
    held = [lx.ones(4).cumsum()]
    lx.asarray(array)[...] = held[0]
    array[...] = -1
    assert_same(held[0], ramp(4))


def test_a_pending_result_can_be_written(xp):
    def program(xp, a):
        whole, part, viewed = a * 2, a.cumsum(axis=0), a + 1
        reader, row = whole + 1, viewed[1]
        whole[...] = whole * 5
        part[1:, 0] -= 3
        viewed[...] = 7
        row += 1
        return whole, part, viewed, reader, row

    assert_like_numpy(xp, program, ramp(3, 4))


def test_two_wrappers_of_one_memory_know_of_each_other():
    array = ramp(20)
    low, high = lx.asarray(array[:12]), lx.asarray(array[8:])
    as_bits = lx.asarray(array.view(np.int64))
    reader = low * 2
    high[...] = low
    assert_same(reader, ramp(12) * 2)
    assert_same(array[8:], ramp(12))
    reader = high + 1
    as_bits[...] = 0
    assert_same(reader, ramp(12) + 1)


def test_a_later_wrapper_joins_two_that_were_apart():
    array = ramp(20)
    readers = lx.asarray(array[:5]) * 2, lx.asarray(array[15:]) * 2
    lx.asarray(array)[...] = 0
    assert_same(readers[0] + readers[1], (ramp(20)[:5] + ramp(20)[15:]) * 2)


def test_an_overlap_in_another_dtype_reads_the_old_bytes():
    array = ramp(200)
    halves = array.view(np.float32)[:200]
    expected = halves.astype(np.float64)
    lx.asarray(array)[...] = lx.asarray(halves)
    assert_same(array, expected)


@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack])
def test_exporting_counts_as_a_write(export):
    x, out = lx.ones(5), lx.empty(5)
    reader, value = x * 2, x * 3
    out[...] = value
    export(x)[...] = 0
    export(out)[...] = 0
    assert_same(reader, np.full(5, 2.0))
    assert_same(value, np.full(5, 3.0))


def test_numpy_s_own_in_place_operators_protect_readers_when_they_meet_a_tensor():
    array = ramp(4)
    x = lx.asarray(array)
    reader = x * 2
    array += x
    assert_same(reader, ramp(4) * 2)
    assert_same(x, ramp(4) * 2)


def test_a_destination_that_overlaps_itself_is_filled_from_a_temporary():
    array = np.zeros(7)
    windows = lx.asarray(as_strided(array, (5, 3), (8, 8)))
    with counting() as work:
        windows += 1
    assert_same(array, np.ones(7))
    assert work.reasons["copy: the destination overlaps itself"] == 1

    lx.asarray(as_strided(array, (100,), (0,)))[...] = lx.arange(100)
    assert array[0] == 99


def test_assignment_broadcasts_and_casts(xp):
    def program(xp, a, small):
        a[0] = 7
        a[1:] = small[None, None]
        small[...] = a[2] * 1.7
        a[:, 1] = [1, 2, 3]
        a[2].fill(True)

    assert_like_numpy(xp, program, ramp(3, 4), ramp(4, dtype="i1"))


def test_the_parts_of_a_complex_tensor_are_views(xp):
    def program(xp, z):
        before = z * 1
        z.real[...] = z.imag * 2
        z.imag += z.real
        return before

    assert_like_numpy(xp, program, ramp(33) + 1j * ramp(33)[::-1])


@pytest.mark.parametrize("key", [..., 0, slice(1, None), [0, 1], np.array([True, False, True])], ids=str)
@pytest.mark.parametrize("value", [np.int64(300), np.uint8(200), np.float32(-200.5), np.int64(-1)], ids=repr)
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_a_numpy_scalar_that_does_not_fit_wraps_or_raises_as_in_numpy(key, value, dtype):
    expected, actual = np.zeros(3, dtype), lx.zeros(3, dtype)
    try:
        expected[key] = value
    except OverflowError:
        with pytest.raises(OverflowError):
            actual[key] = value
    else:
        actual[key] = value
    assert_same(actual, expected)
    assert_same(lx.full(3, value, dtype), np.full(3, value, dtype))
