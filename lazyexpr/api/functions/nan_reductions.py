"""Reductions that skip NaNs: each puts a harmless value in their place, and fuses like any other."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from lazyexpr.api.core.arguments import Axes
from lazyexpr.api.core.handle import result
from lazyexpr.api.core.maps import root_of_size
from lazyexpr.api.core.operands import tensor_of
from lazyexpr.api.functions import reductions, scans
from lazyexpr.api.functions.elementwise import where
from lazyexpr.api.functions.from_table import isnan
from lazyexpr.dtypes import kind_of


def _can_be_nan(x: Any) -> bool:
    return kind_of(x.dtype) in "fc"


def _replaced(x: Any, value: complex) -> Any:
    x = tensor_of(x)
    return where(isnan(x), value, x) if _can_be_nan(x) else x


def nansum(
    x: Any, axis: Axes | None = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Any:
    """The sum of the elements that are not NaN."""
    return reductions.sum(_replaced(x, 0), axis, dtype, keepdims=keepdims)


def nanprod(
    x: Any, axis: Axes | None = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Any:
    """The product of the elements that are not NaN."""
    return reductions.prod(_replaced(x, 1), axis, dtype, keepdims=keepdims)


def nancumsum(x: Any, axis: int | None = None, dtype: DTypeLike | None = None) -> Any:
    """The running sum, to which NaNs add nothing."""
    return scans.cumsum(_replaced(x, 0), axis, dtype)


def nancumprod(x: Any, axis: int | None = None, dtype: DTypeLike | None = None) -> Any:
    """The running product, in which NaNs count as one."""
    return scans.cumprod(_replaced(x, 1), axis, dtype)


def _extremum(reduction: Any, worst: Any, x: Any, axis: Axes | None, keepdims: bool) -> Any:
    x = tensor_of(x)
    best = reduction(
        _replaced(x, complex(worst, worst) if x.dtype.kind == "c" else worst), axis, None, keepdims
    )
    return where(reductions.all(isnan(x), axis, None, keepdims), np.nan, best) if _can_be_nan(x) else best


def nanmax(x: Any, axis: Axes | None = None, *, keepdims: bool = False) -> Any:
    """The largest element that is not NaN, or NaN if there is none."""
    return _extremum(reductions.max, -np.inf, x, axis, keepdims)


def nanmin(x: Any, axis: Axes | None = None, *, keepdims: bool = False) -> Any:
    """The smallest element that is not NaN, or NaN if there is none."""
    return _extremum(reductions.min, np.inf, x, axis, keepdims)


def nanmean(
    x: Any, axis: Axes | None = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Any:
    """The mean of the elements that are not NaN."""
    x = tensor_of(x)
    if not _can_be_nan(x):
        return reductions.mean(x, axis, dtype, keepdims=keepdims)
    total = nansum(x, axis, _inexact(dtype), keepdims=keepdims)
    return (total / reductions.count_nonzero(~isnan(x), axis, keepdims=keepdims)).astype(total.dtype)


def _inexact(dtype: DTypeLike | None) -> DTypeLike | None:
    if dtype is not None and kind_of(np.dtype(dtype)) not in "fc":
        raise TypeError("If a is inexact, then dtype must be inexact")
    return dtype


def nanvar(
    x: Any,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
) -> Any:
    """The variance of the elements that are not NaN, dividing by their count less `ddof`."""
    x = tensor_of(x)
    if not _can_be_nan(x):
        return reductions.var(x, axis, dtype, ddof=ddof, keepdims=keepdims)
    deviation = where(isnan(x), 0, x - nanmean(x, axis, dtype, keepdims=True)).astype(x.dtype, copy=False)
    squares = deviation.real**2 + deviation.imag**2 if x.dtype.kind == "c" else deviation**2
    total = reductions.sum(squares, axis, dtype, keepdims=keepdims)
    freedom = reductions.count_nonzero(~isnan(x), axis, keepdims=keepdims) - ddof
    return where(freedom > 0, total / freedom, np.nan).astype(total.dtype)


def nanstd(
    x: Any,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
) -> Any:
    """The square root of `nanvar`."""
    return result(root_of_size(nanvar(x, axis, dtype, ddof=ddof, keepdims=keepdims)._node))
