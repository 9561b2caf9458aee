"""Memory that others can write: a pending expression keeps its value or raises, and never gives another."""

import contextlib
import ctypes
import inspect
import mmap
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import lazyexpr as lx
from tests.checks import assert_same, counting, noise, thread_count
from tests.support import host, not_on_windows

SMALL, LARGE = 12, 300_001


def refused(tensor):
    with pytest.raises(RuntimeError, match="shared memory that has changed") as caught:
        lx.evaluate(tensor)
    return str(caught.value)


def wrapped(n):
    array = np.ones(n)
    return lx.asarray(array), array


def by_dlpack(n):
    array = np.ones(n)
    return lx.from_dlpack(array), array


def over_a_buffer(n):
    buffer = bytearray(np.ones(n))
    return lx.asarray(memoryview(buffer).cast("d")), np.frombuffer(buffer)


def read_only_view(n):
    array = np.ones(n)
    return lx.asarray(np.broadcast_to(array, n)), array


def exported(n):
    x = lx.ones(n)
    return x, np.asarray(x)[::-1][::-1]


def exported_by_dlpack(n):
    x = lx.ones(n)
    return x, np.from_dlpack(x)


def by_pointer(n):
    x = lx.ones(n)
    return x, np.ctypeslib.as_array((ctypes.c_double * n).from_address(x.ctypes.data))


def returned_by_numpy(n):
    array = np.ones(n)
    return np.atleast_3d(lx.ones(1), array)[1].reshape(-1), array


WAYS = [wrapped, by_dlpack, over_a_buffer, read_only_view, exported, exported_by_dlpack, by_pointer]
WAYS += [returned_by_numpy]


@pytest.mark.parametrize("share", WAYS)
def test_small_memory_is_copied_and_large_memory_is_checked(share):
    x, array = share(SMALL)
    y = x * 2
    array[5] = 0
    assert_same(y, np.full(SMALL, 2.0))
    assert float((x + 0).sum()) == SMALL - 1

    x, array = share(LARGE)
    y = x * 2
    array[5] = 0
    refused(y)
    assert float((x + 0).sum()) == LARGE - 1


def test_the_error_names_the_line_and_the_remedies():
    x, array = wrapped(LARGE)
    y, line = x * 2, inspect.currentframe().f_lineno
    total = (y + 1).sum()
    array += 1
    message = refused(total)
    assert all(part in message for part in (f"{__file__}, line {line}", "copy=True", "copy=False", "@fuse"))


def flip_a_sign(array, k):
    array[k] = -array[k]


def flip_two_signs(array, k):
    array[[k, k - 8]] *= -1


def change_the_last_bit(array, k):
    array[k] = np.nextafter(array[k], 9)


def swap(distance):
    return lambda array, k: array.__setitem__([k, k - distance], array[[k - distance, k]])


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "change", [flip_a_sign, flip_two_signs, change_the_last_bit, *map(swap, (1, 8, 65536))]
)
def test_any_change_shows(change, threads):
    for k in (0, 7, 16383, 16384, 65535, 65536, 262_144, LARGE - 40, LARGE - 2, LARGE - 1):
        array = noise(LARGE)
        y = lx.asarray(array) * 2
        change(array, k)
        with thread_count(threads):
            refused(y)


def test_memory_that_is_changed_and_restored_gives_no_expression_another_value():
    x, array = wrapped(LARGE)
    totals = [(x * 2).sum()]
    for k in range(2):
        array[k] += 1
        totals.append((x * 2).sum())
        array[k] -= 1
    assert float(totals[0]) == 2 * LARGE
    for total in totals[1:]:
        refused(total)


def test_a_statement_that_shares_a_line_looks_for_itself():
    space = dict(zip("xa", wrapped(LARGE), strict=True))
    exec("p = x * 2; a[0] += 1; q = x * 2; a[0] -= 1", space)
    refused(space["q"])


def test_a_stale_load_is_not_merged_with_a_fresh_one():
    x, array = wrapped(LARGE)
    y = x * 2
    array[0] = 5
    refused(x + y)
    with pytest.raises(RuntimeError, match="has changed"):
        x += y


def test_a_refilled_buffer():
    (block, buffer), total = wrapped(SMALL), 0
    for value in (1, 2, 1):
        buffer[...] = value
        total = total + block
    assert_same(total, np.full(SMALL, 4.0))


@pytest.mark.parametrize("key", [np.s_[:, 3], np.s_[:50, ::-9], np.s_[7, None, :5], np.s_[:0]])
def test_a_small_or_sparse_view_of_a_large_array_is_copied(key):
    array = noise((40_000, 20))
    expected, y = array[key] * 2, lx.asarray(array)[key] * 2
    array[...] = 0
    assert_same(y, expected)


WRITES = ["x[0] = 5", "x[-1] = 5", "x[...] = 5", "x += 1", "x[1:] = x[:-1] * 2", "x[[3, 4]] = 0", "x.sort()"]


@pytest.mark.parametrize("statement", WRITES)
def test_a_write_through_a_tensor_breaks_nothing(statement):
    array = noise(LARGE)
    x, expected = lx.asarray(array), array.copy()
    readers = [x[5:-5] * 2, x[5:-5].max(), x[5:-5, None] + lx.zeros(3)]
    values = [array[5:-5] * 2, array[5:-5].max(), array[5:-5, None] + np.zeros(3)]
    exec(statement, {"x": x}), exec(statement, {"x": expected})
    for got, wanted in zip([*readers, x + 0], [*values, expected], strict=True):
        assert_same(got, wanted)


def test_a_write_does_not_fail_for_a_stale_reader_nor_start_from_one():
    x, array = wrapped(LARGE)
    stale, out = x * 2, lx.zeros(LARGE)
    array[0] = 3
    fresh = x * 2
    with pytest.raises(RuntimeError, match="has changed"):
        out[...] = stale
    x[...] = 7
    assert not out.any() and (array == 7).all() and fresh[:2].tolist() == [6, 2]
    refused(stale)


def test_a_right_hand_side_does_not_follow_its_destination():
    for n in (SMALL, LARGE):
        x, array = wrapped(n)
        y, unrelated = x * 2, lx.ones(n) * 3
        x[...] = y
        x[...] = unrelated
        array[...] = 9
        assert_same(y, np.full(n, 2.0))
        assert_same(unrelated, np.full(n, 3.0))


@pytest.mark.parametrize(
    "view",
    [lambda a: lx.reshape(a, -1), lx.ravel, lx.flip, lx.transpose, lx.real, lambda a: lx.asarray(a).conj()],
)
def test_a_write_to_a_view_of_an_ndarray_reaches_it(view):
    array = np.ones((2, 3))
    view(array)[...] = 5
    assert (array == 5).all()


def test_pandas_keeps_the_values_that_it_was_given():
    x = lx.zeros(3)
    series = pd.Series(x)
    x += 1
    assert series.sum() == 0


def test_a_pullback_does_not_read_changed_memory():
    weights, array = wrapped(SMALL)
    _, pullback = lx.vjp(lambda t: (t * 1).__imul__(weights), lx.ones(SMALL))
    array[...] = 5
    assert_same(pullback(lx.ones(SMALL))[0], np.ones(SMALL))


def test_a_map_that_was_closed_is_not_read():
    memory = mmap.mmap(-1, 8 * LARGE)
    y = lx.asarray(np.ndarray(LARGE, buffer=memory)) + 1
    memory.close()
    refused(y)


@not_on_windows("does not let a mapped file be cut short")
def test_a_map_that_was_cut_short_is_not_read(tmp_path):
    np.save(path := tmp_path / "a.npy", np.ones(LARGE))
    y = lx.load(path, mmap_mode="r") + 1
    np.save(path, np.ones(1))
    refused(y)


def test_a_line_reads_an_array_twice_more_however_often_it_names_it():
    u = lx.asarray(array := noise((600, 600)))
    with counting() as work:
        lx.evaluate(u[2:] + u[:-2] - 2 * u[1:-1] * lx.var(u))
    assert work.checked_bytes == 2 * array.nbytes


def once_exported(array):
    x = lx.asarray(array, copy=True)
    np.asarray(x)[::2].sum()
    return x


@pytest.mark.parametrize(
    "compute",
    [
        lambda a: lx.asarray(a, copy=True) * 2,
        lambda a: lx.asarray(a, copy=False) * 2,
        lambda a: lx.asarray(lx.asarray(a), copy=False) * 2,
        lambda a: lx.asarray(a.tolist()) * 2,
        lambda a: lx.asarray(a.astype("f4"), "f8") * 2,
        lambda a: lx.asarray(np.asarray(lx.asarray(a, copy=True))) * 2,
        lambda a: once_exported(a) * 2,
        lambda a: lx.sort(lx.asarray(a)) * 2,
        lambda a: lx.asarray(a).__imul__(2),
        lambda a: lx.multiply(lx.asarray(a), 2, out=lx.empty(LARGE)),
        lx.fuse(lambda a: a * 2),
    ],
)
def test_the_ways_that_pay_nothing(compute):
    with counting() as work:
        assert_same(compute(np.ones(LARGE)), np.full(LARGE, 2.0))
    assert work.checked_bytes == 0


@pytest.mark.parametrize("n", [SMALL, LARGE])
def test_copy_false_reads_memory_as_it_stands(n):
    array = np.ones(n)
    y = lx.asarray(array, copy=False) * 2
    array[...] = 5
    assert_same(y, np.full(n, 10.0))


def test_memory_on_a_gpu_is_guarded_too(gpu):
    x = gpu.ones(SMALL)
    theirs = lx.from_dlpack(x, copy=False)
    with counting() as work:
        y = x * 2 + x
    lx.asarray(theirs, copy=False)[...] = 5
    assert work.launches == 1 and (host(y) == 3).all() and (host(x) == 5).all()


def peak_mib(function):
    lx.release_memory()
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("count", "n"), [(100, 1_000_000), (4000, 25_000)])
@pytest.mark.parametrize(
    "make", [lambda n, k: lx.asarray(np.full(n, k * 1.0)), lambda n, k: lx.full(n, k * 1.0)]
)
def test_many_small_graphs_pin_little(make, count, n):
    bad = lx.ones(n)[lx.asarray([n])]
    means, peak = peak_mib(lambda: [make(n, k).mean() for k in range(count)])
    assert peak < 400 and list(map(float, means)) == list(range(count))
    with pytest.raises(IndexError):
        lx.evaluate(bad)


@pytest.mark.parametrize("step", ["u += 1", "u[1:] = u[:-1] + 1"])
def test_probes_of_a_changing_field_keep_no_snapshots(step):
    u, probes = lx.zeros(1_000_000), lx.asarray([500, 50_000])
    history, peak = peak_mib(lambda: [(exec(step, {"u": u}), u[probes])[1] for _ in range(50)])
    assert peak < 40 and [float(probe[0]) for probe in history] == list(range(1, 51))


@pytest.mark.parametrize(("index", "dtype"), [(10, "i8"), (-11, "i1"), (2**63 + 5, "u8"), (-(2**63), "i8")])
@pytest.mark.parametrize("use", [lx.take, lambda x, i: x[i], lambda x, i: lx.take_along_axis(x, i)])
def test_a_late_index_error_names_its_index_and_line(xp, use, index, dtype):
    x, good = xp.ones(10), xp.asarray(np.array([0, 1, 9]))
    bad = xp.asarray(np.array([0, index, 3], dtype))
    line = inspect.currentframe().f_lineno + 1 if use is lx.take else use.__code__.co_firstlineno
    y = use(x, bad)
    with pytest.raises(IndexError, match=f"^index {index} is out of bounds .* size 10 .*line {line}\\)"):
        lx.evaluate((x[good] + y).sum())


def test_a_late_power_error_names_its_line(xp):
    y, line = xp.arange(3) ** (xp.arange(3) - 1), inspect.currentframe().f_lineno
    with pytest.raises(ValueError, match=f"negative integer powers.*line {line}"):
        lx.evaluate(y)


def test_ufunc_at_on_a_read_only_export_changes_no_pending_value():
    x = lx.ones((3, 3))
    earlier = x * 2
    diagonal = np.asarray(x.diagonal())
    later = x * 3
    assert not diagonal.flags.writeable
    with contextlib.suppress(ValueError):  # should NumPy come to respect the flag
        np.add.at(diagonal, [0], 5)
    assert (np.asarray(earlier) == 2).all() and (np.asarray(later) == 3).all()
