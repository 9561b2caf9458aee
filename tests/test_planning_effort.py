"""The planner's work, counted in calls, grows in step with the graph."""

import cProfile
import functools
import operator

import numpy as np
import pytest

import lazyexpr as lx
from tests.checks import assert_same, counting, noise


def repeated(step, value, count):
    for turn in range(count):
        value = step(value, turn)
    return value


def rescaled(x, turn):
    return x / x.sum(axis=turn % 2, keepdims=True)


GRAPHS = {
    "chain": lambda x, n: [repeated(lambda y, _: y * x + 1, x, n)],
    "chain after a fold": lambda x, n: [x * repeated(lambda y, _: lx.exp(-y), x.sum(axis=0), 2 * n)],
    "wide sum": lambda x, n: [functools.reduce(operator.add, [x[k] for k in range(n)])],
    "results": lambda x, n: [x[: k + 2] * 2 for k in range(n)],
    "totals in turn": lambda x, n: [repeated(lambda y, _: y - y.sum(), x, n)],
    "totals side by side": lambda x, n: [x[k:] - x[k:].sum() for k in range(n)],
    "rows and columns in turn": lambda x, n: [repeated(rescaled, x, n)],
}


@pytest.mark.parametrize("name", GRAPHS)
def test_four_times_the_graph_takes_about_four_times_the_calls(name):
    def calls(count):
        results = GRAPHS[name](x, count)
        with cProfile.Profile() as profile:
            lx.explain(*results)
        return sum(entry.callcount for entry in profile.getstats())

    x = lx.ones((600, 600))
    calls(1)  # for the imports
    with counting() as work:
        assert calls(40) < 5.5 * calls(10)
    assert not work.launches  # or the engine has cut the graph short


def test_kernels_that_fork_off_a_chain_do_not_each_repeat_all_of_it():
    array = noise((50, 60))
    result = repeated(rescaled, lx.asarray(array, copy=True), 30)
    assert max(step.fused.count("divide") for step in lx.explain(result).steps) <= 8
    assert_same(result, repeated(rescaled, array, 30), rtol=1e-12)


def test_a_chain_that_is_larger_than_any_array_is_still_not_stored():
    x = lx.asarray(np.linspace(1, 2, 1000), copy=True)
    plan = lx.explain(repeated(rescaled, x[:, None] + x, 10).sum())
    assert plan.temporary_bytes < 1000 * 1000
