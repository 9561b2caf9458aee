"""All that a function can see besides its arguments: globals, closures, and whatever those hold."""

import enum
import functools
import types
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from lazyexpr.api.tensor import Tensor
from lazyexpr.expression.operations import LOAD
from lazyexpr.transforms.tracing import bytecode, library
from lazyexpr.transforms.tracing.aliasing import span
from lazyexpr.transforms.tracing.library import Transparent, UntraceableError, is_immutable
from lazyexpr.transforms.tracing.questions import Kind
from lazyexpr.transforms.tracing.snapshot import MISSING, Snapshot
from lazyexpr.transforms.tracing.survey import Survey

_MOST_VALUES = 2000
_LABELS = {"__name__", "__qualname__", "__module__", "__doc__"}


class State:
    """A walk from a function, and from the objects that it is given, to everything that they can reach."""

    def __init__(self, function: Any, objects: Iterable[Any]) -> None:
        self.snapshot = Snapshot()
        self.survey = Survey(function)
        self.tensors: list[Tensor] = []  # these count as further arguments
        self.containers: set[int] = set()  # the identities of the lists, sets and dicts
        self._ranges: list[tuple[int, int]] = []  # of the ndarrays, whose contents become constants
        self._seen: dict[int, Any] = {}
        self._owners: list[tuple[Any, set[str]]] = []  # each with the attributes looked up in it so far
        self._stack = [*objects, function]
        while self._stack:
            while self._stack:
                self._visit(self._stack.pop())
            # Any function may be handed any module, class or callable, so look in each for all the names.
            for owner, looked_up in self._owners:
                self._look_up(owner, looked_up)
        self.survey.conclude()
        for reason, about, parameter in self.survey.questions:
            if Kind.TENSOR in about and parameter is None and (self.tensors or self._ranges):
                raise UntraceableError(reason)  # it may be about one of these
        self._seen.clear()  # an object is watched through its attributes, so it is free to die
        self._owners.clear()

    def require_apart_from(self, arguments: Iterable[Tensor]) -> None:
        """An ndarray is a constant to a trace, so it must not change through a tensor during the call."""
        for node in (tensor._node for tensor in (*arguments, *self.tensors) if tensor._node.op is LOAD):
            low, high = span(node)
            if any(start < high and low < stop for start, stop in self._ranges):
                raise UntraceableError("a tensor shares memory with an ndarray that it can also reach")

    def _visit(self, value: Any) -> None:
        if value is MISSING:
            return
        self.survey.meet(value)
        if is_immutable(value) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if len(self._seen) + len(self._stack) > _MOST_VALUES:
            raise UntraceableError("it can reach too many Python objects to watch")
        if isinstance(value, Tensor):
            self.tensors.append(value)
        elif type(value) is np.ndarray and not value.dtype.hasobject:
            self._ranges.append(byte_bounds(value))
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
            if not library.is_pure_module(value.__name__):
                self._stack += [type(value), self.snapshot.entry(vars(value), "__getattr__")]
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
        reading = bytecode.read(function.__code__)
        variables = {}
        for name in {use.name for use in reading.globals}:
            variables[name] = self.snapshot.entry(function.__globals__, name)
            if variables[name] is MISSING:
                variables[name] = self.snapshot.entry(function.__builtins__, name)  # type: ignore[attr-defined]
        cells = list(map(self.snapshot.cell, function.__closure__ or ()))
        self._stack += [*self.snapshot.function(function), *cells]
        self._stack += self.survey.read(function, reading, variables, cells)

    def _visit_class(self, kind: type) -> None:
        self.snapshot.class_(kind)
        self._stack += kind.__bases__
        if type(kind) is not type:
            self._stack.append(type(kind))
        if isinstance(kind, enum.EnumType):
            self._stack += kind.__members__.values()
        for name, member in vars(kind).items():
            if library.is_used_unnamed(kind, name, member):
                self._visit_member(kind, name)
        self.survey.names.update(vars(kind).get("__match_args__", ()))

    def _visit_member(self, kind: type, name: str) -> None:
        is_enum_member = isinstance(kind, enum.EnumType) and name in kind.__members__
        if not (is_enum_member or library.is_stateless_member(vars(kind)[name])):
            self._stack.append(vars(kind)[name])

    def _visit_instance(self, value: Any) -> None:
        kind = type(value)
        if not library.shows_its_state(kind):
            raise UntraceableError(f"it uses a {kind.__name__}, whose state cannot be watched")
        if kind is not object:
            self._stack += [kind, *self.snapshot.instance(value, library.slots_of(kind))]

    def _look_up(self, owner: Any, looked_up: set[str]) -> None:
        attributes = getattr(owner, "__dict__", {})
        for name in self.survey.names - looked_up:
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
                self._stack.append(self.snapshot.attribute(owner, name))
            if is_found:
                looked_up.add(name)

    def _look_up_in_module(self, module: types.ModuleType, name: str) -> bool:
        if not library.is_pure_module(module.__name__):
            self._stack.append(self.snapshot.entry(vars(module), name))
            return True
        is_there = name in vars(module) or name in dir(module)  # perhaps a submodule that is not loaded yet
        if is_there and not self.survey.accounts_for(name, value := getattr(module, name)):
            self._stack.append(value)
        if is_there or self.survey.may_miss(name):
            self.snapshot.entry(vars(module), name)
            return True
        return False
