"""The adjoint of a strided view, worked out from its strides.

Repeated axes are summed, reversed ones are flipped, and the rest are shared out among the base's axes.
Along each of those the view's axes are merged one by one: with zeros where they leave gaps, and with
sums where they overlap. The result is made of pads, views and sums, so it fuses and needs no scatter.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from lazyexpr.api.core.handle import view, wrap
from lazyexpr.api.core.operands import converted
from lazyexpr.api.functions import shapes
from lazyexpr.api.functions.creation import constant
from lazyexpr.api.functions.joining import pad
from lazyexpr.api.tensor import Tensor
from lazyexpr.dtypes import native
from lazyexpr.expression.layout import Layout, dense

_MOST_SHIFTED_COPIES = 4  # more than these are summed by a loop


class _Axis(NamedTuple):
    stride: int  # in elements
    extent: int
    number: int


def zeros(like: Layout) -> Tensor:
    """Pending zeros, which take no memory."""
    return wrap(constant(0, dense(like.shape, native(like.dtype), like.device)))


def is_view_of(layout: Layout, offset: int, base: Layout) -> bool:
    """Whether the view shows whole elements of the base, as what they are."""
    return layout.dtype == base.dtype and not any(n % base.dtype.itemsize for n in (offset, *layout.strides))


def view_adjoint(g: Tensor, layout: Layout, offset: int, base: Layout) -> Tensor:
    """For each element of the dense `base`, the sum of `g` over the elements of the view that show it."""
    if not layout.size:
        return zeros(base)
    itemsize = base.dtype.itemsize
    if repeated := [axis for axis in _long_axes(layout) if not axis.stride]:
        g = g.sum(tuple(axis.number for axis in repeated), keepdims=True)
    if backwards := [axis for axis in _long_axes(layout) if axis.stride < 0]:
        g = shapes.flip(g, [axis.number for axis in backwards])
    start = (offset + layout.low) // itemsize
    axes = sorted(axis._replace(stride=abs(axis.stride)) for axis in _long_axes(layout) if axis.stride)
    g = _in_order(g, axes[::-1])

    base_axes = sorted(_long_axes(base))
    for unit, extent in _runs(base_axes, axes, start):
        # The last axis is this run's. Finished runs move to the front, the slowest ending up first.
        g = g[..., None]
        for axis in axes:
            if unit <= axis.stride < unit * extent:
                g = _merged(g, axis.stride // unit)
        before = start // unit % extent
        g = shapes.moveaxis(_padded(g, -1, before, extent - before - g.shape[-1]), -1, 0)
    slowest_first = base_axes[::-1]
    g = g.reshape([axis.extent for axis in slowest_first])
    return g.transpose(sorted(range(g.ndim), key=lambda k: slowest_first[k].number)).reshape(base.shape)


def _long_axes(layout: Layout) -> list[_Axis]:
    pairs = enumerate(zip(layout.strides, layout.shape, strict=True))
    return [_Axis(stride // layout.dtype.itemsize, extent, k) for k, (stride, extent) in pairs if extent > 1]


def _in_order(g: Tensor, axes: Sequence[_Axis]) -> Tensor:
    """With just these axes. The others have length one."""
    return shapes.moveaxis(g, [axis.number for axis in axes], range(len(axes))).reshape(
        [axis.extent for axis in axes]
    )


def _runs(base_axes: Sequence[_Axis], axes: Sequence[_Axis], start: int) -> list[tuple[int, int]]:
    """The stride and extent of the base's axes, fastest first, joined wherever the view runs across them."""
    runs, unit = [], 1
    for base_axis in base_axes:
        end = base_axis.stride * base_axis.extent
        reach = start % end + sum(axis.stride * (axis.extent - 1) for axis in axes if axis.stride < end)
        if reach < end and not any(axis.stride % end for axis in axes if axis.stride >= end):
            runs.append((unit, end // unit))
            unit = end
    return runs


def _along(g: Tensor, axis: int, start: int, stop: int) -> Tensor:
    key: list[Any] = [slice(None)] * g.ndim
    key[axis] = slice(start, stop)
    return g[tuple(key)]


def _padded(g: Tensor, axis: int, before: int, after: int) -> Tensor:
    widths = [(0, 0)] * g.ndim
    widths[axis] = before, after
    return pad(g, widths) if before or after else g


def _merged(g: Tensor, step: int) -> Tensor:
    """The last two axes as one, where element (i, j) is added at i * step + j."""
    *rest, count, length = g.shape
    if length == 1 == step:
        return g[..., 0]
    pieces = -(-length // step)
    g = _padded(g, -1, 0, pieces * step - length)
    if pieces > 1:
        g = _antidiagonal_sums(g.reshape(*rest, count, pieces, step))
    return _along(g.reshape(*rest, -1), -1, 0, (count - 1) * step + length)


def _antidiagonal_sums(g: Tensor) -> Tensor:
    """out[..., k, :] is the sum of g[..., i, j, :] over i + j = k."""
    if g.shape[-2] > g.shape[-3]:
        g = g.swapaxes(-2, -3)
    *rest, count, copies, width = g.shape
    # Wider pieces are read back with a division each, which a fold does once and copies would repeat.
    if copies <= _MOST_SHIFTED_COPIES and width == 1:
        first, *others = (_padded(g[..., j, :], -2, j, copies - 1 - j) for j in range(copies))
        return sum(others, first)
    # With j reversed each antidiagonal is a diagonal, which is a view.
    padded = _padded(shapes.flip(g, -2), -3, copies - 1, copies - 1)
    padded = wrap(converted(padded._node, padded.dtype, "C"))
    *outer, row, column, element = padded.strides
    shape, strides = (*rest, count + copies - 1, copies, width), (*outer, row, row + column, element)
    return view(padded, padded._node.layout.with_axes(shape, strides)).sum(-2)
