"""The persistent pool of worker threads. Its callers take turns, under the engine's lock."""

import ctypes
import functools
import os
import struct
from ctypes import c_void_p

from lazyexpr.compiler.codegen.cpu import pool
from lazyexpr.compiler.plan.processor import SCRATCH_BYTES
from lazyexpr.runtime import compiler, interrupts

_libc = ctypes.CDLL(None)
_libc.calloc.restype = c_void_p
_current_cpu = ctypes.PyDLL(None).sched_getcpu if hasattr(os, "sched_getaffinity") else None
_job = struct.Struct("Q3q2Qq").pack


def _forever(nbytes: int) -> int:
    """Zeroed, aligned memory that is never freed, since workers outlive the interpreter's objects."""
    address = _libc.calloc(ctypes.c_size_t(nbytes + 128), ctypes.c_size_t(1))
    if not address:
        raise MemoryError(f"cannot allocate {nbytes} bytes for a worker thread")
    return int(address + -address % 128)


scratch = _forever(SCRATCH_BYTES)  # the calling thread's


class _Pool:
    def __init__(self) -> None:
        library = compiler.library("pool", lambda: pool.llvm_ir(compiler.instructions()), is_quick=True)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))  # workers run its code until the process ends
        self._run = library.function("run", None)
        self._worker = library.address("worker")
        self._state = _forever(pool.STATE_BYTES)
        self._workers: list[c_void_p] = []
        self._caller_cpu = -1
        _libc.pthread_mutex_init(c_void_p(self._state + pool.MUTEX), None)
        _libc.pthread_cond_init(c_void_p(self._state + pool.CONDITION), None)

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
        seat, thread = _forever(24), c_void_p()
        ctypes.memmove(seat, struct.pack("3Q", self._state, _forever(SCRATCH_BYTES), len(self._workers)), 24)
        error = _libc.pthread_create(ctypes.byref(thread), None, c_void_p(self._worker), c_void_p(seat))
        if error:
            raise OSError(
                error, f"cannot start a worker thread ({os.strerror(error)}): try set_num_threads()"
            )
        self._workers.append(thread)
        self._caller_cpu = -1

    def _keep_off(self, cpu: int) -> None:
        """Keep the workers off the caller's CPU.

        While another library's idle threads spin, as BLAS's and OpenMP's do after each call, Linux sees no
        free CPU and wakes a worker on its waker's, where the two then take turns.
        """
        allowed = os.sched_getaffinity(0)
        bits = sum(1 << other for other in allowed - {cpu} or allowed)
        mask = bits.to_bytes(max(allowed) // 64 * 8 + 8, "little")
        for thread in self._workers:
            _libc.pthread_setaffinity_np(thread, ctypes.c_size_t(len(mask)), mask)
        self._caller_cpu = cpu


shared_pool = functools.cache(_Pool)
os.register_at_fork(after_in_child=shared_pool.cache_clear)  # a child has none of its parent's threads
