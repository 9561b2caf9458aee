"""What was recorded of a call, and how it is replayed on other memory."""

import ctypes
import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from lazyexpr.api.core.operands import address_of, number_node
from lazyexpr.engine.numbers import Formulas
from lazyexpr.expression.layout import Layout
from lazyexpr.runtime import memory
from lazyexpr.runtime.executable import executable
from lazyexpr.runtime.pool import SMALLEST_POOLED
from lazyexpr.runtime.runner import Run, Runner
from lazyexpr.transforms.tracing.steps import Number, Region, Role, Step


class NewArray:
    """In place of a storage."""

    __slots__ = ("address", "array")

    def __init__(self, layout: Layout) -> None:
        if layout.nbytes < SMALLEST_POOLED:
            self.array = array = np.empty(layout.shape, layout.dtype)
            self.address = address_of(array)
        else:
            self.array, self.address = memory.pooled_ndarray(layout)


@dataclass
class Local:
    """Memory that the function made. One that it filled without a kernel starts as a `constant`."""

    nbytes: int
    device: str
    constant: memory.Storage | None = None
    layout: Layout | None = None  # of any other
    is_private: bool = False  # whether it is written or returned, so that each call needs its own
    is_numpys: bool = False  # whether it is all of one ndarray that is returned

    def allocator(self) -> Callable[[], Any]:
        return functools.partial(NewArray, self.layout) if self.is_numpys and self.layout else self._storage

    def _storage(self) -> memory.Storage:
        storage = memory.allocate(self.nbytes, self.device)
        if self.constant:
            ctypes.memmove(storage.address, self.constant.address, self.nbytes)
        return storage


Replay = Callable[[], Any]  # gives the memory that new results lie in, by source, if there are any
_Places = list[tuple[int, int]]  # among the slots of all the steps, each with an offset into one source


class _Stage(NamedTuple):
    new: list[tuple[int, Callable[[], memory.Storage], _Places]]  # the sources that it is the first to use
    run: Run
    dead: list[int]  # those that no later step needs


@dataclass
class Trace:
    formulas: Formulas
    argument_count: int
    steps: list[Step] = field(default_factory=list)
    locals: list[Local] = field(default_factory=list)
    kept: Collection[int] = ()  # the local sources that results lie in
    written: set[int] = field(default_factory=set)  # the arrays that it assigns to
    has_results: bool = True  # or the function returns None
    returns_views: bool = False  # of the arrays
    fails_after_writing: bool = False  # whether an error in the data can come once an array has changed

    def conclude(self, steps: list[Step], kept: Collection[int]) -> None:
        self.steps, self.kept = steps, [source for source in kept if source >= self.argument_count]
        self.returns_views = len(self.kept) < len(kept)
        has_written = False
        for step in steps:
            self.fails_after_writing |= has_written and step.may_fail
            has_written |= any(region.source < self.argument_count for region in step.targets)

    @functools.cached_property
    def sources_in_use(self) -> set[int]:
        return {region.source for step in self.steps for region in (*step.reads(), *step.targets)}

    @property
    def temporary_bytes(self) -> int:
        """Of the memory that passes from one step to another."""
        passing = self.sources_in_use.difference(self.kept)
        return sum(
            local.nbytes
            for source, local in enumerate(self.locals, self.argument_count)
            if source in passing and local.layout
        )

    def bind(self, addresses: Sequence[int], numbers: Sequence[Any]) -> Replay:
        """The replay on these arrays. Raises ArithmeticError or ValueError if the numbers do not suit."""
        schedule = self._schedule
        items = schedule.items.copy()
        for place, source, offset in schedule.arguments:
            items[place] = (addresses[source] + offset).to_bytes(8, "little")
        for (number, dtype), places in schedule.numbers.items():
            data = number_node(numbers[number], dtype).data
            for place in places:
                items[place] = data
        return schedule.only.bound(items) if schedule.only else functools.partial(schedule.run, items)

    @functools.cached_property
    def _schedule(self) -> "_Schedule":
        return _Schedule(self)


class _Schedule:
    """A trace with its kernels compiled, and with each slot that is the same in every call filled in."""

    def __init__(self, trace: Trace) -> None:
        self.items: list[bytes] = []
        self.arguments: list[tuple[int, int, int]] = []  # a place among the items, a source and an offset
        self.numbers: dict[tuple[int, Any], list[int]] = {}
        self._stages: list[_Stage] = []
        self._trace_locals = dict(enumerate(trace.locals, trace.argument_count))
        self._places: dict[int, _Places] = {}
        self._last_stage: dict[int, _Stage] = {}
        runners = list(map(_runner, trace.steps))
        for step, runner in zip(trace.steps, runners, strict=True):
            slots, first = (*step.leaves, *step.targets), len(self.items)
            stage = _Stage([], runner.rearranged(list(range(first, first + len(slots)))), [])
            self._stages.append(stage)
            for slot in slots:
                self.items.append(slot if isinstance(slot, bytes) else self._fill_in(slot, stage))
        for source, stage in self._last_stage.items():
            if source not in trace.kept:
                stage.dead.append(source)
        self._unwritten = [
            (k, self._trace_locals[k].allocator()) for k in trace.kept if k not in self._places
        ]
        self.only = runners[0] if len(runners) == 1 and not (self._places or self._unwritten) else None

    def _fill_in(self, slot: Region | Number, stage: _Stage) -> bytes:
        place = len(self.items)
        if isinstance(slot, Number):
            self.numbers.setdefault((slot.place, slot.dtype), []).append(place)
        elif (local := self._trace_locals.get(slot.source)) is None:
            self.arguments.append((place, slot.source, slot.offset))
        elif local.constant and not local.is_private:
            return (local.constant.address + slot.offset).to_bytes(8, "little")
        else:
            if slot.source not in self._places:
                stage.new.append((slot.source, local.allocator(), self._places.setdefault(slot.source, [])))
            self._places[slot.source].append((place, slot.offset))
            self._last_stage[slot.source] = stage
        return b""

    def run(self, items: list[bytes]) -> dict[int, memory.Storage]:
        slots, live = items.copy(), {}
        for new, run, dead in self._stages:
            for source, allocate, places in new:
                live[source] = allocate()
                address = live[source].address
                for place, offset in places:
                    slots[place] = (address + offset).to_bytes(8, "little")
            run(slots)
            for source in dead:
                del live[source]
        for source, allocate in self._unwritten:
            live[source] = allocate()
        return live


def _runner(step: Step) -> Any:
    if step.fallback:
        layouts = [region.layout for region in (*step.reads(), *step.targets)]
        return Runner(functools.partial(step.fallback.run, layouts, len(step.leaves)))
    if step.role is not Role.CLEAR:
        return executable(*step.program, step.thread_count)
    layout = step.targets[0].layout

    def clear(slots: list[bytes]) -> None:
        ctypes.memset(int.from_bytes(slots[-1], "little") + layout.low, 0, layout.nbytes)

    return Runner(clear)
