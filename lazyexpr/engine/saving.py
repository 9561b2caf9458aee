"""Writing to a file, which is a write to the memory of any tensor that is mapped from it."""

import contextlib
import gc
import io
import os
import stat
from collections.abc import Callable
from typing import IO

from lazyexpr.dtypes import U8
from lazyexpr.engine import writes
from lazyexpr.expression.layout import dense
from lazyexpr.expression.node import load
from lazyexpr.runtime import maps, memory
from lazyexpr.runtime.files import Draft

Writer = Callable[[IO[bytes]], None]
# Given the old file, a writer that leaves every element where it is there, if there can be one.
Adapter = Callable[[IO[bytes]], Writer | None]


def save_to_path(path: str, write: Writer, in_layout_of: Adapter) -> None:
    """A failure leaves the old file whole. Maps of it go on showing the file, or else the old values."""
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must not be replaced
        with open(path, "wb") as stream:
            write(stream)
        return
    path = os.path.realpath(path)
    with open(path, "r+b") if os.path.exists(path) else contextlib.nullcontext() as old, Draft(path) as draft:
        is_renamed = old is None or draft.pose_as(old)
        if old and (live := _maps_in_use(old)):
            if keep_layout := in_layout_of(old):
                write, is_renamed = keep_layout, False
            elif _would_break(live, is_renamed):
                gc.collect()  # a map that only a cycle holds is no reason to refuse
                if _would_break(_maps_in_use(old), is_renamed):
                    raise ValueError(
                        f"cannot save another shape or dtype over {path!r} while it is mapped: delete the "
                        "tensors and arrays that lie in it, or save to another path"
                    )
        write(draft.stream)
        if old is None or is_renamed:
            draft.rename()
        else:
            draft.overwrite(old)


def prepare_stream(stream: IO[bytes]) -> bool:
    """Make ready for writes to the caller's own stream. Returns whether tensors are mapped from its file."""
    if not maps.any_alive():  # a run of small records should not pay for looking
        return False
    try:
        status = os.fstat(stream.fileno())
    except (AttributeError, io.UnsupportedOperation):
        return False
    if not stat.S_ISREG(status.st_mode):
        return False
    live = maps.of_file(status)
    if not status.st_size and any(each.file for each in live) and memory.storages_in(live):
        raise ValueError("opening the file has emptied it under the tensors that lie in it: save to its path")
    _protect_readers(live)
    return bool(live)


def _maps_in_use(file: IO[bytes]) -> list[maps.Map]:
    """Pending expressions are made independent of the file first, which frees maps that only they held."""
    status = os.fstat(file.fileno())
    _protect_readers(maps.of_file(status))
    return maps.of_file(status)


def _protect_readers(live: list[maps.Map]) -> None:
    for storage in memory.storages_in(live):
        writes.protect(load(dense((storage.nbytes,), U8, "cpu"), storage, storage.address))


def _would_break(live: list[maps.Map], is_renamed: bool) -> bool:
    """After a rename, maps keep the old file. That suits those that cannot write to it."""
    return any(each.file and (each.writes_through or not is_renamed) for each in live)
