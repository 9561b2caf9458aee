"""Which of a call's arrays lie in the same stretch of memory, found without comparing every pair."""

import bisect
from collections import Counter
from collections.abc import Sequence

from lazyexpr.expression.node import Node


def span(load: Node) -> tuple[int, int]:
    """The range of addresses that a load reaches."""
    return load.address + load.layout.low, load.address + load.layout.high


class Stretches:
    """Loads in groups, by position. Two groups have no memory in common, even through a file."""

    def __init__(self, loads: Sequence[Node]) -> None:
        self.groups: list[list[int]] = []
        self._starts: list[tuple[str, int]] = []
        reach = "", 0
        maps = {(load.storage.extent, load.storage.map.start) for load in loads if load.storage.map}
        self._map_counts = Counter(extent for extent, _ in maps) if maps else {}
        for place in sorted(range(len(loads)), key=lambda k: self._range(loads[k])):
            device, start, stop = self._range(loads[place])
            if not self.groups or (device, start) >= reach:
                self.groups.append([])
                self._starts.append((device, start))
            self.groups[-1].append(place)
            reach = max(reach, (device, stop))

    def _range(self, load: Node) -> tuple[str, int, int]:
        """A space of addresses, and the load's part of it. In a file with several maps that is the whole."""
        if self._map_counts.get(extent := load.storage.extent, 0) > 1:
            return f"file {id(extent)}", 0, 1
        return load.layout.device, *span(load)

    def around(self, load: Node) -> list[int]:
        """The one group that might hold all of this other load."""
        found = bisect.bisect(self._starts, self._range(load)[:2])
        return self.groups[found - 1] if found else []
