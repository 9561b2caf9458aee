"""Running sums, products and extrema."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from lazyexpr.api.core.arguments import Axes, as_axes
from lazyexpr.api.core.assignment import deliver
from lazyexpr.api.core.handle import CAST, wrap
from lazyexpr.api.core.maps import apply
from lazyexpr.api.core.operands import as_type, tensor_of
from lazyexpr.api.core.templates import templated
from lazyexpr.api.functions import monoids, shapes
from lazyexpr.api.functions.creation import constant
from lazyexpr.api.functions.gathers import positions_along
from lazyexpr.api.functions.reductions import total_dtype, working_dtype
from lazyexpr.compiler.ir.scalars import Monoid
from lazyexpr.dtypes import DType, kind_of, native
from lazyexpr.expression.layout import dense, elementwise_result, iteration_order
from lazyexpr.expression.node import Node
from lazyexpr.expression.operations import Gather, Scan

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor


def scanned(
    monoid: Monoid,
    inputs: Sequence[Node],
    axis: int,
    exclusive: bool,
    reverse: bool,
    ordered: bool,
    component: int = 0,
) -> Node:
    """The scan of nodes that have one shape and the monoid's dtypes."""
    layout = elementwise_result([node.layout for node in inputs], monoid.dtypes[component])
    if layout.shape[axis] > 1:
        return Node(Scan(monoid, axis, exclusive, reverse, ordered, component), tuple(inputs), layout)
    if exclusive:
        return constant(np.frombuffer(monoid.identity[component], layout.dtype)[0], layout)
    return Node(CAST, (inputs[component],), layout)


def as_one_axis(x: Tensor, axis: Axes | None) -> tuple[Tensor, int, Callable[[Tensor], Tensor] | None]:
    """`x` with the axes to scan joined into one, that axis, and any way back to its shape."""
    if axis is None or not x.ndim:
        return (x if x.ndim == 1 else shapes.reshape(x, -1)), as_axes(axis or 0, 1)[0], None
    axes = sorted(as_axes(axis, x.ndim))
    if len(axes) == 1:
        return x, axes[0], None
    first = min(axes, default=0)
    together = range(first, first + len(axes))
    x = shapes.moveaxis(x, axes, together)
    shape = x.shape
    joined = (*shape[:first], math.prod(shape[first : together.stop]), *shape[together.stop :])
    return (
        shapes.reshape(x, joined),
        first,
        lambda y: shapes.moveaxis(shapes.reshape(y, shape), together, axes),
    )


@templated
def _running(x: Node, name: str, axis: int, exclusive: bool, reverse: bool, ordered: bool) -> Node:
    dtype = native(x.layout.dtype)
    # Only floating-point sums and products can tell one grouping from another.
    ordered = ordered and kind_of(dtype) in "fc" and name in ("sum", "prod")
    working = dtype if ordered else working_dtype(dtype)
    monoid = monoids.builtin(name, working, is_for_scan=True)
    node = scanned(monoid, [as_type(x, working)], axis, exclusive, reverse, ordered)
    if exclusive and monoid.is_float_sum:  # its first element is the identity, which here is -0.0
        is_first = apply("equal", positions_along(node.layout, axis), (x.layout.shape[axis] - 1) * reverse)
        node = apply("where", is_first, 0, node)
    return as_type(node, dtype)


def _result_dtype(name: str, x: Tensor, dtype: DTypeLike | None, out: Any) -> DType:
    return native(x.dtype) if dtype is None and name in ("max", "min") else total_dtype(x._node, dtype, out)


def _scan(name: str, x: Any, axis: Axes | None, dtype: DTypeLike | None, out: Any, *options: bool) -> Tensor:
    """The options are `exclusive`, `reverse` and `ordered`."""
    x, axis, restore = as_one_axis(tensor_of(x), axis)
    node = _running(as_type(x._node, _result_dtype(name, x, dtype, out)), name, axis, *map(bool, options))
    if restore is None:
        return deliver(node, out, f"cum{name}", broadcasts=False)
    restored = restore(wrap(node))
    return restored if out is None else deliver(restored._node, out, f"cum{name}", broadcasts=False)


def cumsum(
    x: Any,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    ordered: bool = False,
) -> Tensor:
    """The running sum along `axis`, after a cast to `dtype`.

    None flattens `x` first; a tuple scans those axes together in C order and keeps the shape.
    `exclusive` leaves each element out of its own result, `reverse` starts from the end, and
    `ordered` keeps strict left-to-right order, which gives NumPy's very bits.
    """
    return _scan("sum", x, axis, dtype, out, exclusive, reverse, ordered)


def cumprod(
    x: Any,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    ordered: bool = False,
) -> Tensor:
    """The running product. The options are those of `cumsum`."""
    return _scan("prod", x, axis, dtype, out, exclusive, reverse, ordered)


def cummax(
    x: Any,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    ordered: bool = False,
) -> Tensor:
    """The running maximum. The options are those of `cumsum`."""
    return _scan("max", x, axis, dtype, out, exclusive, reverse, ordered)


def cummin(
    x: Any,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    ordered: bool = False,
) -> Tensor:
    """The running minimum. The options are those of `cumsum`."""
    return _scan("min", x, axis, dtype, out, exclusive, reverse, ordered)


def _cumulative(
    name: str, x: Any, axis: int | None, dtype: DTypeLike | None, out: Any, include_initial: bool
) -> Tensor:
    x = tensor_of(x)
    if axis is None and x.ndim > 1:
        raise ValueError("For arrays which have more than one dimension ``axis`` argument is required.")
    x, axis, _ = as_one_axis(x, None if axis is None else operator.index(axis))
    node, layout = x._node, x._node.layout
    if include_initial:
        # An exclusive scan never reads its last element, so any will do for the extra one.
        extent = layout.shape[axis]
        shape = (*layout.shape[:axis], extent + 1, *layout.shape[axis + 1 :])
        padded = dense(shape, native(layout.dtype), layout.device, iteration_order([layout], layout.ndim))
        positions = apply("minimum", positions_along(padded, axis), extent - 1)
        node = Node(Gather((axis,)), (node, positions), padded) if extent else constant(0, padded)
    node = _running(
        as_type(node, _result_dtype(name, x, dtype, out)), name, axis, bool(include_initial), False, False
    )
    return deliver(node, out, f"cumulative_{name}", broadcasts=False)


def cumulative_sum(
    x: Any,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    include_initial: bool = False,
) -> Tensor:
    """The Array API's running sum. `include_initial` puts a zero first."""
    return _cumulative("sum", x, axis, dtype, out, include_initial)


def cumulative_prod(
    x: Any,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    include_initial: bool = False,
) -> Tensor:
    """The Array API's running product. `include_initial` puts a one first."""
    return _cumulative("prod", x, axis, dtype, out, include_initial)
