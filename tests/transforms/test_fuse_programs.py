"""A call is one program, traced where nobody can see."""

import abc
import types
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyexpr as lx
from lazyexpr.transforms.tracing.recorder import Recorder
from tests.checks import ramp
from tests.support import host

X = ramp(6, 8)


def spent(counter, function, *arguments):
    before = getattr(lx.stats(), counter)
    function(*arguments)
    return getattr(lx.stats(), counter) - before


def test_stores_to_arguments_share_a_kernel_and_dead_ones_vanish(xp):
    def update(x, out):
        out[...] = x.sum()
        out[...] = x
        old = x * 3
        x += 1
        out *= x
        out[out > 40] = 40
        return old + out

    fused, ours, theirs = (
        lx.fuse(update, strict=True),
        [xp.asarray(X.copy()), xp.zeros(X.shape)],
        [X.copy(), X * 0],
    )
    for _ in range(2):
        assert_array_equal(host(fused(*ours)), update(*theirs))
        assert_array_equal(list(map(host, ours)), theirs)
    assert spent("launches", fused, *ours) == 1


def relax(u, turns):
    for _ in range(turns):
        u[1:-1] = 0.5 * (u[2:] + u[:-2])


def decay(u, turns):
    for turn in range(turns):
        u *= 0.99
        u += turn


def sweep(u, turns):
    for turn in range(turns):
        u[turn % 5 + 1] += 0.1 * u[turn % 5]


@pytest.mark.parametrize("function", [relax, decay, sweep])
def test_a_longer_loop_reuses_the_kernels_of_a_shorter_one(function):
    got, want = X**2, X**2
    fused = lx.fuse(function, strict=True)
    fused(got, 100), function(want, 100)
    assert spent("compiles", fused, got, 500) <= 2  # for the turns that are left over
    function(want, 500)
    assert_array_equal(got, want)


def test_a_first_call_gives_the_bits_of_a_replay():
    def total(x):
        y = np.zeros(x.shape)
        y += x.T.T / 7
        return y.sum(axis=0)

    fused, x = lx.fuse(total), np.random.default_rng(0).random((999, 5))
    assert fused(x).tobytes() == fused(x).tobytes()


def test_a_captured_array_is_read_and_written_in_place():
    state = types.SimpleNamespace(total=np.zeros(8), weights=np.ones(8))

    @lx.fuse(strict=True)
    def accumulate(x):
        state.total += x * state.weights

    accumulate(X[0])
    for weight in range(2, 9):
        state.weights[...] = weight
        assert spent("traces", accumulate, X[0]) == 0
    assert_array_equal(state.total, X[0] * 36)


def test_python_may_read_a_captured_array_or_a_numpy_scalar():
    shifts = np.array([1, 2])
    fused = lx.fuse(lambda x, axis: sum(np.roll(x, int(shift), axis) for shift in shifts), strict=True)
    for shifts[0], axis in [(1, 0)] * 4 + [(3, 0), (3, 1), (1, 0)]:
        assert_array_equal(fused(X, np.int64(axis)), np.roll(X, shifts[0], axis) + np.roll(X, 2, axis))


def test_numpy_is_unchanged_while_a_trace_runs(monkeypatch):
    seen, record, zeros = [], Recorder.record, np.zeros

    def look(*arguments):
        with ThreadPoolExecutor(1) as other:
            seen.append(other.submit(lambda: (np.zeros is zeros, type(np.asarray([1.0])))).result())
        return record(*arguments)

    monkeypatch.setattr(Recorder, "record", look)
    assert_array_equal(lx.fuse(lambda x: np.zeros(8) + np.asarray(x), strict=True)(X), X)
    assert set(seen) == {(True, np.ndarray)}


def test_a_trace_that_is_given_up_leaves_no_mark():
    log = []

    def function(x):
        x += 1
        log.append(len(log))
        return x.tolist()

    x = np.zeros(1)
    with pytest.raises(lx.TracingError, match=f"line {function.__code__.co_firstlineno + 3}"):
        lx.fuse(function, strict=True)(x)
    assert (x.tolist(), log) == ([0], [])
    with warnings.catch_warnings(record=True, action="always") as seen:
        fused = lx.fuse(function)
        assert [fused(x) for _ in range(9)] == [[k] for k in range(1, 10)]
    assert log == list(range(9)) and len(seen) == 1


@pytest.mark.parametrize("strict", [False, True])
def test_the_functions_own_error_comes_as_it_is_after_its_writes(strict):
    def function(x):
        x += 1
        return x + np.ones(5)

    x = np.zeros(2)
    with warnings.catch_warnings(action="error"), pytest.raises(ValueError, match="broadcast"):
        lx.fuse(function, strict=strict)(x)
    assert x.tolist() == [1, 1]


def test_an_error_in_a_call_of_numpys_comes_between_the_same_writes():
    @lx.fuse(strict=True)
    def invert(a, count):
        count[...] = 1
        inverse = np.linalg.inv(a)
        count[...] = 2
        return inverse

    count = np.zeros(2)
    assert_allclose(invert(np.eye(2) * 2, count), np.eye(2) / 2)
    with pytest.raises(np.linalg.LinAlgError):
        invert(np.ones((2, 2)), count)
    assert count.tolist() == [1, 1]


def test_a_loop_over_elements_is_called_and_says_what_to_do():
    def running(x):
        for i in range(1, len(x)):
            x[i] += x[i - 1]

    with pytest.warns(RuntimeWarning, match="recurrence"):
        lx.fuse(running)(x := np.ones(900))
    assert_array_equal(x, np.arange(1, 901))


def test_classes_are_neither_changed_nor_told_from_their_twins():
    class Shape(abc.ABC):  # noqa: B024
        made = ()

        def __init_subclass__(cls):
            Shape.made += (cls.__name__,)

    class Square(Shape):
        pass

    Shape.register(tuple)
    fused = lx.fuse(
        lambda x: x * isinstance((), Shape) + isinstance(Square(), Shape) + len(Shape.made), strict=True
    )
    assert_array_equal(fused(X), X + 2)
    assert Shape.made == ("Square",)


@pytest.mark.filterwarnings("ignore:Setting the (shape|dtype):DeprecationWarning")
def test_the_same_array_object_may_change_between_calls():
    fused, x = lx.fuse(lambda x: x.sum(axis=0)), np.arange(6.0).reshape(2, 3).copy()
    changes = [("shape", (3, 2)), ("dtype", np.int64), ("shape", (6,))]
    for name, value in changes:
        for _ in range(70):
            assert_array_equal(fused(x), x.sum(axis=0), strict=True)
        setattr(x, name, value)
    x.resize(9, refcheck=False)
    assert fused(x) == x.sum()


@pytest.mark.parametrize("as_tensor", [False, True])
def test_a_reader_that_comes_after_many_calls_is_protected(as_tensor):
    fused, array = lx.fuse(lambda x: x.__iadd__(1)), np.zeros(40_000)
    given = lx.zeros(3) if as_tensor else array
    for _ in range(20):
        fused(given)
    reader = lx.asarray(given) * 2
    fused(given)
    assert (float(reader[0]), float(given[0])) == (40, 21)


def test_the_plan_of_a_call_names_its_arguments_and_writes_nothing():
    def function(field, rate):
        field[1:] += rate * field[:-1]
        return np.fft.rfft(field)

    field = X.copy()
    plan = lx.fuse(function).explain(field, rate=0.5)
    assert type(plan) is lx.Plan and (len(plan.kernels), len(plan.steps)) == (2, 3)
    assert plan.temporary_bytes == X.nbytes and "field" in plan.graph().source and "rfft" in str(plan)
    assert_array_equal(field, X)
    with pytest.raises(lx.TracingError, match="print"):
        lx.fuse(lambda x: print(x)).explain(X)


def test_a_numpy_integer_may_set_the_shape_of_a_call_of_numpys():
    def spectrum(x, length):
        x += 1
        return np.fft.rfft(x, length)

    fused = lx.fuse(spectrum, strict=True)
    for length in map(np.int64, (4, 6, 4)):
        assert_array_equal(fused(X.copy(), length), spectrum(X.copy(), length))
