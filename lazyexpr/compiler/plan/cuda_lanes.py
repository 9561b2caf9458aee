"""How a GPU's threads meet memory: the axis along which they are neighbours, and each one's lanes.

A thread's lanes are its loads in flight. They go along the innermost loops, so that a fold or a scan
combines as much as it can before it needs another thread.
"""

import math
from collections.abc import Collection

from lazyexpr.compiler.plan import lanes, terms
from lazyexpr.compiler.plan.terms import ROOT, LoopTree, Term

WIDEST_ACCESS = 16  # bytes
MOST_BYTES = 128  # of inputs in one thread's registers
BUSY_THREADS = 1 << 17  # about half of those that a large GPU holds at once

_SECTOR = 32  # bytes that memory delivers at the least
_SHUFFLE_COST = 16  # of a fold across threads, in wasted accesses
_LONGEST_BODY = 1600  # of all lanes together, in the units of Operator.cost
_SHORTEST_COLUMN = 8  # that is worth lanes of its own


def neighbour_axes(tree: LoopTree) -> set[int]:
    """One on each path through the loops that has any that threads may share."""
    return _cheapest(tree, ROOT)[1]


def lane_axes(tree: LoopTree, row: int) -> set[int]:
    """For a nest whose threads are neighbours along its last row."""
    innermost = {axis for axis, path in tree.paths.items() if row in path and not tree.children(axis)}
    if any(is_ordered(tree, axis) for axis in innermost):
        return {row}
    # Single elements coalesce as well as runs do, but there must be enough bytes of them.
    is_thin = _itemsize(tree, row) < 4 or max(map(tree.extents.__getitem__, innermost)) < _SHORTEST_COLUMN
    return {row} if is_thin and run_length(tree, row) > 1 else innermost


def run_length(tree: LoopTree, axis: int, staged: Collection[Term] = ()) -> int:
    """As many elements as one access can move, if most accesses could. Otherwise threads take turns."""
    run = min(WIDEST_ACCESS // _itemsize(tree, axis), lanes_within(tree, axis, MOST_BYTES))

    def is_wide(term: Term, op: terms.Read | terms.Write) -> bool:
        pitches = (step for other, step in op.offset.steps.items() if other != axis)
        is_aligned = not any(pitch % (run * op.dtype.itemsize) for pitch in pitches)
        return term in staged or (is_aligned and not lanes.is_scattered(term, axis))

    votes = (tree.trips(term.loop) * (1 if is_wide(term, op) else -1) for term, op in _along(tree, axis))
    return run if sum(votes) >= 0 else 1


def lanes_within(tree: LoopTree, axis: int, nbytes: int) -> int:
    """A power of two: how many lanes have that many bytes of registers for their inputs."""
    body = tree.within(axis)
    # What an outer loop reads again is in the cache, and need not be loaded far ahead.
    reads = [
        t for t, op in _along(tree, axis) if isinstance(op, terms.Read) and t.axes >= set(tree.paths[axis])
    ]
    states = (terms.components(term.op) for term in body if isinstance(term.op, terms.Compound))
    groups = [
        [read.dtype for read in reads],
        *states,
        *([term.dtype] for term in body if term.dtype.kind in "fc"),
    ]
    lane_bytes = max(4, *(sum(max(dtype.itemsize, 4) for dtype in group) for group in groups))
    return min(_power_of_two_within(nbytes // lane_bytes), _most_for_cost(tree, axis))


def scans_along(tree: LoopTree, axis: int) -> list[terms.Scan]:
    return [term.op for term in tree.terms if isinstance(term.op, terms.Scan) and term.op.axis == axis]


def is_ordered(tree: LoopTree, axis: int) -> bool:
    return axis in tree.ordered or any(scan.ordered for scan in scans_along(tree, axis))


def _accesses(tree: LoopTree, axis: int) -> list[tuple[Term, terms.Read | terms.Write]]:
    return [(term, term.op) for term in tree.within(axis) if isinstance(term.op, terms.Read | terms.Write)]


def _along(tree: LoopTree, axis: int) -> list[tuple[Term, terms.Read | terms.Write]]:
    return [(term, op) for term, op in _accesses(tree, axis) if axis in term.axes]


def _cheapest(tree: LoopTree, axis: int) -> tuple[float, set[int]]:
    """The axes at or below `axis` that waste least as those of neighbouring threads, and the waste."""
    children = [_cheapest(tree, child) for child in tree.children(axis)]
    own = sum(term.loop == axis for term, _ in _accesses(tree, axis))
    deeper = sum(waste for waste, _ in children), set().union(*(chosen for _, chosen in children))
    if axis == ROOT or is_ordered(tree, axis):
        return deeper[0] + tree.trips(axis) * (own + 1) * _SECTOR, deeper[1]
    here = _waste(tree, axis), {axis}
    return min(deeper, here, key=lambda choice: choice[0]) if deeper[1] else here


def _waste(tree: LoopTree, axis: int) -> float:
    """The accesses' worth of bandwidth and of shuffles that neighbouring threads along `axis` would lose."""
    closed = sum(isinstance(t.op, terms.Fold | terms.Scan) and t.loop == axis for t in tree.terms)
    total = float(tree.trips(tree.parent(axis)) * closed * _SHUFFLE_COST)
    if axis not in tree.rows:  # each thread runs the loops inside a sweep alone, while others stand idle
        inside = sum(tree.trips(term.loop) for term, _ in _accesses(tree, axis) if term.loop != axis)
        total += inside * max(min(BUSY_THREADS // 2, inside // 64) / tree.trips(axis) - 1, 0)
    for term, op in _accesses(tree, axis):
        if lanes.is_scattered(term, axis):
            apart = min(abs(op.offset.step(axis)) or _SECTOR, _SECTOR) / op.dtype.itemsize
            # What inner loops read again is gathered once, and kept.
            visits = math.prod(tree.extents[a] for a in tree.paths[term.loop] if a <= axis or a in term.axes)
            total += visits * max(apart - 1, 1) * (1.5 if isinstance(op, terms.Write) else 1)
    return total


def _itemsize(tree: LoopTree, axis: int) -> int:
    """Of the widest element that is often read or written along an axis."""
    visits = [(tree.trips(term.loop), op.dtype.itemsize) for term, op in _along(tree, axis)]
    return max((size for trips, size in visits if 4 * trips >= max(visits)[0]), default=4)


def _most_for_cost(tree: LoopTree, axis: int) -> int:
    return _power_of_two_within(_LONGEST_BODY // (1 + sum(term.cost for term in tree.within(axis))))


def _power_of_two_within(most: int) -> int:
    return 1 << max(most, 1).bit_length() - 1
