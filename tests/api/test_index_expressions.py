"""Padding, rolling, joining and their kin, against NumPy: alone, fused, and as costs."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyexpr as lx
from tests.support import host

A = np.arange(1.0, 61.0).reshape(3, 4, 5)


def windows(m):
    return np.lib.stride_tricks.sliding_window_view if m is np else m.sliding_window_view


CASES = {
    "pad constant": lambda m, x: m.pad(x, ((0, 0), (1, 2), (3, 0))),
    "pad values": lambda m, x: m.pad(x[0], 2, constant_values=((7, 8), (9, -1))),
    "pad wraps its value": lambda m, x: m.pad(x.astype(np.uint8), 1, constant_values=-1),
    "pad edge": lambda m, x: m.pad(x[1], (2, 3), "edge"),
    "pad reflect": lambda m, x: m.pad(x[1], (3, 2), "reflect"),
    "pad symmetric": lambda m, x: m.pad(x[1], 4, "symmetric"),
    "pad wrap": lambda m, x: m.pad(x.T, 2, "wrap"),
    "pad nothing": lambda m, x: m.pad(x, 0),
    "pad empty": lambda m, x: m.pad(x[0, :0], 1, constant_values=3),
    "roll": lambda m, x: m.roll(x, (1, -7, 1), (0, 2, 2)),
    "roll flat": lambda m, x: m.roll(x, 13),
    "roll by a whole turn": lambda m, x: m.roll(x, 4, 1),
    "tile": lambda m, x: m.tile(x[0], (2, 1, 3)),
    "tile one axis": lambda m, x: m.tile(x, 2),
    "tile no times": lambda m, x: m.tile(x, (0, 2)),
    "repeat": lambda m, x: m.repeat(x, 3, 1),
    "repeat flat": lambda m, x: m.repeat(x.T, 2),
    "repeat by counts": lambda m, x: m.repeat(x, [2, 0, 3], 0),
    "concat": lambda m, x: m.concat([x, x[:, :0], -x[:, ::-2], x[:, 1:2]], axis=1),
    "concat flat": lambda m, x: m.concat([x[0], x[1, 1]], axis=None),
    "concat promotes": lambda m, x: m.concat([x > 9, x.astype(np.int8), x.astype(np.float16)], axis=-1),
    "concat of reductions": lambda m, x: m.concat([x.sum(1), x.max(0)]),
    "concat of many": lambda m, x: m.concat([x[0, i % 4] for i in range(6)]),
    "slice of concat": lambda m, x: m.concat([x, x * 2, x * 3])[7:2:-2],
    "stack": lambda m, x: m.stack([x, x + 1], axis=-1),
    "stack scalars": lambda m, x: m.stack([x[0, 0, 1], x.sum()]),
    "diff": lambda m, x: m.diff(x * x, 2, axis=1),
    "diff with ends": lambda m, x: m.diff(x, prepend=0, append=x[..., :2]),
    "diff of booleans": lambda m, x: m.diff(x % 3 == 0),
    "tril": lambda m, x: m.tril(x, -1),
    "triu of a vector": lambda m, x: m.triu(x[0, 0] > 2, 1),
    "windows": lambda m, x: windows(m)(x, (2, 3), (1, 2)),
    "window sums": lambda m, x: windows(m)(m.pad(x[0], 1), (3, 3)).sum((2, 3)),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_numpy(xp, name):
    case = CASES[name]
    assert_array_equal(host(case(xp, xp.asarray(A))), case(np, A), strict=True)
    assert_array_equal(host(case(xp, xp.asarray(A) + 1)[::-1] * 2), case(np, A + 1)[::-1] * 2, strict=True)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("name", ["pad constant", "pad wrap", "roll", "tile", "repeat", "stack", "windows"])
def test_strides_are_numpys(name, order):
    a = A.copy(order)
    assert CASES[name](lx, lx.asarray(a)).strides == CASES[name](np, a).strides


def test_a_concatenation_has_the_order_that_its_pieces_agree_on():
    def join(m, a):
        return m.concat([m.asarray(a.copy("F"))[:, 1:], m.asarray(a)[:, :1]], 1).strides

    assert join(lx, A) == join(np, A)


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
def test_padding_may_be_wider_than_the_array(xp, mode):
    for extent, widths in [(1, (2, 3)), (2, (1, 2)), (3, (2, 2)), (3, (3, 3)), (3, (4, 1)), (3, (11, 14))]:
        a = np.arange(extent)
        assert_array_equal(host(xp.pad(xp.asarray(a), widths, mode)), np.pad(a, widths, mode))


def test_widths_may_be_given_by_axis(xp):
    assert_array_equal(host(xp.pad(xp.asarray(A), {0: 1, -1: (2, 0)})), np.pad(A, ((1, 1), (0, 0), (2, 0))))


def test_long_rows_cross_lanes_and_tasks(xp):
    a = np.random.default_rng(0).random(xp.size(300_007, 1_003), np.float32)

    def mixed(m, x):
        return (
            m.roll(x, 37)
            + m.pad(x, (5, 0))[:-5] * m.concat([x[700:], x[:700]])
            - m.pad(x[3:], (1, 2), "reflect")
        )

    assert_array_equal(host(mixed(xp, xp.asarray(a))), mixed(np, a))


@pytest.mark.parametrize(
    "name",
    ["pad constant", "pad reflect", "roll", "tile", "repeat", "concat", "stack", "diff", "tril", "windows"],
)
def test_fuses_with_the_maps_on_both_sides(xp, name):
    plan = lx.explain(CASES[name](xp, xp.asarray(A) + 1) * 2)
    assert (len(plan.kernels), plan.temporary_bytes) == (1, 0)


def test_stacking_many_arrays_takes_few_plans():
    rows = np.random.default_rng(1).random((1000, 7))
    tensors = [lx.asarray(row.copy()) for row in rows]
    before = lx.stats()
    assert_array_equal(host(lx.stack(tensors)), rows)
    assert lx.stats().plans - before.plans <= 4
    assert lx.stats().compiles - before.compiles <= 4


def test_a_concatenation_may_be_assigned_to_its_operands(xp):
    x = xp.asarray(np.arange(100.0), copy=True)
    x[...] = xp.concat([x[:10], x[:90]])
    x[...] = xp.roll(x, 3)
    assert_array_equal(host(x), np.roll(np.r_[0:10, 0:90], 3))


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (ValueError, lambda m, x: m.pad(x, -1)),
        (TypeError, lambda m, x: m.pad(x, 1.5)),
        (ValueError, lambda m, x: m.pad(x, ((1, 1), (2, 2)))),
        (ValueError, lambda m, x: m.pad(x, 1, "nonsense")),
        (ValueError, lambda m, x: m.pad(x, 1, "edge", constant_values=1)),
        (ValueError, lambda m, x: m.pad(x[:0], 1, "wrap")),
        (np.exceptions.AxisError, lambda m, x: m.roll(x, 1, 3)),
        (ValueError, lambda m, x: m.roll(x, (1, 2, 3), (0, 1))),
        (ValueError, lambda m, x: m.tile(x, -1)),
        (ValueError, lambda m, x: m.repeat(x, -1)),
        (ValueError, lambda m, x: m.repeat(x, [1, 2], 0)),
        (ValueError, lambda m, x: m.concat([])),
        (ValueError, lambda m, x: m.concat([x, x[0]])),
        (ValueError, lambda m, x: m.concat([x, x[:, 1:]])),
        (ValueError, lambda m, x: m.concat([x.sum(), x.sum()])),
        (TypeError, lambda m, x: m.concat([x, x], dtype=np.int32)),
        (ValueError, lambda m, x: m.stack([x, x[1:]])),
        (ValueError, lambda m, x: m.diff(x, -1)),
        (ValueError, lambda m, x: windows(m)(x, 6, 2)),
        (ValueError, lambda m, x: windows(m)(x, (2, 2))),
        (ValueError, lambda m, x: windows(m)(x, 2, 0).fill(0)),
    ],
)
def test_refuses_what_numpy_refuses(error, call):
    for module in (np, lx):
        with pytest.raises(error):
            call(module, module.asarray(A))
