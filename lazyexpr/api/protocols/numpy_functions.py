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
from lazyexpr.api.protocols import families  # noqa: F401  (they enter themselves)
from lazyexpr.api.protocols.registry import LAZY
from lazyexpr.engine.numbers import TracedNumber

_NAMESAKES: tuple[Function, ...] = (
    *(creation.astype, creation.copy, indexing.take, indexing.take_along_axis, products.dot),
    *(elementwise.clip, elementwise.imag, elementwise.real, elementwise.round),
    *(joining.concat, joining.diff, joining.pad, joining.stack),
    *(rearranging.repeat, rearranging.roll, rearranging.tile, rearranging.tril, rearranging.triu),
    *(reductions.all, reductions.any, reductions.argmax, reductions.argmin, reductions.count_nonzero),
    *(reductions.max, reductions.mean, reductions.min, reductions.prod, reductions.sum),
    *(reductions.std, reductions.var),
    *(function for name, function in vars(nan_reductions).items() if name.startswith("nan")),
    *(scans.cumprod, scans.cumsum, scans.cumulative_prod, scans.cumulative_sum),
    *(shapes.broadcast_arrays, shapes.broadcast_to, shapes.expand_dims, shapes.flip, shapes.matrix_transpose),
    *(shapes.moveaxis, shapes.permute_dims, shapes.ravel, shapes.reshape, shapes.squeeze, shapes.swapaxes),
)

LAZY |= {
    **{getattr(np, ours.__name__): ours for ours in _NAMESAKES},
    np.amax: reductions.max,
    np.amin: reductions.min,
    np.around: elementwise.round,
    np.lib.stride_tricks.sliding_window_view: rearranging.sliding_window_view,
}


def array_function(
    tensor: Handle,
    function: Function,
    types: Collection[type],
    arguments: Sequence[Any],
    options: Mapping[str, Any],
) -> Any:
    types = [kind for kind in types if not issubclass(kind, TracedNumber)]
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
