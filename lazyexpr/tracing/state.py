"""All that a function can see besides its arguments: globals, closures, and whatever those hold."""

import builtins
import dis
import enum
import functools
import operator
import re
import types
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from lazyexpr.api.tensor import Tensor
from lazyexpr.expression.operations import LOAD
from lazyexpr.tracing.aliasing import span

_IMMUTABLE = {bool, int, float, complex, str, bytes, range}
_IMMUTABLE |= {types.NoneType, types.EllipsisType, types.NotImplementedType}

# An instance of a subclass of these holds nothing that can change but its attributes.
_TRANSPARENT_BASES = {*_IMMUTABLE, tuple, frozenset, types.SimpleNamespace}

# Code from these packages gives the same result for the same arguments, bar the names below.
_PURE_PACKAGES = {"lazyexpr", "numpy", "math", "cmath", "operator", "_operator", "itertools", "builtins"}
_PURE_PACKAGES |= {"functools", "_functools", "collections", "typing", "abc", "enum"}
_IMPURE_NAMES = {"print", "input", "open", "eval", "exec", "globals", "vars", "id", "breakpoint", "type"}
_IMPURE_NAMES |= {"getattr", "__import__", "default_rng", "RandomState", "rand", "randn", "datetime64"}
_IMPURE_NAMES |= {"load", "loadtxt", "genfromtxt", "fromfile", "fromregex", "memmap", "open_memmap"}
_IMPURE_NAMES |= {"save", "savetxt", "savez", "savez_compressed", "load_mshadow", "save_mshadow"}
_IMPURE_NAMES |= {"pullback", "stats", "explain", "graph", "set_num_threads"}
# Modules and callables are watched name by name, and these reach a name that the code does not spell out.
_LOOKUPS = {"hasattr", "dir", "attrgetter", "methodcaller", "__dict__", "__getattribute__"}
_BACK_DOORS = {"__subclasses__", "__globals__", "__closure__", "f_globals", "f_locals"}
_SLOTS_IN_C = types.BuiltinFunctionType | types.WrapperDescriptorType | types.MethodDescriptorType
_MOST_VALUES = 2000
_GRADIENTS = "lazyexpr.autodiff.transforms"
_MISSING = object()


class UntraceableError(Exception):
    """Replaying could differ from calling. The message says why."""


def is_immutable(value: Any) -> bool:
    """A subclass does not count: it may have attributes, and methods that read anything."""
    kind = value.__class__
    if kind in _IMMUTABLE or isinstance(value, np.dtype):
        return True
    return isinstance(value, np.generic) and kind is value.dtype.type and kind is not np.void


class Transparent:
    """A callable that gives what `__wrapped__` would, whatever else it holds."""

    __wrapped__: Callable[..., Any]


class State:
    """A snapshot of everything that some values can reach."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self.tensors: list[Tensor] = []  # these count as further arguments
        self.containers: set[int] = set()  # the identities of the lists, sets and dicts
        self._entries: list[tuple[Mapping[str, Any], str, Any]] = []
        self._functions: list[tuple[types.FunctionType, types.CodeType, Any, Any]] = []
        self._checks: list[Callable[[], bool]] = []
        self._ranges: list[tuple[int, int]] = []  # of the ndarrays, whose contents become constants
        self._seen: dict[int, Any] = {}
        self._names: set[str] = set()  # every global and attribute name that the code mentions
        self._modules: dict[types.ModuleType, set[str]] = {}
        self._attributes: list[tuple[Mapping[str, Any], set[str]]] = []  # of callables
        self._stack = list(roots)
        while self._stack:
            while self._stack:
                self._visit(self._stack.pop())
            # Any function may be handed any module or callable, so look in each for all the names.
            for module, looked_up in self._modules.items():
                self._visit_module(module, self._names - looked_up)
                looked_up |= self._names
            for attributes, looked_up in self._attributes:
                for name in (self._names & attributes.keys()) - looked_up:
                    self._watch_name(attributes, name)
                looked_up |= self._names
        self._refuse_reflection()
        self._seen.clear()  # an object is watched through its attributes, so it is free to die

    def is_unchanged(self) -> bool:
        for namespace, name, value in self._entries:
            if namespace.get(name, _MISSING) is not value:
                return False
        for function, code, defaults, keyword_defaults in self._functions:
            if function.__code__ is not code or function.__defaults__ is not defaults:
                return False
            if function.__kwdefaults__ is not keyword_defaults:
                return False
        for check in self._checks:  # noqa: SIM110 (a generator would be slower, on every call)
            if not check():
                return False
        return True

    def require_apart_from(self, arguments: Iterable[Tensor]) -> None:
        """An ndarray is a constant to a trace, so it must not change through a tensor during the call."""
        for node in (tensor._node for tensor in (*arguments, *self.tensors) if tensor._node.op is LOAD):
            low, high = span(node)
            if any(start < high and low < stop for start, stop in self._ranges):
                raise UntraceableError("a tensor shares memory with an ndarray that it can also reach")

    def _refuse_reflection(self) -> None:
        has_modules = not all(_is_pure_module(module.__name__) for module in self._modules)
        if names := self._names & (_BACK_DOORS | _LOOKUPS if has_modules else _BACK_DOORS):
            raise UntraceableError(f"it uses {min(names)}")

    def _visit(self, value: Any) -> None:
        if is_immutable(value) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if len(self._seen) + len(self._stack) > _MOST_VALUES:
            raise UntraceableError("it can reach too many Python objects to watch")
        if isinstance(value, Tensor):
            self.tensors.append(value)
        elif type(value) is np.ndarray and not value.dtype.hasobject:
            self._ranges.append(byte_bounds(value))
            contents = value.shape, value.dtype, value.tobytes()
            self._checks.append(lambda: (value.shape, value.dtype, value.tobytes()) == contents)
        elif isinstance(value, tuple | frozenset):
            self._stack += value
            self._visit_object(value)
        elif type(value) in (list, set):
            self._visit_container(value, lambda: value)
        elif type(value) is dict:
            self._visit_container(value, lambda: (*value, *value.values()))
        elif isinstance(value, slice):
            self._stack += [value.start, value.stop, value.step]
        elif isinstance(value, types.ModuleType):
            self._modules[value] = set()
            if not _is_pure_module(value.__name__):
                self._stack += [type(value), vars(value).get("__getattr__")]
        elif isinstance(value, types.MethodType):
            self._stack += [value.__func__, value.__self__]
        elif isinstance(value, functools.partial):
            self._stack += [value.func, value.args, value.keywords, type(value)]
            self._attributes.append((vars(value), set()))
        elif isinstance(value, property):
            self._stack += [value.fget, value.fset]
        elif isinstance(value, staticmethod | classmethod | Transparent):
            self._stack.append(value.__wrapped__)
            self._attributes.append((vars(value), set()))
        elif isinstance(value, types.FunctionType) and value.__globals__.get("__name__") == _GRADIENTS:
            if value.__name__ in _IMPURE_NAMES:
                raise UntraceableError(f"it uses {value.__name__}")
            self._stack.append(getattr(value, "__wrapped__", None))  # the function that it differentiates
            self._attributes.append((vars(value), set()))
        elif callable(value) and hasattr(value, "__name__") and _is_library_code(value):
            if value.__name__ in _IMPURE_NAMES:
                raise UntraceableError(f"it uses {value.__name__}")
            self._names |= {value.__name__} & _LOOKUPS  # it may go by another name
        elif isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif isinstance(value, type):
            self._visit_class(value)
        else:
            self._visit_object(value)

    def _visit_container(self, container: Any, members: Callable[[], Iterable[Any]]) -> None:
        self.containers.add(id(container))
        self._watch(members)
        self._stack += members()

    def _watch(self, members: Callable[[], Iterable[Any]]) -> None:
        before = list(members())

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
        self._functions.append((function, function.__code__, function.__defaults__, function.__kwdefaults__))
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
        self._attributes.append((vars(function), set()))
        for cell in function.__closure__ or ():
            try:
                contents = cell.cell_contents
            except ValueError:
                raise UntraceableError("a variable of its closure is not set yet") from None
            self._stack.append(contents)
            self._checks.append(functools.partial(_holds, cell, contents))

    def _visit_class(self, kind: type) -> None:
        self._watch(lambda: (*kind.__bases__, *vars(kind), *vars(kind).values()))
        self._stack += [*kind.__bases__, *_behaviour(kind)]
        if type(kind) is not type:
            self._stack.append(type(kind))

    def _visit_module(self, module: types.ModuleType, names: set[str]) -> None:
        for name in names:
            if not _is_pure_module(module.__name__):
                self._watch_name(vars(module), name)
            elif name in vars(module) or name in dir(module):  # perhaps a submodule that is not loaded yet
                self._stack.append(getattr(module, name))

    def _visit_object(self, value: Any) -> None:
        """Only an ordinary Python object shows all its state."""
        kind = type(value)
        bases = [base for base in kind.__mro__[:-1] if base not in _TRANSPARENT_BASES]
        if not all(map(_is_written_in_python, bases)):
            raise UntraceableError(f"it uses a {kind.__name__}, whose state cannot be watched")
        self._stack.append(kind)
        if (attributes := getattr(value, "__dict__", None)) is not None:
            self._stack.append(attributes)
            holder = weakref.ref(value) if kind.__weakrefoffset__ else lambda: value
            self._checks.append(functools.partial(_is_still, holder, kind, attributes))


def _is_still(holder: Callable[[], Any], kind: type, attributes: Mapping[str, Any]) -> bool:
    value = holder()
    return type(value) is kind and vars(value) is attributes


def _holds(cell: types.CellType, value: Any) -> bool:
    return cell.cell_contents is value


def _is_pure_module(name: str) -> bool:
    return name.partition(".")[0] in _PURE_PACKAGES and "numpy.random" not in name


def _is_library_code(value: Any) -> bool:
    """`functools.wraps` copies `__module__`, so that alone does not tell whose code a wrapper is."""
    owner = getattr(value, "__self__", None)
    if owner is not None and not isinstance(owner, types.ModuleType):
        return value is tuple.__new__  # which named tuples call; any other method has its object's state
    if isinstance(value, np.ufunc):
        return not value.__name__.endswith("(vectorized)")  # which `frompyfunc` makes of Python code
    claims_to_be = _is_pure_module(getattr(value, "__module__", None) or "")
    if not isinstance(value, types.FunctionType):
        is_wrapper = isinstance(value, np.vectorize) or not _is_pure_module(type(value).__module__)
        return value is types.SimpleNamespace or (claims_to_be and not is_wrapper)
    home = value.__globals__.get("__name__") or ""
    if _is_pure_module(home) and value.__closure__ and (home == "functools" or not claims_to_be):
        raise UntraceableError(f"it uses {value.__name__}, which a library has wrapped")
    return _is_pure_module(home)


def _is_written_in_python(kind: type) -> bool:
    is_mutable_heap_type = kind.__flags__ & (1 << 9) and not kind.__flags__ & (1 << 8)
    return bool(is_mutable_heap_type) and not vars(kind).get("__slots__")


def _behaviour(kind: type) -> list[Any]:
    members: Iterable[tuple[str, Any]] = vars(kind).items()
    if isinstance(kind, enum.EnumType):  # whose bookkeeping has one underscore at each end
        own = {name: member for name, member in members if not re.fullmatch(r"_[^_].*_", name)}
        members = {**own, **kind.__members__}.items()
    return [member for name, member in members if _is_behaviour(name, member)]


def _is_behaviour(name: str, member: Any) -> bool:
    """Whether a class's member can affect a result, as the interpreter's own bookkeeping cannot."""
    if name in ("__repr__", "__setattr__", "__delattr__", "__replace__") or name.startswith("_abc"):
        return False
    if name.startswith("__"):
        is_method = callable(member) or isinstance(member, classmethod | property | functools.partialmethod)
        is_data = is_immutable(member) or isinstance(member, Tensor | np.ndarray)
        return is_data or (is_method and not isinstance(member, _SLOTS_IN_C))
    return type(member).__name__ not in ("_tuplegetter", "member_descriptor")
