"""A digest of the code that makes plans and kernels, so that none outlives a change to it."""

import functools
import hashlib
import os
import sys
from collections.abc import Iterator

import numpy as np

from lazyexpr import system
from lazyexpr.counters import IMPORTED_AT

_PACKAGE = os.path.dirname(os.path.dirname(__file__))


@functools.cache
def fingerprint() -> str:
    digest = hashlib.sha256(f"{sys.version} {np.__version__}".encode())
    changes = []
    try:
        for path in _modules(_PACKAGE):
            with open(path, "rb", buffering=0) as file:
                digest.update(f"\0{path.removeprefix(_PACKAGE)}\0".encode() + file.read())
                changes.append(system.changed_at(os.fstat(file.fileno())))
    except OSError:  # as in a zip archive
        changes.clear()
    # Where the files cannot vouch for the code that is running, this process shares nothing.
    if not changes or max(changes) >= IMPORTED_AT:
        digest.update(os.urandom(16))
    return digest.hexdigest()


def _modules(folder: str) -> Iterator[str]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.endswith(".py"):
            yield entry.path
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _modules(entry.path)
