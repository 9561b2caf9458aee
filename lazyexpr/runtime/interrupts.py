"""Ctrl-C. Python notices it only between its own instructions, so never inside a kernel.

Most kernels come back soon enough between tasks. The two exceptions are here: a task that is too long to
wait for, and a write whose bookkeeping must not be left half done.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # the wrappers in `signal` take ten times as long
import contextlib
import ctypes
import queue
import threading
from collections.abc import Callable, Sequence
from types import FrameType

from lazyexpr import locks

Work = Callable[[ctypes.c_int64], None]

_PATIENCE = 0.05  # seconds; a signal that reaches another thread does not wake the waiting one

_sigaction = ctypes.PyDLL(None).sigaction
_SignalAction = ctypes.c_uint64 * 32  # room for any system's struct sigaction


def run_stoppably(works: Sequence[Work]) -> None:
    """Run each piece of work on a new thread, while this one waits and listens.

    Each is given a flag, and must return soon after that is set. However this call ends, no thread is
    still at work, so the memory that they used may be freed.
    """
    stop = ctypes.c_int64()
    outcomes: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()
    # Not Thread.join, which takes a thread for finished if the wait is interrupted.
    at_work = [threading.Lock() for _ in works]

    def attend(work: Work, lock: threading.Lock) -> None:
        try:
            with lock:
                if not stop.value:
                    work(stop)
        except BaseException as error:
            outcomes.put(error)
        else:
            outcomes.put(None)

    try:
        for work, lock in zip(works, at_work, strict=True):
            threading.Thread(target=attend, args=(work, lock), name="lazyexpr", daemon=True).start()
        unfinished = len(works)
        while unfinished:
            locks.give_way_to_exit()
            with contextlib.suppress(queue.Empty):
                if error := outcomes.get(timeout=_PATIENCE):
                    raise error
                unfinished -= 1
    finally:
        stop.value = 1
        with Deferred():
            for lock in at_work:
                with lock:
                    pass


class Deferred:
    """A block that Ctrl-C waits for. The interrupt is delivered as the block ends."""

    def __enter__(self) -> None:
        self._frames: list[FrameType | None] = []
        self._handler = _signal.getsignal(_signal.SIGINT)
        if callable(self._handler):
            # Setting Python's handler also replaces one that C code has put in front of it.
            self._action = _SignalAction()
            _sigaction(_signal.SIGINT, None, self._action)
            try:
                _signal.signal(_signal.SIGINT, self._hold)
            except ValueError:  # only the main thread is interrupted
                self._handler = None

    def _hold(self, _: int, frame: FrameType | None) -> None:
        self._frames.append(frame)

    def __exit__(self, *_: object) -> None:
        if callable(self._handler):
            _signal.signal(_signal.SIGINT, self._handler)
            _sigaction(_signal.SIGINT, self._action, None)
            if self._frames:
                self._handler(_signal.SIGINT, self._frames[0])
