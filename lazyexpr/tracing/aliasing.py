"""Which of a call's arrays lie in the same stretch of memory, found without comparing every pair."""

import bisect
from collections.abc import Sequence

from lazyexpr.expression.node import Node


def span(load: Node) -> tuple[int, int]:
    """The range of addresses that a load reaches."""
    return load.address + load.layout.low, load.address + load.layout.high


class Stretches:
    """Loads in groups, by position. The ranges of two groups never meet."""

    def __init__(self, loads: Sequence[Node]) -> None:
        self.groups: list[list[int]] = []
        self._starts: list[tuple[str, int]] = []
        reach = "", 0
        for place in sorted(range(len(loads)), key=lambda k: (loads[k].layout.device, span(loads[k]))):
            device, (start, stop) = loads[place].layout.device, span(loads[place])
            if not self.groups or (device, start) >= reach:
                self.groups.append([])
                self._starts.append((device, start))
            self.groups[-1].append(place)
            reach = max(reach, (device, stop))

    def around(self, load: Node) -> list[int]:
        """The one group that might hold all of this other load."""
        found = bisect.bisect(self._starts, (load.layout.device, span(load)[0]))
        return self.groups[found - 1] if found else []
