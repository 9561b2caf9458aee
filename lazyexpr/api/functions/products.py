"""Products. One of matrices goes to a BLAS library, on whole arrays, unless `contractions` does better."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from lazyexpr.api.core.assignment import deliver
from lazyexpr.api.core.handle import CAST
from lazyexpr.api.core.maps import apply
from lazyexpr.api.core.operands import converted, node_of, tensor_of
from lazyexpr.api.functions import contractions, reductions, shapes
from lazyexpr.api.functions.creation import constant
from lazyexpr.dtypes import F32, DType, is_bfloat16, native
from lazyexpr.expression.layout import Shape, broadcast_shapes, common_device, dense, iteration_order
from lazyexpr.expression.node import Node
from lazyexpr.expression.operations import Extern

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor


def _product_dtype(left: DType, right: DType) -> DType:
    dtype = native(np.result_type(left, right))
    return F32 if is_bfloat16(dtype) else dtype  # as in NumPy with ml_dtypes


def _product(
    function: Callable[..., Any], left: Node, right: Node, shape: Shape, order: Shape | None = None
) -> Node:
    dtype = _product_dtype(left.layout.dtype, right.layout.dtype)
    layout = dense(shape, dtype, common_device([left.layout, right.layout]), order)
    if not (left.layout.size and right.layout.size):
        return constant(0, layout)
    pending = tuple(contractions.is_awaiting_a_kernel(node) for node in (left, right))
    judged_as = dtype if layout.device == "cpu" else F32  # a GPU has a tiled product for every dtype
    if function is np.matmul and contractions.is_better_fused(
        left.layout.shape, right.layout.shape, judged_as, pending
    ):
        product = contractions.fused_matmul(left, right, dtype)
        return product if product.layout is layout else Node(CAST, (product,), layout)
    operands = tuple(node if node.layout.dtype == dtype else converted(node, dtype) for node in (left, right))
    return Node(Extern(function), operands, layout)


def _unwidened(product: Node, left: Node, right: Node) -> Node:
    """NumPy's `dot` and `outer` keep bfloat16, which its `matmul` does not."""
    dtype = native(np.result_type(left.layout.dtype, right.layout.dtype))
    return product if product.layout.dtype == dtype else converted(product, dtype)


def matmul_node(x1: Any, x2: Any, in_c_order: bool = False) -> Node:
    left, right = (x if isinstance(x, Node) else node_of(x) for x in (x1, x2))
    first, second = left.layout.shape, right.layout.shape
    if not first or not second:
        raise ValueError("matmul: an operand does not have enough dimensions; use * for scalars")
    if first[-1] != second[-2:][0]:
        raise ValueError(f"matmul: shapes {first} and {second} have a mismatch in their core dimension")
    columns = second[-1:] if len(second) > 1 else ()
    batch = broadcast_shapes(first[:-2], second[:-2])
    shape = (*batch, *first[-2:-1], *columns)
    # As in NumPy, the leading axes lie in the operands' order.
    stacks = [x.with_axes(x.shape[:-2], x.strides[:-2]) for x in (left.layout, right.layout)]
    order = (*iteration_order(stacks, len(batch)), *range(len(batch), len(shape)))
    return _product(np.matmul, left, right, shape, None if in_c_order else order)


def matmul(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """The matrix product, over any leading axes that broadcast."""
    return deliver(matmul_node(x1, x2), out, "matmul", broadcasts=False)


def dot(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """The sum of products over the last axis of `x1` and the second last of `x2`."""
    left, right = tensor_of(x1), tensor_of(x2)
    if hasattr(out, "dtype") and out.dtype != (dtype := np.result_type(left.dtype, right.dtype)):
        if (left.ndim and right.ndim) or dtype.char in "fdFD":  # otherwise NumPy's is `multiply`
            raise ValueError(f"the out of dot must have its dtype, {dtype}, and not {out.dtype}")
        return deliver(apply("multiply", left, right), out, "dot")
    if not left.ndim or not right.ndim:
        return deliver(apply("multiply", left, right), out, "dot", broadcasts=False)
    if right.ndim <= 2:
        node = _unwidened(matmul_node(left, right, in_c_order=True), left._node, right._node)
        return deliver(node, out, "dot", broadcasts=False)
    right = shapes.moveaxis(right, -2, 0)
    matrix = shapes.reshape(right, (right.shape[0], math.prod(right.shape[1:])))
    product = shapes.reshape(dot(left, matrix), left.shape[:-1] + right.shape[1:])
    return product if out is None else deliver(product._node, out, "dot", broadcasts=False)


def outer(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """The product of each element of `x1` with each of `x2`, both flattened."""
    left, right = (shapes.reshape(tensor_of(x), -1)._node for x in (x1, x2))
    node = _product(np.outer, left, right, left.layout.shape + right.layout.shape)
    return deliver(_unwidened(node, left, right), out, "outer", broadcasts=False)


def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Tensor:
    """The sum of `conj(x1) * x2` along `axis`, with the other axes broadcast."""
    left, right = (shapes.moveaxis(tensor_of(x), axis, -1) for x in (x1, x2))
    if left.shape[-1] != right.shape[-1]:
        raise ValueError(f"vecdot: vectors of {left.shape[-1]} and {right.shape[-1]} elements do not match")
    dtype = _product_dtype(left.dtype, right.dtype)
    working = reductions.working_dtype(dtype)
    if np.result_type(left.dtype, right.dtype) != working:  # a needless cast would reorder a broadcast
        left, right = left.astype(working, copy=False), right.astype(working, copy=False)
    products = (left.conj() if dtype.kind == "c" else left) * right
    return reductions.sum(products, -1, working).astype(dtype, copy=False)


def tensordot(x1: Any, x2: Any, /, axes: Any = 2) -> Tensor:
    """The sum of products over two lists of axes, or the last `axes` of `x1` and the first of `x2`."""
    left, right = tensor_of(x1), tensor_of(x2)
    if not np.iterable(axes):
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
    product = dot(left.reshape(math.prod(rows), length), right.reshape(length, math.prod(columns)))
    return product.reshape(rows + columns)
