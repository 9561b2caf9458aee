"""The `fuse` decorator."""

from __future__ import annotations

import functools
import sys
import types
import warnings
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, overload

import numpy as np

from lazyexpr.counters import count_reason
from lazyexpr.engine import eager
from lazyexpr.engine.evaluation import lock
from lazyexpr.engine.recording import recorder
from lazyexpr.expression import observers
from lazyexpr.inspection.report import Plan
from lazyexpr.transforms.tracing import explaining
from lazyexpr.transforms.tracing.aliasing import span
from lazyexpr.transforms.tracing.arguments import Arguments, call_as_given
from lazyexpr.transforms.tracing.bindings import CALL, Binding
from lazyexpr.transforms.tracing.library import Transparent, is_immutable
from lazyexpr.transforms.tracing.parts import COMMON_LEAVES, Parts
from lazyexpr.transforms.tracing.refusals import Refusal, TracingError, UnwatchableError
from lazyexpr.transforms.tracing.results import Maker
from lazyexpr.transforms.tracing.shortcuts import Repeats, Shortcut, fingerprint
from lazyexpr.transforms.tracing.state import State
from lazyexpr.transforms.tracing.trace import Trace
from lazyexpr.transforms.tracing.tracer import Raised, Variant, traced

_T = TypeVar("_T")

_MOST_TRACES = 64

# A trace that is short of work costs what about a hundred calls do. Each call earns one unit of credit.
_COST_OF_A_TRACE = 64
_MOST_CREDIT = 128 * _COST_OF_A_TRACE
_WORTH_A_TRACE = 1 << 21  # bytes in one array


@dataclass
class _Context:
    """The traces for one choice of the arguments that are neither arrays nor numbers."""

    state: State
    anchors: list[Any]  # they see to it that no other object has the identity of such an argument
    variants: dict[Any, list[Variant]] = field(default_factory=dict)  # by signature
    refusal: Refusal | None = None  # of the latest call
    restless_calls: int = 0  # in a row that were refused, and after which the state had changed


class Fused(Transparent):
    """What `fuse` makes of a function."""

    def __init__(self, function: Callable[..., Any], strict: bool = False) -> None:
        functools.update_wrapper(self, function, updated=())
        self.__wrapped__ = function
        self._is_strict = strict
        self._has_warned = False
        self._contexts: dict[tuple[int, ...], _Context] = {}
        self._shortcuts: dict[tuple[Any, ...], Shortcut] = {}
        self._repeats: Repeats = {}
        self._opens_records = True  # whether that served the latest call that had any
        self._credit = _MOST_CREDIT
        self._cause_of_traces: Refusal | None = None

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        is_importable = getattr(sys.modules.get(self.__module__), name, None) is self
        if is_importable and self.__module__ != "__main__":
            return name
        return functools.partial(fuse, strict=self._is_strict), (self.__wrapped__,)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        answer: Any = NotImplemented
        if not (recorder() or observers.active or eager.ENABLED or eager.is_checking_floats()):
            self._credit += 1
            repeat = self._repeats.get(identities := (*map(id, args),))
            if repeat and not kwargs and (answer := repeat(args)) is not NotImplemented:
                return answer
            answer = self._by_shortcut(args, kwargs, identities)
        elif recorder() or observers.is_inside.get() or eager.ENABLED:
            answer = CALL  # they must see inside
        else:
            self._credit += 1
        if answer is NotImplemented:
            with lock:
                answer = self._traced_and_replayed(args, kwargs)
        if answer is CALL:
            return call_as_given(self.__wrapped__, args, kwargs)
        return self._called(answer, args, kwargs) if type(answer) in (Refusal, Raised) else answer

    def explain(self, /, *args: Any, **kwargs: Any) -> Plan:
        """The plan of a call with these arguments. Nothing is written. Raises TracingError if it has none."""
        with lock:
            arguments, outcome = self._outcome(args, kwargs, is_patient=False)
            if isinstance(outcome, Refusal):
                raise TracingError(self._message(outcome))
            return explaining.plan_of(outcome[0], arguments, self.__wrapped__)

    def _by_shortcut(self, args: tuple[Any, ...], kwargs: dict[str, Any], identities: Any) -> Any:
        leaves: Sequence[Any]
        given: Sequence[Any]
        structure: Sequence[Any]
        if not kwargs and COMMON_LEAVES.issuperset(map(type, args)):
            leaves, given, structure = args, args, (len(args),)
        else:
            parts = Parts(args, kwargs, self._opens_records)
            leaves, given, structure = parts.leaves, parts.leaves + parts.containers, parts.structure
            if len(structure) > 1:
                repeat = self._repeats.get(identities := (*map(id, given), (*structure,)))
                if repeat and (answer := repeat(given)) is not NotImplemented:
                    return answer
        if (known := fingerprint(leaves)) and (shortcut := self._shortcuts.get((*known[0], *structure))):
            return shortcut.run(given, known[1], self._repeats, identities)
        return NotImplemented

    def _traced_and_replayed(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._credit < 0 and self._cause_of_traces and not self._is_strict:
            return self._cause_of_traces
        arguments, outcome = self._outcome(args, kwargs, is_patient=not self._is_strict)
        if isinstance(outcome, Refusal):
            return outcome
        nodes = [tensor._node for tensor in arguments.tensors]
        binding = Binding.of(*outcome, list(map(span, nodes)), [x.address for x in nodes], arguments.numbers)
        return binding.run([*arguments.leaves, *arguments.containers], arguments.arrays) if binding else CALL

    def _outcome(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], is_patient: bool
    ) -> tuple[Arguments, tuple[Trace, Maker] | Refusal]:
        """Records that cannot be opened are watched whole, as captured objects are."""
        arguments = Arguments(args, kwargs, opens_records=True)
        outcome = self._variant(arguments, is_patient).outcome
        if arguments.parts.has_records:
            self._opens_records = not isinstance(outcome, Refusal)
            if not self._opens_records:
                arguments = Arguments(args, kwargs, opens_records=False)
                outcome = self._variant(arguments, is_patient).outcome
        return arguments, outcome

    def _variant(self, arguments: Arguments, is_patient: bool) -> Variant:
        context = self._context(arguments.objects, is_patient)
        if context.restless_calls and context.refusal:
            return Variant(context.refusal)
        state = context.state
        try:
            if state.refusal:
                raise state.refusal.without_frames()
            arguments.prepare(state)
            variants: list[Variant] = _remember(context.variants, arguments.signature(), list)
        except UnwatchableError as error:
            return Variant(Refusal(str(error), state.line))
        except Refusal as refusal:
            context.refusal = refusal.without_frames()
            return Variant(context.refusal)
        variant = next((each for each in variants if each.suits(arguments.numbers, arguments.arrays)), None)
        if variant is None:
            variant = traced(self.__wrapped__, state, arguments)
            variants[:] = [variant, *variants[: _MOST_TRACES - 1]]
            self._pay_for(variant, arguments, state)
        context.refusal = variant.outcome if isinstance(variant.outcome, Refusal) else None
        # A fingerprint knows numbers only by value, and objects only by an identity that an anchor holds.
        has_values = any(is_immutable(x) and not _is_known_by_value(x) for x in arguments.leaves)
        has_sentinels = state.survey.sentinels and arguments.numbers
        known = fingerprint(arguments.leaves)
        if known and not (has_values or has_sentinels or arguments.has_repeats()):
            key = (*known[0], *arguments.parts.structure)
            self._shortcuts.pop(key, None)
            _remember(self._shortcuts, key, lambda: Shortcut(state, variants, arguments))
        return variant

    def _pay_for(self, variant: Variant, arguments: Arguments, state: State) -> None:
        """Without credit the function is called, since tracing it each time would be far slower."""
        if isinstance(variant.outcome, Refusal):
            self._cause_of_traces = variant.outcome
        else:
            sizes = [x.nbytes for x in arguments.tensors] + [x.nbytes for x in variant.outcome[0].locals]
            if max(sizes, default=0) >= _WORTH_A_TRACE:
                return
            reason = "its shapes, its indices or the variables that it reads change too often"
            self._cause_of_traces = Refusal(reason, state.line)
        self._credit = min(self._credit, _MOST_CREDIT) - _COST_OF_A_TRACE

    def _context(self, objects: list[Any], is_patient: bool) -> _Context:
        """A function that is refused, and whose state keeps changing, is looked at ever more rarely."""
        key, contexts, quick_ways = tuple(map(id, objects)), self._contexts, (self._shortcuts, self._repeats)
        old = contexts.get(key)
        if old and old.state.snapshot.is_unchanged():
            old.restless_calls = 0
            return old
        count = old.restless_calls + 1 if old and old.refusal and is_patient else 0
        if old and count.bit_count() > 1:
            old.restless_calls = count
            return old

        def forget(_: Any) -> None:
            contexts.pop(key, None)
            for each in quick_ways:
                each.clear()

        if old or len(contexts) >= _MOST_TRACES:
            forget(None)
        context = _Context(State(self.__wrapped__, objects), [_anchor(each, forget) for each in objects])
        context.restless_calls = count
        return _remember(contexts, key, lambda: context)

    def _called(self, refusal: Refusal, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if type(refusal) is not Raised:
            self._report(refusal)
        returned = call_as_given(self.__wrapped__, args, kwargs)
        if type(refusal) is Raised:  # so the error was none of the function's own
            self._report(refusal)
        return returned

    def _report(self, refusal: Refusal) -> None:
        if self._is_strict:
            raise TracingError(self._message(refusal))
        count_reason(f"fuse called a function instead of replaying it: {refusal.reason}")
        if not self._has_warned:
            self._has_warned = True
            warnings.warn_explicit(self._message(refusal), RuntimeWarning, *refusal.line)

    def _message(self, refusal: Refusal) -> str:
        name = getattr(self, "__name__", "the function")
        return f"fuse cannot replay {name}: {refusal.reason} ({refusal.line})"


class _FusedMethod(Fused):
    """Of a bound method, whose object is an argument like any other."""

    def __init__(self, method: Any, strict: bool = False) -> None:
        super().__init__(method, strict)
        self._function, self._object = Fused(method.__func__, strict), method.__self__

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._function(self._object, *args, **kwargs)

    def explain(self, /, *args: Any, **kwargs: Any) -> Plan:
        return self._function.explain(self._object, *args, **kwargs)


@overload
def fuse(function: Callable[..., Any], /, *, strict: bool = False) -> Fused: ...
@overload
def fuse(function: None = None, /, *, strict: bool = False) -> Callable[[Callable[..., Any]], Fused]: ...
def fuse(function: Callable[..., Any] | None = None, /, *, strict: bool = False) -> Any:
    """Make `function` run as its kernels alone, without its Python.

    It may be written for NumPy or for tensors, and may write to its arguments. It is traced once for each
    combination of shapes, dtypes, strides and aliasing. Where a replay could differ from a call, it is
    called, with one warning; or if `strict`, that raises `TracingError`. The result's `explain(*args)`
    gives the plan of a call.
    """
    if function is None:
        return functools.partial(fuse, strict=strict)
    if not callable(function):
        raise TypeError(f"fuse needs a function, not {type(function).__name__}")
    return (_FusedMethod if isinstance(function, types.MethodType) else Fused)(function, strict)


def _is_known_by_value(x: Any) -> bool:
    return x is None or type(x) in (int, float, bool, str) or isinstance(x, np.number | np.bool_)


def _anchor(target: Any, forget: Callable[[Any], Any]) -> Any:
    """A weak reference that calls `forget`, or the target itself if it allows none."""
    return weakref.ref(target, forget) if type(target).__weakrefoffset__ else target


def _remember(table: dict[Any, _T], key: Any, make: Callable[[], _T]) -> _T:
    if (known := table.get(key)) is None:
        known = table[key] = make()
        if len(table) > _MOST_TRACES:
            table.pop(next(iter(table)), None)
    return known
