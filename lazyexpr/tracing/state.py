"""All that a function can see besides its arguments: globals, closures, and whatever those hold."""

import builtins
import dis
import enum
import functools
import operator
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from lazyexpr.api.tensor import Tensor
from lazyexpr.expression.node import Node
from lazyexpr.expression.operations import LOAD
from lazyexpr.tracing.aliasing import span

IMMUTABLE = (
    type(None),
    bool,
    int,
    float,
    complex,
    str,
    bytes,
    range,
    type(Ellipsis),
    type(NotImplemented),
    np.generic,
    np.dtype,
    enum.Enum,
)

# Code from these packages gives the same result for the same arguments, bar the names below.
_PURE_PACKAGES = {"lazyexpr", "numpy", "math", "cmath", "operator", "_operator", "itertools", "builtins"}
_PURE_PACKAGES |= {"functools", "_functools", "collections", "typing", "abc"}
_IMPURE_NAMES = {"print", "input", "open", "eval", "exec", "globals", "vars", "id", "breakpoint", "type"}
_IMPURE_NAMES |= {"getattr", "__import__", "default_rng", "RandomState", "pullback"}
_IMPURE_NAMES |= {"load", "loadtxt", "genfromtxt", "fromfile", "memmap", "load_mshadow"}
_IMPURE_NAMES |= {"save", "savetxt", "savez", "save_mshadow", "stats", "explain", "graph", "set_num_threads"}
_MOST_VALUES = 2000
_GRADIENTS = "lazyexpr.autodiff.transforms"
_MISSING = object()


class UntraceableError(Exception):
    """Replaying could differ from calling. The message says why."""


class Transparent:
    """A callable that gives what `__wrapped__` would, whatever else it holds."""

    __wrapped__: Callable[..., Any]


class State:
    """A snapshot of everything that some values can reach."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self.tensors: list[Tensor] = []  # these count as further arguments
        self._entries: list[tuple[Mapping[str, Any], str, Any]] = []
        self._codes: list[tuple[types.FunctionType, types.CodeType]] = []
        self._checks: list[Callable[[], bool]] = []
        self._ranges: list[tuple[int, int]] = []  # of the ndarrays, whose contents become constants
        self._seen: dict[int, Any] = {}
        self._names: set[str] = set()  # every global and attribute name that the code mentions
        self._modules: dict[types.ModuleType, set[str]] = {}
        self._stack = list(roots)
        while self._stack:
            while self._stack:
                self._visit(self._stack.pop())
            # Any function may be handed any module, so look in each for all the names.
            for module, looked_up in self._modules.items():
                self._visit_module(module, self._names - looked_up)
                looked_up |= self._names
        self._seen.clear()  # an object is watched through its attributes, so it is free to die

    def is_unchanged(self) -> bool:
        for namespace, name, value in self._entries:
            if namespace.get(name, _MISSING) is not value:
                return False
        for function, code in self._codes:
            if function.__code__ is not code:
                return False
        for check in self._checks:  # noqa: SIM110 (a generator would be slower, on every call)
            if not check():
                return False
        return True

    def require_apart_from(self, arguments: Iterable[Node]) -> None:
        """An ndarray is a constant to a trace, so it must not change through an argument during the call."""
        for node in (node for node in arguments if node.op is LOAD):
            low, high = span(node)
            if any(start < high and low < stop for start, stop in self._ranges):
                raise UntraceableError("an argument shares memory with an ndarray that it can also reach")

    def _visit(self, value: Any) -> None:
        if isinstance(value, IMMUTABLE) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if len(self._seen) + len(self._stack) > _MOST_VALUES:
            raise UntraceableError("it can reach too many Python objects to watch")
        if isinstance(value, Tensor):
            self.tensors.append(value)
        elif type(value) is np.ndarray and not value.dtype.hasobject:
            self._ranges.append(byte_bounds(value))
            contents = value.shape, value.tobytes()
            self._checks.append(lambda: (value.shape, value.tobytes()) == contents)
        elif isinstance(value, tuple | frozenset):
            self._stack += [*value, type(value)]
        elif type(value) in (list, set):
            self._watch(lambda: value)
        elif type(value) is dict:
            self._watch(lambda: (*value, *value.values()))
        elif isinstance(value, slice):
            self._stack += [value.start, value.stop, value.step]
        elif isinstance(value, types.ModuleType):
            self._modules[value] = set()
        elif isinstance(value, types.MethodType):
            self._stack += [value.__func__, value.__self__]
        elif isinstance(value, functools.partial):
            self._stack += [value.func, value.args, value.keywords]
        elif isinstance(value, property):
            self._stack += [value.fget, value.fset]
        elif isinstance(value, staticmethod | classmethod | Transparent):
            self._stack.append(value.__wrapped__)
        elif isinstance(value, types.FunctionType) and value.__globals__.get("__name__") == _GRADIENTS:
            if value.__name__ in _IMPURE_NAMES:
                raise UntraceableError(f"it uses {value.__name__}")
            self._stack.append(getattr(value, "__wrapped__", None))  # the function that it differentiates
        elif callable(value) and hasattr(value, "__name__") and _is_library_code(value):
            if value.__name__ in _IMPURE_NAMES:
                raise UntraceableError(f"it uses {value.__name__}")
        elif isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif isinstance(value, type):
            self._stack += value.__bases__
            self._watch(
                lambda: [member for name, member in vars(value).items() if _is_behaviour(name, member)]
            )
        else:
            self._visit_object(value)

    def _watch(self, members: Callable[[], Iterable[Any]]) -> None:
        before = list(members())
        self._stack += before

        def is_unchanged() -> bool:
            now = list(members())
            return len(now) == len(before) and all(map(operator.is_, now, before))

        self._checks.append(is_unchanged)

    def _watch_name(self, namespace: Mapping[str, Any], name: str) -> None:
        value = namespace.get(name, _MISSING)
        self._entries.append((namespace, name, value))
        if value is not _MISSING:
            self._stack.append(value)

    def _visit_function(self, function: types.FunctionType) -> None:
        codes, used_globals = [function.__code__], set()
        self._codes.append((function, function.__code__))  # reloading tools swap it
        for code in codes:
            codes += [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
            self._names.update(code.co_names)
            for instruction in dis.get_instructions(code):
                if instruction.opname == "IMPORT_NAME":
                    raise UntraceableError("it imports a module")
                if instruction.opname.endswith("_GLOBAL") or instruction.opname == "LOAD_NAME":
                    used_globals.add(instruction.argval)
        for name in used_globals:
            self._watch_name(function.__globals__, name)
            if name not in function.__globals__:
                self._stack.append(getattr(builtins, name, None))
        self._stack += [function.__defaults__, function.__kwdefaults__]
        for name in self._names & vars(function).keys():
            self._watch_name(vars(function), name)
        for cell in function.__closure__ or ():
            try:
                contents = cell.cell_contents
            except ValueError:
                raise UntraceableError("a variable of its closure is not set yet") from None
            self._stack.append(contents)
            self._checks.append(functools.partial(_holds, cell, contents))

    def _visit_module(self, module: types.ModuleType, names: set[str]) -> None:
        for name in names:
            if not _is_pure_module(module.__name__):
                self._watch_name(vars(module), name)
            elif name in dir(module):  # perhaps a submodule that is not loaded yet
                self._stack.append(getattr(module, name))

    def _visit_object(self, value: Any) -> None:
        """Only an ordinary Python object shows all its state."""
        kinds = type(value).__mro__[:-1]
        is_ordinary = all(kind is types.SimpleNamespace or "__dict__" in dir(kind) for kind in kinds)
        is_in_python = all(kind is types.SimpleNamespace or _is_written_in_python(kind) for kind in kinds)
        if not (is_ordinary and is_in_python):
            raise UntraceableError(f"it uses a {type(value).__name__}, whose state cannot be watched")
        self._stack += [*([vars(value)] if kinds else []), type(value)]


def _holds(cell: types.CellType, value: Any) -> bool:
    return cell.cell_contents is value


def _is_pure_module(name: str) -> bool:
    return name.partition(".")[0] in _PURE_PACKAGES and "numpy.random" not in name


def _is_library_code(value: Any) -> bool:
    owner = getattr(value, "__self__", None)
    if owner is not None and not isinstance(owner, types.ModuleType):
        return False  # a method of some built-in object
    module = getattr(value, "__module__", None) or ""
    return isinstance(value, np.ufunc) or value is types.SimpleNamespace or _is_pure_module(module)


def _is_written_in_python(kind: type) -> bool:
    is_mutable_heap_type = kind.__flags__ & (1 << 9) and not kind.__flags__ & (1 << 8)
    return bool(is_mutable_heap_type) and not vars(kind).get("__slots__")


def _is_behaviour(name: str, member: Any) -> bool:
    """Whether a class's member can affect a result, as the interpreter's own bookkeeping cannot."""
    if name in ("__repr__", "__setattr__", "__delattr__", "__replace__") or name.startswith("_abc"):
        return False
    if name.startswith("__"):
        return isinstance(member, types.FunctionType)
    return type(member).__name__ not in ("_tuplegetter", "member_descriptor")
