"""Recurrences, against the loop that a NumPy user would write."""

import numpy as np
import pytest

import lazyexpr as lx
from tests.checks import DTYPES, assert_like_numpy, assert_same, counting, noise, run_python, thread_count
from tests.differences import check, sample
from tests.numpy_loops import looped


def recurrence(xp):
    return looped if xp is np else lx.recurrence


def clipped(level, x):
    return np.clip(0.9 * level + x, 0, 5)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("shape", "axis"), [((40,), 0), ((37, 21), 1), ((21, 37), 0), ((3, 5, 9), 1), ((4, 1), -1)], ids=str
)
def test_any_axis_in_either_direction(xp, shape, axis, reverse):
    def program(xp, x):
        return recurrence(xp)(clipped, 0.0, x * 2, axis, reverse=reverse) + 1

    assert_like_numpy(xp, program, noise(shape, np.float32))
    assert len(lx.explain(program(xp, xp.ones(shape))).kernels) == 1


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(("shape", "axis"), [((40,), 0), ((37, 21), 1), ((21, 300), 0)], ids=str)
def test_the_last_state_alone_takes_no_memory(xp, shape, axis, reverse):
    def program(xp, x):
        def step(state, x):
            return clipped(state[1], x), state[0] - x

        first, second = recurrence(xp)(step, (0.0, x.max(axis)), x, axis, reverse=reverse)
        return (
            first[(*[slice(None)] * axis, reverse - 1)] * second[(*[slice(None)] * axis, reverse - 1)]
        ).max()

    assert_like_numpy(xp, program, noise(shape))
    assert not lx.explain(program(xp, xp.ones(shape))).temporary_bytes


@pytest.mark.parametrize("dtype", [*DTYPES, ">f4"])
def test_rows_of_every_dtype_are_transposed_in_passing(dtype):
    x = (noise((70, 29)) * 3 - 1).astype(dtype)
    assert_like_numpy(lx, lambda xp, x: recurrence(xp)(lambda s, x: s + x, x[:, 0], x, 1), x)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("shape", [(9, 6), (300, 700)], ids=str)
def test_tridiagonal_systems(xp, shape, axis):
    def solve(xp, a, b, c, d):
        def eliminate(state, row):
            pivot = row[1] - row[0] * state[0]
            return row[2] / pivot, (row[3] - row[0] * state[1]) / pivot

        factors = recurrence(xp)(eliminate, (0.0, 0.0), (a, b + 3, c, d), axis)
        return recurrence(xp)(lambda x, row: row[1] - row[0] * x, 0.0, factors, axis, reverse=True)

    shape = (min(shape[0], 40), min(shape[1], 33)) if xp.is_simulated else shape
    with thread_count(3):
        assert_like_numpy(xp, solve, *(noise(shape, seed=seed) for seed in range(4)))


@pytest.mark.parametrize("axis", [0, 1])
def test_folds_before_and_after_and_a_destination_that_is_read(xp, axis):
    def program(xp, x):
        y = recurrence(xp)(lambda s, x: np.minimum(s + x, 9 - s), x.max(axis), x, axis)
        peak = (y / y.max(axis, keepdims=True)).min()
        x[...] = recurrence(xp)(clipped, x.min(axis), x, axis)
        return peak

    assert_like_numpy(xp, program, noise((12, 20) if xp.is_simulated else (260, 530)))


@pytest.mark.parametrize(("shape", "axis"), [((9,), 0), ((9,), -1), ((9, 4), 0), ((4, 9), -1)], ids=str)
def test_the_state_broadcasts_with_what_is_captured(xp, shape, axis):
    def program(xp, x, rates):
        def step(state, x):
            level, rises, _ = state
            return level + rates * (x - level), rises + (x > level), x > 1

        return recurrence(xp)(step, (0, 0, False), x, axis)

    assert_like_numpy(xp, program, noise(shape), noise((3, 1), seed=1))


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.uint64])
def test_a_python_integer_adapts_to_the_integers_that_it_meets(dtype):
    x = (noise((3, 50)) * 99).astype(dtype)
    assert_like_numpy(lx, lambda xp, x: recurrence(xp)(lambda h, x: h * 31 ^ x, 0, x), x)


def test_python_integers_beside_both_kinds_of_long_integer():
    def program(xp, x, y):
        return recurrence(xp)(
            lambda s, x: (s[0] * 3 + x[0], s[1] * 3 + x[1], s[2] + x[0] / 2), (1, 1, 1), (x, y)
        )

    assert_like_numpy(lx, program, np.arange(50), np.arange(50, dtype=np.uint64))


@pytest.mark.parametrize(("shape", "axis"), [((0,), 0), ((0, 3), 0), ((0, 3), 1)], ids=str)
def test_no_elements(xp, shape, axis):
    assert_same(lx.recurrence(clipped, 0.0, xp.zeros(shape), axis), np.zeros(shape))


def test_a_fused_recurrence_is_replayed_for_other_numbers_and_sizes_share_a_kernel():
    def smoothed(loop, x, rate, start):
        return loop(lambda s, x: np.where(x > s, x, s * rate + weights), start, x)

    weights, fused = noise(70), lx.fuse(lambda *arguments: smoothed(lx.recurrence, *arguments))
    fused(noise((70, 20)), 0.25, 2.0)
    with counting() as moved:
        assert_same(fused(noise((70, 20)), 0.5, 0.5), smoothed(looped, noise((70, 20)), 0.5, 0.5))
    assert moved.traces == 0
    with counting() as moved:
        for length in range(21, 26):
            x = noise((70, length))
            assert_same(fused(x, 0.5, 1.0), smoothed(looped, x, 0.5, 1.0))
    assert moved.compiles == 0


@pytest.mark.parametrize(
    ("error", "xs", "axis"), [(ValueError, 1.0, 0), (IndexError, [1.0], 1), (TypeError, [1.0], None)]
)
def test_a_bad_axis(error, xs, axis):
    with pytest.raises(error):
        lx.recurrence(clipped, 0.0, xs, axis)


BOTH_LOOPS = """
x = np.sin(np.arange(70 * 45.0)).reshape(70, 45)
x[3, 30] = -np.nan
results = [
    *lx.recurrence(lambda s, x: (np.where(x > 0, -s[1], x), s[0] * x + 1), (0.0, 1.0), x, 1, reverse=True),
    lx.recurrence(lambda s, x: np.clip(s * s - x, -1, 1), 0.0, x, 0),
    *lx.while_loop(lambda y, n: abs(y) < 9, lambda y, n: (y * 3 + 0.1, n + 1), (x, 0)),
]
results = [np.asarray(y) for y in results]
print([y.view(np.int64).sum() if BITS else np.nansum(y) for y in results], lx.stats().compiles)
"""


def test_both_builds_eager_mode_and_a_warm_disk_agree(tmp_path):
    def run(bits, **environment):
        return run_python(
            f"BITS = {bits}" + BOTH_LOOPS, LAZYEXPR_CACHE_DIR=str(tmp_path), **environment
        ).rsplit(" ", 1)

    assert run(True, LAZYEXPR_BUILD="quick")[0] == run(True, LAZYEXPR_BUILD="tuned")[0]
    assert run(False, LAZYEXPR_BUILD="tuned") == [run(False, LAZYEXPR_EAGER="1")[0], "0"]


def oscillator(loop, axis, reverse):
    def function(start, x, stiffness):
        def step(state, x):
            place, speed, turns = state
            speed = speed - stiffness * np.tanh(place) + x / (turns + 1)
            return place + 0.5 * speed, speed, turns + 1

        place, speed, _ = loop(step, (start, 0.0, 0), x, axis, reverse=reverse)
        return place * speed

    return function


@pytest.mark.parametrize(
    ("shape", "axis", "reverse"), [((5, 3), 0, False), ((3, 5), 1, True), ((1, 3), 0, False), ((4,), 0, True)]
)
def test_gradients_of_the_first_state_the_operands_and_what_is_captured(xp, shape, axis, reverse):
    ours, theirs = (oscillator(loop, axis, reverse) for loop in (lx.recurrence, looped))
    check(xp, ours, theirs, sample(3), sample(*shape), sample())


def test_a_second_derivative():
    def total(loop, x):
        return loop(lambda s, x: np.sin(s * x + 1), 0.5, x).sum()

    x, slope = sample(4), lx.grad(lambda x: total(lx.recurrence, x))
    check(lx, slope, lambda x: np.asarray(slope(lx.asarray(x))), x)


def test_a_gradient_passes_neither_stop_gradient_nor_a_component_that_is_not_read():
    def total(x):
        def step(state, x):
            return lx.stop_gradient(state[0]) * x, np.sqrt(state[1] * x)  # whose slope is infinite

        return lx.recurrence(step, (1.0, 0.0), x)[0].sum()

    assert_same(lx.grad(total)(lx.asarray([2.0, 3.0, 4.0])), [1.0, 2.0, 6.0])
    assert_same(lx.grad(total)(lx.asarray([2.0])), [1.0])
