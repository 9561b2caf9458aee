"""Open memory under a checksum, so that an expression that reads it later can tell if it has changed."""

import contextlib
import mmap
import weakref
from collections.abc import Iterable

from lazyexpr.callers import Line
from lazyexpr.expression.node import Node
from lazyexpr.expression.operations import LOAD
from lazyexpr.runtime import memory

live: set[weakref.ref["Seal"]] = set()  # so that a program without any pays nothing for them


class ChangedMemoryError(RuntimeError):
    pass


class Seal(memory.Alias):
    """A range of another storage, and what it held when a line of the user's read it."""

    __slots__ = ("_checksum", "_file_size", "_map", "line")

    def __init__(self, storage: memory.Storage, address: int, nbytes: int, line: Line) -> None:
        super().__init__(storage, address, nbytes)
        self.line = line
        root = memory.root_of(storage)
        self._map = root if isinstance(root, mmap.mmap) else None
        self._file_size = self._present_file_size()
        self._checksum = self._present_checksum()
        live.add(weakref.ref(self, live.discard))

    def is_mapped(self) -> bool:
        """Reading a map that was closed, or whose file was cut short, would end the process."""
        return self._map is None or not (self._map.closed or self._present_file_size() < self._file_size)

    def holds(self) -> bool:
        return self.is_mapped() and self._present_checksum() == self._checksum

    def _present_checksum(self) -> bytes:
        from lazyexpr.runtime import checksums  # the compiler is imported when it is first needed

        return checksums.of(self.address, self.nbytes)

    def _present_file_size(self) -> int:
        if self._map is not None:
            with contextlib.suppress(OSError, ValueError):  # it has no file
                return self._map.size()
        return 0


def among(nodes: Iterable[Node]) -> list[Seal]:
    storages = (node.storage for node in nodes if node.op is LOAD)
    return list(dict.fromkeys(storage for storage in storages if type(storage) is Seal))


def verify(seals: Iterable[Seal], only_mapping: bool = False) -> None:
    for seal in seals:
        if not (seal.is_mapped() if only_mapping else seal.holds()):
            raise ChangedMemoryError(
                f"the expression built at {seal.line} reads shared memory that has changed since. "
                "Evaluate it before the change, or give it a private array with asarray(..., copy=True), "
                "or put the work in a function under @fuse, which computes at once. "
                "asarray(..., copy=False) asks for the memory as it stands at evaluation"
            )
