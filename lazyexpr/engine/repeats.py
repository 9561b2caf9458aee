"""A short cut for the commonest statement: one elementwise expression that has been seen before.

Capturing a graph properly orders it and merges equal parts. To recognise one, it is enough to list
its nodes as they come, with which of its leaves are equal.
"""

from typing import Any, NamedTuple

from lazyexpr.engine.retention import is_repeated_work
from lazyexpr.expression.layout import Layout
from lazyexpr.expression.node import Node
from lazyexpr.expression.operations import LOAD, SCALAR
from lazyexpr.runtime import threads
from lazyexpr.runtime.executable import Executable
from lazyexpr.runtime.runner import Run

_MOST_STATEMENTS = 1024


class Statement(NamedTuple):
    plan: Executable
    order: list[int]  # where each of the plan's leaves is among those of the outline
    run: Run  # takes the outline's data, and then the destination's address


_known: dict[tuple[Any, ...], Statement] = {}


class Outline:
    """An expression's key and leaves, and the statement that it repeats if there is one."""

    __slots__ = ("data", "key", "leaves", "maps", "statement")

    def __init__(self, destination: Layout, value: Node) -> None:
        key: list[Any] = [threads.count, destination]
        leaves, data, maps = [], [], []
        numbers: dict[Node, int] = {}
        runs = 0
        queue = [value]
        for node in queue:
            if node in numbers:
                key.append(numbers[node])
                continue
            numbers[node] = len(key)
            op = node.op
            key.append(op)
            key.append(node.layout)
            if op is LOAD or op is SCALAR:
                leaves.append(node)
                data.append(node.data)
            else:
                maps.append(node)
                runs += node.runs
                queue += node.inputs
        if len(set(data)) < len(data):
            key.append(tuple(map(data.index, data)))
        self.key = tuple(key)
        self.leaves, self.data, self.maps = leaves, data, maps
        # Work that keeps being repeated is worth storing, which takes a plan of its own.
        is_routine = not runs or not any(map(is_repeated_work, maps))
        self.statement = _known.get(self.key) if is_routine else None

    def run(self, statement: Statement, address: bytes) -> None:
        self.data.append(address)
        statement.run(self.data)
        for node in self.maps:
            node.runs += 1

    def remember(self, plan: Executable, captured: list[Node]) -> None:
        if len(_known) >= _MOST_STATEMENTS:
            del _known[next(iter(_known))]
        order = [self.leaves.index(leaf) for leaf in captured]
        _known[self.key] = Statement(plan, order, plan.rearranged([*order, len(self.leaves)]))
