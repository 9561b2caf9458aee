"""Keeps pending graphs small, so that a long loop runs in bounded memory on a few kernels.

Each graph has a budget of nodes. All graphs together have one of *pinned* memory, which no tensor lies in
and only pending expressions keep alive.
"""

import contextlib
from collections.abc import Iterable
from weakref import ref

from lazyexpr.engine import eager, recording
from lazyexpr.engine.evaluation import DATA_ERRORS, evaluate, lock
from lazyexpr.expression.node import LOAD_WEIGHT, Node, prune, reachable
from lazyexpr.expression.operations import LOAD
from lazyexpr.runtime import memory

# A new node whose weight passes this is looked at. In eager mode all are, and all are computed.
_BUDGET = 0 if eager.ENABLED else 256

_MOST_PINNED_BYTES = 1 << 28
_MOST_PINNED_ARRAYS = 4
_BYTES_BETWEEN_LOOKS = 1 << 25  # of new memory; more where there are many nodes to look at
_BYTES_FOR_EACH_NODE = 1 << 13

_results: list[ref[Node]] = []  # every pending node that was given a tensor, oldest first
_next_look = _BYTES_BETWEEN_LOOKS


def admit(node: Node) -> None:
    """Let a new result stay pending, as far as the budgets allow."""
    _results.append(ref(node))
    if len(_results) & 63 == 0:
        prune(_results)
    if node.weight > _BUDGET:
        _limit(node)
    if memory.Storage.total_bytes > _next_look:
        _unpin()


def _limit(node: Node) -> None:
    """Compute a node if its graph really is too large, or keeps too much dead memory alive."""
    graph = reachable([node])
    loads = [each for each in graph if each.op is LOAD]
    weight = len(graph) + (LOAD_WEIGHT - 1) * len(loads)
    # Short of the budget, or a graph just under it would be walked again at every step.
    if weight > _BUDGET * 3 // 4 or _is_too_much(_pinned(loads), 2 * node.layout.nbytes):
        evaluate([node])
    elif node.op is not LOAD:
        node.weight = weight


def _unpin() -> None:
    """If too much memory is pinned, compute the results that take much less than they pin."""
    global _next_look
    if recording.state.recorder:  # their kernels would become part of the trace
        return
    with lock:
        results = [node for edge in _results[:] if (node := edge()) and node.inputs and node.has_handle]
        graph = reachable(results)
        _next_look = memory.Storage.total_bytes + max(_BYTES_BETWEEN_LOOKS, _BYTES_FOR_EACH_NODE * len(graph))
        pinned = _pinned(graph)
        del graph
        for node in results if _is_too_much(pinned) else ():
            own = pinned.intersection(map(_range, _loads(reachable([node]))))
            if not node.is_unguarded and 2 * node.layout.nbytes < sum(nbytes for _, nbytes in own):
                with contextlib.suppress(*DATA_ERRORS):  # it is raised again for whoever wants the value
                    evaluate([node])


def _loads(nodes: Iterable[Node]) -> list[Node]:
    return [node for node in nodes if node.op is LOAD]


def _range(node: Node) -> tuple[int, int]:
    """An ndarray that was wrapped twice counts once."""
    return node.storage.address, node.storage.nbytes


def _pinned(nodes: Iterable[Node]) -> set[tuple[int, int]]:
    loads = _loads(nodes)
    return set(map(_range, loads)) - {_range(node) for node in loads if node.has_handle}


def _is_too_much(pinned: set[tuple[int, int]], allowed: int = 0) -> bool:
    total = sum(nbytes for _, nbytes in pinned)
    return len(pinned) > _MOST_PINNED_ARRAYS and total > max(_MOST_PINNED_BYTES, allowed)
