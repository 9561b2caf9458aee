"""Errors in the data, such as an index out of range, raised inside a fused function where NumPy raises them.

Elsewhere such an error waits for evaluation. Here it may not: the function might have caught it, and
nothing that follows it may happen.
"""

import math
from collections.abc import Iterable

from lazyexpr.api.core.operands import as_type
from lazyexpr.api.functions import monoids, reductions
from lazyexpr.compiler.operators import Operator
from lazyexpr.dtypes import BOOL
from lazyexpr.engine.evaluation import evaluate
from lazyexpr.expression.node import Node
from lazyexpr.expression.operations import Gather, Reduce, Reindex, Require, Scan
from lazyexpr.expression.program import Capture


def verdict(node: Node) -> Node:
    """One number, for which every element of the node must be computed."""
    axes = tuple(range(node.layout.ndim))
    return reductions.reduced(monoids.builtin("max", BOOL), [as_type(node, BOOL)], axes, keepdims=False)


def check_now(node: Node) -> None:
    """Raise the node's error, if it has one. The node stays pending, to fuse with whatever reads it."""
    if node.layout.size:
        evaluate([verdict(node)])


def not_repeated(checks: list[Node], results: list[Node]) -> list[Node]:
    """The checks that computing the results would not make anyway."""
    if not checks:
        return []
    positions = Capture([*results, *checks]).positions  # equal nodes have one position
    repeated = {positions.get(node) for node in _computed_in_full(results)}
    return [node for node in checks if positions[node] not in repeated]


def _computed_in_full(results: Iterable[Node]) -> set[Node]:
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
