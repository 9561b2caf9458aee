"""Running a plan's steps on the CPU."""

import functools
import operator
import struct
from collections.abc import Callable

import numpy as np

from lazyexpr.counters import totals
from lazyexpr.plan.cpu_schedule import Cpu
from lazyexpr.plan.steps import Call, Launch, Steps
from lazyexpr.runtime import compiler, memory, workers
from lazyexpr.runtime.runner import Run, Runner

# In the units of Operator.cost: the least work that pays for waking threads, and the most that runs
# before Python gets a chance to notice Ctrl-C.
_THREADED_WORK = 1 << 18
_UNINTERRUPTED_WORK = 1 << 29

_share = struct.Struct("Q3q").pack  # scratch memory, a range of tasks, and how many threads are at work


def hardware(thread_count: int) -> Cpu:
    return Cpu(compiler.instructions().vector_bytes, thread_count)


def runners(steps: Steps, thread_count: int) -> list[Runner]:
    return [_runner(step, thread_count) for step in steps.steps]


def _runner(step: Launch | Call, thread_count: int) -> Runner:
    if isinstance(step, Call):
        return Runner(functools.partial(_call_library, step))
    if step.work < _THREADED_WORK and not step.control_bytes:
        return _SmallLaunch(step)
    threads = thread_count if step.tasks > 1 and step.work >= _THREADED_WORK else 1
    return Runner(functools.partial(_launch, step, compiler.compiled(step.kernel), threads))


class _SmallLaunch(Runner):
    """A kernel that one call runs from start to end."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._kernel = compiler.compiled(launch.kernel).call
        self._everything = _share(workers.scratch, 0, launch.tasks, 1)
        super().__init__(self._picking(launch.slots))

    def bound(self, slots: list[bytes]) -> Callable[[], None]:
        kernel, arguments, everything = self._kernel, _arguments(self._launch, slots), self._everything

        def run() -> None:
            totals.launches += 1
            kernel(arguments, everything)

        return run

    def rearranged(self, order: list[int]) -> Run:
        return self._picking(tuple(order[slot] for slot in self._launch.slots))

    def _picking(self, places: tuple[int, ...]) -> Run:
        kernel, sizes, everything, join = self._kernel, self._launch.sizes, self._everything, b"".join
        # Given one place, itemgetter would return the item and not a sequence of it.
        pick = operator.itemgetter(*places if len(places) > 1 else [slice(places[0], places[0] + 1)])

        def run(items: list[bytes]) -> None:
            totals.launches += 1
            kernel(sizes + join(pick(items)), everything)

        return run


def _arguments(launch: Launch, slots: list[bytes]) -> bytes:
    return launch.sizes + b"".join([slots[slot] for slot in launch.slots])


def _launch(launch: Launch, kernel: compiler.Compiled, threads: int, slots: list[bytes]) -> None:
    """Run the tasks in batches, between which Python can raise KeyboardInterrupt."""
    totals.launches += 1
    totals.threaded_launches += threads > 1
    arguments, tasks = _arguments(launch, slots), launch.tasks
    if launch.control_bytes:
        control = np.zeros(launch.control_bytes // 8, np.int64)
        arguments += control.ctypes.data.to_bytes(8, "little")
    batch = max(tasks * _UNINTERRUPTED_WORK // max(launch.work, 1), 1) * threads
    for first in range(0, tasks, batch):
        last = min(first + batch, tasks)
        if threads > 1:
            workers.shared_pool().run(kernel.address, arguments, first, last, threads)
        else:
            kernel.call(arguments, _share(workers.scratch, first, last, 1))
    if launch.failures and control[0]:
        failure = launch.failures[control[0] - 1]
        raise failure.exception(failure.message)


def _call_library(call: Call, slots: list[bytes]) -> None:
    *operands, result = (
        memory.as_ndarray(layout, None, int.from_bytes(slots[slot], "little") + offset)
        for slot, offset, layout in call.arrays
    )
    totals.library_calls += 1
    with np.errstate(all="ignore"):
        call.function(*operands, out=result)
