"""What the planner knows about the CPU. It is apart from the schedules, which a stored plan does not need."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from lazyexpr.compiler.plan.schedule import Schedule
    from lazyexpr.compiler.plan.split import Allocate
    from lazyexpr.compiler.plan.terms import Nest

SCRATCH_BYTES = 3 << 17  # per worker; it should stay within the second-level cache


class Cpu(NamedTuple):
    vector_bytes: int
    threads: int

    def schedule(self, nest: Nest, allocate: Allocate) -> list[Schedule]:
        from lazyexpr.compiler.plan import cpu_schedule

        return cpu_schedule.schedule(nest, self, allocate)
