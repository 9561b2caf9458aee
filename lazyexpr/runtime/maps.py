"""Which file lies behind a piece of memory. Two maps of one file are one memory at two addresses.

Linux lists a process's maps. Elsewhere only Python's own `mmap` objects are recognised, and their files
only through `numpy.memmap`, so all of them are taken for one memory.
"""

from __future__ import annotations

import copy
import dataclasses
import mmap
import os
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from lazyexpr import locks, system
from lazyexpr.system import linux

File = tuple[int, int]  # a device and an inode

HAS_TABLE = linux.HAS_MAP_TABLE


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
    if not HAS_TABLE:
        file = status.st_dev, status.st_ino
        with locks.registry:  # copies, since the originals would pass for alive while they were held
            return [copy.copy(each) for each in _alive if each.file in (file, None)]
    return [_listed(region) for region in linux.regions_of(status)]


flush = system.sync_map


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
    status = system.file_status(wrapper.filename)
    return Map(start, start + len(owner), (status.st_dev, status.st_ino), wrapper.mode in ("r+", "w+"))


def _listed_at(address: int) -> Map | None:
    region = linux.file_region_at(address)
    return _listed(region) if region else None


def _listed(region: linux.Region) -> Map:
    return Map(region.start, region.stop, region.file, region.writes_through)
