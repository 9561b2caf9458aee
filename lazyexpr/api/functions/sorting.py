"""Sorting and sets. Their order or shape depends on the data, so NumPy computes them."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyexpr.api.core.fallback import by_numpy, several_by_numpy
from lazyexpr.api.functions.shapes import flip

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor


@functools.wraps(np.sort, ("__module__", "__name__"), ())
def _sorted_stably(x: Any, axis: int | None) -> Any:
    """NumPy's unstable sort of wide numbers is many times quicker, and serves if equal ones look alike."""
    x = np.asanyarray(x)
    if x.dtype.kind == "f":
        return np.sort(x, axis, stable=bool(np.isnan(x).any() or np.signbit(x[x == 0]).any()))
    return np.sort(x, axis, stable=x.dtype.kind not in "iu" or x.itemsize <= 2)


def sort(x: Any, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True) -> Tensor:
    """A sorted copy, in which NaN counts as the largest value. An `axis` of None flattens."""
    if not descending:
        return by_numpy(_sorted_stably if stable else np.sort, x, axis)
    # Reversing before as well as after keeps equal elements in their order.
    return flip(sort(flip(x, axis), axis, stable=stable), axis)


def argsort(x: Any, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True) -> Tensor:
    """The positions that would sort `x`."""
    if not descending:
        return by_numpy(np.argsort, x, axis, stable=stable)
    from_the_end = flip(argsort(flip(x, axis), axis, stable=stable), axis)
    return from_the_end.shape[axis or 0] - 1 - from_the_end


def unique_values(x: Any, /) -> Tensor:
    """The distinct values, sorted."""
    return by_numpy(np.unique, x, equal_nan=False)  # the standard allows any order, but scikit-learn does not


def unique_counts(x: Any, /) -> Any:
    """The named tuple `(values, counts)` of the distinct values."""
    return several_by_numpy(np.unique_counts, x)


def unique_inverse(x: Any, /) -> Any:
    """The named tuple `(values, inverse_indices)`, in which the second picks `x` out of the first."""
    return several_by_numpy(np.unique_inverse, x)


def unique_all(x: Any, /) -> Any:
    """The named tuple `(values, indices, inverse_indices, counts)` of the distinct values."""
    return several_by_numpy(np.unique_all, x)
