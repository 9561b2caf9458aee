"""NumPy's functions on tensors: which of them we have, and the protocol by which NumPy asks."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from lazyexpr.api.core.handle import Handle
from lazyexpr.api.core.numpy_calls import Function, in_numpy, ours_or_numpy
from lazyexpr.api.functions import (
    creation,
    elementwise,
    indexing,
    joining,
    nan_reductions,
    products,
    rearranging,
    reductions,
    scans,
    shapes,
)
from lazyexpr.api.protocols.numpy_compositions import COMPOSITIONS

_SAME_NAMES = {
    creation: "astype copy",
    elementwise: "clip imag real round where",
    indexing: "take take_along_axis",
    joining: "concatenate diff pad stack",
    nan_reductions: "nancumprod nancumsum nanmax nanmean nanmin nanprod nanstd nansum nanvar",
    products: "dot",
    rearranging: "repeat roll tile tril triu",
    reductions: "all any argmax argmin count_nonzero max mean min prod std sum var",
    scans: "cumprod cumsum cumulative_prod cumulative_sum",
    shapes: "broadcast_to expand_dims flip matrix_transpose moveaxis ravel reshape "
    "broadcast_arrays squeeze swapaxes transpose",
}

# Ours for each of NumPy's. They take their parameters in the same order, as far as they go.
LAZY: dict[Function, Function] = {
    **{
        getattr(np, name): getattr(home, name)
        for home, names in _SAME_NAMES.items()
        for name in names.split()
    },
    np.amax: reductions.max,
    np.amin: reductions.min,
    np.around: elementwise.round,
    np.lib.stride_tricks.sliding_window_view: rearranging.sliding_window_view,
    **COMPOSITIONS,
}


def array_function(
    tensor: Handle,
    function: Function,
    types: Collection[type],
    arguments: Sequence[Any],
    options: Mapping[str, Any],
) -> Any:
    if not all(issubclass(kind, Handle | np.ndarray) for kind in types):
        return NotImplemented
    name = f"{function.__module__}.{function.__name__}"
    if function in LAZY and all(
        issubclass(kind, Handle) or kind in (np.ndarray, np.memmap) for kind in types
    ):
        return ours_or_numpy(name, LAZY[function], _undispatched(function), arguments, options)
    return in_numpy(name, _undispatched(function), arguments, options)


def _undispatched(function: Any) -> Any:
    """A tensor in a container that we do not look into would otherwise bring the call back here."""
    return getattr(function, "_implementation", function)
