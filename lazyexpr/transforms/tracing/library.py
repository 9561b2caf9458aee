"""What is known of code that is not read: NumPy's, Python's and our own."""

import abc
import inspect
import sys
import types
from collections.abc import Callable
from typing import Any, Generic

import numpy as np

from lazyexpr.transforms.tracing.refusals import UnwatchableError

_IMMUTABLE = {bool, int, float, complex, str, bytes, range}
_IMMUTABLE |= {types.NoneType, types.EllipsisType, types.NotImplementedType}

# An instance of a subclass of these holds nothing that can change but its attributes.
_TRANSPARENT_BASES = {*_IMMUTABLE, tuple, frozenset, types.SimpleNamespace, object}

# Code from these packages gives the same result for the same arguments, bar the names below.
_PURE_PACKAGES = {"lazyexpr", "numpy", "math", "cmath", "operator", "_operator", "itertools", "builtins"}
_PURE_PACKAGES |= {"functools", "_functools", "collections", "typing", "abc", "enum", "numbers"}
_TOO_LARGE = {"pandas", "xarray"}  # to read: a walk would only end in a refusal
_IMPURE_NAMES = {"print", "input", "open", "eval", "exec", "globals", "vars", "dir", "id", "breakpoint"}
_IMPURE_NAMES |= {"__import__", "default_rng", "RandomState", "rand", "randn", "datetime64"}
_IMPURE_NAMES |= {"load", "loadtxt", "genfromtxt", "fromfile", "fromregex", "memmap", "open_memmap"}
_IMPURE_NAMES |= {"save", "savetxt", "savez", "savez_compressed", "load_mshadow", "save_mshadow"}
_IMPURE_NAMES |= {"pullback", "stats", "explain", "graph", "set_num_threads", "release_memory"}
_IMPURE_NAMES |= {"seterr", "geterr", "seterrcall", "set_printoptions", "get_printoptions"}
IMPURE_METHODS = {"tofile", "dump"}  # of an ndarray
# Attributes are watched name by name, and these reach one that the code does not spell out.
_IMPURE_NAMES |= {"getattr", "hasattr", "setattr", "delattr", "attrgetter", "methodcaller", "get_type_hints"}
BACK_DOORS = {"__dict__", "__getattribute__", "__setattr__", "__delattr__", "__subclasses__", "__builtins__"}
BACK_DOORS |= {"__globals__", "__closure__", "f_globals", "f_locals", "__annotations__", "__annotate__"}

# NumPy and Python call these methods of any object, though the function never names them.
_CALLED_BY_LIBRARIES = {name for name, value in vars(np).items() if isinstance(value, np.ufunc)}
_CALLED_BY_LIBRARIES |= {name for name in dir(np.ndarray) if name[0] != "_"} | {"keys", "_missing_"}
_ANNOTATORS = ("__annotate__", "__annotate_func__")
_DESCRIPTORS_IN_C = (
    types.WrapperDescriptorType,
    types.MethodDescriptorType,
    types.MemberDescriptorType,
    types.GetSetDescriptorType,
)
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


class Transparent:
    """A callable that gives what `__wrapped__` would, whatever else it holds."""

    __wrapped__: Callable[..., Any]


def is_immutable(value: Any) -> bool:
    """A subclass does not count: it may have attributes, and methods that read anything."""
    kind = value.__class__
    if kind in _IMMUTABLE or isinstance(value, np.dtype):
        return True
    return isinstance(value, np.generic) and kind is value.dtype.type and kind is not np.void


def is_pure_module(name: str) -> bool:
    return name.partition(".")[0] in _PURE_PACKAGES and "numpy.random" not in name


def is_readable(code: Any) -> bool:
    """Of a function or a class. Most of Python's library deals with the world outside."""
    module = code.__module__ if isinstance(code, type) else code.__globals__.get("__name__")
    package = str(module).partition(".")[0]
    if package in sys.stdlib_module_names:
        return package in (*_PURE_PACKAGES, "contextlib", "dataclasses")
    return package not in _TOO_LARGE


def is_gradient(value: Any) -> bool:
    """Whether this is `grad` or one of its kin, or a function that one of them made."""
    return (
        isinstance(value, types.FunctionType)
        and value.__globals__.get("__name__") == "lazyexpr.transforms.autodiff.transforms"
    )


def is_library_code(value: Any) -> bool:
    """`functools.wraps` copies `__module__`, so that alone does not tell whose code a wrapper is."""
    if not (callable(value) and hasattr(value, "__name__")):
        return False
    if isinstance(value, np.ufunc):
        return not value.__name__.endswith("(vectorized)")  # which `frompyfunc` makes of Python code
    module = getattr(value, "__module__", None) or ""
    if isinstance(value, type):  # one that is made by `exec` or a metaclass may claim any module
        is_at_home = getattr(sys.modules.get(module), value.__name__, None) is value
        is_pure = is_pure_module(module) and (is_at_home or not is_written_in_python(value))
        return is_pure or value is types.SimpleNamespace
    owner = getattr(value, "__self__", None)
    if owner is not None and not isinstance(owner, types.ModuleType):
        return value in (tuple.__new__, object.__new__)  # any other method has its object's state
    if not isinstance(value, types.FunctionType):
        is_wrapper = isinstance(value, np.vectorize) or not is_pure_module(type(value).__module__)
        return is_pure_module(module) and not is_wrapper
    home = value.__globals__.get("__name__") or ""
    if is_pure_module(home) and value.__closure__ and (home == "functools" or not is_pure_module(module)):
        raise UnwatchableError(f"it uses {value.__name__}, which a library has wrapped")
    return is_pure_module(home) and getattr(sys.modules.get(home), "__dict__", None) is value.__globals__


def require_pure(function: Any) -> None:
    if function.__name__ in _IMPURE_NAMES:
        raise UnwatchableError(f"it uses {function.__name__}")


def shows_its_state(kind: type) -> bool:
    """Whether an instance holds nothing but its attributes."""
    return all(base in _TRANSPARENT_BASES or is_written_in_python(base) for base in kind.__mro__)


def shows_its_code(kind: type) -> bool:
    return is_library_code(kind) or (is_written_in_python(kind) and is_readable(kind))


def is_users_class(kind: type) -> bool:
    """Whether it is in Python, and from none of the libraries that are known here. `ABC` adds nothing."""
    package = str(kind.__module__).partition(".")[0]
    is_known = package in sys.stdlib_module_names or package in (*_PURE_PACKAGES, *_TOO_LARGE)
    return kind in (abc.ABC, Generic) or (is_written_in_python(kind) and not is_known)


def slots_of(kind: type) -> list[types.MemberDescriptorType]:
    members = (member for base in kind.__mro__ if "__slots__" in vars(base) for member in vars(base).values())
    return [member for member in members if isinstance(member, types.MemberDescriptorType)]


def is_stateless_member(member: Any) -> bool:
    """Whether it is a method in C, or only gives access to a slot or to a named tuple's field."""
    return isinstance(member, _DESCRIPTORS_IN_C) or type(member).__name__ == "_tuplegetter"


def is_used_unnamed(kind: type, name: str, member: Any) -> bool:
    """Whether a class's member can affect a result, though no code mentions it."""
    if not (name.startswith("__") and name.endswith("__")):
        return name in _CALLED_BY_LIBRARIES
    if name in _ANNOTATORS or (name != "__init__" and _is_made_by_dataclass(kind, member)):
        return False
    return callable(member) or hasattr(member, "__get__") or name.startswith("__array")


def _is_made_by_dataclass(kind: type, member: Any) -> bool:
    """Such a method looks only at the fields, but by means that would be refused in other code."""
    if "__dataclass_fields__" not in vars(kind) or not isinstance(member, types.FunctionType):
        return False
    code = getattr(inspect.unwrap(member), "__code__", member.__code__)
    return "__create_fn__" in code.co_qualname or member.__module__ == "dataclasses"


def is_written_in_python(kind: type) -> bool:
    return kind.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE
