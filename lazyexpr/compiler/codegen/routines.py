"""Users' own loops, whose state stays in registers. Each lane is a loop of its own."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lazyexpr.compiler.codegen import storage
from lazyexpr.compiler.codegen.items import Cell, Item, choose, registers
from lazyexpr.compiler.ir import kernel as ir
from lazyexpr.compiler.maths.elements import parts
from lazyexpr.compiler.ssa import Value

if TYPE_CHECKING:
    from lazyexpr.compiler.codegen.lowering import Lowering


class LoopState:
    def __init__(self, lowering: Lowering, loop: ir.Recurrence | ir.While, width: int) -> None:
        self._lowering = lowering
        self._loop = loop
        self.dtypes = loop.dtypes
        zeros = [
            storage.constant(lowering.builder, bytes(each.itemsize), each, width) for each in self.dtypes
        ]
        self.cell = Cell(zeros)
        self.cells = [self.cell]

    def start(self) -> None:
        self.cell.set(self._item(self._loop.initial))

    def begin_turn(self) -> None:
        self._lowering.define_all(self._loop.previous, self.dtypes, self.cell.get())

    def end_turn(self, running: Value | None = None) -> Item:
        """The next state. Lanes that are not `running` keep the one that they have."""
        self._lowering.block(self._loop.steps)
        after = self._item(self._loop.results)
        self.cell.set(after if running is None else choose(running, after, self._item(self._loop.previous)))
        return self.cell.get()

    def _item(self, names: tuple[int, ...]) -> Item:
        return [self._lowering.values[name] for name in names]


def run_while(lowering: Lowering, loop: ir.While) -> Item:
    """The last state. A lane that has stopped keeps its state, and so its condition stays false."""
    width = _width(lowering, loop)
    state = LoopState(lowering, loop, width)
    state.start()
    exists = lowering.mask  # a lane with no element holds zeros, which might never stop
    if exists is not None and width == 1:
        exists = exists.any()
    running: Value

    def any_is_running() -> Value:
        nonlocal running
        state.begin_turn()
        lowering.block(loop.test)
        (running,) = parts(lowering.values[loop.condition])
        running = running if exists is None else running & exists
        return running.any()

    with lowering.builder.loop(any_is_running):
        state.end_turn(running if width > 1 else None)
    return state.cell.get()


def _width(lowering: Lowering, loop: ir.While) -> int:
    """One lane serves if all would do the same."""
    steps = (*loop.test, *loop.steps)
    read = {*loop.initial, *loop.results, loop.condition, *(x for step in steps for x in step.operands)}
    outside = read - {*loop.previous, *(step.name for step in steps)}
    return max(value.lanes for value in registers([lowering.values[name] for name in outside]))
