"""NumPy's ufuncs on tensors, which is also how `ndarray * tensor` reaches us."""

from __future__ import annotations

import functools
import sys
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from lazyexpr.api.core.assignment import deliver, fitted
from lazyexpr.api.core.handle import Handle, wrap
from lazyexpr.api.core.maps import apply, mapped
from lazyexpr.api.core.numpy_calls import Function, in_numpy, ours_or_numpy
from lazyexpr.api.core.operands import as_type, node_of, number_node, tensor_of
from lazyexpr.api.functions import indexing, reductions, scans, shapes
from lazyexpr.api.functions.creation import asarray
from lazyexpr.api.functions.searching import together
from lazyexpr.api.protocols.registry import LAZY
from lazyexpr.compiler.operators import OPERATORS, Operator
from lazyexpr.compiler.operators.special_functions import SPECIAL_FUNCTIONS
from lazyexpr.dtypes import native, supported
from lazyexpr.engine.numbers import WEAK, is_traced
from lazyexpr.expression.layout import dense
from lazyexpr.expression.node import Node

OPERATOR_OF = {
    ufunc: operator
    for operator in OPERATORS.values()
    for name in (operator.name, *operator.aliases)
    if operator.public and isinstance(ufunc := getattr(np, name, None), np.ufunc)
}
SCIPY_OPERATORS = {name: each for each in SPECIAL_FUNCTIONS for name in (each.name, *each.aliases)}
_REDUCTIONS: dict[np.ufunc, Function] = {
    np.add: reductions.sum,
    np.multiply: reductions.prod,
    np.maximum: reductions.max,
    np.minimum: reductions.min,
    np.logical_or: reductions.any,
    np.logical_and: reductions.all,
}
FOLDS_AT: dict[Any, str] = {
    **dict.fromkeys([np.add, np.subtract], "sum"),
    **dict.fromkeys([np.maximum, np.logical_or], "max"),
    **dict.fromkeys([np.minimum, np.logical_and], "min"),
    np.multiply: "prod",
}
_SCANS: dict[np.ufunc, Function] = {
    np.add: scans.cumsum,
    np.multiply: scans.cumprod,
    np.maximum: scans.cummax,
    np.minimum: scans.cummin,
}


def operator_of(ufunc: np.ufunc) -> Operator | None:
    """Whoever holds one of SciPy's ufuncs has imported it, so we need not."""
    if ufunc in OPERATOR_OF:
        return OPERATOR_OF[ufunc]
    is_scipys = getattr(sys.modules.get("scipy.special"), ufunc.__name__, None) is ufunc
    return SCIPY_OPERATORS.get(ufunc.__name__) if is_scipys else None


def array_ufunc(tensor: Handle, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    operands = (*inputs, *options.get("out", ()))
    foreigners = list(filter(is_foreign, operands))
    for foreigner in foreigners:  # one that does not know tensors, as pandas does not, gets ndarrays below
        if (answer := foreigner.__array_ufunc__(ufunc, method, *inputs, **options)) is not NotImplemented:
            return answer
    name = f"numpy.{ufunc.__name__}" + f".{method}" * (method != "__call__")
    theirs = ufunc if method == "__call__" else getattr(ufunc, method)
    if foreigners or method not in _METHODS or any(map(is_ndarray_subclass, operands)):
        return in_numpy(name, theirs, inputs, options)
    return ours_or_numpy(name, functools.partial(_METHODS[method], ufunc), theirs, inputs, options)


def is_foreign(x: Any) -> bool:
    """Whether it is another library's array, which may know how to hold a tensor."""
    if isinstance(x, Handle) or is_traced(x):
        return False
    return getattr(type(x), "__array_ufunc__", np.ndarray.__array_ufunc__) is not np.ndarray.__array_ufunc__


def is_ndarray_subclass(x: Any) -> bool:
    """A masked array or a matrix means more than its elements; a mapped file does not."""
    return isinstance(x, np.ndarray) and type(x) not in (np.ndarray, np.memmap)


def _call(
    ufunc: np.ufunc,
    *inputs: Any,
    out: Any = None,
    dtype: DTypeLike | None = None,
    where: Any = True,
    order: str = "K",
    **core_options: Any,
) -> Any:
    if order != "K" or ufunc.nout != 1:
        return NotImplemented
    (out,) = out or (None,)
    if ufunc in LAZY and dtype is None and where is True:  # a generalised one, such as matmul
        return LAZY[ufunc](*inputs, out=out, **core_options)
    if core_options or not (operator := operator_of(ufunc)):
        return NotImplemented
    if out is not None:  # they are read before this call ends, so they need no copy
        inputs = tuple(asarray(x) if isinstance(x, np.ndarray) and x.ndim else x for x in inputs)
    has_our_types = dtype is None and ufunc in OPERATOR_OF  # SciPy promotes by rules of its own
    node = mapped(operator, *(inputs if has_our_types else _in_loop_for(ufunc, inputs, dtype)))
    if dtype is not None and node.layout.dtype != dtype:
        return NotImplemented
    if where is not True:
        mask = node_of(where)
        can_fail = ufunc is np.power and node.layout.dtype.kind == "i"  # where NumPy would not look
        if out is None or can_fail or mask.layout.dtype.kind != "b":
            return NotImplemented
        if not np.can_cast(node.layout.dtype, out.dtype, "same_kind"):
            return NotImplemented
        node = apply("where", mask, as_type(node, native(out.dtype)), asarray(out))
    return deliver(node, out, ufunc.__name__)


def _in_loop_for(ufunc: np.ufunc, inputs: tuple[Any, ...], dtype: DTypeLike | None) -> list[Node]:
    """The inputs, converted as the ufunc converts them, to give a result of `dtype` if there is one."""
    operands: list[Any] = [x if x.__class__ in WEAK else node_of(x) for x in inputs]
    kinds = [x.layout.dtype if isinstance(x, Node) else x.__class__ for x in operands]
    signature = (*[None] * ufunc.nin, None if dtype is None else supported(dtype))
    loop = ufunc.resolve_dtypes((*kinds, None), signature=signature)
    return [
        as_type(x, wanted) if isinstance(x, Node) else number_node(x, wanted)
        for x, wanted in zip(operands, map(supported, loop), strict=False)
    ]


def _outer(ufunc: np.ufunc, left: Any, right: Any, **options: Any) -> Any:
    if not operator_of(ufunc):
        return NotImplemented
    left, right = tensor_of(left), tensor_of(right)
    return _call(ufunc, shapes.reshape(left, left.shape + (1,) * right.ndim), right, **options)


def _reduce(ufunc: np.ufunc, x: Any, axis: Any = 0, out: Any = (None,), **options: Any) -> Any:
    if ufunc in (np.logical_or, np.logical_and) and isinstance(options.get("initial"), int | np.bool_):
        extremum = reductions.max if ufunc is np.logical_or else reductions.min  # `any` and `all` take none
        return extremum(tensor_of(x).astype(bool), axis, out=out[0], **options)
    return _REDUCTIONS[ufunc](x, axis, out=out[0], **options) if ufunc in _REDUCTIONS else NotImplemented


def _accumulate(ufunc: np.ufunc, x: Any, axis: Any = 0, dtype: Any = None, out: Any = (None,)) -> Any:
    if ufunc not in _SCANS or not np.ndim(x) or not isinstance(axis, int | np.integer):
        return NotImplemented
    return _SCANS[ufunc](x, axis, dtype, out[0])


def _at(ufunc: np.ufunc, x: Any, key: Any, values: Any = None) -> Any:
    if ufunc not in FOLDS_AT or not isinstance(x, Handle):
        return NotImplemented
    x, values = together(x, values)
    if ufunc is np.subtract:
        dtype = OPERATOR_OF[ufunc].types((native(x.dtype), native(values.dtype)))[-1]
        values = -wrap(fitted(values._node, dense(values.shape, dtype, x.device)))
    if ufunc in (np.logical_or, np.logical_and) and not x.dtype == values.dtype == bool:
        return NotImplemented
    if not indexing.fold_at(FOLDS_AT[ufunc], x, key, values._node):
        if FOLDS_AT[ufunc] != "sum":
            return NotImplemented
        indexing.add_at(x, key, values)
    return None


_METHODS: dict[str, Function] = {
    "__call__": _call,
    "outer": _outer,
    "reduce": _reduce,
    "accumulate": _accumulate,
    "at": _at,
}
