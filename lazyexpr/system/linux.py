"""What only Linux offers. The module can be imported anywhere, and its first two names say what works."""

import bisect
import ctypes
import functools
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

_MAP_TABLE = "/proc/self/maps"

HAS_MAP_TABLE = sys.platform == "linux" and os.path.exists(_MAP_TABLE)
current_cpu: Callable[[], int] | None = None
_libc: Any = None

if sys.platform == "linux":
    _libc = ctypes.PyDLL(None)
    _libc.sbrk.restype = ctypes.c_ssize_t
    current_cpu = _libc.sched_getcpu


def keep_off(cpu: int, threads: list[int]) -> None:
    """Let these threads run wherever the calling one may, but for one CPU."""
    if sys.platform != "linux":
        return
    allowed = os.sched_getaffinity(0)
    bits = sum(1 << other for other in allowed - {cpu} or allowed)
    mask = bits.to_bytes(max(allowed) // 64 * 8 + 8, "little")
    for thread in threads:
        _libc.pthread_setaffinity_np(ctypes.c_void_p(thread), ctypes.c_size_t(len(mask)), mask)


class Region(NamedTuple):
    """A line in the table of this process's maps."""

    start: int
    stop: int
    file: tuple[int, int] | None  # a device and an inode
    writes_through: bool
    path: bytes


def file_region_at(address: int) -> Region | None:
    if _heap_start() <= address < _heap_stop():  # where small arrays are, for which the table is too slow
        return None
    lines = _table()
    place = bisect.bisect(lines, address, key=lambda line: int(line[: line.index(b"-")], 16))
    region = _parsed(lines[place - 1])
    return region if region.file and region.start <= address < region.stop else None


def regions_of(status: os.stat_result) -> Iterator[Region]:
    inode = b" %d " % status.st_ino
    for region in (_parsed(line) for line in _table() if inode in line):
        # For a file in an overlay or a subvolume, the table and `stat` name different devices.
        if region.file == (status.st_dev, status.st_ino) or (
            os.path.exists(region.path) and os.path.samestat(os.stat(region.path), status)
        ):
            yield region


@functools.cache
def _heap_start() -> int:
    starts = (_parsed(line).start for line in _table() if line.endswith(b" [heap]"))
    return next(starts, _heap_stop())


def _heap_stop() -> int:
    return int(_libc.sbrk(ctypes.c_ssize_t(0)))


def _table() -> list[bytes]:
    with open(_MAP_TABLE, "rb") as table:
        return table.read().split(b"\n")[:-1]


def _parsed(line: bytes) -> Region:
    addresses, access, _, device, inode, *path = line.split(maxsplit=5)
    start, stop = (int(part, 16) for part in addresses.split(b"-"))
    major, minor = (int(part, 16) for part in device.split(b":"))
    file = (os.makedev(major, minor), int(inode)) if int(inode) else None
    return Region(start, stop, file, b"w" in access and b"s" in access, b"".join(path))
