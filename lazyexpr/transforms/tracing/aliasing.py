"""Which of a call's arrays lie in the same stretch of memory, found without comparing every pair."""

import itertools
from collections.abc import Sequence

from lazyexpr.expression.node import Node

Span = tuple[str, int, int]  # a device, and a range of its addresses


def span(load: Node) -> Span:
    return load.layout.device, load.address + load.layout.low, load.address + load.layout.high


def stretches(spans: Sequence[Span]) -> list[list[int]]:
    """Their positions, in groups that have no address in common."""
    groups: list[list[int]] = []
    device_reached, reach = "", 0
    for (device, start, stop), place in sorted(zip(spans, itertools.count())):
        if start >= reach or device != device_reached:
            groups.append([place])
            device_reached, reach = device, stop
        else:
            groups[-1].append(place)
            reach = max(reach, stop)
    return groups


def share_a_file(loads: Sequence[Node]) -> bool:
    """Whether any lie in two maps of one file, and so may overlap though no address shows it."""
    maps = {(load.storage.extent, load.storage.map.start) for load in loads if load.storage.map}
    return len({extent for extent, _ in maps}) < len(maps)
