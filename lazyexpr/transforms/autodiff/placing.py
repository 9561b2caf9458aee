"""The adjoints of compactions and histograms, which both read the gradient where each element went."""

from lazyexpr.api.core.handle import wrap
from lazyexpr.api.functions.binning import binned
from lazyexpr.api.functions.elementwise import FUNCTIONS, where
from lazyexpr.api.functions.gathers import gathered
from lazyexpr.api.functions.scans import cumsum
from lazyexpr.api.tensor import Tensor
from lazyexpr.dtypes import native
from lazyexpr.expression.layout import dense
from lazyexpr.expression.operations import Histogram
from lazyexpr.transforms.autodiff.steps import Step


def _at(vector: Tensor, positions: Tensor) -> Tensor:
    """A position just past the end reads the last element."""
    layout = dense(positions.shape, native(vector.dtype), vector.device)
    return wrap(gathered(vector._node, [0], [FUNCTIONS["minimum"](positions, vector.size - 1)._node], layout))


def of_compaction(step: Step, g: Tensor) -> Tensor:
    mask = step.value(1)
    return where(mask, _at(g, cumsum(mask, exclusive=True)), 0)


def of_histogram(op: Histogram, step: Step, g: Tensor) -> Tensor:
    """It is a sum or an extremum, as floats have no other. Equal extrema share their bin's gradient."""
    positions = step.value(1)
    counts = positions < g.size
    if op.monoid.name != "sum":
        values = step.value(0)
        best = wrap(binned(op.monoid.name, values._node, positions._node, g.size))
        counts = counts & ((values == _at(best, positions)) | FUNCTIONS["isnan"](values))
        g = g / wrap(binned("sum", counts.astype(g.dtype)._node, positions._node, g.size)).clip(1)
    return where(counts, _at(g, positions), 0)
