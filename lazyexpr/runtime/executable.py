"""A plan with its kernels compiled, ready to run on any memory of the right layouts."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from lazyexpr.counters import count_reason, spends, totals
from lazyexpr.runtime import memory
from lazyexpr.runtime.runner import Runner

if TYPE_CHECKING:
    from lazyexpr.compiler.plan.steps import Output, Steps


class Executable:
    """Its slots are the leaves' data, followed by the outputs' addresses."""

    def __init__(self, steps: Steps, runners: list[Runner], device: str) -> None:
        self.steps = steps
        self.device = device
        self.may_fail = any(step.failures for step in steps.steps)
        self._runners = runners
        self._reasons = [f"cut: {reason}" for reason in steps.cuts.values()]
        whole = runners[0] if len(runners) == 1 and not steps.temporaries else Runner(self._run_all)
        self.run, self.bound, self.rearranged = whole.run, whole.bound, whole.rearranged

    def _run_all(self, slots: list[bytes]) -> None:
        # All at once, so that running out of memory leaves the outputs untouched.
        temporaries = [memory.allocate(nbytes, self.device) for nbytes in self.steps.temporaries]
        slots = slots + [storage.address.to_bytes(8, "little") for storage in temporaries]
        runs = [runner.prepared() for runner in self._runners]
        totals.temporary_bytes += sum(self.steps.temporaries)
        for reason in self._reasons:
            count_reason(reason)
        for run in runs:
            run(slots)


@functools.lru_cache(maxsize=1024)
@spends("planning")
def executable(program: tuple[Any, ...], outputs: tuple[Output, ...], thread_count: int) -> Executable:
    # The compiler is imported when it is first needed, and each backend only by those who use it.
    from lazyexpr.runtime import plans

    device = outputs[0][1].device
    if device == "cpu":
        from lazyexpr.runtime import cpu

        steps = plans.steps_of(program, outputs, cpu.hardware(thread_count))
        return Executable(steps, cpu.runners(steps, thread_count), device)
    from lazyexpr.runtime import cuda

    steps = plans.steps_of(cuda.lowered(program, outputs), outputs, cuda.hardware(outputs))
    return Executable(steps, cuda.runners(steps, device), device)


def forget_plans() -> None:
    """For those who change the constants of the planner or of a backend."""
    from lazyexpr.runtime import plans

    plans.forget()
    executable.cache_clear()
