"""Sums of products as maps and folds, and which matrix products are better off that way than in a BLAS.

The choice looks at shapes, the dtype and whether an operand has been computed, so it repeats.
"""

import functools
import itertools
import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from lazyexpr.api.core.handle import view_node
from lazyexpr.api.core.maps import apply
from lazyexpr.api.core.operands import as_type, number_node
from lazyexpr.api.functions import monoids, reductions
from lazyexpr.dtypes import DType
from lazyexpr.expression import views
from lazyexpr.expression.layout import Layout, Shape, broadcast_shapes
from lazyexpr.expression.node import Node
from lazyexpr.expression.operations import LOAD, Extern, Reindex

# Below these, a library has finished before the expression is built and its kernel tuned.
SMALLEST_FUSED = 1 << 17  # elements of a pending operand
SMALLEST_THIN = 1 << 19  # elements of the largest array, or multiplications if NumPy has no BLAS for them
_CALL_COST = 64  # of a library's call for one matrix of a stack, in elements

_MOST_UNROLLED = 4  # terms of a sum that is written out, which makes the product a plain map
THIN = 8  # a library's blocks are wider than this, so it spends its time on packing
_AS_QUICK_AS_A_STORE = 3  # terms for each element of the result


def is_awaiting_a_kernel(node: Node) -> bool:
    """Whether it would be stored only for a library to read it."""
    inputs = node.inputs  # which another thread may be about to drop
    source = inputs[0] if inputs and isinstance(node.op, Reindex) else node
    return source.op is not LOAD and not isinstance(source.op, Extern)


class _Measures(NamedTuple):
    sizes: tuple[int, int]  # of the operands
    multiplications: int
    thin_size: int  # of the largest array if the product is thin, and otherwise zero


@functools.lru_cache(maxsize=1024)
def _measures(first: Shape, second: Shape) -> _Measures:
    rows, depth, columns = math.prod(first[-2:-1]), first[-1], second[-1] if len(second) > 1 else 1
    matrices = math.prod(broadcast_shapes(first[:-2], second[:-2]))
    count, sizes = matrices * rows * columns, (math.prod(first), math.prod(second))
    has_few_sums = min(rows, columns) > 1 and max(rows, columns) <= THIN // 2
    is_thin = max(depth, min(rows, columns)) <= THIN or has_few_sums or depth <= _AS_QUICK_AS_A_STORE
    return _Measures(sizes, count * depth, max(*sizes, count, matrices * _CALL_COST) if is_thin else 0)


def is_better_fused(first: Shape, second: Shape, dtype: DType, pending: Sequence[bool]) -> bool:
    """For the operands of a `matmul`. `pending` says of each whether it `is_awaiting_a_kernel`."""
    sizes, multiplications, thin_size = _measures(first, second)
    if multiplications >= SMALLEST_FUSED and multiplications in itertools.compress(sizes, pending):
        return True  # each element of that operand is used once, so it need never be stored
    if dtype.char not in "fdFD?":  # NumPy's plain loop, which for booleans stops at the first true term
        return multiplications >= SMALLEST_THIN
    return thin_size >= SMALLEST_THIN


def aligned_layout(layout: Layout, labels: Sequence[Hashable], wanted: Sequence[Hashable]) -> Layout:
    """With an axis for each label that is wanted. Axes that share a label give their diagonal."""
    axes = [[axis for axis, label in enumerate(labels) if label == each] for each in wanted]
    shape = tuple(layout.shape[same[0]] if same else 1 for same in axes)
    strides = tuple(sum(layout.strides[axis] for axis in same) for same in axes)
    return layout.with_axes(shape, strides)


def aligned(node: Node, labels: Sequence[Hashable], wanted: Sequence[Hashable]) -> Node:
    return (
        node if list(labels) == list(wanted) else view_node(node, aligned_layout(node.layout, labels, wanted))
    )


def sum_of_products(factors: Sequence[Node], axes: tuple[int, ...], dtype: DType) -> Node:
    """Of factors that broadcast, in the dtype in which sums of `dtype` are taken."""
    working = reductions.working_dtype(dtype)
    terms = functools.reduce(functools.partial(apply, "multiply"), [as_type(x, working) for x in factors])
    return reductions.reduced(monoids.builtin("sum", working), [terms], axes, False) if axes else terms


def fused_matmul(left: Node, right: Node, dtype: DType) -> Node:
    """The product in any order of axes, and perhaps in a wider dtype."""
    has_rows, has_columns = left.layout.ndim > 1, right.layout.ndim > 1
    batch = range(-max(left.layout.ndim, right.layout.ndim), -2)
    axes = [*batch, *["row"] * has_rows, "sum", *["column"] * has_columns]
    factors = [
        aligned(left, [*range(-left.layout.ndim, -2), *["row"] * has_rows, "sum"], axes),
        aligned(right, [*range(-right.layout.ndim, -2), "sum", *["column"] * has_columns], axes),
    ]
    axis, depth = axes.index("sum"), left.layout.shape[-1]
    if depth > _MOST_UNROLLED or len(axes) == 1:
        return sum_of_products(factors, (axis,), dtype)
    total = number_node(0, reductions.working_dtype(dtype))  # as a BLAS starts, so that -0.0 does not stay
    for place in range(depth):
        key = (*[slice(None)] * axis, place)
        slices = [view_node(x, *views.sliced(x.layout, key)) for x in factors]
        total = apply("add", total, sum_of_products(slices, (), dtype))
    return total
