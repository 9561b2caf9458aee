"""Pending expressions that read memory which is about to be written, and how they keep their values."""

from collections.abc import Collection, Iterable, Sequence

from lazyexpr.counters import count_copy
from lazyexpr.dtypes import U8
from lazyexpr.engine.evaluation import Write, evaluate, pending
from lazyexpr.engine.overlap import overlaps
from lazyexpr.expression.layout import copy_order, dense
from lazyexpr.expression.node import Node, load, loads_in_use, reachable
from lazyexpr.expression.operations import Require
from lazyexpr.operators import OPERATORS
from lazyexpr.runtime import memory

COPY = OPERATORS["cast"]

_MOST_READERS_IN_ONE_PLAN = 8
_MOST_COMPARED = 256


def secure(writes: Sequence[Write], spent: Collection[Node]) -> tuple[list[Node], list[Node]]:
    """Move readers of the destinations to a snapshot, or else return them, to be computed with the write.

    Also returns the spent values that read the destinations.
    """
    loads = _threatened(writes)
    readers: list[Node] = []
    outdated: list[Node] = []
    seen: set[Node] = set()
    stack = list(loads)
    while stack:
        for user in stack.pop().live_users():
            if user not in seen:
                seen.add(user)
                (outdated if user in spent else readers if user.has_handle else stack).append(user)
    if not readers:
        return readers, outdated
    # Computing a reader costs a write and is probably wanted anyway; a snapshot costs a read and a write.
    is_dearer = sum(node.layout.nbytes for node in readers) > 2 * min(_span(loads)[1], _nbytes(loads))
    # If the write itself reads the memory out of step, the same snapshot spares it a temporary.
    in_step = {(destination.address, destination.layout) for destination, _ in writes}
    operands = reachable(value for _, value in writes)
    is_dearer |= any(node in operands and (node.address, node.layout) not in in_step for node in loads)
    # Nor may a write fail on account of some other expression's data.
    if is_dearer or any(isinstance(node.op, Require) for node in reachable(readers)):
        _snapshot(loads, "a pending expression reads memory that is being written")
        return [], []
    if len(readers) > _MOST_READERS_IN_ONE_PLAN or not all(node.layout.size for node in readers):
        evaluate(readers)
    return pending(readers), outdated


def _threatened(writes: Sequence[Write]) -> list[Node]:
    """The loads in use that the destinations may overlap.

    Past a few hundred of either, every load in the same extent counts. Otherwise a loop that writes row
    after row would look through the readers of all the other rows each time.
    """
    threatened: dict[Node, None] = {}
    in_use: dict[memory.Extent, list[Node]] = {}
    for destination, _ in writes:
        if (extent := destination.storage.extent) not in in_use:
            in_use[extent] = loads_in_use(extent)
        loads = in_use[extent]
        if len(loads) > _MOST_COMPARED or len(writes) > _MOST_COMPARED:
            threatened |= dict.fromkeys(loads)
            loads.clear()
        for node in loads:
            if overlaps(node, destination):
                threatened[node] = None
    return list(threatened)


def _span(loads: Iterable[Node]) -> tuple[int, int]:
    """The first address that the loads touch, and the bytes from there to the last."""
    edges = [node.address + edge for node in loads for edge in (node.layout.low, node.layout.high)]
    return min(edges), max(edges) - min(edges)


def _nbytes(nodes: Iterable[Node]) -> int:
    return sum(node.layout.nbytes for node in nodes)


def _snapshot(loads: Sequence[Node], reason: str) -> None:
    """Move the loads' users to a copy: of the whole range once, or of each load if that is less."""
    groups: dict[object, list[Node]] = {}
    for node in loads:
        mapped = node.storage.map  # the addresses between two maps of a file may be nobody's
        groups.setdefault(mapped.start if mapped else node.storage.extent, []).append(node)
    for group in groups.values():
        start, span = _span(group)
        count_copy(reason)
        if span <= _nbytes(group):
            whole = copy_of(load(dense((span,), U8, group[0].layout.device), group[0].storage, start))
            evaluate([whole])
            twins = [load(node.layout, whole.storage, whole.address + node.address - start) for node in group]
        else:
            twins = [copy_of(node) for node in group]
            evaluate(twins)
        for node, twin in zip(group, twins, strict=True):
            node.hand_users_to(twin)


def copy_of(node: Node) -> Node:
    layout = node.layout
    return Node(COPY, (node,), dense(layout.shape, layout.dtype, layout.device, copy_order(layout)))
