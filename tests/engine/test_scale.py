"""Long, wide and deep programs. Work is counted in lines of Python, as seconds would not repeat."""

import itertools
import sys
import time

import numpy as np
import pytest

import lazyexpr as lx
from tests.checks import assert_like_numpy, assert_same, counting, noise
from tests.isolation import soaked


def lines_run(action):
    lines = itertools.count()

    def trace(*_):
        next(lines)
        return trace

    sys.settrace(trace)
    try:
        action()
    finally:
        sys.settrace(None)
    return next(lines)


def assert_linear(program, small, full):
    """`program(size)`, which checks its own results, runs at full size, and its work follows the size."""
    start = time.process_time()
    with counting() as work:
        program(full)
    print(f"{program.__name__}({full}): {time.process_time() - start:.1f} s, {work.compiles} kernels")
    counts = []
    for size in (small, 4 * small):
        program(size)  # or planning, which is done once, would hide the rest
        counts.append(lines_run(lambda size=size: program(size)))
    assert counts[1] < 4.6 * counts[0]
    assert work.compiles <= 12


def advanced(x, steps):
    for _ in range(steps):
        x = x + 1
    return x


def steps(count):
    assert_same(advanced(lx.zeros(10), count), np.full(10, float(count)))


def steps_under_grad(count):
    assert_same(lx.grad(lambda x: (advanced(x, count) ** 2).sum())(lx.zeros(10)), np.full(10, 2.0 * count))


def steps_under_fuse(count):
    fused = lx.fuse(advanced)
    for start in (0.0, 1.0):
        assert_same(fused(lx.full(10, start), count), np.full(10, start + count))


def test_a_million_steps():
    assert_linear(steps, 1000, soaked(10**6, 10**5))


@pytest.mark.parametrize("program", [steps_under_grad, steps_under_fuse])
def test_many_steps_that_are_recorded(program):
    assert_linear(program, 1000, soaked(10**6, 10**4))


def operands(count):
    rows = np.arange(4.0 * count).reshape(count, 4)
    return [lx.asarray(row, copy=True) for row in rows], rows


def gathered(tensors):
    return np.array([np.asarray(x) for x in tensors])


def summed(count):
    xs, rows = operands(count)
    assert_same(sum(xs), rows.sum(axis=0))


def joined(count):
    xs, rows = operands(count)
    assert_same(lx.concat([x * 2 for x in xs]), rows.ravel() * 2)
    assert_same(lx.stack(xs, axis=1), rows.T)


def evaluated(count):
    xs, rows = operands(count)
    assert_same(gathered(lx.evaluate(*(x * 2 for x in xs))), rows * 2)


def assigned_in_a_ring(count):
    xs, rows = operands(count)
    lx.assign(*((x, xs[k - 1] + 1) for k, x in enumerate(xs)))
    assert_same(gathered(xs), np.roll(rows, 1, axis=0) + 1)


def assigned_to_the_columns_of_one_array(count):
    array = np.arange(4.0 * count).reshape(4, count)
    columns = [lx.asarray(column) for column in array.T]
    expected, reader = array[:, ::-1].copy(), columns[0] + 0
    lx.assign(*zip(columns, reversed(columns), strict=True))
    assert_same(array, expected)
    assert_same(reader, expected[:, -1])


def read_while_overwritten(count):
    array = np.arange(4.0 * count).reshape(count, 4)
    whole, expected = lx.asarray(array), array * 2
    rows = [lx.asarray(row) for row in array]
    readers = [row * 2 for row in rows]
    for row in rows:
        row[...] = 0
    assert_same(gathered(readers), expected)
    assert not whole.any()


def differentiated(count):
    xs, rows = operands(count)
    assert_same(gathered(lx.grad(lambda xs: sum(x * x for x in xs).sum())(xs)), 2 * rows)


def fused_arguments(count):
    (xs, rows), fused = operands(count), lx.fuse(lambda xs: sum(xs))
    for _ in range(2):
        assert_same(fused(xs), rows.sum(axis=0))


def drawn(count):
    xs, _ = operands(count)
    assert lx.graph(*(-x for x in xs)).source.count("->") == count


WIDE = [summed, joined, evaluated, assigned_in_a_ring, assigned_to_the_columns_of_one_array]
WIDE += [read_while_overwritten, differentiated, fused_arguments, drawn]


@pytest.mark.parametrize("program", WIDE)
def test_ten_thousand_operands(program):
    """The smaller count is past the engine's thresholds, so that both take the same path."""
    assert_linear(program, 260, 10_000 if program is summed else soaked(10_000, 1040))


def test_a_bad_index_among_many_assignments_changes_no_destination():
    xs, rows = operands(300)
    with pytest.raises(IndexError):
        lx.assign(*((x, x + 1) for x in xs[:-1]), (xs[-1], xs[0][lx.full(4, 9)]))
    assert_same(gathered(xs), rows)


ORDER = np.random.default_rng(0).permutation(64)
DOUBLINGS = {
    "itself": lambda x: x + x,
    "its mirror": lambda x: x + x.reshape(8, 8).T.reshape(-1),
    "a gather": lambda x: x + x[ORDER],
    "its mean": lambda x: x + x.mean(),
}


@pytest.mark.parametrize("name", DOUBLINGS)
def test_a_graph_that_doubles_sixty_times(name):
    def doubled(x):
        for _ in range(60):
            x = DOUBLINGS[name](x)
        return x

    array = noise(64)
    x, expected, fused = lx.asarray(array), doubled(array), lx.fuse(doubled)
    result = doubled(x)
    plan = lx.explain(result)
    for picture in (lx.graph(result), plan.graph()):
        assert len(picture.body) < 2000
    assert sum(len(kernel.ir.splitlines()) for kernel in plan.kernels) < 2000
    for got in (result, fused(array), fused(array)):
        assert_same(got, expected, rtol=1e-13)
    assert_same(lx.grad(lambda x: doubled(x).sum())(x), np.full(64, 2.0**60), rtol=1e-13)


def test_sixty_four_axes(xp):
    def program(xp, x):
        x[..., ::-1] += xp.flip(x)
        maps = x * 2 + x.T.reshape(x.shape), xp.roll(x, 1, 0), xp.tile(x, 2), xp.repeat(x, 2, 0)
        folds = x.max(axis=tuple(range(0, 64, 2))), x.argmax(axis=40), (x > 1).cumsum(axis=0)
        return *maps, *folds, xp.concatenate([x, x], axis=5), x[0][[0, 0]]

    shape = [1] * 64
    shape[::21] = 2, 3, 2, 2
    assert_like_numpy(xp, program, noise(shape))


PAST_A_LIMIT = {
    "at most 64 dimensions": lambda: lx.ones((1,) * 64)[None],
    "at most 64 dimensions, not 65": lambda: lx.ones((1,) * 64)[[0]],
    "array is too big": lambda: (
        lx.ones(1 << 20)[:, None, None] * lx.arange(1 << 21)[:, None] * lx.arange(1 << 21)
    ),
    "at most 64 tensors, not 10000": lambda: lx.explain(*(-x for x in [lx.ones(1)] * 10_000)),
    "at most 32 operands, not 33": lambda: lx.reduce(lambda a, b: a, (lx.ones(2),) * 33, (0,) * 33),
    "between 1 and 1024": lambda: lx.set_num_threads(1025),
}


@pytest.mark.parametrize("message", PAST_A_LIMIT)
def test_past_a_limit_comes_an_error_before_any_work(message):
    with counting() as work, pytest.raises(ValueError, match=message):
        PAST_A_LIMIT[message]()
    assert work.plans <= 1 and work.compiles <= 1
