"""Runs a function once on stand-ins, in a mirror of its world, to find the programs of a call."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lazyexpr import callers
from lazyexpr.api.core.kinds import as_numpys
from lazyexpr.api.core.trees import leaves
from lazyexpr.api.tensor import Tensor
from lazyexpr.counters import count_trace, spends
from lazyexpr.engine import failures, recording
from lazyexpr.engine.numbers import Formulas
from lazyexpr.expression.node import reachable
from lazyexpr.expression.operations import LOAD
from lazyexpr.transforms.tracing import labels, namespace, questions
from lazyexpr.transforms.tracing.arguments import Arguments
from lazyexpr.transforms.tracing.loans import Loan
from lazyexpr.transforms.tracing.mirror import Mirror
from lazyexpr.transforms.tracing.namespace import Reach
from lazyexpr.transforms.tracing.questions import ARRAYS, Kind
from lazyexpr.transforms.tracing.recorder import Recorder
from lazyexpr.transforms.tracing.refusals import Refusal, line_of
from lazyexpr.transforms.tracing.results import Maker, results_of
from lazyexpr.transforms.tracing.state import State
from lazyexpr.transforms.tracing.trace import Trace


class Raised(Refusal):
    """The function raised an error on stand-ins. That is no refusal if the real arguments do it too."""


class Variant(NamedTuple):
    """What became of a trace, and the values for which that holds."""

    outcome: tuple[Trace, Maker] | Refusal
    formulas: tuple[Formulas, ...] = ()  # of each attempt that led to it
    frozen: tuple[tuple[int, bytes], ...] = ()  # places among the arrays, with their contents

    def suits(self, numbers: list[Any], arrays: Any) -> bool:
        for formulas in self.formulas:
            if not formulas.suit(numbers):
                return False
        return not self.frozen or all(arrays[place].tobytes() == data for place, data in self.frozen)


@spends("planning")
def traced(function: Callable[..., Any], state: State, arguments: Arguments) -> Variant:
    """Has no effect on the arguments, or on anything else that the function can reach."""
    callers.keeps_origins = True  # for `explain`
    try:
        tracer = _Tracer(function, state, arguments)
    except Refusal as refusal:
        return Variant(refusal.without_frames())
    attempts = []
    for reach in tracer.reaches:
        attempts.append(variant := tracer.attempt(reach))
        if not isinstance(variant.outcome, Refusal):
            count_trace()
            return variant
        if variant.outcome.is_final:
            break
    refusals = [each.outcome for each in attempts if isinstance(each.outcome, Refusal)]
    formulas = tuple(formulas for each in attempts for formulas in each.formulas)
    return Variant(refusals[-1 if refusals[-1].is_final else 0], formulas)


class _Tracer:
    def __init__(self, function: Callable[..., Any], state: State, arguments: Arguments) -> None:
        self._function, self._state, self._arguments = function, state, arguments
        given = len(arguments.arrays) - len(state.arrays)
        self._steady = [
            place
            for place, x in enumerate(arguments.arrays)
            if isinstance(x, np.generic) or (place >= given and isinstance(x, np.ndarray))
        ]
        self._is_plain = arguments.convert is as_numpys
        are_numpys = all(type(x) is np.ndarray or isinstance(x, np.generic) for x in arguments.holders)
        self._answers_types = self._is_plain and are_numpys and not state.survey.uses_tensors
        self._pins = False  # whether it gets the real numbers, which then join the key
        self.reaches = [Reach.ALL, *[Reach.CAPTURED, Reach.BLANKS] * self._is_plain, Reach.NONE]
        self._hear_questions()

    def _hear_questions(self) -> None:
        texts = {x for x in self._arguments.leaves if type(x) is str}
        if self._arguments.convert and (line := self._state.survey.acts_on_float_errors(texts)):
            raise Refusal(questions.FLOAT_ERRORS, line)
        for (reason, about, parameter), line in self._state.survey.questions.items():
            if self._answers_types and reason in questions.ANSWERED:
                continue
            kinds = self._arguments.kinds(self._function, parameter) & about
            if kinds & ARRAYS:
                raise Refusal(reason, line)
            self._pins |= Kind.NUMBER in kinds
            if parameter is None and Kind.NDARRAY in about:  # it may be about one of its own
                self.reaches = [Reach.NONE]

    def attempt(self, reach: Reach) -> Variant:
        arguments = self._arguments
        recorder = Recorder(arguments.tensors, self._steady)
        frozen = self._steady if reach < Reach.CAPTURED else []
        outcome: tuple[Trace, Maker] | Refusal
        try:
            outcome = recorder.trace, self._recorded(recorder, reach, frozen)
        except Refusal as refusal:
            outcome = recorder.refusal or refusal.without_frames()
        except Exception as error:
            reason = f"tracing it raised {type(error).__name__}: {error}"
            outcome = recorder.refusal or Raised(reason, line_of(error, self._state.line), is_final=False)
        contents = tuple((place, arguments.arrays[place].tobytes()) for place in frozen)
        return Variant(outcome, (recorder.trace.formulas,), contents)

    def _recorded(self, recorder: Recorder, reach: Reach, frozen: list[int]) -> Maker:
        state, trace = self._state, recorder.trace
        mirror = self._mirror(recorder, reach, frozen)
        with contextlib.closing(mirror), recording.recorded_by(recorder), failures.checked_by(recorder.check):
            loan = Loan(self._arguments, mirror, trace.formulas, self._pins)
            function = mirror(self._function)
            twins = mirror.finished()
            returned = function(*loan.args, **loan.kwargs)
            recorder.line = state.line  # what is wrong from here on has no line of its own
            changes = loan.changes()
            if changes is None or not (twins.is_unchanged() and state.snapshot.is_unchanged()):
                recorder.line = state.survey.changes or state.line
                recorder.refuse("it changes Python objects as it runs")
            if self._arguments.convert is None and not frozen:
                self._require_tensors(returned, recorder)
            results = results_of(returned, changes, self._arguments, mirror, recorder)
        if recorder.refusal:
            raise recorder.refusal.without_frames()
        recorder.finish(results.sources)
        if trace.written.intersection(frozen):
            raise Refusal("it writes to an array whose values it needs in Python", state.line)
        if trace.fails_after_writing and state.survey.has_handlers:
            raise Refusal(
                "it may handle an error in the data after it has written to an argument", state.line
            )
        if trace.fails_after_writing and changes:
            reason = "it changes Python objects, and can fail after it has written to an argument"
            raise Refusal(reason, state.survey.changes or state.line)
        return results.make

    def _mirror(self, recorder: Recorder, reach: Reach, frozen: list[int]) -> Mirror:
        substitute = functools.partial(
            namespace.substitute, reach=reach, is_plain=self._is_plain, answers_types=self._answers_types
        )
        mirror = Mirror(self._state, substitute)
        for place, holder in enumerate(self._arguments.holders):
            stand_in: Any = recorder.stand_ins[place]
            if place in frozen:
                stand_in = holder if isinstance(holder, np.generic) else _read_only(holder)
            elif labels.is_labelled(holder):
                stand_in = labels.Labelled.of(holder, stand_in)
            mirror.pair(holder, stand_in)
        return mirror

    def _require_tensors(self, returned: Any, recorder: Recorder) -> None:
        """Among tensors, a result that comes of captured ndarrays alone must still be an ndarray."""
        steady = {recorder.stand_ins[place]._node.storage for place in self._steady}
        steady -= {
            recorder.stand_ins[k]._node.storage for k in self._steady if not self._arguments.arrays[k].ndim
        }
        for x in leaves(returned) if steady else ():
            if issubclass(type(x), Tensor) and not any(x is each for each in recorder.stand_ins):
                storages = {node.storage for node in reachable([x._node]) if node.op is LOAD}
                if storages and storages <= steady:
                    recorder.refuse("it returns an ndarray beside tensors", is_final=False)


def _read_only(array: Any) -> Any:
    view = array.view()
    view.flags.writeable = False
    return view
