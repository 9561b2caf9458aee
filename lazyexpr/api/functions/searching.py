"""Searches in a sorted table, and what the functions that take a table have in common."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from lazyexpr.api.core.handle import CAST, Handle, is_within_reach, peek, result
from lazyexpr.api.core.maps import checked
from lazyexpr.api.core.operands import converted, tensor_of
from lazyexpr.api.functions import indexing, reductions
from lazyexpr.api.functions.creation import asarray, constant
from lazyexpr.compiler.ir.scalars import Failure
from lazyexpr.dtypes import I64, native
from lazyexpr.expression.layout import common_device, dense
from lazyexpr.expression.node import Node
from lazyexpr.expression.operations import LOAD, SCALAR, Reindex, Search

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor


def together(*arrays: Any) -> list[Tensor]:
    """As tensors. Like an index, a table that is a list or an ndarray goes to the others' device."""
    device = common_device(x._node.layout for x in arrays if isinstance(x, Handle))
    return [
        tensor_of(x) if isinstance(x, Handle) or not np.ndim(x) else asarray(x, device=device, copy=True)
        for x in arrays
    ]


def at_hand(x: Any) -> Any:
    """NumPy's view of a tensor whose values cost nothing to look at; anything else as it is."""
    if isinstance(x, Handle) and x._node.op in (LOAD, SCALAR) and is_within_reach(x._node):
        return peek(x)[()]
    return x


def unless(is_bad: Any, message: str, value: Any) -> Any:
    """`value`, or a ValueError if `is_bad` holds anywhere: at once, unless that is a tensor."""
    if not isinstance(is_bad, Handle):
        if np.any(is_bad):
            raise ValueError(message)
        return value
    value, anywhere = together(value, reductions.any(is_bad))
    node = value._node
    if not node.layout.device:
        node = Node(CAST, (node,), dense((), node.layout.dtype, anywhere.device))
    return result(checked(node, anywhere._node, Failure(ValueError, message)))


def searchsorted(x1: Any, x2: Any, /, side: str = "left", sorter: Any = None) -> Tensor:
    """Where each element of `x2` would go in the sorted vector `x1`. NaN counts as the largest value."""
    if side not in ("left", "right"):
        raise ValueError(f"search side must be 'left' or 'right' (got {side!r})")
    table, keys = together(x1, x2)
    if table.ndim != 1:
        raise ValueError(f"the array to search must have one dimension, not {table.ndim}")
    if sorter is not None:
        table = _in_order(table, sorter)
    layout, dtype = dense(keys.shape, I64, table.device), native(np.promote_types(table.dtype, keys.dtype))
    if not table.size or not keys.size:
        return result(constant(0, layout))
    source, wanted = table._node, keys._node
    if table.dtype != dtype or not table.is_contiguous or isinstance(source.op, Reindex):
        source = converted(source, dtype)
    if keys.dtype != dtype:
        wanted = Node(CAST, (wanted,), dense(keys.shape, dtype, table.device))
    return result(Node(Search(side == "right"), (source, wanted), layout))


def _in_order(table: Tensor, sorter: Any) -> Tensor:
    order = at_hand(sorter) if isinstance(sorter, Handle) else np.asarray(sorter)
    if order.dtype.kind not in "iu" or order.ndim != 1:
        raise TypeError("sorter must be a vector of integers")
    if order.size != table.size:
        raise ValueError("sorter.size must equal a.size")
    order = unless((order < 0) | (order >= table.size), "Sorter index out of range.", order)
    return indexing.take(table, order, mode="clip")
