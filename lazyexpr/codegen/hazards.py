"""Noticing where a regrouped scan may have overflowed or underflowed, so that it can be redone in order."""

import functools
import math
import operator
from collections.abc import Sequence

import numpy as np

from lazyexpr.codegen.items import Item, registers
from lazyexpr.ir import kernel as ir
from lazyexpr.maths.elements import parts
from lazyexpr.ssa import Value, select


def is_tiny(item: Item) -> Value:
    """Whether every part is subnormal or zero."""
    return functools.reduce(operator.and_, (abs(p) < float(np.finfo(p.dtype).tiny) for p in registers(item)))


def doubtful(monoid: ir.Monoid, before: Item, partials: Sequence[Item], result: Item) -> Value:
    """The lanes where regrouping into `partials` may have left the range that left-to-right order keeps."""
    start, end = before[-1], result[-1]
    either = functools.partial(functools.reduce, operator.or_)
    doubt = either(~(abs(part) < math.inf) for part in parts(end))
    if monoid.hazard is ir.Hazard.RANGE:
        vanished = either(map(is_tiny, (*partials, result)))
        doubt |= vanished & either(part.ne(0) for part in parts(start))
    is_lost = functools.reduce(operator.and_, (part.is_nan() for part in parts(start)))
    return select(is_lost, False, doubt)
