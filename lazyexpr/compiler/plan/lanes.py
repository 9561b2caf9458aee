"""Which loops run over lanes: a small cost model, minimised over the tree of loops.

Lanes along a row pay for a reduction across the lanes and for a ragged tail. Lanes across rows pay
for gathers, unless the rows are neighbours in memory.
"""

from collections.abc import Collection

from lazyexpr.compiler.maths.elements import register_type
from lazyexpr.compiler.plan import terms
from lazyexpr.compiler.plan.terms import ROOT, LoopTree, Term

# In the units of Operator.cost.
_LOOP_ENTRY = 4
_LATENCY = 4
_FEW_ROWS = 4  # of a recurrence, which do better on a thread each than in the lanes of one
_REDUCTION_ACROSS_LANES = 10
_RAGGED_READ, _RAGGED_WRITE = 2, 12
_LONGEST_INTERLEAVED = 16  # elements; the shuffles grow with its square
_DISTANT_BYTES = 1024  # from this stride on, gathered lanes compete for the same cache sets


def natural_width(tree: LoopTree, vector_bytes: int, lane_axes: Collection[int]) -> int:
    """How many fit in a register, of the widest values that differ from lane to lane."""
    if has_scattered(tree, lane_axes):
        lane_axes = tree.extents  # more lanes would not hasten what goes one at a time
    varying = [term for term in tree.terms if not term.axes.isdisjoint(lane_axes)]
    folds = [term for term in tree.terms if isinstance(term.op, terms.Fold) and not term.op.shortcut]
    varying += [fold for fold in folds if fold.loop in lane_axes]
    dtypes = {term.dtype for term in varying}
    dtypes.update(*(term.op.routine.all_dtypes for term in varying if isinstance(term.op, terms.Loop)))
    return vector_bytes // max((register_type(dtype).itemsize for dtype in dtypes), default=8)


def is_scattered(term: Term, axis: int) -> bool:
    """Whether lanes along `axis` would make this term touch memory one element at a time."""
    op = term.op
    if not isinstance(op, terms.Read | terms.Write):
        return False
    computed = term.operands[isinstance(op, terms.Write) :]
    return abs(op.offset.step(axis)) not in (0, op.dtype.itemsize) or any(axis in c.axes for c in computed)


def has_scattered(tree: LoopTree, lane_axes: Collection[int]) -> bool:
    return any(is_scattered(term, axis) for axis in lane_axes for term in tree.within(axis))


def transposed_reads(tree: LoopTree, lane_row: int, row: int) -> list[Term]:
    """The reads that lanes along `lane_row` would gather, though they are dense along `row`."""
    if tree.children(lane_row) or min(tree.extents[lane_row], tree.extents[row]) < 16:
        return []
    return [
        term
        for term in tree.terms
        if isinstance(term.op, terms.Read)
        and not term.operands
        and is_scattered(term, lane_row)
        and term.op.offset.step(row) == term.op.dtype.itemsize <= 8
    ]


def is_transposed_in_passing(tree: LoopTree, term: Term, axis: int) -> bool:
    """Whether it is dense along a recurrence, which with lanes along `axis` takes it in blocks of steps."""
    op = term.op
    if term.loop not in tree.recurrent or not is_scattered(term, axis):
        return False
    assert isinstance(op, terms.Read | terms.Write)
    is_affine = len(term.operands) == isinstance(op, terms.Write)
    return is_affine and abs(op.offset.step(term.loop)) == op.dtype.itemsize


def is_interleaved(tree: LoopTree, term: Term, axis: int) -> bool:
    """Whether it takes short rows whole, and lanes along `axis` find those one after another."""
    op = term.op
    if not isinstance(op, terms.Read | terms.Write) or len(term.operands) > isinstance(op, terms.Write):
        return False
    if term.home == ROOT or term.home in tree.recurrent or tree.parent(term.home) != axis:
        return False
    row, size = tree.extents[term.home], op.dtype.itemsize
    is_short = size <= 8 and row <= _LONGEST_INTERLEAVED
    return is_short and op.offset.step(term.home) == size and op.offset.step(axis) == row * size


def is_lone_row(tree: LoopTree, axis: int) -> bool:
    return tree.parent(axis) == ROOT and not tree.children(axis)


def choose_lane_axes(tree: LoopTree, vector_bytes: int) -> set[int]:
    return _cheapest(tree, ROOT, vector_bytes)[1]


def _cheapest(tree: LoopTree, axis: int, vector_bytes: int) -> tuple[float, set[int]]:
    own = sum(_cost_alone(term) for term in tree.terms if term.loop == axis)
    children = [_cheapest(tree, child, vector_bytes) for child in tree.children(axis)]
    cost = tree.trips(axis) * (own + 1 + _LOOP_ENTRY * len(children)) + sum(cost for cost, _ in children)
    serial = cost, set().union(*(axes for _, axes in children))
    if axis == ROOT or axis in tree.ordered:
        return serial
    if (
        any(is_transposed_in_passing(tree, x, axis) for x in tree.within(axis))
        and tree.trips(axis) <= _FEW_ROWS
    ):
        return serial
    return min(serial, (_cost_in_lanes(tree, axis, vector_bytes), {axis}), key=lambda choice: choice[0])


def _cost_alone(term: Term) -> int:
    """With no other lanes' work to do while it waits for its own last result."""
    if isinstance(term.op, terms.Loop):
        return term.cost * _LATENCY
    return term.cost + 2 * isinstance(term.op, terms.Scan)


def _ragged_cost(access: terms.Read | terms.Write, count: int, vector_bytes: int) -> float:
    """Only AVX-512 masks a store at little cost, or elements of under four bytes at all."""
    if vector_bytes == 64:
        return _RAGGED_READ
    if access.dtype.itemsize < 4:
        return _RAGGED_WRITE + count
    return _RAGGED_READ if isinstance(access, terms.Read) else _RAGGED_WRITE


def _cost_in_lanes(tree: LoopTree, axis: int, vector_bytes: int) -> float:
    extent, width = tree.extents[axis], natural_width(tree, vector_bytes, [axis])
    # A lone row is priced as if it were long, so that its kernel does not depend on its length.
    is_lone = is_lone_row(tree, axis)
    groups = extent / width if is_lone else -(-extent // width)
    total = 0.0
    for term in tree.within(axis):
        op = term.op
        rows = tree.trips(term.loop) / extent
        each, once = float(term.cost), 0.0
        if isinstance(op, terms.Read | terms.Write) and axis in term.axes:
            if is_transposed_in_passing(tree, term, axis):
                each = width / 2
            elif extent >= 4 * width and is_interleaved(tree, term, axis):
                each = 1 + min(tree.extents[term.home], width)  # the shuffles for one register
            elif is_scattered(term, axis):
                distant = abs(op.offset.step(axis)) >= _DISTANT_BYTES
                each = width * (1.3 if isinstance(op, terms.Read) else 1.6) * (3 if distant else 1)
                once = _RAGGED_WRITE if not is_lone and extent % width else 0  # by way of the stack
                for outer in tree.paths[term.loop]:
                    if outer > axis and outer not in term.axes:
                        rows /= tree.extents[outer]  # gathered once, and kept
            elif not is_lone and extent % width:
                once = _ragged_cost(op, extent % width, vector_bytes)
        elif isinstance(op, terms.Fold | terms.Scan) and term.loop == axis:
            if isinstance(op, terms.Scan):
                each *= 4 * width if op.ordered else 2 * width.bit_length()
            elif op.monoid.commutes:
                once = _REDUCTION_ACROSS_LANES + term.cost * width.bit_length()
            else:
                each *= 2 * width.bit_length()
        total += rows * (groups * each + (0 if is_lone else once))
    return total
