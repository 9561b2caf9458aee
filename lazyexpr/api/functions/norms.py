"""The norms of vectors, and those of matrices that need no singular values."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from lazyexpr.api.core.arguments import Axes, as_axes
from lazyexpr.api.core.handle import result
from lazyexpr.api.core.maps import root_of_size
from lazyexpr.api.core.operands import tensor_of
from lazyexpr.api.functions import reductions
from lazyexpr.dtypes import F64

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor


def vector_norm(x: Any, /, *, axis: Axes | None = None, keepdims: bool = False, ord: float = 2) -> Tensor:
    """The `ord`-norm over the given axes; over all by default. An `ord` of 0 counts nonzero elements."""
    if isinstance(ord, str):
        raise ValueError(f"invalid norm order {ord!r} for vectors")
    x = tensor_of(x)
    x = x.astype(F64) if x.dtype.kind in "biu" else x
    if ord == 2:
        squares = x.real**2 + x.imag**2 if x.dtype.kind == "c" else x**2
        return result(root_of_size(reductions.sum(squares, axis, keepdims=keepdims)._node))
    sizes = abs(x)
    if ord == 0:
        return reductions.sum(x != 0, axis, sizes.dtype, keepdims=keepdims)
    if ord == -math.inf:
        return reductions.min(sizes, axis, keepdims=keepdims)
    if ord == math.inf and x.size:
        return reductions.max(sizes, axis, keepdims=keepdims)
    if ord in (1, math.inf):  # the largest of no sizes is 0, as is their sum
        return reductions.sum(sizes, axis, keepdims=keepdims)
    powers = result(root_of_size(sizes._node, 1 / ord)) if 0 < ord < 1 else sizes ** float(ord)
    return result(root_of_size(reductions.sum(powers, axis, keepdims=keepdims)._node, float(ord)))


def matrix_norm(x: Tensor, axes: Axes, keepdims: bool, ord: float | str | None) -> Tensor | None:
    """Over the axes of the rows and of the columns. None for any other norm."""
    rows, columns = as_axes(axes, x.ndim)
    if ord in (None, "fro", "f"):
        return vector_norm(x, axis=axes, keepdims=keepdims)
    if ord is None or isinstance(ord, str) or abs(ord) not in (1, math.inf):
        return None
    sums = vector_norm(x, axis=rows if abs(ord) == 1 else columns, keepdims=True, ord=1)
    return vector_norm(sums, axis=axes, keepdims=keepdims, ord=math.copysign(math.inf, ord))
