"""The CPU's schedules for particular shapes: each is chosen where it should be, and gives NumPy's values."""

import numpy as np
import pytest

import lazyexpr as lx
from tests.checks import assert_like_numpy, assert_same, noise
from tests.fuzz.inputs import guarded_bytes
from tests.fuzz.thresholds import lowered

TABLES = {
    "down, then along": lambda xp, a: a.cumsum(axis=1).cumsum(axis=2),
    "along, then down": lambda xp, a: (a.cumsum(axis=2) * 2).cumsum(axis=1),
    "upwards": lambda xp, a: a[:, ::-1].cumsum(axis=1)[:, ::-1].cumsum(axis=2),
    "beside a fold of the row": lambda xp, a: (s := a.cumsum(axis=1)) - s.max(axis=2, keepdims=True),
    "two of them": lambda xp, a: (a.cumsum(axis=1) + xp.maximum.accumulate(a, axis=1)).cumsum(axis=2),
}


def kernels_of(result):
    return lx.explain(result).kernels


@pytest.mark.parametrize("scratch", [(), ("scratch",)], ids=["kept", "repeated"])
@pytest.mark.parametrize("name", TABLES)
def test_a_scan_down_columns_shares_a_kernel_with_work_along_rows(name, scratch):
    a = np.random.default_rng(0).integers(-99, 99, (3, 7, 301))
    with lowered(*scratch):
        result = TABLES[name](np, lx.asarray(a, copy=True))
        (kernel,) = kernels_of(result)
        assert "of rows along" in kernel.ir
        assert_same(result, TABLES[name](np, a))


@pytest.mark.parametrize("dtype", ["f4", "c16", "f2"])
def test_a_carried_row_keeps_left_to_right_order(dtype):
    a = noise((9, 70), dtype)
    down = lx.cumsum(lx.asarray(a, copy=True), axis=0, exclusive=True, ordered=True)
    table = lx.cumsum(down, axis=1, ordered=True)
    assert len(kernels_of(table)) == 1
    assert_same(table, np.vstack([a[:1] * 0, a[:-1]]).cumsum(axis=0).cumsum(axis=1))


@pytest.mark.parametrize("shape", [(1000, 1000), (16, 2, 100_000)], ids=["one thread", "too wide"])
def test_a_row_is_not_carried_where_that_would_lose(shape):
    assert len(kernels_of(lx.empty(shape).cumsum(axis=-2).cumsum(axis=-1))) == 2


@pytest.mark.parametrize("count", [2, 3, 4])
@pytest.mark.parametrize("dtype", ["?", "u1", "f2", ">i4", "f8", "c8"])
def test_short_rows_move_in_whole_registers(dtype, count):
    a, b = (np.random.default_rng(0).integers(0, 4, shape).astype(dtype) for shape in ((403, count), count))
    (kernel,) = kernels_of(lx.asarray(a, copy=True) * lx.asarray(b, copy=True))
    assert kernel.ir.count("(interleaved)") == 2
    assert_like_numpy(lx, lambda xp, a, b: a * b, a, b)


@pytest.mark.parametrize(("dtype", "count"), [("u1", 5), ("i2", 9), ("f4", 10), ("f4", 16), ("f8", 6)])
def test_rows_of_more_elements_than_a_shuffle_has_sources(dtype, count):
    def program(xp, a):
        return a.max(axis=1, keepdims=True) - xp.cumsum(a, axis=1, dtype=a.dtype)

    a = np.random.default_rng(0).integers(0, 99, (403, count)).astype(dtype)
    assert "(interleaved)" in kernels_of(program(lx, lx.asarray(a, copy=True)))[0].ir
    assert_like_numpy(lx, program, a)


def test_short_rows_in_place_and_in_part():
    def program(xp, a):
        a /= a.max(axis=1, keepdims=True)
        a[:, :2] += a[0, 1:]
        return a[::-1] * a[1]

    assert_like_numpy(lx, program, noise((403, 3)))


@pytest.mark.parametrize("start", [0, 1, 4, 16])
def test_streamed_rows_at_any_address(start):
    a = noise((403, 3), "f4")
    memory = lx.zeros(a.size + 32, "f4")
    with lowered("streaming"):
        x = lx.asarray(a, copy=True)
        assert kernels_of(x * x[0])[0].ir.count("(streaming)") == 2
        memory[start : start + a.size].reshape(a.shape)[...] = x * x[0]
    assert_same(memory, np.pad((a * a[0]).ravel(), (start, 32 - start)))


@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8", "c8", "c16"])
def test_reversed_ragged_rows_touch_nothing_beyond_their_array(dtype, at_end):
    a = np.arange(7 * 37).reshape(7, 37).astype(dtype)
    source, out = (guarded_bytes(a.nbytes, at_end).view(dtype).reshape(a.shape) for _ in range(2))
    source[...] = a
    x, y = lx.asarray(source), lx.asarray(out)
    y[...] = x[:, ::-1] + 1
    assert_same(out, a[:, ::-1] + 1)
    lx.assign((y[:, ::-1], x * 2))
    assert_same(out, a[:, ::-1] * 2)
