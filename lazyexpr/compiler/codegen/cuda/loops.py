"""Loops that are dealt out among the threads of a block.

All threads of a block take the same steps, so that they can meet at a shuffle or a barrier anywhere.
One whose position does not exist is not *alive*: it reads zeros, and writes nothing. Threads that no
enclosing loop tells apart compute the same values, and the first of them stores.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from lazyexpr.compiler.codegen import storage
from lazyexpr.compiler.codegen.cuda import signs
from lazyexpr.compiler.codegen.cuda.folds import TeamAccumulator, TeamScanner
from lazyexpr.compiler.codegen.cuda.lookback import LookBack
from lazyexpr.compiler.codegen.cuda.target import CudaTarget, both
from lazyexpr.compiler.codegen.cuda.teams import barrier
from lazyexpr.compiler.codegen.folds import Accumulator, Scanner
from lazyexpr.compiler.codegen.handoff import Handoff, Records
from lazyexpr.compiler.codegen.items import Item, each, join_lanes, registers, shuffled, split_lanes
from lazyexpr.compiler.codegen.lowering import Emit, Lowering
from lazyexpr.compiler.codegen.storage import spill_type
from lazyexpr.compiler.codegen.target import Lanes, Place
from lazyexpr.compiler.ir import kernel as ir
from lazyexpr.compiler.maths.elements import Element, parts
from lazyexpr.compiler.ssa import Value
from lazyexpr.dtypes import F16, F32, I32, I64, U16, DType, native

# Rounding these once to float16 gives what rounding to float32 first does, and they come in pairs.
_PACKED_HALVES = {"add": Value.__add__, "subtract": Value.__sub__, "multiply": Value.__mul__}
_LONG_OPERATOR = 10  # in the units of Operator.cost
_MATHS_BYTES = 16  # of the lanes that go through such an operator together


class CudaLowering(Lowering):
    target: CudaTarget

    def __init__(self, target: CudaTarget) -> None:
        super().__init__(target)
        self._threads = [axis.threads for axis in self.kernel.axes]
        self._alive: Value | None = None
        self._alike = target.block.threads - 1  # the bits of a thread's number that no open loop uses
        kept = {s.place.steps[0][0] for s in ir.walk(self.kernel.body) if isinstance(s, ir.Keep)}
        self._held_axes = {axis for axis in kept if self.kernel.axes[axis].steps is not ir.Steps.ANY}
        self._held: dict[ir.Linear, Element] = {}  # what is kept along those axes, in registers
        self._keeps_signs = signs.matter(self.kernel)
        self._meets_at_each_step = any(
            isinstance(statement, ir.Scan)
            or (isinstance(statement, ir.Fold) and not statement.monoid.commutes)
            for statement in ir.walk(self.kernel.body)
        )

    def statement(self, statement: ir.Statement) -> None:
        if isinstance(statement, ir.Stage):
            self._stage(statement)
        else:
            super().statement(statement)

    def traverse(self, axis: int, has_lanes: bool, body: Emit, end_block: Emit | None = None) -> None:
        """Any step may be ragged: predicates cost a GPU little, and one copy of the body compiles sooner."""
        start, stop, _ = self.spans[axis]
        steps, count = self.kernel.axes[axis].steps, self._threads[axis].count
        is_full = steps is ir.Steps.ONE_FULL or (steps is ir.Steps.ANY and count == 1 and not has_lanes)

        def turn(first: Value) -> None:
            with self._own_turn(axis, first, None if is_full else stop, has_lanes):
                if axis in self._held_axes:  # a branch would hide its registers from the later sweeps
                    body()
                else:
                    self._unless_idle(body)

        if steps is ir.Steps.ANY:
            group = count * (self.kernel.lanes if has_lanes else 1)
            self.in_steps(axis, start, stop, group, lambda: turn(self.positions[axis]), end_block)
        else:
            turn(start)

    def _unless_idle(self, body: Emit) -> None:
        """Where no threads meet inside the body, one branch does for all its accesses and saves its work."""
        if self._alive is None or self._alike or self._meets_at_each_step:
            body()
            return
        with self.builder.when(self._alive):
            self._alive = None
            body()

    @contextmanager
    def _own_turn(self, axis: int, first: Value, stop: Value | None, has_lanes: bool) -> Iterator[None]:
        """Move from the block's position to the thread's, which may lie beyond `stop` if one is given."""
        threads, outer = self._threads[axis], (self._alive, self._alike, self.lanes)
        turn, width, run = self.target.team_of(threads).turn, self.kernel.lanes, self.target.block.run
        if has_lanes:
            member = turn & (threads.squad - 1)
            turn = (turn - member) * width + member * run
        self.positions[axis] = position = first + turn.to(first.dtype)
        self._alike &= ~threads.bits
        if stop is not None:
            self._alive = both(self._alive, position < stop)
        if has_lanes:
            active = None if stop is None or width == 1 else _narrowed(stop - position)
            self.lanes = Lanes(axis, width, active, run=run, gap=(threads.squad - 1) * run)
        yield
        self._alive, self._alike, self.lanes = outer

    def accumulator(self, fold: ir.Fold, axis: int, width: int, across_lanes: bool) -> Accumulator:
        if not across_lanes and self._threads[axis].count == 1:
            return super().accumulator(fold, axis, width, across_lanes)
        team, run = self.target.team_of(self._threads[axis]), self.target.block.run if across_lanes else None
        return TeamAccumulator(fold.monoid, team, width, run, long=not self.kernel.axes[axis].short)

    def scanner(self, scan: ir.Scan, start: Item, axis: int, width: int, across_lanes: bool) -> Scanner:
        if not across_lanes and self._threads[axis].count == 1:
            return super().scanner(scan, start, axis, width, across_lanes)
        team, run = self.target.team_of(self._threads[axis]), self.target.block.run if across_lanes else None
        return TeamScanner(scan, start, team, width, run)

    @property
    def worker(self) -> Value:
        return super().worker * self.target.block.threads + self.target.thread.to(I64)

    @property
    def mask(self) -> Value | None:
        return both(self._alive, self.lanes.mask)

    def place(self, access: ir.Access) -> tuple[Place, Lanes]:
        place, lanes = super().place(access)
        return place._replace(align=self.target.alignments.get(access, 1)), lanes._replace(alive=self._alive)

    def load(self, access: ir.Access) -> Element:
        if access.dtype != F16 or not self._keeps_signs:
            return super().load(access)
        place, lanes = self.place(access)
        return signs.widened(*self.target.read(place, U16, 1, lanes))

    def store(self, store: ir.Store) -> None:
        place, lanes = self.place(store.access)
        if self._alike:
            if any(_may_be_in_place(store, statement) for statement in ir.walk(self.kernel.body)):
                barrier(self.builder)  # the other threads must have read the old value
            lanes = lanes._replace(alive=both(lanes.alive, (self.target.thread & self._alike).eq(0)))
        dtype, element = store.access.dtype, self.values[store.value]
        if dtype == F16:  # it is a half already, and may never have left its register
            (x,) = parts(element)
            dtype, element = U16, signs.narrowed(x) if self._keeps_signs else x.to(F16).view(U16)
        storage.write(self.target, place, dtype, element, lanes)

    def apply(self, step: ir.Apply, operands: Item) -> Element:
        if step.dtype == F16 and (operation := _PACKED_HALVES.get(step.operator.name)):
            return operation(*(parts(operand)[0].to(F16) for operand in operands)).to(F32)
        signed = signs.changed(step.operator.name, self.dtypes[step.operands[0]], operands[0])
        if signed is not None:
            return signed
        count = max(_MATHS_BYTES // step.dtype.itemsize, 1)
        width = max((value.lanes for value in registers(operands)), default=1)
        if width <= count or step.operator.cost(self.dtypes[step.operands[0]]) < _LONG_OPERATOR:
            return super().apply(step, operands)
        # A long function's rare branches would keep the temporaries of all the lanes alive at once.
        operands, results = each(lambda value: value.spread(width), operands), []
        for first in range(0, width, count):
            chunk = shuffled(operands, range(first, min(first + count, width)))
            results += split_lanes([super().apply(step, chunk)])
        return join_lanes(results)[0]

    def handoff(self, carry: ir.Carry, records: Records) -> Handoff:
        stride = self._alike & -self._alike or 1
        sharers = ir.Threads(self._alike // stride + 1, stride)
        return LookBack(self.target, carry.monoid, records, self.lanes.width, sharers)

    def keep(self, place: ir.Linear, dtype: DType, element: Element) -> None:
        if place.steps[0][0] in self._held_axes:
            self._held[place] = element
        else:
            storage.write(
                self.target, self._own_scratch(place, dtype), spill_type(dtype), element, self._all_lanes
            )

    def recall(self, place: ir.Linear, dtype: DType) -> Element:
        if place in self._held:
            return self._held[place]
        if len(place.steps) > 1:
            return super().recall(place, dtype)  # from a staged tile, which the block shares
        return storage.read(self.target, self._own_scratch(place, dtype), spill_type(dtype), self._all_lanes)

    @property
    def _all_lanes(self) -> Lanes:
        return Lanes(-1, self.lanes.width, run=self.lanes.width)

    def _own_scratch(self, place: ir.Linear, dtype: DType) -> Place:
        """At each step the threads' places are side by side, and so in different banks."""
        ((axis, _),), size = place.steps, spill_type(dtype).itemsize
        group = self._threads[axis].count * (self.lanes.width if axis == self.lanes.axis else 1)
        step = (self.positions[axis] - self.spans[axis].start) // group
        slot = step * self.target.block.threads + self.target.thread.to(step.dtype)
        nbytes = size * self.lanes.width
        pointer = self.target.scratch.offset(self.number(place.constant) + slot * nbytes)
        return Place(pointer, size, align=min(nbytes & -nbytes, 16))

    def _stage(self, stage: ir.Stage) -> None:
        """The two axes swap threads while the tile is read. All of it is filled, if only with zeros."""
        (dense, row_bytes), (sparse, _) = stage.place.steps
        dtype, threads = spill_type(native(stage.access.dtype)), self._threads
        (dense_start, dense_stop, _), (sparse_start, sparse_stop, _) = self.spans[dense], self.spans[sparse]

        def move() -> None:
            element = self.load(stage.access)
            pointer = self.target.scratch.offset(self.linear(stage.place, within_tile=True))
            place = Place(pointer, self.number(row_bytes))
            storage.write(self.target, place, dtype, element, Lanes(-1, self.lanes.width))

        barrier(self.builder)  # the last task may still be reading its tile
        threads[dense], threads[sparse] = threads[sparse], threads[dense]
        side = threads[dense].count * self.kernel.lanes
        for first in range(0, side, threads[sparse].count):
            with (
                self._own_turn(sparse, sparse_start + first, sparse_stop, has_lanes=False),
                self._own_turn(dense, dense_start, dense_stop, has_lanes=True),
            ):
                move()
        threads[dense], threads[sparse] = threads[sparse], threads[dense]
        barrier(self.builder)


def _narrowed(count: Value) -> Value:
    """A count of positions as 32 bits, which is right for any that a step could reach."""
    return count if count.dtype == I32 else count.min(1 << 30).to(I32)


def _may_be_in_place(store: ir.Store, statement: ir.Statement) -> bool:
    if not isinstance(statement, ir.Load):
        return False
    read, written = (dict(access.offset.steps).keys() for access in (statement.access, store.access))
    return read == written
