"""All of the library's locks, in the order in which they may be taken.

They are together so that a fork takes them in that order too, and a child finds every one free.
The end of the process takes them as well.
"""

import atexit
import threading

from lazyexpr import system

engine = threading.RLock()  # held while nodes change form or kernels run; building a graph needs none
compiler = threading.RLock()  # llvmlite has a lock of its own, but no fork handler for it
tuner = threading.RLock()  # held while a tuned build is made or stored, which needs no other lock
registry = threading.RLock()  # of the memory that the outside world can reach
devices = threading.RLock()  # held while a GPU is being opened
pruning = threading.RLock()  # of the lists of weak edges

_ALL = engine, compiler, tuner, registry, devices, pruning

for _lock in reversed(_ALL):  # hooks before a fork run from the last to the first
    system.at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)

_EXIT_PATIENCE = 5  # seconds, for a thread that cannot give way: one in BLAS, or in a function being traced
_last_thread: int | None = None  # the one that is ending the process


def give_way_to_exit() -> None:
    """End this thread if the process is waiting for it. Long work calls this now and then."""
    if _last_thread not in (None, threading.get_ident()):
        raise SystemExit


class _Exit:
    """Takes every lock for good, just before Python halts daemon threads wherever they are.

    One halted inside the engine would hang any finaliser that reads a tensor, and one inside LLVM would
    outlive LLVM's own globals. Other exit handlers may still want their threads to compute, so this waits
    until `atexit` lets go of it, which is after the last of them.
    """

    is_due = False  # `atexit` also lets go of it, unused, in a child of `multiprocessing`

    def __call__(self) -> None:
        self.is_due = True

    def __del__(self) -> None:
        global _last_thread
        if self.is_due:
            _last_thread = threading.get_ident()
            for lock in _ALL:
                lock.acquire(timeout=_EXIT_PATIENCE)


atexit.register(_Exit())
