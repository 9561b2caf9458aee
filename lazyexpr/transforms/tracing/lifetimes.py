"""For how long anything can tell what a store left in memory."""

import bisect
import math
from collections import defaultdict
from collections.abc import Container, Sequence
from typing import NamedTuple

from lazyexpr.transforms.tracing.steps import Region, Step

_MOST_COMPARED = 64  # or a loop that writes row after row would take quadratic time


class _Access(NamedTuple):
    time: int
    is_write: bool
    region: Region


class Lifetimes:
    """Times are positions among the steps. The `kept` sources can be seen after the last."""

    def __init__(self, steps: Sequence[Step], argument_count: int, kept: Container[int]) -> None:
        self._argument_count = argument_count
        self._kept = kept
        self._checks = [time for time, step in enumerate(steps) if step.may_fail]
        self._accesses: defaultdict[int, list[_Access]] = defaultdict(list)
        for time, step in enumerate(steps):
            for is_write, regions in enumerate((step.reads(), step.targets)):
                for region in regions:
                    self._accesses[region.source].append(_Access(time, bool(is_write), region))

    def last_use(self, region: Region, written_at: int) -> float:
        """The last time at which the value may be wanted. A dead store gives its own."""
        accesses, is_argument = self._accesses[region.source], region.source < self._argument_count
        first = bisect.bisect(accesses, written_at, key=lambda access: access.time)
        last = written_at
        for time, is_write, other in accesses[first : first + _MOST_COMPARED]:
            if is_write and other.covers(region):
                # The caller sees an argument as it stands when an error in the data is raised.
                checks = bisect.bisect(self._checks, time) if is_argument else 0
                return max(last, self._checks[checks - 1]) if checks else last
            if not is_write and other.meets(region):
                last = time
        if is_argument or region.source in self._kept:
            return math.inf
        return last if len(accesses) <= first + _MOST_COMPARED else accesses[-1].time
