"""What all the code that a function can reach may do: the names that it uses, and what it asks of values."""

import inspect
import types
from typing import Any

from lazyexpr.engine.numbers import WEAK
from lazyexpr.transforms.tracing import library, questions
from lazyexpr.transforms.tracing.bytecode import Reading, Use, fields_in
from lazyexpr.transforms.tracing.library import UntraceableError
from lazyexpr.transforms.tracing.questions import INSTANCE_TEST, NOTHING, STAND_INS, Kind, Question

_PROBES, _SETTERS = (getattr, hasattr), (setattr, delattr)
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_LOUD_MODES = {"raise", "call", "print", "log"}  # of `errstate`


class Survey:
    def __init__(self, root: Any) -> None:
        self.names: set[str] = set()  # of attributes
        self.questions: set[Question] = set()
        self.has_handlers = False
        self.uses_tensors = False  # whether it may have tensors though it is given none
        self.sentinels: list[Any] = []  # the numbers that it may compare by identity
        self._root = root
        self._roots_met = 0
        self._optional: set[str] = set()  # attributes that it may set, or do without
        self._texts: set[str] = set()
        self._rebound: set[str] = set()
        self._of_outer_variables: list[tuple[Question, str]] = []
        self._told_apart = NOTHING  # by the classes that it can reach
        self._errors: set[type] = set()  # the classes of exception that it can reach
        self._catches = self._catches_everything = self._compares_identity = False

    def meet(self, value: Any) -> None:
        """Note a value that the code can reach, and may put to any use."""
        self._roots_met += value is self._root
        if type(value) in WEAK:
            self.sentinels.append(value)
        elif type(value) is str:
            self._texts.add(value)
            self.names.update(fields_in(value))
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
                    self.questions.add(question)

    def read(
        self, function: types.FunctionType, reading: Reading, globals_: dict[str, Any], cells: list[Any]
    ) -> list[Any]:
        """Note what a function's code does. Returns the globals that it uses in ways not accounted for."""
        if function is self._root and function.__code__.co_flags & _SUSPENDS:
            raise UntraceableError("its body runs after the call has returned")
        self.names |= reading.names
        self._texts |= reading.texts
        self._rebound |= reading.rebound & {*globals_, *function.__code__.co_freevars}
        self.sentinels += reading.numbers
        self.has_handlers |= reading.has_handlers
        self._catches |= reading.catches or function.__code__.co_name == "__exit__"
        self._catches_everything |= reading.catches_everything
        self._compares_identity |= reading.compares_identity
        if reading.matches_classes:
            self.questions.add(Question(INSTANCE_TEST, STAND_INS))

        scope = _Scope(function, reading, globals_, cells)
        for use in reading.assigned:
            self._assigns(use.name, use.owner, scope)
        for use in reading.attributes:
            if use.name in ("__setattr__", "__delattr__") and (name := _literal_name(use)):
                self._assigns(name, _subject(use), scope)
            else:
                self._reads(use, scope)
        return [
            globals_[use.name] for use in reading.globals if not self._calls(globals_[use.name], use, scope)
        ]

    def accounts_for(self, name: str, value: Any) -> bool:
        """Whether `read` has dealt with each mention of this attribute of a library's module."""
        return name == "isscalar" == getattr(value, "__name__", None) and name not in self._optional

    def may_miss(self, name: str) -> bool:
        """Whether the code could succeed where this attribute does not exist."""
        return name in self._optional or self._may_catch(AttributeError)

    def conclude(self) -> None:
        """Add the questions that follow from all the code together."""
        found = self.questions
        found.update(question for question, name in self._of_outer_variables if name in self._rebound)
        if self._may_catch(AttributeError) or self._may_catch(TypeError):
            found.add(Question("it catches errors that can depend on a value's type", STAND_INS))
        if self._may_catch(OverflowError) or self._may_catch(ValueError):
            found.add(Question("it catches errors that can depend on a number's value", Kind.NUMBER))
        is_loud = "errstate" in self._texts and not self._texts.isdisjoint(_LOUD_MODES)
        if is_loud or not self._errors.isdisjoint((FloatingPointError, ArithmeticError, RuntimeWarning)):
            found.add(Question("it acts on floating-point errors, which kernels do not report", Kind.NDARRAY))
        if not self._compares_identity:
            self.sentinels.clear()
        if "type" in self._texts or not self.names.isdisjoint(questions.SOURCES_OF_CLASSES):
            self._told_apart |= Kind.NDARRAY
        self.questions = {
            Question(
                reason,
                about & self._told_apart if reason == INSTANCE_TEST else about,
                parameter if self._roots_met == 1 else None,  # or it may call itself with other arguments
            )
            for reason, about, parameter in found
        }

    def _may_catch(self, error: type) -> bool:
        return self._catches_everything or (self._catches and issubclass(error, tuple(self._errors)))

    def _calls(self, callee: Any, use: Use, scope: "_Scope") -> bool:
        """Account for a call that looks into its first argument, if this is one."""
        if use.arguments is None or not library.is_library_code(callee):
            return False
        if question := questions.asked_by_calling(callee.__name__):
            self._texts.add(callee.__name__)
            self._ask(question, _subject(use), scope)
        elif (name := _literal_name(use)) and callee in _PROBES:
            self._optional.add(name)
            self._reads(Use(name, _subject(use)), scope)
            self._ask(questions.asked_by_probing(name), _subject(use), scope)
        elif name and callee in _SETTERS:
            self._assigns(name, _subject(use), scope)
        else:
            return False
        return True

    def _reads(self, use: Use, scope: "_Scope") -> None:
        if use.name in library.BACK_DOORS and not (use.name == "__dict__" and scope.is_self(use.owner)):
            raise UntraceableError(f"it uses {use.name}")
        self.names.add(use.name)
        self._ask(questions.asked_by_reading(use), use.owner, scope)
        if use.name == "isscalar":
            self._ask(questions.asked_by_calling(use.name), _subject(use), scope)

    def _assigns(self, name: str, owner: str | None, scope: "_Scope") -> None:
        self.names.add(name)
        self._optional.add(name)
        self._ask(questions.asked_by_assigning(name), owner, scope)

    def _ask(self, question: Question | None, variable: str | None, scope: "_Scope") -> None:
        if question is None:
            return
        is_defaulted = Kind.TENSOR in question.about and variable in scope.defaulted  # perhaps to an array
        if variable in scope.parameters and scope.function is self._root and not is_defaulted:
            self.questions.add(question._replace(parameter=variable))
        elif variable in scope.outer:  # it is no stand-in, unless the call itself makes it one
            self._of_outer_variables.append((question, variable))
            if Kind.TENSOR in question.about and questions.kind_of(scope.outer[variable]) & question.about:
                raise UntraceableError(question.reason)
        elif not scope.is_self(variable):
            self.questions.add(question)


class _Scope:
    """The variables of one function that keep their values throughout a call."""

    def __init__(
        self, function: types.FunctionType, reading: Reading, globals_: dict[str, Any], cells: list[Any]
    ) -> None:
        code = function.__code__
        self.function = function
        self.parameters = set(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]) - reading.rebound
        positional = code.co_varnames[code.co_argcount - len(function.__defaults__ or ()) : code.co_argcount]
        self.defaulted = {*positional, *(function.__kwdefaults__ or ())}
        outer = globals_ | dict(zip(code.co_freevars, cells, strict=True))
        hidden = {*reading.rebound, *code.co_varnames, *code.co_cellvars}
        self.outer = {name: value for name, value in outer.items() if name not in hidden}

    def is_self(self, variable: str | None) -> bool:
        *around, _ = self.function.__qualname__.split(".")
        return variable == "self" and variable in self.parameters and around[-1:] not in ([], ["<locals>"])


def _subject(call: Use) -> str | None:
    return call.arguments[0].variable if call.arguments else None


def _literal_name(call: Use) -> str | None:
    """The attribute in a call such as `getattr(x, "name")`."""
    return call.arguments[1].text if call.arguments and len(call.arguments) > 1 else None
