"""Which file lies behind a piece of memory. Two maps of one file are one memory at two addresses.

Linux lists a process's maps. Elsewhere only Python's own `mmap` objects are recognised, and their files
only through `numpy.memmap`, so all of them are taken for one memory.
"""

from __future__ import annotations

import bisect
import copy
import ctypes
import dataclasses
import errno
import functools
import mmap
import os
import sys
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from lazyexpr import locks

File = tuple[int, int]  # a device and an inode

_TABLE = "/proc/self/maps"
HAS_TABLE = os.path.exists(_TABLE)

_libc = ctypes.CDLL(None, use_errno=True)
_MS_SYNC = 16 if sys.platform == "darwin" else 4


@dataclasses.dataclass(eq=False)
class Map:
    start: int
    stop: int
    file: File | None  # None if it cannot be told
    writes_through: bool  # whether writes to the memory reach the file

    @property
    def identity(self) -> File | None:
        """Equal for any two maps that may be one memory."""
        return self.file if HAS_TABLE else None


_of_objects: weakref.WeakKeyDictionary[mmap.mmap, Map] = weakref.WeakKeyDictionary()
_alive: weakref.WeakSet[Map] = weakref.WeakSet()  # those that an `mmap` object or a storage holds


def behind(array: np.ndarray[Any, Any], address: int) -> Map | None:
    """The map that an array lies in, if any. The caller holds the registry's lock."""
    *wrappers, owner = _holders(array)
    if isinstance(owner, bytes | bytearray) or (isinstance(owner, np.ndarray) and owner.flags.owndata):
        return None
    if not isinstance(owner, mmap.mmap):  # a capsule, say, which may hold anything
        found = _listed_at(address) if HAS_TABLE else next(alive_in(address, address + 1), None)
    elif (found := _of_objects.get(owner)) is None or not found.start <= address < found.stop:
        found = _listed_at(address) if HAS_TABLE else _described_by(owner, wrappers[-1])
        if found:
            _of_objects[owner] = found
    if found:
        _alive.add(found)
    return found


def any_alive() -> bool:
    return bool(_alive)


def alive_in(start: int, stop: int) -> Iterator[Map]:
    """The maps that were met so far in a range of addresses. The caller holds the registry's lock."""
    return (each for each in _alive if each.start < stop and start < each.stop)


def of_file(status: os.stat_result) -> list[Map]:
    """This process's maps of a file, whether or not a tensor lies in them."""
    file = status.st_dev, status.st_ino
    if not HAS_TABLE:
        with locks.registry:  # copies, since the originals would pass for alive while they were held
            return [copy.copy(each) for each in _alive if each.file in (file, None)]
    found = []
    inode = b" %d " % status.st_ino
    for listed, path in (_parsed(line) for line in _table() if inode in line):
        # For a file in an overlay or a subvolume, the table and `stat` name different devices.
        if listed.file == file or (os.path.exists(path) and os.path.samestat(os.stat(path), status)):
            found.append(listed)
    return found


def flush(start: int, stop: int) -> None:
    """Wait until the changes to a range of mapped memory are on the disk."""
    start -= start % mmap.PAGESIZE
    failed = _libc.msync(ctypes.c_void_p(start), ctypes.c_size_t(stop - start), _MS_SYNC)
    if failed and (error := ctypes.get_errno()) != errno.ENOMEM:  # which only says that the range has holes
        raise OSError(error, os.strerror(error))


def _holders(holder: Any) -> Iterator[Any]:
    """An array, and each object in turn that keeps the last one's memory alive."""
    while holder is not None:
        yield holder
        if isinstance(holder, np.ndarray):
            holder = holder.base
        else:
            holder = holder.obj if isinstance(holder, memoryview) else None


def _described_by(owner: mmap.mmap, wrapper: object) -> Map:
    start = np.frombuffer(owner, np.uint8).ctypes.data
    if not (isinstance(wrapper, np.memmap) and wrapper.filename and os.path.exists(wrapper.filename)):
        return Map(start, start + len(owner), None, writes_through=True)
    status = os.stat(wrapper.filename)
    return Map(start, start + len(owner), (status.st_dev, status.st_ino), wrapper.mode in ("r+", "w+"))


def _listed_at(address: int) -> Map | None:
    if _heap_start() <= address < _heap_stop():  # where small arrays are, for which the table is too slow
        return None
    lines = _table()
    place = bisect.bisect(lines, address, key=lambda line: int(line[: line.index(b"-")], 16))
    listed, _ = _parsed(lines[place - 1])
    return listed if listed.file and listed.start <= address < listed.stop else None


@functools.cache
def _heap_start() -> int:
    starts = (_parsed(line)[0].start for line in _table() if line.endswith(b" [heap]"))
    return next(starts, _heap_stop())


def _heap_stop() -> int:
    _libc.sbrk.restype = ctypes.c_ssize_t
    return int(_libc.sbrk(ctypes.c_ssize_t(0)))


def _table() -> list[bytes]:
    with open(_TABLE, "rb") as table:
        return table.read().split(b"\n")[:-1]


def _parsed(line: bytes) -> tuple[Map, bytes]:
    """A line of the table, and the path in it."""
    addresses, access, _, device, inode, *path = line.split(maxsplit=5)
    start, stop = (int(part, 16) for part in addresses.split(b"-"))
    major, minor = (int(part, 16) for part in device.split(b":"))
    file = (os.makedev(major, minor), int(inode)) if int(inode) else None
    return Map(start, stop, file, b"w" in access and b"s" in access), b"".join(path)
