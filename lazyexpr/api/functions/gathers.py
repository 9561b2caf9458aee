"""Nodes that read or write at computed positions, and the checking of positions that users supply."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazyexpr.api.core.handle import CAST, Handle, is_within_reach
from lazyexpr.api.core.maps import announced, apply, required, values_of
from lazyexpr.api.core.operands import as_type
from lazyexpr.api.core.templates import templated
from lazyexpr.api.functions.creation import asarray, constant, iota
from lazyexpr.compiler.ir.scalars import Failure
from lazyexpr.dtypes import I64, U64, native
from lazyexpr.engine.eager import leaf_array
from lazyexpr.expression.layout import Layout, common_device, copy_order, dense
from lazyexpr.expression.node import Node, load
from lazyexpr.expression.operations import LOAD, Gather, Scatter
from lazyexpr.runtime import memory

_MOST_CHECKED_AT_ONCE = 1 << 14  # indices; NumPy copies and checks these before a kernel's check is built


def positions_along(layout: Layout, axis: int) -> Node:
    """Each element's position along `axis`, ready to broadcast over the other axes."""
    return iota(tuple(extent if a == axis else 1 for a, extent in enumerate(layout.shape)), layout.device)


def gathered(source: Node, axes: Sequence[int], positions: Sequence[Node], layout: Layout) -> Node:
    """A `Gather` with the given layout."""
    common_device(node.layout for node in (source, *positions))
    return Node(Gather(tuple(axes)), (source, *positions), layout) if layout.size else constant(0, layout)


def scattered(base: Node, values: Node, axes: Sequence[int], positions: Sequence[Node], adds: bool) -> Node:
    """A `Scatter`. `values` has the shape that the gather would have, and unless it adds, its dtype."""
    inputs, like = (base, values, *positions), base.layout
    layout = dense(like.shape, native(like.dtype), common_device(x.layout for x in inputs), copy_order(like))
    if not values.layout.size:
        return Node(CAST, (base,), layout)
    return Node(Scatter(tuple(axes), adds), inputs, layout)


def checked_positions(indices: Any, extent: int, axis: int, device: str) -> Node:
    """Integers that count from either end of an axis, as positions that are certainly within it.

    An ndarray is checked now. A tensor is checked by the kernel that reads it, which carries on at a
    harmless position, unless it is short and plainly in range.
    """
    if device == "cpu" and (known := _at_hand(indices)) is not None:
        positions = known.astype(I64)
        if positions.size and np.maximum.reduce(positions.view(U64), None) < extent:
            return load(*memory.adopt(positions))
    bounds = f"is out of bounds for axis {axis} with size {extent}"
    if not isinstance(indices, Handle):
        ends = (indices.min().item(), indices.max().item()) if indices.size else ()
        for index in ends:
            if not -extent <= index < extent:
                raise IndexError(f"index {index} {bounds}")
        signed = indices.astype(I64, copy=False)
        if ends and ends[0] < 0:
            signed = np.where(signed < 0, signed + extent, signed)
        return asarray(signed, device=device, copy=True)._node
    node = indices._node
    if node.layout.size and not extent:
        raise IndexError(f"an index {bounds}")
    is_signed = node.layout.dtype.kind == "i"

    def diagnose(condition: Node) -> str | None:
        positions = values_of(condition.inputs[0])
        for position in positions[positions >= extent][:1].tolist():
            is_negative = is_signed and position >> 63
            return f"index {position - (1 << 64) - extent if is_negative else position} {bounds}"
        return None

    return announced(_required_inside(node, extent, f"an index {bounds}"), diagnose)


def _at_hand(indices: Any) -> NDArray[Any] | None:
    if not isinstance(indices, Handle):
        return indices  # type: ignore[no-any-return]
    node = indices._node
    if node.op is not LOAD or node.layout.size > _MOST_CHECKED_AT_ONCE or not is_within_reach(node):
        return None
    is_read_as_it_stands = node.storage.is_borrowed and not node.storage.doors
    return None if is_read_as_it_stands else leaf_array(node)


@templated
def _required_inside(node: Node, extent: int, message: str) -> Node:
    if node.layout.dtype.kind == "i":
        node = as_type(node, I64)
        node = apply("where", apply("less", node, 0), apply("add", node, extent), node)
    unsigned = as_type(node, U64)  # what is still negative becomes huge
    inside = as_type(apply("minimum", unsigned, max(extent - 1, 0)), I64)
    return required(inside, apply("greater_equal", unsigned, extent), Failure(IndexError, message))
