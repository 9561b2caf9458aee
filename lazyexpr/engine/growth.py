"""Keeps pending graphs small, so that a loop runs on a few plans, each of which is one turn or a few.

A graph is cut at a *checkpoint*, which stores the results that still have names. Checkpoints come at the
same place in the user's program each time, or every one of them would need a new plan.
"""

import contextlib
from collections.abc import Sequence
from weakref import ref

from lazyexpr import callers
from lazyexpr.engine import eager
from lazyexpr.engine.evaluation import DATA_ERRORS, evaluate, lock, pending
from lazyexpr.engine.pinning import is_bloated
from lazyexpr.engine.retention import input_bytes
from lazyexpr.expression.node import LOAD_WEIGHT, Node, reachable
from lazyexpr.expression.operations import LOAD, Concat
from lazyexpr.expression.program import Capture

# A new node whose weight passes this is looked at. In eager mode all are, and all are computed.
BUDGET = 0 if eager.ENABLED else 96
LIGHTEST_TURN = 12  # in weight; a lighter graph is not worth finding out where the program is
_MOST_SITES = 1024
_MOST_FOLLOWERS = 16
_ALWAYS_STORED_BYTES = 1 << 20

_cut_sites: set[callers.Site] = set()  # where a graph has grown too large before
_latest: dict[callers.Site, ref[Node]] = {}  # what `came_round` was last given at each


def limit(node: Node) -> None:
    """Compute a node if its graph really is too large, or keeps too much dead memory alive.

    The first time, a graph may grow to twice the budget. From then on that place cuts it at the budget, so
    no other place in a loop gets the chance.
    """
    is_cut_site = bool(_cut_sites) and callers.site() in _cut_sites
    if not is_cut_site and node.weight <= 3 * BUDGET:
        return  # weight counts a shared node many times, and a walk at every step would be quadratic
    graph = reachable([node])
    weight = len(graph) + (LOAD_WEIGHT - 1) * sum(each.op is LOAD for each in graph)
    if eager.ENABLED or is_bloated(graph, node):
        evaluate([node])
    elif weight > (BUDGET if is_cut_site else 2 * BUDGET):
        if len(_cut_sites) >= _MOST_SITES:
            _cut_sites.clear()
        if site := callers.site():
            _cut_sites.add(site)
        _checkpoint([node])
        evaluate([node])
    elif node.op is not LOAD:
        node.weight = weight


def came_round(reader: Node, operands: Sequence[Node], rereads: bool) -> None:
    """Called with a new node that is not a map. It may be built on what the same place built a turn ago.

    Fusing such turns gains nothing, and if the reader `rereads` elements, as a stencil does, each would
    multiply the work of the last. Otherwise the operands need not be stored: they may be temporaries.
    """
    if reader.weight <= LIGHTEST_TURN or not any(x.inputs for x in operands) or not (site := callers.site()):
        return
    if len(_latest) >= _MOST_SITES:
        _latest.clear()
    edge, _latest[site] = _latest.get(site), ref(reader)
    if (earlier := edge and edge()) and earlier in reachable(operands):
        _checkpoint(operands, without=() if rereads else operands, but_not=reader)
        if earlier in reachable(operands):
            _checkpoint(operands, but_not=reader)


def _checkpoint(roots: Sequence[Node], without: Sequence[Node] = (), but_not: Node | None = None) -> None:
    with lock:
        graph = _in_order(roots)
        largest = max(2 * input_bytes(graph), _ALWAYS_STORED_BYTES)
        named = [node for node in graph if node.has_handle and node not in without]
        nodes = pending([*named, *_followers(graph, but_not)])
        nodes = [node for node in nodes if node.layout.nbytes <= largest and node not in without]
        with contextlib.suppress(*DATA_ERRORS):  # it is raised again for whoever wants the value
            if any(type(node.op) is Concat for node in graph):
                # A kernel can keep clear of a join's seams only if it has one result.
                for node in [node for node in Capture(nodes).positions if node in nodes]:
                    evaluate([node])
            evaluate(nodes)


def _in_order(roots: Sequence[Node]) -> dict[Node, None]:
    """`reachable`, in an order that is the same each turn."""
    found = dict.fromkeys(roots)
    queue = list(found)
    for node in queue:
        queue += [operand for operand in dict.fromkeys(node.inputs) if operand not in found]
        found.update(dict.fromkeys(node.inputs))
    return found


def _followers(graph: dict[Node, None], but_not: Node | None) -> list[Node]:
    """Other named results that read the graph's nameless nodes, and would compute them all over again."""
    queue = [node for node in graph if node.inputs and not node.has_handle]
    seen = {*graph, but_not}
    found: list[Node] = []
    for node in queue:
        for user in node.live_users():
            if user not in seen:
                seen.add(user)
                (found if user.has_handle else queue).append(user)
        if len(found) > _MOST_FOLLOWERS:
            return []
    return found
