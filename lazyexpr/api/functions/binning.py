"""The one construct behind histograms, `bincount` and `ufunc.at`."""

from lazyexpr.api.core.handle import CAST, view_node
from lazyexpr.api.core.maps import apply
from lazyexpr.api.core.operands import as_type
from lazyexpr.api.functions import monoids, reductions
from lazyexpr.api.functions.creation import constant, iota
from lazyexpr.api.functions.gathers import scattered
from lazyexpr.dtypes import I64, U64, native
from lazyexpr.expression.layout import common_device, dense
from lazyexpr.expression.node import Node
from lazyexpr.expression.operations import Histogram

LEAST_BINNED = 1 << 15  # values; fewer are added in order, as NumPy adds them, at no great cost
_VALUES_FOR_A_BIN = 8
# On a GPU each thread has its own bins. With more bins than this too few would run, and a scatter sorts.
_FEW_BINS, _GPU_VALUES_FOR_A_BIN = 256, 1 << 14


def is_worth_binning(values: int, bins: int) -> bool:
    """Rather than a scatter, which one worker runs, but which touches no other bins than those named."""
    return values >= max(LEAST_BINNED, _VALUES_FOR_A_BIN * bins)


def binned(name: str, values: Node, positions: Node, bins: int) -> Node:
    """For each bin the sum, prod, max or min of the values at its position, to which they must broadcast.

    A value whose position is out of range is left out.
    """
    monoid, device = monoids.builtin(name, native(values.layout.dtype)), positions.layout.device or "cpu"
    common_device([values.layout, positions.layout])
    layout, identity = dense((bins,), monoid.dtypes[0], device), monoids.identity_of(name, monoid.dtypes[0])
    if not bins or not positions.layout.size:
        return constant(identity, layout)
    if positions.layout.size == 1:  # there is no loop to share out
        is_here = apply("equal", iota((bins,) + (1,) * positions.layout.ndim, device), positions)
        spread = apply("where", is_here, values, identity)
        return reductions.reduced(monoid, [spread], tuple(range(1, spread.layout.ndim)), keepdims=False)
    inside = as_type(apply("minimum", as_type(positions, U64), bins), I64)  # what was negative became huge
    if (
        device != "cpu"
        and name == "sum"
        and bins > max(_FEW_BINS, inside.layout.size // _GPU_VALUES_FOR_A_BIN)
    ):
        zeros = constant(0, dense((bins + 1,), layout.dtype, device))
        each = Node(CAST, (values,), dense(inside.layout.shape, layout.dtype, device))
        return Node(CAST, (view_node(scattered(zeros, each, [0], [inside], adds=True), layout),), layout)
    return Node(Histogram(monoid), (values, inside), layout)
