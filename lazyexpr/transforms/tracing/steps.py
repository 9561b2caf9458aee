"""A call as programs in order, with each piece of memory named by where it came from.

A *source* is an array that the call was given or, numbered after those, memory that the function made.
Arrays that share memory all go by the source of the first.
"""

import enum
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lazyexpr.callers import Origin, Site
from lazyexpr.dtypes import DType
from lazyexpr.engine.overlap import layouts_meet
from lazyexpr.expression.layout import Layout
from lazyexpr.expression.node import Node
from lazyexpr.expression.program import Capture, Program
from lazyexpr.transforms.tracing.fallbacks import Fallback


class Region(NamedTuple):
    source: int
    offset: int  # of the first element
    layout: Layout

    @property
    def is_solid(self) -> bool:
        """Whether it holds every byte from its lowest to its highest, once."""
        layout = self.layout
        return layout.nbytes == layout.high - layout.low and not layout.overlaps_itself

    def meets(self, other: "Region") -> bool:
        if self.source != other.source or not (self.layout.size and other.layout.size):
            return False
        return layouts_meet(self.layout, other.layout, other.offset - self.offset)

    def covers(self, other: "Region") -> bool:
        """True only if it certainly holds all of the other."""
        if self.source != other.source:
            return False
        distance, own, theirs = other.offset - self.offset, self.layout, other.layout
        is_within = own.low <= distance + theirs.low and distance + theirs.high <= own.high
        return self == other or (is_within and self.is_solid)


@dataclass(frozen=True, slots=True)
class Number:
    """One of the call's `Formulas`."""

    place: int
    dtype: DType | None  # None if the function returns it


Slot = bytes | Region | Number


class Role(enum.Enum):
    PLAIN = enum.auto()  # it stores as if all its values were computed first
    CHECK = enum.auto()  # it may raise an error in the data. As recorded, it only computes its last entry
    ALONE = enum.auto()  # it depends on the order of its own stores, as a scatter in place does
    FALLBACK = enum.auto()  # NumPy fills its targets from its leaves, and may raise an error in the data
    CLEAR = enum.auto()  # it fills a solid region of the host with zeros, which takes no kernel


class Step(NamedTuple):
    program: Program
    leaves: tuple[Slot, ...]
    targets: tuple[Region, ...]  # of the program's stores
    role: Role
    thread_count: int
    origins: tuple[Origin | None, ...]  # of the entries, for `explain`
    site: Site = ()
    fallback: Fallback | None = None

    @property
    def may_fail(self) -> bool:
        return self.role is Role.CHECK or self.role is Role.FALLBACK

    @classmethod
    def of(
        cls,
        capture: Capture,
        values: Sequence[Node],
        slots: Iterable[Slot],
        targets: Sequence[Region],
        role: Role,
        thread_count: int,
    ) -> "Step":
        """With a slot for each of the capture's leaves, and a target for each of the values."""
        stores = tuple(
            (capture.positions[x], region.layout) for x, region in zip(values, targets, strict=True)
        )
        known = {position: node.origin for node, position in capture.positions.items() if node.origin}
        origins = tuple(map(known.get, range(len(capture.entries))))
        return cls(
            Program(capture.entries, stores), tuple(slots), tuple(targets), role, thread_count, origins
        )

    def reads(self) -> Iterator[Region]:
        return (leaf for leaf in self.leaves if type(leaf) is Region)
