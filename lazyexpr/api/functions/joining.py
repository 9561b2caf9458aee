"""Functions that join arrays end to end, or extend one at its edges."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from lazyexpr.api.core.arguments import axes_of_order, c_or_f
from lazyexpr.api.core.assignment import deliver
from lazyexpr.api.core.handle import CAST, Handle, owner, view_node, wrap
from lazyexpr.api.core.maps import apply
from lazyexpr.api.core.operands import announce_fallback, as_type, number_node, tensor_of
from lazyexpr.api.core.templates import templated
from lazyexpr.api.functions import shapes
from lazyexpr.api.functions.creation import constant, placed
from lazyexpr.api.functions.gathers import gathered, positions_along
from lazyexpr.dtypes import DType, native, supported
from lazyexpr.engine.evaluation import evaluate
from lazyexpr.engine.pieces import copied
from lazyexpr.expression import views
from lazyexpr.expression.layout import Layout, Shape, common_device, dense
from lazyexpr.expression.node import Node
from lazyexpr.expression.operations import Concat

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor

_MOST_PIECES_IN_ONE_PLAN = 32
_PAD_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


def _with_extent(layout: Layout, axis: int, extent: int, order: Shape) -> Layout:
    shape = (*layout.shape[:axis], extent, *layout.shape[axis + 1 :])
    return dense(shape, native(layout.dtype), layout.device, order)


def _agreed_order(layouts: Sequence[Layout]) -> Shape:
    """The order of axes that NumPy gives a concatenation: C, but for what all the pieces agree on."""
    order: list[int] = []
    for axis in range(layouts[0].ndim):
        place = len(order)
        for position, other in reversed(list(enumerate(order))):
            voters = [layout for layout in layouts if 1 not in (layout.shape[axis], layout.shape[other])]
            if any(abs(layout.strides[axis]) <= abs(layout.strides[other]) for layout in voters):
                break
            place = position if voters else place
        order.insert(place, axis)
    return tuple(order)


def joined(pieces: Sequence[Node], axis: int, order: Shape) -> Node:
    """Nodes of one dtype, whose shapes differ only along `axis`."""
    layout = _with_extent(pieces[0].layout, axis, sum(piece.layout.shape[axis] for piece in pieces), order)
    pieces = [piece for piece in pieces if piece.layout.size]
    if len(pieces) < 2:
        return Node(CAST, tuple(pieces), layout) if pieces else constant(0, layout)
    if len(pieces) <= _MOST_PIECES_IN_ONE_PLAN:
        return Node(Concat(axis), tuple(pieces), layout)
    # A second copy costs less than planning every piece: runs of like pieces share one plan.
    runs = []
    for first in range(0, len(pieces), _MOST_PIECES_IN_ONE_PLAN):
        runs.append(joined(pieces[first : first + _MOST_PIECES_IN_ONE_PLAN], axis, order))
        evaluate(runs[-1:])
    return joined(runs, axis, order)


def prefers_slices(layout: Layout) -> bool:
    """Whether to move elements by joining slices, not by computing positions.

    That gives a large array plain addresses in its interior. A small one would pay for every piece.
    """
    from lazyexpr.compiler.plan import regions  # the planner is not imported until something needs it

    return layout.size >= regions.WORTH_DIVIDING


def slice_along(node: Node, axis: int, part: slice) -> Node:
    return view_node(node, *views.sliced(node.layout, (*[slice(None)] * axis, part)))


def concat(
    arrays: Iterable[Any], /, axis: int | None = 0, out: Any = None, *, dtype: DTypeLike | None = None
) -> Tensor:
    """The arrays one after another along an axis that they have. None flattens them first."""
    tensors = [shapes.reshape(x, -1) if axis is None else x for x in map(tensor_of, arrays)]
    if not tensors:
        raise ValueError("need at least one array to concatenate")
    nodes = [x._node for x in tensors]
    return _concatenation(nodes, tuple([node.layout for node in nodes]), axis or 0, out, dtype)


def _concatenation(
    nodes: list[Node], layouts: tuple[Layout, ...], axis: int, out: Any, dtype: DTypeLike | None
) -> Tensor:
    """`layouts` are those of the nodes, or of views of the whole of each."""
    if out is not None and dtype is not None:
        raise TypeError("give either `out` or `dtype`, not both")
    dtype = getattr(out, "dtype", dtype)
    axis, order, whole = _arrangement(
        layouts, operator.index(axis), None if dtype is None else supported(dtype)
    )
    node = copied(nodes, layouts, axis, order, whole) if len(nodes) > _MOST_PIECES_IN_ONE_PLAN else None
    if node is None:
        pairs = zip(nodes, layouts, strict=True)
        pieces = [as_type(x if x.layout is seen else view_node(x, seen), whole.dtype) for x, seen in pairs]
        node = joined(pieces, axis, order)
    return deliver(node, out, "concat", broadcasts=False)


@functools.lru_cache(maxsize=64)
def _arrangement(layouts: tuple[Layout, ...], axis: int, dtype: DType | None) -> tuple[int, Shape, Layout]:
    """For pieces that fit together: the axis counted from the left, the order of axes, and the result."""
    first, distinct = layouts[0].shape, list(dict.fromkeys(layouts))
    if not first:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis = normalize_axis_index(axis, len(first))
    for x in distinct:
        if x.ndim != len(first) or (x.shape[:axis], x.shape[axis + 1 :]) != (first[:axis], first[axis + 1 :]):
            raise ValueError(
                f"the arrays must have one shape, except along axis {axis}, but the array at index 0 has "
                f"{first} and the array at index {layouts.index(x)} has {x.shape}"
            )
    device, dtypes = common_device(distinct), {layout.dtype for layout in distinct}
    wanted = native(supported(np.result_type(*dtypes)) if dtype is None else dtype)
    for given in dtypes:
        if not np.can_cast(given, wanted, "same_kind"):
            raise TypeError(f"Cannot cast array data from {given} to {wanted} with casting rule 'same_kind'")
    shape = (*first[:axis], sum(layout.shape[axis] for layout in layouts), *first[axis + 1 :])
    order = _agreed_order(distinct)
    return axis, order, dense(shape, wanted, device, order)


concatenate = concat


def _on_device(x: Tensor, device: str) -> Tensor:
    return x if x._node.layout.device else wrap(placed(x._node, device))


def stack(
    arrays: Iterable[Any], /, axis: int = 0, out: Any = None, *, dtype: DTypeLike | None = None
) -> Tensor:
    """Arrays of one shape, side by side along a new axis."""
    tensors = [tensor_of(x) for x in arrays]
    if not tensors:
        raise ValueError("need at least one array to stack")
    distinct = {x._node.layout for x in tensors}
    if len({layout.shape for layout in distinct}) > 1:
        raise ValueError("all input arrays must have the same shape")
    device, axis = common_device(distinct), normalize_axis_index(axis, tensors[0].ndim + 1)
    nodes = [x._node if x._node.layout.shape else owner(_on_device(x, device))._node for x in tensors]
    layouts, key = [node.layout for node in nodes], (*[slice(None)] * axis, None)
    widened = {layout: views.sliced(layout, key)[0] for layout in set(layouts)}
    return _concatenation(nodes, tuple([widened[layout] for layout in layouts]), axis, out, dtype)


def diff(x: Any, /, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    """The `n`th differences between neighbours along `axis`, after `prepend` and `append` are joined on."""
    y, n = tensor_of(x), operator.index(n)
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    if not n:
        return y
    if not y.ndim:
        raise ValueError("diff requires input that is at least one dimensional")
    axis = normalize_axis_index(axis, y.ndim)
    if prepend is not None or append is not None:
        slab = (*y.shape[:axis], 1, *y.shape[axis + 1 :])
        parts = [_on_device(tensor_of(part), y.device) for part in (prepend, y, append) if part is not None]
        y = concat([part if part.ndim else shapes.broadcast_to(part, slab) for part in parts], axis)
    leading, name = [slice(None)] * axis, "not_equal" if y.dtype.kind == "b" else "subtract"
    for _ in range(n):
        y = wrap(apply(name, y[(*leading, slice(1, None))], y[(*leading, slice(-1))]))
    return y


def _pairs(values: Any, ndim: int) -> list[list[Any]]:
    """A value for before and one for after, for each axis."""
    if isinstance(values, Handle) and not values._node.layout.shape:
        return [[values, values]] * ndim
    return [list(pair) for pair in np.broadcast_to(np.asarray(values), (ndim, 2))]


def _widths(pad_width: Any, ndim: int) -> dict[int, tuple[int, int]]:
    """The padding before and after each axis that has any."""
    if isinstance(pad_width, dict):
        by_axis = {normalize_axis_index(axis, ndim): width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(by_axis.get(axis, 0), 2) for axis in range(ndim)]
    given = np.asarray(pad_width)
    if given.dtype.kind != "i":
        raise TypeError("`pad_width` must be of integral type")
    if (given < 0).any():
        raise ValueError("`pad_width` can't contain negative values")
    return {axis: (int(a), int(b)) for axis, (a, b) in enumerate(_pairs(given, ndim)) if a or b}


def _folded_back(position: Node, extent: int, reach: int, mode: str) -> Node:
    """Where the element comes from, for positions that lie up to `reach` beyond either end of an axis."""
    if mode == "edge" or extent == 1:
        return apply("minimum", apply("maximum", position, 0), extent - 1)
    if mode == "wrap":
        if reach > extent:
            return apply("remainder", position, extent)
        position = apply("where", apply("less", position, 0), apply("add", position, extent), position)
        return apply("where", apply("less", position, extent), position, apply("subtract", position, extent))
    repeats_edge = int(mode == "symmetric")
    period = 2 * (extent - 1 + repeats_edge)
    if reach > period // 2:
        position = apply("remainder", position, period)
    else:
        position = apply("maximum", position, apply("subtract", -repeats_edge, position))
    return apply("minimum", position, apply("subtract", period - repeats_edge, position))


def _margins(node: Node, axis: int, before: int, after: int, mode: str) -> list[Node]:
    """The padding at both ends as views, for widths below the axis's extent."""
    extent = node.layout.shape[axis]
    if mode == "wrap":
        return [slice_along(node, axis, slice(extent - before, None)), slice_along(node, axis, slice(after))]
    if mode == "edge":
        ends = slice_along(node, axis, slice(1)), slice_along(node, axis, slice(-1, None))
        spans = (
            (*node.layout.shape[:axis], width, *node.layout.shape[axis + 1 :]) for width in (before, after)
        )
        return [
            view_node(end, views.broadcast(end.layout, shape)) for end, shape in zip(ends, spans, strict=True)
        ]
    mirrored, skip = slice_along(node, axis, slice(None, None, -1)), int(mode == "reflect")
    parts = slice(extent - skip - before, extent - skip), slice(skip, skip + after)
    return [slice_along(mirrored, axis, part) for part in parts]


def pad(x: Any, /, pad_width: Any, mode: str = "constant", *, constant_values: Any = None) -> Tensor:
    """`x` extended at both ends of each axis. `mode` is constant, edge, reflect, symmetric or wrap."""
    if mode not in _PAD_MODES:
        raise ValueError(f"mode {mode!r} is not supported: choose from {', '.join(_PAD_MODES)}")
    if constant_values is not None and mode != "constant":
        raise ValueError(f"constant_values has no meaning for mode {mode!r}")
    node = owner(tensor_of(x))._node
    if constant_values is None:
        return wrap(_plainly_padded(node, pad_width, mode))
    return wrap(_padded(node, pad_width, mode, constant_values))


def _padded(node: Node, pad_width: Any, mode: str, constant_values: Any = 0) -> Node:
    source, dtype = node.layout, native(node.layout.dtype)
    widths = _widths(pad_width, source.ndim)
    order = axes_of_order(c_or_f(source), source.ndim)
    shape = tuple(extent + sum(widths.get(axis, ())) for axis, extent in enumerate(source.shape))
    layout = dense(shape, dtype, source.device, order)
    if not widths:
        return Node(CAST, (node,), layout)
    if mode == "constant":
        if isinstance(constant_values, list | tuple):
            announce_fallback("pad with a sequence of tensors", constant_values)
        fills = _pairs(constant_values, source.ndim)
        for axis, pair in widths.items():
            values = [v if isinstance(v, Handle) else wrap(number_node(v, dtype)) for v in fills[axis]]
            common_device([source, *(value._node.layout for value in values)])
            before, after = (
                constant(value, _with_extent(node.layout, axis, width, order))
                for value, width in zip(values, pair, strict=True)
            )
            node = joined([before, node, after], axis, order)
        return node
    if prefers_slices(source) and all(max(pair) < source.shape[axis] for axis, pair in widths.items()):
        for axis, pair in widths.items():
            before, after = _margins(node, axis, *pair, mode)
            node = joined([before, node, after], axis, order)
        return node
    positions = []
    for axis, pair in widths.items():
        if not source.shape[axis]:
            raise ValueError(f"can't extend empty axis {axis} using modes other than 'constant'")
        position = apply("subtract", positions_along(layout, axis), pair[0])
        positions.append(_folded_back(position, source.shape[axis], max(pair), mode))
    return gathered(node, list(widths), positions, layout)


_plainly_padded = templated(_padded, rereads=True)
