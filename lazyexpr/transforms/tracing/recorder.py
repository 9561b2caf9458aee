"""Watches one real run of a function, and writes down its trace."""

import ctypes
import enum
import weakref
from collections.abc import Sequence
from typing import Any

from lazyexpr.api.core.trees import map_leaves
from lazyexpr.api.tensor import Tensor
from lazyexpr.engine.numbers import Formulas, TracedBytes, is_traced
from lazyexpr.engine.overlap import overlaps
from lazyexpr.expression.node import Node, reachable
from lazyexpr.expression.operations import LOAD, SCALAR
from lazyexpr.runtime.executable import Executable
from lazyexpr.runtime.memory import Storage
from lazyexpr.transforms.tracing import checks
from lazyexpr.transforms.tracing.aliasing import Stretches, span
from lazyexpr.transforms.tracing.library import is_immutable
from lazyexpr.transforms.tracing.trace import Container, Local, Number, Pointer, Returned, Slot, Trace


class Recorder:
    def __init__(self, arguments: Sequence[Tensor], formulas: Formulas, has_handlers: bool) -> None:
        self.trace = Trace(formulas, len(arguments))
        self.refusal: str | None = None  # why the trace must not be replayed
        self._has_handlers = has_handlers
        self._checks: list[tuple[weakref.ref[Node], int]] = []  # those since the last write, and their steps
        self._needless_steps: set[int] = set()
        self._returned: dict[int, Returned] = {}  # by the identity of the tensor
        self._places = {id(tensor): place for place, tensor in enumerate(arguments)}
        self._nodes = [tensor._node for tensor in arguments]
        self._stretches = Stretches(self._nodes)
        self._extents = {node.storage.extent for node in self._nodes}
        self._sources: weakref.WeakKeyDictionary[Storage, int] = weakref.WeakKeyDictionary()

    def will_run(
        self,
        plan: Executable,
        leaves: Sequence[Node],
        destinations: Sequence[Node],
        results: Sequence[Storage],
    ) -> None:
        if plan.may_fail and self.trace.written:
            self.trace.fails_after_writing = True
            if self._has_handlers:
                self.refusal = "it may handle an error in the data after it has written to an argument"
        slots = [self._leaf(leaf) for leaf in leaves]
        slots += [self._destination(node) for node in destinations]
        slots += [
            Pointer(self._new_source(storage, Local(storage.nbytes, plan.device)), 0) for storage in results
        ]
        self.trace.steps.append((plan, slots))

    def check(self, node: Node) -> None:
        """A node that can fail has been built."""
        self._checks = [(check, step) for check, step in self._checks if check()]
        first, local_count = len(self.trace.steps), len(self.trace.locals)
        try:
            checks.check_now(node)
        except Exception:
            self.refusal = "it met an error in the data"  # and other data would take another path
            raise
        if (len(self.trace.steps), len(self.trace.locals)) == (
            first + 1,
            local_count + 1,
        ):  # it stored no more
            self._checks.append((weakref.ref(node), first))

    def will_compute(self, values: Sequence[Node]) -> None:
        """A replay needs no step for a check that these repeat, if nothing is written in between."""
        repeated = checks.computed_in_full(values) if self._checks else set()
        for check, step in self._checks:
            if (node := check()) and (node in repeated or node.op is LOAD):
                self._needless_steps.add(step)

    def saw_value(self, node: Node) -> None:
        if node.op is not SCALAR:
            self.refusal = "it reads a tensor's values in Python"
        elif isinstance(node.data, TracedBytes):
            node.data.number.pin()

    def will_branch(self, node: Node) -> None:
        """A lone number may steer the function, which is then called each time. An array may not."""
        if self._has_handlers:
            return  # the function might take the error for one of its own
        loads = [each for each in reachable([node]) if each.op is LOAD]
        if any(load.storage.nbytes > load.layout.dtype.itemsize for load in loads):
            raise TypeError(
                "a function under @fuse cannot branch on a tensor's value, which differs from call to call: "
                "use where(), or move the branch out of the function"
            )

    def finish(self, results: Any) -> None:
        trace = self.trace
        trace.results = map_leaves(self._result, results)
        trace.steps = [step for number, step in enumerate(trace.steps) if number not in self._needless_steps]
        for number, (_, slots) in enumerate(trace.steps):
            for slot in slots:
                if isinstance(slot, Pointer):
                    self._keep_until(slot.source, number)
        for returned in self._returned.values():
            self._keep_until(returned.pointer.source, len(trace.steps))

    def _result(self, result: Any) -> Any:
        if is_traced(result):
            return Number(result.place, None) if result.formulas is self.trace.formulas else result.value
        if not isinstance(result, Tensor):
            if not (is_immutable(result) or isinstance(result, enum.Enum | Container)):
                self.refusal = f"it returns a {type(result).__name__}"
            return result
        if id(result) in self._places:
            return Returned(Pointer(self._places[id(result)], 0), None, result._access)
        if id(result) in self._returned:
            return self._returned[id(result)]
        pointer = self._pointer(result._node)
        self._make_private(pointer.source)
        return self._returned.setdefault(id(result), Returned(pointer, result._node.layout, result._access))

    def _leaf(self, node: Node) -> Slot:
        if node.op is not SCALAR:
            return self._pointer(node)
        if isinstance(node.data, TracedBytes) and node.data.number.formulas is self.trace.formulas:
            return Number(node.data.number.place, node.layout.dtype)
        return bytes(node.data)  # a number that escaped from an earlier call is a constant in this one

    def _destination(self, node: Node) -> Pointer:
        is_new = node.storage not in self._sources
        pointer = self._pointer(node)
        if pointer.source < len(self._nodes):
            self._checks.clear()
            nearby = self._stretches.around(node)
            self.trace.written.update(place for place in nearby if overlaps(self._nodes[place], node))
        is_whole = node.layout.nbytes == node.storage.nbytes and not node.layout.overlaps_itself
        self._make_private(pointer.source, keeps_contents=not (is_new and is_whole))
        return pointer

    def _pointer(self, node: Node) -> Pointer:
        low, high = span(node)
        for source in self._stretches.around(node):
            argument = self._nodes[source]
            start, stop = span(argument)
            if start <= low and high <= stop and node.storage.extent is argument.storage.extent:
                return Pointer(source, node.address - argument.address)
        if node.storage not in self._sources:
            if node.storage.extent in self._extents or node.storage.extent.is_exposed:
                self.refusal = "it uses shared memory that is not among its arguments"
            self._new_source(
                node.storage, Local(node.storage.nbytes, node.layout.device, constant=node.storage)
            )
        return Pointer(self._sources[node.storage], node.address - node.storage.address)

    def _new_source(self, storage: Storage, local: Local) -> int:
        source = self._sources[storage] = len(self._nodes) + len(self.trace.locals)
        self.trace.locals.append(local)
        return source

    def _local(self, source: int) -> Local | None:
        return self.trace.locals[source - len(self._nodes)] if source >= len(self._nodes) else None

    def _keep_until(self, source: int, step: int) -> None:
        if local := self._local(source):
            local.last_step = step

    def _make_private(self, source: int, keeps_contents: bool = True) -> None:
        """Memory that is written or returned must be made anew for each call."""
        if (local := self._local(source)) and local.constant:
            if keeps_contents and local.device != "cpu":
                self.refusal = "it fills part of a new tensor on a GPU"
            elif keeps_contents and not self.refusal:
                local.initial = ctypes.string_at(local.constant.address, local.nbytes)
            local.constant = None
