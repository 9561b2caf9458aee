"""A graph's entries with what the user knows them by: names, values, views and source. It holds no memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import ref

import numpy as np

from lazyexpr import callers
from lazyexpr.api.tensor import Tensor
from lazyexpr.engine.evaluation import COPY
from lazyexpr.expression.layout import Layout
from lazyexpr.expression.node import Node
from lazyexpr.expression.operations import LOAD, SCALAR, Operation, Reindex
from lazyexpr.expression.program import Capture
from lazyexpr.inspection.source import Source
from lazyexpr.inspection.subscripts import view_text
from lazyexpr.inspection.words import printable

_LONGEST_NAME = 80


class Memory(NamedTuple):
    """A whole array, of which a load or a destination may be a view."""

    identity: ref[Node]
    name: str
    layout: Layout


@dataclass
class Item:
    op: Operation
    layout: Layout
    inputs: tuple[int, ...]
    name: str = ""
    text: str = ""  # a scalar's value, or how a view reads its base
    memory: Memory | None = None  # of a load
    identity: ref[Node] | None = None  # by which a later statement knows it, once it is in memory
    source: Source | None = None
    is_backward: bool = False  # whether it belongs to the gradient of its source
    is_inner: bool = False  # whether a call built it on the way to that call's result
    within: int | None = None  # the position of that result, if nothing else needs this item


class Names:
    """What tensors are called: by a keyword or a parameter, or else by a variable of the user's."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self.given: dict[Node, str] = {}
        for name, tensor in tensors.items():
            if not isinstance(tensor, Tensor):
                raise TypeError(f"{name}= must name a Tensor, not {type(tensor).__name__}")
            self.given.setdefault(tensor._node, printable(name, _LONGEST_NAME))
        # Not the caller's locals: before Python 3.13, a look at those keeps them alive.
        self._globals = {
            value._node: printable(str(name), _LONGEST_NAME)
            for name, value in reversed(callers.users_globals().copy().items())
            if type(value) is Tensor and not str(name).startswith("_")
        }

    def locate(self, node: Node, others: Sequence[Node] = ()) -> tuple[Memory, str]:
        """The array that a load lies in, and its view of that. If no tensor has it, one of `others` may."""
        layout, address, handle = getattr(node, "stands_for", (node.layout, node.address, node.handle))
        owner: Any = handle and handle()
        own = owner._node if type(owner) is Tensor else None
        around = [
            x for x in (*self.given, own, *self._globals) if x and x.op is LOAD and _holds(x, layout, address)
        ]

        def fit(base: Node) -> tuple[bool, ...]:
            is_same, is_given = base.address == address and base.layout is layout, base in self.given
            return is_given, is_given and is_same, bool(self.of(base)), base is own, is_same

        if base := max(around, key=fit, default=None):
            text = view_text(base.layout, layout, address - base.address, _source(node.origin))
            return Memory(_identity(base), self.of(base), base.layout), text
        around = [x for x in others if _holds(x, node.layout, node.address)]
        base = max(around, key=_wholeness, default=node)
        if base is node:
            return Memory(_identity(node), self.of(node), node.layout), ""
        memory, text = self.locate(base)
        return memory, text + view_text(
            base.layout, node.layout, node.address - base.address, _source(node.origin)
        )

    def of(self, node: Node) -> str:
        assigned = Source(*node.origin[:2]).variable if node.origin and node.origin[2] >= 0 else ""
        return self.given.get(node) or self._globals.get(node) or assigned


def sketch(capture: Capture, roots: set[Node], names: Names) -> list[Item]:
    """An item for each of the capture's entries."""
    items = [Item(*entry) for entry in capture.entries]
    leaves, loads = iter(capture.leaves), [leaf for leaf in capture.leaves if leaf.op is LOAD]
    for item in items:
        if item.op is LOAD:
            item.memory, item.text = names.locate(next(leaves), loads)
        elif item.op is SCALAR:
            item.text = str(np.ndarray((), item.layout.dtype, next(leaves).data)[()])
    nodes: dict[int, Node] = {}
    for node, position in capture.positions.items():
        if position not in nodes or node in names.given or node in roots:
            nodes[position] = node
    wanted = {p for p, node in nodes.items() if node.origin and (node in roots or node in names.given)}
    for position, origin in _find_calls(items, nodes, wanted).items():
        item, node = items[position], nodes[position]
        item.identity, item.source = _identity(node), _source(origin)
        # The copy that `grad` makes of an argument comes from the call that returns the gradient.
        is_passing_copy = item.op is COPY and position not in wanted and not node.has_handle
        item.name = "" if item.is_inner or is_passing_copy else names.of(node)
        if isinstance(item.op, Reindex):
            item.text = view_text(items[item.inputs[0]].layout, item.layout, item.op.offset, item.source)
    return items


def _find_calls(
    items: list[Item], nodes: Mapping[int, Node], wanted: set[int]
) -> dict[int, callers.Origin | None]:
    """Marks the inner items, from the results down. Returns the origin of the call that each is in."""
    origins: dict[int, callers.Origin | None] = {}
    users: dict[int, list[int]] = {position: [] for position in range(len(items))}
    for position in sorted(nodes, reverse=True):
        item, node = items[position], nodes[position]
        # An inner node that has no origin never had a tensor. The user's own may lack one, but then has.
        is_users = position in wanted or (not node.origin and node.handle is not None)
        # A gradient reads the insides of the calls that it differentiates, which need not open them.
        is_backward = bool(node.origin and node.origin[2] < 0)
        peers = [user for user in users[position] if items[user].is_backward == is_backward] or users[
            position
        ]
        outer = [user for user in peers if callers.is_part_of(node.origin, origins[user])]
        item.is_inner = bool(outer) and not is_users
        origin = origins[position] = origins[outer[0]] if item.is_inner else node.origin
        item.is_backward = bool(origin and origin[2] < 0)
        results = {items[user].within if items[user].is_inner else user for user in outer}
        if item.is_inner and len(results) == 1 and outer == peers:
            item.within = results.pop()
        for operand in item.inputs:
            users[operand].append(position)
    return origins


def _identity(node: Node) -> ref[Node]:
    hash(identity := ref(node))  # which it can be later only if it has been while the node lived
    return identity


def _source(origin: callers.Origin | None) -> Source | None:
    return Source(*origin[:2]) if origin else None


def _wholeness(load: Node) -> tuple[int, ...]:
    return load.layout.high - load.layout.low, hasattr(load, "stands_for"), load.layout.c_contiguous


def _holds(base: Node, layout: Layout, address: int) -> bool:
    low, high = address + layout.low - base.address, address + layout.high - base.address
    return base.layout.device == layout.device and base.layout.low <= low and high <= base.layout.high
