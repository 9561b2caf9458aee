"""Index maps: which element of a node is wanted, as a function of the loops' positions.

No hash here depends on a size, so that sizes may be `symbols`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from lazyexpr.compiler.plan.steps import BareLayout
from lazyexpr.expression.layout import Layout, Shape


class Axis(NamedTuple):
    """One loop of a nest. It is known by where it stands, so equal loops are one loop."""

    outer: frozenset[Axis]  # the axes of the loops around the nest
    extents: Shape  # of the whole nest, in the order that memory prefers
    place: int

    @property
    def extent(self) -> int:
        return self.extents[self.place]

    @property
    def nest(self) -> Axis:
        """Its first loop stands for the nest."""
        return Axis(self.outer, self.extents, 0)

    def __hash__(self) -> int:
        return hash((self.outer, len(self.extents), self.place))


class Quotient(NamedTuple):
    """Floor division of an index that is never negative."""

    dividend: Affine
    divisor: int

    def __hash__(self) -> int:
        return hash((self.dividend,))


class Clamp(NamedTuple):
    """An index brought into the range from zero to just below `limit`."""

    value: Affine
    limit: int
    is_clamp: bool = True  # keeps it from equalling a quotient

    def __hash__(self) -> int:
        return hash((self.value, self.is_clamp))


class Lookup(NamedTuple):
    """An index that the data supplies: an element of entry `position`, which is below `limit`."""

    position: int
    at: Index
    limit: int
    is_lookup: bool = True  # tuples compare by content, and this keeps a lookup from equalling an axis

    def __hash__(self) -> int:
        return hash((self.position, self.at))


class Span(NamedTuple):
    """Like a range, which takes no symbols."""

    start: int
    stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start


class Affine:
    """A constant plus whole multiples of atoms: axes, quotients, clamps and lookups."""

    __slots__ = ("_hash", "atoms", "axes", "constant", "steps")

    def __init__(self, constant: int = 0, steps: Mapping[Any, int] | None = None) -> None:
        self.constant = constant
        self.steps = steps or {}  # none of them zero
        self.atoms = self.axes = frozenset(self.steps)  # with those inside other atoms
        self._hash = hash(self.atoms)
        for atom in self.steps:
            if type(atom) in (Quotient, Clamp, Lookup):
                self.atoms |= atoms(atom.at if type(atom) is Lookup else atom[:1])
                self.axes = frozenset(each for each in self.atoms if type(each) is Axis)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Affine) and self.constant == other.constant and self.steps == other.steps

    def step(self, atom: Any) -> int:
        return self.steps.get(atom, 0)


Index = tuple[Affine, ...]
ZERO = Affine()
_NOTHING: frozenset[Any] = frozenset()


def along(atom: Any, step: int = 1, constant: int = 0) -> Affine:
    return Affine(constant, {atom: step})


def weighted_sum(parts: Iterable[tuple[Affine, int]], constant: int = 0) -> Affine:
    steps: dict[Any, int] = {}
    for affine, weight in parts:
        constant += affine.constant * weight
        for atom, step in affine.steps.items():
            steps[atom] = steps.get(atom, 0) + step * weight
    return Affine(constant, {atom: step for atom, step in steps.items() if step})


def byte_offset(layout: Layout, index: Index, start: int = 0) -> Affine:
    return weighted_sum(zip(index, layout.strides, strict=True), start)


def broadcast_index(index: Index, shape: Shape) -> Index:
    """Where an operand of `shape` is read for the result's element at `index`."""
    trailing = index[len(index) - len(shape) :]
    if 1 not in shape:
        return trailing
    return tuple(ZERO if extent == 1 else part for extent, part in zip(shape, trailing, strict=True))


def looked_up(
    index: Index, shape: Shape, axes: Iterable[int], positions: Iterable[tuple[int, Index]]
) -> Index:
    """Where a gather from `shape` reads, or a scatter to it writes, for the element at `index`."""
    place = list(broadcast_index((ZERO,) * len(shape) + index, shape))
    for axis, (position, at) in zip(axes, positions, strict=True):
        place[axis] = along(Lookup(position, at, shape[axis])) if shape[axis] > 1 else ZERO
    return tuple(place)


def shifted(index: Index, axis: int, distance: int) -> Index:
    return (*index[:axis], weighted_sum([(index[axis], 1)], distance), *index[axis + 1 :])


def clamped(index: Index, axis: int, extent: int) -> Index:
    """The nearest index that lies within `extent` along `axis`."""
    low, high = bounds(index[axis])
    if low >= 0 and high < extent:
        return index
    return (*index[:axis], along(Clamp(index[axis], extent)) if extent > 1 else ZERO, *index[axis + 1 :])


def element_at(layout: Layout, offset: Affine) -> Index:
    """The index of the element that lies `offset` bytes into a dense layout."""
    index = [ZERO] * layout.ndim
    for axis in sorted(range(layout.ndim), key=lambda axis: -layout.strides[axis]):
        if layout.shape[axis] > 1:
            stride = layout.strides[axis]
            index[axis] = _floor_divide(offset, stride)
            offset = weighted_sum([(offset, 1), (index[axis], -stride)])
    return tuple(index)


def unravelled(loop: Axis, shape: Shape) -> Index:
    """The index that one loop reaches as it walks all of `shape` in C order."""
    return (along(loop),) if len(shape) == 1 else element_at(BareLayout.dense(shape), along(loop))


def _floor_divide(affine: Affine, divisor: int) -> Affine:
    """Slices, transposes and reshapes that split an axis divide evenly; the rest leave a quotient.

    Remainders are written as `x - divisor * quotient`, so the quotient cancels again wherever the
    two parts meet in the address of contiguous memory.
    """
    whole = {atom: abs(step) // divisor * (1 if step > 0 else -1) for atom, step in affine.steps.items()}
    quotient = Affine(0, {atom: step for atom, step in whole.items() if step})
    rest = weighted_sum([(affine, 1), (quotient, -divisor)])
    low, high = bounds(rest)
    parts = [(quotient, 1)]
    if low // divisor != high // divisor:
        dividend = Affine(rest.constant - low // divisor * divisor, rest.steps)
        parts.append((along(Quotient(dividend, divisor)), 1))
    return weighted_sum(parts, low // divisor)


def bounds(affine: Affine) -> tuple[int, int]:
    """An interval that holds every value; not always the tightest one."""
    low = high = affine.constant
    for atom, step in affine.steps.items():
        if isinstance(atom, Quotient):
            largest = bounds(atom.dividend)[1] // atom.divisor
        else:
            largest = (atom.extent if isinstance(atom, Axis) else atom.limit) - 1
        low, high = (low + step * largest, high) if step < 0 else (low, high + step * largest)
    return low, high


def atoms(index: Iterable[Affine]) -> frozenset[Any]:
    """Every atom in `index`, with those inside other atoms."""
    return _NOTHING.union(*[affine.atoms for affine in index])


def axes_of(index: Iterable[Affine]) -> frozenset[Axis]:
    return _NOTHING.union(*[affine.axes for affine in index])


def sole_axis(affine: Affine) -> Axis | None:
    """The axis that `affine` follows, if it depends on that and nothing else."""
    if len(affine.steps) != 1:
        return None
    (atom,) = affine.steps
    return atom if isinstance(atom, Axis) else None


def covers_once(index: Index, shape: Shape) -> bool:
    """Whether the loops visit every element of `shape` exactly once, each axis on its own loop."""
    long = [(part, extent) for part, extent in zip(index, shape, strict=True) if extent > 1]
    axes = [sole_axis(part) for part, _ in long]
    whole = all(axis and axis.extent == extent for axis, (_, extent) in zip(axes, long, strict=True))
    return whole and len(set(axes)) == len(axes)


def by_stride(layout: Layout, axes: Iterable[int]) -> list[int]:
    """Those of `axes` that need a loop, from the slowest in memory to the fastest."""
    return sorted((a for a in axes if layout.shape[a] > 1), key=lambda axis: -abs(layout.strides[axis]))


def new_nest(outer: frozenset[Axis], extents: Shape) -> list[Axis]:
    return [Axis(outer, extents, place) for place in range(len(extents))]


def whole_index(layout: Layout) -> Index:
    """A nest of loops over all of `layout`, in the order of its memory."""
    return nested_index(layout.shape, by_stride(layout, range(layout.ndim)))


def nested_index(shape: Shape, order: Sequence[int]) -> Index:
    """A nest of loops over the axes in `order`, outermost first."""
    loops = dict(zip(order, new_nest(frozenset(), tuple(shape[a] for a in order)), strict=True))
    return tuple(along(loops[axis]) if axis in loops else ZERO for axis in range(len(shape)))
