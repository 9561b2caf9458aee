"""Joining more pieces than are worth planning. Blocks of the host's memory are simply copied."""

import array
import functools
import itertools
import math
from collections.abc import Sequence

from lazyexpr.engine import eager, recording
from lazyexpr.engine.evaluation import lock
from lazyexpr.expression import observers
from lazyexpr.expression.layout import Layout, Shape
from lazyexpr.expression.node import Node, load
from lazyexpr.expression.operations import LOAD
from lazyexpr.runtime import memory


def copied(
    pieces: Sequence[Node], layouts: tuple[Layout, ...], axis: int, order: Shape, whole: Layout
) -> Node | None:
    """The pieces, seen through `layouts`, one after another along `axis`; or None if that takes a graph.

    `whole` is dense, with its axes in `order`.
    """
    if eager.ENABLED or observers.active or recording.recorder():
        return None
    if (bounds := _bounds(layouts, axis, order, whole)) is None:
        return None
    from lazyexpr.runtime.pieces import copy  # it needs the compiler

    with lock:
        addresses = [piece.address for piece in pieces if piece.op is LOAD]
        if len(addresses) < len(pieces):
            return None
        storage = memory.allocate(whole.nbytes)
        copy(storage.address, whole.nbytes, addresses, bounds)
    return load(whole, storage, storage.address)


@functools.lru_cache(maxsize=16)
def _bounds(layouts: tuple[Layout, ...], axis: int, order: Shape, whole: Layout) -> "array.array[int] | None":
    """Where the pieces begin and end in a row of the result, if their bytes can be copied as they are."""
    if whole.device != "cpu" or not whole.size:
        return None
    if not all(layout.dtype == whole.dtype and layout.is_dense(order) for layout in set(layouts)):
        return None
    step = whole.dtype.itemsize * math.prod(whole.shape[inner] for inner in order[order.index(axis) + 1 :])
    return array.array(
        "q", itertools.accumulate((layout.shape[axis] * step for layout in layouts), initial=0)
    )
