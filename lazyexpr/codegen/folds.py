"""The state that a fold or a scan carries round its loop.

Both work on any monoid over a tuple. When the loop's own axis is the one with lanes, they also have
to combine across the lanes; otherwise each lane is a row of its own.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from lazyexpr.codegen import storage
from lazyexpr.codegen.target import Item as Item
from lazyexpr.codegen.target import Target
from lazyexpr.dtypes import BOOL, I32, DType
from lazyexpr.ir import kernel as ir
from lazyexpr.maths.elements import from_parts, parts
from lazyexpr.operators import apply
from lazyexpr.ssa import Builder, Value, Variable, select


def each(function: Callable[..., Value], *items: Item) -> Item:
    """Apply `function` to the corresponding registers of some items."""
    return [from_parts(*map(function, *map(parts, elements))) for elements in zip(*items, strict=True)]


def registers(item: Item) -> Iterator[Value]:
    return (part for element in item for part in parts(element))


def shuffled(item: Item, order: Sequence[int]) -> Item:
    return each(lambda value: value.shuffle(order), item)


def joined(values: Sequence[Value]) -> Value:
    """A vector of these single values."""
    vector = values[0].spread(len(values))
    for lane, value in enumerate(values[1:], 1):
        vector = vector.with_lane(lane, value)
    return vector


def split_lanes(item: Item) -> list[Item]:
    return [shuffled(item, [lane]) for lane in range(next(registers(item)).lanes)]


def join_lanes(items: Sequence[Item]) -> Item:
    return each(lambda *values: joined(values), *items)


def identity(builder: Builder, monoid: ir.Monoid, lanes: int) -> Item:
    pairs = zip(monoid.identity, monoid.dtypes, strict=True)
    return [storage.constant(builder, value, dtype, lanes) for value, dtype in pairs]


def combine(monoid: ir.Monoid, left: Item, right: Item) -> Item:
    some = list(registers([*left, *right]))
    values, dtypes = dict(enumerate([*left, *right])), dict(enumerate(monoid.dtypes * 2))
    for step in monoid.combine:
        dtypes[step.name] = step.dtype
        if isinstance(step, ir.Constant):
            values[step.name] = storage.constant(some[0].builder, step.value, step.dtype)
        else:
            operands = [values[name] for name in step.operands]
            values[step.name] = apply(
                step.operator, operands, [dtypes[name] for name in step.operands], step.dtype
            )
    lanes = max(value.lanes for value in some)
    return each(lambda value: value.spread(lanes), [values[name] for name in monoid.results])


def is_tiny(item: Item) -> Value:
    """Whether every part is subnormal or zero."""
    return functools.reduce(operator.and_, (abs(p) < float(np.finfo(p.dtype).tiny) for p in registers(item)))


def choose(condition: Value, yes: Item, no: Item) -> Item:
    return each(functools.partial(select, condition), yes, no)


def doubtful(monoid: ir.Monoid, before: Item, partials: Sequence[Item], result: Item) -> Value:
    """The lanes where regrouping into `partials` may have left the range that left-to-right order keeps."""
    start, end = before[-1], result[-1]
    either = functools.partial(functools.reduce, operator.or_)
    doubt = either(~(abs(part) < math.inf) for part in parts(end))
    if monoid.hazard is ir.Hazard.RANGE:
        vanished = either(map(is_tiny, (*partials, result)))
        doubt |= vanished & either(part.ne(0) for part in parts(start))
    is_lost = functools.reduce(operator.and_, (part.is_nan() for part in parts(start)))
    return select(is_lost, False, doubt)


class Cell:
    """A variable that holds an item."""

    def __init__(self, dtypes: Sequence[DType], initial: Item) -> None:
        self.dtypes = dtypes
        self.width = next(registers(initial)).lanes
        self._variables = [[Variable(part) for part in parts(element)] for element in initial]

    def get(self) -> Item:
        return [from_parts(*(variable.get() for variable in element)) for element in self._variables]

    def set(self, item: Item) -> None:
        for variables, element in zip(self._variables, item, strict=True):
            for variable, part in zip(variables, parts(element), strict=True):
                variable.set(part)

    @property
    def nbytes(self) -> int:
        return sum(storage.spill_type(dtype).itemsize for dtype in self.dtypes) * self.width

    def save(self, target: Target, pointer: Value) -> None:
        for (place, dtype), element in zip(self._places(pointer), self.get(), strict=True):
            storage.spill(target, place, dtype, element, self.width)

    def restore(self, target: Target, pointer: Value) -> None:
        self.set([storage.fill(target, place, dtype, self.width) for place, dtype in self._places(pointer)])

    def _places(self, pointer: Value) -> Iterator[tuple[Value, DType]]:
        offset = 0
        for dtype in self.dtypes:
            yield pointer.offset(offset), dtype
            offset += storage.spill_type(dtype).itemsize * self.width


class Accumulator:
    """A fold. A long float sum is taken in short blocks, which are then added up without error."""

    def __init__(
        self, builder: Builder, monoid: ir.Monoid, width: int, across_lanes: bool, long: bool
    ) -> None:
        self.monoid = monoid
        self.across_lanes = self.needs_mask = across_lanes
        self.in_blocks = long and monoid.is_float_sum
        self._identity = identity(builder, monoid, width)
        self._width = width
        self._in_order = across_lanes and not monoid.commutes
        self._running = Cell(
            monoid.dtypes, identity(builder, monoid, 1) if self._in_order else self._identity
        )
        self._sums = [Cell(monoid.dtypes, self._identity) for _ in ("total", "error") if self.in_blocks]
        self.cells = self._sums or [self._running]  # all that lasts from one block to the next

    def add(self, item: Item, mask: Value | None) -> None:
        running = self._running.get()
        if self._in_order:
            item = each(lambda value: value.spread(self._width), item)
            item = self._reduce_group(item if mask is None else choose(mask, item, self._identity))
            self._running.set(combine(self.monoid, running, item))
        else:
            combined = combine(self.monoid, running, item)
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
        return item if self._in_order else self._reduce_group(item)

    def _reduce_group(self, item: Item) -> Item:
        while self.across_lanes and (width := next(registers(item)).lanes) > 1:
            # Halves are the cheaper shuffle, but only neighbours keep the order.
            picks = (range(width // 2), range(width // 2, width))
            picks = picks if self.monoid.commutes else (range(0, width, 2), range(1, width, 2))
            item = combine(self.monoid, *(shuffled(item, pick) for pick in picks))
        return item


def _rounding_error(a: Value, b: Value, total: Value) -> Value:
    """Knuth's two-sum: exactly what `total = a + b` lost."""
    from_b = total - a
    return (a - (total - from_b)) + (b - from_b)


class Scanner:
    """A scan, whose running value is the same in every lane when it runs across them."""

    def __init__(self, scan: ir.Scan, start: Item, width: int, across_lanes: bool) -> None:
        self.scan = scan
        self.monoid = scan.monoid
        self.across_lanes = self.needs_mask = across_lanes
        self.running = Cell(scan.monoid.dtypes, each(lambda value: value.spread(width), start))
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
        result = Cell(self.monoid.dtypes, item)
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
        running = Cell(self.monoid.dtypes, shuffled(before, [0]))
        with self._builder.count(self._builder.constant(0, I32), result.width) as lane:
            running.set(combine(self.monoid, running.get(), each(lambda value: value.lane(lane), item)))
            result.set(each(lambda vector, value: vector.with_lane(lane, value), result.get(), running.get()))
        self.running.set(running.get())

    def last(self) -> Item:
        return shuffled(self.running.get(), [0]) if self.across_lanes else self.running.get()


class Records(NamedTuple):
    """Where a task leaves its messages for a carry, and how far apart those of neighbouring tiles are."""

    own: Value
    spacing: Value
    tile_number: Value


class Handoff(Protocol):
    """Gives each tile of a split scan the total of the earlier ones, always grouped in the same way."""

    def exchange(self, totals: Item, floor: Item, mask: Value | None) -> Item: ...

    def settle(self, total: Item) -> None:
        """`total` is the last value of the tile's scan."""
