"""Errors in the data, such as an index out of range, raised inside a fused function where NumPy raises them.

Elsewhere such an error waits for evaluation. Here it may not: the function might have caught it, and
nothing that follows it may happen.
"""

import math
from collections.abc import Iterable

from lazyexpr.api.core.handle import wrap
from lazyexpr.api.core.maps import apply
from lazyexpr.api.functions import reductions
from lazyexpr.compiler.operators import Operator
from lazyexpr.engine.evaluation import evaluate
from lazyexpr.expression.node import Node
from lazyexpr.expression.operations import Gather, Reduce, Reindex, Require, Scan


def check_now(node: Node) -> None:
    """Raise the node's error, if it has one. The node stays pending, to fuse with whatever reads it."""
    if node.layout.size:
        evaluate([reductions.any(wrap(apply("equal", node, 0)))._node])


def computed_in_full(results: Iterable[Node]) -> set[Node]:
    """Nodes of which every element is sure to be computed on the way to these."""
    found: set[Node] = set()
    stack = list(results)
    while stack:
        if (node := stack.pop()) not in found and node.layout.size:
            found.add(node)
            if isinstance(node.op, Gather):
                stack += node.inputs[1:]
            elif isinstance(node.op, Operator | Reduce | Scan | Require) or _is_whole_view(node):
                stack += node.inputs
    return found


def _is_whole_view(node: Node) -> bool:
    if not isinstance(node.op, Reindex):
        return False
    layout = node.layout
    extents = [extent if stride else 1 for extent, stride in zip(layout.shape, layout.strides, strict=True)]
    is_as_large = math.prod(extents) == node.inputs[0].layout.size
    return is_as_large and not layout.with_axes(extents, layout.strides).overlaps_itself
