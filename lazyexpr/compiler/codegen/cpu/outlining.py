"""Long operators as functions one register wide, so that a quick build compiles each only once."""

import functools
import itertools
from collections.abc import Callable, Sequence

from lazyexpr.compiler.codegen.items import Item, registers
from lazyexpr.compiler.maths.elements import Element, from_parts, parts
from lazyexpr.compiler.operators import Operator, apply
from lazyexpr.compiler.ssa import Value
from lazyexpr.dtypes import DType

LONG_OPERATOR = 8  # in the units of Operator.cost


def call(operator: Operator, operands: Item, dtypes: Sequence[DType], dtype: DType, nbytes: int) -> Element:
    """As `apply`, for registers of `nbytes`."""
    width = max(value.lanes for value in registers(operands))
    values = [value.spread(width) for value in registers(operands)]
    step = min(width, nbytes // max(value.dtype.itemsize for value in values))
    body = _body(operator, tuple(len(parts(operand)) for operand in operands), tuple(dtypes), dtype)
    pieces = [
        values[0].builder.outline(body, *(value.shuffle(range(first, first + step)) for value in values))
        for first in range(0, width, step)
    ]
    return from_parts(*map(_concatenated, zip(*pieces, strict=True)))


@functools.lru_cache(maxsize=256)  # a module knows its functions by their bodies
def _body(
    operator: Operator, counts: tuple[int, ...], dtypes: tuple[DType, ...], dtype: DType
) -> Callable[..., Sequence[Value]]:
    def outlined(*values: Value) -> Sequence[Value]:
        rest = iter(values)
        operands = [from_parts(*itertools.islice(rest, count)) for count in counts]
        return parts(apply(operator, operands, dtypes, dtype))

    return outlined


def _concatenated(pieces: Sequence[Value]) -> Value:
    if len(pieces) == 1:
        return pieces[0]
    low, high = _concatenated(pieces[: len(pieces) // 2]), _concatenated(pieces[len(pieces) // 2 :])
    return low.shuffle(range(2 * low.lanes), high)
