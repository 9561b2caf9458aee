"""The state that a fold or a scan carries round its loop.

Both work on any monoid over a tuple. When the loop's own axis is the one with lanes, they also have
to combine across the lanes; otherwise each lane is a row of its own.
"""

import functools
import math
import operator
from collections.abc import Callable

from lazyexpr.compiler.codegen.hazards import doubtful, is_settled, keeps_in_range
from lazyexpr.compiler.codegen.items import Cell, Item, choose, combine, each, identity, registers, shuffled
from lazyexpr.compiler.ir import kernel as ir
from lazyexpr.compiler.maths.primitives import patched
from lazyexpr.compiler.ssa import Builder, Value, select
from lazyexpr.dtypes import BOOL, I32

_LANES_IN_A_TURN = 4


class Accumulator:
    """A fold. A long float sum is taken in short blocks, which are then added up without error."""

    def __init__(
        self, builder: Builder, monoid: ir.Monoid, width: int, across_lanes: bool, long: bool
    ) -> None:
        self.monoid, self.dtypes = monoid, monoid.dtypes
        self.across_lanes = self.needs_mask = across_lanes
        self.in_blocks = long and monoid.is_float_sum
        self._identity = identity(builder, monoid, width)
        self._width = width
        self._in_order = across_lanes and not monoid.commutes
        self._running = Cell(identity(builder, monoid, 1) if self._in_order else self._identity)
        self._sums = [Cell(self._identity) for _ in ("total", "error") if self.in_blocks]
        self.cells = self._sums or [self._running]  # all that lasts from one block to the next

    def add(self, item: Item, mask: Value | None) -> None:
        running = self._running.get()
        if self._in_order:
            item = each(lambda value: value.spread(self._width), item)
            item = self._reduce_group(item if mask is None else choose(mask, item, self._identity))
            self._running.set(combine(self.monoid, running, item))
        else:
            # A maximum looks for NaN in its left operand, which then need not wait for the last step.
            combined = combine(self.monoid, *((item, running) if self.across_lanes else (running, item)))
            self._running.set(combined if mask is None else choose(mask, combined, running))

    def end_block(self) -> None:
        if self.in_blocks:
            total, error = self._sums
            before, block = total.get(), self._running.get()
            total.set(each(operator.add, before, block))
            error.set(
                each(lambda e, a, b, s: e + _rounding_error(a, b, s), error.get(), before, block, total.get())
            )
            self._running.set(self._identity)

    def result(self) -> Item:
        item = self._running.get()
        if self.in_blocks:
            total, error = (cell.get() for cell in self._sums)
            item = each(lambda t, e: select(abs(e) < math.inf, t + e, t), total, error)
        if self._in_order:
            return item
        if self.across_lanes and self.monoid.is_float_sum:
            return each(_sum_of_lanes, item)
        return self._reduce_group(item)

    def _reduce_group(self, item: Item) -> Item:
        if not self.across_lanes:
            return item
        return _halved(item, functools.partial(combine, self.monoid), in_order=not self.monoid.commutes)


def _halved(item: Item, join: Callable[[Item, Item], Item], in_order: bool = False) -> Item:
    """The lanes joined into one. Halves are the cheaper shuffle, but only neighbours keep the order."""
    while (width := next(registers(item)).lanes) > 1:
        left = range(0, width, 2) if in_order else range(width // 2)
        right = range(1, width, 2) if in_order else range(width // 2, width)
        item = join(shuffled(item, left), shuffled(item, right))
    return item


def fold_lanes(join: Callable[[Value, Value], Value], vector: Value) -> Value:
    return next(registers(_halved([vector], functools.partial(each, join))))


def _sum_of_lanes(vector: Value) -> Value:
    """Large terms that cancel their neighbours may overflow when paired otherwise, but not once scaled."""
    total, count = fold_lanes(operator.add, vector), vector.lanes
    return patched(
        [total], ~(abs(total) < math.inf), lambda: [fold_lanes(operator.add, vector / count) * count]
    )[0]


def _rounding_error(a: Value, b: Value, total: Value) -> Value:
    """Knuth's two-sum: exactly what `total = a + b` lost."""
    from_b = total - a
    return (a - (total - from_b)) + (b - from_b)


class Scanner:
    """A scan, whose running value is the same in every lane when it runs across them."""

    def __init__(self, scan: ir.Scan, start: Item, width: int, across_lanes: bool) -> None:
        self.scan = scan
        self.monoid, self.dtypes = scan.monoid, scan.monoid.dtypes
        self.across_lanes = self.needs_mask = across_lanes
        self.running = Cell(each(lambda value: value.spread(width), start))
        self.cells = [self.running]
        self._builder = next(registers(start)).builder

    def advance(self, item: Item, mask: Value | None) -> Item:
        before, width = self.running.get(), self.running.width
        if not self.across_lanes:
            after = combine(self.monoid, before, item)
            self.running.set(after)
            return before if self.scan.exclusive else after

        item = each(lambda value: value.spread(width), item)
        if mask is not None:
            item = choose(mask, item, identity(self._builder, self.monoid, width))
        result = Cell(item)
        if self.scan.ordered:
            self._in_order(before, item, result)
        else:
            partials = self._prefixes(item)
            own = partials[-1] if partials else item
            result.set(combine(self.monoid, before, own))
            # Equal to the result's last lane, but this way no shuffle is on the loop's critical path.
            self.running.set(combine(self.monoid, before, shuffled(own, [width - 1] * width)))
            if self.monoid.hazard is not ir.Hazard.NONE:
                with self._builder.when(
                    doubtful(self.monoid, before, partials, result.get()).any(), rare=True
                ):
                    self._in_order(before, item, result)
        if not self.scan.exclusive:
            return result.get()
        order = [0, *range(width, 2 * width - 1)]
        return each(lambda first, rest: first.shuffle(order, rest), before, result.get())

    def _prefixes(self, item: Item) -> list[Item]:
        """Sklansky's scan, step by step: each upper half of a block takes in the end of its lower half."""
        steps, lanes = [], range(self.running.width)
        for span in (1 << level for level in range(self.running.width.bit_length() - 1)):
            lower_end = shuffled(item, [lane // (2 * span) * 2 * span + span - 1 for lane in lanes])
            is_upper = self._builder.vector([bool(lane & span) for lane in lanes], BOOL)
            item = choose(is_upper, combine(self.monoid, lower_end, item), item)
            steps.append(item)
        return steps

    def _in_order(self, before: Item, item: Item, result: Cell) -> None:
        running = Cell(shuffled(before, [0]))

        def step(lane: int) -> None:
            running.set(combine(self.monoid, running.get(), shuffled(result.get(), [lane])))
            result.set(each(lambda vector, value: vector.with_lane(lane, value), result.get(), running.get()))

        result.set(item)
        if self.scan.ordered:
            for lane in range(result.width):
                step(lane)
        else:
            _lane_after_lane(result, step)
        self.running.set(running.get())

    def last(self) -> Item:
        return shuffled(self.running.get(), [0]) if self.across_lanes else self.running.get()


def _lane_after_lane(vectors: Cell, step: Callable[[int], None]) -> None:
    """A short loop. The lanes go round, since one that is chosen at run time would go through the stack."""
    builder, width = next(registers(vectors.get())).builder, vectors.width
    steps = min(width, _LANES_IN_A_TURN)
    with builder.count(builder.constant(0, I32), width, steps):
        for lane in range(steps):
            step(lane)
        vectors.set(shuffled(vectors.get(), [(lane + steps) % width for lane in range(width)]))


class ProductScanner(Scanner):
    """A product across lanes of which only the end is wanted, so bounds stand in for a group's prefixes."""

    def __init__(self, scan: ir.Scan, start: Item, width: int) -> None:
        super().__init__(scan, start, 1, across_lanes=True)
        self._width = width

    def advance(self, item: Item, mask: Value | None) -> Item:
        before, builder = self.running.get(), self._builder
        item = each(lambda value: value.spread(self._width), item)
        if mask is not None:
            item = choose(mask, item, identity(builder, self.monoid, self._width))
        growth = fold_lanes(operator.mul, functools.reduce(operator.add, map(abs, registers(item))).max(1))
        total = _halved(item, functools.partial(combine, self.monoid))
        self.running.set(combine(self.monoid, before, total))
        with (
            builder.when(~keeps_in_range(before, total, growth), rare=True),
            builder.when(~is_settled(before, self.running.get())),
        ):
            self.running.set(before)
            # Even the identity would give a complex infinity a NaN part.
            factors = Cell(item if mask is None else [*item, mask.to(I32)])

            def step(lane: int) -> None:
                product, (factor, *exists) = self.running.get(), shuffled(factors.get(), [lane])
                after = combine(self.monoid, product, [factor])
                self.running.set(choose(next(registers(exists)).ne(0), after, product) if exists else after)

            _lane_after_lane(factors, step)
        return self.running.get()
