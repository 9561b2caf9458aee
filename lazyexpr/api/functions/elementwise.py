"""The elementwise functions. Most are made straight from the operator table."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from operator import index
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from lazyexpr.api.core.assignment import deliver
from lazyexpr.api.core.handle import READ_ONLY, VALUE, result, view, wrap
from lazyexpr.api.core.maps import apply, mapped
from lazyexpr.api.core.operands import as_type, converted, tensor_of, viewed_tensor
from lazyexpr.api.functions.compaction import nonzero
from lazyexpr.compiler.operators import OPERATORS, Operator
from lazyexpr.dtypes import F64, kind_of, native
from lazyexpr.expression import views

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor


def _function(operator: Operator) -> Callable[..., Tensor]:
    name, arity = operator.name, operator.arity

    def function(*operands: Any, out: Any = None) -> Tensor:
        if len(operands) == arity + 1 and out is None:
            operands, out = operands[:-1], operands[-1]
        if len(operands) != arity:
            raise TypeError(
                f"{name}() takes {arity} operand{'s' * (arity > 1)}, but {len(operands)} were given"
            )
        return deliver(mapped(operator, *operands), out, name)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = operator.summary
    names = ["x"] if arity == 1 else [f"x{place + 1}" for place in range(arity)]
    parameters = [inspect.Parameter(each, inspect.Parameter.POSITIONAL_ONLY) for each in names]
    parameters.append(inspect.Parameter("out", inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None))
    function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return function


FUNCTIONS = {
    name: function
    for operator in OPERATORS.values()
    if operator.public
    for function in [_function(operator)]
    for name in (operator.name, *operator.aliases)
}


@overload
def where(condition: Any, /) -> tuple[Tensor, ...]: ...
@overload
def where(condition: Any, x1: Any, x2: Any, /) -> Tensor: ...
def where(condition: Any, x1: Any = None, x2: Any = None, /) -> Any:
    """`x1` where `condition` is true and `x2` elsewhere. Without them, it is `nonzero`."""
    if x1 is None and x2 is None:
        return nonzero(condition)
    if x1 is None or x2 is None:
        raise ValueError("either both or neither of x1 and x2 should be given")
    return result(apply("where", tensor_of(condition), x1, x2))


def clip(x: Any, /, min: Any = None, max: Any = None, out: Any = None) -> Tensor:
    """`x` limited to the range from `min` to `max`, either of which may be None."""
    x = tensor_of(x)
    if x.dtype.kind in "iu":
        limits = np.iinfo(x.dtype)
        min = None if min.__class__ is int and min <= limits.min else min
        max = None if max.__class__ is int and max >= limits.max else max
    if min is None and max is None:
        node = converted(x._node, native(x.dtype))
    elif min is None or max is None:
        node = apply("minimum", x, max) if min is None else apply("maximum", x, min)
    else:
        node = apply("clip", x, min, max)
    return deliver(node, out, "clip")


def round(x: Any, /, decimals: int = 0, out: Any = None) -> Tensor:
    """`x` rounded to a number of decimal places, with ties going to the even neighbour."""
    x, decimals = tensor_of(x), index(decimals)
    if not decimals or (decimals > 0 and x.dtype.kind in "iu"):
        return deliver(apply("round", x), out, "round")
    if x.dtype.kind == "c":
        rounded = x.copy()
        for part in (rounded.real, rounded.imag):
            round(part, decimals, out=part)
        return rounded if out is None else deliver(rounded._node, out, "round")
    scale, unscale = (OPERATORS[name] for name in ("multiply", "divide")[:: 1 if decimals > 0 else -1])
    factor = float(f"1e{abs(decimals)}")
    node = mapped(scale, x._node if kind_of(x.dtype) == "f" else as_type(x._node, F64), factor)
    # NumPy keeps each step in the result's memory, except for an integer result that it makes itself.
    dtype = native(getattr(out[0] if type(out) is tuple else out, "dtype", x.dtype))
    if kind_of(dtype) in "fc":
        node = as_type(node, dtype)
    elif out is not None or dtype.kind == "b":
        raise TypeError(
            f"Cannot cast round output from {node.layout.dtype} to {dtype} with casting rule 'same_kind'"
        )
    return deliver(as_type(mapped(unscale, apply("round", node), factor), dtype), out, "round")


def real(x: Any, /) -> Tensor:
    """The real parts, as a view."""
    return _part(viewed_tensor(x), "real")


def imag(x: Any, /) -> Tensor:
    """The imaginary parts: a view, or zeros if `x` is not complex."""
    return _part(viewed_tensor(x), "imag")


def _part(x: Tensor, name: str) -> Tensor:
    if x._access is VALUE:
        return result(apply(name, x))
    if x.dtype.kind != "c":
        return x if name == "real" else wrap(apply(name, x), READ_ONLY)
    layout = views.complex_part(x._node.layout)
    return view(x, layout, layout.dtype.itemsize * (name == "imag"))
