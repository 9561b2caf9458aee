"""`x[key]` for a key that holds many integers, where NumPy pays dearly for each index."""

from __future__ import annotations

import contextlib
import math
from typing import Any

import numpy as np

from lazyexpr.api.core.handle import is_for_numpy
from lazyexpr.api.functions import indexing
from lazyexpr.api.functions.selections import is_basic
from lazyexpr.engine.evaluation import evaluate
from lazyexpr.expression import views
from lazyexpr.expression.layout import Layout, broadcast_shapes
from lazyexpr.numpy import _sizes
from lazyexpr.numpy._array import Array, present
from lazyexpr.numpy._calls import REFUSALS

_COST_OF_A_ROW = 8  # what NumPy pays to index a short row, in elements of a plain operation


def may_gather(key: Any) -> bool:
    """A quick test, which most keys in a loop fail."""
    combinations = 1
    for item in key if type(key) is tuple else (key,):
        if type(item) is Array:
            return True
        if type(item) is np.ndarray:
            combinations *= item.size
    return _are_many(combinations)


def _are_many(places: int) -> bool:
    return places * _COST_OF_A_ROW >= _sizes.SMALLEST_LAZY


def gathered(x: Array, items: tuple[Any, ...]) -> Any:
    """A result that fuses with later work, its indices copied and checked. None if it is left to NumPy."""
    with contextlib.suppress(*REFUSALS):
        if _is_worthwhile(x._picked_out()._node.layout, items):
            return _in_engine(x, items)
    return None


def _is_worthwhile(layout: Layout, items: tuple[Any, ...]) -> bool:
    arrays = [item for item in items if not is_basic(item)]
    if not all(map(_holds_positions, arrays)):
        return False
    places = math.prod(broadcast_shapes(*(array.shape for array in arrays)))
    row, _ = views.sliced(layout, tuple(item if is_basic(item) else 0 for item in items))
    if (size := places * row.size) >= _sizes.SMALLEST_ALONE:
        return True
    # With an index for each element, NumPy has gathered by the time that we have copied the indices.
    shares_indices = size > sum(array.size for array in arrays)
    return shares_indices and _are_many(places) and _sizes.may_be_worth_laziness(size)


def _holds_positions(item: Any) -> bool:
    """In C order, since NumPy would give its result any other order of theirs."""
    if type(item) is Array:
        return item.dtype.kind in "iu" and item.is_contiguous
    return type(item) is np.ndarray and item.dtype.kind in "iu" and (item.ndim < 2 or item.flags.c_contiguous)


def _in_engine(x: Array, items: tuple[Any, ...]) -> Any:
    source, key = x._as_tensor(), tuple(item._as_tensor() if type(item) is Array else item for item in items)
    evaluate([source._node])  # as an element may be wanted many times
    token = is_for_numpy.set(True)
    try:
        return present(indexing.getitem(source, key))
    finally:
        is_for_numpy.reset(token)
