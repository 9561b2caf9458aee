"""An error in the data comes where it does in the plain function, on a first call and on a replay."""

import contextlib
import types

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyexpr as lx
from tests.fusing import is_replayed

GOOD, BAD = [1, 0, 2], [1, 0, -9]
ERRORS = (IndexError, ValueError)


def caught(fail, x, i):
    try:
        y = fail(x, i)
    except ERRORS:
        return -x
    x[...] = 0
    return y


def caught_after_a_write(fail, x, i):
    x += 1
    try:
        return fail(x, i)
    except ERRORS:
        x += 10


def cleaned_up(fail, x, i):
    try:
        return fail(x, i)
    finally:
        x += 1


def suppressed(fail, x, i):
    with contextlib.suppress(*ERRORS):
        fail(x, i)
        x += 1


def between_writes(fail, x, i):
    x += 1
    y = fail(x, i)
    x += 1
    return y


def before_another_write(fail, x, i):
    y = fail(x, i)
    i[0] = 2
    return y


def unused(fail, x, i):
    fail(x, i)
    return x + 1


def partly_used(fail, x, i):
    return fail(x, i)[:1] * 2


def stored(fail, x, i):
    x[...] = fail(x, i)


def partly_stored(fail, x, i):
    x[:2] = fail(x, i)[:2]


def unwatchable(fail, x, i, draws=np.random.default_rng(0)):  # noqa: B008
    return caught(fail, x, i)


def scatter(x, i):
    x[i] = 7
    return x


def outcome(function, fail, make, indices):
    x, i = make([1, 2, 3]), make(indices)
    try:
        result = function(fail, x, i)
    except ERRORS as error:
        return type(error), x.tolist(), i.tolist()
    return None if result is None else result.tolist(), x.tolist(), i.tolist()


@pytest.mark.parametrize("make", [np.array, lx.asarray])
@pytest.mark.parametrize("fail", [lambda x, i: x[i], lambda x, i: x**i, scatter], ids=["get", "power", "set"])
@pytest.mark.parametrize(
    "function",
    [caught, caught_after_a_write, cleaned_up, suppressed, between_writes, before_another_write],
)
def test_an_error_stops_the_function_where_it_is(function, fail, make):
    fused = lx.fuse(function)
    for indices in (BAD, GOOD, GOOD, BAD, GOOD):
        assert outcome(fused, fail, make, indices) == outcome(function, fail, np.array, indices)


@pytest.mark.parametrize("make", [np.array, lx.asarray])
@pytest.mark.parametrize("function", [unused, partly_used, stored, partly_stored, unwatchable])
def test_an_error_comes_though_nothing_needs_the_value(function, make):
    fused, get = lx.fuse(function), lambda x, i: x[i]
    for indices in (BAD, GOOD, GOOD, BAD):
        assert outcome(fused, get, make, indices) == outcome(function, get, np.array, indices)


@pytest.mark.parametrize("writes_first", [False, True])
def test_an_error_comes_when_the_same_arrays_are_passed_again(writes_first):
    @lx.fuse
    def step(x, i):
        if writes_first:
            x += 1
        y = x[i]
        x += 10
        return y

    x, i = np.zeros(3), np.array(GOOD)
    assert is_replayed(step, x, i)
    x[...], i[...] = 0, BAD
    with pytest.raises(IndexError):
        step(x, i)
    assert_array_equal(x, [writes_first] * 3)


def test_no_python_object_changes_after_an_error():
    @lx.fuse
    def count(x, i, state):
        y = x[i]
        state.count += 1
        return y

    with pytest.raises(IndexError):
        count(np.ones(3), np.array(BAD), state := types.SimpleNamespace(count=0))
    assert state.count == 0


def test_a_check_that_the_result_repeats_costs_no_launch():
    def look_up(x, i):
        try:
            return (x[i] * 2).sum()
        except IndexError:
            return x.sum()

    fused, x, i = lx.fuse(look_up), np.arange(3.0), np.array(GOOD)
    assert is_replayed(fused, x, i)
    launches = lx.stats().launches
    assert fused(x, i) == 6 and lx.stats().launches == launches + 1
    i[...] = BAD
    assert fused(x, i) == 3


def test_a_check_that_an_assignment_repeats_costs_no_launch():
    def permute(out, x, i):
        out[...] = x[i]

    index = lx.asarray(GOOD * 10_000)  # too long to be checked at once, which takes no launch
    arguments, launches = [lx.zeros(index.shape), lx.asarray([1.0, 2, 3]), index], []
    for function in (permute, lx.fuse(permute)):
        function(*arguments)
        before = lx.stats().launches
        function(*arguments)
        launches.append(lx.stats().launches - before)
    assert launches[0] == launches[1]


def test_an_overflow_that_the_function_catches_ties_the_trace_to_the_number():
    def shifted(x, k):
        try:
            return x + k
        except OverflowError:
            return x

    fused, x = lx.fuse(shifted), np.uint8([1, 2])
    for k in (300, 3, 300, 4):
        assert_array_equal(fused(x, k), shifted(x, k))


def test_floating_point_errors_can_be_asked_for():
    @lx.fuse
    def inverse(x):
        with np.errstate(divide="raise"):
            return 1 / x

    @lx.fuse
    def quiet(x):
        with np.errstate(divide="ignore"):
            return 1 / x

    assert is_replayed(quiet, np.zeros(2))
    assert_array_equal(inverse(np.ones(2)), 1)
    with pytest.raises(FloatingPointError):
        inverse(np.zeros(2))


def test_a_handler_does_not_catch_the_refusal_to_branch():
    @lx.fuse
    def magnitude(x):
        try:
            return x if x.sum() > 0 else -x
        except TypeError:
            return x * 0

    assert [magnitude(lx.full(2, k)).tolist() for k in (1, -2)] == [[1, 1], [2, 2]]


@pytest.mark.filterwarnings("ignore:fuse cannot replay")
def test_the_callers_errstate_is_obeyed():
    fused, x = lx.fuse(lambda x: 1 / x), np.zeros(3)
    for _ in range(4):
        assert np.isinf(fused(x)).all()
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        fused(x)
    assert is_replayed(fused, x)


@pytest.mark.filterwarnings("ignore:fuse cannot replay")
def test_a_mode_of_errstate_may_be_an_argument():
    @lx.fuse
    def inverse(x, mode):
        with np.errstate(divide=mode):
            return 1 / x

    assert is_replayed(inverse, np.zeros(3), "ignore")
    with pytest.raises(FloatingPointError):
        inverse(np.zeros(3), "raise")


@pytest.mark.filterwarnings("ignore:fuse cannot replay")
def test_a_call_of_numpys_may_overwrite_its_input():
    @lx.fuse
    def middle(x):
        x += 1
        return np.median(x, overwrite_input=True)

    assert [middle(np.array([3.0, 1.0, 2.0])) for _ in range(3)] == [3, 3, 3]
