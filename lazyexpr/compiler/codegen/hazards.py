"""Noticing where a regrouped scan may have overflowed or underflowed, so that it can be redone in order."""

import functools
import math
import operator
from collections.abc import Sequence

from lazyexpr.compiler.codegen.items import Item, each, registers
from lazyexpr.compiler.ir import kernel as ir
from lazyexpr.compiler.maths.primitives import layout
from lazyexpr.compiler.ssa import Value, select


def is_tiny(item: Item) -> Value:
    """Whether every part is subnormal or zero."""
    return functools.reduce(operator.and_, (abs(p) < layout(p).smallest_normal for p in registers(item)))


def is_finite(item: Item) -> Value:
    return functools.reduce(operator.and_, (abs(part) < math.inf for part in registers(item)))


def is_lost(item: Item) -> Value:
    """Whether every part is NaN, which no order can change."""
    return functools.reduce(operator.and_, (part.is_nan() for part in registers(item)))


def size(number: Item) -> Value:
    """That of its larger part."""
    return functools.reduce(Value.max, map(abs, registers(number)))


def ceiling(total: Item, floor: Item) -> Item:
    """As large as any part of a product, given the product of those of its factors that are below one."""
    least = size(floor)
    least = least.max(layout(least).smallest_normal)
    return each(lambda part: part / least * 2, total)  # a complex number may turn, and so grow in one part


def doubtful(monoid: ir.Monoid, before: Item, partials: Sequence[Item], result: Item) -> Value:
    """The lanes where regrouping into `partials` may have left the range that left-to-right order keeps."""
    start, doubt = before[-1:], ~is_finite(result[-1:])
    either = functools.partial(functools.reduce, operator.or_)
    if monoid.hazard is ir.Hazard.RANGE:
        vanished = either(map(is_tiny, (*partials, result)))
        doubt |= vanished & either(part.ne(0) for part in registers(start))
    return select(is_lost(start), False, doubt)


def keeps_in_range(before: Item, total: Item, growth: Value) -> Value:
    """Whether `before` can take in some factors in any grouping, and meet only normal numbers.

    `total` is their product, and `growth` is at least the product of those above one.
    """
    start, least = size(before), layout(growth).smallest_normal
    return (start * growth * 2 < math.inf) & (start.min(1) * size(total) >= growth * least)


def is_settled(before: Item, after: Item) -> Value:
    """Whether a product was NaN already, or has stayed zero or infinite, as it then does in any order."""
    start = list(registers(before))
    stays = functools.reduce(operator.and_, (part.eq(0) for part in start)) & is_finite(after)
    if len(start) == 1:  # a complex infinity soon turns into NaN
        stays |= abs(start[0]).eq(math.inf) & ~is_lost(after)
    return stays | is_lost(before)
