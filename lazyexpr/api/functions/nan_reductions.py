"""Reductions that skip NaNs, as a `where` would. They fuse like any other."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from lazyexpr.api.core.arguments import Axes
from lazyexpr.api.core.assignment import deliver
from lazyexpr.api.core.handle import result
from lazyexpr.api.core.maps import apply, root_of_size
from lazyexpr.api.core.operands import tensor_of
from lazyexpr.api.functions import elementwise, reductions, scans
from lazyexpr.api.functions.from_table import isnan
from lazyexpr.api.functions.subsets import (
    FIRST_CHOSEN,
    initial_node,
    mask_for,
    over_nonempty_selections,
    over_selections,
)
from lazyexpr.dtypes import kind_of, native


def _can_be_nan(x: Any) -> bool:
    return kind_of(x.dtype) in "fc"


def _replaced(x: Any, value: complex) -> Any:
    x = tensor_of(x)
    return elementwise.where(isnan(x), value, x) if _can_be_nan(x) else x


def _numbers(x: Any, where: Any) -> Any:
    """Which elements are chosen and are not NaN."""
    mask = mask_for(x._node.layout, where)
    return ~isnan(x) if mask is None else ~isnan(x) & result(mask)


@over_selections
def nansum(x: Any, /, *arguments: Any, **options: Any) -> Any:
    """`sum` of the elements that are not NaN."""
    return reductions.sum(_replaced(x, 0), *arguments, **options)


@over_selections
def nanprod(x: Any, /, *arguments: Any, **options: Any) -> Any:
    """`prod` of the elements that are not NaN."""
    return reductions.prod(_replaced(x, 1), *arguments, **options)


def nancumsum(x: Any, axis: int | None = None, dtype: DTypeLike | None = None) -> Any:
    """The running sum, to which NaNs add nothing."""
    return scans.cumsum(_replaced(x, 0), axis, dtype)


def nancumprod(x: Any, axis: int | None = None, dtype: DTypeLike | None = None) -> Any:
    """The running product, in which NaNs count as one."""
    return scans.cumprod(_replaced(x, 1), axis, dtype)


def _extremum(name: str, worst: float) -> Callable[..., Any]:
    reduction = getattr(reductions, name)

    def extremum(
        x: Any,
        /,
        axis: Axes | None = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        """The best element that is not NaN, or NaN if there is none."""
        x = tensor_of(x)
        if not _can_be_nan(x):
            return reduction(x, axis, out, keepdims, initial, where)
        filler = complex(worst, worst) if x.dtype.kind == "c" else worst
        has_initial = initial is not None and initial is not FIRST_CHOSEN
        best = reduction(
            _replaced(x, filler), axis, None, keepdims, filler if has_initial else initial, where
        )
        node = apply("where", reductions.any(_numbers(x, where), axis, None, keepdims), best, np.nan)
        if has_initial:
            node = apply(f"f{name}", initial_node(initial, native(x.dtype), x.device), node)
        return deliver(node, out, f"nan{name}", broadcasts=False)

    extremum.__name__ = f"nan{name}"
    return over_nonempty_selections(extremum)


nanmax, nanmin = _extremum("max", -np.inf), _extremum("min", np.inf)


@over_selections
def nanmean(
    x: Any,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    where: Any = True,
) -> Any:
    """The mean of the elements that are not NaN."""
    x = tensor_of(x)
    if _can_be_nan(x):
        dtype, where = _inexact(dtype), _numbers(x, where)
    return reductions.mean(x, axis, dtype, keepdims=keepdims, where=where)


def _inexact(dtype: DTypeLike | None) -> DTypeLike | None:
    if dtype is not None and kind_of(np.dtype(dtype)) not in "fc":
        raise TypeError("If a is inexact, then dtype must be inexact")
    return dtype


@over_selections
def nanvar(
    x: Any,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: Any = True,
) -> Any:
    """The variance of the elements that are not NaN, dividing by their count less `ddof`."""
    x = tensor_of(x)
    if not _can_be_nan(x):
        return reductions.var(x, axis, dtype, ddof=ddof, keepdims=keepdims, where=where)
    where = _numbers(x, where)
    variance = reductions.var(x, axis, _inexact(dtype), ddof=ddof, keepdims=keepdims, where=where)
    return elementwise.where(
        reductions.count_nonzero(where, axis, keepdims=keepdims) > ddof, variance, np.nan
    )


@over_selections
def nanstd(x: Any, /, *arguments: Any, **options: Any) -> Any:
    """The square root of `nanvar`."""
    return result(root_of_size(nanvar(x, *arguments, **options)._node))
