"""Searches, histograms and `nonzero`: the calls in which the engine gains with nothing to fuse.

Their arguments are often keys, which are NumPy's own arrays, so NumPy's dispatch would not bring them to us.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lazyexpr.api.core.numpy_calls import Function
from lazyexpr.api.protocols.numpy_ufuncs import FOLDS_AT
from lazyexpr.api.protocols.registry import Work
from lazyexpr.api.tensor import Tensor
from lazyexpr.numpy import _sizes
from lazyexpr.numpy._array import Array, present
from lazyexpr.numpy._calls import Call

_VALUES_FOR_A_BIN = 8

# From how many elements on, in units of the smallest lazy array. It is less, the slower NumPy is at it.
SIZES = {
    f"numpy.{name}": size
    for size, names in {
        1: ["searchsorted", "digitize", "interp", "histogram2d", "histogramdd"],
        4: ["histogram"],
        16: ["bincount", "compress", "extract", *(f"{ufunc.__name__}.at" for ufunc in FOLDS_AT)],
        32: ["nonzero", "flatnonzero", "argwhere", "where"],
    }.items()
    for name in names
}


def call(name: str, original: Function, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
    """NotImplemented if it is to go the usual way."""
    given = (*arguments, *options.values())
    if name == "numpy.where" and len(given) > 1:
        return NotImplemented
    sizes = [x.size if type(x) in (np.ndarray, Array) else 0 for x in given] or [0]
    if name == "numpy.searchsorted" and len(arguments) > 1:  # a long table is no reason
        work = sizes[1]
    elif name in ("numpy.digitize", "numpy.interp") and arguments:
        work = sizes[0]
    else:
        work = max(sizes) * (not name.endswith(".at") or max(sizes) >= _VALUES_FOR_A_BIN * sizes[0])
    is_worthwhile = work >= SIZES[name] * _sizes.SMALLEST_LAZY
    if not is_worthwhile and Array not in map(type, given):
        return NotImplemented
    found = Call(arguments, options)
    if found.has_tensors:
        return NotImplemented
    if not is_worthwhile:
        return found.in_numpy(name, original, Work.WRITES if _writes(name) else Work.COMPUTES)

    def ours(*arguments: Any, **options: Any) -> Any:
        result = original(*arguments, **options)
        return present(result) if type(result) is Tensor and not _writes(name) else result

    return found.run(name, ours, original, Work.ANYTHING)


def _writes(name: str) -> bool:
    """Or may, through `out`."""
    return name.endswith(".at") or name == "numpy.compress"
