"""All that a function can see besides its arguments: globals, closures, and whatever those hold."""

import enum
import functools
import sys
import types
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from lazyexpr.api.tensor import Tensor
from lazyexpr.callers import Line, users_line
from lazyexpr.dtypes import is_supported
from lazyexpr.transforms.tracing import bytecode, library, questions
from lazyexpr.transforms.tracing.library import Transparent, is_immutable
from lazyexpr.transforms.tracing.refusals import Refusal, UnwatchableError
from lazyexpr.transforms.tracing.snapshot import MISSING, Snapshot
from lazyexpr.transforms.tracing.survey import Survey

_MOST_VALUES = 2000
_LABELS = {"__name__", "__qualname__", "__module__", "__doc__"}


class _At(NamedTuple):
    """On the stack, above the values that the user's code reaches at this line."""

    line: Line


class State:
    """A walk from a function, and from the objects that it is given, to everything that they can reach.

    Values go by their identities, which hold for as long as the snapshot does.
    """

    def __init__(self, function: Any, objects: Iterable[Any]) -> None:
        self.snapshot = Snapshot()
        self.survey = Survey(function)
        self.line = self.survey.line = _first_line(function)
        self.refusal: Refusal | None = None  # of any call at all
        self.arrays: list[Any] = []  # tensors and ndarrays, which count as further arguments
        self.containers: set[int] = set()  # the lists, sets and dicts
        self.forbidden: dict[int, str] = {}  # what a trace must not use, and why
        self.modules: dict[int, dict[str, Any]] = {}  # the members of each that the code names
        self._seen: dict[int, Any] = {}
        self._owners: list[tuple[Any, set[str]]] = []  # each with the attributes looked up in it so far
        self._stack = [*objects, function]
        try:
            self._walk()
            self._conclude(function)
        except Refusal as refusal:
            self.refusal = refusal.without_frames()
        self.reached = set(self._seen)
        self._seen, self._owners, self._stack = {}, [], []  # an object that is watched is free to die

    def _walk(self) -> None:
        line = self.line
        while self._stack:
            while self._stack:
                if type(value := self._stack.pop()) is _At:
                    line = value.line
                    continue
                self.survey.line = line
                try:
                    self._visit(value)
                except UnwatchableError as error:
                    self.forbidden[id(value)] = str(error)
            # Any function may be handed any module, class or callable, so look in each for all the names.
            for owner, looked_up in self._owners:
                self._look_up(owner, looked_up)
        self.survey.line = self.line

    def _conclude(self, function: Any) -> None:
        self.survey.conclude()
        if id(function) in self.forbidden:
            raise Refusal(self.forbidden[id(function)], self.line)
        for (reason, about, parameter), line in self.survey.questions.items():
            if parameter is None and questions.Kind.TENSOR in about and self.arrays:
                raise Refusal(reason, line)  # it may be about one of these
        if self.forbidden and (where := self.survey.looks_at_any_type):
            raise Refusal(next(iter(self.forbidden.values())), where)

    def _push(self, value: Any, line: Line) -> None:
        """A line of some library would mean nothing to the user, who gets the one that led there."""
        self._stack += [value, _At(line)] if line.file == self.line.file else [value]

    def _visit(self, value: Any) -> None:
        if value is MISSING:
            return
        self.survey.meet(value)
        if is_immutable(value) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if len(self._seen) + len(self._stack) > _MOST_VALUES:
            raise Refusal("it can reach too many Python objects to watch", self.survey.line)
        if isinstance(value, Tensor):
            self.arrays.append(value)
        elif type(value) is np.ndarray:
            if not is_supported(value.dtype):
                raise UnwatchableError(f"it uses an array of {value.dtype}, which no kernel can read")
            self.arrays.append(value)
            self.snapshot.array(value)
        elif isinstance(value, tuple | frozenset):
            self._stack += value
            if type(value) not in (tuple, frozenset):
                self._visit_instance(value)
        elif type(value) in (list, set, dict):
            self.containers.add(id(value))
            self._stack += self.snapshot.container(value)
        elif isinstance(value, slice):
            self._stack += [value.start, value.stop, value.step]
        elif isinstance(value, types.MethodType):
            self._stack += [value.__func__, value.__self__]
        elif type(value) is property:
            self._stack += [value.fget, value.fset, value.fdel]
        elif self._visit_owner(value):
            self._owners.append((value, set()))
        else:
            self._visit_instance(value)

    def _visit_owner(self, value: Any) -> bool:
        """Visit a value whose attributes are watched only as far as code names them, if it is one."""
        if isinstance(value, types.ModuleType):
            self.modules[id(value)] = {}
            if not library.is_pure_module(value.__name__):
                self._stack += [type(value)]
                self._look_up_in_module(value, "__getattr__")
                self.snapshot.attribute(value, "__class__")
        elif isinstance(value, functools.partial):
            self._stack += [value.func, value.args, value.keywords, type(value)]
        elif type(value) in (staticmethod, classmethod) or isinstance(value, Transparent):
            self._stack.append(value.__wrapped__)
        elif library.is_gradient(value):
            library.require_pure(value)
            self._stack.append(getattr(value, "__wrapped__", None))  # the function that it differentiates
        elif library.is_library_code(value):
            library.require_pure(value)
        elif isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif isinstance(value, type):
            self._visit_class(value)
        else:
            return False
        return True

    def _visit_function(self, function: types.FunctionType) -> None:
        if not library.is_readable(function):
            raise UnwatchableError(f"it uses {function.__module__}.{function.__name__}")
        reading = bytecode.read(function.__code__)
        variables = {}
        for name in {use.name for use in reading.globals}:
            variables[name] = self.snapshot.entry(function.__globals__, name)
            if variables[name] is MISSING:
                variables[name] = self.snapshot.entry(function.__builtins__, name)  # type: ignore[attr-defined, unused-ignore]
        cells = list(map(self.snapshot.cell, function.__closure__ or ()))
        code = function.__code__
        self._stack += self.snapshot.function(function)
        for name, value in zip(code.co_freevars, cells, strict=True):
            self._push(value, Line(code.co_filename, reading.lines.get(name, code.co_firstlineno)))
        for use in reading.imports:
            if not (library.is_pure_module(use.name) and use.name in sys.modules):
                raise UnwatchableError(f"it imports {use.name}")
            self._stack += [sys.modules[use.name], sys.modules[use.name.partition(".")[0]]]
        for use in self.survey.read(function, reading, variables, cells):
            self._push(variables[use.name], Line(code.co_filename, use.line))

    def _visit_class(self, kind: type) -> None:
        if not all(map(library.shows_its_code, kind.__mro__)):
            raise UnwatchableError(f"it uses {kind.__name__}, whose state cannot be watched")
        self.snapshot.class_(kind)
        self._stack += kind.__bases__
        if type(kind) is not type:
            self._stack.append(type(kind))
        if isinstance(kind, enum.EnumType):
            self._stack += kind.__members__.values()
        for name, member in vars(kind).items():
            if library.is_used_unnamed(kind, name, member):
                self._visit_member(kind, name)
        self.survey.name(vars(kind).get("__match_args__", ()))

    def _visit_member(self, kind: type, name: str) -> None:
        is_enum_member = isinstance(kind, enum.EnumType) and name in kind.__members__
        if not (is_enum_member or library.is_stateless_member(vars(kind)[name])):
            self._stack.append(vars(kind)[name])

    def _visit_instance(self, value: Any) -> None:
        kind = type(value)
        if not (library.shows_its_state(kind) and all(map(library.shows_its_code, kind.__mro__))):
            name = value.__name__ if isinstance(value, types.BuiltinFunctionType) else f"a {kind.__name__}"
            raise UnwatchableError(f"it uses {name}, whose state cannot be watched")
        if kind is not object:
            self._stack += [kind, *self.snapshot.instance(value, library.slots_of(kind))]

    def _look_up(self, owner: Any, looked_up: set[str]) -> None:
        attributes = getattr(owner, "__dict__", {})
        for name in self.survey.names.keys() - looked_up:
            if isinstance(owner, types.ModuleType):
                is_found = self._look_up_in_module(owner, name)
            elif name in _LABELS:
                is_found = True
                self._stack.append(self.snapshot.attribute(owner, name))
            elif isinstance(owner, type) and not library.is_library_code(owner):  # all of it is watched
                if is_found := name in attributes and name not in library.BACK_DOORS:
                    self._visit_member(owner, name)
            elif hasattr(type(owner), name) or (isinstance(owner, type) and hasattr(owner, name)):
                is_found = True  # a part of the library's own code
            elif is_found := name in attributes or self.survey.may_miss(name):
                self._stack.append(value := self.snapshot.attribute(owner, name))
                is_fixed = value is MISSING or is_immutable(value) or name == "__wrapped__"
                has_twin = isinstance(owner, Transparent | functools.partial) or library.is_gradient(owner)
                if not (is_fixed or has_twin) and library.is_library_code(owner):
                    raise Refusal(f"it keeps {name} on {owner.__name__}", self.survey.names[name])
            if is_found:
                looked_up.add(name)

    def _look_up_in_module(self, module: types.ModuleType, name: str) -> bool:
        if not library.is_pure_module(module.__name__):
            if (value := self.snapshot.entry(vars(module), name)) is not MISSING:
                self.modules[id(module)][name] = value
                self._push(value, self.survey.names.get(name, self.survey.line))
            return True
        is_there = name in vars(module) or name in dir(module)  # perhaps a submodule that is not loaded yet
        if is_there:
            value = self.modules[id(module)][name] = getattr(module, name)
            if not self.survey.accounts_for(name, value):
                self._push(value, self.survey.names[name])
        if is_there or self.survey.may_miss(name):
            self.snapshot.entry(vars(module), name)
            return True
        return False


def _first_line(function: Any) -> Line:
    code = getattr(function, "__code__", None)
    return Line(code.co_filename, code.co_firstlineno) if type(code) is types.CodeType else users_line()
