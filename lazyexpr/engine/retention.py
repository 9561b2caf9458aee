"""Which intermediate results an evaluation stores, besides those that it was asked for."""

from collections.abc import Collection

from lazyexpr.expression.node import Node, reachable
from lazyexpr.expression.operations import LOAD, Reindex, regroups
from lazyexpr.expression.program import Capture
from lazyexpr.operators import Operator

_COSTLY = 16  # in the units of Operator.cost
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
    inputs = [each.layout.high - each.layout.low for each in graph if each.op is LOAD]
    if node.layout.nbytes > max(2 * sum(inputs), _ALWAYS_AFFORDABLE_BYTES):
        return False  # it comes of broadcasting or counting, and was perhaps never meant to fit in memory
    return sum(map(element_cost, graph)) >= _COSTLY or node.runs >= _RUNS_BEFORE_STORING_CHEAP_WORK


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
