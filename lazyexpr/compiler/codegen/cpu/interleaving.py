"""Rows of a few elements, such as pixels or points, with a row in each lane.

The rows of a whole group of lanes lie together. So they move in whole registers and are sorted by
shuffles, and the loop along them finds each of its steps on the stack.
"""

from collections.abc import Sequence

import numpy as np

from lazyexpr.compiler.codegen import storage
from lazyexpr.compiler.codegen.cpu.target import CACHE_LINE, CpuTarget
from lazyexpr.compiler.codegen.lowering import Lowering
from lazyexpr.compiler.codegen.target import Lanes, Place
from lazyexpr.compiler.ir import kernel as ir
from lazyexpr.compiler.ssa import Value
from lazyexpr.dtypes import native


def columns(lowering: Lowering, target: CpuTarget, loop: ir.Loop) -> dict[ir.Statement, "Columns"]:
    """For the interleaved accesses of a loop. A ragged group of lanes gathers instead."""
    if lowering.lanes.width == 1 or lowering.lanes.active is not None:
        return {}
    uses = [s for s in loop.body if isinstance(s, ir.Load | ir.Store) and s.access.interleaved]
    return {use: Columns(lowering, target, loop.axis, use) for use in uses}


class Columns:
    def __init__(self, lowering: Lowering, target: CpuTarget, axis: int, use: ir.Load | ir.Store) -> None:
        self._lowering, self._target, self._axis, self._use = lowering, target, axis, use
        self._count, self._size = use.access.interleaved, use.access.dtype.itemsize
        self._rows = lowering.lanes.width
        self._register = min(target.instructions.vector_bytes // self._size, self._rows)
        self._memory = lowering.builder.allocate(
            f"[{self._count * self._rows * self._size} x i8]", CACHE_LINE
        )

    def step(self) -> None:
        """In place of the access."""
        lowering, use, column = self._lowering, self._use, self._lowering.positions[self._axis]
        place = Place(self._memory.offset(column * (self._rows * self._size)), self._size)
        dtype, count, side = use.access.dtype, self._count, self._register
        if isinstance(use, ir.Load):
            with lowering.builder.when(column.eq(0)):
                self._move([row * count + k for k in range(count) for row in range(side)])
            element = storage.read(self._target, place, dtype, lowering.lanes)
            lowering.define_all([use.name], [native(dtype)], [element])
        else:
            storage.write(self._target, place, dtype, lowering.stored(use.value), lowering.lanes)
            with lowering.builder.when(column.eq(count - 1)):
                self._move([k * side + row for row in range(side) for k in range(count)])

    def _move(self, order: list[int]) -> None:
        """Between the array and the stack, as many registers at a time as a row has elements."""
        use, size, side, count = self._use, self._size, self._register, self._count
        is_store = isinstance(use, ir.Store)
        start = self._lowering.place(use.access)[0].pointer.offset(-size * (count - 1) * is_store)
        bits, streaming = np.dtype(f"u{size}"), isinstance(use, ir.Store) and use.streaming
        number = self._lowering.number
        with self._lowering.builder.count(number(0), self._rows, side) as first:
            in_array = [start.offset(first * (count * size) + k * side * size) for k in range(count)]
            on_stack = [self._memory.offset(first * size + k * self._rows * size) for k in range(count)]
            sources, destinations = (on_stack, in_array) if is_store else (in_array, on_stack)
            registers = [pointer.load(bits, side) for pointer in sources]
            for k, pointer in enumerate(destinations):
                value = _picked(registers, order[k * side : (k + 1) * side])
                self._target.write(Place(pointer, size), [value], Lanes(-1, side), streaming)


def _picked(registers: Sequence[Value], order: Sequence[int]) -> Value:
    """Lanes that are numbered across all the registers. An instruction can pick from only two."""
    side = len(order)
    first, *others = sorted({source // side for source in order})
    result, picks = registers[first], [source % side for source in order]
    for number in others or [first]:
        picks = [
            side + x % side if x // side == number else pick for x, pick in zip(order, picks, strict=True)
        ]
        result, picks = result.shuffle(picks, registers[number]), list(range(side))
    return result
