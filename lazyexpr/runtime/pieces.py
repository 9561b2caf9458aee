"""Copying many pieces of the host's memory end to end, on all threads."""

import array
import ctypes
import functools
import struct

from lazyexpr.compiler.codegen.cpu import pieces
from lazyexpr.counters import totals
from lazyexpr.runtime import compiler, threads, workers

_TASKS_BETWEEN_SIGNALS = 1024
_MEMMOVE = ctypes.cast(ctypes.memmove, ctypes.c_void_p).value


@functools.cache
def _kernel() -> compiler.Build:
    return compiler.Build.of(compiler.library("pieces", pieces.llvm_ir, is_quick=False))


def copy(result: int, nbytes: int, addresses: list[int], bounds: "array.array[int]") -> None:
    """Piece k fills `bounds[k]` to `bounds[k + 1]` of each row. The caller holds the engine's lock."""
    table, tasks = array.array("Q", addresses), -(-nbytes // pieces.TASK_BYTES)
    pointers = _MEMMOVE, result, table.buffer_info()[0], bounds.buffer_info()[0]
    arguments, count = struct.pack("6Q", *pointers, len(table), nbytes), min(threads.count, tasks)
    totals.launches += 1
    totals.threaded_launches += count > 1
    for first in range(0, tasks, _TASKS_BETWEEN_SIGNALS):
        workers.shared_pool().run(
            _kernel(), arguments, first, min(first + _TASKS_BETWEEN_SIGNALS, tasks), count
        )
