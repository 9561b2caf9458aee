"""What a device decides about a nest: its lanes, its tiles and whether one long row is split."""

import math
from dataclasses import dataclass, field
from typing import Protocol

from lazyexpr.compiler.ir.kernel import Block, Mode, Steps, Threads
from lazyexpr.compiler.plan import lanes
from lazyexpr.compiler.plan.split import Allocate
from lazyexpr.compiler.plan.symbols import least, plural, text
from lazyexpr.compiler.plan.terms import ROOT, LoopTree, Nest, Term


@dataclass
class Schedule:
    nest: Nest
    tree: LoopTree
    lanes: int
    modes: dict[int, Mode]
    scratch_bytes: int  # for values kept between sweeps
    tiles: dict[int, int] = field(default_factory=dict)  # in the order of the grid
    split: int | None = None
    staged: list[Term] = field(default_factory=list)
    interleaved: set[Term] = field(default_factory=set)  # accesses of short rows that lie together
    streamed: set[int] = field(default_factory=set)  # buffers that are too large for the cache
    threads: dict[int, Threads] = field(default_factory=dict)  # within a GPU's block

    @property
    def tasks(self) -> int:
        return math.prod(-(-self.nest.extents[axis] // tile) for axis, tile in self.tiles.items())

    @property
    def block_threads(self) -> int:
        return max((threads.count * threads.stride for threads in self.threads.values()), default=1)

    def threads_of(self, axis: int) -> Threads:
        return self.threads.get(axis, Threads())

    def group(self, axis: int) -> int:
        """How many positions one step of a loop covers."""
        return self.threads_of(axis).count * (self.lanes if axis in self.modes else 1)

    def steps(self, axis: int) -> Steps:
        """A kernel that may count on a single step serves only the extents that allow it."""
        return Steps.ANY

    def positions(self, axis: int) -> int:
        """How many positions of an axis a task has room for: a ragged tail counts as a whole group."""
        extent = self.nest.extents[axis]
        return round_up(least(extent, self.tiles.get(axis, extent)), self.group(axis))

    def lane_axis_around(self, term: Term) -> int | None:
        return next((axis for axis in self.tree.paths[term.home] if axis in self.modes), None)

    def is_gathered(self, term: Term, axis: int) -> bool:
        """Whether memory serves this term one element at a time, with lanes along `axis`."""
        return lanes.is_scattered(term, axis)

    def is_transposed_in_passing(self, term: Term) -> bool:
        axis = self.lane_axis_around(term)
        if axis is None or self.modes[axis] is not Mode.LANES or self.threads:
            return False
        return lanes.is_transposed_in_passing(self.tree, term, axis)

    def scratch_span(self, axis: int, step: int, is_staged: bool) -> int:
        """The scratch memory for `step` bytes at each position of an axis."""
        # The extra line keeps rows out of each other's cache sets.
        return round_up(self.positions(axis) * step, 64) + 64

    def block(self, scratch_used: int) -> Block | None:
        return None

    def description(self) -> str:
        loops, extents = [], []
        for axis in sorted(set(self.tree.paths) - {ROOT}):
            role = "split sweep" if axis == self.split else "rows" if axis in self.tiles else "sweep"
            mode = {Mode.LANES: f" in {self.lanes} lanes", Mode.STRIP: f" in strips, {self.lanes} lanes"}
            lanes_note = mode.get(self.modes.get(axis, Mode.SERIAL), "") * (self.lanes > 1)
            count = self.threads_of(axis).count
            threads_note = f" over {count} threads" * (count > 1)
            loops.append(f"{role} of {{}}{lanes_note}{threads_note}")
            extents.append(self.nest.extents[axis])
        notes = []
        gathers = {
            term
            for axis in self.modes
            for term in self.tree.within(axis)
            if self.is_gathered(term, axis) and term not in self.staged and term not in self.interleaved
        }
        passing = {term for term in gathers if self.is_transposed_in_passing(term)}
        for count, what in (
            (len(self.staged), "transposed in tiles"),
            (len(self.interleaved), "in whole registers, shuffled"),
            (len(passing), "transposed in passing"),
            (len(gathers - passing), "gathered lane by lane"),
        ):
            if count:
                notes.append(f"{plural('operand', count)} {what}")
        form = "; ".join([", ".join(loops) or "one element", "{}", *notes])
        return text(form, *extents, plural("task", self.tasks))


class Hardware(Protocol):
    """All that the planner knows about a device."""

    def __hash__(self) -> int: ...

    def schedule(self, nest: Nest, allocate: Allocate) -> list[Schedule]:
        """One schedule, followed by those that finish its split folds."""


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
