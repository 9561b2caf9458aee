"""How a scheduled nest's accesses reach memory on the CPU. Nothing here changes a result."""

import math

from lazyexpr.compiler.ir.kernel import Mode
from lazyexpr.compiler.plan import lanes, terms
from lazyexpr.compiler.plan.schedule import Schedule
from lazyexpr.compiler.plan.terms import Term

_STREAMING_BYTES = 1 << 24
_STREAMING_ROW_BYTES = 1 << 11


def interleaved(plan: Schedule) -> set[Term]:
    return {
        term
        for axis, mode in plan.modes.items()
        if mode is Mode.LANES
        for term in plan.tree.within(axis)
        if term.home not in plan.tiles and lanes.is_interleaved(plan.tree, term, axis)
    }


def streamed(plan: Schedule) -> set[int]:
    """The buffers that go beyond the cache: their loads are prefetched, and their stores pass it by."""
    return {
        term.op.buffer
        for term in plan.tree.terms
        if isinstance(term.op, terms.Read | terms.Write) and _streams(plan, term)
    }


def _streams(plan: Schedule, term: Term) -> bool:
    op, extents, lane_axes = term.op, plan.nest.extents, term.axes & plan.modes.keys()
    assert isinstance(op, terms.Read | terms.Write)
    if not lane_axes or math.prod(extents[axis] for axis in term.axes) * op.dtype.itemsize < _STREAMING_BYTES:
        return False
    if isinstance(op, terms.Read):
        return True
    # A streaming store pays only where it fills whole lines.
    (axis,) = lane_axes
    dense = {axis, term.home} if term in plan.interleaved else {axis}
    if all(step % 64 == 0 for other, step in op.offset.steps.items() if other not in dense):
        return True
    return term.home in dense and extents[axis] * op.dtype.itemsize >= _STREAMING_ROW_BYTES
