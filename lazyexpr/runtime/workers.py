"""The persistent pool of worker threads. Its callers take turns, under the engine's lock."""

import ctypes
import functools
import struct

from lazyexpr import system
from lazyexpr.compiler.codegen.cpu import pool
from lazyexpr.compiler.plan.processor import SCRATCH_BYTES
from lazyexpr.runtime import compiler, interrupts
from lazyexpr.system import linux

_STACK_BYTES = 1 << 23  # as Linux gives a thread; macOS would give 512 KiB, and musl 128

_current_cpu = linux.current_cpu
_job = struct.Struct("Q3q2Qq").pack


def _forever(nbytes: int) -> int:
    """Zeroed, aligned memory that is never freed, since workers outlive the interpreter's objects."""
    address = system.zeroed_memory(nbytes + 128)
    if not address:
        raise MemoryError(f"cannot allocate {nbytes} bytes for a worker thread")
    return address + -address % 128


scratch = _forever(SCRATCH_BYTES)  # the calling thread's


class _Pool:
    def __init__(self) -> None:
        library = compiler.library("pool", lambda: pool.llvm_ir(compiler.instructions()), is_quick=True)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))  # workers run its code until the process ends
        self._run = library.function("run", None)
        self._worker = library.address("worker")
        self._state = _forever(pool.STATE_BYTES)
        self._workers: list[int] = []
        self._caller_cpu = -1
        system.prepare_waiting(self._state + pool.MUTEX, self._state + pool.CONDITION)

    def run(
        self, kernel: compiler.Build, arguments: bytes, first: int, last: int, threads: int, queues: int = 1
    ) -> None:
        """Run a range of tasks, here and on `threads - 1` workers. One queue starts them in order."""
        if len(self._workers) < threads - 1:
            self.hire(threads - 1)
        if _current_cpu and (cpu := _current_cpu()) != self._caller_cpu:
            self._keep_off(cpu)
        self._run(arguments, _job(scratch, first, last, threads, self._state, kernel.address, queues))

    def hire(self, count: int) -> None:
        """Have at least this many workers."""
        while len(self._workers) < count:
            with interrupts.Deferred():  # a thread that is not listed would share its number with the next
                self._start_worker()

    def _start_worker(self) -> None:
        seat = _forever(24)
        ctypes.memmove(seat, struct.pack("3Q", self._state, _forever(SCRATCH_BYTES), len(self._workers)), 24)
        try:
            self._workers.append(system.start_thread(self._worker, seat, _STACK_BYTES))
        except OSError as error:
            message = f"cannot start a worker thread ({error.strerror}): try set_num_threads()"
            raise OSError(error.errno, message) from None
        self._caller_cpu = -1

    def _keep_off(self, cpu: int) -> None:
        """Keep the workers off the caller's CPU.

        While another library's idle threads spin, as BLAS's and OpenMP's do after each call, Linux sees no
        free CPU and wakes a worker on its waker's, where the two then take turns.
        """
        linux.keep_off(cpu, self._workers)
        self._caller_cpu = cpu


shared_pool = functools.cache(_Pool)
system.at_fork(after_in_child=shared_pool.cache_clear)  # a child has none of its parent's threads
