"""A bounded pool of large buffers.

Fresh memory costs a page fault for each page, which takes longer than most kernels. So a large
buffer that nothing holds any more waits here for the next result of its size.
"""

import collections
import ctypes
import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazyexpr import system
from lazyexpr.dtypes import U8

SMALLEST_POOLED = 1 << 16
_HUGE_PAGE = 1 << 21
_MOST_BUFFERS = 32
_KEPT_WARM = 1 << 23  # bytes that never make way, or a loop over several sizes would evict its own buffers


class Buffer:
    __slots__ = ("address", "memory", "nbytes")

    def __init__(self, memory: NDArray[Any], address: int, nbytes: int) -> None:
        self.memory = memory
        self.address = address
        self.nbytes = nbytes


# Deque operations are atomic, so a finaliser may return a buffer at any moment without a lock.
_idle: collections.deque[Buffer] = collections.deque(maxlen=_MOST_BUFFERS)
limit = min(system.memory_bytes() // 16, 1 << 30)


def address_of(array: NDArray[Any]) -> int:
    """Of one that is dense, writable and not empty. This is quicker than `array.ctypes.data`."""
    return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]


def fresh(nbytes: int) -> Buffer:
    """NumPy allocates, since it asks for huge pages and reports to tracemalloc."""
    alignment = _HUGE_PAGE if nbytes >= 8 * _HUGE_PAGE else 64
    memory = np.empty(nbytes + alignment, U8)
    address = address_of(memory)
    return Buffer(memory, address + -address % alignment, nbytes)


def take(nbytes: int) -> Buffer:
    for _ in range(len(_idle)):
        if buffer := _pop(newest=True):
            if nbytes <= buffer.nbytes <= nbytes + nbytes // 32:
                return buffer
            _idle.appendleft(buffer)
    # Idle memory makes way for new memory, so that the pool does not raise the program's peak.
    _trim(max(idle_bytes() - nbytes, _KEPT_WARM))
    return fresh(nbytes)


def returner(buffer: Buffer) -> Callable[[], None]:
    """What gives the buffer back when its holder dies.

    Python drops a Ctrl-C that lands in a finaliser, and a loop over small buffers is often in one. So
    those run no Python, and only their number is bounded: together they may add half to the limit.
    """
    is_small = buffer.nbytes <= limit // (2 * _MOST_BUFFERS)
    return functools.partial(_idle.append if is_small else _give_back, buffer)


def _give_back(buffer: Buffer) -> None:
    if buffer.nbytes <= limit:
        _idle.append(buffer)
        _trim(limit)


def keep_heap_warm() -> None:
    """Let NumPy's own temporaries reuse their pages, as the pool lets ours.

    glibc gives back the top of its heap once that passes twice the largest block that it has seen freed.
    A loop whose temporaries happen to lie there faults them in at every turn, and takes five times as long.
    """
    np.empty(2 * _KEPT_WARM, U8)


def release_memory() -> None:
    """Return the idle buffers that lazyexpr keeps for reuse to the operating system."""
    _idle.clear()
    if cuda := sys.modules.get("lazyexpr.runtime.cuda"):
        cuda.release_memory()


def idle_bytes() -> int:
    return sum(buffer.nbytes for buffer in _idle.copy())


def _trim(nbytes: int) -> None:
    while idle_bytes() > nbytes and _pop(newest=False):
        pass


def _pop(newest: bool) -> Buffer | None:
    try:
        return _idle.pop() if newest else _idle.popleft()
    except IndexError:
        return None
