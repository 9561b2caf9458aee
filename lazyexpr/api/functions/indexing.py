"""`t[key]`, `t[key] = value`, and the functions that index along one axis."""

from __future__ import annotations

import ctypes
import math
from types import EllipsisType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from lazyexpr.api.core.assignment import deliver, fitted, require_held_by, require_writable, store
from lazyexpr.api.core.handle import VALUE, Handle, is_within_reach, owner, view, view_node, wrap
from lazyexpr.api.core.maps import apply
from lazyexpr.api.core.operands import (
    as_type,
    converted,
    node_of,
    number_node,
    scalar_layout,
    tensor_of,
    to_ndarray,
    warn_if_imaginary_is_lost,
)
from lazyexpr.api.functions import binning, monoids, shapes
from lazyexpr.api.functions.compaction import compacted
from lazyexpr.api.functions.creation import asarray, iota
from lazyexpr.api.functions.gathers import checked_positions, gathered, scattered
from lazyexpr.api.functions.selections import Selection, check_mask, index_array, is_basic, select
from lazyexpr.compiler.operators import OPERATORS
from lazyexpr.dtypes import I64, DType, is_half, native
from lazyexpr.engine import scatters
from lazyexpr.engine.eager import leaf_array
from lazyexpr.engine.evaluation import evaluate, pending
from lazyexpr.engine.numbers import WEAK
from lazyexpr.expression import views
from lazyexpr.expression.layout import Layout, broadcast_shapes, dense
from lazyexpr.expression.node import Node, load, scalar
from lazyexpr.expression.operations import LOAD, SCALAR
from lazyexpr.runtime import memory

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor

_PLAIN_ITEMS = frozenset({int, slice, type(None), EllipsisType})
_TOO_LARGE_TO_STORE = 1 << 30  # bytes of a pending result, for the sake of a few elements
_WIDE_ROW = 16  # elements for each index; a scatter has its lanes and its workers along such a row


def _items(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def getitem(tensor: Tensor, key: Any) -> Tensor:
    if tensor._access is VALUE:
        tensor = owner(tensor)
    node, items = tensor._node, key if isinstance(key, tuple) else (key,)
    if not (_PLAIN_ITEMS.issuperset(map(type, items)) or all(map(is_basic, items))):
        if _is_whole_mask(key, node.layout):
            return wrap(compacted(node, key))
        selection = select(node.layout, items)
        return wrap(_read(node, selection, selection.result))
    layout, offset = views.sliced(node.layout, items)
    if layout.shape or not _is_element(layout, items):
        return view(tensor, layout, offset)
    # A single element is a value, as NumPy's scalar is.
    dtype = native(layout.dtype)
    if not (is_within_reach(node) and _is_worth_storing(node)):
        return wrap(converted(view_node(node, layout, offset), dtype), VALUE)
    if node.op is not LOAD:
        evaluate([node])
    if dtype != layout.dtype:
        return wrap(number_node(leaf_array(view_node(node, layout, offset)), dtype), VALUE)
    return wrap(scalar(scalar_layout(dtype), ctypes.string_at(node.address + offset, dtype.itemsize)), VALUE)


def _is_whole_mask(key: Any, layout: Layout) -> bool:
    if isinstance(key, Handle):
        key = key._node.layout
    elif type(key) is not np.ndarray:
        return False
    is_here = isinstance(key, np.ndarray) or key.device == layout.device
    return bool(key.dtype.kind == "b" and key.shape and key.shape == layout.shape and is_here)


def _is_element(layout: Layout, items: tuple[Any, ...]) -> bool:
    return not layout.shape and EllipsisType not in map(type, items)


def _is_worth_storing(node: Node) -> bool:
    """One element of a pending result needs none of the others, but a second is the sign of a loop."""
    if node.op is LOAD:
        return True
    (base,) = pending([node])
    base.runs += 1
    return base.runs > 1 and base.layout.nbytes <= _TOO_LARGE_TO_STORE


def _read(node: Node, selection: Selection, layout: Layout) -> Node:
    source = view_node(node, selection.view, selection.offset)
    return gathered(source, selection.axes, selection.positions, layout)


def setitem(tensor: Tensor, key: Any, value: Any) -> None:
    require_writable(tensor)
    items = _items(key)
    if _PLAIN_ITEMS.issuperset(map(type, items)) or all(map(is_basic, items)):
        layout, offset = views.sliced(tensor._node.layout, items)
        if _is_element(layout, items) and (
            value._node.layout.shape if isinstance(value, Handle) else np.ndim(value)
        ):
            raise ValueError("setting an array element with a sequence.")
        store(view(tensor, layout, offset), value)
        return
    items = tuple(item if is_basic(item) else index_array(item) for item in items)
    values = _values(value, tensor._node.layout)
    if not (len(items) == 1 and items[0].dtype.kind == "b" and _fill_masked(tensor, items[0], values)):
        _scatter(tensor, items, values)


def _values(value: Any, destination: Layout) -> Node:
    if value.__class__ in WEAK or isinstance(value, np.generic):
        return number_node(value, native(destination.dtype))
    return node_of(value if isinstance(value, Handle | np.ndarray) else to_ndarray(value, destination.dtype))


def _fill_masked(tensor: Tensor, mask: Any, values: Node) -> bool:
    """If every chosen place gets the same values, the assignment is a `where` and needs no positions."""
    rest, given = tensor.shape[mask.ndim :], values.layout
    if not mask.size or mask.ndim > tensor.ndim or given.ndim > len(rest):
        return False
    check_mask(mask.shape, tensor.shape, 0)
    if not isinstance(mask, Handle):
        mask = asarray(mask, device=tensor.device, copy=True)
    values = fitted(values, dense(rest, native(tensor.dtype), tensor.device))
    store(tensor, apply("where", mask[(..., *[None] * len(rest))], values, tensor))
    return True


def _scatter(tensor: Tensor, items: tuple[Any, ...], values: Node, sum_dtype: DType | None = None) -> None:
    """The values replace what is there, unless they are to be added to it in `sum_dtype`."""
    selection = select(tensor._node.layout, items)
    wanted = selection.result
    if adds := sum_dtype is not None:
        wanted = dense(wanted.shape, sum_dtype, wanted.device)
    own = values.layout
    if own.shape and own.shape != wanted.shape:
        views.broadcast(own, (1,) * (own.ndim - wanted.ndim) + wanted.shape)
    if not wanted.size:
        return
    # Convert first and repeat afterwards, so that a value that is broadcast is never stored in full.
    if values.op is SCALAR and wanted.device == "cpu" and is_within_reach(values):
        values = load(*memory.adopt(leaf_array(values).copy()))  # or a kernel would have to store it
    if not values.layout.device:
        values = fitted(values, wanted.with_axes((), ()))
    elif native(own.dtype) != wanted.dtype:
        values = converted(values, wanted.dtype)
    if own.ndim > wanted.ndim:
        values = view_node(values, *views.sliced(values.layout, (0,) * (own.ndim - wanted.ndim)))
    if own.shape != wanted.shape:
        values = view_node(values, views.broadcast(values.layout, wanted.shape))
    evaluate([tensor._node])
    base = view_node(tensor._node, selection.view, selection.offset)
    scatters.write_back(scattered(base, values, selection.axes, selection.positions, adds))


def add_at(x: Tensor, /, key: Any, values: Any) -> None:
    """`x[key] += values`, except that an index that repeats adds each time, in order: `numpy.add.at`.

    Each sum is taken in the common dtype of both, with a Python number as 64 bits, and cast to that of `x`.
    """
    if not isinstance(x, Handle):
        raise TypeError(f"add_at changes a Tensor in place, not {type(x).__name__}")
    require_writable(x)
    node, items = node_of(values), _items(key)
    dtype = OPERATORS["add"].types((native(x.dtype), native(node.layout.dtype)))[-1]
    warn_if_imaginary_is_lost(dtype, x.dtype)
    if all(map(is_basic, items)):
        part = view(x, *views.sliced(x._node.layout, items))
        store(part, apply("add", part, fitted(node, dense(part.shape, dtype, x.device))))
    elif dtype.kind not in "biu" or not fold_at("sum", x, items, node):  # only floats can tell the order
        _scatter(x, items, node, dtype)


def fold_at(name: str, x: Tensor, key: Any, values: Node) -> bool:
    """`ufunc.at` as a histogram. False, with nothing done, where that cannot serve or would not pay."""
    require_writable(x)
    items, own = _items(key), native(x.dtype)
    dtype = OPERATORS[monoids.OPERATOR_NAMES[name]].types((own, native(values.layout.dtype)))[-1]
    if all(map(is_basic, items)) or x._node.layout.overlaps_itself or not _may_regroup(name, own, dtype):
        return False
    arrays = [item if is_basic(item) else index_array(item) for item in items]
    if name == "sum" and max(array.size for array in arrays if not is_basic(array)) < binning.LEAST_BINNED:
        return False
    places = iota(x.shape, x.device)
    selection = select(places.layout, tuple(arrays))
    count = selection.result.size
    indices = math.prod(broadcast_shapes(*(each.layout.shape for each in selection.positions)))
    if name == "sum" and (count >= _WIDE_ROW * indices or not binning.is_worth_binning(count, x.size)):
        return False
    if x.device == "cpu" and x.size > _WIDE_ROW * max(count, binning.LEAST_BINNED):
        return False  # NumPy touches only the few places that are named
    views.broadcast(values.layout, selection.result.shape)
    values = fitted(values, dense(values.layout.shape, dtype, x.device))
    totals = binning.binned(name, values, _read(places, selection, selection.result), x.size)
    totals = view_node(totals, dense(x.shape, dtype, x.device))
    if name == "sum" and dtype.kind in "fc":  # so that a -0.0 that nothing reaches stays one
        store(x, apply("subtract", x, apply("subtract", 0, totals)))
    else:
        store(x, apply(monoids.OPERATOR_NAMES[name], as_type(x._node, dtype), totals))
    return True


def _may_regroup(name: str, own: DType, common: DType) -> bool:
    """Whether one fold in the common dtype and one cast give what NumPy's order does, but for rounding."""
    if name in ("max", "min"):
        return own == common or own.kind == common.kind == "f"
    if common.kind in "biu":
        return own == common or own.kind != "b"
    return name == "sum" and own.kind == common.kind and not is_half(own)


def take(x: Any, /, indices: Any, axis: int | None = None, out: Any = None, mode: str = "raise") -> Tensor:
    """The elements at `indices` along `axis`, or of the flattened array.

    An index that is out of range raises IndexError, unless `mode` is "wrap" or "clip".
    """
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    x = owner(tensor_of(x))
    x = shapes.reshape(x, -1) if axis is None or not x.ndim else x
    axis = normalize_axis_index(axis or 0, x.ndim)
    try:
        chosen: Any = index_array(indices)
    except IndexError:
        raise TypeError("take needs indices of an integer dtype") from None
    if chosen.dtype.kind == "b" or mode != "raise":
        chosen = chosen.astype(I64)
    if mode != "raise" and (extent := x.shape[axis]):
        chosen = chosen % extent if mode == "wrap" else chosen.clip(0, extent - 1)
    # A single index gets an axis for now, or it would be taken for a plain integer.
    selection = select(x._node.layout, (*[slice(None)] * axis, chosen if chosen.ndim else chosen[None]))
    node = _read(x._node, selection, dense(selection.result.shape, native(x.dtype), x.device))
    if not chosen.ndim:
        node = converted(
            view_node(node, *views.sliced(node.layout, (*[slice(None)] * axis, 0))), node.layout.dtype
        )
    require_held_by(node.layout.dtype, out, "take")
    return deliver(node, out, "take", broadcasts=False)


def take_along_axis(x: Any, /, indices: Any, axis: int | None = -1) -> Tensor:
    """For each row along `axis`, the elements that the same row of `indices` names."""
    x, chosen = owner(tensor_of(x)), index_array(indices)
    x = shapes.reshape(x, -1) if axis is None else x
    axis = normalize_axis_index(axis or 0, x.ndim)
    if chosen.dtype.kind == "b":
        raise IndexError("`indices` must be an integer array")
    if chosen.ndim != x.ndim:
        raise ValueError(f"`indices` must have the {x.ndim} dimensions of the array, not {chosen.ndim}")
    try:
        shape = broadcast_shapes((*x.shape[:axis], 1, *x.shape[axis + 1 :]), chosen.shape)
    except ValueError:
        raise IndexError(f"shape mismatch: indices of shape {chosen.shape} do not fit {x.shape}") from None
    positions = checked_positions(chosen, x.shape[axis], axis, x.device)
    return wrap(gathered(x._node, [axis], [positions], dense(shape, native(x.dtype), x.device)))
