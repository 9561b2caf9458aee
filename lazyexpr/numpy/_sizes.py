"""Which arrays are worth being lazy. It depends on the program alone, never on a clock or a cache."""

import math
from collections import Counter

from lazyexpr.callers import Line, users_line
from lazyexpr.dtypes import DType, is_supported
from lazyexpr.expression.layout import Layout, Shape

SMALLEST_LAZY = 1 << 15  # elements; below this NumPy has finished before a statement has been built
SMALLEST_ALONE = 1 << 20  # from here on even one operation, with nothing to fuse, is worth a plan

_COST_OF_A_ROW = 32  # what NumPy pays to start reducing one, in elements
_NEW_SHAPES_FOR_A_LINE = 12  # each costs plans, so a loop that keeps making them is left to NumPy
_MOST_REMEMBERED = 4096

_shapes: set[Shape] = set()
_new_shapes: Counter[Line] = Counter()


def is_worth_laziness(shape: Shape, size: int, dtype: DType) -> bool:
    if size < SMALLEST_LAZY or dtype.kind == "V" or not is_supported(dtype):
        return False
    # A vector of these is a key: a mask, positions or labels. pandas knows a key by its class.
    if len(shape) == 1 and dtype.kind in "biu":
        return False
    return size >= SMALLEST_ALONE or shape in _shapes or _admit(shape)


def may_be_worth_laziness(size: int) -> bool:
    """For a result whose shape is not known until it has been built."""
    return size >= SMALLEST_ALONE or (
        size >= SMALLEST_LAZY and _new_shapes[users_line()] < _NEW_SHAPES_FOR_A_LINE
    )


def is_worth_compacting(chosen: int, size: int) -> bool:
    """Each new length costs us a plan. NumPy copies a selection run by run, so it is quick with few runs."""
    return min(chosen, size - chosen) >= SMALLEST_LAZY or chosen >= SMALLEST_ALONE


def has_many_rows(layout: Layout, axis: int) -> bool:
    """For a reduction along the axis. NumPy takes all the axes after that as one row."""
    if layout.ndim < 2 or not layout.size or not layout.c_contiguous:
        return False
    row = math.prod(layout.shape[axis % layout.ndim + 1 :] or layout.shape[-1:])
    return layout.size + layout.size // row * _COST_OF_A_ROW >= SMALLEST_ALONE


def _admit(shape: Shape) -> bool:
    line = users_line()
    if _new_shapes[line] >= _NEW_SHAPES_FOR_A_LINE:
        return False
    if len(_shapes) >= _MOST_REMEMBERED:
        forget_shapes()
    _new_shapes[line] += 1
    _shapes.add(shape)
    return True


def forget_shapes() -> None:
    _shapes.clear()
    _new_shapes.clear()
