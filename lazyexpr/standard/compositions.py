"""Functions that are views, sums or matrix products under another name."""

import math
from collections.abc import Sequence
from typing import Any

from numpy.lib.array_utils import normalize_axis_tuple

from lazyexpr.api.functions import compositions, reductions, shapes
from lazyexpr.api.functions.creation import tensor_of
from lazyexpr.api.functions.products import matmul
from lazyexpr.api.tensor import Tensor


def meshgrid(*arrays: Any, indexing: str = "xy") -> tuple[Tensor, ...]:
    """A coordinate array for each vector. They take no memory until they are stored or written to."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', not {indexing!r}")
    return tuple(compositions.meshgrid(*arrays, indexing=indexing))


def unstack(x: Any, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """A view for each position along `axis`."""
    slices = shapes.moveaxis(x, axis, 0)
    return tuple(slices[place] for place in range(len(slices)))


def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Tensor:
    """The sum of `conj(x1) * x2` along `axis`, with the other axes broadcast."""
    left, right = (shapes.moveaxis(x, axis, -1) for x in (x1, x2))
    if left.shape[-1] != right.shape[-1]:
        raise ValueError(f"vecdot: vectors of {left.shape[-1]} and {right.shape[-1]} elements do not match")
    products = (left.conj() if left.dtype.kind == "c" else left) * right
    return reductions.sum(products, -1, products.dtype)


def tensordot(x1: Any, x2: Any, /, axes: int | Sequence[Any] = 2) -> Tensor:
    """The sum of products over two lists of axes, or the last `axes` of `x1` and the first of `x2`."""
    left, right = tensor_of(x1), tensor_of(x2)
    if not isinstance(axes, Sequence):
        axes = range(-axes, 0), range(axes)
    left_axes, right_axes = (
        normalize_axis_tuple(each, x.ndim) for each, x in zip(axes, (left, right), strict=True)
    )
    summed = [left.shape[axis] for axis in left_axes]
    if summed != [right.shape[axis] for axis in right_axes]:
        raise ValueError(f"tensordot: shapes {left.shape} and {right.shape} differ along the axes to sum")
    count, length = len(summed), math.prod(summed)
    left = shapes.moveaxis(left, left_axes, range(-count, 0))
    right = shapes.moveaxis(right, right_axes, range(count))
    rows, columns = left.shape[: left.ndim - count], right.shape[count:]
    product = matmul(left.reshape(math.prod(rows), length), right.reshape(length, math.prod(columns)))
    return product.reshape(rows + columns)
