"""The planner's work, counted in calls, grows in step with the graph.

The programs are written directly, as the engine would cut such graphs short.
"""

import cProfile

import pytest

from lazyexpr.compiler.ir.scalars import Apply, Monoid
from lazyexpr.compiler.operators import OPERATORS
from lazyexpr.compiler.plan import planner
from lazyexpr.compiler.plan.processor import Cpu
from lazyexpr.dtypes import F64
from lazyexpr.expression.layout import broadcast_shapes, dense
from lazyexpr.expression.operations import LOAD, Reduce
from lazyexpr.expression.program import Entry

SUM = Monoid("sum", (F64,), (bytes(8),), (Apply(2, F64, OPERATORS["add"], (0, 1)),), (2,), True, True)


class Graph(list):
    def add(self, op, shape, *inputs):
        self.append(Entry(op, dense(shape, F64, "cpu"), inputs))
        return len(self) - 1

    def load(self, *shape):
        return self.add(LOAD, shape)

    def map(self, name, *inputs):
        return self.add(OPERATORS[name], broadcast_shapes(*(self[x].layout.shape for x in inputs)), *inputs)

    def sum(self, x, *axes):
        shape = tuple(1 if axis in axes else extent for axis, extent in enumerate(self[x].layout.shape))
        return self.add(Reduce(SUM, axes), shape, x)

    def plan(self, results):
        return planner.plan(self, [(x, self[x].layout) for x in results], Cpu(32, 2))


def repeated(step, value, count):
    for turn in range(count):
        value = step(value, turn)
    return value


def rescaled(g, x, count):
    return repeated(lambda y, turn: g.map("divide", y, g.sum(y, turn % 2)), x, count)


def centred(g, x):
    return g.map("subtract", x, g.sum(x, 0, 1))


GRAPHS = {
    "chain": lambda g, x, n: [repeated(lambda y, _: g.map("multiply", y, x), x, 4 * n)],
    "chain after a fold": lambda g, x, n: [
        g.map("multiply", x, repeated(lambda y, _: g.map("exp", y), g.sum(x, 0), 4 * n))
    ],
    "wide sum": lambda g, x, n: [repeated(lambda y, _: g.map("add", y, g.load(600, 600)), x, 4 * n)],
    "results": lambda g, x, n: [g.map("exp", g.load(k + 2)) for k in range(n)],
    "totals in turn": lambda g, x, n: [repeated(lambda y, _: centred(g, y), x, n)],
    "totals side by side": lambda g, x, n: [centred(g, g.load(600 + k, 600)) for k in range(n)],
    "rows and columns in turn": lambda g, x, n: [rescaled(g, x, n)],
}


@pytest.mark.parametrize("name", GRAPHS)
def test_four_times_the_graph_takes_about_four_times_the_calls(name):
    def calls(count):
        graph = Graph()
        results = GRAPHS[name](graph, graph.load(600, 600), count)
        with cProfile.Profile() as profile:
            graph.plan(results)
        return sum(entry.callcount for entry in profile.getstats())

    calls(1)  # for the imports
    assert calls(40) < 5.5 * calls(10)


def test_kernels_that_fork_off_a_chain_do_not_each_repeat_all_of_it():
    graph = Graph()
    steps = graph.plan([rescaled(graph, graph.load(50, 60), 30)]).steps
    assert len(steps) >= 30 and max(len(step.account.computes) for step in steps) <= 8


def test_a_chain_that_is_larger_than_any_array_is_still_not_stored():
    graph = Graph()
    pairs = graph.map("add", graph.load(1000, 1), graph.load(1000))
    assert sum(graph.plan([graph.sum(rescaled(graph, pairs, 10), 0)]).temporaries) < 1000 * 1000
