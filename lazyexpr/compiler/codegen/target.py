"""What the lowering asks of a machine: work distribution, a group of lanes, and memory."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import NamedTuple

from lazyexpr.compiler.ir.kernel import Kernel, Size
from lazyexpr.compiler.ssa import POINTER, Builder, Value
from lazyexpr.dtypes import I32, I64, DType


class Lanes(NamedTuple):
    """A group of positions along `axis`. If `active` is given, only those nearer than it to the first exist.

    On a GPU they come in runs of `run`, with a `gap` after each for the runs of the neighbouring threads.
    """

    axis: int
    width: int
    active: Value | None = None
    alive: Value | None = None  # false in a thread that has none of them
    run: int = 1
    gap: int = 0

    @property
    def offsets(self) -> list[int]:
        return [lane + lane // self.run * self.gap for lane in range(self.width)]

    @property
    def mask(self) -> Value | None:
        if self.active is None:
            return None
        return self.active.builder.vector(self.offsets, I32) < self.active.to(I32)


class Place(NamedTuple):
    """Where a group's elements are: lane k's at `pointer + offsets[k] * stride + scatter[k]`."""

    pointer: Value
    stride: int | Value
    scatter: Value | None = None
    align: int = 1  # of each run's lowest address, if it is known to exceed an element's


class Span(NamedTuple):
    """The positions of an axis that one task covers."""

    start: Value
    stop: Value
    tile_number: Value


class Target(ABC):
    builder: Builder
    kernel: Kernel
    scratch: Value  # a pointer to memory that is the worker's own
    index_type: DType = I64  # holds every position and every linear offset

    def pointer(self, number: int) -> Value:
        return self.argument(number).load(POINTER)

    def report(self, failure: Value, control: Value) -> None:
        control.store(failure, align=4)

    @abstractmethod
    def size(self, size: Size) -> Value: ...

    @abstractmethod
    def argument(self, number: int) -> Value:
        """A pointer to the bytes of an argument."""

    @abstractmethod
    def tasks(self) -> AbstractContextManager[Value]:
        """A loop over the numbers of this worker's tasks."""

    @abstractmethod
    def read(self, place: Place, dtype: DType, parts: int, lanes: Lanes) -> list[Value]:
        """For elements that are `parts` numbers side by side, a value for each part."""

    @abstractmethod
    def write(self, place: Place, parts: list[Value], lanes: Lanes, streaming: bool) -> None: ...
