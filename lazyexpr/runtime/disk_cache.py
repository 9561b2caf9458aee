"""Plans and compiled code on disk, so that a second process plans and compiles nothing.

The cache is disposable: whatever goes wrong with it costs a recompile and no more. An entry is
code that will be run, so it counts only if it is the user's own and matches its checksum.
"""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from lazyexpr import system
from lazyexpr.runtime import interrupts

Kind = Literal["kernels", "plans"]

# Entries are spread over folders and each folder is bounded alone, so a write scans only one.
_FOLDERS = 32  # of each kind
_MOST_ENTRIES = 256  # in a folder, which keeps that scan short
MOST_BYTES = 1 << 26
_SHARES = {"kernels": 0.75, "plans": 0.25}  # apart, so that a flood of plans evicts no kernel
_CHECKSUM_BYTES = 32


def directory() -> Path:
    if chosen := os.environ.get("LAZYEXPR_CACHE_DIR"):
        return Path(chosen)
    return Path(system.cache_home(), "lazyexpr")


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    """What `make` gives. `key` must hold everything that the result depends on."""
    if (code := read("kernels", key)) is None:
        write("kernels", key, code := make())
    return code


def read(kind: Kind, key: str) -> bytes | None:
    _, path, digest = _place(kind, key)
    with interrupts.Deferred(), contextlib.suppress(OSError):  # a handler's TimeoutError is an OSError too
        return _read(path, digest)
    return None


def write(kind: Kind, key: str, code: bytes) -> None:
    folder, path, digest = _place(kind, key)
    with interrupts.Deferred(), contextlib.suppress(OSError):
        _write(folder, path, _checksum(digest, code) + code)
        _trim(folder, int(MOST_BYTES * _SHARES[kind]) // _FOLDERS)


def _place(kind: Kind, key: str) -> tuple[Path, str, bytes]:
    digest = hashlib.sha256(key.encode()).digest()
    folder = directory() / f"{kind}-{digest[0] % _FOLDERS:x}"
    return folder, os.path.join(folder, digest.hex()), digest  # a Path would intern the name of every entry


def _checksum(digest: bytes, code: bytes) -> bytes:
    return hashlib.sha256(digest + code).digest()


def _read(path: str, digest: bytes) -> bytes | None:
    with open(path, "rb") as file:
        if not system.is_private(file.fileno()):
            return None
        checksum, code = file.read(_CHECKSUM_BYTES), file.read()
    with contextlib.suppress(OSError):  # a read-only cache is still of use
        os.utime(path)
    return code if checksum == _checksum(digest, code) else None


def _write(folder: Path, path: str, content: bytes) -> None:
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(0o700, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=folder)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
        os.replace(draft, path)
    finally:
        _remove(draft)  # as after a full disk


def _trim(folder: Path, room: int) -> None:
    """Keep the entries that were used last. Other processes may be removing them too."""
    entries = []
    for entry in os.scandir(folder):
        with contextlib.suppress(FileNotFoundError):
            status = entry.stat()
            entries.append((status.st_mtime_ns, status.st_size, entry.path))
    for number, (_, nbytes, path) in enumerate(sorted(entries, reverse=True)):
        room -= nbytes
        if room < 0 or number >= _MOST_ENTRIES:
            _remove(path)


def _remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError, PermissionError):  # Windows keeps a file that is being read
        os.unlink(path)
