"""Running a plan's steps on the CPU."""

import ctypes
import functools
import operator
import struct
import sys
from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from lazyexpr import locks
from lazyexpr.compiler.codegen.cpu.pool import MOST_QUEUES
from lazyexpr.compiler.ir.kernel import may_never_end
from lazyexpr.compiler.plan.processor import SCRATCH_BYTES, Cpu
from lazyexpr.compiler.plan.steps import Call, Launch, Steps
from lazyexpr.counters import launched, profiler, totals
from lazyexpr.runtime import compiler, interrupts, memory, pool, workers
from lazyexpr.runtime.runner import PreparingRunner, Run, Runner

# In the units of Operator.cost, one of which takes between 0.05 and 4 nanoseconds.
_THREADED_WORK = 1 << 19  # the least that pays for waking threads
_UNINTERRUPTED_WORK = 1 << 26  # the most that a thread does before a signal can be noticed

_share = struct.Struct("Q3q").pack  # scratch memory, a range of tasks, and how many threads are at work


def hardware(thread_count: int) -> Cpu:
    return Cpu(compiler.instructions().vector_bytes, thread_count)


def runners(steps: Steps, thread_count: int) -> list[Runner]:
    return [_runner(step, thread_count) for step in steps.steps]


def _runner(step: Launch | Call, thread_count: int) -> Runner:
    if isinstance(step, Call):
        return Runner(functools.partial(_call_library, step))
    if may_never_end(step.kernel):
        return _StoppableLaunch(step, min(thread_count, step.tasks))
    threads = min(thread_count, step.tasks) if step.work >= _THREADED_WORK else 1
    if step.work > _UNINTERRUPTED_WORK * step.tasks:
        return _StoppableLaunch(step, threads)
    if step.work > _UNINTERRUPTED_WORK * threads or step.control_bytes:
        return _BatchedLaunch(step, threads)
    return _ShortLaunch(step, threads)


def _prepared_kernel(launch: Launch, threads: int, is_stoppable: bool = False) -> compiler.Compiled:
    kernel = compiler.compiled(launch.kernel, is_stoppable)
    kernel.prepare(sys.maxsize if may_never_end(launch.kernel) else launch.work, threads)
    return kernel


class _ShortLaunch(Runner):
    """A kernel that one call runs from start to end."""

    def __init__(self, launch: Launch, threads: int) -> None:
        self._launch = launch
        self._threads = threads
        self._kernel = _prepared_kernel(launch, threads)
        self._start = self._alone() if threads == 1 else self._shared()
        super().__init__(self._picking(launch.slots))

    def prepared(self) -> Run:
        if self._threads > 1:
            workers.shared_pool().hire(self._threads - 1)
        return self.run

    def bound(self, slots: list[bytes]) -> Callable[[], None]:
        return functools.partial(self._start, _arguments(self._launch, slots))

    def rearranged(self, order: list[int]) -> Run:
        return self._picking(tuple(order[slot] for slot in self._launch.slots))

    def _picking(self, places: tuple[int, ...]) -> Run:
        start, sizes, join = self._start, self._launch.sizes, b"".join
        # Given one place, itemgetter would return the item and not a sequence of it.
        pick = operator.itemgetter(*places if len(places) > 1 else [slice(places[0], places[0] + 1)])
        return lambda items: start(sizes + join(pick(items)))

    def _alone(self) -> Callable[[bytes], None]:
        kernel, launch, work = self._kernel, self._launch, self._launch.work
        everything = _share(workers.scratch, 0, launch.tasks, 1)

        def start(arguments: bytes) -> None:
            totals.launches += 1
            build = kernel.final or kernel.for_launch(work, 1)
            if profile := profiler():  # `launched`, less one call
                profile.launch(launch, build.call, arguments, everything)
            else:
                build.call(arguments, everything)

        return start

    def _shared(self) -> Callable[[bytes], None]:
        kernel, work, tasks, threads = self._kernel, self._launch.work, self._launch.tasks, self._threads
        queues = min(threads, MOST_QUEUES)

        def start(arguments: bytes) -> None:
            totals.launches += 1
            totals.threaded_launches += 1
            build = kernel.final or kernel.for_launch(work, threads)
            launched(self._launch, workers.shared_pool().run)(build, arguments, 0, tasks, threads, queues)

        return start


class _LargeLaunch(PreparingRunner):
    """A kernel that takes several calls, or needs a control block for its failures and carries."""

    def __init__(self, launch: Launch, threads: int) -> None:
        self._launch = launch
        self._threads = threads
        super().__init__()

    def prepared(self) -> Run:
        launch, run_tasks = self._launch, launched(self._launch, self._prepared_tasks())
        control = np.zeros(launch.control_bytes // 8, np.int64) if launch.control_bytes else None

        def run(slots: list[bytes]) -> None:
            totals.launches += 1
            totals.threaded_launches += self._threads > 1
            if control is None:
                run_tasks(_arguments(launch, slots))
                return
            run_tasks(_arguments(launch, slots) + pool.address_of(control).to_bytes(8, "little"))
            if launch.failures and control[0]:
                failure = launch.failures[control[0] - 1]
                raise failure.exception(failure.message)

        return run

    @abstractmethod
    def _prepared_tasks(self) -> Callable[[bytes], None]:
        """What runs all the tasks on a block of arguments."""


class _BatchedLaunch(_LargeLaunch):
    """Short tasks go to the pool in batches, between which Python can run the handlers of signals."""

    def __init__(self, launch: Launch, threads: int) -> None:
        super().__init__(launch, threads)
        self._kernel = _prepared_kernel(launch, threads)
        self._batch = launch.tasks * _UNINTERRUPTED_WORK // max(launch.work, 1) * threads

    def _prepared_tasks(self) -> Callable[[bytes], None]:
        if self._threads > 1:
            workers.shared_pool().hire(self._threads - 1)
        return functools.partial(self._run_batches, self._kernel.for_launch(self._launch.work, self._threads))

    def _run_batches(self, kernel: compiler.Build, arguments: bytes) -> None:
        threads, tasks = self._threads, self._launch.tasks
        for first in range(0, tasks, self._batch):
            if first:
                locks.give_way_to_exit()
            last = min(first + self._batch, tasks)
            if threads > 1:
                workers.shared_pool().run(kernel, arguments, first, last, threads)
            else:
                kernel.call(arguments, _share(workers.scratch, first, last, 1))


class _StoppableLaunch(_LargeLaunch):
    """Long tasks, such as an ordered scan or a while loop, run on threads that a signal can call off."""

    def __init__(self, launch: Launch, threads: int) -> None:
        super().__init__(launch, threads)
        self._kernel = _prepared_kernel(launch, threads, is_stoppable=True)

    def _prepared_tasks(self) -> Callable[[bytes], None]:
        scratches = [memory.allocate(SCRATCH_BYTES) for _ in range(self._threads)]
        return functools.partial(
            self._run_tasks, self._kernel.for_launch(self._launch.work, self._threads), scratches
        )

    def _run_tasks(self, kernel: compiler.Build, scratches: list[memory.Storage], arguments: bytes) -> None:
        begun = ctypes.c_int64()  # tasks are taken in increasing order, which a split scan relies on

        def work(scratch: memory.Storage, stop: ctypes.c_int64) -> None:
            words = struct.pack("2Q", ctypes.addressof(stop), ctypes.addressof(begun))
            kernel.call(arguments, _share(scratch.address, 0, self._launch.tasks, self._threads) + words)

        interrupts.run_stoppably([functools.partial(work, scratch) for scratch in scratches])


def _arguments(launch: Launch, slots: list[bytes]) -> bytes:
    return launch.sizes + b"".join([slots[slot] for slot in launch.slots])


def _call_library(call: Call, slots: list[bytes]) -> None:
    *operands, result = (
        memory.as_ndarray(layout, None, int.from_bytes(slots[slot], "little") + offset)
        for slot, offset, layout in call.arrays
    )
    totals.library_calls += 1
    with np.errstate(all="ignore"):
        launched(call, functools.partial(call.function, out=result))(*operands)
