"""Turning the expression graph into steps, just before the engine would forget it.

Nothing is recorded while expressions are built. A node is recorded when it is about to be computed or
repointed, when memory that it reads is about to be written, or else when the function returns. From
then on its value is in memory, so the tape also knows which step each storage holds at present.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from lazyexpr.compiler.operators import Operator
from lazyexpr.dtypes import kind_of
from lazyexpr.engine.evaluation import lock
from lazyexpr.engine.statements import Write
from lazyexpr.expression import observers
from lazyexpr.expression.layout import copy_order, dense
from lazyexpr.expression.node import Node, loads_in_use
from lazyexpr.expression.operations import LOAD, Reindex
from lazyexpr.runtime.memory import Storage
from lazyexpr.transforms.autodiff.adjoints import needed_values
from lazyexpr.transforms.autodiff.steps import RESULT, Opaque, Overwrite, Saved, Step, Transfer
from lazyexpr.transforms.autodiff.views import is_view_of


class Tape:
    def __init__(self) -> None:
        self._steps: WeakKeyDictionary[Node, Step | None] = WeakKeyDictionary()  # None for a constant
        self._contents: WeakKeyDictionary[Storage, Step] = WeakKeyDictionary()  # of the whole storage
        self._changed: tuple[Node, Step] | None = None  # may have been given memory since

    @contextmanager
    def recording(self) -> Iterator[None]:
        try:
            with observers.observing(self):
                yield
        finally:
            # A step can keep its own node and memory alive.
            self._steps.clear()
            self._contents.clear()

    def define(self, node: Node, step: Step | None) -> None:
        """Fix the meaning of a node that is still pending."""
        self._steps[node] = step

    def ignore(self, node: Node) -> None:
        self.define(node, None)

    def follows(self, node: Node) -> bool:
        return self.step_of(node) is not None

    def step_of(self, root: Node) -> Step | None:
        """What the node means now, or None if it does not depend on the arguments."""
        with lock:
            self._note_new_memory()
            stack = [root]
            while stack:
                node = stack[-1]
                if not self._is_known(node):
                    if missing := [operand for operand in node.inputs if not self._is_known(operand)]:
                        stack += missing
                        continue
                    self._steps[node] = self._record(node)
                stack.pop()
            return self._known(root)

    def _is_known(self, node: Node) -> bool:
        return not node.inputs or node in self._steps

    def _known(self, node: Node) -> Step | None:
        return self._loaded(node) if node.op is LOAD else self._steps[node] if node.inputs else None

    def _record(self, node: Node) -> Step | None:
        op, parents = node.op, [self._known(operand) for operand in node.inputs]
        if not any(parents) or kind_of(node.layout.dtype) not in "fc":
            return None
        if isinstance(op, Operator) and op.slopes and node.inputs[0].layout.dtype.kind != "c":
            parents = [parent if slope else None for parent, slope in zip(parents, op.slopes, strict=True)]
            if not any(parents):
                return None
        places = needed_values(op, parents)
        saved = {place: Saved(node if place == RESULT else node.inputs[place]) for place in places}
        layouts = tuple(operand.layout for operand in node.inputs)
        return Step(op, node.layout, tuple(parents), saved, layouts, node.origin)

    def _loaded(self, node: Node) -> Step | None:
        storage, layout = node.storage, node.layout
        if kind_of(layout.dtype) not in "fc":
            return None
        if whole := self._contents.get(storage):
            offset = node.address - storage.address
            return whole if layout is whole.layout else Step(Reindex(offset), layout, (whole,))
        return None

    def _note_new_memory(self) -> None:
        if self._changed:
            (node, step), self._changed = self._changed, None
            if node.op is LOAD:
                self._contents[node.storage] = step

    def will_change(self, node: Node) -> None:
        # A view needs no record, as it turns into a load of its base's memory.
        if not isinstance(node.op, Reindex) and (step := self.step_of(node)):
            self._changed = node, step

    def will_write(self, assignments: Sequence[Write]) -> None:
        extents = {destination.storage.extent for destination, _ in assignments}
        stack, seen = [node for extent in extents for node in loads_in_use(extent)], set()
        while stack:
            for user in stack.pop().live_users():
                if user not in seen:
                    seen.add(user)
                    stack.append(user)
        for user in seen:
            self.step_of(user)
        steps = [self.step_of(value) for _, value in assignments]
        pairs = zip(assignments, steps, strict=True)
        writes = [(destination, step) for (destination, value), step in pairs if value is not destination]
        if any(step and destination.storage.is_shared for destination, step in writes):
            raise observers.no_derivative("a write into memory that an ndarray shares (use a tensor's own)")
        for destination, step in writes:
            self._overwrite(destination, step)

    def _overwrite(self, destination: Node, value: Step | None) -> None:
        storage, view = destination.storage, destination.layout
        old = self._contents.get(storage)
        if not (old or value):
            return
        offset, itemsize = destination.address - storage.address, view.dtype.itemsize
        if view.nbytes == storage.nbytes and view.is_dense(copy_order(view)):
            old, whole = None, view
        else:
            whole = old.layout if old else dense((storage.nbytes // itemsize,), view.dtype, view.device)
        if view.overlaps_itself or not is_view_of(view, offset, whole):
            name = "a write through a view that overlaps itself or splits elements"
            self._contents[storage] = Step(Opaque(name), whole)
        elif old or value:
            self._contents[storage] = Step(Overwrite(view, offset), whole, (old, value))
        else:
            del self._contents[storage]

    def copied(self, source: Node, copy: Node) -> None:
        if step := self.step_of(source):
            self._overwrite(copy, Step(Transfer(), copy.layout, (step,)))
