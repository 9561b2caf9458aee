"""Differences, integrals, polynomials and short filters along an axis."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from lazyexpr.api.core.arguments import as_axes
from lazyexpr.api.core.fallback import can_fall_back
from lazyexpr.api.core.handle import Handle, result, wrap
from lazyexpr.api.core.maps import apply
from lazyexpr.api.core.operands import as_type, converted, node_of, number_node, tensor_of, to_ndarray
from lazyexpr.api.core.templates import templated_on_several
from lazyexpr.api.functions import creation, elementwise, joining, rearranging, reductions, shapes
from lazyexpr.api.protocols.registry import Work, serves
from lazyexpr.dtypes import F64, native
from lazyexpr.expression.layout import copy_order, dense
from lazyexpr.expression.node import Node
from lazyexpr.expression.observers import is_followed

_MOST_UNROLLED_TAPS = 16
_MOST_FOLDED_TAPS = 256  # beyond that NumPy's dot products are as quick


def _part(x: Any, axis: int, start: int | None, stop: int | None) -> Any:
    return x[(*[slice(None)] * axis, slice(start, stop))]


def _weighted(weights: Sequence[Any], f: Any, axis: int, start: int, count: int) -> Any:
    """The sum of `count` elements from each of three neighbouring places, by their weights."""
    a, b, c = (weight * _part(f, axis, start + k, start + k + count) for k, weight in enumerate(weights))
    return a + b + c


def _slopes_on_even_grid(f: Any, axis: int, step: Any, edge_order: int) -> list[Any]:
    """At the first point, between the ends and at the last point."""
    interior = (_part(f, axis, 2, None) - _part(f, axis, None, -2)) / (2.0 * step)
    if edge_order == 1:
        return [_secant(f, axis, 0, step), interior, _secant(f, axis, f.shape[axis] - 2, step)]
    first = _weighted([-1.5 / step, 2.0 / step, -0.5 / step], f, axis, 0, 1)
    return [first, interior, _weighted([0.5 / step, -2.0 / step, 1.5 / step], f, axis, f.shape[axis] - 3, 1)]


def _secant(f: Any, axis: int, start: int, step: Any) -> Any:
    return (_part(f, axis, start + 1, start + 2) - _part(f, axis, start, start + 1)) / step


def _slopes_on_any_grid(f: Any, axis: int, steps: Any, edge_order: int) -> list[Any]:
    """Those of the parabola through each three points. `steps` lie along the first of their axes."""
    count, before, after = f.shape[axis], steps[:-1], steps[1:]
    span = before + after
    weights = -after / (before * span), (after - before) / (before * after), before / (after * span)
    interior = _weighted(weights, f, axis, 0, count - 2)
    if edge_order == 1:
        return [_secant(f, axis, 0, steps[:1]), interior, _secant(f, axis, count - 2, steps[-1:])]
    p, q, s = before[:1], after[:1], span[:1]
    first = _weighted([-(2.0 * p + q) / (p * s), s / (p * q), -p / (q * s)], f, axis, 0, 1)
    p, q, s = before[-1:], after[-1:], span[-1:]
    last = _weighted([q / (p * s), -s / (p * q), (2.0 * q + p) / (q * s)], f, axis, count - 3, 1)
    return [first, interior, last]


def _slopes(f: Any, axis: int, spacing: Any, edge_order: int) -> list[Any]:
    if not np.ndim(spacing):
        return _slopes_on_even_grid(f, axis, spacing, edge_order)
    points = tensor_of(spacing)
    if points.shape != (f.shape[axis],):
        raise ValueError("distances must be scalars, or 1d and match the length of their dimension")
    steps = joining.diff(points.astype(F64) if points.dtype.kind in "iu" else points)
    steps = shapes.reshape(steps, (-1, *[1] * (f.ndim - axis - 1)))
    uneven = _slopes_on_any_grid(f, axis, steps, edge_order)
    if is_followed(points._node):  # only the general formula says what moving one point does
        return uneven
    # For equal steps NumPy takes the plainer formula, which does not see a NaN at its centre.
    is_even, even = reductions.all(steps == steps[:1]), _slopes_on_even_grid(f, axis, steps[:1], edge_order)
    return [elementwise.where(is_even, a, b) for a, b in zip(even, uneven, strict=True)]


@serves(work=Work.COMPUTES, is_slow=True)
def gradient(f: Any, *spacings: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f = tensor_of(f)
    axes = as_axes(axis, f.ndim)
    if len(spacings) < 2 and not any(map(np.ndim, spacings)):
        spacings = (spacings or (1.0,)) * len(axes)
    if len(spacings) != len(axes):
        raise TypeError("invalid number of arguments")
    if edge_order not in (1, 2) or f.dtype.kind == "V":
        return NotImplemented
    if any(f.shape[each] <= edge_order for each in axes):
        raise ValueError(f"a numerical gradient needs at least {edge_order + 1} elements along each axis")
    f = f.astype(F64) if f.dtype.kind in "iu" else f
    order, dtype = copy_order(f._node.layout), native(f.dtype)
    slopes = [
        wrap(
            joining.joined(
                [as_type(x._node, dtype) for x in _slopes(f, each, spacing, edge_order)], each, order
            )
        )
        for each, spacing in zip(axes, spacings, strict=True)
    ]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


@serves(work=Work.REDUCES)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = tensor_of(y)
    if not y.ndim:
        return NotImplemented
    axis = normalize_axis_index(given := axis, y.ndim)
    if x is not None and np.ndim(x) == 1:
        dx = shapes.reshape(joining.diff(x), [-1 if each == axis else 1 for each in range(y.ndim)])
    elif x is not None:
        dx = joining.diff(x, axis=given)
    return reductions.sum((_part(y, axis, 1, None) + _part(y, axis, None, -1)) * dx / 2.0, given)


def _elements(x: Any) -> Any:
    """An array whose elements become operands. Those on the host are plain numbers, which suit any device."""
    if isinstance(x, list | tuple) and any(isinstance(item, Handle) for item in x):
        return joining.stack(x)
    return tensor_of(x) if isinstance(x, Handle) else to_ndarray(x)


@serves(work=Work.COMPUTES)
def polyval(p: Any, x: Any) -> Any:
    if isinstance(x, np.poly1d) or not (coefficients := _elements(p)).ndim or not len(coefficients):
        return NotImplemented
    x = tensor_of(x)
    value = number_node(0, native(x.dtype))
    for coefficient in coefficients:
        value = apply("add", apply("multiply", value, x), coefficient)
    return result(value)


@templated_on_several
def _padded_products(nodes: Sequence[Node], before: int, after: int) -> Node:
    """Each tap's products are padded, and not the signal, or an infinite tap would make NaNs of the zeros."""
    signal, *taps = nodes
    like = signal.layout
    total, length = number_node(0, native(like.dtype)), like.size + before + after - len(taps) + 1
    for start, tap in enumerate(taps, -before):
        products = apply(
            "multiply", joining.slice_along(signal, 0, slice(max(start, 0), start + length)), tap
        )
        margins = max(-start, 0), max(start + length - like.size, 0)
        first, last = (
            creation.constant(0, dense((width,), native(like.dtype), like.device)) for width in margins
        )
        total = apply(
            "add", joining.joined([first, products, last], 0, (0,)) if any(margins) else products, total
        )
    return total


def _unrolled(signal: Any, taps: Any, before: int, after: int) -> Any:
    return wrap(_padded_products([signal._node, *map(node_of, taps)], before, after))


def _folded(signal: Any, taps: Any, before: int, after: int) -> Any:
    def sums(part: Any, margins: tuple[int, int]) -> Any:
        windows = functools.partial(rearranging.sliding_window_view, window_shape=len(taps))
        if not any(margins):
            return reductions.sum(windows(part) * taps, 1, signal.dtype)
        is_inside = windows(joining.pad(creation.ones_like(part, bool), margins))
        terms = elementwise.where(is_inside, windows(joining.pad(part, margins)) * taps, signal.dtype.type(0))
        return reductions.sum(terms, 1, signal.dtype)

    overlap = len(taps) - 1
    pieces = [sums(signal[:overlap], (before, 0))] if before else []
    pieces.append(sums(signal, (0, 0)))
    pieces += [sums(signal[-overlap:], (0, after))] if after else []
    return joining.concat(pieces) if pieces[1:] else pieces[0]


def _correlation(signal: Any, taps: Any, mode: Any, step: int = 1) -> Any:
    """Of a vector with one that is no longer. A `step` of -1 reverses the result."""
    count = len(taps)
    if mode not in ("valid", "same", "full") or signal.ndim != 1 or taps.ndim != 1:
        return NotImplemented
    if not count:
        raise ValueError("neither vector of a convolution can be empty")
    dtype = native(np.result_type(signal.dtype, taps.dtype))
    if dtype.kind == "V" or (count > _MOST_FOLDED_TAPS and can_fall_back(signal, taps)):
        return NotImplemented
    margins = {"valid": (0, 0), "same": (count // 2, (count - 1) // 2), "full": (count - 1, count - 1)}[mode]
    signal, taps = (
        x.astype(dtype, copy=False).astype(reductions.working_dtype(dtype), copy=False)
        for x in (tensor_of(signal), taps)
    )
    total = (_unrolled if count <= _MOST_UNROLLED_TAPS else _folded)(signal, taps, *margins)
    return total.astype(dtype, copy=False) if step == 1 else wrap(converted(total[::-1]._node, dtype))


def _vectors(*operands: Any) -> list[Any]:
    return [x if x.ndim else x.reshape(1) for x in map(_elements, operands)]


@serves(work=Work.COMPUTES, is_slow=True)
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    signal, taps = sorted(_vectors(a, v), key=len, reverse=True)
    return _correlation(signal, taps[::-1], mode)


@serves(work=Work.COMPUTES, is_slow=True)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    first, second = _elements(a), _elements(v)
    if first.ndim != 1 or second.ndim != 1:
        return NotImplemented
    second = second.conj() if second.dtype.kind == "c" else second
    return (
        _correlation(first, second, mode)
        if len(first) >= len(second)
        else _correlation(second, first, mode, -1)
    )
