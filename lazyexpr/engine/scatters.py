"""Scattering into memory that exists, at a cost that follows the positions and not the destination."""

from lazyexpr.compiler.operators import OPERATORS
from lazyexpr.engine import writes
from lazyexpr.engine.evaluation import evaluate, lock
from lazyexpr.engine.overlap import overlaps
from lazyexpr.engine.statements import Statement
from lazyexpr.expression.layout import dense
from lazyexpr.expression.node import Node
from lazyexpr.expression.operations import LOAD, Scatter


def write_back(scatter: Node) -> None:
    """Assign a scatter to its own base, which must be a load."""
    op, (destination, *operands) = scatter.op, scatter.inputs
    assert isinstance(op, Scatter)
    if destination.layout.overlaps_itself:
        writes.write([(destination, scatter)])
        return
    with lock:
        # The operands go to memory first: a bad index must fail before anything is written.
        operands = [_apart(operand, destination) for operand in operands]
        evaluate(operands)
        writes.announce([(destination, scatter)])
        writes.protect(destination)
        update = Node(Scatter(op.axes, op.adds, in_place=True), (destination, *operands), scatter.layout)
        Statement([(destination, update)], []).run()


def _apart(node: Node, destination: Node) -> Node:
    if node.op is not LOAD or not overlaps(node, destination):
        return node
    layout = node.layout
    return Node(OPERATORS["cast"], (node,), dense(layout.shape, layout.dtype, layout.device))
