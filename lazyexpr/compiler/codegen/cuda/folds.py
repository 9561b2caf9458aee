"""Folds and scans whose loop is dealt out among a team of threads.

When the loop also has the lanes, a step's positions go in this order: by squad, by run of lanes, by
thread within the squad, by lane within the run. Otherwise each lane is a row of its own.
"""

import functools
import itertools

from lazyexpr.compiler.codegen.cuda.teams import Team
from lazyexpr.compiler.codegen.folds import Accumulator, Scanner
from lazyexpr.compiler.codegen.hazards import doubtful
from lazyexpr.compiler.codegen.items import (
    Cell,
    Item,
    choose,
    combine,
    each,
    identity,
    join_lanes,
    shuffled,
    split_lanes,
)
from lazyexpr.compiler.ir import kernel as ir
from lazyexpr.compiler.ssa import Value


class _Step:
    """How one step's item is spread over lanes and threads."""

    def __init__(self, monoid: ir.Monoid, team: Team, width: int, run: int | None) -> None:
        """`run` is None if each lane is a row."""
        self.monoid, self.team, self.width = monoid, team, width
        self.is_one_row = run is not None
        self.run = 1 if run is None else run if team.squad > 1 else width
        self.runs = width // self.run
        self.combine = functools.partial(combine, monoid)

    def identity(self, width: int) -> Item:
        return identity(self.team.turn.builder, self.monoid, width)

    def masked(self, item: Item, mask: Value | None) -> Item:
        item = each(lambda value: value.spread(self.width), item)
        return item if mask is None else choose(mask, item, self.identity(self.width))

    def places(self, item: Item) -> list[Item]:
        """For each place in a run, an item with a lane for each run."""
        return [shuffled(item, range(place, self.width, self.run)) for place in range(self.run)]

    def from_places(self, places: list[Item]) -> Item:
        return join_lanes([shuffled(place, [run]) for run in range(self.runs) for place in places])

    def pairwise(self, items: list[Item]) -> Item:
        if len(items) == 1:
            return items[0]
        return self.combine(self.pairwise(items[: len(items) // 2]), self.pairwise(items[len(items) // 2 :]))


class TeamAccumulator(Accumulator):
    """A thread folds its lanes at each step, so that it has only one running value."""

    def __init__(self, monoid: ir.Monoid, team: Team, width: int, run: int | None, long: bool) -> None:
        self._step = step = _Step(monoid, team, width, run)
        super().__init__(team.turn.builder, monoid, 1 if step.is_one_row else width, False, long)
        self.needs_mask = True

    def add(self, item: Item, mask: Value | None) -> None:
        step = self._step
        item = step.masked(item, mask)
        if not self.monoid.commutes:
            item = step.team.reduce_squad(step.pairwise(step.places(item)), step.combine)
        if step.is_one_row:
            item = step.pairwise(split_lanes(item))
        super().add(item if self.monoid.commutes else step.team.reduce_squads(item, step.combine), None)

    def result(self) -> Item:
        item = super().result()
        return self._step.team.reduce(item, self._step.combine) if self.monoid.commutes else item


class TeamScanner(Scanner):
    """Only what precedes each run is regrouped. From there a thread scans the run from left to right."""

    def __init__(self, scan: ir.Scan, start: Item, team: Team, width: int, run: int | None) -> None:
        assert not scan.ordered
        self._step = step = _Step(scan.monoid, team, width, run)
        super().__init__(scan, start, 1 if step.is_one_row else width, False)
        self.needs_mask = True

    def advance(self, item: Item, mask: Value | None) -> Item:
        step, before = self._step, self.running.get()
        places = step.places(step.masked(item, mask))
        regrouped, partials = self._regrouped_starts(before, places)
        starts = Cell(regrouped)
        if self.monoid.hazard is not ir.Hazard.NONE:
            trial = list(itertools.accumulate(places, step.combine, initial=regrouped))
            doubt = doubtful(self.monoid, before, partials + trial, trial[-1])
            doubt |= doubtful(self.monoid, before, [], self.running.get())
            if mask is not None:
                doubt &= mask.spread(step.width).shuffle(range(0, step.width, step.run))
            with self._builder.when(step.team.any(doubt.any()), rare=True):
                starts.set(self._starts_in_order(before, places))
        # Scanning the runs again costs less than the registers to hold the trial would.
        values = list(itertools.accumulate(places, step.combine, initial=starts.get()))
        return step.from_places(values[:-1] if self.scan.exclusive else values[1:])

    def _regrouped_starts(self, before: Item, places: list[Item]) -> tuple[Item, list[Item]]:
        """The fold of all that precedes each run, and the partial results met on the way."""
        step, team, partials = self._step, self._step.team, []

        def noted(left: Item, right: Item) -> Item:
            partials.append(step.combine(left, right))
            return partials[-1]

        earlier, total = team.scan_squad(functools.reduce(noted, places), noted, step.identity(step.runs))
        if step.is_one_row:
            *earlier_runs, total = itertools.accumulate(split_lanes(total), noted)
            earlier = (
                noted(join_lanes([step.identity(1), *earlier_runs]), earlier) if earlier_runs else earlier
            )
        earlier_squads, total = team.scan_squads(total, noted, step.identity(self.running.width))
        self.running.set(step.combine(before, total))
        return step.combine(noted(before, earlier_squads), earlier), partials

    def _starts_in_order(self, before: Item, places: list[Item]) -> Item:
        """All squads go through the motions each time, and the one whose turn it is keeps the outcome.

        Unrolled, these rarely run loops would set the whole kernel's number of registers.
        """
        step, team, builder = self._step, self._step.team, self._builder
        runs = list(zip(*map(split_lanes, places), strict=True)) if step.is_one_row else [tuple(places)]
        running, *starts = (Cell(before) for _ in range(1 + len(runs)))
        with builder.count(team.turn.like(0), team.size, team.squad, rolled=True) as leader:
            for run, start in zip(runs, starts, strict=True):
                with builder.count(team.turn.like(0), team.squad, rolled=True) as member:
                    start.set(choose(team.turn.eq(leader + member), running.get(), start.get()))
                    running.set(
                        team.pick_in_squad(functools.reduce(step.combine, run, running.get()), member)
                    )
            running.set(team.pick(running.get(), leader))
        self.running.set(running.get())
        return join_lanes([start.get() for start in starts])
