"""NumPy's functions inside `fuse` and `grad`, or on a tensor of the user's: every array is a tensor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lazyexpr.api.core.handle import Handle
from lazyexpr.api.core.numpy_calls import Function, in_numpy, ours_or_numpy
from lazyexpr.api.core.operands import tensors_in
from lazyexpr.api.functions import creation, joining
from lazyexpr.dtypes import is_supported
from lazyexpr.numpy._calls import Call


def _array(x: Any, dtype: Any = None, *, copy: bool | None = True, order: Any = "K", **options: Any) -> Any:
    if isinstance(x, np.ndarray) and type(x) is not np.ndarray:
        return NotImplemented
    if (
        isinstance(x, list | tuple)
        and x
        and copy is not False
        and all(isinstance(item, Handle) for item in x)
    ):
        x = joining.stack([creation.asarray(item, dtype) for item in x])  # promoting first could lose bits
    if not isinstance(x, Handle):
        if next(tensors_in([x]), None) is not None:
            return NotImplemented
        return creation.asarray(np.array(x, dtype, copy=copy, order=order), **options)
    tensor = creation.asarray(x, dtype, copy=copy, **options)
    if order in ("K", None) or (order in ("C", "F") and tensor.flags[order]):
        return tensor
    return NotImplemented if copy is False else tensor.copy(order or "K")


def _asarray(x: Any, dtype: Any = None, order: str | None = None, **options: Any) -> Any:
    return _array(x, dtype, order=order, **{"copy": None, **options})


def _ascontiguousarray(x: Any, dtype: Any = None) -> Any:
    return _asarray(x, dtype, "C") if np.ndim(x) else NotImplemented


def _linspace(*arguments: Any, **options: Any) -> Any:
    has_tensors = any(isinstance(x, Handle) for x in (*arguments, *options.values()))
    return NotImplemented if has_tensors else creation.linspace(*arguments, **options)


_MAKERS: dict[str, Function] = {
    **{
        f"numpy.{name}": getattr(creation, name)
        for name in ("arange", "empty", "eye", "full", "ones", "zeros")
    },
    "numpy.array": _array,
    "numpy.asarray": _asarray,
    "numpy.asanyarray": _asarray,
    "numpy.ascontiguousarray": _ascontiguousarray,
    "numpy.linspace": _linspace,
}


def call(name: str, original: Function, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
    if not name.startswith("numpy."):  # a method, whose object is not among the arguments that it may write
        original, arguments = original.__get__(arguments[0]), arguments[1:]

    def on_tensors(*arguments: Any, **options: Any) -> Any:
        if name in _MAKERS:
            return ours_or_numpy(name, _MAKERS[name], original, arguments, options)
        if not (dispatches(original) and next(tensors_in(arguments), None) is not None):
            return in_numpy(name, original, arguments, options)
        result = original(*arguments, **options)
        # Dispatch does not look at every argument, so NumPy may have answered by itself.
        return (
            creation.asarray(result) if type(result) is np.ndarray and is_supported(result.dtype) else result
        )

    return Call(arguments, options).on_tensors(on_tensors)


def dispatches(function: Function) -> bool:
    """Whether NumPy hands a call to an argument that is not its own."""
    return hasattr(function, "_implementation") or isinstance(
        getattr(function, "__self__", function), np.ufunc
    )
