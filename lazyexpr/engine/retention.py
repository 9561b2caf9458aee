"""Which intermediate results an evaluation stores, besides those that it was asked for."""

from collections.abc import Collection

from lazyexpr.expression.node import Node, reachable
from lazyexpr.expression.operations import LOAD, Reindex, regroups
from lazyexpr.expression.program import Capture
from lazyexpr.operators import Operator

COSTLY = 16  # in the units of Operator.cost
_RUNS_BEFORE_STORING_CHEAP_WORK = 3
_ALWAYS_AFFORDABLE_BYTES = 1 << 24


def worth_storing(capture: Capture, results: list[Node], spent: Collection[Node]) -> list[Node]:
    repeated = [node for node in capture.positions if node not in results and is_repeated_work(node)]
    return repeated if capture.only_maps else repeated + _still_wanted(capture, results + repeated, spent)


def is_repeated_work(node: Node) -> bool:
    """Whether a named result keeps being computed afresh, as one defined ahead of a loop would be."""
    if not node.runs or not node.inputs or isinstance(node.op, Reindex) or not node.has_handle:
        return False
    graph = reachable([node])
    is_dear = sum(map(element_cost, graph)) >= COSTLY or node.runs >= _RUNS_BEFORE_STORING_CHEAP_WORK
    return is_dear and _is_affordable(node, graph)


def held_and_costly(root: Node) -> list[Node]:
    """The named results on the way to `root` that would be costly to compute a second time."""
    kept: list[Node] = []
    unstored: dict[Node, set[Node]] = {}  # the work that each node would take, once those are stored
    for node in Capture([root]).positions:
        work = unstored[node] = {node}.union(*(unstored.get(operand, ()) for operand in node.inputs))
        is_named = node.inputs and node.has_handle and node is not root and not isinstance(node.op, Reindex)
        if is_named and sum(map(element_cost, work)) >= COSTLY and _is_affordable(node, reachable([node])):
            kept.append(node)
            work.clear()
    return kept


def _is_affordable(node: Node, graph: Collection[Node]) -> bool:
    """A far larger result comes of broadcasting or counting, and was perhaps never meant to fit in memory."""
    inputs = [each.layout.high - each.layout.low for each in graph if each.op is LOAD]
    return node.layout.nbytes <= max(2 * sum(inputs), _ALWAYS_AFFORDABLE_BYTES)


def element_cost(node: Node) -> int:
    """What a map costs for each element. Other nodes count for nothing."""
    return node.op.cost(node.inputs[0].layout.dtype) if isinstance(node.op, Operator) else 0


def _still_wanted(capture: Capture, results: list[Node], spent: Collection[Node]) -> list[Node]:
    """The reductions, scans and products on the way that a live tensor will need again.

    Another kernel might group their operations differently, so they are stored the first time.
    """
    # Only these can keep one alive. Another node may have thousands of users, too many to go through.
    downstream: dict[Node, None] = {}
    for node in capture.positions:
        if (node.inputs and regroups(node.op)) or not downstream.keys().isdisjoint(node.inputs):
            downstream[node] = None
    served = {*results, *spent}
    wanted: dict[Node, None] = {}

    def will_need_it(user: Node) -> bool:
        return user not in capture.positions or (user in wanted and not regroups(user.op))

    for node in reversed(downstream):
        if node not in served and (node.has_handle or any(map(will_need_it, node.live_users()))):
            wanted[node] = None
    return [node for node in wanted if regroups(node.op)]
