"""Scans that carry a whole row from step to step, as the scan down a summed-area table does.

A scan's loop is usually the innermost. One that must share a kernel with work along the rows goes
outside that work instead, and keeps a running value for each column in scratch memory.
"""

import math
from collections.abc import Sequence

from lazyexpr.compiler.operators import Operator
from lazyexpr.compiler.plan import index as ix
from lazyexpr.compiler.plan.index import Axis, Index
from lazyexpr.compiler.plan.processor import SCRATCH_BYTES
from lazyexpr.expression.operations import Scan
from lazyexpr.expression.program import Entry

ROOM = SCRATCH_BYTES // 2  # for all such scans of a kernel

_NARROWEST = 32  # the lanes have to run along the row
_PADDING = 128  # elements, for a ragged group of lanes and for alignment
# Only the loops outside the scan can be shared among threads, so large work needs enough of them.
_FEWEST_TASKS = 16
_SMALL = 1 << 17


def row_to_carry(entry: Entry, index: Index) -> Axis | None:
    """The loop along memory, if the entry is a scan that could have that loop inside its own."""
    op, layout, _ = entry
    if not isinstance(op, Scan) or layout.device != "cpu" or (fastest := _fastest(entry)) == op.axis:
        return None
    row, own, loops = ix.sole_axis(index[fastest]), ix.sole_axis(index[op.axis]), ix.axes_of(index)
    if row is None or own is None or row.extent < _NARROWEST or any(x.outer != row.outer for x in loops):
        return None
    tasks = math.prod(loop.extent for loop in loops - {row, own})
    return row if tasks >= _FEWEST_TASKS or layout.size < _SMALL else None


def state_bytes(entry: Entry, row: Axis) -> int:
    """For two rows, each value as wide as a register may hold it."""
    assert isinstance(entry.op, Scan)
    return 2 * (row.extent + _PADDING) * sum(max(dtype.itemsize, 4) for dtype in entry.op.monoid.dtypes)


def follows_scan_along_rows(entries: Sequence[Entry], position: int) -> bool:
    """Whether maps alone lie between an entry and a scan along its rows."""
    shape, fastest = entries[position].layout.shape, _fastest(entries[position])
    queue = list(entries[position].inputs)
    seen = set(queue)
    for operand in queue:
        op, layout, inputs = entries[operand]
        if isinstance(op, Scan) and op.axis == fastest and layout.shape == shape:
            return True
        if isinstance(op, Operator):
            queue += set(inputs) - seen
            seen.update(inputs)
    return False


def _fastest(entry: Entry) -> int:
    return ix.by_stride(entry.layout, range(entry.layout.ndim))[-1]
