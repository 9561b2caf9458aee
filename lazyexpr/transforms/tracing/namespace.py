"""What a traced function finds in place of the functions that NumPy's protocols do not hand to a tensor.

Each gives a tensor where the original gives an ndarray, so that the result can be filled from stand-ins.
"""

import enum
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyexpr.api.core.handle import VALUE, Handle, owner, wrap
from lazyexpr.api.core.numpy_calls import Function
from lazyexpr.api.core.operands import converted, node_of, number_node, tensors_in
from lazyexpr.api.functions import creation, joining
from lazyexpr.api.tensor import Tensor
from lazyexpr.dtypes import F64, is_supported
from lazyexpr.engine import numbers
from lazyexpr.engine.numbers import is_traced
from lazyexpr.expression import observers
from lazyexpr.expression.operations import SCALAR
from lazyexpr.transforms.tracing import tripwires
from lazyexpr.transforms.tracing.labels import Labelled


class Reach(enum.IntEnum):
    """Which of a function's own arrays are tensors in a trace. Python can read the others' values."""

    NONE = 0
    BLANKS = 1  # those that it makes in order to fill them
    CAPTURED = (
        2  # and those that it finds in variables and attributes, and NumPy's scalars among its arguments
    )
    ALL = 3  # and those that it makes of numbers


def substitute(function: Any, reach: Reach, is_plain: bool, answers_types: bool) -> Any:
    """`is_plain` says that the call is on NumPy's own arrays; `answers_types` that it has no others."""
    if answers_types and function in (isinstance, np.isscalar):
        return functools.partial(_asked_of_the_real_value, function)
    if function in _REAL_FUNCTIONS:
        return functools.wraps(function)(functools.partial(_of_numbers, function))
    if function is np.r_ or function is np.c_:
        return _Joiner(function) if is_plain else function
    if not (is_plain and function in _MAKERS):
        return function
    ours, least_reach = _MAKERS[function]

    @functools.wraps(function)
    def make(*arguments: Any, **options: Any) -> Any:
        arguments = tuple(x.values if type(x) is Labelled else x for x in arguments)
        has_tensors = any(True for _ in tensors_in([*arguments, *options.values()]))
        if not has_tensors and reach < least_reach:
            return function(*arguments, **options)
        if ours and (has_tensors or least_reach is Reach.BLANKS or function is np.arange):
            try:
                return ours(*arguments, **options)
            except TypeError:  # an option or a dtype that we lack; whether that is an error is NumPy's to say
                pass
        made = function(*arguments, **options)
        return made if has_tensors or any(isinstance(x, np.ndarray) for x in arguments) else _constant(made)

    return make


class _Joiner:
    """`r_` or `c_`. Slices and directives are left to NumPy."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def __getitem__(self, key: Any) -> Any:
        items = key if type(key) is tuple else (key,)
        if not any(isinstance(x, Handle) for x in items) or any(isinstance(x, slice | str) for x in items):
            return self._real[key]
        arrays: list[Any] = [
            x if isinstance(x, Tensor) or numbers.is_number(x) else _stacked(x, None) for x in items
        ]
        dtype = np.result_type(*(x.dtype if isinstance(x, Tensor) else x.__class__() for x in arrays))
        pieces = [x if isinstance(x, Tensor) else wrap(number_node(x, dtype), VALUE) for x in arrays]
        if self._real is np.r_:
            return joining.concat([x if x.ndim else x[None] for x in pieces])
        return joining.concat([x if x.ndim > 1 else x.reshape(-1, 1) for x in pieces], axis=-1)


def called_float(*arguments: Any) -> Any:
    """`float`, for a function that does nothing with that name but call it."""
    x, *others = arguments or [0.0]
    if isinstance(x, Tensor) and not (others or x.ndim) and x.dtype.kind in "biuf" and _is_data(x):
        return tripwires.returned_float(wrap(converted(x._node, F64), VALUE))
    return _of_numbers(float, *arguments)


def _is_data(x: Tensor) -> bool:
    return x._node.op is not SCALAR and not observers.is_followed(x._node)


def _constant(made: Any) -> Any:
    """A lazy copy, so that writing to it needs no copy in each call."""
    if type(made) is not np.ndarray or not (made.ndim and is_supported(made.dtype)):
        return made
    return wrap(converted(creation.asarray(made, copy=True)._node, made.dtype))


def _asked_of_the_real_value(question: Function, value: Any, /, *rest: Any) -> Any:
    if isinstance(value, Tensor):
        value = np.zeros((), value.dtype)[() if value._access is VALUE else ...]
    return question(value.value if is_traced(value) else value, *rest)


def _of_numbers(function: Function, *operands: Any, **options: Any) -> Any:
    """It is redone in each call, so that a new value needs no new trace."""
    traced = next(filter(is_traced, operands), None)
    if traced is None or options or not all(numbers.is_number(x) for x in operands):
        return function(*operands, **options)
    return traced.formulas.derive(function, operands)


def _array(
    x: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", subok: bool = False, ndmin: int = 0
) -> Any:
    if not isinstance(x, Handle):
        if copy is False or not isinstance(x, list | tuple):
            raise TypeError
        x, copy = _stacked(x, dtype), None
    if copy is False and x._access is VALUE:
        raise TypeError
    tensor = creation.astype(owner(x), x.dtype if dtype is None else dtype, copy=bool(copy))
    if order not in ("K", None) and not tensor.flags["FORC" if order == "A" else order]:
        tensor = tensor.copy(order)
    if copy is False and tensor is not x:
        raise TypeError
    return tensor[(None,) * (ndmin - tensor.ndim)] if ndmin > tensor.ndim else tensor


def _stacked(items: Any, dtype: Any) -> Any:
    """In `array`, Python's numbers count as 64 bits wide."""
    if isinstance(items, list | tuple) and any(True for _ in tensors_in(items)):
        return joining.stack([_stacked(item, dtype) for item in items]).copy("C")
    if isinstance(items, Handle) or (is_traced(items) and dtype is None):
        return creation.asarray(wrap(node_of(items), VALUE) if is_traced(items) else items, dtype)
    return creation.asarray(np.array(items, dtype), copy=True)


def _asarray(x: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Any:
    return _array(x, dtype, copy=copy, order=order)


def _in_order(order: str) -> Callable[..., Any]:
    return lambda x, dtype=None: _array(x, dtype, copy=None, order=order, ndmin=1)


def _full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> Any:
    if dtype is None and is_traced(fill_value):
        dtype = np.asarray(fill_value.value).dtype
    return creation.full(shape, fill_value, dtype, order)


def _arange(*bounds: Any, dtype: Any = None) -> Any:
    bounds = tuple(map(numbers.plain, bounds))
    if dtype is not None or not all(type(bound) is int for bound in bounds):
        raise TypeError
    return creation.arange(*bounds)


_REAL_FUNCTIONS = {
    *(math.sqrt, math.exp, math.expm1, math.log, math.log1p, math.log2, math.log10, math.pow, math.hypot),
    *(math.sin, math.cos, math.tan, math.asin, math.acos, math.atan, math.atan2, math.radians, math.degrees),
    *(math.sinh, math.cosh, math.tanh, math.erf, math.erfc, math.gamma, math.lgamma, math.fabs),
}
_OF_NUMBERS = (np.linspace, np.logspace, np.geomspace, np.eye, np.identity, np.tri, np.indices)
_WINDOWS = (np.bartlett, np.blackman, np.hamming, np.hanning, np.kaiser)
_MAKERS: dict[Any, tuple[Function | None, Reach]] = {
    **{
        getattr(np, ours.__name__): (ours, Reach.BLANKS)
        for ours in (creation.empty, creation.zeros, creation.ones)
    },
    **{
        getattr(np, ours.__name__): (ours, Reach.BLANKS)
        for ours in (creation.empty_like, creation.zeros_like, creation.ones_like)
    },
    np.full: (_full, Reach.BLANKS),
    np.array: (_array, Reach.ALL),
    np.asarray: (_asarray, Reach.ALL),
    np.asanyarray: (_asarray, Reach.ALL),
    np.ascontiguousarray: (_in_order("C"), Reach.ALL),
    np.asfortranarray: (_in_order("F"), Reach.ALL),
    np.arange: (_arange, Reach.ALL),
    **dict.fromkeys((*_OF_NUMBERS, *_WINDOWS), (None, Reach.ALL)),
}
