"""The `fuse` decorator."""

from __future__ import annotations

import functools
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from lazyexpr.api.core.operands import address_of, shared_node
from lazyexpr.api.tensor import Tensor
from lazyexpr.counters import totals
from lazyexpr.engine import eager, recording, writes
from lazyexpr.engine.evaluation import lock
from lazyexpr.engine.numbers import WEAK, Formulas
from lazyexpr.expression import observers
from lazyexpr.expression.operations import LOAD
from lazyexpr.runtime import memory, threads
from lazyexpr.transforms.tracing.aliasing import span
from lazyexpr.transforms.tracing.arguments import Arguments, Results, call_as_given, results
from lazyexpr.transforms.tracing.library import Transparent, UntraceableError
from lazyexpr.transforms.tracing.questions import ARRAYS, Kind
from lazyexpr.transforms.tracing.recorder import Recorder
from lazyexpr.transforms.tracing.snapshot import Snapshot
from lazyexpr.transforms.tracing.state import State
from lazyexpr.transforms.tracing.trace import Replay, Trace

_T = TypeVar("_T")

_MOST_TRACES = 64
_MOST_BINDINGS = 4
_ERRORS_IN_DATA = (IndexError, ValueError)


class _Binding(NamedTuple):
    """A trace made ready for arguments at particular addresses, which a loop tends to pass again."""

    fingerprint: list[Any]
    snapshot: Snapshot
    trace: Trace
    replay: Replay
    results: Results
    written: list[tuple[int, int, int]]  # an argument's position, and its range of addresses


class _Context(NamedTuple):
    """The traces for one choice of the arguments that are neither arrays nor numbers."""

    state: State
    traces: dict[Any, dict[Any, Trace]]  # by signature, then by the values of pinned numbers
    anchors: list[Any]  # they see to it that no other object has the identity of such an argument


class Fused(Transparent):
    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.__wrapped__ = function
        self._contexts: dict[tuple[int, ...], _Context] = {}
        self._bindings: list[_Binding] = []

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        is_importable = getattr(sys.modules.get(self.__module__), name, None) is self
        return name if is_importable and self.__module__ != "__main__" else (fuse, (self.__wrapped__,))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # The quick way in, for plain positional arguments that were seen a moment ago.
        fingerprint: list[Any] = [threads.count]
        for x in args:
            kind = type(x)
            if kind is Tensor and (node := x._node).op is LOAD:
                fingerprint += (node.data, node.layout, x._access)
            elif kind is np.ndarray:
                fingerprint += (address_of(x), x.shape, x.strides, x.dtype, x.flags.num)
            elif kind is float or kind is int:
                fingerprint += (kind, x or repr(x))  # -0.0 equals 0.0
            elif isinstance(x, Tensor) and (node := x._node).op is LOAD:
                fingerprint += (kind, node.data, node.layout, x._access)
            else:
                return self._call(args, kwargs, None)
        if not (kwargs or observers.active or recording.recorder()):
            for known, snapshot, trace, replay, make_results, written in self._bindings:
                if known == fingerprint and snapshot.is_unchanged():
                    with lock:
                        for position, start, stop in written:
                            x = args[position]
                            if type(x) is np.ndarray:
                                if memory.is_exposed(start, stop):
                                    writes.protect(shared_node(x))
                            elif x._node.storage.extent.watched:
                                writes.protect(x._node)
                        try:
                            storages = replay()
                        except _ERRORS_IN_DATA:
                            if trace.fails_after_writing:
                                raise
                            break  # nothing has changed, so the call can start again
                    return make_results(args, storages)
        return self._call(args, kwargs, None if kwargs else fingerprint)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any], fingerprint: list[Any] | None) -> Any:
        if not (eager.ENABLED or observers.is_inside.get() or recording.recorder()):  # they must see inside
            try:
                with lock:
                    return self._trace_or_replay(Arguments(args, kwargs), fingerprint)
            except UntraceableError as refusal:
                _count_refusal(str(refusal))
        return call_as_given(self.__wrapped__, args, kwargs)

    def _trace_or_replay(self, arguments: Arguments, fingerprint: list[Any] | None) -> Any:
        """Raises UntraceableError only while nothing has been changed."""
        state, traces, _ = self._context(arguments.objects)
        if observers.is_followed(*(tensor._node for tensor in (*arguments.arrays, *state.tensors))):
            raise UntraceableError("another thread is differentiating one of its tensors")
        state.require_apart_from(arguments.arrays)
        if not state.containers.isdisjoint(arguments.copied_containers()):
            raise UntraceableError("it can also reach a list or dict that it was given")
        pins = self._needs_real_numbers(state, arguments)
        if sentinels := [x for x in state.survey.sentinels if repr(x) in map(repr, arguments.numbers)]:
            fingerprint = None  # which knows numbers only by value
            if not set(map(id, sentinels)).isdisjoint(map(id, arguments.numbers)):
                raise UntraceableError("it may compare a number by identity")
        arguments.prepare(state.tensors)
        variants = _remember(traces, (threads.count, arguments.signature()), dict)
        for (pinned, values), trace in variants.items():
            if values == _values(arguments.numbers, pinned):
                return self._replay(trace, state, arguments, fingerprint)
        return self._record(variants, state, arguments, pins)

    def _needs_real_numbers(self, state: State, arguments: Arguments) -> bool:
        """Raises UntraceableError if it needs the real arrays."""
        needs = False
        for reason, about, parameter in state.survey.questions:
            kinds = arguments.kinds(self.__wrapped__, parameter) & about
            if kinds & ARRAYS:
                raise UntraceableError(reason)
            needs |= Kind.NUMBER in kinds
        return needs

    def _context(self, objects: list[Any]) -> _Context:
        key, contexts = tuple(map(id, objects)), self._contexts
        if key in contexts and not contexts[key].state.snapshot.is_unchanged():
            stale = contexts.pop(key).state.snapshot
            self._bindings = [binding for binding in self._bindings if binding.snapshot is not stale]

        def new() -> _Context:
            anchors = [_anchor(each, lambda _: contexts.pop(key, None)) for each in objects]
            return _Context(State(self.__wrapped__, objects), {}, anchors)

        return _remember(contexts, key, new)

    def _record(self, variants: dict[Any, Trace], state: State, arguments: Arguments, pins: bool) -> Any:
        for tensor in arguments.arrays:
            writes.protect(tensor._node)  # or the readers' own kernels would become part of the trace
        formulas = Formulas()
        recorder = Recorder(arguments.arrays, formulas, state.survey.has_handlers)
        returned = arguments.record(self.__wrapped__, state, recorder, pins)
        totals.traces += 1
        if recorder.refusal:
            _count_refusal(recorder.refusal)
        else:
            pinned = tuple(sorted(formulas.pinned))
            _remember(variants, (pinned, _values(arguments.numbers, pinned)), lambda: recorder.trace)
        return returned

    def _replay(self, trace: Trace, state: State, arguments: Arguments, fingerprint: list[Any] | None) -> Any:
        nodes = [tensor._node for tensor in arguments.arrays]
        try:
            numbers = trace.formulas.redo(arguments.numbers)
            replay = trace.bind([node.address for node in nodes], numbers)
        except (ArithmeticError, ValueError, TypeError):
            raise UntraceableError("its numbers do not suit the trace") from None
        make_results = results(trace, arguments.originals, numbers, state.tensors, arguments.containers)
        # A fingerprint cannot tell one array that comes twice from two views that are alike, but `is` can.
        has_twins = len({(node.address, node.layout) for node in nodes}) < len(nodes)
        may_share_a_file = sum(node.storage.map is not None for node in nodes) > 1  # which no address shows
        if fingerprint is not None and not (state.tensors or has_twins or may_share_a_file):
            positions = [place for place, x in enumerate(arguments.originals) if type(x) not in WEAK]
            ranges = list(map(span, nodes))
            written = [(positions[source], *ranges[source]) for source in trace.written]
            binding = _Binding(fingerprint, state.snapshot, trace, replay, make_results, written)
            self._bindings = [binding, *self._bindings[: _MOST_BINDINGS - 1]]
        for source in trace.written:
            writes.protect(nodes[source])
        try:
            storages = replay()
        except _ERRORS_IN_DATA:
            if trace.fails_after_writing:
                raise
            raise UntraceableError("it met an error in the data") from None  # which it may catch
        return make_results(arguments.originals, storages)


def fuse(function: Callable[..., Any], /) -> Callable[..., Any]:
    """Make `function` run as its kernels alone, without its Python.

    It is traced once for each combination of shapes, dtypes, strides and aliasing. Python numbers stay
    run-time arguments unless Python itself uses them. It takes tensors or ndarrays, may write to
    them, and returns computed results of the same kind. It must not branch on a tensor's value.
    Where a replay could differ from a call, the function is called.
    """
    if not callable(function):
        raise TypeError(f"fuse needs a function, not {type(function).__name__}")
    return Fused(function)


def _anchor(target: Any, forget: Callable[[Any], Any]) -> Any:
    """A weak reference that calls `forget`, or the target itself if it allows none."""
    return weakref.ref(target, forget) if type(target).__weakrefoffset__ else target


def _values(numbers: list[Any], pinned: tuple[int, ...]) -> str:
    return repr([numbers[place] for place in pinned])


def _remember(table: dict[Any, _T], key: Any, make: Callable[[], _T]) -> _T:
    if key not in table:
        table[key] = make()
        if len(table) > _MOST_TRACES:
            table.pop(next(iter(table)), None)
    return table[key]


def _count_refusal(reason: str) -> None:
    totals.reasons[f"fuse called a function instead of replaying it: {reason}"] += 1
