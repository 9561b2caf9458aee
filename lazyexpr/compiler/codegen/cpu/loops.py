"""A CPU's loops: whole groups of lanes and a masked one, streamed maps, and transposed tiles."""

from collections.abc import Sequence

from lazyexpr.compiler.codegen import indirect
from lazyexpr.compiler.codegen.cpu import outlining, packing, prefetch
from lazyexpr.compiler.codegen.cpu.chain import Chain
from lazyexpr.compiler.codegen.cpu.early_exit import run_until_decided
from lazyexpr.compiler.codegen.cpu.interleaving import Columns, columns
from lazyexpr.compiler.codegen.cpu.nans import Nans
from lazyexpr.compiler.codegen.cpu.shortcuts import FirstBest, WideningSum
from lazyexpr.compiler.codegen.cpu.strips import Strip
from lazyexpr.compiler.codegen.cpu.target import CACHE_LINE, CpuTarget
from lazyexpr.compiler.codegen.cpu.transposing import Window, transposed, windows
from lazyexpr.compiler.codegen.folds import Accumulator, Scanner
from lazyexpr.compiler.codegen.handoff import Handoff, Records
from lazyexpr.compiler.codegen.items import Item, choose, combine, identity
from lazyexpr.compiler.codegen.lowering import SUM_BLOCK, Emit, Lowering
from lazyexpr.compiler.codegen.storage import ONE_LANE, fill, spill, spill_type
from lazyexpr.compiler.codegen.target import Lanes
from lazyexpr.compiler.ir import kernel as ir
from lazyexpr.compiler.ir.stopping import may_stop
from lazyexpr.compiler.maths.elements import Element
from lazyexpr.compiler.ssa import Value, Variable, select
from lazyexpr.dtypes import DType, native


class CpuLowering(Lowering):
    target: CpuTarget

    def __init__(self, target: CpuTarget) -> None:
        super().__init__(target)
        self._nans = Nans(target)
        self._prefetcher = prefetch.Prefetcher(self, target)
        self._windows: dict[ir.Statement, Window | Columns] = {}

    def block(self, body: Sequence[ir.Statement]) -> None:
        if not self.target.is_quick:
            self._prefetcher.before(body)
        super().block(body)

    def statement(self, statement: ir.Statement) -> None:
        if isinstance(statement, ir.Recurrence | ir.While):
            self._nans.enter(statement)
        if isinstance(statement, ir.Load | ir.Store) and (window := self._windows.get(statement)):
            window.step()
        elif isinstance(statement, ir.Stage):
            self._stage(statement)
        elif isinstance(statement, ir.RowScan):
            self._scan_row(statement)
        elif isinstance(statement, ir.Loop) and statement.mode is ir.Mode.STRIP:
            Strip(self, statement).run()
        elif isinstance(statement, ir.Loop) and _is_plain_map(statement):
            self._map(statement)
        else:
            super().statement(statement)
        if isinstance(statement, ir.Fold | ir.Scan | ir.RowScan):
            for name, dtype in zip(statement.names, statement.monoid.dtypes, strict=True):
                self._nans.computed(name, dtype)

    def loop(self, loop: ir.Loop) -> None:
        outer = self._windows
        if not self.target.is_quick:
            self._windows = outer | windows(self, self.target, loop) | columns(self, self.target, loop)
        if may_stop(loop):
            run_until_decided(self, loop)
        else:
            super().loop(loop)
        self._windows = outer

    def apply(self, step: ir.Apply, operands: Item) -> Element:
        dtypes = [self.dtypes[name] for name in step.operands]
        operands = self._nans.operands(step, operands, dtypes)
        if self.target.is_quick and step.operator.cost(dtypes[0]) >= outlining.LONG_OPERATOR:
            register_bytes = self.target.instructions.vector_bytes
            return outlining.call(step.operator, operands, dtypes, step.dtype, register_bytes)
        return super().apply(step, operands)

    def scanner(self, scan: ir.Scan, start: Item, axis: int, width: int, across_lanes: bool) -> Scanner:
        for statement in ir.walk(self.kernel.body):
            if isinstance(statement, ir.Pack) and statement.access.computed in scan.names:
                return packing.Cursor(scan, start, statement, width)
        return super().scanner(scan, start, axis, width, across_lanes)

    def pack(self, pack: ir.Pack) -> None:
        pointer, chosen = self.place(pack.access)[0].pointer, indirect.chosen_lanes(self, pack)
        packing.pack(self.target, pointer, pack.access.dtype, self.stored(pack.value), chosen)

    def stored(self, name: int) -> Element:
        return self._nans.settled(name, self.values[name])

    def accumulator(self, fold: ir.Fold, axis: int, width: int, across_lanes: bool) -> Accumulator:
        long = not self.kernel.axes[axis].short
        if fold.addend is not None:
            return WideningSum(self.builder, fold.monoid, width, long, fold.addend)
        if fold.shortcut is ir.Shortcut.FIRST_BEST:
            return FirstBest(self.builder, fold.monoid, width, long, self.spans[axis].start)
        return super().accumulator(fold, axis, width, across_lanes)

    def handoff(self, carry: ir.Carry, records: Records) -> Handoff:
        return Chain(self.target, carry.monoid, records, self.lanes.width)

    def traverse(self, axis: int, has_lanes: bool, body: Emit, end_block: Emit | None = None) -> None:
        """With lanes: whole groups of them, then one masked group."""
        (start, stop, _), width = self.spans[axis], self.kernel.lanes
        if not has_lanes:
            self.in_steps(axis, start, stop, 1, body, end_block)
            return
        if self.target.is_quick:
            self._all_masked(axis, width, body, end_block)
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

    def _all_masked(self, axis: int, width: int, body: Emit, end_block: Emit | None = None) -> None:
        """The same groups, in the same blocks, with one copy of the body."""
        start, stop, _ = self.spans[axis]

        def groups(first: Value, last: Value) -> None:
            with self.builder.count(first, last, width) as position:
                self.positions[axis] = position
                self.lanes = Lanes(axis, width, (last - position).min(width))
                body()

        if end_block:
            block, tail = Variable(start), stop - ((stop - start) & (width - 1))
            with self.builder.loop(lambda: block.get() < stop):
                first = block.get()
                block.set(select(first < tail, (first + width * SUM_BLOCK).min(tail), stop))
                groups(first, block.get())
                end_block()
        else:
            groups(start, stop)
        self.lanes = ONE_LANE

    def _map(self, loop: ir.Loop) -> None:
        """A loop whose lanes may be grouped in any way, since no result depends on it.

        Whole groups start on a cache line of the result, if that is streamed. The ragged head and tail
        share one copy of the masked code, a single register wide so that it is quick to compile.
        """
        widest = max((_register_bytes(s) for s in loop.body), default=1)
        width = self.kernel.lanes
        narrow = min(max(self.target.instructions.vector_bytes // widest, 2), width)
        if self.target.is_quick:
            self._all_masked(loop.axis, narrow, lambda: self.block(loop.body))
            return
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

        with self.builder.count(start.like(0 if store else 1), 2) as end:
            first, last = select(end.eq(0), start, tail), select(end.eq(0), head, stop)
            with self.builder.count(first, last, narrow) as position:
                self.positions[loop.axis] = position
                self.lanes = Lanes(loop.axis, narrow, (last - position).min(narrow))
                self.block(loop.body)
        self.lanes = ONE_LANE

    def _scan_row(self, scan: ir.RowScan) -> None:
        position, width, dtypes = self.positions[scan.axis], self.lanes.width, scan.monoid.dtypes

        def row(step: Value) -> list[tuple[Value, DType]]:
            pointers = [select((step & 1).eq(0), *map(self._scratch, pair)) for pair in scan.rows]
            return list(zip(pointers, dtypes, strict=True))

        kept = [fill(self.target, pointer, dtype, width) for pointer, dtype in row(position - 1)]
        before = choose(position.eq(0), identity(self.builder, scan.monoid, width), kept)
        after = combine(scan.monoid, before, self._item(scan.operands))
        for (pointer, dtype), element in zip(row(position), after, strict=True):
            spill(self.target, pointer, dtype, element, width)
        for name, dtype, element in zip(scan.names, dtypes, before if scan.exclusive else after, strict=True):
            self._define(name, dtype, element)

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
            for k, (element,) in enumerate(transposed(block)):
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
    grouped = ir.Fold | ir.Scan | ir.RowScan | ir.Carry | ir.Loop | ir.Keep | ir.Recall
    return loop.mode is ir.Mode.LANES and not any(isinstance(statement, grouped) for statement in loop.body)


def _register_bytes(statement: ir.Statement) -> int:
    """For one lane of the value that it defines."""
    if isinstance(statement, ir.Load | ir.Store):
        return min(statement.access.dtype.itemsize, 8)
    if isinstance(statement, ir.Position | ir.TileNumber):
        return 8
    if isinstance(statement, ir.While):
        dtypes = (*statement.dtypes, *(step.dtype for step in (*statement.test, *statement.steps)))
        return min(max(dtype.itemsize for dtype in dtypes), 8)
    return min(statement.dtype.itemsize, 8) if hasattr(statement, "dtype") else 1
