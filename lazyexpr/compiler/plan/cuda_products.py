"""A matrix product as generated kernels: in tiles, unless it is so thin that they would be mostly empty."""

import math

from lazyexpr.compiler.codegen.cuda import product
from lazyexpr.compiler.ir.kernel import Block
from lazyexpr.compiler.operators import OPERATORS
from lazyexpr.compiler.plan.cuda_expansion import Expansion, sum_of
from lazyexpr.compiler.plan.schedule import round_up
from lazyexpr.dtypes import F32, I32, DType, is_half, native
from lazyexpr.expression import views
from lazyexpr.expression.layout import Layout, dense
from lazyexpr.expression.operations import LOAD, Reduce
from lazyexpr.expression.program import Entry

_LEFT, _RIGHT, _RESULT = range(3)
_THINNEST = 8  # of the three extents, in a product that is tiled
_ENOUGH_TASKS = 256  # to fill a large GPU; with fewer squares than that, long sums are cut into parts
_SHORTEST_PART = 512  # terms


def as_matrices(left: Layout, right: Layout, result: Layout, is_outer: bool) -> tuple[Layout, Layout, Layout]:
    """As stacks of matrices, all with the same leading axes."""
    if is_outer:
        return _with_axis(left, 1), _with_axis(right, 0), result
    if right.ndim == 1:
        right, result = _with_axis(right, 1), _with_axis(result, result.ndim)
    if left.ndim == 1:
        left, result = _with_axis(left, 0), _with_axis(result, result.ndim - 1)
    left, right = (views.broadcast(x, result.shape[:-2] + x.shape[-2:]) for x in (left, right))
    return left, right, result


def expansion(left: Layout, right: Layout, result: Layout) -> Expansion:
    steps, dtype = Expansion(3), F32 if is_half(native(result.dtype)) else native(result.dtype)
    if min(*left.shape[-2:], right.shape[-1]) < _THINNEST:
        _as_a_fold(steps, left, right, result, dtype)
    else:  # narrow integers wrap alike at any width, and booleans are counted
        _in_tiles(steps, left, right, result, I32 if dtype.itemsize < 4 else dtype)
    return steps


def _in_tiles(steps: Expansion, left: Layout, right: Layout, result: Layout, dtype: DType) -> None:
    *stack, rows, columns = result.shape
    terms, side = left.shape[-1], product.side(dtype)
    squares = math.prod(stack) * -(-rows // side) * -(-columns // side)
    share = round_up(max(-(-terms // max(_ENOUGH_TASKS // squares, 1)), _SHORTEST_PART), product.DEPTH)
    parts = -(-terms // share)
    home, slot = _with_axis(result, len(stack)), _RESULT
    if parts > 1:
        home = dense((*stack, parts, rows, columns), dtype, result.device)
        slot = steps.temporary(home.nbytes)
    operands = [
        (x.dtype, abs(inner) < abs(outer), x.strides[:-2], outer, inner)
        for x, (outer, inner) in ((left, left.strides[-2:]), (right, right.strides[:-3:-1]))
    ]
    extents = (*stack, parts), (rows, columns, terms), share
    steps.routine(
        product.multiply,
        [_LEFT, _RIGHT, slot],
        [dtype, *extents, operands, (home.dtype, home.strides[:-2], *home.strides[-2:])],
        Block(product.THREADS, 2 * product.panel_bytes(dtype), 1),
        tasks=squares * parts,
        work=squares * side * side * terms * OPERATORS["multiply"].cost(dtype),
        traffic=(left.nbytes + right.nbytes, home.nbytes),
    )
    if parts > 1:
        steps.planned(_summed([Entry(LOAD, home, ())], len(stack), result), result, [slot, _RESULT])


def _as_a_fold(steps: Expansion, left: Layout, right: Layout, result: Layout, dtype: DType) -> None:
    factors, device = (_with_axis(left, left.ndim), _with_axis(right, right.ndim - 2)), result.device
    entries = [
        *(Entry(LOAD, factor, ()) for factor in factors),
        *(Entry(OPERATORS["cast"], dense(x.shape, dtype, device), (k,)) for k, x in enumerate(factors)),
        Entry(OPERATORS["multiply"], dense((*left.shape, right.shape[-1]), dtype, device), (2, 3)),
    ]
    steps.planned(_summed(entries, left.ndim - 1, result), result, [_LEFT, _RIGHT, _RESULT])


def _summed(entries: list[Entry], axis: int, result: Layout) -> list[Entry]:
    """The entries, followed by the sum of the last in the result's dtype."""
    last, dtype = len(entries) - 1, entries[-1].layout.dtype
    return [
        *entries,
        Entry(Reduce(sum_of(dtype), (axis,)), dense(result.shape, dtype, result.device), (last,)),
        Entry(OPERATORS["cast"], dense(result.shape, native(result.dtype), result.device), (last + 1,)),
    ]


def _with_axis(layout: Layout, axis: int) -> Layout:
    shape, strides = layout.shape, layout.strides
    return layout.with_axes((*shape[:axis], 1, *shape[axis:]), (*strides[:axis], 0, *strides[axis:]))
