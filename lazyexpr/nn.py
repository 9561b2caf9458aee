"""Layers for neural networks, on images of shape (..., C, H, W).

None has a kernel of its own. They are views, maps and reductions, so they fuse with their neighbours and
can be differentiated. A `window` or a `stride` is one integer, or a pair for height and width.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyexpr.api.core.arguments import Axes, ShapeLike, as_axes, as_shape, checked_shape
from lazyexpr.api.core.handle import wrap
from lazyexpr.api.core.operands import tensor_of
from lazyexpr.api.functions import monoids, shapes
from lazyexpr.api.functions.creation import astype, constant
from lazyexpr.api.functions.elementwise import where
from lazyexpr.api.functions.from_table import exp, isfinite, log
from lazyexpr.api.functions.joining import pad
from lazyexpr.api.functions.rearranging import sliding_window_view
from lazyexpr.api.functions.reductions import working_dtype
from lazyexpr.api.tensor import Tensor
from lazyexpr.dtypes import F64, DType, kind_of, native
from lazyexpr.expression.layout import Shape, dense
from lazyexpr.transforms.autodiff import stop_gradient
from lazyexpr.transforms.autodiff.views import view_adjoint, zeros

__all__ = [
    "channel_pool",
    "col2im",
    "conv2d",
    "crop",
    "im2col",
    "log_softmax",
    "logsumexp",
    "mirror",
    "pool",
    "softmax",
    "unpool",
]

Pair = int | Sequence[int]

_WINDOW = (-2, -1)


def _as_real(x: Any) -> tuple[Tensor, DType]:
    """`x` in the dtype to compute in, and the dtype of the result."""
    x = tensor_of(x)
    if x.dtype.kind == "c":
        raise TypeError(f"expected real numbers, not {x.dtype}")
    dtype = native(x.dtype) if kind_of(x.dtype) == "f" else F64
    return x.astype(working_dtype(dtype), copy=False), dtype


def _peak(x: Tensor, axis: Axes | None) -> Tensor:
    """What is subtracted so that exp cannot overflow. It cancels, so it needs no gradient."""
    return stop_gradient(x.max(axis, keepdims=True))


def softmax(x: Any, axis: Axes | None = -1) -> Tensor:
    """`exp(x)`, scaled to sum to one along `axis`."""
    x, dtype = _as_real(x)
    weights = exp(x - _peak(x, axis))
    return (weights / weights.sum(axis, keepdims=True)).astype(dtype, copy=False)


def log_softmax(x: Any, axis: Axes | None = -1) -> Tensor:
    """`log(softmax(x))`, also where the softmax underflows."""
    x, dtype = _as_real(x)
    shifted = x - _peak(x, axis)
    logarithms: Tensor = shifted - log(exp(shifted).sum(axis, keepdims=True))
    return astype(logarithms, dtype, copy=False)


def logsumexp(x: Any, axis: Axes | None = -1, *, keepdims: bool = False) -> Tensor:
    """`log(sum(exp(x)))` without overflow on the way."""
    x, dtype = _as_real(x)
    peak = _peak(x, axis) if x.size else tensor_of(x.dtype.type(0))
    peak = where(isfinite(peak), peak, 0)
    total = log(exp(x - peak).sum(axis, keepdims=True)) + peak
    return (total if keepdims else total.squeeze(as_axes(axis, x.ndim))).astype(dtype, copy=False)


def _pair(value: Pair, name: str, least: int = 1) -> Shape:
    pair = as_shape(value) if np.ndim(value) else as_shape(value) * 2
    if len(pair) != 2 or min(pair) < least:
        raise ValueError(f"{name} must be an integer of at least {least}, or a pair of them, not {value}")
    return pair


def _images(x: Any, least: int = 2) -> Tensor:
    images = tensor_of(x)
    if images.ndim < least:
        raise ValueError(f"expected a shape (..., {'C, ' * (least > 2)}H, W), not {images.shape}")
    return images


def _check_reducer(reducer: str) -> None:
    if reducer not in ("max", "sum", "mean"):
        raise ValueError(f"reducer must be 'max', 'sum' or 'mean', not {reducer!r}")


def _windows(x: Tensor, window: Pair, stride: Pair) -> Tensor:
    """A view of shape (..., oh, ow, kh, kw)."""
    down, across = _pair(stride, "stride")
    return sliding_window_view(x, _pair(window, "window"), _WINDOW)[..., ::down, ::across, :, :]


def _extended(x: Tensor, widths: Sequence[tuple[int, int]], reducer: str = "sum") -> Tensor:
    """Padded along its last axes with a value that the reducer ignores."""
    if not any(map(any, widths)):
        return x
    dtype = native(x.dtype)
    ignored = np.frombuffer(monoids.builtin("max" if reducer == "max" else "sum", dtype).identity[0], dtype)
    return pad(x, [(0, 0)] * (x.ndim - len(widths)) + list(widths), constant_values=tensor_of(ignored[0]))


def _overhang(shape: Shape, window: Pair, stride: Pair, keep_edges: bool) -> list[tuple[int, int]]:
    """How far the last window reaches past each edge. It must start inside, and add something."""
    widths = []
    for extent, size, step in zip(shape[-2:], _pair(window, "window"), _pair(stride, "stride"), strict=True):
        last = min(max(extent - size, 0) + step - 1, extent - 1) // step * step
        widths.append((0, max(last + size - extent, 0) if keep_edges and extent else 0))
    return widths


def _ones(shape: Shape, like: Tensor) -> Tensor:
    dtype = working_dtype(native(like.dtype)) if kind_of(like.dtype) in "fc" else F64
    return wrap(constant(1, dense(shape, dtype, like.device)))


def _per_element(total: Tensor, counts: Tensor, like: Tensor) -> Tensor:
    return (total / counts).astype(native(like.dtype) if kind_of(like.dtype) in "fc" else F64, copy=False)


def pool(x: Any, window: Pair, stride: Pair, reducer: str = "max", *, keep_edges: bool = False) -> Tensor:
    """The "max", "sum" or "mean" of each window, which gives `(H - window) // stride + 1` rows.

    `keep_edges` adds a last window that the edge clips, whose mean is over what is left of it.
    """
    _check_reducer(reducer)
    x = _images(x)
    widths = _overhang(x.shape, window, stride, keep_edges)
    windows = _windows(_extended(x, widths, reducer), window, stride)
    if reducer == "mean" and any(map(any, widths)):
        counts = pool(_ones(x.shape[-2:], x), window, stride, "sum", keep_edges=True)
        return _per_element(windows.sum(_WINDOW, counts.dtype), counts, x)
    pooled: Tensor = getattr(windows, reducer)(_WINDOW)
    return pooled


def unpool(
    x: Any,
    pooled: Any,
    grad: Any,
    window: Pair,
    stride: Pair,
    reducer: str = "max",
    *,
    keep_edges: bool = False,
) -> Tensor:
    """The adjoint of `pool` at `x`, applied to `grad`. Every tie of a maximum gets the whole gradient."""
    _check_reducer(reducer)
    x, pooled, grad = _images(x), tensor_of(pooled), tensor_of(grad)
    extended = _extended(x, _overhang(x.shape, window, stride, keep_edges), reducer)
    windows = _windows(extended, window, stride)
    if not pooled.shape == grad.shape == windows.shape[:-2]:
        raise ValueError(
            f"pooled and grad must have shape {windows.shape[:-2]}, not {pooled.shape} and {grad.shape}"
        )
    if reducer == "mean":
        counts = pool(_ones(x.shape[-2:], grad), window, stride, "sum", keep_edges=keep_edges)
        grad = _per_element(grad, counts, grad)
    shares = shapes.broadcast_to(grad[..., None, None], windows.shape)
    if reducer == "max":
        shares = where(windows == pooled[..., None, None], shares, 0)
    images = dense(extended.shape, native(shares.dtype), x.device)
    summed = view_adjoint(shares, _windows(zeros(images), window, stride)._node.layout, 0, images)
    return crop(summed, x.shape[-2:], 0).astype(images.dtype)


def channel_pool(x: Any, size: int, reducer: str = "max") -> Tensor:
    """The "max", "sum" or "mean" over a centred window of `size` channels, clipped at the ends."""
    _check_reducer(reducer)
    x, size = _images(x, 3), operator.index(size)
    if size < 1 or size % 2 == 0:
        raise ValueError(f"size must be odd and positive, not {size}")
    windows = sliding_window_view(_extended(x, [(size // 2, size // 2), (0, 0), (0, 0)], reducer), size, -3)
    if reducer == "mean":
        counts = channel_pool(_ones((x.shape[-3], 1, 1), x), size, "sum")
        return _per_element(windows.sum(-1, counts.dtype), counts, x)
    return windows.max(-1) if reducer == "max" else windows.sum(-1)


def _patches(x: Tensor, window: Pair, stride: Pair) -> Tensor:
    """A view of shape (C, kh, kw, ..., oh, ow)."""
    return shapes.moveaxis(_windows(x, window, stride), (-5, -2, -1), (0, 1, 2))


def _as_matrix(patches: Shape) -> Shape:
    return math.prod(patches[:3]), math.prod(patches[3:])


def im2col(x: Any, window: Pair, stride: Pair) -> Tensor:
    """Each window of all channels as a column: a matrix of shape (C * kh * kw, N * oh * ow)."""
    patches = _patches(_images(x, 3), window, stride)
    return patches.reshape(_as_matrix(patches.shape), copy=True)


def col2im(columns: Any, shape: ShapeLike, window: Pair, stride: Pair) -> Tensor:
    """The adjoint of `im2col`: images of `shape`, with each column added to its window."""
    columns = tensor_of(columns)
    images = _images(zeros(dense(checked_shape(shape), columns.dtype, columns.device)), 3)
    patches = _patches(images, window, stride)
    if columns.shape != _as_matrix(patches.shape):
        raise ValueError(f"columns must have shape {_as_matrix(patches.shape)}, not {columns.shape}")
    summed = view_adjoint(columns.reshape(patches.shape), patches._node.layout, 0, images._node.layout)
    return summed.astype(images.dtype)


def conv2d(x: Any, weight: Any, bias: Any = None, stride: Pair = 1, padding: Pair = 0) -> Tensor:
    """The cross-correlation with filters of shape (O, C, kh, kw), after `padding` zeros on each side."""
    x, weight = _images(x, 3), tensor_of(weight)
    if weight.ndim != 4 or weight.shape[1] != x.shape[-3]:
        raise ValueError(f"weight must have shape (O, {x.shape[-3]}, kh, kw), not {weight.shape}")
    x = _extended(x, [(width, width) for width in _pair(padding, "padding", 0)])
    filters, window = weight.shape[0], weight.shape[2:]
    product = weight.reshape(filters, math.prod(weight.shape[1:])) @ im2col(x, window, stride)
    y = shapes.moveaxis(product.reshape(filters, *_patches(x, window, stride).shape[3:]), 0, -3)
    if bias is None:
        return y
    if (bias := tensor_of(bias)).shape != (filters,):
        raise ValueError(f"bias must have shape ({filters},), not {bias.shape}")
    return y + bias[:, None, None]


def crop(x: Any, shape: Pair, start: Pair | None = None) -> Tensor:
    """A view of the part of each image that has `shape` and begins at `start`; the middle by default."""
    x, (height, width) = _images(x), _pair(shape, "shape", 0)
    spare = x.shape[-2] - height, x.shape[-1] - width
    top, left = (spare[0] // 2, spare[1] // 2) if start is None else _pair(start, "start", 0)
    if not (0 <= top <= spare[0] and 0 <= left <= spare[1]):
        raise ValueError(f"a crop of {(height, width)} at {(top, left)} does not fit in {x.shape[-2:]}")
    cropped: Tensor = x[..., top : top + height, left : left + width]
    return cropped


def mirror(x: Any) -> Tensor:
    """A view of each image with left and right exchanged."""
    return shapes.flip(_images(x), -1)
