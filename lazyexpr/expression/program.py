"""A graph as plain, hashable data: the planner's whole input, and so the key of its cache.

Addresses and the values of scalars are left out, so a repeated statement gives the same program.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from lazyexpr.compiler.operators import Operator
from lazyexpr.expression.layout import Layout
from lazyexpr.expression.node import Node
from lazyexpr.expression.operations import LOAD, SCALAR, Loop, Operation


class Entry(NamedTuple):
    op: Operation
    layout: Layout
    inputs: tuple[int, ...]  # positions of earlier entries


class Program(NamedTuple):
    entries: tuple[tuple[Operation, Layout, tuple[int, ...]], ...]  # each laid out as an `Entry`
    stores: tuple[tuple[int, Layout], ...]  # an entry's position, and the layout of its destination


class Capture:
    """The graph under `roots` in dependency order, with equal subexpressions merged."""

    __slots__ = ("entries", "leaves", "only_maps", "positions")

    def __init__(self, roots: Sequence[Node]) -> None:
        # Bare tuples with the fields of an Entry: this runs on every assignment.
        entries: list[tuple[Operation, Layout, tuple[int, ...]]] = []
        leaves: list[Node] = []
        positions: dict[Node, int] = {}
        known: dict[Any, int] = {}
        loops: dict[Any, list[Any]] = {}
        only_maps = True
        stack = list(roots)[::-1]
        while stack:
            node = stack.pop()
            if node in positions:
                continue
            op, layout = node.op, node.layout
            if op is LOAD or op is SCALAR:
                key: Any = (layout, node.data)
                inputs: list[Any] = []
            else:
                # A scalar is known by its value here, but gets a place of its own for each use:
                # otherwise two numbers that happen to be equal would make another kernel.
                inputs = [
                    (operand.layout, operand.data) if operand.op is SCALAR else positions.get(operand)
                    for operand in node.inputs
                ]
                if None in inputs:
                    stack.append(node)
                    stack += [operand for operand in node.inputs[::-1] if operand.op is not SCALAR]
                    continue
                key = (op, layout, *inputs)
            position = known.get(key)
            if position is None:
                if op is LOAD or op is SCALAR:
                    leaves.append(node)
                elif type(op) is not Operator:
                    only_maps = False
                    if isinstance(op, Loop):  # its components must share their scalars, to be one loop
                        inputs = loops.setdefault((op.routine, *inputs), inputs)
                for place, operand in enumerate(node.inputs):
                    if type(inputs[place]) is tuple:
                        inputs[place] = len(entries)
                        entries.append((SCALAR, operand.layout, ()))
                        leaves.append(operand)
                position = known[key] = len(entries)
                entries.append((op, layout, tuple(inputs)))
            positions[node] = position
        self.entries = tuple(entries)
        self.leaves = leaves  # the loads and scalars, in the order of their entries
        self.positions = positions  # in dependency order
        self.only_maps = only_maps
