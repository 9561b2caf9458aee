"""From the programs of a function's statements to as few programs as will do.

Stores are held back. A later statement that reads one takes its expression in place of the memory, so
the two share a kernel, and a store that nothing else will read is never made. The held stores go out
together, as one program, when a statement reads or overwrites only part of one, or when the program has
grown large. A loop is cut at the same statement each time, so its programs repeat and compile once.
"""

import itertools
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

from lazyexpr.callers import Site
from lazyexpr.compiler.operators import Operator
from lazyexpr.engine.evaluation import COPY, copy_of
from lazyexpr.expression.layout import Layout, copy_order, dense
from lazyexpr.expression.node import Node
from lazyexpr.expression.operations import LOAD, SCALAR, Concat, Extern, Gather, Reduce, Reindex, Scan
from lazyexpr.expression.program import Capture
from lazyexpr.runtime.executable import executable
from lazyexpr.transforms.tracing import checks
from lazyexpr.transforms.tracing.lifetimes import Lifetimes
from lazyexpr.transforms.tracing.steps import Region, Role, Slot, Step

_BUDGET = 128  # entries; a program is cut here at a statement that has cut one before, or else at twice this
_STORE_WEIGHT = 12  # in entries, as each store is one more stream, or one more kernel

_TAKES_VIEWS = Operator | Reduce | Scan | Gather | Concat | Extern

Store = tuple[Region, Node]


class _Held(NamedTuple):
    region: Region
    value: Node
    last_use: float


class _Unmergeable(Exception):
    """The statement needs the held stores to be in memory."""


def merged(
    steps: Sequence[Step], argument_count: int, kept: Container[int], allocate: Callable[[Layout], Region]
) -> list[Step]:
    """Steps that leave the same in the arguments and the `kept` sources, and raise the same errors."""
    if not steps:
        return []
    merger = _Merger(argument_count, allocate, max(step.thread_count for step in steps))
    lifetimes = Lifetimes(steps, argument_count, kept)
    for time, step in enumerate(steps):
        merger.add(step, time, [lifetimes.last_use(region, time) for region in step.targets])
    merger.flush()
    return merger.steps


class _Merger:
    def __init__(self, argument_count: int, allocate: Callable[[Layout], Region], thread_count: int) -> None:
        self.steps: list[Step] = []
        self._argument_count = argument_count
        self._allocate = allocate
        self._thread_count = thread_count
        self._cut_sites: set[Site] = set()
        self._begin()

    def _begin(self) -> None:
        self._held: list[_Held] = []  # no two of them meet
        self._checks: list[Node] = []
        self._loaded: set[Region] = set()
        self._sites: dict[Node, frozenset[Site]] = {}  # of the earlier statements that a node is built on
        self._weight = 0
        self._device = ""

    def add(self, step: Step, time: int, last_uses: list[float]) -> None:
        if step.role in (Role.ALONE, Role.FALLBACK):
            self.flush()
            self.steps.append(step)
            return
        if step.role is Role.PLAIN and max(last_uses) == time:
            self._held = [held for held in self._held if held.last_use > time]
            return
        try:
            self._require_room(step)
            self._join(step, time, last_uses)
        except _Unmergeable:
            self.flush()
            self._join(step, time, last_uses)

    def _require_room(self, step: Step) -> None:
        if step.role is Role.CHECK and self._writes_arguments():
            raise _Unmergeable  # those writes stand, whatever the check finds
        if self._device not in ("", _device_of(step)):
            raise _Unmergeable
        for target in step.targets:
            if any(target != loaded and target.meets(loaded) for loaded in self._loaded):
                raise _Unmergeable  # one program would need a temporary
        weight = self._weight + len(step.program.entries) + _STORE_WEIGHT * len(self._held)
        if self._held and weight > (_BUDGET if step.site in self._cut_sites else 2 * _BUDGET):
            self._cut_sites.add(step.site)
            raise _Unmergeable

    def _join(self, step: Step, time: int, last_uses: list[float]) -> None:
        nodes = self._translated(step)
        held = [each for each in self._held if each.last_use > time]
        held = [each for each in held if not any(target.covers(each.region) for target in step.targets)]
        spoilt = [each for each in held if any(map(each.region.meets, step.targets))]
        for region, value, _ in spoilt:
            if _filler(value) is None or any(map(region.meets, self._loaded)) or self._checks:
                raise _Unmergeable
        for each in spoilt:  # a fill waits for nothing, so it can go ahead of the rest
            self._fill(each.region, each.value)
            held.remove(each)
        for (position, _), region, last_use in zip(step.program.stores, step.targets, last_uses, strict=True):
            if last_use > time:
                held.append(_Held(region, nodes[position], last_use))
                self._sites[nodes[position]] |= {step.site}
        if step.role is Role.CHECK:
            self._checks.append(nodes[-1])
        self._held = held
        self._loaded.update(_slot(node) for node in nodes if node.op is LOAD)
        self._weight += len(nodes)
        self._device = _device_of(step)

    def _translated(self, step: Step) -> list[Node]:
        """A node for each entry, with held values in place of the memory that awaits them."""
        nodes: list[Node] = []
        slots = iter(step.leaves)
        for (op, layout, inputs), origin in zip(step.program.entries, step.origins, strict=True):
            if op is LOAD or op is SCALAR:
                slot = next(slots)
                nodes.append(self._read(slot, step.site) if type(slot) is Region else _leaf(op, layout, slot))
                self._sites.setdefault(nodes[-1], frozenset())
            else:
                operands = [nodes[position] for position in inputs]
                if not isinstance(op, _TAKES_VIEWS):
                    operands = [
                        self._whole(x, step.program.entries[k][0] is LOAD, step.site)
                        for x, k in zip(operands, inputs, strict=True)
                    ]
                nodes.append(self._node(op, operands, layout, step.site))
            nodes[-1].origin = nodes[-1].origin or origin
        return nodes

    def _node(self, op: Any, inputs: Sequence[Node], layout: Layout, site: Site) -> Node:
        sites = frozenset[Site]().union(*(self._sites[operand] for operand in inputs))
        if site in sites and not isinstance(op, Operator):
            raise _Unmergeable  # turns of a stencil or a fold would gain nothing, or multiply the work
        node = Node(op, tuple(inputs), layout)
        self._sites[node] = sites
        return node

    def _whole(self, node: Node, was_load: bool, site: Site) -> Node:
        """An operation that was given memory may not be ready for a view of a pending result."""
        return (
            self._node(COPY, [node], copy_of(node).layout, site)
            if was_load and type(node.op) is Reindex
            else node
        )

    def _read(self, region: Region, site: Site) -> Node:
        held = next((each for each in self._held if each.region.meets(region)), None)
        if held is None:
            return _leaf(LOAD, region.layout, region)
        stored, wanted, value = held.region.layout, region.layout, held.value
        if wanted.dtype != stored.dtype or not stored.dtype.isnative:
            raise _Unmergeable
        is_dense = held.region.is_solid and not stored.low
        own = stored if is_dense else dense(stored.shape, stored.dtype, stored.device, copy_order(stored))
        if value.layout is not own or value.op is LOAD or type(value.op) is Reindex:
            value = self._node(COPY, [value], own, site)
        offset = region.offset - held.region.offset
        if not offset and (wanted.shape, wanted.strides) == (stored.shape, stored.strides):
            return value
        splits_elements = any(step % stored.dtype.itemsize for step in (offset, *wanted.strides))
        if not (is_dense and held.region.covers(region)) or splits_elements:
            raise _Unmergeable
        return self._node(Reindex(offset), [value], wanted, site)

    def _writes_arguments(self) -> bool:
        return any(held.region.source < self._argument_count for held in self._held)

    def flush(self) -> None:
        stores = [(held.region, held.value) for held in self._held]
        if self._writes_arguments():  # an error must come before any of it
            self._emit(self._verdicts(self._checks), Role.CHECK)
            self._emit_safely(stores, Role.PLAIN)
        else:
            verdicts = self._verdicts(checks.not_repeated(self._checks, [value for _, value in stores]))
            self._emit_safely(stores + verdicts, Role.CHECK if self._checks else Role.PLAIN)
        self._begin()

    def _verdicts(self, nodes: list[Node]) -> list[Store]:
        return [(self._allocate(verdict.layout), verdict) for verdict in map(checks.verdict, nodes)]

    def _fill(self, region: Region, value: Node) -> None:
        filler = _filler(value)
        is_zero = type(filler) is bytes and not any(filler)
        can_clear = is_zero and region.is_solid and region.layout.device == "cpu"
        self._emit([(region, value)], Role.CLEAR if can_clear else Role.PLAIN)

    def _emit_safely(self, stores: list[Store], role: Role) -> None:
        """A store that the plan would make before it has finished reading there goes through a temporary."""
        copies: list[Store] = []
        while stores and (hazards := _hazards(self._step(stores, role))):
            for number in hazards:
                region, value = stores[number]
                layout = copy_of(_leaf(LOAD, region.layout, region)).layout
                stores[number] = (temporary := self._allocate(layout)), value
                copies.append((region, _leaf(LOAD, layout, temporary)))
        self._emit(stores, role)
        self._emit(copies, Role.PLAIN)

    def _emit(self, stores: list[Store], role: Role) -> None:
        if stores:
            self.steps.append(self._step(stores, role))

    def _step(self, stores: list[Store], role: Role) -> Step:
        targets, values = zip(*stores, strict=True)
        capture = Capture(values)
        return Step.of(capture, values, map(_slot, capture.leaves), targets, role, self._thread_count)


def _leaf(op: Any, layout: Layout, slot: Any) -> Node:
    """Its data is a slot, in place of an address or a number's bytes."""
    node = Node(op, (), layout)
    node.data = slot
    return node


def _slot(leaf: Node) -> Any:
    return leaf.data


def _filler(value: Node) -> Slot | None:
    """The number that a value holds throughout, if it is as simple as that."""
    while value.op is COPY:
        value = value.inputs[0]
    return value.data if value.op is SCALAR else None


def _device_of(step: Step) -> str:
    return step.targets[0].layout.device if step.targets else step.program.entries[-1][1].device


def _hazards(step: Step) -> set[int]:
    """The numbers of the stores that cannot be made in place."""
    pairs = itertools.product(enumerate(step.targets), enumerate(step.leaves))
    meetings = [
        ((number, place), target.offset == leaf.offset)
        for (number, target), (place, leaf) in pairs
        if type(leaf) is Region and target.meets(leaf)
    ]
    if not meetings:
        return set()
    plan = executable(*step.program, step.thread_count).steps
    return {
        pair[0]
        for pair, is_aligned in meetings
        if pair not in plan.read_earlier and not (is_aligned and pair in plan.read_in_step)
    }
