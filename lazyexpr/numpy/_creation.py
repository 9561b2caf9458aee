"""The functions that make arrays out of nothing, or out of other arrays, without a fallback."""

from __future__ import annotations

from typing import Any

import numpy as np

from lazyexpr.api.core.handle import Handle
from lazyexpr.api.core.numpy_calls import Function, ours_or_numpy
from lazyexpr.api.core.operands import tensors_in
from lazyexpr.api.functions import creation, joining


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


MAKERS: dict[str, Function] = {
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


def maker(name: str, original: Function) -> Function:
    return lambda *arguments, **options: ours_or_numpy(name, MAKERS[name], original, arguments, options)
