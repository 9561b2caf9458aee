"""Scans and reductions with the user's own associative operator, and two that are built that way."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from lazyexpr.api.core.arguments import Axes, as_axes
from lazyexpr.api.core.assignment import deliver
from lazyexpr.api.core.handle import result, wrap
from lazyexpr.api.core.operands import number_node, tensor_of
from lazyexpr.api.functions import shapes
from lazyexpr.api.functions.combine_tracing import Combine, traced
from lazyexpr.api.functions.creation import astype, constant
from lazyexpr.api.functions.elementwise import where
from lazyexpr.api.functions.from_table import exp, isinf, log1p, logaddexp, maximum
from lazyexpr.api.functions.reductions import reduced, working_dtype
from lazyexpr.api.functions.scans import as_one_axis, cummax, scanned
from lazyexpr.compiler.ir.scalars import Hazard, Monoid
from lazyexpr.dtypes import F64, DType, native, real_part, supported
from lazyexpr.engine.numbers import WEAK
from lazyexpr.expression.layout import broadcast_shapes, common_device, dense
from lazyexpr.expression.operations import SCALAR

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor

_MOST_OPERANDS = 32  # LLVM's time grows with the square of their number
_ENOUGH_ROWS = 8  # to give each lane one of its own


def _aligned(operands: Sequence[Tensor], dtypes: Sequence[DType]) -> list[Tensor]:
    """The operands with one shape, on one device, and in the given dtypes."""
    shape = broadcast_shapes(*(x.shape for x in operands))
    device = common_device(x._node.layout for x in operands)
    aligned = []
    for x, dtype in zip(operands, dtypes, strict=True):
        if x._node.op is SCALAR:
            x = wrap(constant(x, dense((), dtype, device)))
        elif native(x.dtype) != dtype:
            x = x.astype(dtype)
        aligned.append(x if x.shape == shape else shapes.broadcast_to(x, shape))
    return aligned


def _prepared(
    combine: Combine, xs: Any, identity: Any, dtype: Any, commutes: bool
) -> tuple[Monoid, list[Tensor]]:
    is_tuple = isinstance(xs, tuple)
    operands = [tensor_of(x) for x in (xs if is_tuple else [xs])]
    if len(operands) > _MOST_OPERANDS:
        raise ValueError(f"a scan or reduction takes at most {_MOST_OPERANDS} operands, not {len(operands)}")
    if is_tuple and not (xs and isinstance(identity, tuple) and len(identity) == len(xs)):
        raise TypeError(f"the identity must be a tuple with a value for each of the {len(xs)} operands")
    wanted = dtype if is_tuple and isinstance(dtype, tuple) else [dtype] * len(operands)
    if len(wanted) != len(operands):
        raise TypeError(f"{len(wanted)} dtypes were given for {len(operands)} operands")
    dtypes = [
        native(x.dtype if each is None else supported(each)) for x, each in zip(operands, wanted, strict=True)
    ]
    monoid = traced(combine, dtypes, identity if is_tuple else [identity], is_tuple, commutes)
    return monoid, _aligned(operands, dtypes)


def _running(monoid: Monoid, operands: list[Tensor], axis: Axes | None, *options: bool) -> list[Tensor]:
    """Every component of a scan. The options are `exclusive`, `reverse` and `ordered`."""
    flat = [as_one_axis(x, axis) for x in operands]
    inputs, (_, along, restore) = [x._node for x, _, _ in flat], flat[0]
    exclusive, reverse, ordered = map(bool, options)
    parts = [wrap(scanned(monoid, inputs, along, exclusive, reverse, ordered, k)) for k in range(len(inputs))]
    return parts if restore is None else [restore(part) for part in parts]


def _delivered(parts: list[Tensor], is_tuple: bool, out: Any, name: str) -> Any:
    if out is None:
        return tuple(parts) if is_tuple else parts[0]
    if is_tuple and not (isinstance(out, tuple) and len(out) == len(parts)):
        raise TypeError(f"out must be a tuple of {len(parts)} arrays")
    for part, destination in zip(parts, out if is_tuple else [out], strict=True):
        deliver(part._node, destination, name, broadcasts=False)
    return out


def scan(
    combine: Combine,
    xs: Any,
    identity: Any,
    axis: Axes | None = None,
    *,
    dtype: DTypeLike | tuple[DTypeLike | None, ...] | None = None,
    out: Any = None,
    exclusive: bool = False,
    reverse: bool = False,
    ordered: bool = False,
    commutes: bool = False,
) -> Any:
    """The running fold of `xs`, one tensor or a tuple of them, under an associative operator.

    `combine(left, right)` is called once, on placeholders, and traced into the kernel. `left` stands
    for what the scan met first, also with `reverse`. Combining with `identity` must change nothing.
    `commutes` promises that the order of the two makes no difference, which is faster on long rows.
    The other options are those of `cumsum`.
    """
    monoid, operands = _prepared(combine, xs, identity, dtype, bool(commutes))
    parts = _running(monoid, operands, axis, exclusive, reverse, ordered)
    return _delivered(parts, isinstance(xs, tuple), out, "scan")


def reduce(
    combine: Combine,
    xs: Any,
    identity: Any,
    axis: Axes | None = None,
    *,
    dtype: DTypeLike | tuple[DTypeLike | None, ...] | None = None,
    out: Any = None,
    keepdims: bool = False,
    reverse: bool = False,
    ordered: bool = False,
    commutes: bool = False,
) -> Any:
    """The fold of `xs` over the given axes, in C order; over all by default. The arguments are `scan`'s."""
    monoid, operands = _prepared(combine, xs, identity, dtype, bool(commutes))
    axes = as_axes(axis, operands[0].ndim)
    if reverse:
        operands = [shapes.flip(x, axes) for x in operands]
    if ordered and axes and operands[0].size:  # only a scan can keep strict order, and its end is the fold
        last = slice(-1, None) if keepdims else -1
        key = tuple(last if each in axes else slice(None) for each in range(operands[0].ndim))
        parts = [part[key] for part in _running(monoid, operands, axes, False, False, True)]
    else:
        inputs = [x._node for x in operands]
        parts = [result(reduced(monoid, inputs, axes, keepdims, k)) for k in range(len(inputs))]
    return _delivered(parts, isinstance(xs, tuple), out, "reduce")


def _compose(first: tuple[Tensor, ...], second: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """Of functions `y -> slope * y + b`, each given by its slope, any scale, and b."""
    return first[0] * second[0], *first[1:-1], second[0] * first[-1] + second[-1]


def _compose_scaled(first: tuple[Tensor, ...], second: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """When that is not enough, and the composition then: of `y -> slope * y * scale * scale + b`.

    A product of slopes that would underflow may still matter, to a large `y` or after large slopes, so it
    moves into the scale, a power of two. By the time that the scale underflows, no `y` would have survived.
    """
    (slope, scale, b), (next_slope, next_scale, next_b) = first, second
    tiny, product = float(np.finfo(slope.dtype).tiny), slope * next_slope
    size = maximum(abs(product.real), abs(product.imag)) if slope.dtype.kind == "c" else abs(product)
    underflows = (size < tiny) & (slope != 0) & (next_slope != 0)
    up, down = (where(underflows, scale.dtype.type(tiny**power), 1) for power in (-0.5, 0.5))
    return (
        underflows | (next_scale < 1),
        (slope * up) * (next_slope * up),
        scale * next_scale * down,
        next_slope * b * next_scale * next_scale + next_b,
    )


@functools.cache
def _affine_maps(dtype: DType, ordered: bool) -> Monoid:
    is_float = dtype.kind in "fc"
    if is_float and not ordered:
        dtypes = [dtype, real_part(dtype), dtype]
        monoid = traced(_compose, dtypes, [1, 1, 0], is_tuple=True, commutes=False, patch=_compose_scaled)
    else:
        monoid = traced(_compose, [dtype, dtype], [1, 0], is_tuple=True, commutes=False)
    hazard = Hazard.OVERFLOW if is_float else Hazard.NONE
    return dataclasses.replace(monoid, name="linear_recurrence", hazard=hazard)


def linear_recurrence(
    a: Any,
    b: Any,
    axis: Axes | None = -1,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    ordered: bool = False,
) -> Tensor:
    """`y[i] = a[i] * y[i - 1] + b[i]` along `axis`, starting from zero. `a` and `b` broadcast together.

    With `reverse` it is `y[i] = a[i] * y[i + 1] + b[i]`. The other options are those of `cumsum`.
    """
    given: list[Any] = [x if x.__class__ in WEAK else tensor_of(x) for x in (a, b)]
    dtype = native(np.result_type(*(x.__class__() if x.__class__ in WEAK else x.dtype for x in given)))
    operands = [result(number_node(x, dtype)) if x.__class__ in WEAK else x for x in given]
    working = dtype if ordered else working_dtype(dtype)
    monoid = _affine_maps(working, bool(ordered))
    operands[1:1] = [result(number_node(1, scale)) for scale in monoid.dtypes[1:-1]]
    *_, y = _running(monoid, _aligned(operands, monoid.dtypes), axis, exclusive, reverse, ordered)
    return astype(y, dtype, copy=False)


@functools.cache
def _log_sums(dtype: DType) -> Monoid:
    monoid = traced(logaddexp, [dtype], [-math.inf], is_tuple=False, commutes=True)
    return dataclasses.replace(monoid, name="logaddexp")


def _log_sums_of_few_rows(x: Tensor, axis: int, exclusive: bool, reverse: bool) -> Tensor:
    """Lanes along a row combine each element several times, which is dear with `logaddexp`.

    So the largest term is kept apart from the sum of the others relative to it, for one exp and one log.
    """
    largest = cummax(x, axis, exclusive=True, reverse=reverse)
    rises = x > largest
    ratio = exp(where(isinf(x) & (x == largest), 0, where(rises, largest - x, x - largest)))
    others = linear_recurrence(where(rises, ratio, 1), ratio, axis, exclusive=exclusive, reverse=reverse)
    total: Tensor = (largest if exclusive else where(rises, x, largest)) + log1p(others)
    return total


def logcumsumexp(
    x: Any,
    /,
    axis: Axes | None = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    ordered: bool = False,
) -> Tensor:
    """`log(cumsum(exp(x)))` without overflow or underflow on the way. The options are those of `cumsum`."""
    x = tensor_of(x)
    if x.dtype.kind == "c":
        raise TypeError("logcumsumexp is not defined for complex numbers")
    dtype = F64 if x.dtype.kind in "biu" else native(x.dtype)
    x, axis, restore = as_one_axis(astype(x, dtype if ordered else working_dtype(dtype), copy=False), axis)
    if ordered or x.size >= _ENOUGH_ROWS * x.shape[axis]:
        (y,) = _running(_log_sums(native(x.dtype)), [x], axis, exclusive, reverse, ordered)
    else:
        y = _log_sums_of_few_rows(x, axis, exclusive, reverse)
    y = astype(y, dtype, copy=False)
    return y if restore is None else restore(y)
