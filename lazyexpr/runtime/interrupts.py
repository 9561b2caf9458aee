"""Signals, such as Ctrl-C or a timeout's alarm, whose handlers may raise anything at any point.

Python runs a handler only between its own instructions, so never inside a kernel. Most kernels come back
soon enough between tasks. The two exceptions are here: a task that is too long to wait for, and a write
whose bookkeeping must not be left half done.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # the wrappers in `signal` take ten times as long
import contextlib
import ctypes
import queue
import threading
from collections.abc import Callable, Sequence
from types import FrameType

from lazyexpr import locks, system

Work = Callable[[ctypes.c_int64], None]
_Handler = Callable[[int, FrameType | None], object]

_PATIENCE = 0.02  # seconds between two looks for signals, while other threads work


def run_stoppably(works: Sequence[Work]) -> None:
    """Run each piece of work on a new thread, while this one waits and listens.

    They must share one queue of tasks: once any has returned, no more are started. Each is given a flag,
    and must return soon after that is set. However this call ends, no thread is still at work, so the
    memory that they used may be freed.
    """
    stop = ctypes.c_int64()
    # Not SimpleQueue, which waits for ever if a signal comes just as its timeout ends.
    outcomes: queue.Queue[BaseException | None] = queue.Queue()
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

    with Deferred() as signals:  # throughout, so that a second signal cannot cut the last wait short
        try:
            unfinished = 0
            for work, lock in zip(works, at_work, strict=True):
                if outcomes.empty():
                    threading.Thread(target=attend, args=(work, lock), name="lazyexpr", daemon=True).start()
                    unfinished += 1
            while unfinished:
                locks.give_way_to_exit()
                signals.deliver()
                with contextlib.suppress(queue.Empty):
                    if error := outcomes.get(timeout=_PATIENCE):
                        raise error
                    unfinished -= 1
        finally:
            stop.value = 1
            for lock in at_work:
                with lock:
                    pass


class Deferred:
    """A block that every signal with a Python handler waits for. The handlers run as the block ends."""

    __slots__ = ("_handlers", "_held", "_is_holding", "_replaced")

    def __enter__(self) -> Deferred:
        self._handlers = _python_handlers()
        self._replaced: list[tuple[int, object]] = []  # with the system's record of each signal
        self._held: dict[int, FrameType | None] = {}
        self._is_holding = True
        try:
            for number, handler in self._handlers.items():
                # Setting Python's handler also resets the signal's flags, and any handler of C code's.
                self._replaced.append((number, system.signal_action(number)))
                if (previous := _signal.signal(number, self)) != handler:  # a handler has just changed it
                    _signal.signal(number, previous)
        except BaseException as error:
            self._is_holding = False  # before any call, in which a second handler might raise
            if not _is_for_the_wrong_thread(error):
                self.__exit__()
                raise
            self._replaced.clear()
        return self

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if self._is_holding:
            self._held[number] = frame
        else:  # a burst of exceptions has left this object in place, until the next block ends
            self._handlers[number](number, frame)

    def deliver(self) -> None:
        """Run the handlers of the signals that have come so far."""
        while self._held:
            number = min(self._held)
            self._handlers[number](number, self._held.pop(number))

    def __exit__(self, *_: object) -> None:
        self._is_holding = False
        try:
            while self._replaced:
                number, action = self._replaced[-1]
                handler = self._handlers[number]
                while isinstance(handler, Deferred) and not handler._is_holding:
                    handler = handler._handlers[number]
                if (current := _signal.getsignal(number)) is self:
                    _signal.signal(number, handler)
                if current is self or current == handler:  # or else a handler has chosen a new one
                    system.restore_signal_action(number, action)
                self._replaced.pop()
            self.deliver()
        except BaseException:  # one handler's exception must not cost the others their turn
            if self._replaced or self._held:
                self.__exit__()
            raise


_last_seen: tuple[list[object], dict[int, _Handler]] = [], {}


def _python_handlers() -> dict[int, _Handler]:
    """Nothing tells us when a handler is set, so every signal is looked at each time."""
    global _last_seen
    settings, (known, handlers) = list(map(_signal.getsignal, system.CATCHABLE_SIGNALS)), _last_seen
    if settings != known:
        numbered = zip(system.CATCHABLE_SIGNALS, settings, strict=True)
        handlers = {number: each for number, each in numbered if callable(each)}
        _last_seen = settings, handlers
    return handlers


def _is_for_the_wrong_thread(error: BaseException) -> bool:
    """Only the main thread is interrupted, and elsewhere `signal` itself raises, with no frame below it."""
    trace = error.__traceback__
    return isinstance(error, ValueError) and trace is not None and trace.tb_next is None
