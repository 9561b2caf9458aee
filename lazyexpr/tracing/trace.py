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

        def resolve(slot: Slot) -> Any:
            if type(slot) is Number and slot.dtype is not None:
                return number_node(numbers[slot.place], slot.dtype).data
            if type(slot) is Pointer and slot.source < self.argument_count:
                return (addresses[slot.source] + slot.offset).to_bytes(8, "little")
            return slot

        steps = [(plan, list(map(resolve, slots))) for plan, slots in self.steps]
        numbered = enumerate(self.locals, self.argument_count)
        sources = {source: local for source, local in numbered if local.last_step >= 0}

        if not sources and len(steps) == 1:
            return steps[0][0].bound(steps[0][1])

        def replay() -> dict[int, memory.Storage]:
            live: dict[int, memory.Storage] = {}
            for number, (plan, slots) in enumerate(steps):
                slots = slots.copy()
                for place, slot in enumerate(slots):
                    if type(slot) is Pointer:
                        storage = live.get(slot.source) or live.setdefault(
                            slot.source, sources[slot.source].allocate()
                        )
                        slots[place] = (storage.address + slot.offset).to_bytes(8, "little")
                plan.run(slots)
                live = {
                    source: storage for source, storage in live.items() if sources[source].last_step > number
                }
            for source, local in sources.items():
                if local.last_step == len(steps) and source not in live:
                    live[source] = local.allocate()
            return live

        return replay
