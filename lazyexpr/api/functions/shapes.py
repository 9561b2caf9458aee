"""Functions that rearrange axes. All give views, of pending results too, wherever NumPy's do."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numpy.lib.array_utils import normalize_axis_index

from lazyexpr.api.core.arguments import Axes, ShapeLike, as_axes, as_order, as_shape, c_or_f, checked_shape
from lazyexpr.api.core.handle import READ_ONLY, VALUE, owner, result, view, wrap
from lazyexpr.api.core.operands import converted, viewed_tensor
from lazyexpr.expression import views
from lazyexpr.expression.layout import Layout, broadcast_shapes, copy_order, iteration_order

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor


def _viewable(x: Any) -> Tensor:
    return owner(viewed_tensor(x))


def _rearranged(given: Tensor, layout: Layout) -> Tensor:
    """A view; but a value, which has no axes to rearrange, stays a value as NumPy's scalars do."""
    return result(converted(given._node, given.dtype)) if given._access is VALUE else view(given, layout)


def reshape(x: Any, /, shape: ShapeLike, order: str = "C", *, copy: bool | None = None) -> Tensor:
    """The same elements under a new shape, in which one extent may be -1."""
    x = viewed_tensor(x)
    if x._access is VALUE and as_shape(shape):
        x = owner(x)
    shape = views.resolve_shape(as_shape(shape), x.size)
    if order != "C":
        order = as_order(order, allowed="CFA")
        if (c_or_f(x._node.layout) if order == "A" else order) == "F":
            return transpose(reshape(transpose(x), shape[::-1], copy=copy))
    layout = None if copy else views.reshaped(x._node.layout, shape)
    if layout is not None:
        return _rearranged(x, layout)
    if copy is False:
        raise ValueError(
            f"unable to avoid a copy while reshaping {x.shape} with strides {x.strides} to {shape}"
        )
    return reshape(wrap(converted(x._node, x.dtype, "C")), shape)


def ravel(x: Any, /, order: str = "C") -> Tensor:
    """The elements along one contiguous axis."""
    x = axes_in_order(_viewable(x), order)
    return reshape(x, -1, copy=not x.is_contiguous)


def axes_in_order(x: Tensor, order: str) -> Tensor:
    """A view whose C order is `order` of `x`."""
    if order == "C" or (order := as_order(order)) == "C":
        return x
    layout = x._node.layout
    return permute_dims(x, iteration_order([layout], x.ndim) if order == "K" else copy_order(layout, order))


def permute_dims(x: Any, /, axes: Sequence[int] | None = None) -> Tensor:
    """The axes in the given order; reversed by default."""
    x = viewed_tensor(x)
    if axes is not None and len(axes := as_shape(axes)) != x.ndim:
        raise ValueError(f"axes {axes} don't match an array of {x.ndim} dimensions")
    order = range(x.ndim)[::-1] if axes is None else as_axes(axes, x.ndim)
    return _rearranged(x, views.permuted(x._node.layout, order))


transpose = permute_dims


def swapaxes(x: Any, /, axis1: int, axis2: int) -> Tensor:
    """Two axes exchanged."""
    x = _viewable(x)
    first, second = normalize_axis_index(axis1, x.ndim), normalize_axis_index(axis2, x.ndim)
    return permute_dims(x, [{first: second, second: first}.get(axis, axis) for axis in range(x.ndim)])


def matrix_transpose(x: Any, /) -> Tensor:
    """The last two axes exchanged."""
    x = _viewable(x)
    if x.ndim < 2:
        raise ValueError(f"a matrix transpose needs at least 2 dimensions, not {x.ndim}")
    return swapaxes(x, -1, -2)


def moveaxis(x: Any, /, source: Axes, destination: Axes) -> Tensor:
    """Some axes moved to new places, with the others keeping their order."""
    x = viewed_tensor(x)
    sources, destinations = as_axes(source, x.ndim), as_axes(destination, x.ndim)
    if len(sources) != len(destinations):
        raise ValueError("`source` and `destination` must have the same number of axes")
    moved = dict(zip(destinations, sources, strict=True))
    others = iter(axis for axis in range(x.ndim) if axis not in sources)
    return permute_dims(x, [moved[place] if place in moved else next(others) for place in range(x.ndim)])


def flip(x: Any, /, axis: Axes | None = None) -> Tensor:
    """The elements in reverse order along the given axes; along all by default."""
    x = viewed_tensor(x)
    axes = as_axes(axis, x.ndim)
    if not x.ndim:
        return result(converted(x._node, x.dtype))  # NumPy indexes it with (), which gives a scalar
    key = tuple(slice(None, None, -1 if a in axes else 1) for a in range(x.ndim))
    return view(x, *views.sliced(x._node.layout, key))


def squeeze(x: Any, /, axis: Axes | None = None) -> Tensor:
    """Without the given axes of length one; without all of them by default."""
    x = viewed_tensor(x)
    axes = [a for a, extent in enumerate(x.shape) if extent == 1] if axis is None else as_axes(axis, x.ndim)
    if any(x.shape[a] != 1 for a in axes):
        raise ValueError(f"cannot squeeze out axis {axis} of shape {x.shape}: its size is not one")
    kept = [a for a in range(x.ndim) if a not in axes]
    return _rearranged(x, views.permuted(x._node.layout, kept)) if axes else x


def expand_dims(x: Any, /, axis: Axes = 0) -> Tensor:
    """With new axes of length one at the given places in the result."""
    x = _viewable(x)
    ndim = x.ndim + len(as_shape(axis))
    axes, extents = as_axes(axis, ndim), iter(x.shape)
    return reshape(x, [1 if a in axes else next(extents) for a in range(ndim)])


def broadcast_to(x: Any, /, shape: ShapeLike) -> Tensor:
    """A read-only view that repeats `x` to fill `shape`."""
    x = _viewable(x)
    return view(x, views.broadcast(x._node.layout, checked_shape(shape)), access=READ_ONLY)


def broadcast_arrays(*arrays: Any) -> tuple[Tensor, ...]:
    """The arrays, broadcast to their common shape."""
    tensors = [_viewable(x) for x in arrays]
    shape = broadcast_shapes(*(x.shape for x in tensors))
    return tuple(x if x.shape == shape else broadcast_to(x, shape) for x in tensors)


def unstack(x: Any, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """A view for each position along `axis`."""
    slices = moveaxis(x, axis, 0)
    return tuple(slices[place] for place in range(len(slices)))
