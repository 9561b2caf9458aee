"""Functions that shift, repeat or blank out elements. Each is a map of indices, so it fuses."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from lazyexpr.api.core.arguments import Axes, ShapeLike, as_shape, checked_shape
from lazyexpr.api.core.handle import CAST, READ_ONLY, Handle, owner, view, wrap
from lazyexpr.api.core.maps import apply
from lazyexpr.api.core.operands import number_node, tensor_of, viewed_tensor
from lazyexpr.api.core.templates import templated
from lazyexpr.api.functions import shapes
from lazyexpr.api.functions.creation import iota
from lazyexpr.api.functions.gathers import gathered, positions_along
from lazyexpr.api.functions.indexing import take
from lazyexpr.api.functions.joining import joined, prefers_slices, slice_along
from lazyexpr.api.functions.selections import known_now
from lazyexpr.dtypes import native
from lazyexpr.expression.layout import Shape, copy_order, dense
from lazyexpr.expression.node import Node

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor


def roll(x: Any, /, shift: ShapeLike, axis: Axes | None = None) -> Tensor:
    """The elements moved along the given axes, wrapping round. None rolls the flattened array."""
    x = owner(tensor_of(x))
    if axis is None:
        return shapes.reshape(roll(shapes.reshape(x, -1), shift, 0), x.shape)
    return wrap(_rolled(x._node, shift, axis))


@functools.partial(templated, rereads=True)
def _rolled(node: Node, shift: ShapeLike, axis: Axes) -> Node:
    x = node.layout
    axes = normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)
    totals = [0] * x.ndim
    for distance, each in np.broadcast(np.array(as_shape(shift), object), axes):
        totals[each] += distance
    order = copy_order(x)
    layout = dense(x.shape, native(x.dtype), x.device, order)
    distances = {each: totals[each] % n for each, n in enumerate(x.shape) if n and totals[each] % n}
    if not distances:
        return Node(CAST, (node,), layout)
    if prefers_slices(layout):
        for each, distance in distances.items():
            parts = slice(-distance, None), slice(-distance)
            node = joined([slice_along(node, each, part) for part in parts], each, order)
        return node
    positions = []
    for each, distance in distances.items():
        source = apply("subtract", positions_along(layout, each), distance)
        positions.append(
            apply("where", apply("less", source, 0), apply("add", source, x.shape[each]), source)
        )
    return gathered(node, list(distances), positions, layout)


def _spread(x: Tensor, spaced: Shape, filled: Shape, shape: Shape) -> Tensor:
    """`x` given new axes of length one, broadcast along them, and reshaped to absorb them."""
    needed = [axis for axis, extent in enumerate(filled) if extent != 1]  # all of them could pass 64
    spaced, filled = (tuple(extents[axis] for axis in needed) for extents in (spaced, filled))
    node = shapes.reshape(x, spaced)._node
    return shapes.reshape(wrap(Node(CAST, (node,), dense(filled, native(x.dtype), x.device))), shape)


def tile(x: Any, /, reps: ShapeLike) -> Tensor:
    """Whole copies of `x`, as many along each axis as `reps` says."""
    x, counts = tensor_of(x), checked_shape(reps)
    extents = (1,) * (len(counts) - x.ndim) + x.shape
    pairs = list(zip((1,) * (x.ndim - len(counts)) + counts, extents, strict=True))
    spaced = tuple(n for extent in extents for n in (1, extent))
    return _spread(x, spaced, sum(pairs, ()), tuple(count * extent for count, extent in pairs))


def repeat(x: Any, /, repeats: Any, axis: int | None = None) -> Tensor:
    """Each element along `axis` repeated: all equally often, or each by its own count."""
    x = tensor_of(x)
    x = shapes.reshape(x, -1) if axis is None or not x.ndim else x
    axis = normalize_axis_index(axis or 0, x.ndim)
    counts = known_now(repeats, "the counts of a repeat give a shape that depends on the data")
    if counts.dtype.kind not in "biu" and (counts.size or isinstance(repeats, Handle | np.ndarray)):
        raise TypeError(f"repeats must be integers, not {counts.dtype}")
    if counts.shape not in ((), (1,)):
        return take(x, np.arange(x.shape[axis]).repeat(counts.astype(np.intp)), axis)
    (count,) = checked_shape(counts.item())
    before, extent, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    return _spread(
        x, (*before, extent, 1, *after), (*before, extent, count, *after), (*before, extent * count, *after)
    )


def _triangle(x: Tensor, k: int, comparison: str) -> Tensor:
    if not x.ndim:
        raise ValueError("a triangle needs at least one dimension")
    rows, columns = (x.shape * 2)[-2:]  # a vector is taken for the rows of a square
    diagonal = apply("add", iota((rows, 1), x.device), min(max(operator.index(k), -rows), columns))
    is_kept = apply(comparison, iota((columns,), x.device), diagonal)
    return wrap(apply("where", is_kept, x, number_node(0, native(x.dtype))))


def tril(x: Any, /, k: int = 0) -> Tensor:
    """`x` with zeros above the `k`th diagonal of its last two axes."""
    return _triangle(tensor_of(x), k, "less_equal")


def triu(x: Any, /, k: int = 0) -> Tensor:
    """`x` with zeros below the `k`th diagonal of its last two axes."""
    return _triangle(tensor_of(x), k, "greater_equal")


def sliding_window_view(x: Any, /, window_shape: ShapeLike, axis: Axes | None = None) -> Tensor:
    """A read-only view of every window along the given axes. The windows' own axes come last."""
    x, window = owner(viewed_tensor(x)), checked_shape(window_shape)
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)
    if len(window) != len(axes):
        raise ValueError(
            f"a window of shape {window} does not match the {len(axes)} axes that it slides along"
        )
    shape = list(x.shape)
    for each, extent in zip(axes, window, strict=True):
        if extent > shape[each]:
            raise ValueError(f"a window of shape {window} is larger than the array's shape {x.shape}")
        shape[each] -= extent - 1
    strides = (*x.strides, *(x.strides[each] for each in axes))
    return view(x, x._node.layout.with_axes((*shape, *window), strides), access=READ_ONLY)


def meshgrid(*arrays: Any, indexing: str = "xy") -> tuple[Tensor, ...]:
    """A coordinate array for each vector. They take no memory until they are stored or written to."""
    return tuple(map(lazy_copy, shapes.broadcast_arrays(*open_grid(arrays, indexing))))


def open_grid(vectors: Sequence[Any], indexing: str) -> list[Tensor]:
    """Each vector along an axis of its own, so that they broadcast to a grid."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', not {indexing!r}")
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    return [
        shapes.reshape(tensor_of(vector), [-1 if a == axis else 1 for a in range(len(axes))])
        for vector, axis in zip(vectors, axes, strict=True)
    ]


def lazy_copy(x: Tensor) -> Tensor:
    return shapes.reshape(x, x.shape, copy=True)
