"""The adjoints of reductions and scans.

A scan is y[i] = combine(y[i-1], x[i]), so what reaches each y[i] is a linear recurrence that runs
backwards, with the slopes of `combine` for coefficients. That one rule serves running products, which
it handles without dividing, extrema, users' own operators, and linear recurrences themselves.
"""

import math
from collections.abc import Sequence

import numpy as np

from lazyexpr.api.core import callbacks
from lazyexpr.api.core.handle import result, wrap
from lazyexpr.api.core.maps import mapped
from lazyexpr.api.core.operands import tensor_of
from lazyexpr.api.functions import monoids, shapes
from lazyexpr.api.functions.combining import linear_recurrence
from lazyexpr.api.functions.creation import constant
from lazyexpr.api.functions.elementwise import FUNCTIONS, where
from lazyexpr.api.functions.gathers import positions_along
from lazyexpr.api.functions.joining import pad
from lazyexpr.api.functions.scans import cumprod, cumsum, scanned
from lazyexpr.api.tensor import Tensor
from lazyexpr.compiler.ir.scalars import Constant, Monoid
from lazyexpr.dtypes import I32, I64, real_part
from lazyexpr.expression.observers import no_derivative
from lazyexpr.expression.operations import Reduce, Scan
from lazyexpr.transforms.autodiff.code import pulled_back
from lazyexpr.transforms.autodiff.steps import Step

Gradients = Sequence[Tensor | None]

_LOG_BITS = 24  # after the point


def builtin_name(monoid: Monoid) -> str | None:
    """The name of a built-in monoid. A user's may have any name."""
    name = monoid.name
    is_builtin = name in ("sum", "prod", "max", "min") and len(monoid.dtypes) == 1
    return name if is_builtin and monoid.combine == monoids.builtin(name, monoid.dtypes[0]).combine else None


def of_reduction(op: Reduce, step: Step, g: Tensor) -> Gradients:
    name, shape, axes = builtin_name(op.monoid), step.operands[0].shape, op.axes
    g = g.reshape([1 if axis in axes else extent for axis, extent in enumerate(shape)])
    if name == "sum":
        return [shapes.broadcast_to(g, shape)]
    x = step.value(0)
    if name == "prod":
        return [g * _product_of_the_others(x, axes) if axes else g]
    if name:
        # Found afresh: if x is a sum that was not kept, it need not come out in the same bits again.
        is_chosen = (x == getattr(x, name)(axes, keepdims=True)) | FUNCTIONS["isnan"](x)
        return [where(is_chosen, g / is_chosen.sum(axes, keepdims=True).astype(g.dtype), 0)]

    # Any other reduction is the last element of a scan.
    last = range(-len(axes), 0)
    moved = shapes.moveaxis(x, axes, last).shape
    rows, count = moved[: len(shape) - len(axes)], math.prod(shape[axis] for axis in axes)
    xs = [shapes.moveaxis(step.value(k), axes, last).reshape(*rows, count) for k in range(len(step.parents))]
    g = _padded(g.reshape(*rows, 1), count - 1, 0)
    gradients = _of_inclusive_scan(op.monoid, op.component, xs, g)
    return [None if each is None else shapes.moveaxis(each.reshape(moved), last, axes) for each in gradients]


def _product_of_the_others(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """What precedes each element times what follows it, though either alone may be out of range.

    Powers of two are taken out of the factors so that every running product stays near one. They are found
    in fixed point, where sums are exact and no gradient passes.
    """
    logs = FUNCTIONS["log2"](abs(x))
    logs = (where(FUNCTIONS["isfinite"](logs), logs, 0) * 2.0**_LOG_BITS).astype(I64)
    running = cumsum(logs, axes)
    powers = (running >> _LOG_BITS) - (running - logs >> _LOG_BITS)
    factors = _scaled(x, -powers)
    others = cumprod(factors, axes, exclusive=True) * cumprod(factors, axes, exclusive=True, reverse=True)
    return _scaled(others, (logs.sum(axes, keepdims=True) >> _LOG_BITS) - powers)


def _scaled(x: Tensor, power: Tensor) -> Tensor:
    """`x * 2**power`, in two steps that are each a normal number."""
    real = real_part(x.dtype)
    limit = -2 * np.finfo(real).minexp
    power = power.clip(-limit, limit).astype(I32)
    half = FUNCTIONS["exp2"]((power >> 1).astype(real))
    return x * half * (half * (1 + (power & 1)).astype(real))


def of_scan(op: Scan, step: Step, g: Tensor) -> Gradients:
    if builtin_name(op.monoid) == "sum":
        return [cumsum(g, op.axis, exclusive=op.exclusive, reverse=not op.reverse)]
    direction = np.s_[..., :: -1 if op.reverse else 1]
    g, *xs = (x.swapaxes(op.axis, -1)[direction] for x in (g, *map(step.value, range(len(step.parents)))))
    gradients = _of_inclusive_scan(op.monoid, op.component, xs, _following(g) if op.exclusive else g)
    return [None if each is None else each[direction].swapaxes(op.axis, -1) for each in gradients]


def _padded(x: Tensor, before: int, after: int) -> Tensor:
    return pad(x, [(0, 0)] * (x.ndim - 1) + [(before, after)])


def _following(x: Tensor) -> Tensor:
    return _padded(x[..., 1:], 0, 1)


def _of_inclusive_scan(monoid: Monoid, component: int, xs: Sequence[Tensor], g: Tensor) -> Gradients:
    """Forwards along the last axis."""
    count, nodes, axis = len(xs), [x._node for x in xs], g.ndim - 1
    earlier = [wrap(scanned(monoid, nodes, axis, True, False, False, k)) for k in range(count)]
    one = wrap(constant(1, g._node.layout.with_axes((), ())))
    slopes: Gradients
    if (name := builtin_name(monoid)) in ("max", "min"):
        (x,), (best,) = xs, earlier
        is_new = (x > best if name == "max" else x < best) | (
            wrap(positions_along(nodes[0].layout, axis)) == 0
        )
        is_new |= FUNCTIONS["isnan"](x) & ~FUNCTIONS["isnan"](best)
        slopes = [where(is_new, 0, one), where(is_new, one, 0)]
    else:
        slopes = _slopes(monoid, component, [*earlier, *xs], one)
    if any(slopes[k] is not None for k in range(count) if k != component):
        raise no_derivative(f"the scan or reduction {monoid.name}, whose components feed each other")
    if (carry := slopes[component]) is not None:
        factors = _following(shapes.broadcast_to(carry, g.shape))
        g = linear_recurrence(factors, g, reverse=True)
    return [None if slope is None else g * slope for slope in slopes[count:]]


def _slopes(monoid: Monoid, component: int, operands: Sequence[Tensor], one: Tensor) -> Gradients:
    """The partial derivatives of one of `combine`'s results, by a backward pass over its body."""
    values = dict(enumerate(operands))
    for line in monoid.combine:
        if isinstance(line, Constant):
            values[line.name] = tensor_of(np.frombuffer(line.value, line.dtype)[0])
        elif line.operator.name == "cast":
            values[line.name] = values[line.operands[0]].astype(line.dtype)
        else:
            values[line.name] = result(mapped(line.operator, *(values[name] for name in line.operands)))
        if line.name in monoid.stops_gradient:
            callbacks.stop_gradient(values[line.name]._node)
    steps = [line for line in monoid.combine if not isinstance(line, Constant)]
    varying, wanted = values.keys() - monoid.stops_gradient, monoid.results[component]
    seeds = [(wanted, one)] if wanted in varying else []
    found = pulled_back(f"the scan or reduction {monoid.name}", steps, values, seeds, varying)
    return [found.get(name) for name in range(len(operands))]
