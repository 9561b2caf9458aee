"""Giving pending nodes memory."""

from collections.abc import Iterable, Sequence

from lazyexpr import locks
from lazyexpr.compiler.operators import OPERATORS
from lazyexpr.engine import seals
from lazyexpr.engine.statements import Statement
from lazyexpr.expression.layout import copy_order, dense
from lazyexpr.expression.node import Node
from lazyexpr.expression.operations import LOAD, SCALAR, Reindex
from lazyexpr.runtime import memory

lock = locks.engine

MOST_RESULTS_PER_PLAN = 64  # compiling takes more than linear time
COPY = OPERATORS["cast"]
DATA_ERRORS = IndexError, ValueError, seals.ChangedMemoryError  # what evaluating a sound graph can raise


def pending(nodes: Iterable[Node]) -> list[Node]:
    """The nodes that must be computed for these to have values. A view needs the whole of its base."""
    bases: dict[Node, None] = {}
    for node in nodes:
        op = node.op
        if op is not LOAD and op is not SCALAR:
            bases[node.inputs[0] if type(op) is Reindex else node] = None
    return list(bases)


def copy_of(node: Node) -> Node:
    layout = node.layout
    return Node(COPY, (node,), dense(layout.shape, layout.dtype, layout.device, copy_order(layout)))


def evaluate(nodes: Sequence[Node]) -> None:
    with lock:
        results = pending(nodes)
        if len(results) > MOST_RESULTS_PER_PLAN:
            for first in range(0, len(results), MOST_RESULTS_PER_PLAN):
                evaluate(results[first : first + MOST_RESULTS_PER_PLAN])
            return
        for node in results:
            if not node.layout.size:
                storage = memory.allocate(0, node.layout.device)
                node.settle(storage, storage.address)
                return evaluate(results)
        if results:
            Statement((), results).run()
