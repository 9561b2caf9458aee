"""Whether loads have memory in common."""

import functools
from collections.abc import Iterable

import numpy as np

from lazyexpr.expression.layout import Layout
from lazyexpr.expression.node import Node
from lazyexpr.runtime import memory

_EFFORT = 1000  # exact overlap is NP-complete; past this many candidates, assume the worst
_MOST_INTERLEAVED = 256  # loads whose ranges of addresses all meet, as a matrix's columns do


def overlaps(first: Node, second: Node) -> bool:
    """Whether two loads may have a byte in common."""
    if first.storage.map and _are_in_two_maps_of_a_file(first.storage, second.storage):
        return True
    return layouts_meet(first.layout, second.layout, second.address - first.address)


def layouts_meet(first: Layout, second: Layout, distance: int) -> bool:
    """The same, given how far the second's first element is from the first's."""
    if first.low >= distance + second.high or distance + second.low >= first.high:
        return False
    return not distance or _meet(first, second, distance)


def _are_in_two_maps_of_a_file(first: memory.Storage, second: memory.Storage) -> bool:
    """If so, their addresses say nothing."""
    if not (first.map and second.map):
        return False
    return first.extent is second.extent and first.map.start != second.map.start


@functools.lru_cache(maxsize=1024)
def _meet(first: Layout, second: Layout, distance: int) -> bool:
    anywhere = 1 << 60  # NumPy only does arithmetic on the addresses
    arrays = memory.as_ndarray(first, None, anywhere), memory.as_ndarray(second, None, anywhere + distance)
    try:
        return np.shares_memory(*arrays, max_work=_EFFORT)  # type: ignore
    except np.exceptions.TooHardError:
        return True


def any_overlap(loads: Iterable[Node]) -> bool:
    """Whether any two of the loads may have a byte in common."""
    unfinished: list[Node] = []
    earliest: dict[memory.Extent, memory.Storage] = {}
    for node in sorted(loads, key=lambda node: node.address + node.layout.low):
        storage = node.storage
        if storage.map and _are_in_two_maps_of_a_file(earliest.setdefault(storage.extent, storage), storage):
            return True
        start = node.address + node.layout.low
        unfinished = [other for other in unfinished if other.address + other.layout.high > start]
        if len(unfinished) >= _MOST_INTERLEAVED or any(overlaps(other, node) for other in unfinished):
            return True
        unfinished.append(node)
    return False
