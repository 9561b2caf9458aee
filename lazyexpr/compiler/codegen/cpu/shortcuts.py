"""Folds across lanes that keep narrow registers through a block of steps, and one result between blocks."""

import math
from abc import ABC, abstractmethod

import numpy as np

from lazyexpr.compiler.codegen.folds import Accumulator, fold_lanes
from lazyexpr.compiler.codegen.items import Item, combine, identity, registers
from lazyexpr.compiler.ir import kernel as ir
from lazyexpr.compiler.maths.primitives import patched
from lazyexpr.compiler.ssa import Builder, Value, Variable, select
from lazyexpr.dtypes import BOOL, I32, I64, U8, U16, DType


class _InBlocks(Accumulator, ABC):
    """A block has at most 33 steps of at most 64 lanes. A loop that is not `long` is one block."""

    def __init__(self, builder: Builder, monoid: ir.Monoid, long: bool) -> None:
        super().__init__(builder, monoid, 1, across_lanes=False, long=False)
        self.needs_mask, self.in_blocks = True, long

    @abstractmethod
    def _take_block(self) -> Item:
        """The fold of the present block, after which another begins."""

    def end_block(self) -> None:
        self._running.set(combine(self.monoid, self._running.get(), self._take_block()))

    def result(self) -> Item:
        return self._running.get() if self.in_blocks else self._take_block()


class WideningSum(_InBlocks):
    """Booleans are counted in bytes, and integers are added in twice their width."""

    def __init__(self, builder: Builder, monoid: ir.Monoid, width: int, long: bool, addend: DType) -> None:
        super().__init__(builder, monoid, long)
        dtype = U8 if addend == BOOL else np.dtype(f"{addend.kind}{2 * addend.itemsize}")
        self._narrow = Variable(builder.constant(0, dtype, width))

    def add(self, item: Item, mask: Value | None) -> None:
        (addend,), sums = registers(item), self._narrow.get()
        self._narrow.set(sums + (addend if mask is None else select(mask, addend, 0)).to(sums.dtype))

    def _take_block(self) -> Item:
        total = _across("add", self._narrow.get().to(I32))
        self._narrow.set(0)
        return [total.to(self.dtypes[0])]


class FirstBest(_InBlocks):
    """Each lane keeps its best value and the step that brought it. Positions are compared once a block."""

    def __init__(self, builder: Builder, monoid: ir.Monoid, width: int, long: bool, start: Value) -> None:
        super().__init__(builder, monoid, long)
        self._is_max = monoid.ranking == "max"
        self._worst = _as_number(next(registers(identity(builder, monoid, width))))
        zeros = builder.constant(0, np.dtype(f"u{self._worst.dtype.itemsize}"), width)
        self._best, self._found_at, self._step = Variable(self._worst), Variable(zeros), Variable(zeros)
        self._start = Variable(start)  # of the block

    def add(self, item: Item, mask: Value | None) -> None:
        value, best, step = _as_number(*registers(item)), self._best.get(), self._step.get()
        if mask is not None:
            value = select(mask, value, self._worst)
        if value.dtype.kind == "f":
            wins = ~(value <= best if self._is_max else value >= best) & ~best.is_nan()
            self._best.set(select(wins, value, best))
        else:
            wins = value > best if self._is_max else value < best
            self._best.set(self._better(value, best))
        self._found_at.set(select(wins, step, self._found_at.get()))
        self._step.set(step + 1)

    def _better(self, a: Value, b: Value) -> Value:
        if a.dtype.kind == "f":
            return a.max(b) if self._is_max else a.min(b)
        return a.intrinsic(f"{'u' if a.dtype.kind == 'u' else 's'}{self.monoid.ranking}", b)

    def _take_block(self) -> Item:
        best, found_at, start = self._best.get(), self._found_at.get(), self._start.get()
        winner = fold_lanes(self._better, best)
        has_won = best.eq(winner)
        if best.dtype.kind == "f":
            is_nan = best.is_nan()
            (winner,) = patched([winner], is_nan.any(), lambda: [winner.like(math.nan)])
            has_won = best.eq(winner) | is_nan
        places = found_at.to(U16) if found_at.dtype == U8 else found_at
        places = places * best.lanes + best.builder.vector(range(best.lanes), places.dtype)
        place = _across("umin", select(has_won, places, -1))
        self._start.set(start + self._step.get().lane(0).to(I64) * best.lanes)
        self._best.set(self._worst)
        self._found_at.set(0)
        self._step.set(0)
        return [winner.to(self.dtypes[0]), (start + place.to(I64)).to(self.dtypes[1])]


def _as_number(value: Value) -> Value:
    return value.to(U8) if value.dtype == BOOL else value


def _across(operation: str, vector: Value) -> Value:
    return vector.builder.call(f"llvm.vector.reduce.{operation}.{vector.suffix}", [vector], vector.dtype)
