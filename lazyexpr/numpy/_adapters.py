"""NumPy's functions, ufuncs and a few of its classes, made to give tensors whatever they are given."""

from __future__ import annotations

from typing import Any

import numpy as np

from lazyexpr.api.core.handle import VALUE, Handle
from lazyexpr.api.core.numpy_calls import Function, in_numpy
from lazyexpr.api.core.operands import announce_fallback, tensors_in
from lazyexpr.api.functions.creation import asarray
from lazyexpr.api.tensor import Tensor
from lazyexpr.counters import count_fallback
from lazyexpr.dtypes import is_supported

_PLAIN_NUMBERS = (int, float, complex, np.generic)


def function(name: str, original: Function) -> Function:
    """Given a tensor, NumPy's own dispatch finds us. Otherwise only the result needs adapting."""
    dispatches = hasattr(original, "_implementation")

    def call(*arguments: Any, **options: Any) -> Any:
        if dispatches and next(tensors_in(arguments), None) is not None:
            return _adopted(name, original(*arguments, **options), arguments)
        return in_numpy(name, original, arguments, options)

    return call


def _adopted(name: str, result: Any, arguments: tuple[Any, ...]) -> Any:
    """Dispatch does not look at every argument, so NumPy may have answered by itself."""
    if isinstance(result, np.ndarray | np.generic) and result.dtype.kind in "fc":
        announce_fallback(name, arguments)
        count_fallback(name)
    if type(result) is np.ndarray and is_supported(result.dtype):
        return asarray(result)
    return result


class Ufunc:
    """Passes for the ufunc, whose attributes it has."""

    def __init__(self, name: str, ufunc: np.ufunc) -> None:
        self._ufunc = ufunc
        self.__module__, _, self._name = f"lazyexpr.{name}".rpartition(".")  # where pickle finds it
        self.__doc__ = ufunc.__doc__
        for method in ("reduce", "accumulate", "reduceat", "outer", "at"):
            setattr(self, method, _ufunc_method(f"numpy.{ufunc.__name__}.{method}", getattr(ufunc, method)))

    def __call__(self, *operands: Any, **options: Any) -> Any:
        ufunc = self._ufunc
        for operand in operands:
            if isinstance(operand, Handle):
                return ufunc(*operands, **options)
        if not options and all(isinstance(operand, _PLAIN_NUMBERS) for operand in operands):
            return ufunc(*operands)
        return in_numpy(f"numpy.{ufunc.__name__}", ufunc, operands, options)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ufunc

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ufunc, name)

    def __reduce_ex__(self, protocol: Any) -> str:
        return self._name

    def __repr__(self) -> str:
        return repr(self._ufunc)


def _ufunc_method(name: str, method: Function) -> Function:
    def call(*operands: Any, **options: Any) -> Any:
        if any(isinstance(operand, Handle) for operand in operands):
            return method(*operands, **options)
        return in_numpy(name, method, operands, options)

    return call


class _StandIn(type):
    """The class of a class that has the instances of its bases, and perhaps more."""

    def __instancecheck__(cls, instance: Any) -> bool:
        covers = vars(cls).get("_covers")  # a user's subclass has only its own instances
        return covers(instance) if covers else super().__instancecheck__(instance)


class ndarray(np.ndarray[Any, Any], metaclass=_StandIn):
    """For `isinstance`, annotations and subclassing. Tensors count as its instances."""

    _covers = staticmethod(lambda x: isinstance(x, np.ndarray) or (isinstance(x, Handle) and not is_value(x)))

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        if cls is ndarray:
            return in_numpy("numpy.ndarray", np.ndarray, arguments, options)
        return super().__new__(cls, *arguments, **options)


def is_value(x: Any) -> bool:
    return isinstance(x, Handle) and x._access is VALUE


def _giving_tensors(original: type, module: str, *also: str) -> Any:
    """A subclass whose public methods, and those named, go through the fallback."""

    def adapted(name: str) -> Function:
        label, method = f"{original.__name__}.{name}", getattr(original, name)

        def call(self: Any, *arguments: Any, **options: Any) -> Any:
            return in_numpy(label, method.__get__(self), arguments, options)

        call.__name__, call.__doc__ = name, method.__doc__
        return call

    names = [name for name in dir(original) if name[0] != "_" and callable(getattr(original, name))]
    members: dict[str, Any] = {name: adapted(name) for name in (*names, *also)}
    members["_covers"] = staticmethod(lambda x: isinstance(x, original))
    return _StandIn(original.__name__, (original,), {**members, "__module__": module})


Generator = _giving_tensors(np.random.Generator, "lazyexpr.numpy.random")
RandomState = _giving_tensors(np.random.RandomState, "lazyexpr.numpy.random")
vectorize = _giving_tensors(np.vectorize, "lazyexpr.numpy", "__call__")


def default_rng(seed: Any = None) -> Any:
    """As NumPy's, and with the same numbers, which come as tensors."""
    if isinstance(seed, Tensor):
        seed = seed.tolist()
    return seed if type(seed) is Generator else Generator(np.random.default_rng(seed).bit_generator)


class _Indexed:
    """One of the objects that make arrays when they are indexed, such as `mgrid`."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getitem__(self, key: Any) -> Any:
        return in_numpy(f"numpy.{self._name}", getattr(np, self._name).__getitem__, (key,), {})


STAND_INS: dict[str, Any] = {
    "numpy.ndarray": ndarray,
    "numpy.vectorize": vectorize,
    "numpy.isscalar": lambda x: is_value(x) or np.isscalar(x),
    "numpy.random.Generator": Generator,
    "numpy.random.RandomState": RandomState,
    "numpy.random.default_rng": default_rng,
    **{f"numpy.{name}": _Indexed(name) for name in ("mgrid", "ogrid", "r_", "c_")},
}
