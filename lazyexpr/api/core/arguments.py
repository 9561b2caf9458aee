"""Shapes, axes and orders, from any of the spellings that NumPy takes to one."""

import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex

from numpy.lib.array_utils import normalize_axis_tuple

from lazyexpr.expression.layout import Layout, Shape

ShapeLike = SupportsIndex | Sequence[SupportsIndex]
Axes = int | Sequence[int]


def as_shape(shape: Any) -> Shape:
    is_one_number = not isinstance(shape, tuple | list | range) and not getattr(shape, "ndim", 0)
    return (operator.index(shape),) if is_one_number else tuple(map(operator.index, shape))


def checked_shape(shape: ShapeLike) -> Shape:
    extents = as_shape(shape)
    if min(extents, default=0) < 0:
        raise ValueError(f"negative dimensions are not allowed, as in {extents}")
    return extents


def as_axes(axis: Axes | None, ndim: int) -> tuple[int, ...]:
    """Non-negative, distinct axes; None means all."""
    if axis is None:
        return tuple(range(ndim))
    if type(axis) in (bool, float):
        raise TypeError(f"an axis must be an integer, not {axis!r}")
    return normalize_axis_tuple(axis, ndim)


def as_order(order: str | None, default: str = "C", allowed: str = "CFAK") -> str:
    """One of the letters that are allowed."""
    letter = default if order is None else str(order).upper()
    if len(letter) != 1 or letter not in allowed:
        raise ValueError(f"order must be one of {', '.join(map(repr, allowed))}, not {order!r}")
    return letter


def c_or_f(layout: Layout) -> str:
    """What the order "A" stands for: F for a layout that is contiguous only in that order."""
    return "F" if layout.f_contiguous and not layout.c_contiguous else "C"


def axes_of_order(order: str, ndim: int) -> Shape:
    """From the slowest in memory to the fastest, for C or F."""
    return tuple(range(ndim))[:: -1 if order == "F" else 1]
