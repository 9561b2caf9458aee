"""Memory that tensors lie in, and which of it is the same memory.

Two ndarrays that were wrapped separately may share memory without saying so. So everything that
the outside world can reach is registered by address, and overlapping storages share one `Extent`.

A storage is *open* while it has a door, through which something else could write it unseen.
"""

from __future__ import annotations

import bisect
import contextlib
import ctypes
import functools
import operator
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lazyexpr import locks
from lazyexpr.expression.layout import Layout, strided
from lazyexpr.runtime import interrupts, maps, pool

obtained = 0  # bytes, in all the storages that were ever made
exposures = 0  # while this stays the same, no memory comes to be exposed


class Extent:
    """A range of addresses that no other extent overlaps, or else all the maps of one file."""

    __slots__ = ("__weakref__", "members", "watched")

    def __init__(self) -> None:
        self.watched: list[weakref.ref[Any]] = []  # the loads in it that pending nodes may be reading
        self.members: weakref.WeakSet[Storage] | None = None  # set once it is shared with the outside

    @property
    def is_exposed(self) -> bool:
        return self.members is not None


class Storage:
    """Keeps memory alive. Loads, exported arrays and running plans all hold it."""

    __slots__ = ("__weakref__", "address", "doors", "extent", "is_borrowed", "map", "nbytes", "owner")

    def __init__(self, owner: object, address: int, nbytes: int) -> None:
        self.owner = owner
        self.address = address
        self.nbytes = nbytes
        self.extent = Extent()
        self.map: maps.Map | None = None  # set once it is exposed, if it lies in a file
        self.doors: set[Callable[[], _Window | None]] = set()
        self.is_borrowed = False  # whether it belongs to another library
        global obtained
        obtained += nbytes

    @property
    def is_shared(self) -> bool:
        """Whether something else can see what is written here."""
        return self.is_borrowed or self.is_open()

    def is_open(self) -> bool:
        """First takes back the exports that are kept only in case they are wanted again."""
        for door in self.doors.copy():
            if (window := door()) and window.recall:
                window.recall()
            del window
        return bool(self.doors)

    def open_for_good(self) -> None:
        """For a bare pointer or another library's array, of whose end we would not hear."""
        self.doors.add(_no_window)


def _no_window() -> None:
    return None


class Alias(Storage):
    """A range of another storage, without its doors."""

    __slots__ = ()

    extent = property(lambda self: self.owner.extent)
    map = property(lambda self: self.owner.map)

    def __init__(self, storage: Storage, address: int, nbytes: int) -> None:
        self.owner, self.address, self.nbytes = storage, address, nbytes
        self.doors, self.is_borrowed = set(), True


Located = tuple[Layout, Storage, int]  # with the address of the first element


class _PooledStorage(Storage):
    __slots__ = ("__del__",)  # each has a finaliser of its own, which need not be Python code

    def __init__(self, buffer: pool.Buffer, nbytes: int) -> None:
        Storage.__init__(self, buffer, buffer.address, nbytes)
        self.__del__ = pool.returner(buffer)


def allocate(nbytes: int, device: str = "cpu") -> Storage:
    if device != "cpu":
        from lazyexpr.runtime import cuda  # only those who use a GPU pay for the import

        return cuda.allocate(nbytes, device)
    if nbytes < pool.SMALLEST_POOLED:
        buffer = pool.fresh(nbytes)
        return Storage(buffer, buffer.address, nbytes)
    return _PooledStorage(pool.take(nbytes), nbytes)


def adopt(array: NDArray[Any]) -> Located:
    """An ndarray's layout, a storage that keeps it alive, and the address of its first element."""
    layout = strided(array.shape, array.dtype, array.strides, "cpu")
    address = array.__array_interface__["data"][0]
    return layout, Storage(array, address + layout.low, layout.high - layout.low), address


class _Window:
    """What NumPy holds as the base of an array over a storage."""

    __slots__ = ("__array_interface__", "__weakref__", "recall", "storage")

    def __init__(self, layout: Layout, storage: Storage | None, address: int, writable: bool) -> None:
        self.storage = storage
        self.recall: Callable[[], object] | None = None
        self.__array_interface__ = {
            "version": 3,
            "shape": layout.shape,
            "strides": layout.strides,
            "typestr": layout.dtype.str,
            "data": (address, not writable),
        }

    def array(self, layout: Layout) -> NDArray[Any]:
        array = np.asarray(self)
        return array.view(layout.dtype) if layout.dtype.kind == "V" else array  # no typestr names bfloat16


def as_ndarray(layout: Layout, storage: Storage | None, address: int, writable: bool = True) -> NDArray[Any]:
    """For the library's own use."""
    return _Window(layout, storage, address, writable).array(layout)


class Gift:
    """The base of an array that is no loan, since no tensor knows its memory."""

    __slots__ = ()


@functools.lru_cache(maxsize=256)
def _gift_class(nbytes: int, slot: str) -> Any:
    """NumPy reads a buffer several times quicker than an `__array_interface__`."""
    return type("Gift", (ctypes.c_char * nbytes, Gift), {"__slots__": (slot,)})


def pooled_ndarray(layout: Layout) -> tuple[NDArray[Any], int]:
    """A new one in C order, with its address: `allocate` and `give_away`, without the time for a storage."""
    global obtained
    obtained += layout.nbytes
    buffer = pool.take(layout.nbytes)
    gift = _gift_class(layout.nbytes, "__del__").from_address(buffer.address)
    gift.__del__ = pool.returner(buffer)
    return np.ndarray(layout.shape, layout.dtype, gift), buffer.address


def give_away(layout: Layout, storage: Storage, offset: int, writable: bool) -> NDArray[Any]:
    """For new memory that no tensor has seen or will. It then counts as NumPy's own, and needs no record."""
    gift = _gift_class(storage.nbytes, "storage").from_address(storage.address)
    gift.storage = storage
    array: NDArray[Any] = np.ndarray(layout.shape, layout.dtype, gift, offset, layout.strides)
    if not writable:
        array.flags.writeable = False
    return array


def lend(
    layout: Layout, storage: Storage, address: int, writable: bool, recall: Callable[[], object] | None = None
) -> NDArray[Any]:
    """For the outside world. The storage is open until it and all its views have died.

    That holds even if it is read-only, as `ufunc.at` ignores the flag. `recall` asks for it back.
    """
    window = _Window(layout, storage, address, writable)
    window.recall = recall
    storage.doors.add(weakref.ref(window, storage.doors.discard))
    return window.array(layout)


def base_of(array: object) -> Any:
    """The object at the end of a chain of views: an ndarray that owns its memory, a buffer, or the like."""
    while True:
        if isinstance(array, np.ndarray) and array.base is not None:
            array = array.base
        elif isinstance(array, memoryview):
            array = array.obj
        else:
            return array


def lender_of(array: NDArray[Any]) -> Storage | None:
    """The storage that an ndarray was exported from, if any."""
    return base.storage if type(base := base_of(array)) is _Window else None


def root_of(storage: Storage) -> Any:
    """Whatever really owns the memory."""
    base = base_of(storage.owner)
    inner = base.storage if type(base) is _Window else base
    return root_of(inner) if isinstance(inner, Storage) else base


class _Record(NamedTuple):
    start: int
    stop: int
    extent: weakref.ref[Extent]


_records: list[_Record] = []  # of the exposed extents: disjoint, and in order of address
_records_before_sweep = 0
_files: weakref.WeakValueDictionary[maps.File | None, Extent] = weakref.WeakValueDictionary()
_START, _STOP = operator.itemgetter(0), operator.itemgetter(1)


def expose(storage: Storage) -> None:
    """Note that the outside world can reach this memory, and join it to whatever it overlaps."""
    with locks.registry:
        if storage.extent.is_exposed:
            return
        global exposures
        exposures += 1
        start, stop = storage.address, storage.address + max(storage.nbytes, 1)
        met, extents = _overlapping(start, stop), [storage.extent]
        for record in _records[met]:
            if (other := record.extent()) is not None:
                start, stop = min(start, record.start), max(stop, record.stop)
                extents.append(other)
        if len(extents) == 1 and _join_file(storage):
            return
        members = weakref.WeakSet([storage])
        record = _Record(start, stop, weakref.ref(extents[-1]))
        # Ctrl-C must not leave two old extents half joined. The new one alone would be dropped.
        with interrupts.Deferred() if len(extents) > 2 else contextlib.nullcontext():
            storage.extent.members = members
            _records[met] = [record]
            for extent in extents[:-1]:
                _merge(extent, into=extents[-1])
        if len(_records) > _records_before_sweep:
            _forget_dead_extents()


def _join_file(storage: Storage) -> bool:
    """Returns whether it lies in a map. A file's extent has no record, as its maps come and go."""
    if isinstance(storage.owner, np.ndarray) and not isinstance(base_of(storage.owner), Gift):
        storage.map = maps.behind(storage.owner, storage.address)
    if storage.map is None:
        return False
    storage.extent.members = weakref.WeakSet([storage])
    if (extent := _files.setdefault(storage.map.identity, storage.extent)) is not storage.extent:
        _merge(storage.extent, into=extent)
    return True


def storages_in(found: list[maps.Map]) -> list[Storage]:
    """The storages that may lie in the files behind these maps."""
    with locks.registry:
        extents = [_files.get(identity) for identity in {each.identity for each in found}]
        return [storage for extent in extents if extent for storage in extent.members or ()]


def is_exposed(start: int, stop: int) -> bool:
    """Whether any tensor may lie in this range of outside memory."""
    with locks.registry:
        if _files and any(each.identity in _files for each in maps.alive_in(start, stop)):
            return True
        return any(record.extent() is not None for record in _records[_overlapping(start, stop)])


def _overlapping(start: int, stop: int) -> slice:
    """The records that meet a range of addresses."""
    return slice(
        bisect.bisect_right(_records, start, key=_STOP), bisect.bisect_left(_records, stop, key=_START)
    )


def _merge(extent: Extent, into: Extent) -> None:
    assert extent.members is not None and into.members is not None
    # One list serves both from here on, as another thread may be about to add to the old extent's.
    into.watched += extent.watched
    extent.watched = into.watched
    into.members |= extent.members
    for member in extent.members:
        member.extent = into


def _forget_dead_extents() -> None:
    global _records_before_sweep
    _records[:] = [record for record in _records if record.extent() is not None]
    _records_before_sweep = 2 * len(_records) + 32  # so that the cost for each record is constant
