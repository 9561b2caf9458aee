"""Reductions. Means and variances are compositions, which the planner fuses like any other."""

from __future__ import annotations

import builtins
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from lazyexpr.api.core.arguments import Axes, as_axes
from lazyexpr.api.core.assignment import deliver, require_held_by
from lazyexpr.api.core.handle import CAST, result, view_node
from lazyexpr.api.core.maps import apply, root_of_size
from lazyexpr.api.core.operands import as_type, node_of, number_node
from lazyexpr.api.core.templates import templated
from lazyexpr.api.functions import monoids
from lazyexpr.api.functions.creation import constant, iota
from lazyexpr.compiler.ir.scalars import Hazard, Monoid
from lazyexpr.dtypes import BOOL, F32, F64, I32, I64, U64, DType, is_half, native, real_part, supported
from lazyexpr.expression import views
from lazyexpr.expression.layout import common_device, dense, iteration_order
from lazyexpr.expression.node import Node
from lazyexpr.expression.operations import Reduce

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor

_WIDE = {"b": I64, "i": I64, "u": U64}


def reduced(
    monoid: Monoid, inputs: Sequence[Node], axes: tuple[int, ...], keepdims: bool, component: int = 0
) -> Node:
    """The fold of nodes that have one shape and the monoid's dtypes."""
    source, dtype = inputs[0].layout, monoid.dtypes[component]
    kept = [axis for axis in range(source.ndim) if keepdims or axis not in axes]
    shape = tuple(1 if axis in axes else source.shape[axis] for axis in kept)
    order = tuple(kept.index(axis) for axis in iteration_order([source], source.ndim) if axis in kept)
    layout = dense(shape, dtype, common_device(node.layout for node in inputs), order)
    if not source.size:
        return constant(np.frombuffer(monoid.identity[component], dtype)[0], layout)
    if monoid.is_float_sum and source.size == layout.size:  # nothing to fold, but -0.0 must still meet 0.0
        inputs = [apply("add", inputs[0], 0.0)]
    if monoid.hazard is Hazard.RANGE and dtype.kind == "c" and source.size == layout.size:
        inputs = [apply("multiply", 1, inputs[0])]  # likewise: this gives an infinity a NaN part
    return Node(Reduce(monoid, tuple(sorted(axes)), component), tuple(inputs), layout)


def total_dtype(x: Node, dtype: DTypeLike | None, out: Any = None) -> DType:
    """The dtype of a sum or product: the one asked for, or else one that holds `out`, or else a wide one."""
    if dtype is not None:
        return native(supported(dtype))
    own = native(x.layout.dtype)
    if out is not None and hasattr(out, "dtype"):
        return native(np.result_type(own, out.dtype))
    return _WIDE.get(own.kind, own)


def working_dtype(dtype: DType) -> DType:
    return F32 if is_half(dtype) else dtype


def _axes(x: Node, axis: Axes | None) -> tuple[int, ...]:
    if not x.layout.ndim and isinstance(axis, int) and axis in (0, -1):
        return ()  # NumPy allows these two on a scalar
    return as_axes(axis, x.layout.ndim)


def _count(x: Node, axes: tuple[int, ...]) -> int:
    return math.prod(x.layout.shape[axis] for axis in axes)


def _fold(name: str, x: Node, axis: Axes | None, dtype: DType, keepdims: bool) -> Node:
    """In the working dtype, after a cast to `dtype`."""
    working = working_dtype(dtype)
    return reduced(
        monoids.builtin(name, working), [as_type(as_type(x, dtype), working)], _axes(x, axis), keepdims
    )


@templated
def _folded(x: Node, name: str, axis: Axes | None, keepdims: bool) -> Node:
    dtype = native(x.layout.dtype)
    return as_type(_fold(name, x, axis, dtype, keepdims), dtype)


def _reduction(name: str, x: Node, axis: Axes | None, dtype: DType, out: Any, keepdims: bool) -> Tensor:
    node = _folded(x if x.layout.dtype is dtype else as_type(x, dtype), name, axis, keepdims)
    return result(node) if out is None else deliver(node, out, name, broadcasts=False)


def sum(
    x: Any,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
) -> Tensor:
    """The sum over the given axes; over all by default."""
    x = node_of(x)
    return _reduction("sum", x, axis, total_dtype(x, dtype, out), out, keepdims)


def prod(
    x: Any,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
) -> Tensor:
    """The product over the given axes; over all by default."""
    x = node_of(x)
    return _reduction("prod", x, axis, total_dtype(x, dtype, out), out, keepdims)


def _extremum(name: str, x: Node, axis: Axes | None, out: Any, keepdims: bool) -> Tensor:
    if not x.layout.size and not _count(x, _axes(x, axis)):
        raise ValueError(f"zero-size array to reduction operation {name}imum which has no identity")
    return _reduction(name, x, axis, native(x.layout.dtype), out, keepdims)


def max(x: Any, /, axis: Axes | None = None, out: Any = None, keepdims: bool = False) -> Tensor:
    """The largest element, or NaN if there is one."""
    return _extremum("max", node_of(x), axis, out, keepdims)


def min(x: Any, /, axis: Axes | None = None, out: Any = None, keepdims: bool = False) -> Tensor:
    """The smallest element, or NaN if there is one."""
    return _extremum("min", node_of(x), axis, out, keepdims)


def any(x: Any, /, axis: Axes | None = None, out: Any = None, keepdims: bool = False) -> Tensor:
    """Whether any element is nonzero."""
    return _reduction("max", node_of(x), axis, BOOL, out, keepdims)


def all(x: Any, /, axis: Axes | None = None, out: Any = None, keepdims: bool = False) -> Tensor:
    """Whether every element is nonzero."""
    return _reduction("min", node_of(x), axis, BOOL, out, keepdims)


def count_nonzero(x: Any, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """How many elements are nonzero."""
    return _reduction("sum", as_type(node_of(x), BOOL), axis, I64, None, keepdims)


def _is_integral(out: Any) -> bool:
    return hasattr(out, "dtype") and out.dtype.kind in "biu"


def _divided(total: Node, count: float, out: Any = None) -> Node:
    """In the total's dtype. NumPy divides in double precision, which matters if the count must be rounded."""
    if _is_integral(out):  # NumPy keeps the total there
        total = as_type(total, native(out.dtype))
    is_exact = float(np.float32(count)) == count
    quotient = apply("divide", total, count if is_exact else number_node(count, F64))
    return as_type(quotient, total.layout.dtype)


def _mean_dtype(x: Node, dtype: DTypeLike | None, out: Any) -> DType:
    return F64 if dtype is None and x.layout.dtype.kind in "biu" else total_dtype(x, dtype, out)


def _mean(x: Node, axis: Axes | None, dtype: DType, keepdims: bool, out: Any = None) -> Node:
    return _divided(_fold("sum", x, axis, dtype, keepdims), float(_count(x, _axes(x, axis))), out)


@templated
def _plain_mean(x: Node, axis: Axes | None, keepdims: bool) -> Node:
    wanted = _mean_dtype(x, None, None)
    return as_type(_mean(x, axis, wanted, keepdims), wanted)


def mean(
    x: Any,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
) -> Tensor:
    """The arithmetic mean over the given axes; over all by default."""
    x = node_of(x)
    if dtype is None and out is None:
        return result(_plain_mean(x, axis, keepdims))
    wanted = _mean_dtype(x, dtype, out)
    return deliver(as_type(_mean(x, axis, wanted, keepdims, out), wanted), out, "mean", broadcasts=False)


def _variance(
    x: Node,
    axis: Axes | None,
    dtype: DTypeLike | None,
    out: Any,
    ddof: float,
    correction: float | None,
    keepdims: bool,
) -> tuple[Node, DType]:
    """Two passes, since the one-pass formula cancels. Also returns the dtype that the user should get."""
    if ddof and correction is not None:
        raise ValueError("ddof and correction can't be provided simultaneously")
    wanted = _mean_dtype(x, dtype, out)
    deviation = apply("subtract", x, _mean(x, axis, wanted, keepdims=True))
    if deviation.layout.dtype.kind == "c":
        parts = (apply("square", apply(part, deviation)) for part in ("real", "imag"))
        squares = apply("add", *parts)
    else:
        squares = apply("square", deviation)
    wanted = real_part(wanted) if dtype is None else wanted
    freedom = builtins.max(_count(x, _axes(x, axis)) - (correction or ddof), 0)
    return _divided(_fold("sum", squares, axis, working_dtype(wanted), keepdims), float(freedom), out), wanted


@templated
def _plain_variance(
    x: Node, axis: Axes | None, ddof: float, correction: float | None, keepdims: bool
) -> Node:
    return _variance(x, axis, None, None, ddof, correction, keepdims)[0]


def _variance_of(
    x: Node,
    axis: Axes | None,
    dtype: DTypeLike | None,
    out: Any,
    ddof: float,
    correction: float | None,
    keepdims: bool,
) -> tuple[Node, DType]:
    if dtype is None and out is None:
        return _plain_variance(x, axis, ddof, correction, keepdims), real_part(_mean_dtype(x, None, None))
    return _variance(x, axis, dtype, out, ddof, correction, keepdims)


def var(
    x: Any,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The variance, dividing by the count less `ddof` (or `correction`, its Array API name)."""
    return deliver(
        as_type(*_variance_of(node_of(x), axis, dtype, out, ddof, correction, keepdims)), out, "var", False
    )


def std(
    x: Any,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The standard deviation: the square root of `var`."""
    if _is_integral(out):
        raise TypeError(f"Cannot cast std output to {out.dtype} with casting rule 'same_kind'")
    variance, wanted = _variance_of(node_of(x), axis, dtype, out, ddof, correction, keepdims)
    return deliver(as_type(root_of_size(variance), wanted), out, "std", broadcasts=False)


def _position_of(name: str, x: Node, axis: Axes | None, out: Any, keepdims: bool) -> Tensor:
    position = _best_position(x, name, axis, keepdims)
    require_held_by(I64, out, f"arg{name}")
    return deliver(position, out, f"arg{name}", broadcasts=False)


@templated
def _best_position(x: Node, name: str, axis: Axes | None, keepdims: bool) -> Node:
    layout, axes = x.layout, _axes(x, axis)
    count, device = _count(x, axes), common_device([layout])
    if not count:
        raise ValueError(f"attempt to get arg{name} of an empty sequence")
    # Narrow positions fill as many lanes as most values do.
    dtype, position_dtype = working_dtype(native(layout.dtype)), I32 if count < 1 << 31 else I64
    positions = as_type(
        iota(tuple(n if a in axes else 1 for a, n in enumerate(layout.shape)), device), position_dtype
    )
    positions = view_node(positions, views.broadcast(positions.layout, layout.shape))
    monoid = monoids.best_with_position(name, dtype, position_dtype)
    best = reduced(monoid, [as_type(x, dtype), positions], axes, keepdims, component=1)
    return Node(CAST, (best,), dense(best.layout.shape, I64, device))


def argmax(x: Any, /, axis: Axes | None = None, out: Any = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first largest element or NaN, counted in C order over the given axes."""
    return _position_of("max", node_of(x), axis, out, keepdims)


def argmin(x: Any, /, axis: Axes | None = None, out: Any = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first smallest element or NaN, counted in C order over the given axes."""
    return _position_of("min", node_of(x), axis, out, keepdims)
