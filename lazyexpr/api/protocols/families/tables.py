"""NumPy's functions that look values up in a sorted table."""

from typing import Any

import numpy as np

from lazyexpr.api.core.handle import CAST, Handle, owner, peek, result
from lazyexpr.api.functions import indexing, searching
from lazyexpr.api.functions.elementwise import where
from lazyexpr.api.functions.gathers import gathered
from lazyexpr.api.functions.searching import at_hand, together, unless
from lazyexpr.api.protocols.registry import Work, serves
from lazyexpr.dtypes import F64
from lazyexpr.expression.layout import dense
from lazyexpr.expression.node import Node


@serves(work=Work.COMPUTES)
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    """Where each element of `v` would go in this sorted vector."""
    return searching.searchsorted(a, v, side, sorter)


@serves(work=Work.COMPUTES)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    edges = at_hand(bins) if isinstance(bins, Handle) else np.asarray(bins)
    if np.iscomplexobj(x) or edges.dtype.kind == "c":
        raise TypeError("digitize takes no complex numbers")
    if edges.ndim != 1:
        raise ValueError(f"bins must have one dimension, not {edges.ndim}")
    # As in NumPy, the first two edges that differ decide. They fall if either is NaN.
    before, after = edges[:-1], edges[1:]
    falls = np.any((np.cumsum(before != after) == 1) & ~(before <= after))
    turns_back = np.any(np.where(falls, before < after, before > after))
    table = np.where(falls, edges[::-1], edges)
    table = unless(turns_back, "bins must be monotonically increasing or decreasing", table)
    found = searching.searchsorted(table, x, "left" if right else "right")
    return where(falls, edges.size - found, found)


@serves(work=Work.COMPUTES)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    x, knots, heights = together(x, xp, fp)
    if "c" in (x.dtype.kind, knots.dtype.kind) or np.ndim(left) or np.ndim(right):
        return NotImplemented
    if knots.ndim != 1 or heights.ndim != 1:
        raise ValueError("Data points must be 1-D sequences")
    if knots.size != heights.size:
        raise ValueError("fp and xp are not of the same length.")
    if not knots.size:
        return NotImplemented  # an error, in the versions of NumPy that make it one
    x = result(Node(CAST, (x._node,), dense(x.shape, F64, knots.device)))
    knots = knots.astype(F64, copy=False)
    if period is not None:
        x, knots, heights = _periodic(x, knots, heights, period)
        left = right = None
    if heights.dtype.kind != "c":
        if np.iscomplexobj(left) or np.iscomplexobj(right):
            raise TypeError("left and right must be real, as fp is")
        return _interpolated(x, knots, heights, [left, right], 1)
    parts = [
        _interpolated(x, knots, part(heights), [y if y is None else part(y) for y in (left, right)], 2)
        for part in (np.real, np.imag)
    ]
    answer = owner(parts[0].astype(complex))
    answer.imag = where(np.isnan(x) & (knots.size > 1), 0, parts[1])
    return answer[()] if not x.ndim else answer


def _periodic(x: Any, knots: Any, heights: Any, period: Any) -> tuple[Any, Any, Any]:
    """One period in order, with a knot of each neighbouring period."""
    period = abs(unless(period == 0, "period must be a non-zero value", period))
    knots = knots % period
    order = np.argsort(peek(knots))
    order = np.concatenate([order[-1:], order, order[:1]])
    turns = together(knots, np.concatenate([[-1.0], np.zeros(knots.size), [1.0]]))[1]
    return x % period, indexing.take(knots, order) + turns * period, indexing.take(heights, order)


def _interpolated(x: Any, knots: Any, heights: Any, outside: list[Any], parts: int) -> Any:
    """With NumPy's arithmetic, which for the `parts` of a complex number multiplies by a reciprocal."""
    heights, (left, right) = heights.astype(F64, copy=False), outside
    (first, last), final = (knots[0], knots[-1]), heights[-1]
    is_before, is_after, y = x < first, x > last, final
    if knots.size > 1:
        x = where(is_before | is_after, first, x)  # an infinity must bring no NaN into a gradient
        interval = searching.searchsorted(knots[1:-1], x, "right")._node
        layout = dense(x.shape, F64, knots.device)
        x0, x1, y0, y1 = (
            result(gathered(table[span]._node, [0], [interval], layout))
            for table in (knots, heights)
            for span in (slice(-1), slice(1, None))
        )
        slope = (y1 - y0) / (x1 - x0) if parts == 1 else (y1 - y0) * (1 / (x1 - x0))
        line, from_the_right = slope * (x - x0) + y0, slope * (x - x1) + y1
        y = where(np.isnan(from_the_right) & (y0 == y1) & ~np.isnan(x), y0, from_the_right)
        y = where(np.isnan(line), y, line)
        # A knot gives its own height. Where the line does too it stays, for the sake of its slope.
        y = where((x == x0) & ((line != y0) | (np.signbit(line) != np.signbit(y0))), y0, y)
        y = where(x == last, final, y)
    y = where(is_after, final if right is None else right * np.float64(1), y)
    return where(is_before, heights[0] if left is None else left * np.float64(1), y)
