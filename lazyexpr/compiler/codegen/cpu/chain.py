"""A handoff from each tile to the next.

A tile hands on its total before it scans, so that the next one need not wait. If regrouping may
have spoilt that total, it hands on the scan's own last value afterwards instead.
"""

from lazyexpr.compiler.codegen.cpu.target import CpuTarget
from lazyexpr.compiler.codegen.handoff import Records
from lazyexpr.compiler.codegen.hazards import ceiling, doubtful
from lazyexpr.compiler.codegen.items import Cell, Item, Spilled, combine, identity
from lazyexpr.compiler.ir import kernel as ir
from lazyexpr.compiler.ssa import Value, Variable
from lazyexpr.dtypes import BOOL

_FLAG_BYTES = 16  # of a record; the total follows


class Chain:
    def __init__(self, target: CpuTarget, monoid: ir.Monoid, records: Records, width: int) -> None:
        self._target = target
        self._monoid = monoid
        self._record, self._spacing, self._tile_number = records
        self._cell = Cell(identity(target.builder, monoid, width))
        self._message = Spilled(self._cell, monoid.dtypes)
        self._is_owed = Variable(target.builder.constant(True, BOOL))

    def exchange(self, totals: Item, floor: Item, mask: Value | None) -> Item:
        with self._target.builder.when(self._tile_number > 0):
            previous = self._record.offset(-self._spacing)
            self._target.wait_for(previous)
            self._message.restore(self._target, previous.offset(_FLAG_BYTES))
        before = self._cell.get()
        after = combine(self._monoid, before, totals)
        if self._monoid.hazard is ir.Hazard.NONE:
            self.settle(after)
        else:
            lows = [floor, combine(self._monoid, before, floor), after] if floor else []
            doubt = doubtful(self._monoid, before, lows, ceiling(after, floor) if floor else after)
            with self._target.builder.when(~(doubt if mask is None else doubt & mask).any()):
                self.settle(after)
        return before

    def settle(self, total: Item) -> None:
        with self._target.builder.when(self._is_owed.get()):
            self._cell.set(total)
            self._message.save(self._target, self._record.offset(_FLAG_BYTES))
            self._target.raise_flag(self._record)
            self._is_owed.set(False)
