"""Asking for memory early, in the loops where the hardware does not do it well by itself.

- A row with several sweeps reads memory in its first and then works from cache, so memory and
  arithmetic would take turns. Its costliest later sweep fetches the next row instead.
- The hardware is slow to start on each new row when rows lie apart, as they do in a tile or under
  a fold over outer and inner axes. Those rows fetch the next too.
- It also loses track of a few columns that are walked down together with masked loads.
- Any other array that is too large for the cache is fetched some way ahead: the hardware stops at each
  page, and falls behind when there are many streams or much arithmetic.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from lazyexpr.compiler.codegen.cpu.target import CpuTarget
from lazyexpr.compiler.codegen.lowering import Lowering
from lazyexpr.compiler.ir import kernel as ir
from lazyexpr.compiler.ssa import Value, select

_LONGEST_ROW = 1 << 16  # bytes; a longer one would push the present row out of the cache
_STEPS_AHEAD = 16
_BYTES_AHEAD = 4096
_STRIP_ROWS_AHEAD = 4


class NextRow(NamedTuple):
    access: ir.Access
    row: int | None  # None if the rows are tiles of the sweep's own axis


class Ahead(NamedTuple):
    access: ir.Access
    axis: int  # of a loop inside the lanes


class Prefetcher:
    def __init__(self, lowering: Lowering, target: CpuTarget) -> None:
        self._lowering = lowering
        self._target = target
        kernel = target.kernel
        self._fetches: dict[int, Sequence[NextRow | Ahead]] = dict(
            [*_next_rows(kernel), *_inside_lanes(kernel)]
        )
        self._covered = {fetch.access for fetches in self._fetches.values() for fetch in fetches}
        self._strip_sweeps = dict(_strip_sweeps(kernel))

    def before(self, body: Sequence[ir.Statement]) -> None:
        """Emit whatever this loop body should fetch."""
        lowering = self._lowering
        if lowering.lanes.width > 1 and lowering.lanes.active is None:
            for load in body:
                if isinstance(load, ir.Load) and load.streaming and load.access not in self._covered:
                    self._further_along(load.access)
        for fetch in self._fetches.get(id(body), ()):
            if isinstance(fetch, Ahead) or lowering.lanes.active is None:
                distance = self._ahead(*fetch) if isinstance(fetch, Ahead) else self._next_row(*fetch)
                pointer = lowering.place(fetch.access)[0].pointer.offset(distance)
                self._target.prefetch(pointer, lowering.lanes.width * fetch.access.dtype.itemsize)

    def _further_along(self, access: ir.Access) -> None:
        lowering = self._lowering
        if access.interleaved or is_dense(access, lowering.lanes.axis):
            pointer = lowering.place(access)[0].pointer.offset(self._lead(access))
            nbytes = lowering.lanes.width * access.dtype.itemsize
            if access.interleaved:  # each step along the rows fetches its own share of them
                pointer = pointer.offset(lowering.positions[access.offset.steps[-1][0]] * nbytes)
            self._target.prefetch(pointer, nbytes)

    def _lead(self, access: ir.Access) -> Value | int:
        """A strip comes to the rows below before it would come to the end of its own."""
        sweep = self._strip_sweeps.get(access)
        return _BYTES_AHEAD if sweep is None else self._step(access, sweep) * _STRIP_ROWS_AHEAD

    def _next_row(self, access: ir.Access, row: int | None) -> Value:
        span = self._lowering.spans[self._lowering.lanes.axis]
        row_bytes = (span.stop - span.start) * access.dtype.itemsize
        if row is None:
            return row_bytes * self._target.threads  # they take tiles in turn
        return select(row_bytes <= _LONGEST_ROW, self._step(access, row), 0)

    def _ahead(self, access: ir.Access, axis: int) -> Value:
        return self._step(access, axis) * _STEPS_AHEAD

    def _step(self, access: ir.Access, axis: int) -> Value:
        return self._lowering.number(dict(access.offset.steps)[axis])


def _next_rows(kernel: ir.Kernel) -> Iterator[tuple[int, list[NextRow]]]:
    is_tiled = any(isinstance(statement, ir.Stage) for statement in ir.walk(kernel.body))
    rows = [(loop.axis, loop.body) for loop in _loops(ir.walk(kernel.body), ir.Mode.SERIAL)]
    for row, body in [(-1, kernel.body), *rows]:
        if not (sweeps := _loops(body, ir.Mode.LANES)):
            continue
        first = sweeps[0]
        is_split = first.axis in kernel.grid and not is_tiled
        fetchers = [sweep.body for sweep in sweeps[1:] if sweep.axis == first.axis]
        has_fold = any(isinstance(statement, ir.Fold | ir.Scan) for statement in first.body)
        if not fetchers and not is_split and (has_fold or is_tiled):
            fetchers = [first.body]
        if fetchers:
            loads = [
                s.access for s in first.body if isinstance(s, ir.Load) and is_dense(s.access, first.axis)
            ]
            fetches = [NextRow(a, None if is_split else row) for a in loads if is_split or _moves(a, row)]
            yield id(max(reversed(fetchers), key=_cost)), fetches


def _inside_lanes(kernel: ir.Kernel) -> Iterator[tuple[int, list[Ahead]]]:
    for lanes in _loops(ir.walk(kernel.body), ir.Mode.LANES):
        for sweep in _loops(lanes.body, ir.Mode.SERIAL):
            loads = [
                s.access for s in sweep.body if isinstance(s, ir.Load) and is_dense(s.access, lanes.axis)
            ]
            yield (
                id(sweep.body),
                [Ahead(access, sweep.axis) for access in loads if _moves(access, sweep.axis)],
            )


def _strip_sweeps(kernel: ir.Kernel) -> Iterator[tuple[ir.Access, int]]:
    for strip in _loops(ir.walk(kernel.body), ir.Mode.STRIP):
        for sweep in _loops(ir.walk(strip.body), ir.Mode.SERIAL):
            for load in sweep.body:
                if isinstance(load, ir.Load) and _moves(load.access, sweep.axis):
                    yield load.access, sweep.axis


def is_dense(access: ir.Access, axis: int) -> bool:
    return access.computed is None and dict(access.offset.steps).get(axis) == access.dtype.itemsize


def _moves(access: ir.Access, axis: int) -> bool:
    return axis in dict(access.offset.steps)


def _loops(statements: Iterable[ir.Statement], mode: ir.Mode) -> list[ir.Loop]:
    return [
        statement for statement in statements if isinstance(statement, ir.Loop) and statement.mode is mode
    ]


def _cost(body: Sequence[ir.Statement]) -> int:
    return sum(s.operator.cost(s.dtype) if isinstance(s, ir.Apply) else 1 for s in ir.walk(body))
