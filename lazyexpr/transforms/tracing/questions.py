"""What a function may ask that a stand-in would answer wrongly, such as its type."""

import abc
import enum
import types
from typing import Any, NamedTuple

import numpy as np

from lazyexpr.api.tensor import Tensor
from lazyexpr.engine.numbers import WEAK, Formulas
from lazyexpr.transforms.tracing.bytecode import Use
from lazyexpr.transforms.tracing.labels import is_labelled


class Kind(enum.Flag):
    """Of a real value."""

    NUMBER = enum.auto()
    NDARRAY = enum.auto()  # or one of NumPy's scalars
    TENSOR = enum.auto()


NOTHING = Kind(0)
STAND_INS = Kind.NUMBER | Kind.NDARRAY
ARRAYS = Kind.NDARRAY | Kind.TENSOR


class Question(NamedTuple):
    reason: str
    about: Kind  # the values for which a traced call or a replay could go wrong
    parameter: str | None = None  # if it is asked only of this parameter of the fused function


_SCALAR_TYPES = {kind for kind in np.sctypeDict.values() if issubclass(kind, np.number | np.bool_)}
_NUMPY_TYPES = {np.ndarray, np.memmap, *_SCALAR_TYPES}

INSTANCE_TEST = "it tests the class of a value"
CLASS_PATTERN = "it matches the class of a value"
SCALAR_TEST = "it asks whether a value is a scalar"
TYPE = "it looks at the type of a value"
FLOAT_ERRORS = "it acts on floating-point errors, which kernels do not report"
ANSWERED = (INSTANCE_TEST, SCALAR_TEST)  # by `namespace`, where every tensor stands for one of NumPy's
_ASKED_BY_CALLING = {
    "isinstance": Question(INSTANCE_TEST, STAND_INS),
    "type": Question(TYPE, STAND_INS),
    "isscalar": Question(SCALAR_TEST, Kind.NDARRAY),
    "memoryview": Question(TYPE, Kind.NDARRAY),
    "repr": Question(TYPE, Kind.NDARRAY),
    "singledispatch": Question(TYPE, Kind.NDARRAY),
}

# A trace holds an array's elements and layout. These look at, or change, the array object itself.
_OWN_ATTRIBUTES = {"base", "flags", "setflags", "resize", "__array_interface__", "__setstate__"}
_TRACED_FLAGS = {"c_contiguous", "f_contiguous", "contiguous", "fortran", "forc", "fnc", "writeable"}
_SETTABLE = {"shape", "dtype", "strides"}

# With these, code can come by a class that it does not name.
SOURCES_OF_CLASSES = {"type", "__class__", "__mro__", "mro", "__bases__", "__base__"}


def kind_of(value: Any) -> Kind:
    if isinstance(value, np.ndarray | np.generic) or is_labelled(value):
        return Kind.NDARRAY
    if isinstance(value, Tensor):
        return Kind.TENSOR if value._converter is None else Kind.NDARRAY
    return Kind.NUMBER if type(value) in WEAK else NOTHING


def asked_by_calling(name: str) -> Question | None:
    """What a library's function of this name asks of its first argument."""
    return _ASKED_BY_CALLING.get(name)


def asked_by_reading(use: Use) -> Question | None:
    if use.name == "__class__":
        return Question(TYPE, Kind.NDARRAY)
    if use.name in _OWN_ATTRIBUTES and not (use.name == "flags" and use.member in _TRACED_FLAGS):
        return Question(f"it uses an array's {use.name}", ARRAYS)
    return None


def asked_by_assigning(name: str) -> Question | None:
    return Question(f"it sets an array's {name}", ARRAYS) if name in _SETTABLE else None


def asked_by_probing(name: str) -> Question | None:
    """What `hasattr` asks. A tensor stands for both arrays and scalars, so it must agree with each."""
    about = NOTHING
    if any(hasattr(kind, name) != hasattr(Tensor, name) for kind in _NUMPY_TYPES):
        about |= Kind.NDARRAY
    if any(hasattr(Formulas().argument(kind()), name) != hasattr(kind(), name) for kind in WEAK):
        about |= Kind.NUMBER
    return Question(f"it asks whether a value has {name}", about) if about else None


def told_apart_by(value: Any) -> Kind:
    """The values whose stand-ins would answer `isinstance(x, value)` wrongly."""
    if not isinstance(value, type):
        is_alias = type(value).__module__ == "typing" or isinstance(value, types.GenericAlias)
        return STAND_INS if is_alias else NOTHING
    if type(value) not in (type, abc.ABCMeta, enum.EnumType) or "__subclasshook__" in _own_members(value):
        return STAND_INS  # its test may be anything
    is_same = all(issubclass(kind, value) == issubclass(Tensor, value) for kind in _NUMPY_TYPES)
    return NOTHING if is_same else Kind.NDARRAY


def _own_members(kind: type) -> set[str]:
    return {name for base in kind.__mro__[:-1] for name in vars(base)}
