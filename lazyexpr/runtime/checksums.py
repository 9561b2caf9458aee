"""Taking the checksum of the host's memory, on all threads."""

import ctypes
import functools
import struct

from lazyexpr import locks
from lazyexpr.compiler.codegen.cpu import checksum
from lazyexpr.counters import totals
from lazyexpr.runtime import compiler, threads, workers

_TASKS_BETWEEN_SIGNALS = 512


@functools.cache
def _kernel() -> compiler.Build:
    return compiler.Build.of(
        compiler.library("checksum", lambda: checksum.llvm_ir(compiler.instructions()), is_quick=False)
    )


def of(address: int, nbytes: int) -> bytes:
    whole = nbytes - nbytes % checksum.STEP_BYTES
    tasks = -(-whole // checksum.TASK_BYTES)
    states = bytearray(tasks * checksum.STEP_BYTES)
    arguments = struct.pack("3Q", address, whole, ctypes.addressof(ctypes.c_char.from_buffer(states)))
    with locks.engine:
        totals.checked_bytes += nbytes
        pool, count = workers.shared_pool(), min(threads.count, tasks)
        for first in range(0, tasks, _TASKS_BETWEEN_SIGNALS):
            pool.run(_kernel(), arguments, first, min(first + _TASKS_BETWEEN_SIGNALS, tasks), count)
    return bytes(states) + ctypes.string_at(address + whole, nbytes - whole)
