"""Giving a tensor another shape, or another size, in place."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING
from weakref import ref

import numpy as np

from lazyexpr.api.core.arguments import ShapeLike, axes_of_order, c_or_f, checked_shape
from lazyexpr.api.core.assignment import require_writable
from lazyexpr.api.core.handle import wrap
from lazyexpr.api.functions import shapes
from lazyexpr.api.functions.creation import empty
from lazyexpr.engine import recording
from lazyexpr.engine.evaluation import evaluate, lock
from lazyexpr.expression.layout import dense
from lazyexpr.expression.node import Node, load
from lazyexpr.runtime import pool

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor

_SOLE_REFERENCE = 2  # the holder's, and getrefcount's argument


def set_shape(x: Tensor, shape: ShapeLike) -> None:
    """`x.shape = shape`, which is a reshape that must need no copy."""
    try:
        reshaped = shapes.reshape(x, shape, copy=False)
    except ValueError:
        shapes.reshape(x, shape)  # raises if the size is what is wrong
        raise AttributeError("Incompatible shape for in-place modification. Use `.reshape()`") from None
    evaluate([x._node])
    if recorder := recording.recorder():
        recorder.saw_value(x._node)  # a replay would not change the shape
    x._node = reshaped._node


def resize(x: Tensor, shape: ShapeLike) -> None:
    """Change the shape and size in place. The elements stay in order, and new ones are zero.

    The memory is reused if it is large enough and nothing shares it. Otherwise the tensor moves, and
    its views keep the old memory.
    """
    require_writable(x)
    extents = checked_shape(shape)
    with lock:
        evaluate([x._node])
        node, old = x._node, x._node.layout
        if recorder := recording.recorder():
            recorder.saw_value(node)  # what happens here depends on more than a trace is keyed on
        order = c_or_f(old)
        layout = dense(extents, old.dtype, old.device, axes_of_order(order, len(extents)))
        kept = min(old.size, layout.size)
        room = node.storage.address + node.storage.nbytes - node.address
        if (old.c_contiguous or old.f_contiguous) and layout.nbytes <= room and _owns_its_memory(node):
            resized = wrap(load(layout, node.storage, node.address))
        else:
            resized = empty(extents, old.dtype, order, device=old.device)
            shapes.reshape(resized, -1, order)[:kept] = shapes.reshape(x, -1, order)[:kept]
        shapes.reshape(resized, -1, order)[kept:] = 0
        x._node, x._base = resized._node, None
        x._node.handle = ref(x)


def _owns_its_memory(node: Node) -> bool:
    """Every view and every exported array holds the storage, so its count of references tells."""
    if sys.getrefcount(node.storage) > _SOLE_REFERENCE:
        return False
    storage = node.storage
    if isinstance(storage.owner, np.ndarray):
        return storage.owner.flags.owndata and sys.getrefcount(storage.owner) == _SOLE_REFERENCE
    return isinstance(storage.owner, pool.Buffer) or not storage.extent.is_exposed
