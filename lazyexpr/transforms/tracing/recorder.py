"""Takes the place of the kernels while a function is traced: it writes statements down, and none runs."""

import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NoReturn

from lazyexpr import callers
from lazyexpr.api.core.handle import wrap
from lazyexpr.api.tensor import Tensor
from lazyexpr.engine.numbers import Formulas, TracedBytes
from lazyexpr.engine.overlap import overlaps
from lazyexpr.engine.statements import Statement
from lazyexpr.expression.layout import Layout
from lazyexpr.expression.node import Node, load
from lazyexpr.expression.operations import SCALAR, Extern, Scatter
from lazyexpr.expression.program import Capture, Program
from lazyexpr.runtime import memory, threads
from lazyexpr.transforms.tracing import fallbacks
from lazyexpr.transforms.tracing.aliasing import span, stretches
from lazyexpr.transforms.tracing.merging import merged
from lazyexpr.transforms.tracing.refusals import Refusal, functions_called
from lazyexpr.transforms.tracing.steps import Number, Region, Role, Slot, Step
from lazyexpr.transforms.tracing.trace import Local, Trace

_MOST_STATEMENTS = 20_000
_MOST_ON_SINGLE_NUMBERS = 500  # in a row
_LOOP_ADVICE = "write it on whole arrays, or with while_loop or recurrence"


class Recorder:
    """`steady` are the arrays, by place, that a trace could take for constants if it had to."""

    def __init__(self, arrays: Sequence[Tensor], steady: Collection[int]) -> None:
        self.trace = Trace(Formulas(), len(arrays))
        self.refusal: Refusal | None = None  # which stands even if the function catches it
        self.line: callers.Line | None = None  # to blame, in place of the one that is running
        self._steps: list[Step] = []
        self._on_single_numbers = 0
        self._sources: weakref.WeakKeyDictionary[memory.Storage, int] = weakref.WeakKeyDictionary()
        self._varying = set(range(len(arrays))).difference(steady)  # sources that the data has reached
        self._nodes = list(map(_detached, arrays))
        self._company: dict[int, list[int]] = {}  # for each array, those in its stretch of memory
        for group in stretches(list(map(span, self._nodes))):
            for place in group:
                self._nodes[place].storage.extent = self._nodes[group[0]].storage.extent
                self._sources[self._nodes[place].storage] = place
                self._company[place] = group
        self.stand_ins = [wrap(node, x._access) for node, x in zip(self._nodes, arrays, strict=True)]

    def refuse(self, reason: str, *, is_final: bool = True) -> NoReturn:
        self.refusal = self.refusal or Refusal(reason, self.line, is_final=is_final)
        raise self.refusal.without_frames()

    def allocate(self, layout: Layout) -> memory.Storage:
        storage = memory.allocate(layout.high, layout.device)
        self._sources[storage] = self._new_source(Local(layout.high, layout.device, layout=layout))
        return storage

    def record(self, statement: Statement) -> list[memory.Storage]:
        for node in statement.pending:
            if type(node.op) is Extern and not node.inputs:
                node.op.function()  # a placeholder, which says that it has no value
        storages = [self.allocate(node.layout) for node in statement.results]
        written = [destination for destination, _ in statement.writes]
        written += [
            load(x.layout, new, new.address) for x, new in zip(statement.results, storages, strict=True)
        ]
        values = [*(value for _, value in statement.writes), *statement.results]
        is_ordered = any(node.layout.overlaps_itself for node in written)
        is_ordered |= any(type(node.op) is Scatter and node.op.in_place for node in values)
        role = Role.ALONE if is_ordered else Role.PLAIN
        self._add(Capture(values), values, written, role, statement.recipe.thread_count)
        return storages

    def check(self, node: Node) -> None:
        """A node that can fail has been built. The trace follows the path on which it does not."""
        if node.layout.size:
            self._add(Capture([node]), (), (), Role.CHECK, threads.count)

    def fall_back(
        self, name: str, function: Callable[..., Any], arguments: Sequence[Any], options: Mapping[str, Any]
    ) -> Any:
        if not (found := fallbacks.deferred(name, function, arguments, options, self.allocate)):
            return NotImplemented
        returned, call, operands, targets = found
        self._spread(operands, targets)
        leaves, regions = tuple(map(self._region, operands)), tuple(map(self._region, targets))
        self._steps.append(
            Step(Program((), ()), leaves, regions, Role.FALLBACK, 1, (callers.origin(),), fallback=call)
        )
        return returned

    def _spread(self, leaves: Sequence[Node], written: Sequence[Node]) -> None:
        if any(node.op is not SCALAR and self._source(node) in self._varying for node in leaves):
            self._varying.update(map(self._source, written))

    def saw_value(self, node: Node) -> None:
        if node.op is not SCALAR:
            names = functions_called()  # a call of NumPy's may have a fixed shape once its numbers are known
            is_data = self._sources.get(node.storage) in self._varying and "fall_back" not in names
            self.refuse(f"it needs an array's values in {_reader(names)}", is_final=is_data)
        if isinstance(node.data, TracedBytes):
            node.data.number.pin()

    def result(self, node: Node) -> Region:
        """Where a returned load lies. A view of an argument goes by that argument, whatever its company."""
        source = self._source(node)
        self._make_private(source)
        start = self._nodes[source].address if source < len(self._nodes) else node.storage.address
        return Region(source, node.address - start, node.layout)

    def finish(self, kept: Collection[int]) -> None:
        def allocate(layout: Layout) -> Region:
            return Region(self._new_source(Local(layout.high, layout.device, layout=layout)), 0, layout)

        self.trace.conclude(merged(self._steps, len(self._nodes), kept, allocate), kept)

    def _add(
        self, capture: Capture, values: Sequence[Node], written: Sequence[Node], role: Role, thread_count: int
    ) -> None:
        leaves = capture.leaves
        is_single = all(layout.size == 1 for _, layout, _ in capture.entries)
        self._on_single_numbers = is_single * (self._on_single_numbers + 1)
        if self._on_single_numbers > _MOST_ON_SINGLE_NUMBERS:
            self.refuse(f"it loops over single elements: {_LOOP_ADVICE}")
        if len(self._steps) == _MOST_STATEMENTS:
            self.refuse(f"it runs more than {_MOST_STATEMENTS} statements: fuse the body of its loop")
        slots, targets = tuple(map(self._slot, leaves)), tuple(map(self._target, written))
        self._spread(leaves, written)
        self._steps.append(
            Step.of(capture, values, slots, targets, role, thread_count)._replace(site=callers.site())
        )

    def _slot(self, node: Node) -> Slot:
        if node.op is not SCALAR:
            return self._region(node)
        if isinstance(node.data, TracedBytes):
            return Number(node.data.number.place, node.layout.dtype)
        return node.data

    def _target(self, node: Node) -> Region:
        source = self._source(node)
        self._make_private(source)
        company = self._company.get(source, ())
        self.trace.written.update(place for place in company if overlaps(self._nodes[place], node))
        return self._region(node)

    def _region(self, node: Node) -> Region:
        if (source := self._source(node)) >= len(self._nodes):
            return Region(source, node.address - node.storage.address, node.layout)
        first = self._company[source][0]
        return Region(first, node.address - self._nodes[first].address, node.layout)

    def _source(self, node: Node) -> int:
        storage = node.storage
        if storage not in self._sources:  # the function filled it without a kernel
            if storage.is_shared:
                self.refuse("it shares memory between a tensor and an ndarray of its own")
            self._sources[storage] = self._new_source(Local(storage.nbytes, node.layout.device, storage))
        return self._sources[storage]

    def _new_source(self, local: Local) -> int:
        self.trace.locals.append(local)
        return len(self._nodes) + len(self.trace.locals) - 1

    def _make_private(self, source: int) -> None:
        if source >= len(self._nodes):
            self.trace.locals[source - len(self._nodes)].is_private = True


def _detached(array: Tensor) -> Node:
    """A load at the same address, which none of the real memory's readers and writers know of."""
    node, layout = array._node, array._node.layout
    storage = memory.Storage(None, node.address + layout.low, layout.high - layout.low)
    storage.is_borrowed = node.storage.is_shared
    return load(layout, storage, node.address)


def _reader(names: list[str]) -> str:
    """What the function was doing, as told by the outermost frames below its own."""
    if "__bool__" in names:
        return "Python, to branch on them: use where() or while_loop()"
    if "fall_back" in names:
        return "a function of NumPy's whose results may have any shape"
    if "_getitem" in names or "_setitem" in names:
        return "Python, to index with them"
    return "NumPy's own code, or another library's" if "__array__" in names else "Python"
