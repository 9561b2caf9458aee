"""A CPU's loops: whole groups of lanes and a masked one, streamed maps, and transposed tiles."""

import functools
from collections.abc import Sequence

from lazyexpr.codegen.cpu import prefetch
from lazyexpr.codegen.cpu.chain import Chain
from lazyexpr.codegen.cpu.strips import Strip
from lazyexpr.codegen.cpu.target import CACHE_LINE, CpuTarget
from lazyexpr.codegen.handoff import Handoff, Records
from lazyexpr.codegen.items import Item, each
from lazyexpr.codegen.lowering import Emit, Lowering
from lazyexpr.codegen.storage import ONE_LANE, spill_type
from lazyexpr.codegen.target import Lanes
from lazyexpr.dtypes import native
from lazyexpr.ir import kernel as ir
from lazyexpr.ssa import Value, select


class CpuLowering(Lowering):
    target: CpuTarget

    def __init__(self, target: CpuTarget) -> None:
        super().__init__(target)
        self._prefetcher = prefetch.Prefetcher(self, target)

    def block(self, body: Sequence[ir.Statement]) -> None:
        self._prefetcher.before(body)
        super().block(body)

    def statement(self, statement: ir.Statement) -> None:
        if isinstance(statement, ir.Stage):
            self._stage(statement)
        elif isinstance(statement, ir.Loop) and statement.mode is ir.Mode.STRIP:
            Strip(self, statement).run()
        elif isinstance(statement, ir.Loop) and _is_plain_map(statement):
            self._map(statement)
        else:
            super().statement(statement)

    def handoff(self, carry: ir.Carry, records: Records) -> Handoff:
        return Chain(self.target, carry.monoid, records, self.lanes.width)

    def traverse(self, axis: int, has_lanes: bool, body: Emit, end_block: Emit | None = None) -> None:
        """With lanes: whole groups of them, then one masked group."""
        (start, stop, _), width = self.spans[axis], self.kernel.lanes
        if not has_lanes:
            self.in_steps(axis, start, stop, 1, body, end_block)
            return
        left_over = (stop - start) & (width - 1)
        self.lanes = Lanes(axis, width)
        self.in_steps(axis, start, stop - left_over, width, body, end_block)
        with self.builder.when(left_over.ne(0)):
            self.positions[axis], self.lanes = stop - left_over, Lanes(axis, width, left_over)
            body()
            if end_block:
                end_block()
        self.lanes = ONE_LANE

    def _map(self, loop: ir.Loop) -> None:
        """A loop whose lanes may be grouped in any way, since no result depends on it.

        Whole groups start on a cache line of the result, if that is streamed. The ragged head and tail
        share one copy of the masked code, a single register wide so that it is quick to compile.
        """
        width = self.kernel.lanes
        start, stop, _ = self.spans[loop.axis]
        head = start
        stores = [s.access for s in loop.body if isinstance(s, ir.Store) and s.streaming]
        if store := next((access for access in stores if prefetch.is_dense(access, loop.axis)), None):
            self.positions[loop.axis], itemsize = start, store.dtype.itemsize
            gap = -self.target.address(self.place(store)[0].pointer) & (min(width * itemsize, CACHE_LINE) - 1)
            head = (start + gap // itemsize).min(stop)
        tail = stop - ((stop - head) & (width - 1))
        self.lanes = Lanes(loop.axis, width)
        self.in_steps(loop.axis, head, tail, width, lambda: self.block(loop.body))

        widest = max((self.dtypes[s.name].itemsize for s in loop.body if hasattr(s, "name")), default=1)
        narrow = min(max(self.target.instructions.vector_bytes // min(widest, 8), 2), width)
        with self.builder.count(start.like(0 if store else 1), 2) as end:
            first, last = select(end.eq(0), start, tail), select(end.eq(0), head, stop)
            with self.builder.count(first, last, narrow) as position:
                self.positions[loop.axis] = position
                self.lanes = Lanes(loop.axis, narrow, (last - position).min(narrow))
                self.block(loop.body)
        self.lanes = ONE_LANE

    def _stage(self, stage: ir.Stage) -> None:
        """Square blocks are transposed in registers; the ragged edges go one element at a time."""
        (dense, _), (sparse, _) = stage.place.steps
        dtype = native(stage.access.dtype)
        side = min(32 // spill_type(dtype).itemsize, 8)
        (dense_start, dense_stop, _), (sparse_start, sparse_stop, _) = self.spans[dense], self.spans[sparse]
        dense_edge = dense_stop - ((dense_stop - dense_start) & (side - 1))
        sparse_edge = sparse_stop - ((sparse_stop - sparse_start) & (side - 1))

        with (
            self.builder.count(sparse_start, sparse_edge, side) as column,
            self.builder.count(dense_start, dense_edge, side) as row,
        ):
            self.lanes, self.positions[dense] = Lanes(dense, side), row
            block = []
            for k in range(side):
                self.positions[sparse] = column + k
                block.append([self.load(stage.access)])
                self.positions[sparse] += side  # the same place in the next column of blocks
                self.target.prefetch(self.place(stage.access)[0].pointer, 1)
            self.positions[sparse] = column
            for k, (element,) in enumerate(_transposed(block)):
                self.positions[dense] = row + k
                self.keep(stage.place, dtype, element)

        self.lanes = ONE_LANE
        for first_row, first_column, last_column in (
            (dense_edge, sparse_start, sparse_edge),
            (dense_start, sparse_edge, sparse_stop),
        ):
            with (
                self.builder.count(first_column, last_column) as self.positions[sparse],
                self.builder.count(first_row, dense_stop) as self.positions[dense],
            ):
                self.keep(stage.place, dtype, self.load(stage.access))


def _is_plain_map(loop: ir.Loop) -> bool:
    grouped = ir.Fold | ir.Scan | ir.Carry | ir.Loop | ir.Keep | ir.Recall
    return loop.mode is ir.Mode.LANES and not any(isinstance(statement, grouped) for statement in loop.body)


def _transposed(rows: list[Item]) -> list[Item]:
    """Swap the off-diagonal quarters of ever smaller squares."""
    side = span = len(rows)
    while span := span // 2:
        low = [side + lane - span if lane & span else lane for lane in range(side)]
        high = [side + lane if lane & span else lane + span for lane in range(side)]
        rows = [
            each(functools.partial(_pick, high if k & span else low), rows[k & ~span], rows[k | span])
            for k in range(side)
        ]
    return rows


def _pick(order: list[int], first: Value, second: Value) -> Value:
    return first.shuffle(order, second)
