"""A GPU's rules for a nest: which loops get lanes and threads, its tiles, and whether a row is split.

Neighbouring threads go along the axis that is densest in memory, so that their accesses coalesce.
The rest of the block goes to the rows, or to the sweeps if the rows alone cannot fill the machine.
Nothing here depends on the model of GPU, so results are the same on all of them.
"""

import math
from typing import NamedTuple

from lazyexpr.compiler.ir.kernel import WARP, Block, Mode, Steps, Threads
from lazyexpr.compiler.plan import axes, cuda_lanes, terms
from lazyexpr.compiler.plan.cuda_interchange import with_longest_first
from lazyexpr.compiler.plan.cuda_lanes import MOST_BYTES, WIDEST_ACCESS, is_ordered, lanes_within, scans_along
from lazyexpr.compiler.plan.lanes import is_scattered, transposed_reads
from lazyexpr.compiler.plan.schedule import Schedule, round_up
from lazyexpr.compiler.plan.split import Allocate, split
from lazyexpr.compiler.plan.terms import ROOT, Cut, LoopTree, Nest, Term

_BLOCK = 256  # threads
_FULL_MACHINE = 512  # blocks: about four for each multiprocessor of a large GPU
_SCRATCH_BYTES = 1 << 14  # eight blocks of this size fit on a multiprocessor
_STAGED_OPERANDS = 2
_LONG_SWEEP = 1 << 14  # elements for one block
_FOLD_TASKS = 4 * _FULL_MACHINE  # of a split fold: more would only lengthen its second kernel
_COLUMNS = WARP  # threads across the columns of a fold, so that a warp reads whole lines
_MAP_STEPS = 4  # in each task of a large map
_SQUARE = 64  # the side of a transposed tile of elements of up to four bytes
_LEAST_LANES = 4  # in a map without wide accesses, to share the arithmetic on indices
_LEAST_TEAM = 4  # threads along a short row, or their stores would each fill a sliver of a sector

# The bytes of inputs that a thread has in registers at each step.
_MAP_BYTES = 32
_FOLD_BYTES = 64
_SCAN_BYTES = 64


class Gpu(NamedTuple):
    in_order: bool = False  # one thread must make all the writes, as some of them meet

    def schedule(self, nest: Nest, allocate: Allocate) -> list[Schedule]:
        """One schedule, followed by those that finish its split folds."""
        tree = LoopTree(nest)
        if self.in_order:
            return [_BlockSchedule(nest, tree, 1, {}, _SCRATCH_BYTES)]
        if (sweep := _stunted_sweep(tree)) is not None:
            nest = with_longest_first(nest, tree, sweep) or _cut_inner_fold(nest, tree, sweep)
            tree = LoopTree(nest)
        rows, lane_axes = tree.rows, cuda_lanes.neighbour_axes(tree)
        if near_rows := lane_axes.intersection(rows):
            (near_row,) = near_rows
            others = [row for row in rows if row != near_row]
            others.sort(key=lambda row: len(transposed_reads(tree, near_row, row)))
            if [*others, near_row] != rows:
                nest = axes.with_rows(nest, [*others, near_row])
                tree = LoopTree(nest)
            lane_axes = cuda_lanes.lane_axes(tree, rows[-1])

        plan = _BlockSchedule(nest, tree, 1, dict.fromkeys(sorted(lane_axes), Mode.LANES), _SCRATCH_BYTES)
        if near_rows and len(rows) > 1:
            plan.staged = transposed_reads(tree, rows[-1], rows[-2])[:_STAGED_OPERANDS]
        if plan.modes:
            _choose_lanes(plan)
        if plan.staged:
            _tile_squares(plan)
            return [plan]
        (_deal_rows_first if near_rows else _deal_sweeps_first)(plan)
        _tile_rows(plan)
        if not (long := _long_sweep(plan)):
            return [plan]
        plan.split, tile = long
        plan.tiles = {plan.split: tile} | plan.tiles
        plan.nest, rest = split(nest, tree, plan.split, tile, allocate)
        plan.tree = LoopTree(plan.nest)
        return [plan, *(self.schedule(rest, allocate) if rest else [])]


class _BlockSchedule(Schedule):
    run = 1

    @property
    def lane_axis(self) -> int:
        """The one that matters most."""
        return max(self.modes, key=self.tree.work)

    def deal(self, loops: list[int], count: int) -> None:
        """Give some sibling loops about `count` threads, or what remains of the block."""
        used = self.block_threads
        self.threads |= dict.fromkeys(loops, Threads(min(_power_of_two(count), _BLOCK // used), used))

    def steps(self, axis: int) -> Steps:
        if self.positions(axis) > self.group(axis):
            return Steps.ANY
        # A map gains too little from knowing this to be compiled twice for it.
        may_know = axis not in self.tree.rows or self.group(axis) == 1
        is_full = may_know and not self.nest.extents[axis] % self.group(axis)
        return Steps.ONE_FULL if is_full else Steps.ONE

    def is_gathered(self, term: Term, axis: int) -> bool:
        """Elements that are apart in one thread's lanes may lie side by side in its neighbours'."""
        near = [
            other for other, threads in self.threads.items() if threads.stride == 1 and other in term.axes
        ]
        return all(is_scattered(term, other) for other in (axis, *near))

    def scratch_span(self, axis: int, step: int, is_staged: bool) -> int:
        if is_staged:  # one more element puts the next row in the next bank
            return (self.tiles[axis] + (axis in self.modes)) * step
        if self.steps(axis) is not Steps.ANY:
            return 0
        # Each thread has a place of its own at each step.
        span = self.positions(axis) // self.threads_of(axis).count * self.block_threads * step
        return round_up(span, WIDEST_ACCESS)

    def block(self, scratch_used: int) -> Block:
        scratch_bytes = round_up(scratch_used, 2048)  # so that more sizes share a kernel
        return Block(self.block_threads, scratch_bytes, self.run)


def _sweeps(tree: LoopTree) -> list[int]:
    """The outermost ones."""
    return tree.children(tree.rows[-1] if tree.rows else ROOT)


def _stunted_sweep(tree: LoopTree) -> int | None:
    """A sweep that has a great deal inside each step, but too few steps to give every block one."""
    for sweep in _sweeps(tree):
        steps, elements = tree.trips(sweep), max(tree.trips(term.loop) for term in tree.within(sweep))
        if steps < _FULL_MACHINE // 2 and elements >= 2 * _LONG_SWEEP * steps:
            return sweep
    return None


def _cut_inner_fold(nest: Nest, tree: LoopTree, sweep: int) -> Nest:
    """In a kernel of its own a fold is outermost, and can be split. The nest is returned if there is none."""
    folds = [term for term in tree.within(sweep) if isinstance(term.op, terms.Fold)]
    fixed = {fold.origin for fold in folds if fold.loop == sweep} | {write.origin for write in nest.writes}
    if inner := [fold for fold in folds if fold.origin not in fixed and fold.home == sweep]:
        raise Cut(inner[-1:], "inside the loop that reads it, too few blocks could share its long axis")
    return nest


def _choose_lanes(plan: _BlockSchedule) -> None:
    """Whole runs: enough to keep memory busy, unless that would leave the machine short of threads."""
    tree, axis = plan.tree, plan.lane_axis
    plan.lanes = plan.run = cuda_lanes.run_length(tree, axis, plan.staged)
    if axis not in tree.rows:
        wanted = lanes_within(tree, axis, _SCAN_BYTES if scans_along(tree, axis) else _FOLD_BYTES)
    elif plan.staged or tree.children(axis):
        wanted = plan.run
    else:
        least = min(_LEAST_LANES, lanes_within(tree, axis, MOST_BYTES)) if plan.run == 1 else plan.run
        wanted = max(least, lanes_within(tree, axis, _MAP_BYTES))
    while plan.lanes < wanted and tree.trips(axis) >= 2 * plan.lanes * cuda_lanes.BUSY_THREADS:
        plan.lanes *= 2


def _deal_rows_first(plan: _BlockSchedule) -> None:
    tree, row = plan.tree, plan.tree.rows[-1]
    width = plan.group(row)
    groups, row_groups = -(-tree.extents[row] // width), tree.trips(row) // width
    if _sweeps(tree) and row_groups < cuda_lanes.BUSY_THREADS and _shareable(plan):
        plan.deal([row], min(groups, _COLUMNS if width == 1 else 16))
    elif _sweeps(tree) and row_groups < cuda_lanes.BUSY_THREADS:
        plan.lanes = plan.run = 1  # only the rows are parallel, so spread them as thinly as may be
        plan.deal([row], min(tree.extents[row], WARP))
    elif len(tree.rows) == 1:
        plan.deal([row], _BLOCK)
    else:  # a narrower group wastes less on the ragged end of each row
        plan.deal([row], min(groups, 64 if row_groups > 4 * groups else _BLOCK))
    _deal_the_rest(plan, row_groups, tree.rows[:-1])


def _deal_sweeps_first(plan: _BlockSchedule) -> None:
    if plan.modes:
        extent = plan.tree.extents[plan.lane_axis]
        plan.deal(list(plan.modes), max(-(-extent // plan.lanes), min(-(-extent // plan.run), _LEAST_TEAM)))
    row_count = math.prod(plan.tree.extents[row] for row in plan.tree.rows)
    _deal_the_rest(plan, row_count * plan.block_threads, plan.tree.rows)


def _deal_the_rest(plan: _BlockSchedule, thread_count: int, rows: list[int]) -> None:
    """`thread_count` is what the whole grid would have with no more threads in the sweeps."""
    if thread_count < cuda_lanes.BUSY_THREADS and (sweeps := _shareable(plan)):
        shares = (
            -(-plan.tree.extents[sweep] // (plan.lanes if sweep in plan.modes else 4)) for sweep in sweeps
        )
        plan.deal(sweeps, max(shares))
    for row in reversed(rows):
        plan.deal([row], _BLOCK if row == rows[0] else plan.tree.extents[row])
    if plan.modes and plan.tree.paths[plan.lane_axis] != (plan.lane_axis,):
        _fit_lanes(plan)


def _shareable(plan: Schedule) -> list[int]:
    return [
        sweep
        for sweep in _sweeps(plan.tree)
        if sweep not in plan.threads and not is_ordered(plan.tree, sweep)
    ]


def _fit_lanes(plan: _BlockSchedule) -> None:
    """Just enough lanes to cover an inner loop in one step, if registers allow."""
    axis = plan.lane_axis
    share = round_up(-(-plan.tree.extents[axis] // plan.threads_of(axis).count), plan.run)
    if share <= (plan.lanes if axis in plan.tree.rows else lanes_within(plan.tree, axis, MOST_BYTES)):
        plan.lanes = share


def _tile_rows(plan: Schedule) -> None:
    """One step of each row loop; but in a large map a few, so that locating the task counts for less."""
    tree, rows = plan.tree, plan.tree.rows
    plan.tiles = {row: plan.group(row) for row in rows}
    if len(rows) > 1 and not tree.children(rows[-1]) and plan.tasks >= 16 * _FULL_MACHINE:
        # Rather down than along, as a stencil then finds more of its neighbours in the block's cache.
        candidates = [*reversed(rows[:-1]), rows[-1]]
        row = max(candidates, key=lambda row: min(tree.extents[row] // plan.tiles[row], _MAP_STEPS))
        plan.tiles[row] *= _MAP_STEPS


def _tile_squares(plan: Schedule) -> None:
    """The block reads a square of each transposed operand along its own rows, into shared memory."""
    *outer, partner, lane_row = plan.tree.rows
    side = _SQUARE if max(read.dtype.itemsize for read in plan.staged) <= 4 else _SQUARE // 2
    across = side // plan.lanes
    down = min(_BLOCK // across, side)
    plan.threads = {lane_row: Threads(across), partner: Threads(down, across)}
    plan.tiles = dict.fromkeys(outer, 1) | {partner: side, lane_row: side}
    plan.scratch_bytes = 3 * _SCRATCH_BYTES


def _long_sweep(plan: _BlockSchedule) -> tuple[int, int] | None:
    """The sweep to split and its tile, if the rows give too few blocks."""
    tree, sweeps = plan.tree, _sweeps(plan.tree)
    if not sweeps or plan.tasks >= _FULL_MACHINE:
        return None
    axis = max(sweeps, key=tree.work)
    extent, group = tree.extents[axis], plan.group(axis)
    elements = max(tree.trips(term.loop) for term in tree.within(axis)) // plan.tasks
    if is_ordered(tree, axis) or elements < _LONG_SWEEP:
        return None
    step = elements * group // extent  # the block's elements in one step of the sweep
    if not scans_along(tree, axis):
        steps = max(_LONG_SWEEP // 4 // step, extent * plan.tasks // group // _FOLD_TASKS)
    elif plan.block_threads > math.prod(plan.threads_of(row).count for row in tree.rows):
        steps = 1  # so the tile stays in registers while it waits for the earlier ones
    else:
        return None  # no threads are left to look back together
    tile = max(max(steps, 1) * group, 2)  # or the partial results would be split again, without end
    return (axis, tile) if tile < extent else None


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
