"""The diagonals of matrices."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from lazyexpr.api.core.handle import READ_ONLY, view
from lazyexpr.api.core.operands import viewed_tensor
from lazyexpr.api.functions import reductions, shapes

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor


def diagonal(x: Any, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """A read-only view, whose last axis is the diagonal of two axes or the one `offset` above it."""
    x, offset = viewed_tensor(x), operator.index(offset)
    if x.ndim < 2:
        raise ValueError("diag requires an array of at least two dimensions")
    axes = normalize_axis_index(axis1, x.ndim, "axis1"), normalize_axis_index(axis2, x.ndim, "axis2")
    if axes[0] == axes[1]:
        raise ValueError("axis1 and axis2 cannot be the same")
    corner = shapes.moveaxis(x, axes, (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    shape, strides = corner.shape, corner.strides
    layout = corner._node.layout.with_axes((*shape[:-2], min(shape[-2:])), (*strides[:-2], sum(strides[-2:])))
    return view(corner, layout, access=READ_ONLY)


def trace(
    x: Any,
    /,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike | None = None,
    out: Any = None,
) -> Tensor:
    """The sum of the `diagonal`."""
    return reductions.sum(diagonal(x, offset, axis1, axis2), -1, dtype, out)
