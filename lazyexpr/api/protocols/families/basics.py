"""NumPy's everyday functions that are a line or two of ours, so that they fuse like any expression."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyexpr.api.core.arguments import as_order
from lazyexpr.api.core.handle import Handle, owner
from lazyexpr.api.core.numpy_calls import Function
from lazyexpr.api.core.operands import tensor_of
from lazyexpr.api.functions import creation, elementwise, joining, rearranging, reductions, shapes
from lazyexpr.api.protocols.registry import LAZY, serves
from lazyexpr.engine.numbers import WEAK


def _from_layout(function: Function) -> Function:
    """A question about shapes and dtypes, put to arrays that have nothing else."""

    def hollow(x: Any) -> Any:
        if not isinstance(x, Handle):
            return x
        layout = x._node.layout
        return np.broadcast_to(np.zeros((), layout.dtype), layout.shape)

    return lambda *arguments, **options: function(*map(hollow, arguments), **options)


for _question in (
    *(np.size, np.result_type, np.can_cast, np.common_type, np.iscomplexobj, np.isrealobj),
    *(np.tril_indices_from, np.triu_indices_from),
):
    LAZY[_question] = _from_layout(_question)
LAZY[np.shape] = lambda x: x.shape
LAZY[np.ndim] = lambda x: x.ndim


def _made_like(
    make: Function, make_like: Function, x: Any, dtype: Any, order: Any, shape: Any, device: Any, *value: Any
) -> Any:
    """With NumPy's `shape` and `order`, which need the values of `x` no more than the rest does."""
    order = as_order(order, "K")
    if shape is None and order == "K":
        return make_like(x, *value, dtype, device=device)
    if order in "KA" and not x.is_contiguous:
        return NotImplemented
    shape, dtype = x.shape if shape is None else shape, x.dtype if dtype is None else dtype
    return make(shape, *value, dtype, "F" if order == "F" else "C", device=device or x.device)


def _like(make: Function, make_like: Function) -> Function:
    def function(
        x: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None, device: Any = None
    ) -> Any:
        return _made_like(make, make_like, x, dtype, order, shape, device)

    return function


LAZY[np.empty_like] = _like(creation.empty, creation.empty_like)
LAZY[np.zeros_like] = _like(creation.zeros, creation.zeros_like)
LAZY[np.ones_like] = _like(creation.ones, creation.ones_like)


@serves()
def full_like(
    x: Any, fill_value: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None, device: Any = None
) -> Any:
    return _made_like(creation.full, creation.full_like, x, dtype, order, shape, device, fill_value)


def _at_least(ndim: int, x: Any) -> Any:
    x = owner(tensor_of(x))
    return x if x.ndim >= ndim else x[(None,) * (ndim - x.ndim)]


@serves()
def atleast_1d(x: Any) -> Any:
    return _at_least(1, x)


@serves()
def atleast_2d(x: Any) -> Any:
    return _at_least(2, x)


@serves()
def vstack(arrays: Sequence[Any], *, dtype: Any = None) -> Any:
    return joining.concat([_at_least(2, x) for x in arrays], dtype=dtype)


@serves()
def hstack(arrays: Sequence[Any], *, dtype: Any = None) -> Any:
    tensors = [_at_least(1, x) for x in arrays]
    return joining.concat(tensors, int(tensors[0].ndim > 1), dtype=dtype)


@serves()
def column_stack(arrays: Sequence[Any]) -> Any:
    return joining.concat([x if np.ndim(x) > 1 else _at_least(2, x).T for x in arrays], 1)


@serves()
def append(x: Any, values: Any, axis: int | None = None) -> Any:
    return joining.concat([tensor_of(x), tensor_of(values)], axis)


@serves()
def flipud(x: Any) -> Any:
    return x[::-1] if x.ndim else NotImplemented


@serves()
def fliplr(x: Any) -> Any:
    return x[:, ::-1] if x.ndim > 1 else NotImplemented


@serves()
def outer(left: Any, right: Any, out: Any = None) -> Any:
    return np.multiply(
        shapes.reshape(tensor_of(left), (-1, 1)), shapes.reshape(tensor_of(right), -1), out=out
    )


@serves()
def ptp(x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return reductions.max(x, axis, keepdims=keepdims) - reductions.min(x, axis, keepdims=keepdims)


@serves()
def isclose(x: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    if b.__class__ in WEAK:
        b = b * 1.0
    elif (b := tensor_of(b)).dtype.kind not in "fc":
        b = b.astype(np.result_type(b, 1.0))
    x = x if x.__class__ in WEAK else tensor_of(x)
    close = (abs(x - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (x == b)
    return close | (np.isnan(x) & np.isnan(b)) if equal_nan else close


@serves()
def allclose(*arguments: Any, **options: Any) -> bool:
    return bool(reductions.all(isclose(*arguments, **options)))


@serves()
def where(condition: Any, *choices: Any) -> Any:
    return NotImplemented if any(x is None for x in choices) else elementwise.where(condition, *choices)


@serves()
def copyto(destination: Any, source: Any, *, where: Any = True) -> Any:
    if not isinstance(destination, Handle) or not destination._node.layout.shape:
        return NotImplemented
    target = tensor_of(destination)
    dtype = np.result_type(target, source) if source.__class__ in WEAK else tensor_of(source).dtype
    if not np.can_cast(dtype, target.dtype, "same_kind"):
        return NotImplemented
    if where is not True:
        if tensor_of(where).dtype.kind != "b":
            return NotImplemented
        source = source if source.__class__ in WEAK else tensor_of(source).astype(target.dtype, copy=False)
        source = elementwise.where(where, source, target)
    target[...] = source
    return None


@serves()
def meshgrid(*vectors: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    if not copy:
        return NotImplemented
    if sparse:
        return tuple(map(rearranging.lazy_copy, rearranging.open_grid(vectors, indexing)))
    return rearranging.meshgrid(*vectors, indexing=indexing)
