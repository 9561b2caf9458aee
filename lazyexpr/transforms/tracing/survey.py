"""What all the code that a function can reach may do: the names that it uses, and what it asks of values."""

import inspect
import types
from collections.abc import Iterable
from typing import Any

import numpy as np

from lazyexpr.callers import NOWHERE, Line
from lazyexpr.engine.numbers import WEAK
from lazyexpr.transforms.tracing import library, questions
from lazyexpr.transforms.tracing.bytecode import Reading, Use, fields_in
from lazyexpr.transforms.tracing.questions import NOTHING, STAND_INS, Kind, Question
from lazyexpr.transforms.tracing.refusals import UnwatchableError

_PROBES, _SETTERS = (getattr, hasattr), (setattr, delattr)
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_LOUD_MODES = {"raise", "call", "print", "log"}  # of `errstate`


class Survey:
    def __init__(self, root: Any) -> None:
        self.line = NOWHERE.line  # at which the code reaches what is being looked at
        self.names: dict[str, Line] = {}  # of attributes, each with a line that uses it
        self.questions: dict[Question, Line] = {}
        self.has_handlers = False
        self.changes: Line | None = None  # the first at which it seems to change a Python object
        self.uses_tensors = False  # whether it may have tensors though it is given none
        self.sentinels: list[Any] = []  # the numbers that it may compare by identity
        self._root = root
        self._roots_met = 0
        self._optional: set[str] = set()  # attributes that it may set, or do without
        self._texts: set[str] = set()
        self._rebound: set[str] = set()
        self._of_outer_variables: list[tuple[Question, str, Line]] = []
        self._if_caught: list[tuple[Question, Line]] = []
        self._told_apart = NOTHING  # by the classes that it can reach
        self._errors: set[type] = set()  # the classes of exception that it can reach
        self._catches: Line | None = None
        self._catches_everything: Line | None = None
        self._compares_identity = False
        self._reaches_numpys_booleans = False

    def name(self, names: Iterable[str]) -> None:
        """Note attributes that the code may reach."""
        for name in names:
            self.names.setdefault(name, self.line)

    def meet(self, value: Any) -> None:
        """Note a value that the code can reach, and may put to any use."""
        self._roots_met += value is self._root
        if type(value) in WEAK:
            self.sentinels.append(value)
        elif type(value) is np.bool_:
            self._reaches_numpys_booleans = True
        elif type(value) is str:
            self._texts.add(value)
            self.name(fields_in(value))
        elif isinstance(value, types.ModuleType):
            self.uses_tensors |= value.__name__.startswith("lazyexpr")
        elif questions.kind_of(value) is Kind.TENSOR or library.is_gradient(value):
            self.uses_tensors = True
        elif callable(value):
            self._told_apart |= questions.told_apart_by(value)
            if isinstance(value, type) and issubclass(value, BaseException):
                self._errors.add(value)
            if library.is_library_code(value):
                self.uses_tensors |= (getattr(value, "__module__", None) or "").startswith("lazyexpr")
                self._texts.add(value.__name__)
                if question := questions.asked_by_calling(value.__name__):
                    self._add(question)

    def read(
        self, function: types.FunctionType, reading: Reading, globals_: dict[str, Any], cells: list[Any]
    ) -> list[Use]:
        """Note what a function's code does. Returns the globals that it uses in ways not accounted for."""
        if function is self._root and function.__code__.co_flags & _SUSPENDS:
            raise UnwatchableError("its body runs after the call has returned")
        self._texts |= reading.texts
        self._rebound |= reading.rebound & {*globals_, *function.__code__.co_freevars}
        self.sentinels += reading.numbers
        self.has_handlers |= reading.has_handlers
        scope = _Scope(function, reading, globals_, cells)
        if reading.catches or function.__code__.co_name == "__exit__":
            self._catches = self._catches or (scope.line(reading.catches) if reading.catches else self.line)
        if reading.catches_everything:
            self._catches_everything = scope.line(reading.catches_everything)
        self._compares_identity |= reading.compares_identity
        if reading.matches_classes:
            self._add(Question(questions.CLASS_PATTERN, STAND_INS), scope.line(reading.matches_classes))

        for use in reading.assigned:
            self.line = scope.line(use.line)
            self._assigns(use.name, use.owner, scope)
        for use in reading.attributes:
            self.line = scope.line(use.line)
            if use.name in ("__setattr__", "__delattr__") and (name := _literal_name(use)):
                self._assigns(name, _subject(use), scope)
            else:
                self._reads(use, scope)
        self.name(reading.names)
        if reading.changes and function.__code__.co_name != "__init__":
            self.changes = self.changes or scope.line(reading.changes)
        return [use for use in reading.globals if not self._calls(globals_[use.name], use, scope)]

    def accounts_for(self, name: str, value: Any) -> bool:
        """Whether `read` has dealt with each mention of this attribute of a library's module."""
        return name == "isscalar" == getattr(value, "__name__", None) and name not in self._optional

    @property
    def looks_at_any_type(self) -> Line | None:
        """Where it does so by a means that no tripwire would notice."""
        blunt = questions.TYPE, questions.CLASS_PATTERN
        return next((line for question, line in self.questions.items() if question.reason in blunt), None)

    def may_miss(self, name: str) -> bool:
        """Whether the code could succeed where this attribute does not exist."""
        return name in self._optional or bool(self._may_catch(AttributeError))

    def acts_on_float_errors(self, given_texts: set[str]) -> Line | None:
        """Where it may do so, if it has these strings among its arguments."""
        is_loud = "errstate" in self._texts and not _LOUD_MODES.isdisjoint(self._texts | given_texts)
        if is_loud or not self._errors.isdisjoint((FloatingPointError, ArithmeticError, RuntimeWarning)):
            return self.names.get("errstate") or self._catches or self.line
        return None

    def conclude(self) -> None:
        """Add the questions that follow from all the code together."""
        for question, name, line in self._of_outer_variables:
            if name in self._rebound:
                self._add(question, line)
        for question, line in self._if_caught if self.has_handlers else ():
            self._add(question, line)
        if caught := self._may_catch(AttributeError) or self._may_catch(TypeError):
            self._add(Question("it catches errors that can depend on a value's type", STAND_INS), caught)
        if caught := self._may_catch(OverflowError) or self._may_catch(ValueError):
            self._add(Question("it catches errors that can depend on a number's value", Kind.NUMBER), caught)
        if loud := self.acts_on_float_errors(set()):
            self._add(Question(questions.FLOAT_ERRORS, Kind.NDARRAY), loud)
        if self._compares_identity and self._reaches_numpys_booleans:
            self._add(Question("it may compare one of NumPy's booleans by identity", Kind.NDARRAY))
        if not self._compares_identity:
            self.sentinels.clear()
        if "type" in self._texts or not questions.SOURCES_OF_CLASSES.isdisjoint(self.names):
            self._told_apart |= Kind.NDARRAY
        about_classes = questions.INSTANCE_TEST, questions.CLASS_PATTERN
        self.questions = {
            Question(
                reason,
                about & self._told_apart if reason in about_classes else about,
                parameter if self._roots_met == 1 else None,  # or it may call itself with other arguments
            ): line
            for (reason, about, parameter), line in self.questions.items()
        }

    def _may_catch(self, error: type) -> Line | None:
        return self._catches_everything or (self._catches if issubclass(error, tuple(self._errors)) else None)

    def _calls(self, callee: Any, use: Use, scope: "_Scope") -> bool:
        """Account for a call that looks into its first argument, if this is one."""
        if use.arguments is None or not library.is_library_code(callee):
            return False
        self.line = scope.line(use.line)
        if question := questions.asked_by_calling(callee.__name__):
            self._texts.add(callee.__name__)
            self._ask(question, _subject(use), scope, use.ends_in_raise)
        elif (name := _literal_name(use)) and callee in _PROBES:
            self._optional.add(name)
            self._reads(Use(name, use.line, _subject(use)), scope)
            self._ask(questions.asked_by_probing(name), _subject(use), scope)
        elif name and callee in _SETTERS:
            self._assigns(name, _subject(use), scope)
        else:
            return False
        return True

    def _reads(self, use: Use, scope: "_Scope") -> None:
        is_own = use.name == "__dict__" and scope.is_self(use.owner)
        if (use.name in library.BACK_DOORS and not is_own) or use.name in library.IMPURE_METHODS:
            raise UnwatchableError(f"it uses {use.name}")
        self.name([use.name])
        self._ask(questions.asked_by_reading(use), use.owner, scope, use.ends_in_raise)
        if use.name == "isscalar":
            self._ask(questions.asked_by_calling(use.name), _subject(use), scope)

    def _assigns(self, name: str, owner: str | None, scope: "_Scope") -> None:
        if callable(target := scope.outer.get(owner or "")) and library.is_library_code(target):
            raise UnwatchableError(f"it sets an attribute of {target.__name__}")
        self.name([name])
        if not scope.is_self(owner):  # an instance is watched whole
            self._optional.add(name)
        self._ask(questions.asked_by_assigning(name), owner, scope)

    def _ask(
        self, question: Question | None, variable: str | None, scope: "_Scope", ends_in_raise: bool = False
    ) -> None:
        if question is None:
            return
        if ends_in_raise:  # as for a message. An error ends the trace, unless it is caught.
            self._if_caught.append((question, self.line))
            return
        is_defaulted = _is_array(scope.defaults.get(variable or ""))
        if variable in scope.parameters and scope.function is self._root and not is_defaulted:
            self._add(question._replace(parameter=variable))
        elif variable in scope.outer and not _is_array(scope.outer[variable]):
            self._of_outer_variables.append((question, variable, self.line))  # the call may rebind it
        elif not scope.is_self(variable):
            self._add(question)

    def _add(self, question: Question, line: Line | None = None) -> None:
        self.questions.setdefault(question, line or self.line)


class _Scope:
    """The variables of one function that keep their values throughout a call."""

    def __init__(
        self, function: types.FunctionType, reading: Reading, globals_: dict[str, Any], cells: list[Any]
    ) -> None:
        code = function.__code__
        self.function = function
        self.parameters = set(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]) - reading.rebound
        positional = code.co_varnames[code.co_argcount - len(function.__defaults__ or ()) : code.co_argcount]
        self.defaults = dict(zip(positional, function.__defaults__ or (), strict=False))
        self.defaults |= function.__kwdefaults__ or {}
        outer = globals_ | dict(zip(code.co_freevars, cells, strict=True))
        hidden = {*reading.rebound, *code.co_varnames, *code.co_cellvars}
        self.outer = {name: value for name, value in outer.items() if name not in hidden}

    def line(self, number: int) -> Line:
        return Line(self.function.__code__.co_filename, number)

    def is_self(self, variable: str | None) -> bool:
        *around, _ = self.function.__qualname__.split(".")
        return variable == "self" and variable in self.parameters and around[-1:] not in ([], ["<locals>"])


def _is_array(value: Any) -> bool:
    return bool(questions.kind_of(value) & questions.ARRAYS)


def _subject(call: Use) -> str | None:
    return call.arguments[0].variable if call.arguments else None


def _literal_name(call: Use) -> str | None:
    """The attribute in a call such as `getattr(x, "name")`."""
    return call.arguments[1].text if call.arguments and len(call.arguments) > 1 else None
