"""Pending expressions that read memory which is about to be written, and how they keep their values."""

import contextlib
from collections.abc import Collection, Iterable, Sequence

from lazyexpr.counters import count_copy
from lazyexpr.dtypes import U8
from lazyexpr.engine import guards, seals
from lazyexpr.engine.evaluation import DATA_ERRORS, copy_of, evaluate, pending
from lazyexpr.engine.overlap import overlaps
from lazyexpr.engine.statements import Write
from lazyexpr.expression.layout import dense
from lazyexpr.expression.node import Node, load, loads_in_use, reachable
from lazyexpr.expression.operations import Require
from lazyexpr.runtime import memory

_MOST_READERS_IN_ONE_PLAN = 8
_MOST_COMPARED = 256
_SMALL_SHARE = 8  # a reader this many times smaller than a snapshot is not worth keeping one for


def secure(writes: Sequence[Write], spent: Collection[Node]) -> tuple[list[Node], list[Node]]:
    """Move readers of the destinations to a snapshot, or else return them, to be computed with the write.

    Also returns the spent values that read the destinations.
    """
    if not (loads := _threatened(writes)):
        return [], []
    for seal in seals.among(loads) if seals.live else ():
        guards.forget(seal)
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
    snapshot_bytes = min(_span(loads)[1], _nbytes(loads))
    is_dearer = _nbytes(readers) > 2 * snapshot_bytes
    # If the write itself reads the memory out of step, the same snapshot spares it a temporary.
    in_step = {(destination.address, destination.layout) for destination, _ in writes}
    operands = reachable(value for _, value in writes)
    is_dearer |= any(node in operands and (node.address, node.layout) not in in_step for node in loads)
    # Nor may a write fail on account of some other expression's data.
    if is_dearer or _may_fail(readers):
        small = [node for node in readers if node.layout.nbytes * _SMALL_SHARE <= snapshot_bytes]
        with contextlib.suppress(*DATA_ERRORS):  # it is raised again for whoever wants the value
            evaluate(small if is_dearer else readers)
        if not pending(readers):
            return secure(writes, spent) if outdated else ([], [])
        # What reads memory that has changed already can only fail, so it needs no snapshot.
        broken = [seal for seal in seals.among(loads) if not seal.holds()]
        sound = [node for node in loads if node.storage not in broken]
        _snapshot(sound, "a pending expression reads memory that is being written")
        return [], []
    if len(readers) > _MOST_READERS_IN_ONE_PLAN or not all(node.layout.size for node in readers):
        evaluate(readers)
    return pending(readers), outdated


def _may_fail(readers: list[Node]) -> bool:
    graph = reachable(readers)
    return any(isinstance(node.op, Require) for node in graph) or bool(seals.live and seals.among(graph))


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
            if node is destination or overlaps(_all_that_must_stay(node), destination):
                threatened[node] = None
    return list(threatened)


def _all_that_must_stay(node: Node) -> Node:
    """A seal breaks at a change anywhere under it."""
    seal = node.storage
    return load(dense((seal.nbytes,), U8, "cpu"), seal, seal.address) if type(seal) is seals.Seal else node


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
        if span < _nbytes(group):
            whole = copy_of(load(dense((span,), U8, group[0].layout.device), group[0].storage, start))
            evaluate([whole])
            twins = [load(node.layout, whole.storage, whole.address + node.address - start) for node in group]
        else:
            twins = [copy_of(node) for node in group]
            evaluate(twins)
        for node, twin in zip(group, twins, strict=True):
            node.hand_users_to(twin)
