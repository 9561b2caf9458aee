"""What a GPU kernel may assume about its addresses in one launch.

Neither fact changes how operations are grouped, so neither can change a result.
"""

import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from lazyexpr.compiler.ir import kernel as ir
from lazyexpr.compiler.plan.cuda_lanes import WIDEST_ACCESS
from lazyexpr.compiler.plan.steps import Launch

_NARROW_LIMIT = 2**31 - 2**20  # a loop's last step may pass its end


class Run(NamedTuple):
    """An access whose lanes are side by side, and aligned if `pointer + start` is."""

    access: ir.Access
    start: int
    alignment: int


class Addressing:
    def __init__(self, launch: Launch) -> None:
        self._kernel = kernel = launch.kernel
        self._sizes: Sequence[int] = struct.unpack(f"{kernel.sizes}q", launch.sizes)
        accesses = list(dict.fromkeys(_accesses(kernel.body, None)))
        self.runs = [run for access, axis in accesses if (run := self._run(access, axis))]
        largest = [
            launch.tasks,
            *(self._value(axis.extent) + self._value(axis.tile or 0) for axis in kernel.axes),
            *(self._reach(access.offset) for access, _ in accesses),
        ]
        self.fits_32_bits = max(largest) < _NARROW_LIMIT

    def aligned(self, pointers: Mapping[int, int]) -> tuple[bool, ...]:
        """For each run, whether it is aligned when the kernel has these arguments, by number."""
        return tuple([not (pointers[access.argument] + start) % size for access, start, size in self.runs])

    def _value(self, number: int | ir.Size) -> int:
        return self._sizes[number.argument] if isinstance(number, ir.Size) else number

    def _reach(self, linear: ir.Linear) -> int:
        extents = [self._value(axis.extent) for axis in self._kernel.axes]
        steps = (abs(self._value(step)) * extents[axis] for axis, step in linear.steps)
        return abs(self._value(linear.constant)) + sum(steps)

    def _run(self, access: ir.Access, lane_axis: int | None) -> Run | None:
        steps = {axis: self._value(step) for axis, step in access.offset.steps}
        step, size = steps.pop(lane_axis, 0) if lane_axis is not None else 0, access.dtype.itemsize
        assert self._kernel.block is not None
        run = self._kernel.block.run
        alignment = min(size * run, WIDEST_ACCESS)
        if (
            run == 1
            or abs(step) != size
            or access.computed is not None
            or any(s % alignment for s in steps.values())
        ):
            return None
        lowest = self._value(access.offset.constant) + min(step, 0) * (run - 1)
        return Run(access, lowest, alignment)


def _accesses(body: Sequence[ir.Statement], lane_axis: int | None) -> Iterator[tuple[ir.Access, int | None]]:
    for statement in body:
        match statement:
            case ir.Loop(axis, mode, inner):
                yield from _accesses(inner, lane_axis if mode is ir.Mode.SERIAL else axis)
            case ir.Load(_, access) | ir.Store(_, access):
                yield access, lane_axis
            case ir.Stage(access, place):
                yield access, place.steps[0][0]
