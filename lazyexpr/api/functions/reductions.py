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
from lazyexpr.api.core.maps import apply, checked, root_of_size
from lazyexpr.api.core.operands import as_type, node_of, number_node
from lazyexpr.api.core.templates import templated
from lazyexpr.api.functions import monoids
from lazyexpr.api.functions.creation import constant, iota
from lazyexpr.api.functions.subsets import (
    FIRST_CHOSEN,
    initial_node,
    mask_for,
    over_nonempty_selections,
    over_selections,
)
from lazyexpr.compiler.ir.scalars import Failure, Hazard, Monoid
from lazyexpr.dtypes import BOOL, F32, F64, I32, I64, U64, DType, is_half, native, real_part, supported
from lazyexpr.expression import views
from lazyexpr.expression.layout import common_device, dense, iteration_order
from lazyexpr.expression.node import Node
from lazyexpr.expression.operations import Reduce

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor

_WIDE = {"b": I64, "i": I64, "u": U64}
_NO_IDENTITY = "zero-size array to reduction operation {}imum which has no identity"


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


def _fold(
    name: str,
    x: Node,
    axis: Axes | None,
    dtype: DType,
    keepdims: bool,
    mask: Node | None = None,
    initial: Any = None,
) -> Node:
    """In the working dtype, after a cast to `dtype`."""
    working, axes = working_dtype(dtype), _axes(x, axis)
    monoid, x = monoids.builtin(name, working), as_type(as_type(x, dtype), working)
    if mask is not None:
        x = apply("where", mask, x, monoids.identity_of(name, working))
    if initial is None:
        return reduced(monoid, [x], axes, keepdims)
    start = initial_node(initial, dtype, x.layout.device)
    if monoid.hazard is Hazard.RANGE and x.layout.size:  # it may be what keeps the product in range
        is_first = apply("equal", _positions(x, axes), 0)
        return reduced(monoid, [apply("where", is_first, apply("multiply", start, x), x)], axes, keepdims)
    return apply(monoids.OPERATOR_NAMES[name], start, reduced(monoid, [x], axes, keepdims))


def _positions(x: Node, axes: tuple[int, ...]) -> Node:
    """Counted in C order over `axes`, and ready to broadcast over the others."""
    shape = tuple(extent if axis in axes else 1 for axis, extent in enumerate(x.layout.shape))
    return iota(shape, common_device([x.layout]))


@templated
def _folded(x: Node, name: str, axis: Axes | None, keepdims: bool) -> Node:
    dtype = native(x.layout.dtype)
    return as_type(_fold(name, x, axis, dtype, keepdims), dtype)


def _reduction(
    name: str, x: Node, axis: Axes | None, dtype: DType, out: Any, keepdims: bool, initial: Any, where: Any
) -> Tensor:
    if where is True and initial is None:
        node = _folded(x if x.layout.dtype is dtype else as_type(x, dtype), name, axis, keepdims)
    else:
        node = as_type(_fold(name, x, axis, dtype, keepdims, mask_for(x.layout, where), initial), dtype)
    return result(node) if out is None else deliver(node, out, name, broadcasts=False)


@over_selections
def sum(
    x: Any,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    """The sum over the given axes; over all by default. It starts from `initial`, and skips by `where`."""
    x = node_of(x)
    return _reduction("sum", x, axis, total_dtype(x, dtype, out), out, keepdims, initial, where)


@over_selections
def prod(
    x: Any,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    """The product over the given axes; over all by default."""
    x = node_of(x)
    return _reduction("prod", x, axis, total_dtype(x, dtype, out), out, keepdims, initial, where)


def _extremum(
    name: str, x: Node, axis: Axes | None, out: Any, keepdims: bool, initial: Any, where: Any
) -> Tensor:
    dtype = native(x.layout.dtype)
    if initial is FIRST_CHOSEN:
        best = as_type(_fold(name, x, axis, dtype, keepdims, mask_for(x.layout, where)), dtype)
        is_empty = apply("logical_not", _folded(node_of(where), "max", None, False))
        return result(checked(best, is_empty, Failure(ValueError, _NO_IDENTITY.format(name))))
    if initial is None and where is not True:
        raise ValueError(f"{name}imum has no identity, so to use a where mask one has to specify 'initial'")
    if initial is None and not x.layout.size and not _count(x, _axes(x, axis)):
        raise ValueError(_NO_IDENTITY.format(name))
    return _reduction(name, x, axis, dtype, out, keepdims, initial, where)


@over_nonempty_selections
def max(
    x: Any,
    /,
    axis: Axes | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    """The largest element, or NaN if there is one. `where` needs an `initial`."""
    return _extremum("max", node_of(x), axis, out, keepdims, initial, where)


@over_nonempty_selections
def min(
    x: Any,
    /,
    axis: Axes | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    """The smallest element, or NaN if there is one. `where` needs an `initial`."""
    return _extremum("min", node_of(x), axis, out, keepdims, initial, where)


@over_selections
def any(
    x: Any, /, axis: Axes | None = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Tensor:
    """Whether any element is nonzero."""
    return _reduction("max", node_of(x), axis, BOOL, out, keepdims, None, where)


@over_selections
def all(
    x: Any, /, axis: Axes | None = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Tensor:
    """Whether every element is nonzero."""
    return _reduction("min", node_of(x), axis, BOOL, out, keepdims, None, where)


@over_selections
def count_nonzero(
    x: Any, /, axis: Axes | None = None, *, keepdims: bool = False, where: Any = True
) -> Tensor:
    """How many elements are nonzero."""
    return _reduction("sum", as_type(node_of(x), BOOL), axis, I64, None, keepdims, None, where)


def _is_integral(out: Any) -> bool:
    return hasattr(out, "dtype") and out.dtype.kind in "biu"


def _average(
    x: Node, axis: Axes | None, dtype: DType, keepdims: bool, mask: Node | None, out: Any, ddof: float = 0
) -> Node:
    """In the total's dtype. NumPy divides in double precision, which matters if the count must be rounded."""
    total = _fold("sum", x, axis, dtype, keepdims, mask)
    if _is_integral(out):  # NumPy keeps the total there
        total = as_type(total, native(out.dtype))
    count: Node | float
    if mask is None:
        count = float(builtins.max(_count(x, _axes(x, axis)) - ddof, 0))
        count = count if float(np.float32(count)) == count else number_node(count, F64)
    else:
        count = apply("maximum", apply("subtract", _fold("sum", mask, axis, I64, keepdims), ddof), 0)
    return as_type(apply("divide", total, count), total.layout.dtype)


def _mean_dtype(x: Node, dtype: DTypeLike | None, out: Any) -> DType:
    return F64 if dtype is None and x.layout.dtype.kind in "biu" else total_dtype(x, dtype, out)


@templated
def _plain_mean(x: Node, axis: Axes | None, keepdims: bool) -> Node:
    wanted = _mean_dtype(x, None, None)
    return as_type(_average(x, axis, wanted, keepdims, None, None), wanted)


@over_selections
def mean(
    x: Any,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Tensor:
    """The arithmetic mean over the given axes; over all by default."""
    x = node_of(x)
    if dtype is None and out is None and where is True:
        return result(_plain_mean(x, axis, keepdims))
    wanted = _mean_dtype(x, dtype, out)
    node = _average(x, axis, wanted, keepdims, mask_for(x.layout, where), out)
    return deliver(as_type(node, wanted), out, "mean", broadcasts=False)


def _variance(
    x: Node,
    axis: Axes | None,
    ddof: float,
    keepdims: bool,
    dtype: DTypeLike | None = None,
    out: Any = None,
    mask: Node | None = None,
) -> Node:
    """In the working dtype. It takes two passes, since the one-pass formula cancels."""
    deviation = apply("subtract", x, _average(x, axis, _mean_dtype(x, dtype, out), True, mask, None))
    if mask is not None:  # before it is squared, or a NaN that is left out would reach the gradient
        deviation = apply("where", mask, deviation, 0)
    if deviation.layout.dtype.kind == "c":
        parts = (apply("square", apply(part, deviation)) for part in ("real", "imag"))
        squares = apply("add", *parts)
    else:
        squares = apply("square", deviation)
    return _average(squares, axis, working_dtype(_variance_dtype(x, dtype, out)), keepdims, mask, out, ddof)


def _variance_dtype(x: Node, dtype: DTypeLike | None, out: Any) -> DType:
    wanted = _mean_dtype(x, dtype, out)
    return real_part(wanted) if dtype is None else wanted


_plain_variance = templated(_variance)


def _variance_of(
    x: Node,
    axis: Axes | None,
    dtype: DTypeLike | None,
    out: Any,
    ddof: float,
    correction: float | None,
    keepdims: bool,
    where: Any,
) -> tuple[Node, DType]:
    """Also returns the dtype that the user should get."""
    if ddof and correction is not None:
        raise ValueError("ddof and correction can't be provided simultaneously")
    if dtype is None and out is None and where is True:
        node = _plain_variance(x, axis, correction or ddof, keepdims)
    else:
        node = _variance(x, axis, correction or ddof, keepdims, dtype, out, mask_for(x.layout, where))
    return node, _variance_dtype(x, dtype, out)


@over_selections
def var(
    x: Any,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    correction: float | None = None,
) -> Tensor:
    """The variance, dividing by the count less `ddof` (or `correction`, its Array API name)."""
    variance, wanted = _variance_of(node_of(x), axis, dtype, out, ddof, correction, keepdims, where)
    return deliver(as_type(variance, wanted), out, "var", broadcasts=False)


@over_selections
def std(
    x: Any,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    correction: float | None = None,
) -> Tensor:
    """The standard deviation: the square root of `var`."""
    if _is_integral(out):
        raise TypeError(f"Cannot cast std output to {out.dtype} with casting rule 'same_kind'")
    variance, wanted = _variance_of(node_of(x), axis, dtype, out, ddof, correction, keepdims, where)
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
    positions = as_type(_positions(x, axes), position_dtype)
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
