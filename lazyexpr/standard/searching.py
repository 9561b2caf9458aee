"""Sorting, searching and sets. NumPy computes them all."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lazyexpr.api.functions import shapes
from lazyexpr.api.tensor import Tensor
from lazyexpr.standard.delegation import delegated

_sort: Callable[..., Tensor] = delegated(np.sort)
_argsort: Callable[..., Tensor] = delegated(np.argsort)
_unique: Callable[..., Tensor] = delegated(np.unique)


def sort(x: Any, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True) -> Tensor:
    """A sorted copy, in which NaN counts as the largest value. An `axis` of None flattens."""
    if not descending:
        return _sort(x, axis, stable=stable)
    # Reversing before as well as after keeps equal elements in their order.
    return shapes.flip(sort(shapes.flip(x, axis), axis, stable=stable), axis)


def argsort(x: Any, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True) -> Tensor:
    """The positions that would sort `x`."""
    if not descending:
        return _argsort(x, axis, stable=stable)
    from_the_end = shapes.flip(argsort(shapes.flip(x, axis), axis, stable=stable), axis)
    return from_the_end.shape[axis or 0] - 1 - from_the_end


nonzero, searchsorted = delegated(np.nonzero), delegated(np.searchsorted)
unique_all, unique_counts = delegated(np.unique_all), delegated(np.unique_counts)
unique_inverse = delegated(np.unique_inverse)


def unique_values(x: Any, /) -> Tensor:
    """The distinct values, sorted. The standard allows any order, but scikit-learn relies on this one."""
    return _unique(x, equal_nan=False)
