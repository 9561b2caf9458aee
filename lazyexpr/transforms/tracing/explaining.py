"""A trace as a `Plan`: each step is built again as a statement, on memory that only has names."""

import inspect
from collections import Counter
from collections.abc import Callable
from types import ModuleType
from typing import Any

from lazyexpr.api.core.handle import wrap
from lazyexpr.api.core.operands import number_node
from lazyexpr.api.tensor import Tensor
from lazyexpr.engine.numbers import TracedBytes
from lazyexpr.engine.statements import Statement
from lazyexpr.expression.node import Node, load, scalar
from lazyexpr.expression.operations import LOAD, SCALAR, Extern
from lazyexpr.inspection.report import Plan, part_of
from lazyexpr.runtime.memory import Storage
from lazyexpr.transforms.tracing.arguments import Arguments
from lazyexpr.transforms.tracing.steps import Number, Region, Role, Slot
from lazyexpr.transforms.tracing.trace import Trace

_NOWHERE = 1 << 60  # from here on no real memory lies
_MOST_NAMES = 10_000  # an argument may lead to any number of objects


def plan_of(trace: Trace, arguments: Arguments, function: Callable[..., Any]) -> Plan:
    scene = _Scene(trace, arguments, function)
    parts = []
    for step in trace.steps:
        if step.fallback:
            operands, target = [scene.leaf(x, x.layout) for x in step.reads()], step.targets[0]
            call = Node(Extern(step.fallback.function), tuple(operands), target.layout)
            call.origin = step.origins[0]
            part = part_of(Statement([(scene.leaf(target, target.layout), call)], [], [call]), scene.names)
            parts.append(part._replace(backend=part.backend._replace(library=lambda _: "NumPy")))
        elif step.role is not Role.CLEAR:
            nodes: list[Node] = []
            slots = iter(step.leaves)
            for (op, layout, inputs), origin in zip(step.program.entries, step.origins, strict=True):
                is_leaf = op is LOAD or op is SCALAR
                nodes.append(
                    scene.leaf(next(slots), layout)
                    if is_leaf
                    else Node(op, tuple(nodes[k] for k in inputs), layout)
                )
                nodes[-1].origin = origin
            stores = zip(step.targets, step.program.stores, strict=True)
            writes = [(scene.leaf(region, layout), nodes[position]) for region, (position, layout) in stores]
            statement = Statement(writes, [], [value for _, value in writes])
            parts.append(part_of(statement, scene.names))
    plan = Plan(parts)
    plan.temporary_bytes += trace.temporary_bytes
    return plan


class _Scene:
    def __init__(self, trace: Trace, arguments: Arguments, function: Callable[..., Any]) -> None:
        self._trace = trace
        self._numbers = trace.formulas.redo(arguments.numbers)
        self._data: dict[Number, bytes] = {}
        self._starts = [(tensor._node.storage, tensor._node.address) for tensor in arguments.tensors]
        address = _NOWHERE
        for local in trace.locals:
            self._starts.append((Storage(None, address, 0), address))
            address += local.nbytes + -local.nbytes % 256
        tensors = {id(x): tensor for x, tensor in zip(arguments.holders, arguments.tensors, strict=True)}
        given = _within(_by_parameter(function, *arguments.tree))
        self.names: dict[str, Tensor] = {name: tensors[id(x)] for name, x in given if id(x) in tensors}
        counts = Counter[str]()
        for source, local in enumerate(trace.locals, trace.argument_count):
            if local.layout and source in trace.sources_in_use:
                counts[role := "result" if source in trace.kept else "temporary"] += 1
                self.names[f"{role} {counts[role]}"] = wrap(load(local.layout, *self._starts[source]))

    def leaf(self, slot: Slot, layout: Any) -> Node:
        if isinstance(slot, Region):
            storage, address = self._starts[slot.source]
            return load(layout, storage, address + slot.offset)
        node = scalar(layout, slot if isinstance(slot, bytes) else b"")
        if isinstance(slot, Number):  # it must not merge with a constant that it happens to equal
            node.data = self._data.setdefault(
                slot, TracedBytes(number_node(self._numbers[slot.place], layout.dtype).data)
            )
        return node


def _within(parameters: dict[str, Any]) -> list[tuple[str, Any]]:
    """The arguments and what they hold, each under its shortest name, such as `self.layers[0]`."""
    found, opened = list(parameters.items()), set()
    for name, value in found:
        if id(value) in opened or len(found) > _MOST_NAMES:
            continue
        opened.add(id(value))
        if isinstance(value, dict):
            found += [(f"{name}[{key!r}]", x) for key, x in value.items()]
        elif isinstance(value, list | tuple):
            found += [(f"{name}[{place}]", x) for place, x in enumerate(value)]
        elif not isinstance(value, Tensor | type | ModuleType):
            found += [(f"{name}.{key}", x) for key, x in getattr(value, "__dict__", {}).items()]
    return found


def _by_parameter(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, Any]:
    try:
        return dict(inspect.signature(function).bind(*args, **kwargs).arguments)
    except ValueError:  # it is written in C
        return kwargs
