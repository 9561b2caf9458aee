"""Folds and scans down the columns of a wide array, which must still read memory along its rows."""

import functools
from collections.abc import Callable

from lazyexpr.compiler.codegen.folds import Accumulator
from lazyexpr.compiler.codegen.items import Spilled
from lazyexpr.compiler.codegen.lowering import Lowering, States
from lazyexpr.compiler.ir import kernel as ir

# Rows that a strip advances at a time. Each is a stream to prefetch, and they may share a cache set.
_STRIP_ROWS = 4
_STRIP_ROWS_WITH_STORES = 2


class Strip:
    """A tile of columns whose sweeps go down a few rows at a time, across the whole tile.

    Each column's running state waits in scratch memory between visits. The statements that precede
    a sweep are not saved but run again at each visit, from the results of the earlier sweeps.
    """

    def __init__(self, lowering: Lowering, loop: ir.Loop) -> None:
        self.lowering = lowering
        self.loop = loop
        self.start, self.stop, _ = lowering.spans[loop.axis]
        self.prelude: list[Callable[[], None]] = []
        self.free = lowering.target.scratch

    def run(self) -> None:
        for statement in self.loop.body:
            if isinstance(statement, ir.Loop):
                self._sweep(statement)
            else:
                self.prelude.append(functools.partial(self.lowering.statement, statement))
        self._across(self._replay)

    def _across(self, body: Callable[[], None]) -> None:
        self.lowering.traverse(self.loop.axis, True, body)

    def _replay(self) -> None:
        for step in self.prelude:
            step()

    def _sweep(self, sweep: ir.Loop) -> None:
        lowering, width = self.lowering, self.lowering.kernel.lanes
        states: States = lowering.open_states(sweep, width, across_lanes=False)
        cells = [Spilled(cell, state.dtypes) for state in states.values() for cell in state.cells]
        base, column_bytes = self.free, sum(cell.nbytes for cell in cells) // width
        self.free = base.offset(((self.stop - self.start + (width - 1)) & -width) * column_bytes)

        has_stores = any(isinstance(statement, ir.Store) for statement in ir.walk(sweep.body))
        rows = _STRIP_ROWS_WITH_STORES if has_stores else _STRIP_ROWS

        def move(transfer: Callable[..., None]) -> None:
            pointer = base.offset((lowering.positions[self.loop.axis] - self.start) * column_bytes)
            for cell in cells:
                transfer(cell, lowering.target, pointer)
                pointer = pointer.offset(cell.nbytes)

        def visit() -> None:
            self._replay()
            move(Spilled.restore)
            lowering.in_steps(sweep.axis, top, (top + rows).min(last), 1, lambda: lowering.block(sweep.body))
            for state in states.values():
                if isinstance(state, Accumulator):
                    state.end_block()
            move(Spilled.save)

        def results() -> None:
            move(Spilled.restore)
            lowering.close_states(states)

        def begin() -> None:
            self._replay()
            lowering.start_recurrences(states)
            move(Spilled.save)

        if any(isinstance(statement, ir.Recurrence) for statement in states):
            self._across(begin)
        else:
            lowering.in_steps(self.loop.axis, self.start, self.stop, width, lambda: move(Spilled.save))
        first, last, _ = lowering.spans[sweep.axis]
        with lowering.builder.count(first, last, rows) as top:
            self._across(visit)
        self.prelude.append(results)
