"""Storing against recomputing: which named results an evaluation stores besides those that it was asked for.

`worth_storing` may look at nothing but the graph's structure and each node's `standing`, as its answer is
cached on those.
"""

from collections.abc import Collection, Container, Iterable

from lazyexpr.compiler.operators import Operator
from lazyexpr.expression.node import Node, reachable
from lazyexpr.expression.operations import (
    LOAD,
    Concat,
    Extern,
    Gather,
    Recurrence,
    Reindex,
    Search,
    While,
    regroups,
)
from lazyexpr.expression.program import Capture

COSTLY = 16  # in the units of Operator.cost
_READING_COST = 8  # of each input besides the first, which a stored result would replace
_INDEXING_COST = 16  # of a gather or a join, which also makes each reader's kernel unlike the others
_RUNS_BEFORE_STORING_CHEAP_WORK = 3
_UNBOUNDED = 1 << 40  # beyond any work that Ctrl-C is made to wait for

# A result that is far larger than its inputs comes of broadcasting or counting, and was perhaps never meant
# to fit in memory. It is stored up to the first size, or up to the second if its elements are costly.
_ALWAYS_AFFORDABLE_BYTES = 1 << 24
_AFFORDABLE_IF_COSTLY_BYTES = 1 << 28


def standing(node: Node, graph: Container[Node], spent: Container[Node]) -> int:
    """Who else wants a node of the graph, and how often it has been computed, as one number."""
    handle = node.handle
    number = len(node.inputs) << 5 | (node in spent) << 4 | (handle is not None and handle() is not None) << 3
    for edge in node.users:
        if (user := edge()) is not None and user not in graph and node in user.inputs:
            number |= 4
            break
    return number | node.runs if node.runs < _RUNS_BEFORE_STORING_CHEAP_WORK else number | 3


def worth_storing(capture: Capture, results: list[Node], spent: Collection[Node]) -> list[Node]:
    kept = [node for node in _worth_keeping(capture, results) if node not in results]
    return kept if capture.only_maps else kept + _still_wanted(capture, results + kept, spent)


def held_and_costly(root: Node) -> list[Node]:
    """What `worth_storing` would choose if every named result on the way to `root` were read again."""
    if not any(operand.inputs for operand in root.inputs):
        return [root]
    return _worth_keeping(Capture([root]), [root], expects_reuse=True)


def _worth_keeping(capture: Capture, results: list[Node], expects_reuse: bool = False) -> list[Node]:
    kept: list[Node] = []
    unstored: dict[Node, set[Node]] = {}  # the work that each node takes, once those are stored
    carried: set[Node] = set()  # nameless nodes that are being computed again, and what follows from them
    multiplied = {x for node in capture.positions if isinstance(node.op, Extern) for x in node.inputs}
    for node in capture.positions:
        work = unstored[node] = {node}.union(*(unstored.get(operand, ()) for operand in node.inputs))
        follows_old_work = not carried.isdisjoint(node.inputs)
        if node in results or (
            _is_named(node) and (node in multiplied or _pays(node, work, follows_old_work, expects_reuse))
        ):
            kept.append(node)
            work.clear()
        elif node.inputs and not _is_named(node) and (node.runs or follows_old_work):
            carried.add(node)
    return kept


def _is_named(node: Node) -> bool:
    return bool(node.inputs) and node.has_handle and not isinstance(node.op, Reindex)


def _pays(node: Node, work: Collection[Node], follows_old_work: bool, expects_reuse: bool) -> bool:
    """A value that follows from old work under a new name is being carried round a loop."""
    if not (node.runs or follows_old_work or expects_reuse):
        return False
    cost = sum(
        _INDEXING_COST if isinstance(x.op, Gather | Search | Concat) else element_cost(x) for x in work
    )
    reading = _READING_COST * (sum(x.op is LOAD and x.layout.size == node.layout.size for x in work) - 1)
    is_due = (follows_old_work and not node.runs) or node.runs >= _RUNS_BEFORE_STORING_CHEAP_WORK
    if not (is_due or cost >= COSTLY or (node.runs and cost + reading >= COSTLY)):
        return False
    limit = _AFFORDABLE_IF_COSTLY_BYTES if cost >= COSTLY and node.runs else _ALWAYS_AFFORDABLE_BYTES
    return node.layout.nbytes <= max(2 * input_bytes(reachable([node])), limit)


def input_bytes(graph: Iterable[Node]) -> int:
    return sum(node.layout.high - node.layout.low for node in graph if node.op is LOAD)


def element_cost(node: Node) -> int:
    """What a map or a loop costs for each element. Other nodes count for nothing."""
    if isinstance(node.op, Recurrence | While):
        return _UNBOUNDED if isinstance(node.op, While) else node.op.routine.cost
    return node.op.cost(node.inputs[0].layout.dtype) if isinstance(node.op, Operator) else 0


def _still_wanted(capture: Capture, results: list[Node], spent: Collection[Node]) -> list[Node]:
    """The reductions, scans, loops and products on the way that a live tensor will need again.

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
