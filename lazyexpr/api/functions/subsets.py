"""Reductions of some of the elements: `where=`, `initial=`, and `x[mask]`, which is `where=` in disguise."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from lazyexpr.api.core.arguments import as_axes
from lazyexpr.api.core.assignment import fitted
from lazyexpr.api.core.handle import CAST, Handle
from lazyexpr.api.core.operands import node_of, number_node, to_ndarray
from lazyexpr.dtypes import BOOL, DType
from lazyexpr.expression import views
from lazyexpr.expression.layout import Layout, common_device, dense, iteration_order
from lazyexpr.expression.node import Node

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor

_Reduction = TypeVar("_Reduction", bound=Callable[..., Any])

_PASSED_ON = frozenset({"dtype", "keepdims", "initial", "ddof", "correction"})

# As the `initial` of an extremum under a mask: there is none, so it is an error if nothing is chosen.
FIRST_CHOSEN = object()


class Unpicked(Handle):
    """A selection by a mask."""

    __slots__ = ()

    # The whole expression and the mask, as pending copies, until the elements have been picked out.
    parts: tuple[Tensor, Tensor] | None


def mask_for(x: Layout, where: Any) -> Node | None:
    """`where` with the shape and the order of `x`, or None if it is the default."""
    if where is True:
        return None
    mask = node_of(where if isinstance(where, Handle | np.ndarray) else to_ndarray(where, BOOL))
    if mask.layout.dtype != BOOL:
        raise TypeError(f"where must be an array of booleans, not of {mask.layout.dtype}")
    views.broadcast(mask.layout, x.shape)
    device = common_device([x, mask.layout])
    return Node(CAST, (mask,), dense(x.shape, BOOL, device, iteration_order([x], x.ndim)))


def initial_node(initial: Any, dtype: DType, device: str) -> Node:
    if np.ndim(initial):
        raise ValueError(f"initial must be a single value, not an array of shape {np.shape(initial)}")
    if isinstance(initial, Handle):
        return fitted(initial._node, dense((), dtype, device or "cpu"))
    return number_node(initial, dtype)


def over_selections(reduction: _Reduction, **defaults: Any) -> _Reduction:
    """Let a reduction that has `where` reduce `x[mask]` in place, with no need to pick or count anything."""

    @functools.wraps(reduction)
    def call(x: Any, /, axis: Any = None, *arguments: Any, **options: Any) -> Any:
        if not isinstance(x, Unpicked) or not (parts := x.parts) or arguments:
            return reduction(x, axis, *arguments, **options)
        whole, mask = parts
        joined = mask.ndim - 1  # axes that the selection has lost
        axes = as_axes(axis, whole.ndim - joined)
        given = {name: value for name, value in options.items() if value is not None}
        if 0 not in axes or not whole.size or given.keys() - _PASSED_ON:
            return reduction(x, axis, **options)
        total = reduction(
            whole,
            (*range(joined), *(axis + joined for axis in axes)),
            where=mask[(..., *[None] * (whole.ndim - mask.ndim))],
            **defaults | given,
        )
        return total[(0,) * joined] if joined and options.get("keepdims") else total

    return cast(_Reduction, call)


def over_nonempty_selections(extremum: _Reduction) -> _Reduction:
    return over_selections(extremum, initial=FIRST_CHOSEN)
