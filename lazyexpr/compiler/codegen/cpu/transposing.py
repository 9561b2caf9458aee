"""Squares of elements transposed in registers, and recurrences along rows that go through them.

Such a recurrence has a row in each lane, so every step would gather its operands and scatter its results.
Instead, each access has a *window* of a few steps on the stack, filled or emptied a square at a time.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from lazyexpr.compiler.codegen import storage
from lazyexpr.compiler.codegen.cpu.target import CACHE_LINE, CpuTarget, prefetch_line
from lazyexpr.compiler.codegen.items import Item, each, registers
from lazyexpr.compiler.codegen.lowering import Lowering
from lazyexpr.compiler.codegen.target import Lanes, Place
from lazyexpr.compiler.ir import kernel as ir
from lazyexpr.compiler.ssa import Value, select
from lazyexpr.dtypes import U8, native

_MOST_SIDE = 8
_WINDOWS_AHEAD = 4  # in each row: they are too many for the hardware to prefetch


def windows(lowering: Lowering, target: CpuTarget, loop: ir.Loop) -> dict[ir.Statement, "Window"]:
    """For the accesses of a recurrence that are dense along it, and not across the lanes."""
    if lowering.lanes.width == 1 or not any(isinstance(statement, ir.Recurrence) for statement in loop.body):
        return {}
    found: dict[ir.Statement, Window] = {}
    for statement in loop.body:
        if isinstance(statement, ir.Load | ir.Store) and statement.access.computed is None:
            steps, size = dict(statement.access.offset.steps), statement.access.dtype.itemsize
            is_dense = size <= 8 and steps.get(loop.axis) in (size, -size)
            if is_dense and isinstance(steps.get(lowering.lanes.axis), ir.Size):
                found[statement] = Window(lowering, target, loop.axis, statement)
    return found


class Window:
    """It holds the elements as memory does, with the lanes of each step side by side."""

    def __init__(self, lowering: Lowering, target: CpuTarget, axis: int, use: ir.Load | ir.Store) -> None:
        self._lowering, self._target, self._axis, self._use = lowering, target, axis, use
        builder, size, width = lowering.builder, use.access.dtype.itemsize, lowering.lanes.width
        self._steps = CACHE_LINE // size
        self._memory = builder.allocate(f"[{CACHE_LINE * width} x i8]", CACHE_LINE)
        if lowering.lanes.active is not None and isinstance(use, ir.Load):  # for the lanes that have no row
            with builder.count(lowering.number(0), CACHE_LINE * width, CACHE_LINE) as offset:
                self._memory.offset(offset).store(builder.constant(0, U8, CACHE_LINE))

    def step(self) -> None:
        """In place of the access, for one step of the recurrence."""
        lowering, use, dtype = self._lowering, self._use, self._use.access.dtype
        position, (start, stop, _) = lowering.positions[self._axis], lowering.spans[self._axis]
        turn, lanes = (position - start) & (self._steps - 1), Lanes(-1, lowering.lanes.width)
        place = Place(self._memory.offset(turn * (lanes.width * dtype.itemsize)), dtype.itemsize)
        if isinstance(use, ir.Load):
            with lowering.builder.when(turn.eq(0)):
                self._move(turn, (stop - position).min(self._steps))
            lowering.define_all(
                [use.name], [native(dtype)], [storage.read(self._target, place, dtype, lanes)]
            )
        else:
            storage.write(self._target, place, dtype, lowering.stored(use.value), lanes)
            with lowering.builder.when(turn.eq(self._steps - 1) | position.eq(stop - 1)):
                self._move(turn, turn + 1)

    def _move(self, behind: Value, steps: Value) -> None:
        """Fill or empty the window, which starts some steps `behind` the present one."""
        lowering, access = self._lowering, self._use.access
        (place, lanes), (start, stop, _) = lowering.place(access), lowering.spans[self._axis]
        along, across = dict(access.offset.steps)[self._axis], place.stride
        assert isinstance(along, int) and isinstance(across, Value)
        # Near the end of its row, a lane prefetches from the one that it takes next.
        lead = (stop - start).min(_WINDOWS_AHEAD * self._steps)
        is_within = lowering.positions[self._axis] - behind + lead < stop
        ahead = lead * along + select(is_within, 0, across * lanes.width - (stop - start) * along)
        side = min(self._target.instructions.vector_bytes // abs(along), _MOST_SIDE, lanes.width)
        mover = _mover(along, side, lanes.width, isinstance(self._use, ir.Load))
        rows = steps.like(lanes.width) if lanes.active is None else lanes.active
        lowering.builder.outline(
            mover, place.pointer.offset(behind * -along), across, ahead, self._memory, rows, steps
        )


@functools.cache  # a module knows its functions by their bodies
def _mover(along: int, side: int, width: int, fills: bool) -> Callable[..., Sequence[Value]]:
    """A function of its own has the registers to itself, and serves all the accesses that are alike."""
    size, order = abs(along), 1 if along > 0 else -1
    bits = np.dtype(f"u{size}")

    def move(
        array: Value, across: Value, ahead: Value, window: Value, rows: Value, steps: Value
    ) -> list[Value]:
        builder, zero = array.builder, rows.like(0)

        def square(row: Value, step: Value, side: int) -> None:
            in_array = [array.offset(row * across + step * along + min(along, 0) * (side - 1))]
            while len(in_array) < side:
                in_array.append(in_array[-1].offset(across))
            corner = window.offset((step * width + row) * size)
            in_window = [corner.offset(k * width * size) for k in range(side)[::order]]
            sources, destinations = (in_array, in_window) if fills else (in_window, in_array)
            turned = transposed([[pointer.load(bits, side)] for pointer in sources])
            for pointer, item in zip(destinations, turned, strict=True):
                pointer.store(next(registers(item)))
            for pointer in in_array:
                prefetch_line(pointer.offset(ahead))

        whole_rows, whole_steps = rows & -side, steps & -side
        for row_range, step_range in [
            ((zero, whole_rows, side), (zero, whole_steps, side)),
            ((zero, whole_rows, 1), (whole_steps, steps, 1)),
            ((whole_rows, rows, 1), (zero, steps, 1)),
        ]:
            with builder.count(*step_range) as step, builder.count(*row_range) as row:
                square(row, step, row_range[2])
        return []

    return move


def transposed(rows: list[Item]) -> list[Item]:
    """Swap the off-diagonal quarters of ever smaller squares."""
    side = span = len(rows)
    while span := span // 2:
        low = [side + lane - span if lane & span else lane for lane in range(side)]
        high = [side + lane if lane & span else lane + span for lane in range(side)]
        rows = [
            each(functools.partial(_pick, high if k & span else low), rows[k & ~span], rows[k | span])
            for k in range(side)
        ]
    return rows


def _pick(order: list[int], first: Value, second: Value) -> Value:
    return first.shuffle(order, second)
