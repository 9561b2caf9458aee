"""How a nest runs on the CPU: its lanes, its tiles and whether one long row is split.

Whatever affects the grouping of floating-point operations (lanes, splits and their tiles) depends
only on shapes, strides and the instruction set. Only the tiles of independent rows depend on the
number of threads.
"""

import math

from lazyexpr.compiler.ir.kernel import Mode
from lazyexpr.compiler.plan import axes, cpu_traffic, lanes, terms
from lazyexpr.compiler.plan.processor import SCRATCH_BYTES, Cpu
from lazyexpr.compiler.plan.schedule import Schedule, round_up
from lazyexpr.compiler.plan.shortcuts import with_shortcuts
from lazyexpr.compiler.plan.split import Allocate, split
from lazyexpr.compiler.plan.symbols import least, most
from lazyexpr.compiler.plan.terms import ROOT, Cut, LoopTree, Nest, in_order
from lazyexpr.dtypes import BOOL

_SHORT_ROWS = 32  # this many elements inside the lanes make a sweep, not rows of their own
_FEW_TASKS = 16
_MOST_STREAMS = 128  # rows that a recurrence has in hand, over all its arrays; more crowd the nearest cache
_LONG_SWEEP = 1 << 17  # elements
_TASK_WORK = 1 << 18, 1 << 21  # the least and the most, in the units of Operator.cost
_UNEVEN_FINER = 128  # how much less is worth sharing out, where an element may take any time
_FOLD_TILE = 1 << 15  # elements
_BRIEF_COARSER = 16  # how much more is worth sharing out, where a step only folds a register of bytes
_CHEAP_TERM = 8  # in the units of Operator.cost
_MOST_PARTIAL_RESULTS = 4096  # for each row, so that memory does not grow with its length
_SCAN_TILE_BYTES = 1 << 16
_STRIP_BYTES = 1 << 10, 1 << 13
_TRANSPOSED_TILE_BYTES = 2048  # along the lanes; the other side is a quarter of that


def schedule(nest: Nest, hardware: Cpu, allocate: Allocate) -> list[Schedule]:
    """One schedule, followed by those that finish its split folds."""
    tree = LoopTree(nest)
    # Without lanes, a border's clamped reads take a fifth of the time to compile.
    lane_axes = set() if nest.is_sliver else lanes.choose_lane_axes(tree, hardware.vector_bytes)
    rows = tree.rows
    if lane_rows := lane_axes.intersection(rows):
        (lane_row,) = lane_rows
        inner = [row for row in rows if row > lane_row]
        if math.prod(nest.extents[row] for row in inner) <= _SHORT_ROWS:
            rows = rows[: len(rows) - len(inner)]
        order = [*_partner_last(tree, lane_row, [row for row in rows if row != lane_row]), lane_row]
        if order != rows:
            nest = axes.with_rows(nest, order)
            tree = LoopTree(nest)
        lane_axes = {rows[-1]}

    count = _lane_count(tree, lane_axes, hardware.vector_bytes)
    plan = Schedule(nest, tree, count, dict.fromkeys(lane_axes, Mode.LANES), SCRATCH_BYTES)
    if lane_rows and _wants_strips(plan, rows[-1]):
        plan.modes[rows[-1]] = Mode.STRIP
        plan.scratch_bytes = 0  # the strip's own state takes it
    following: list[Schedule] = []
    if rows == tree.rows and (long := _long_sweep(plan, rows)):
        plan.split, tile = long
        plan.tiles[plan.split] = tile
        plan.nest, rest = split(nest, tree, plan.split, tile, allocate)
        plan.tree = LoopTree(plan.nest)
        following = schedule(rest, hardware, allocate) if rest else []
    elif not rows:
        _require_no_wait_for_a_total(tree)
    if (quicker := with_shortcuts(plan.nest, plan.tree, lane_axes)) is not plan.nest:
        plan.nest, plan.tree = quicker, LoopTree(quicker)
        if not lane_rows and not lanes.has_scattered(plan.tree, lane_axes):
            plan.lanes = _lane_count(plan.tree, lane_axes & plan.tree.paths.keys(), hardware.vector_bytes)
    _tile_rows(plan, rows, hardware.threads)
    plan.interleaved = cpu_traffic.interleaved(plan)
    plan.streamed = cpu_traffic.streamed(plan)
    return [plan, *following]


def _require_no_wait_for_a_total(tree: LoopTree) -> None:
    """A long nest that cannot be split runs on one thread if it reads a total. Apart, each may have rows."""
    if max(map(tree.trips, tree.paths)) >= _LONG_SWEEP:
        for term in reversed(list(in_order(term for term in tree.terms if term.axes))):
            if isinstance(term.op, terms.Fold) and not term.axes:
                raise Cut([term], "the kernel that reads it could not share its work among threads")


def _partner_last(tree: LoopTree, lane_row: int, rows: list[int]) -> list[int]:
    return sorted(rows, key=lambda row: len(lanes.transposed_reads(tree, lane_row, row)))


def _lane_count(tree: LoopTree, lane_axes: set[int], vector_bytes: int) -> int:
    """Several registers at a time hide latency, most of all in the chain of a cheap fold or a polynomial."""
    if not lane_axes:
        return 1
    busiest, width = max(lane_axes, key=tree.work), lanes.natural_width(tree, vector_bytes, lane_axes)
    body = [term for term in tree.within(busiest) if not tree.children(term.loop)]
    kinds = {type(term.op) for term in body}
    cost = sum(term.cost for term in body)
    scans = [term.op for term in body if isinstance(term.op, terms.Scan)]
    is_cheap_fold = all(scan.only_last for scan in scans) if scans else terms.Fold in kinds and cost <= 6
    is_all_arithmetic = terms.Read not in kinds and terms.Write not in kinds
    has_polynomial = any(term.cost >= 12 for term in body)
    registers = 1 if cost > 400 else 4 if is_cheap_fold or is_all_arithmetic or has_polynomial else 2
    if routines := [term.op.routine for term in tree.within(busiest) if isinstance(term.op, terms.Loop)]:
        turn = max(routine.cost for routine in routines)  # each waits for the last, whatever surrounds it
        streams = sum(lanes.is_transposed_in_passing(tree, term, busiest) for term in body)
        registers = 1 if turn > 400 else 2 if streams * 4 * width > _MOST_STREAMS else 4
    elif tree.extents[busiest] <= min(4 * width, 64) and tree.children(busiest):
        return most(1 << (tree.extents[busiest] - 1).bit_length(), width)  # one group holds all the rows
    # Short rows take fewer lanes. A lone row has too little to gain, and keeps one kernel for all sizes.
    limit = 64 if lanes.is_lone_row(tree, busiest) else least(tree.extents[busiest] // 2, 64)
    if any(isinstance(term.op, terms.Compound) and BOOL in terms.components(term.op) for term in body):
        limit = least(limit, vector_bytes)  # LLVM carries more booleans than that round a loop one by one
    while registers > 1 and registers * width > limit:
        registers //= 2
    return registers * width


def _widest_access(tree: LoopTree, axis: int) -> int:
    accesses = [term.op for term in tree.within(axis) if isinstance(term.op, terms.Read | terms.Write)]
    return max((access.dtype.itemsize for access in accesses), default=8)


def _wants_strips(plan: Schedule, lane_row: int) -> bool:
    """Whether long sweeps walk down the columns of rows that are wider than the lanes."""
    tree = plan.tree
    if any(isinstance(term.op, terms.While) and term.loop == lane_row for term in tree.terms):
        return False  # a strip repeats what precedes its sweeps
    body = [term for term in tree.within(lane_row) if term.loop != lane_row]
    columns = [
        term
        for term in body
        if isinstance(term.op, terms.Read | terms.Write)
        and lane_row in term.axes
        and not lanes.is_scattered(term, lane_row)
        and tree.trips(term.loop) > 8 * tree.trips(lane_row)
    ]
    row_bytes = tree.extents[lane_row] * _widest_access(tree, lane_row)
    if row_bytes < _STRIP_BYTES[0] and any(isinstance(term.op, terms.Scan) for term in body):
        return False  # a narrow scan does better in split tiles, which strips cannot carry between
    return bool(columns) and tree.extents[lane_row] > plan.lanes and _strip_limit(plan, lane_row) > 0


def _strip_limit(plan: Schedule, lane_row: int) -> int:
    """The most columns whose running state fits in scratch memory."""
    ops = [term.op for term in plan.tree.within(lane_row) if isinstance(term.op, terms.Compound)]
    state = sum(2 * max(dtype.itemsize, 4) for op in ops for dtype in terms.components(op))
    return SCRATCH_BYTES // max(state, 1) // plan.lanes * plan.lanes


def _long_sweep(plan: Schedule, rows: list[int]) -> tuple[int, int] | None:
    """The sweep to split and its tile, if the rows alone cannot occupy the cores."""
    tree = plan.tree
    sweeps = tree.children(rows[-1] if rows else ROOT)
    if not sweeps or tree.serial:
        return None
    axis = max(sweeps, key=tree.work)
    itemsize = _widest_access(tree, axis)
    mode = plan.modes.get(rows[-1], Mode.SERIAL) if rows else Mode.SERIAL
    rows_per_task = {Mode.SERIAL: 1, Mode.LANES: plan.lanes, Mode.STRIP: _STRIP_BYTES[0] // itemsize}[mode]
    elements = max(tree.trips(term.loop) for term in tree.within(axis))
    finer = _UNEVEN_FINER if tree.is_uneven(axis) else 1
    is_brief = itemsize <= 2 and axis in plan.modes and _only_folds_memory(tree, axis)
    shortest = _LONG_SWEEP * _BRIEF_COARSER // itemsize if is_brief else _LONG_SWEEP // finer
    if tree.trips(tree.parent(axis)) >= _FEW_TASKS * rows_per_task or elements < shortest:
        return None
    scans = [term.op for term in tree.terms if isinstance(term.op, terms.Scan) and term.op.axis == axis]
    if axis in tree.ordered or any(scan.ordered or mode is Mode.STRIP for scan in scans):
        return None
    # The rows count too, as they may be interleaved: each then finds its tile in the cache.
    step = elements // tree.extents[axis]
    tile = most((_SCAN_TILE_BYTES // itemsize if scans else _FOLD_TILE) // finer // step, 1)
    if is_brief:
        tile = _FOLD_TILE * _BRIEF_COARSER // itemsize
    if not scans:
        tile = most(tile, -(-tree.extents[axis] // _MOST_PARTIAL_RESULTS))
    if axis in plan.modes or mode is not Mode.SERIAL:
        tile = round_up(tile, 256)  # whole groups of lanes, and far fewer partial results than elements
    return (axis, tile) if tile < tree.extents[axis] else None


def _only_folds_memory(tree: LoopTree, axis: int) -> bool:
    """Whether a sweep reads whole registers of integers, and does little but fold them."""
    body = tree.within(axis)
    if any(isinstance(term.op, terms.Write | terms.Scan) or term.dtype.kind not in "biu" for term in body):
        return False
    return max(term.cost for term in body) <= _CHEAP_TERM and not lanes.has_scattered(tree, [axis])


def _tile_rows(plan: Schedule, rows: list[int], threads: int) -> None:
    tree, extents = plan.tree, plan.nest.extents
    tiles = dict.fromkeys(rows, 1)
    plan.tiles |= tiles
    if not rows:
        return
    last, mode = rows[-1], plan.modes.get(rows[-1], Mode.SERIAL)
    if mode is Mode.STRIP:
        narrowest, widest = (size // _widest_access(tree, last) for size in _STRIP_BYTES)
        shares = 1 if plan.split is not None else -(-threads * extents[last] // tree.trips(last))
        strips = round_up(-(-extents[last] // widest), shares)
        width = round_up(most(-(-extents[last] // strips), narrowest // 4), plan.lanes)
        tiles[last] = least(width, _strip_limit(plan, last))
    elif plan.split is not None:
        tiles[last] = 1 if mode is Mode.SERIAL else plan.lanes
    elif mode is Mode.LANES and len(rows) > 1 and (reads := lanes.transposed_reads(tree, last, rows[-2])):
        plan.staged = reads[:2]
        side = _TRANSPOSED_TILE_BYTES // max(4, *(read.dtype.itemsize for read in plan.staged))
        tiles[last], tiles[rows[-2]] = side, side // (4 * len(plan.staged))
    else:
        work = most(tree.work(), 1)
        task_work = least(most(work // (32 * threads), _TASK_WORK[0]), _TASK_WORK[1])
        if tree.is_uneven():  # many small tasks, so that no thread is left alone with a slow one
            task_work = least(work // (_UNEVEN_FINER * threads), _TASK_WORK[0])
        room = most(task_work * tree.trips(last) // work, 1)
        for row in reversed(rows):
            pieces = -(-extents[row] // room)
            tiles[row] = round_up(-(-extents[row] // pieces), plan.lanes if row in plan.modes else 1)
            room = most(room // extents[row], 1)
    plan.tiles |= tiles
