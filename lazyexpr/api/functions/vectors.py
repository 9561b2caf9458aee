"""Products of vectors that sum over nothing."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from lazyexpr.api.core.handle import wrap
from lazyexpr.api.core.operands import tensor_of
from lazyexpr.api.functions import joining, products, shapes

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor


def outer(x1: Any, x2: Any, /) -> Tensor:
    """The product of each element of one vector with each of another."""
    left, right = tensor_of(x1), tensor_of(x2)
    if left.ndim != 1 or right.ndim != 1:
        raise ValueError(f"outer needs two vectors, not shapes {left.shape} and {right.shape}")
    return products.outer(left, right)


def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Tensor:
    """The cross product of vectors of three elements along `axis`, with the other axes broadcast."""
    left, right = (shapes.moveaxis(tensor_of(x), axis, -1) for x in (x1, x2))
    if left.shape[-1] != 3 or right.shape[-1] != 3:
        raise ValueError(f"cross needs vectors of 3 elements, not of {left.shape[-1]} and {right.shape[-1]}")
    dtype = np.promote_types(left.dtype, right.dtype)
    a, b = ([x[..., k : k + 1].astype(dtype, copy=False) for k in range(3)] for x in (left, right))
    parts = [(a[i] * b[j] - a[j] * b[i])._node for i, j in ((1, 2), (2, 0), (0, 1))]
    axes = tuple(range(parts[0].layout.ndim))
    return shapes.moveaxis(wrap(joining.joined(parts, axes[-1], axes)), -1, axis)
