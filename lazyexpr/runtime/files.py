"""Giving a file new contents: all of them or none, and with its links, owner and mode unchanged."""

import contextlib
import os
import shutil
import tempfile
from typing import IO

from lazyexpr import system
from lazyexpr.runtime import interrupts


class Draft:
    """The next contents of a path, in a file of their own that is gone when the block ends."""

    def __init__(self, path: str) -> None:
        self._target = path
        self._folder: str | None = os.path.dirname(path)
        self._path = os.path.join(self._folder, f".lazyexpr-{os.urandom(8).hex()}.tmp")

    def __enter__(self) -> "Draft":
        try:
            self.stream: IO[bytes] = open(self._path, "x+b")
        except PermissionError:
            if not os.path.exists(self._target):
                raise
            self._folder = None  # a file may be writable in a folder that is not
            self.stream = tempfile.TemporaryFile()
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.stream.close()  # Windows neither removes nor renames a file that is open
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.remove(self._path)

    def pose_as(self, old: IO[bytes]) -> bool:
        """Take on the old file's owner, mode and attributes. Returns whether `rename` would keep them all."""
        mine, theirs, status = self.stream.fileno(), old.fileno(), os.fstat(old.fileno())
        try:
            system.make_private(mine)
            if self._folder is None or status.st_nlink > 1 or status.st_dev != os.fstat(mine).st_dev:
                return False
            return system.make_alike(mine, theirs)
        except OSError as error:
            if error.errno is None:  # a signal handler's timeout, not the system's refusal
                raise
            return False

    def rename(self) -> None:
        """Take the old file's place in one step."""
        _sync(self.stream)
        self.stream.close()
        os.replace(self._path, self._target)

    def overwrite(self, old: IO[bytes]) -> None:
        """Copy the contents into the old file itself. If that fails, its own are put back."""
        with tempfile.TemporaryFile(dir=self._folder) as backup:
            _copy(old, backup)
            try:
                _copy(self.stream, old)
                _sync(old)
            except BaseException:
                with interrupts.Deferred():
                    _copy(backup, old)
                raise


def _copy(source: IO[bytes], target: IO[bytes]) -> None:
    """The target is cut only at the end, since a map of it must never lie beyond its length."""
    source.seek(0)
    with open(target.fileno(), "r+b", closefd=False) as stream:  # so that a failure leaves nothing buffered
        stream.seek(0)
        shutil.copyfileobj(source, stream)
        stream.truncate()


def _sync(stream: IO[bytes]) -> None:
    stream.flush()
    system.sync_file(stream.fileno())
