"""A graph's entries with what the user knows them by: names, values, views and source. It holds no memory."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import ref

import numpy as np

from lazyexpr import callers
from lazyexpr.api.tensor import Tensor
from lazyexpr.compiler.operators import Operator
from lazyexpr.engine.evaluation import COPY
from lazyexpr.expression import operations
from lazyexpr.expression.layout import Layout
from lazyexpr.expression.node import Node
from lazyexpr.expression.operations import LOAD, SCALAR, Compact, Extern, Loop, Operation, Reindex
from lazyexpr.expression.program import Capture
from lazyexpr.inspection.source import Source
from lazyexpr.inspection.subscripts import as_written, view_text
from lazyexpr.inspection.words import printable

_LONGEST_NAME = 80


class Memory(NamedTuple):
    """A whole array, of which a load or a destination may be a view."""

    identity: ref[Node]
    name: str
    layout: Layout
    source: Source | None = None  # of the expression that made it, or needed it made
    is_computed: bool = False  # whether it was pending once


@dataclass(eq=False)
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
    within: frozenset[int] = frozenset()  # the positions of such results, if nothing else needs this item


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
            view = base.layout, layout, address - base.address, _source(node.origin)
            written = as_written(*view)
            return self._memory(base, written.base if written else ""), view_text(*view)
        around = [x for x in others if _holds(x, node.layout, node.address)]
        base = max(around, key=_wholeness, default=node)
        if base is node:
            source = _source(node.origin)  # it may be a view that has outlived its base
            texts = [x.base + x.text for x in (source.views() if source else ()) if x.base]
            return self._memory(node, texts[0] if texts else ""), ""
        memory, text = self.locate(base)
        return memory, text + view_text(
            base.layout, node.layout, node.address - base.address, _source(node.origin)
        )

    def of(self, node: Node) -> str:
        return self.held(node) or _assigned(node)

    def held(self, node: Node) -> str:
        return self.given.get(node) or self._globals.get(node, "")

    def _memory(self, base: Node, read_as: str = "") -> Memory:
        return Memory(
            _identity(base), self.of(base) or read_as, base.layout, _source(base.origin), base.runs > 0
        )


def _assigned(node: Node) -> str:
    if not node.origin or node.origin[2] < 0:
        return ""
    source = Source(*node.origin[:2])
    if isinstance(node.op, Loop) and len(source.variables) == len(node.op.routine.results):
        return source.variables[node.op.component]
    return source.variable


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
    for position, origin in _find_calls(items, capture, nodes, wanted).items():
        item, node = items[position], nodes[position]
        item.identity, item.source = _identity(node), _source(origin)
        if isinstance(item.op, Compact) and (mask := items[item.inputs[1]]).memory:
            base = mask.memory.identity()  # a copy, which the line that selects has made but not named
            mask.memory = mask.memory._replace(name=names.held(base) if base else "")
        # The copy that `grad` makes of an argument comes from the call that returns the gradient.
        is_passing_copy = _is_plain_copy(items, item) and position not in wanted and not node.has_handle
        item.name = "" if item.is_inner or is_passing_copy else names.of(node)
        if isinstance(item.op, Reindex):
            item.text = view_text(items[item.inputs[0]].layout, item.layout, item.op.offset, item.source)
        if item.memory and item.is_inner and (base := item.memory.identity()) and _is_made_in(base, origin):
            item.memory = item.memory._replace(name=names.held(base), source=item.source)
    _name_as_read(items)
    return items


def _is_plain_copy(items: Sequence[Item], item: Item) -> bool:
    before = items[item.inputs[0]].layout if item.op is COPY else None
    return before is not None and (before.shape, before.dtype) == (item.layout.shape, item.layout.dtype)


def _is_made_in(node: Node, call: callers.Origin | None) -> bool:
    return node.origin[:2] == call[:2] if node.origin and call else node.runs > 0


def _name_as_read(items: list[Item]) -> None:
    """An array that has no name of its own takes the one under which an operation reads it."""
    found = {item.memory.identity: item.memory.name for item in items if item.memory and item.memory.name}
    for item in items:
        for operand, name in _written_operands(items, item):
            while _is_plain_copy(items, operand) or (operand.op is COPY and operand.is_inner):
                operand = items[operand.inputs[0]]
            if name and operand.memory and not operand.text:
                found.setdefault(operand.memory.identity, name)
    for item in items:
        if item.memory and not item.memory.name:
            item.memory = item.memory._replace(name=found.get(item.memory.identity, ""))


def _written_operands(items: Sequence[Item], item: Item) -> list[tuple[Item, str]]:
    """Only where there is no doubt which of them is which."""
    if not item.source or item.is_backward or item.is_inner:
        return []
    operands, names, callee = [items[x] for x in item.inputs], item.source.operands, item.source.callee
    if isinstance(item.op, Operator | Extern) and callee in ("", operations.name(item.op)):
        is_alone = not any(x.is_inner and x.inputs and x.op is not COPY for x in operands)
        is_swapped = not callee and item.layout.dtype.kind == "b" and any(x.op is SCALAR for x in operands)
        if is_alone and not is_swapped and len(names) == len(operands):  # `0 < x` is built as `x > 0`
            return list(zip(operands, names, strict=True))
    for operand in operands:
        operands += [items[x] for x in operand.inputs if operand.is_inner and items[x] not in operands]
    given = [x for x in operands if x.op is not SCALAR and (x.memory or not x.is_inner)]
    named = list(filter(None, names))
    return [(given[0], named[0])] if len(given) == len(named) == 1 and (names[0] or not callee) else []


def _find_calls(
    items: list[Item], capture: Capture, nodes: dict[int, Node], wanted: set[int]
) -> dict[int, callers.Origin | None]:
    """Marks the inner items, from the results down. Returns the origin of the call that each is in.

    An item stands for all equal nodes, and `nodes` is given the user's own if one of them is that.
    """
    origins: dict[int, callers.Origin | None] = {}
    reads: dict[int, dict[Node, list[int]]] = defaultdict(dict)  # for each item, the users of each node
    for user, position in capture.positions.items():
        for operand in filter(capture.positions.__contains__, user.inputs):
            reads[capture.positions[operand]].setdefault(operand, []).append(position)
    for position in sorted(nodes, reverse=True):
        item, node = items[position], nodes[position]
        edges = [(x, user) for x, users in reads[position].items() for user in users]
        # A gradient reads the insides of the calls that it differentiates, which need not open them.
        is_backward = bool(node.origin and node.origin[2] < 0)
        peers = [(x, user) for x, user in edges if items[user].is_backward == is_backward] or edges
        outer = [(x, user) for x, user in peers if callers.is_part_of(x.origin, origins[user])]
        inner = dict(outer)
        own = [x for x, _ in peers if x.origin and x not in inner]
        if own and position not in wanted:
            node = nodes[position] = own[0]
        # An inner node that has no origin never had a tensor. The user's own may lack one, but then has.
        is_users = position in wanted or node in own or (not node.origin and node.handle is not None)
        item.is_inner = bool(outer) and not is_users
        origin = origins[position] = origins[outer[0][1]] if item.is_inner else node.origin
        item.is_backward = bool(origin and origin[2] < 0)
        results = [items[user].within if items[user].is_inner else {user} for _, user in outer]
        if item.is_inner and all(results) and outer == peers:
            item.within = frozenset().union(*results)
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
