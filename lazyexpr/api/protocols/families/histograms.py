"""NumPy's histograms. A map finds each value's bin, and `binning` does the rest.

Edges are worked out by NumPy where their ends are at hand, and otherwise by the same lines on tensors.
"""

import builtins
import math
import operator
import warnings
from typing import Any, NamedTuple

import numpy as np

from lazyexpr.api.core.handle import Handle, is_within_reach, peek, wrap
from lazyexpr.api.core.operands import node_of, tensor_of
from lazyexpr.api.functions import creation, reductions, shapes
from lazyexpr.api.functions.binning import binned
from lazyexpr.api.functions.elementwise import where
from lazyexpr.api.functions.searching import at_hand, searchsorted, together, unless
from lazyexpr.api.protocols.registry import Work, serves
from lazyexpr.dtypes import F64, I32, I64, U64, DType, is_bfloat16, native
from lazyexpr.engine.evaluation import evaluate

_WIDEST = {"f": F64, "V": F64, "c": np.dtype(complex)}


class _Bins(NamedTuple):
    edges: Any
    index: Any  # of each value's bin, if it is inside the range
    is_inside: Any

    @property
    def count(self) -> int:  # type: ignore[override]
        return max(int(self.edges.size) - 1, 0)


def _totals(positions: Any, weights: Any, count: int) -> Any:
    values = node_of(np.int64(1) if weights is None else weights)
    return wrap(binned("sum", values, positions._node, count))


@serves(work=Work.REDUCES, is_slow=True)
def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    x, weights = (tensor_of(x), None) if weights is None else together(x, weights)
    if x.dtype.kind not in "biu" or (weights is not None and weights.dtype.kind == "c"):
        raise TypeError("bincount takes integers, and real weights")
    if x.ndim != 1:
        raise ValueError(f"bincount takes an array of one dimension, not {x.ndim}")
    if operator.index(minlength) < 0:
        raise ValueError("'minlength' must not be negative")
    if not x.size:
        return creation.zeros(minlength, I64, device=x.device)
    if weights is not None and weights.shape != x.shape:
        raise ValueError("The weights and list don't have the same length.")
    largest = int(peek(reductions.max(x.astype(U64))))
    if largest >> 63:
        raise ValueError("'list' argument must have no negative elements")
    weights = weights if weights is None else weights.astype(F64, copy=False)
    return _totals(x, weights, max(largest + 1, operator.index(minlength)))


def _ends(x: Any, range: Any) -> tuple[Any, Any]:
    """The first edge and the last. Python's numbers stay so, as they adapt to the dtype of `x`."""
    if range is None and x.size:
        range = reductions.min(x), reductions.max(x)
        if is_within_reach(x._node):
            evaluate([end._node for end in range])
    first, last = (0, 1) if range is None else map(at_hand, range)
    if is_lazy := any(isinstance(end, Handle) for end in (first, last)):
        dtype = np.result_type(first, last, 0.0)
        first, last = (creation.asarray(end, dtype, device=x.device) for end in (first, last))
    first = unless(first > last, "max must be larger than min in range parameter.", first)
    first = unless(~(np.isfinite(first) & np.isfinite(last)), "the range of the bins is not finite", first)
    if is_lazy:
        return where(first == last, first - 0.5, first), where(first == last, last + 0.5, last)
    return (first - 0.5, last + 0.5) if first == last else (first, last)


def _even_bins(x: Any, first: Any, last: Any, count: int, dtype: DType | None = None) -> _Bins:
    """The edges of `linspace`, in `dtype`. Arithmetic guesses a bin, and the edges beside it decide."""
    working = np.result_type(first, last, 0.0)
    is_lazy = isinstance(first, Handle)
    start, stop = (first, last) if is_lazy else (working.type(first), working.type(last))
    step = (stop - start) / count

    def edge(number: Any) -> Any:
        return (number.astype(working) * step + start).astype(dtype or working)

    numbers = creation.arange(count + 1, device=x.device) if is_lazy else np.arange(count + 1)
    edges = np.where(numbers == count, stop.astype(dtype or working), edge(numbers))
    is_inside = (x >= first) & (x <= last) if dtype else (x >= start) & (x <= stop)
    x = x.astype(dtype or x.dtype, copy=False)
    guess = ((x.astype(F64, copy=False) - start) / step).astype(I32 if count < 1 << 30 else I64)
    guess = guess.clip(0, count - 1)
    return _Bins(edges, guess - (x < edge(guess)) + ((x >= edge(guess + 1)) & (guess < count - 1)), is_inside)


def _given_bins(x: Any, bins: Any) -> _Bins:
    known = at_hand(bins) if isinstance(bins, Handle) else np.asarray(bins)
    if known.ndim != 1:
        raise ValueError("`bins` must be 1d, when an array")
    bins = unless(known[:-1] > known[1:], "`bins` must increase monotonically, when an array", bins)
    x, edges = together(x, bins)
    if edges.size < 2:
        return _Bins(edges, creation.zeros_like(x, I64), False)
    return _Bins(edges, searchsorted(edges[1:-1], x, "right"), (x >= edges[0]) & (x <= edges[-1]))


def _bin_count(bins: Any) -> int:
    if (count := operator.index(bins)) < 1:
        raise ValueError("`bins` must be positive, when an integer")
    return count


def _is_sequence(bins: Any) -> bool:
    return hasattr(bins, "__len__") and getattr(bins, "ndim", None) != 0


def _is_real(x: Any) -> bool:
    return x.dtype.kind != "c" and not is_bfloat16(x.dtype)


@serves(work=Work.REDUCES, is_slow=True)
def histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    if isinstance(bins, str):
        return NotImplemented
    x, weights = (together(a, bins)[0], None) if weights is None else together(a, weights, bins)[:2]
    if not _is_real(x):
        return NotImplemented
    if x.dtype.kind == "b":
        warnings.warn("Converting input from bool to uint8 for compatibility.", RuntimeWarning, stacklevel=2)
        x = x.astype(np.uint8)
    if weights is not None and weights.shape != x.shape:
        raise ValueError("weights should have the same shape as a.")
    if np.ndim(bins):
        found = _given_bins(x, bins)
        edges, is_crowded, message = found.edges, False, ""
    else:
        count, (first, last) = _bin_count(bins), _ends(x, range)
        dtype = np.result_type(first, last, x)
        found = _even_bins(x, first, last, count, dtype if dtype.kind == "f" else F64)
        message = f"Too many bins for data range. Cannot create {count} finite-sized bins."
        is_crowded = found.edges[:-1] >= found.edges[1:]
        edges = together(x, unless(is_crowded, message, found.edges))[1]
    positions = where(found.is_inside, found.index, -1)
    if weights is None:
        totals = _totals(positions, None, found.count)
    else:
        wide = weights.astype(_WIDEST.get(weights.dtype.kind, native(weights.dtype)), copy=False)
        totals = _totals(positions, wide, found.count).astype(weights.dtype, copy=False)
    totals = unless(is_crowded, message, totals)
    return totals / np.diff(edges).astype(F64) / totals.sum() if density else totals, edges


@serves(work=Work.REDUCES, is_slow=True)
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    if getattr(sample, "ndim", None) == 2:
        columns = list(shapes.unstack(tensor_of(sample), axis=1))
    else:
        columns = together(*([sample] if isinstance(sample, Handle | np.ndarray) else sample))
    if not columns or not all(map(_is_real, columns)) or {x.shape for x in columns} != {(columns[0].size,)}:
        return NotImplemented
    common = np.result_type(*columns)
    each_bins = bins if _is_sequence(bins) else [bins] * len(columns)
    ranges = [None] * len(columns) if range is None else range
    if len(each_bins) != len(columns) or len(ranges) != len(columns):
        raise ValueError("bins and range must have one entry for each dimension of the sample")
    if weights is not None:
        weights = together(columns[0], weights)[1]
        if weights.dtype.kind == "c" or weights.shape != columns[0].shape or common.kind == "b":
            return NotImplemented
        weights = weights.astype(F64, copy=False)
    axes = [
        _axis(x.astype(common, copy=False), *rest)
        for x, *rest in zip(columns, each_bins, ranges, strict=True)
    ]
    shape, edges = [axis.count for axis in axes], together(columns[0], *(axis.edges for axis in axes))[1:]
    positions, is_inside = axes[0].index.astype(I64), axes[0].is_inside
    for axis in axes[1:]:
        positions, is_inside = positions * axis.count + axis.index, is_inside & axis.is_inside
    totals = _totals(where(is_inside, positions, -1), weights, math.prod(shape)).reshape(shape).astype(F64)
    if not density:
        return totals, edges
    densities = totals
    for number in builtins.range(len(shape)):
        densities = densities / np.diff(edges[number])[(..., *[None] * (len(shape) - 1 - number))]
    return densities / totals.sum(), edges


def _axis(x: Any, bins: Any, range: Any) -> _Bins:
    """Here even edges may coincide, and only a search copes with that."""
    if np.ndim(bins):
        return _given_bins(x, bins)
    found = _even_bins(x, *_ends(x, range), _bin_count(bins))
    if isinstance(found.edges, Handle) or np.any(found.edges[:-1] >= found.edges[1:]):
        return _given_bins(x, found.edges)
    return found


@serves(work=Work.REDUCES, is_slow=True)
def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    if len(x) != len(y):
        raise ValueError("x and y must have the same length.")
    if _is_sequence(bins) and len(bins) not in (1, 2):
        bins = [bins, bins]
    answer = histogramdd([x, y], bins, range, density, weights)
    return answer if answer is NotImplemented else (answer[0], *answer[1])
