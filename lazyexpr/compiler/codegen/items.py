"""An *item* is one member of a monoid in registers: an element for each of its components."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence

from lazyexpr.compiler.codegen import storage
from lazyexpr.compiler.codegen.target import Target
from lazyexpr.compiler.ir import kernel as ir
from lazyexpr.compiler.maths.elements import Element, from_parts, parts
from lazyexpr.compiler.operators import apply
from lazyexpr.compiler.ssa import Builder, Value, Variable, select
from lazyexpr.dtypes import DType

Item = list[Element]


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
    lanes = max(value.lanes for value in some)
    values, dtypes = dict(enumerate([*left, *right])), dict(enumerate(monoid.dtypes * 2))

    def run(steps: Sequence[ir.Apply | ir.Constant], results: Sequence[int]) -> Item:
        for step in steps:
            dtypes[step.name] = step.dtype
            if isinstance(step, ir.Constant):
                values[step.name] = storage.constant(some[0].builder, step.value, step.dtype)
            else:
                operands = [values[name] for name in step.operands]
                values[step.name] = apply(
                    step.operator, operands, [dtypes[name] for name in step.operands], step.dtype
                )
        return each(lambda value: value.spread(lanes), [values[name] for name in results])

    usual = run(monoid.combine, monoid.results)
    if not (patch := monoid.patch):
        return usual
    result, (is_rare,) = Cell(usual), parts(values[patch.condition])
    with is_rare.builder.when(is_rare.any(), rare=True):
        result.set(choose(is_rare, run(patch.steps, patch.results), usual))
    return result.get()


def choose(condition: Value, yes: Item, no: Item) -> Item:
    return each(functools.partial(select, condition), yes, no)


class Cell:
    """A variable that holds an item."""

    def __init__(self, initial: Item) -> None:
        self.width = next(registers(initial)).lanes
        self._variables = [[Variable(part) for part in parts(element)] for element in initial]

    def get(self) -> Item:
        return [from_parts(*(variable.get() for variable in element)) for element in self._variables]

    def set(self, item: Item) -> None:
        for variables, element in zip(self._variables, item, strict=True):
            for variable, part in zip(variables, parts(element), strict=True):
                variable.set(part)


class Spilled:
    """A place in memory for a cell's item."""

    def __init__(self, cell: Cell, dtypes: Sequence[DType]) -> None:
        sizes = [storage.spill_type(dtype).itemsize * cell.width for dtype in dtypes]
        self.nbytes = sum(sizes)
        self._cell = cell
        self._parts = list(zip(itertools.accumulate(sizes, initial=0), dtypes, strict=False))

    def save(self, target: Target, pointer: Value) -> None:
        for (offset, dtype), element in zip(self._parts, self._cell.get(), strict=True):
            storage.spill(target, pointer.offset(offset), dtype, element, self._cell.width)

    def restore(self, target: Target, pointer: Value) -> None:
        width = self._cell.width
        self._cell.set([storage.fill(target, pointer.offset(at), dtype, width) for at, dtype in self._parts])
