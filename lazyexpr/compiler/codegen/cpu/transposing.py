"""Squares of elements transposed in registers, and recurrences along rows that go through them.

Such a recurrence has a row in each lane, so every step would gather its operands and scatter its results.
Instead, each access has a *window* of a few steps on the stack, filled or emptied a square at a time.
"""

import functools
from collections.abc import Callable

from lazyexpr.compiler.codegen import storage
from lazyexpr.compiler.codegen.cpu.target import CACHE_LINE, CpuTarget
from lazyexpr.compiler.codegen.items import Item, each
from lazyexpr.compiler.codegen.lowering import Lowering
from lazyexpr.compiler.codegen.target import Lanes
from lazyexpr.compiler.ir import kernel as ir
from lazyexpr.compiler.ssa import Value, select
from lazyexpr.dtypes import native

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
            if steps.get(loop.axis) in (size, -size) and isinstance(steps.get(lowering.lanes.axis), ir.Size):
                found[statement] = Window(lowering, target, loop.axis, statement)
    return found


class Window:
    def __init__(self, lowering: Lowering, target: CpuTarget, axis: int, use: ir.Load | ir.Store) -> None:
        self._lowering, self._target, self._axis, self._use = lowering, target, axis, use
        self._rows = lowering.lanes
        self._dtype = native(use.access.dtype)
        self._itemsize = storage.spill_type(self._dtype).itemsize
        self._side = min(
            max(target.instructions.vector_bytes // self._itemsize, 2), _MOST_SIDE, self._rows.width
        )
        self._steps = max(CACHE_LINE // self._dtype.itemsize, _MOST_SIDE)
        self._memory = lowering.builder.allocate(
            f"[{self._steps * self._rows.width * self._itemsize} x i8]", 64
        )

    def step(self) -> None:
        """In place of the access, for one step of the recurrence."""
        lowering, use, width = self._lowering, self._use, self._rows.width
        position, (start, stop, _) = lowering.positions[self._axis], lowering.spans[self._axis]
        turn = (position - start) & (self._steps - 1)
        pointer = self._memory.offset(turn * (width * self._itemsize))
        if isinstance(use, ir.Load):
            with lowering.builder.when(turn.eq(0)):
                self._in_squares(self._fill, position, (stop - position).min(self._steps), width)
            element = storage.fill(self._target, pointer, self._dtype, width)
            lowering.define_all([use.name], [self._dtype], [element])
        else:
            storage.spill(self._target, pointer, self._dtype, lowering.stored(use.value), width)
            with lowering.builder.when(turn.eq(self._steps - 1) | position.eq(stop - 1)):
                rows = width if self._rows.active is None else self._rows.active
                self._in_squares(self._empty, position - turn, turn + 1, rows)

    def _in_squares(
        self, move: Callable[[list[Value], list[Value]], None], first: Value, steps: Value, rows: Value | int
    ) -> None:
        """`move` is given a square's rows of the array, and its places in the window, one for each step."""
        lowering, builder, side = self._lowering, self._lowering.builder, self._side
        outer, lanes = dict(lowering.positions), self._rows
        with (
            builder.count(first.like(0), rows, side) as lane,
            builder.count(first.like(0), steps, side) as turn,
        ):
            members = [
                lane + k if lanes.active is None else (lane + k).min(lanes.active - 1) for k in range(side)
            ]
            places = [
                self._memory.offset(((turn + k) * lanes.width + lane) * self._itemsize) for k in range(side)
            ]
            positions = [outer[lanes.axis] + member for member in members]
            lowering.positions[self._axis] = first + turn
            self._ahead = self._distance_ahead()

            def moving(active: Value | None) -> None:
                lowering.lanes = Lanes(self._axis, side, active)
                move(positions, places)

            left = steps - turn
            builder.either(left < side, lambda: moving(left), lambda: moving(None))
        lowering.positions.update(outer)
        lowering.lanes = lanes

    def _fill(self, rows: list[Value], places: list[Value]) -> None:
        square = []
        for self._lowering.positions[self._rows.axis] in rows:
            square.append([self._lowering.load(self._use.access)])
            self._prefetch()
        for place, (element,) in zip(places, transposed(square), strict=True):
            storage.spill(self._target, place, self._dtype, element, self._side)

    def _empty(self, rows: list[Value], places: list[Value]) -> None:
        """Lanes that do not exist stand on the last row that does, so that one is written last."""
        square = transposed([[storage.fill(self._target, x, self._dtype, self._side)] for x in places])
        for row, (element,) in zip(rows[::-1], square[::-1], strict=True):
            self._lowering.positions[self._rows.axis] = row
            place, lanes = self._lowering.place(self._use.access)
            storage.write(self._target, place, self._use.access.dtype, element, lanes)
            self._prefetch()

    def _prefetch(self) -> None:
        place, _ = self._lowering.place(self._use.access)
        self._target.prefetch(place.pointer.offset(self._ahead), 1)

    def _distance_ahead(self) -> Value:
        """To a later square of the same row, or near its end to one of the row that the lane takes next."""
        lowering, strides = self._lowering, dict(self._use.access.offset.steps)
        along, across = (lowering.number(strides[axis]) for axis in (self._axis, self._rows.axis))
        start, stop, _ = lowering.spans[self._axis]
        steps = (stop - start).min(_WINDOWS_AHEAD * self._steps)
        wrap = across * self._rows.width - along * (stop - start)
        return steps * along + select(lowering.positions[self._axis] + steps < stop, 0, wrap)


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
