"""A matrix product in tiles.

A block computes one square of the result. It brings a thin panel of each operand into shared memory, and
each thread then multiplies a few of its rows by a few of its columns, which it holds in registers.
"""

import itertools
from collections.abc import Sequence

from lazyexpr.compiler.codegen import storage
from lazyexpr.compiler.codegen.cuda.routines import cast, compute, dot, read, unravelled, write
from lazyexpr.compiler.codegen.cuda.target import CudaTarget
from lazyexpr.compiler.codegen.cuda.teams import barrier
from lazyexpr.compiler.codegen.items import Cell, Item, split_lanes
from lazyexpr.compiler.codegen.target import Lanes, Place
from lazyexpr.compiler.maths.elements import Element
from lazyexpr.compiler.ssa import Value
from lazyexpr.dtypes import I32, I64, DType

# The dtype, whether it is densest along the sum, and its strides along the stack, the result and the sum.
Operand = tuple[DType, bool, Sequence[Value], Value, Value]

_ACROSS = 16  # threads along each side of the square
THREADS = _ACROSS**2
DEPTH = 16  # of a panel, along the summed axis
_PLAIN_SUM = 16 * DEPTH  # terms in a running sum, before it joins the total
_RUN_BYTES = 16  # of one load from shared memory
_NEIGHBOURS = 8  # threads along the summed axis: a sector of memory, and no two of a warp in one bank


def side(dtype: DType) -> int:
    """Of the square, for sums in this dtype."""
    return _ACROSS * (4 if dtype.itemsize <= 8 else 2)


def panel_bytes(dtype: DType) -> int:
    return DEPTH * _pitch(dtype)


def _pitch(dtype: DType) -> int:
    """One more run puts each row in other banks than the last."""
    return side(dtype) * dtype.itemsize + _RUN_BYTES


class _Panel:
    """One operand's way through shared memory. Its `length` is what the result has left along its side."""

    def __init__(
        self, target: CudaTarget, dtype: DType, shared: Value, turn: Value, corner: Value, length: Value
    ) -> None:
        self._target, self._dtype, self._shared = target, dtype, shared
        self._corner, self.length = corner, length
        self._run = run = _RUN_BYTES // dtype.itemsize
        self._runs = [turn * run + first for first in range(0, side(dtype), _ACROSS * run)]
        self.own_places = [first + k for first in self._runs for k in range(run)]

    def fill(self, operand: Operand, start: Value, stop: Value) -> None:
        """Whatever lies beyond the matrix is zero."""
        target, dtype, thread = self._target, self._dtype, self._target.thread.to(I32)
        stored, is_dense_along_sum, _, outer_stride, inner_stride = operand
        if is_dense_along_sum:
            place, depth, width = thread // _NEIGHBOURS, thread % _NEIGHBOURS, THREADS // _NEIGHBOURS
        else:
            place, depth, width = thread % side(dtype), thread // side(dtype), side(dtype)
        cells = []
        for across, down in itertools.product(
            range(0, side(dtype), width), range(0, DEPTH, THREADS // width)
        ):
            outer, inner = (place + across).to(I64), start + (depth + down).to(I64)
            cells.append((cell := Cell([_zero(target, dtype)]), self._cell(depth + down, place + across)))
            with target.builder.when((outer < self.length) & (inner < stop)):
                pointer = self._corner.offset(outer * outer_stride + inner * inner_stride)
                cell.set([cast(read(target, pointer, stored), stored, dtype)])
        for cell, pointer in cells:  # only now, so that all the loads are in flight together
            (factor,) = cell.get()
            storage.write(target, self._place(pointer, dtype.itemsize), dtype, factor, storage.ONE_LANE)

    def own_factors(self, depth: Value) -> Item:
        lanes, factors = Lanes(-1, self._run, run=self._run), []
        for first in self._runs:
            run = storage.read(
                self._target, self._place(self._cell(depth, first), _RUN_BYTES), self._dtype, lanes
            )
            factors += [factor for (factor,) in split_lanes([run])]
        return factors

    def _place(self, pointer: Value, align: int) -> Place:
        return Place(pointer, self._dtype.itemsize, align=align)

    def _cell(self, depth: Value, place: Value) -> Value:
        return self._shared.offset(depth * _pitch(self._dtype) + place * self._dtype.itemsize)


def multiply(
    target: CudaTarget,
    left: Value,
    right: Value,
    result: Value,
    dtype: DType,
    stack: Sequence[Value],
    extents: Sequence[Value],
    share: Value,
    operands: tuple[Operand, Operand],
    home: tuple[DType, Sequence[Value], Value, Value],
) -> None:
    """Sums are taken in `dtype`. The last axis of `stack` cuts them into parts of `share` terms."""
    builder, thread, (*lengths, terms) = target.builder, target.thread.to(I32), extents
    squares = [(length + (side(dtype) - 1)) // side(dtype) for length in lengths]
    with target.tasks() as task:
        *matrix, row, column = unravelled(task.to(I64), [*stack, *squares])
        corner = row * side(dtype), column * side(dtype)
        panels = [
            _Panel(
                target,
                dtype,
                target.scratch.offset(k * panel_bytes(dtype)),
                (thread // _ACROSS, thread % _ACROSS)[k],
                pointer.offset(corner[k] * stride + dot(matrix[:-1], strides)),
                lengths[k] - corner[k],
            )
            for k, (pointer, (_, _, strides, stride, _)) in enumerate(
                zip((left, right), operands, strict=True)
            )
        ]
        places = list(itertools.product(*(panel.own_places for panel in panels)))
        zeros, start = [_zero(target, dtype)] * len(places), matrix[-1] * share
        totals, stop = Cell(zeros), (start + share).min(terms)
        with builder.count(start, stop, _PLAIN_SUM, rolled=True) as block:
            sums = Cell(zeros)
            with builder.count(block, (block + _PLAIN_SUM).min(stop), DEPTH, rolled=True) as first:
                barrier(builder)  # the last panels may still be being read
                for panel, operand in zip(panels, operands, strict=True):
                    panel.fill(operand, first, stop)
                barrier(builder)
                _add_products(target, dtype, panels, sums)
            totals.set([compute("add", dtype, *pair) for pair in zip(totals.get(), sums.get(), strict=True)])

        stored, strides, *steps = home
        origin = result.offset(dot([*matrix, *corner], [*strides, *steps]))
        for (down, across), total in zip(places, totals.get(), strict=True):
            place = down.to(I64), across.to(I64)
            with builder.when((place[0] < panels[0].length) & (place[1] < panels[1].length)):
                write(target, origin.offset(dot(place, steps)), stored, cast(total, dtype, stored))


def _add_products(target: CudaTarget, dtype: DType, panels: Sequence[_Panel], sums: Cell) -> None:
    def added(total: Element, a: Element, b: Element) -> Element:
        if dtype.kind == "c":
            return compute("add", dtype, total, compute("multiply", dtype, a, b))
        return compute("fma", dtype, a, b, total)

    with target.builder.count(target.builder.constant(0, I32), DEPTH) as depth:
        pairs = itertools.product(*(panel.own_factors(depth) for panel in panels))
        sums.set([added(total, *pair) for total, pair in zip(sums.get(), pairs, strict=True)])


def _zero(target: CudaTarget, dtype: DType) -> Element:
    return storage.constant(target.builder, bytes(dtype.itemsize), dtype)
