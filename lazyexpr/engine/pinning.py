"""The budget of *pinned* memory, in which no tensor lies and which only pending expressions keep alive."""

import contextlib
from collections.abc import Collection, Iterable

from lazyexpr.engine import recording
from lazyexpr.engine.evaluation import DATA_ERRORS, evaluate, lock
from lazyexpr.expression.node import Node, all_loads_in_use, reachable
from lazyexpr.expression.operations import LOAD
from lazyexpr.runtime import memory

_MOST_PINNED_BYTES = 1 << 28
_MOST_PINNED_ARRAYS = 4
_BYTES_BETWEEN_LOOKS = 1 << 25  # of new memory; more where there are many nodes to look at
_BYTES_FOR_EACH_NODE = 1 << 13

Range = tuple[int, int]

next_look = _BYTES_BETWEEN_LOOKS  # when `memory.obtained` passes this


def is_bloated(graph: Collection[Node], result: Node) -> bool:
    """Whether one graph alone is over the budget, and its result would take much less."""
    return _is_too_much(_pinned(graph), 2 * result.layout.nbytes)


def unpin() -> None:
    """If all graphs together are over the budget, compute the results that take much less than they pin."""
    global next_look
    if recording.recorder():  # their kernels would become part of the trace
        return
    with lock:
        loads = all_loads_in_use()
        pinned = _pinned(loads)
        results = _named_users([x for x in loads if _range(x) in pinned]) if _is_too_much(pinned) else []
        next_look = memory.obtained + max(
            _BYTES_BETWEEN_LOOKS, _BYTES_FOR_EACH_NODE * (len(loads) + len(results))
        )
        del loads  # so that each result frees its memory at once
        for node in results:
            own = pinned.intersection(_range(x) for x in reachable([node]) if x.op is LOAD)
            if not node.is_unguarded and 2 * node.layout.nbytes < _total(own):
                with contextlib.suppress(*DATA_ERRORS):  # it is raised again for whoever wants the value
                    evaluate([node])


def _named_users(loads: list[Node]) -> list[Node]:
    queue, seen = list(loads), set(loads)
    for node in queue:
        fresh = [user for user in dict.fromkeys(node.live_users()) if user not in seen]
        seen.update(fresh)
        queue += fresh
    return [node for node in queue if node.inputs and node.has_handle]


def _range(node: Node) -> Range:
    """An ndarray that was wrapped twice counts once."""
    return node.storage.address, node.storage.nbytes


def _pinned(nodes: Iterable[Node]) -> set[Range]:
    loads = [node for node in nodes if node.op is LOAD]
    return set(map(_range, loads)) - {_range(node) for node in loads if node.has_handle}


def _total(ranges: Iterable[Range]) -> int:
    return sum(nbytes for _, nbytes in ranges)


def _is_too_much(pinned: set[Range], allowed: int = 0) -> bool:
    return len(pinned) > _MOST_PINNED_ARRAYS and _total(pinned) > max(_MOST_PINNED_BYTES, allowed)
