"""NumPy's functions, ufuncs and a few of its classes, wrapped so that their large results become lazy.

Most calls are on small arrays and scalars, and there the wrapper's own time is all that we cost.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lazyexpr.api.core.handle import VALUE, Handle
from lazyexpr.api.core.numpy_calls import Function
from lazyexpr.api.core.operands import shared_node
from lazyexpr.api.protocols.numpy_ufuncs import OPERATOR_OF
from lazyexpr.api.protocols.registry import Work
from lazyexpr.dtypes import F64, is_supported
from lazyexpr.engine import writes
from lazyexpr.engine.recording import recorder
from lazyexpr.engine.retention import COSTLY
from lazyexpr.expression.observers import active
from lazyexpr.numpy import _alone, _sizes, _tensors
from lazyexpr.numpy._array import Array, adopted
from lazyexpr.numpy._calls import Call, is_transformed

_ndarray = np.ndarray
_CONVERSIONS = {"numpy.asarray", "numpy.asanyarray", "numpy.ascontiguousarray"}
_CROSSINGS = {"outer", "meshgrid"}  # their results have an element for each combination of their operands'


def function(name: str, original: Function) -> Function:
    """NumPy's own dispatch finds an `Array` among the arguments, for the functions that have any."""
    looks_for_arrays, crosses = not _tensors.dispatches(original), name.rpartition(".")[2] in _CROSSINGS
    gains_alone = name in _alone.SIZES

    def call(*arguments: Any, **options: Any) -> Any:
        if (active or recorder()) and is_transformed():
            return _tensors.call(name, original, arguments, options)
        if gains_alone and (result := _alone.call(name, original, arguments, options)) is not NotImplemented:
            return result
        if looks_for_arrays:
            for x in (*arguments, *options.values()) if options else arguments:
                if isinstance(x, Handle):
                    return _given_arrays(name, original, arguments, options)
        elif crosses and _is_large_crossing(arguments):
            return Call(arguments, options).run(name, original, original, Work.ANYTHING)
        result = original(*arguments, **options)
        if result.size < _sizes.SMALLEST_LAZY if type(result) is _ndarray else not isinstance(result, tuple):
            return result
        return adopted(result, (*arguments, *options.values()))

    return call


def _given_arrays(name: str, original: Function, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
    call = Call(arguments, options)
    if call.has_tensors:
        return _tensors.call(name, original, arguments, options)
    if name in _CONVERSIONS and arguments and _serves_as_it_is(name, *arguments, **options):
        return arguments[0]
    return call.in_numpy(name, original)


def _serves_as_it_is(name: str, x: Any, dtype: Any = None, *more: Any, **options: Any) -> bool:
    if type(x) is not Array or more or options or (dtype is not None and np.dtype(dtype) != x.dtype):
        return False
    return name != "numpy.ascontiguousarray" or x.is_contiguous


def _is_large_crossing(operands: Sequence[Any]) -> bool:
    """Whether the operands are all ndarrays, and small, and their combinations many."""
    sizes = [x.size if type(x) is _ndarray else 0 for x in operands]
    return max(sizes, default=0) < _sizes.SMALLEST_LAZY and _sizes.may_be_worth_laziness(math.prod(sizes))


def _despite_read_only(at: Function) -> Function:
    """NumPy's `at` writes even to a read-only view, such as a diagonal, which may have pending readers."""

    def call(x: Any, /, *arguments: Any) -> Any:
        if type(x) in (_ndarray, Array) and not x.flags.writeable and is_supported(x.dtype):
            writes.protect(shared_node(np.asarray(x)))
        return at(x, *arguments)

    return call


class Ufunc:
    """Passes for the ufunc, whose attributes it has."""

    def __init__(self, name: str, ufunc: np.ufunc) -> None:
        self._ufunc = ufunc
        self._label = f"numpy.{ufunc.__name__}"
        self._is_costly = ufunc in OPERATOR_OF and OPERATOR_OF[ufunc].cost(F64) >= COSTLY
        self.__module__, _, self._name = f"lazyexpr.{name}".rpartition(".")  # where pickle finds it
        self.__doc__ = ufunc.__doc__
        for method in ("reduce", "accumulate", "reduceat", "outer", "at"):
            setattr(self, method, function(f"{self._label}.{method}", getattr(ufunc, method)))
        self.at: Function = _despite_read_only(self.at)

    def __call__(self, /, *operands: Any, **options: Any) -> Any:
        if (active or recorder()) and is_transformed():
            return _tensors.call(self._label, self._ufunc, operands, options)
        for x in operands:
            if type(x) is _ndarray and (x.ndim > 1 or x.size >= _sizes.SMALLEST_ALONE):
                if self._can_gain(operands):
                    return Call(operands, options).run(self._label, self._ufunc, self._ufunc, Work.ANYTHING)
                break
        result = self._ufunc(*operands, **options)
        if type(result) is not _ndarray or result.size < _sizes.SMALLEST_LAZY:
            return result
        return adopted(result, (*operands, *options.values()))

    def _can_gain(self, operands: Sequence[Any]) -> bool:
        """On NumPy's own arrays: by a quicker function, or by not storing what small operands spread to."""
        first = operands[0]
        if self._is_costly and type(first) is _ndarray and first.size >= _sizes.SMALLEST_ALONE:
            return len(operands) == self._ufunc.nin
        if len(operands) != 2 or not _is_large_crossing(operands) or first.shape == operands[1].shape:
            return False
        return (
            self._ufunc in OPERATOR_OF
            and self._ufunc.nin == 2
            and np.broadcast(*operands).size >= _sizes.SMALLEST_LAZY
        )

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ufunc

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ufunc, name)

    def __reduce_ex__(self, protocol: Any) -> str:
        return self._name

    def __repr__(self) -> str:
        return repr(self._ufunc)


class _StandIn(type):
    """The class of a class that has the instances of its bases, and perhaps more."""

    def __instancecheck__(cls, instance: Any) -> bool:
        covers = vars(cls).get("_covers")  # a user's subclass has only its own instances
        return covers(instance) if covers else super().__instancecheck__(instance)

    def __eq__(cls, other: object) -> bool:
        """So that `type(x) == np.ndarray` holds."""
        return cls is other or other in vars(cls).get("_equals", ())

    __hash__ = type.__hash__


class ndarray(np.ndarray[Any, Any], metaclass=_StandIn):
    """For `isinstance`, annotations and subclassing. Ours count as its instances."""

    _covers = staticmethod(lambda x: isinstance(x, np.ndarray) or (isinstance(x, Handle) and not is_value(x)))
    _equals = (np.ndarray, Array)

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        if cls is ndarray:
            return _new_ndarray(*arguments, **options)
        return super().__new__(cls, *arguments, **options)


_new_ndarray = function("numpy.ndarray", np.ndarray)


def is_value(x: Any) -> bool:
    return isinstance(x, Handle) and x._access is VALUE


def adapted_class(original: type, module: str, *also: str) -> Any:
    """A subclass whose public methods, and those named, are adapted."""

    def adapted(name: str) -> Function:
        method = getattr(original, name)
        call = function(f"{original.__name__}.{name}", method)
        call.__name__, call.__doc__ = name, method.__doc__
        return call

    names = [name for name in dir(original) if name[0] != "_" and callable(getattr(original, name))]
    members: dict[str, Any] = {name: adapted(name) for name in (*names, *also)}
    members["_covers"] = staticmethod(lambda x: isinstance(x, original))
    return _StandIn(original.__name__, (original,), {**members, "__module__": module})


vectorize = adapted_class(np.vectorize, "lazyexpr.numpy", "__call__")


class _Indexed:
    """One of the objects that make arrays when they are indexed, such as `mgrid`."""

    def __init__(self, name: str) -> None:
        self._get = function(f"numpy.{name}", getattr(np, name).__getitem__)

    def __getitem__(self, key: Any) -> Any:
        return self._get(key)


STAND_INS: dict[str, Any] = {
    "numpy.ndarray": ndarray,
    "numpy.vectorize": vectorize,
    "numpy.isscalar": lambda x: is_value(x) or np.isscalar(x),
    **{f"numpy.{name}": _Indexed(name) for name in ("mgrid", "ogrid", "r_", "c_")},
}
