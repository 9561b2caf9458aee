"""The time that no measured activity accounts for, shared among lines by a thread that looks now and then."""

import sys
import threading
from time import perf_counter

from lazyexpr.inspection.lines import LineProfile, Rows

_PERIOD = 0.01  # seconds
_LONGEST_PERIOD = 0.04  # a look takes a core from a running kernel, so those that find one grow rarer
# How long the sampler waits before it asks for the GIL. At Python's 5 ms it would get that only when a kernel
# was launched, and the launching line would answer for the Python of all the others.
_SWITCH_INTERVAL = 0.0001


class Clock:
    """One thread's measured activities, which may lie within one another."""

    __slots__ = ("inner", "outermost")

    def __init__(self) -> None:
        self.inner = 0.0  # the seconds of those that have ended within the present one, or outside any
        self.outermost: tuple[float, float] | None = None  # when it began, and `inner` before that


class Sampler:
    """Of the thread that makes it."""

    def __init__(self, rows: Rows, clock: Clock, first: LineProfile) -> None:
        self._rows, self._clock, self._latest = rows, clock, first
        self._target = threading.get_ident()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._sample, name="lazyexpr sampler", daemon=True)
        self._usual_interval = sys.getswitchinterval()
        self._charged_until = perf_counter() - clock.inner  # on a clock that stops during activities
        self._thread.start()
        sys.setswitchinterval(min(self._usual_interval, _SWITCH_INTERVAL))

    def stop(self) -> None:
        now = perf_counter()
        self._stopping.set()
        self._thread.join()
        self._charge(now - self._clock.inner)
        if self._usual_interval > 1.5 * _SWITCH_INTERVAL:  # or else another profile is to put it back
            sys.setswitchinterval(self._usual_interval)

    def _sample(self) -> None:
        period = _PERIOD / 8  # so that a short profile has samples too
        while not self._stopping.wait(period):
            period = min(2 * period, _LONGEST_PERIOD)
            now, clock = perf_counter(), self._clock
            began, measured = clock.outermost or (now, clock.inner)
            # An activity that has only just begun is what released the GIL, so the sample fell due in Python.
            if now - began < 2 * _SWITCH_INTERVAL and not self._stopping.is_set():
                self._latest = self._rows.at(sys._current_frames().get(self._target))
                self._charge(began - measured)
                period = min(period, _PERIOD)

    def _charge(self, until: float) -> None:
        if until > self._charged_until:
            self._latest.python_seconds += until - self._charged_until
            self._charged_until = until
