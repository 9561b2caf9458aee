"""The elements under a mask, and their positions.

The mask is stored and counted at once, in one pass, as the count is the result's length. The rest waits.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lazyexpr.api.core.handle import Handle, is_within_reach, peek, view_node, wrap
from lazyexpr.api.core.maps import apply
from lazyexpr.api.core.operands import converted, node_of
from lazyexpr.api.functions import reductions
from lazyexpr.api.functions.creation import constant, iota
from lazyexpr.dtypes import BOOL, native
from lazyexpr.engine import transfers
from lazyexpr.engine.evaluation import evaluate
from lazyexpr.expression.layout import common_device, dense
from lazyexpr.expression.node import Node, load
from lazyexpr.expression.operations import LOAD, Compact
from lazyexpr.runtime import memory

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor

_WORTH_A_LAUNCH = 1 << 21  # elements of a mask that has only to be copied and counted


def compacted(values: Node, mask: Handle | NDArray[Any]) -> Node:
    """The values for which the mask, which has their shape, is nonzero, in C order."""
    like = values.layout
    if isinstance(mask, Handle):
        common_device([like, mask._node.layout])
    stored, count = _counted(mask, like.device)
    layout = dense((count,), native(like.dtype), like.device)
    if not count:
        return constant(0, layout)
    if count == like.size:
        return converted(_flat(values), layout.dtype)
    return Node(Compact(), (_flat(values), _flat(stored)), layout)


def _counted(mask: Handle | NDArray[Any], device: str) -> tuple[Node, int]:
    """A copy that nothing else can write, since one more true element would overrun the result."""
    if isinstance(mask, Handle) and _is_quicker_in_numpy(mask._node):
        mask = peek(mask)
    if not isinstance(mask, Handle):
        layout = dense(mask.shape, BOOL, "cpu")
        storage = memory.allocate(layout.nbytes)
        np.copyto(copy := memory.as_ndarray(layout, storage, storage.address), mask, "unsafe")
        stored = load(layout, storage, storage.address)
        return stored if device == "cpu" else transfers.moved(stored, device), int(np.count_nonzero(copy))
    stored = converted(mask._node, BOOL, "C")
    count = reductions.count_nonzero(wrap(stored))
    evaluate([stored, count._node])
    return stored, int(peek(count))


def _is_quicker_in_numpy(mask: Node) -> bool:
    return mask.op is LOAD and mask.layout.size < _WORTH_A_LAUNCH and is_within_reach(mask)


def _flat(node: Node) -> Node:
    layout = node.layout
    if layout.ndim == 1:
        return node
    node = node if layout.c_contiguous else converted(node, native(layout.dtype), "C")
    return view_node(node, dense((layout.size,), node.layout.dtype, layout.device))


def flatnonzero(x: Any, /) -> Tensor:
    """The positions of the nonzero elements, counted in C order."""
    x = x if isinstance(x, Handle) else wrap(node_of(x))
    layout = x._node.layout
    return wrap(compacted(iota((layout.size,), layout.device or "cpu"), x))


def nonzero(x: Any, /) -> tuple[Tensor, ...]:
    """The positions of the nonzero elements: a vector for each axis."""
    if not (shape := np.shape(x)):
        raise ValueError("Calling nonzero on 0d arrays is not allowed: give it an axis first")
    flat = flatnonzero(x)
    if len(shape) == 1:
        return (flat,)
    rest, positions = flat._node, []
    evaluate([rest])  # once for all the axes
    for axis in range(1, len(shape)):
        step = max(math.prod(shape[axis:]), 1)
        positions.append(apply("floor_divide", rest, step))
        rest = apply("subtract", rest, apply("multiply", positions[-1], step))
    return tuple(map(wrap, [*positions, rest]))
