"""A recorded run: plans in order, with each piece of memory named by where it came from.

A *source* is an array argument or, numbered after those, memory that the function made itself.
"""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lazyexpr.api.core.handle import Access
from lazyexpr.api.core.operands import number_node
from lazyexpr.dtypes import DType
from lazyexpr.engine.numbers import Formulas
from lazyexpr.expression.layout import Layout
from lazyexpr.runtime import memory
from lazyexpr.runtime.executable import Executable
from lazyexpr.runtime.runner import Run


class Pointer(NamedTuple):
    source: int
    offset: int


# These three stand among the results, where a tuple would be taken for a branch.
@dataclass(frozen=True, slots=True)
class Number:
    place: int
    dtype: DType | None  # None if the function returns it


@dataclass(frozen=True, slots=True)
class Returned:
    """An array among the results. Without a layout it is the argument itself."""

    pointer: Pointer
    layout: Layout | None
    access: Access


@dataclass(frozen=True, slots=True)
class Container:
    """A list or dict of the arguments, among the results."""

    place: int


@dataclass
class Local:
    """Memory that the function made. If no kernel writes it, one copy serves every call."""

    nbytes: int
    device: str
    constant: memory.Storage | None = None
    initial: bytes | None = None
    last_step: int = -1  # after which it is not needed

    def allocate(self) -> memory.Storage:
        storage = self.constant or memory.allocate(self.nbytes, self.device)
        if self.initial is not None:
            ctypes.memmove(storage.address, self.initial, self.nbytes)
        return storage


Slot = bytes | Pointer | Number
Replay = Callable[[], Any]  # gives the memory that new results lie in, by source, if there are any
# A source, what makes its memory, and the places among the slots that point into it, with their offsets.
_Allocation = tuple[int, Callable[[], memory.Storage], list[tuple[int, int]]]


class _Stage(NamedTuple):
    new: list[_Allocation]
    run: Run
    dead: list[int]  # the sources that no later step needs


@dataclass
class Trace:
    formulas: Formulas
    argument_count: int
    steps: list[tuple[Executable, list[Slot]]] = field(default_factory=list)
    locals: list[Local] = field(default_factory=list)
    written: set[int] = field(default_factory=set)  # the arguments that it assigns to
    fails_after_writing: bool = False  # whether an error in the data can come once an argument has changed
    results: Any = None  # as the function returned them, with Returned and Number in place

    def bind(self, addresses: Sequence[int], numbers: Sequence[Any]) -> Replay:
        """The replay on these arguments.

        Raises ArithmeticError or ValueError if the numbers do not suit this trace.
        """

        items: list[bytes] = []  # the slots of all the steps
        places: dict[int, list[tuple[int, int]]] = {}  # for each local source, with the offsets into it
        stages: list[_Stage] = []
        for plan, slots in self.steps:
            first, new = len(items), []
            for slot in slots:
                if isinstance(slot, Number):
                    assert slot.dtype is not None
                    slot = number_node(numbers[slot.place], slot.dtype).data
                elif isinstance(slot, Pointer) and slot.source < self.argument_count:
                    slot = (addresses[slot.source] + slot.offset).to_bytes(8, "little")
                elif isinstance(slot, Pointer):
                    if slot.source not in places:
                        new.append(self._allocation(slot.source, places))
                    places[slot.source].append((len(items), slot.offset))
                    slot = b""
                items.append(slot)
            stages.append(_Stage(new, plan.rearranged(list(range(first, len(items)))), []))

        unwritten = []
        for source, local in enumerate(self.locals, self.argument_count):
            if source in places and local.last_step < len(stages):
                stages[local.last_step].dead.append(source)
            elif source not in places and local.last_step == len(stages):
                unwritten.append((source, local))
        if len(stages) == 1 and not (places or unwritten):
            return self.steps[0][0].bound(items)

        def replay() -> dict[int, memory.Storage]:
            slots, live = items.copy(), {}
            for new, run, dead in stages:
                for source, allocate, pointers in new:
                    live[source] = allocate()
                    address = live[source].address
                    for place, offset in pointers:
                        slots[place] = (address + offset).to_bytes(8, "little")
                run(slots)
                for source in dead:
                    del live[source]
            for source, local in unwritten:
                live[source] = local.allocate()
            return live

        return replay

    def _allocation(self, source: int, places: dict[int, list[tuple[int, int]]]) -> _Allocation:
        return source, self.locals[source - self.argument_count].allocate, places.setdefault(source, [])
