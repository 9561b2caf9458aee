"""Where a program's time goes, by the line of its source."""

from __future__ import annotations

import json
import math
import os
import sys
from collections import defaultdict
from collections.abc import Callable
from threading import get_ident
from time import perf_counter
from typing import Any, Self

from lazyexpr import callers
from lazyexpr.callers import Line, Origin
from lazyexpr.compiler.plan.steps import Call, Launch
from lazyexpr.counters import Activity, current_profiler, totals
from lazyexpr.engine.statements import Recipe, Statement
from lazyexpr.expression.program import Program
from lazyexpr.inspection import causes, tables
from lazyexpr.inspection.lines import NEW_PLAN, NOT_REPLAYED, LineProfile, Rows
from lazyexpr.inspection.sampling import Clock, Sampler
from lazyexpr.inspection.source import Source

_MOST_EVENTS = 200_000  # that a trace holds
_RUNS_WITH_ORIGINS = 200  # of a small statement on one line; see `callers.keeps_origins`
_NO_OPTIONS: dict[str, Any] = {}


class Profile:
    """What `profile` has seen. It prints as a table, and is one in a notebook."""

    def __init__(self, home: str) -> None:
        self.seconds = 0.0
        self._listener = _Listener(Rows(home))
        self._sampler: Sampler | None = None

    def __enter__(self) -> Self:
        if self._sampler:
            raise RuntimeError("this profile is running already")
        listener, callers.keeps_origins = self._listener, True
        self._outer = current_profiler.get()
        listener.outer = self._outer if isinstance(self._outer, _Listener) else None
        listener.is_open, self._began = True, perf_counter()
        self._sampler = Sampler(
            listener.rows, listener.clocks[get_ident()], listener.rows.at(sys._getframe())
        )
        current_profiler.set(listener)
        return self

    def __exit__(self, *exception: object) -> None:
        self.seconds += perf_counter() - self._began
        current_profiler.set(self._outer)
        self._listener.is_open = False  # for the tasks that took a copy of the context
        sampler, self._sampler = self._sampler, None
        assert sampler
        sampler.stop()

    @property
    def lines(self) -> list[LineProfile]:
        """A row for each line that took time, the slowest first."""
        rows = [row for row in list(self._listener.rows.by_line.values()) if row.seconds or row.reasons]
        return sorted(rows, key=lambda row: -row.seconds)

    def table(self, rows: int | None = 20) -> str:
        """The slowest lines as text, or all of them for None."""
        return tables.as_text(self.seconds, self.lines, rows)

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        return tables.as_html(self.seconds, self.lines, 20)

    def write_trace(self, path: str | os.PathLike[str]) -> None:
        """Write each launch, plan, compile and fallback in Chrome's trace format, which Perfetto opens."""
        with open(path, "w", encoding="ascii") as file:
            json.dump(tables.as_trace(self._listener.events, self._listener.dropped_events), file)


def profile() -> Profile:
    """A context manager that measures, by source line, what this thread or task does inside it."""
    return Profile(callers.users_line().file)


class _Listener:
    """The `counters.Profiler`. It passes all on to a profile that it lies within."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.outer: _Listener | None = None
        self.is_open = False
        self.clocks: dict[int, Clock] = defaultdict(Clock)
        self.events: list[tables.Event] = []
        self.dropped_events = 0
        # Those that each line has taken in, by the id of their code, which is slow to hash.
        self._origins: dict[LineProfile, dict[tuple[int, int], Origin]] = defaultdict(dict)
        self._programs: dict[tuple[LineProfile, str], Program] = {}  # the last of each line, for each reason
        self._runs: dict[tuple[LineProfile, int], int] = {}  # by line and recipe
        self._steps: set[tuple[LineProfile, int]] = set()  # the same for steps
        self._newest: Recipe | None = None  # until it has run

    def will_run(self, statement: Statement) -> None:
        if self.outer:
            self.outer.will_run(statement)
        if not self.is_open:
            return
        row, recipe = self.rows.at(frame := sys._getframe(1)), statement.recipe
        place = row, id(recipe)
        runs = self._runs[place] = self._runs.get(place, 0) + 1
        callers.keeps_origins = runs < _RUNS_WITH_ORIGINS or recipe.patience == math.inf
        seen = self._origins[row]
        for node in statement.pending:
            if (origin := node.origin) and (key := (id(origin[0]), origin[1])) not in seen:
                seen[key] = origin
                row.took_in |= {Source(*origin[:2]).line} - {Line(row.file, row.number)}
        if reason := "" if statement.writes else causes.why_evaluated(frame):
            row.reasons[f"forced: {reason}"] += 1
        program = recipe.program
        if recipe is self._newest:
            self._newest = None
            if change := causes.difference(self._programs.get((row, reason), program), program):
                row.reasons[NEW_PLAN + change] += 1
        self._programs[row, reason] = program

    def launch(self, step: Launch | Call, run: Callable[..., None], /, *arguments: Any) -> None:
        if self.outer:
            run, arguments = self.outer.launch, (step, run, *arguments)
        if not self.is_open:
            return run(*arguments)
        row = self.rows.at(sys._getframe(1))
        if (row, id(step)) not in self._steps:
            self._steps.add((row, id(step)))
            row.took_in.update(causes.lines_of_fused(sys._getframe(1)))
        row.launches += 1
        row.bytes_moved += step.account.bytes_read + step.account.bytes_written
        if step.kernel.block if isinstance(step, Launch) else step.arrays[0][2].device != "cpu":
            run, arguments = _run_and_wait, (run, *arguments)
        self._measure(row, "kernel_seconds", step, run, arguments, _NO_OPTIONS)

    def spend(self, activity: Activity, work: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        if activity == "planning" and type(arguments[0]) is Recipe:
            self._newest = arguments[0]
        if self.outer:
            work, arguments = self.outer.spend, (activity, work, *arguments)
        if not self.is_open:
            return work(*arguments, **options)
        row = self.rows.at(sys._getframe(1))
        compiles = row.compiles - totals.compiles
        try:
            return self._measure(row, f"{activity}_seconds", None, work, arguments, options)
        finally:
            if activity == "compiling":  # which is under the engine's lock, so the count is this thread's
                row.compiles = compiles + totals.compiles

    def note(self, reason: str) -> None:
        if self.outer:
            self.outer.note(reason)
        if self.is_open:
            reasons = self.rows.at(frame := sys._getframe(1)).reasons
            reasons[reason] += 1
            if reasons[reason] == 1 and reason.startswith(NOT_REPLAYED):
                for line in causes.lines_of_fused(frame):
                    self.rows.of(line)._inherited_cause = reason

    def _measure(
        self,
        row: LineProfile,
        heading: str,
        step: Launch | Call | None,
        work: Callable[..., Any],
        arguments: tuple[Any, ...],
        options: dict[str, Any],
    ) -> Any:
        clock = self.clocks[thread := get_ident()]
        before, outermost, began = clock.inner, clock.outermost, perf_counter()
        try:
            clock.outermost, clock.inner = outermost or (began, before), 0.0
            return work(*arguments, **options)
        finally:
            spent = perf_counter() - began
            row.__dict__[heading] += spent - clock.inner
            clock.inner, clock.outermost = before + spent, outermost
            if len(self.events) < _MOST_EVENTS:
                self.events.append((row, heading, step, thread, began, spent))
            else:
                self.dropped_events += 1


def _run_and_wait(run: Callable[..., None], *arguments: Any) -> None:
    """A launch on a GPU only joins a queue."""
    from lazyexpr.runtime import cuda

    run(*arguments)
    cuda.synchronize()
