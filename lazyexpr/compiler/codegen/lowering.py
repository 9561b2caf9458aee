"""The lowering of statements and loops.

A value has one lane until it meets the loop with lanes, so what is the same for a whole row is
computed once with no analysis.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from lazyexpr.compiler.codegen import indirect, storage
from lazyexpr.compiler.codegen.folds import Accumulator, ProductScanner, Scanner
from lazyexpr.compiler.codegen.handoff import Handoff, Records
from lazyexpr.compiler.codegen.items import Item, identity
from lazyexpr.compiler.codegen.routines import LoopState, run_while
from lazyexpr.compiler.codegen.storage import ONE_LANE
from lazyexpr.compiler.codegen.target import Lanes, Place, Span, Target
from lazyexpr.compiler.ir import kernel as ir
from lazyexpr.compiler.maths.elements import Element
from lazyexpr.compiler.operators import apply
from lazyexpr.compiler.ssa import Value
from lazyexpr.dtypes import I32, I64, DType, native

SUM_BLOCK = 32  # steps of a plain running sum between exact additions

Emit = Callable[[], None]  # writes some code where the builder stands
States = dict[ir.Fold | ir.Scan | ir.Recurrence, Accumulator | Scanner | LoopState]


class Lowering(ABC):
    def __init__(self, target: Target) -> None:
        self.target = target
        self.kernel = target.kernel
        self.builder = target.builder
        self.values: dict[int, Element] = {}
        self.dtypes: dict[int, DType] = {}
        self.positions: dict[int, Value] = {}  # of the first lane, for the axis with lanes
        self.spans: dict[int, Span] = {}
        self.lanes = ONE_LANE
        self._states: States = {}
        self._handoffs: dict[tuple[int, ...], Handoff] = {}
        self._task_strides: dict[int, Value] = {}
        self._task = self.number(0)

    def run(self) -> None:
        zero = self.number(0)
        accesses = [
            s.access for s in ir.walk(self.kernel.body) if isinstance(s, ir.Load | ir.Store | ir.Stage)
        ]
        numbers = {access.argument for access in accesses} | ({self.kernel.control} - {None})
        self._pointers = {n: self.target.pointer(n) for n in numbers if n is not None}
        self.spans = {
            n: Span(zero, self.number(axis.extent), zero) for n, axis in enumerate(self.kernel.axes)
        }
        with self.target.tasks() as self._task:
            self._locate_task()
            self.block(self.kernel.body)

    def _locate_task(self) -> None:
        rest, stride = self._task, self._task.like(1)
        for number in reversed(self.kernel.grid):
            axis = self.kernel.axes[number]
            assert axis.tile is not None
            extent, tile = self.number(axis.extent), self.number(axis.tile)
            self._task_strides[number] = stride
            which = rest
            if number != self.kernel.grid[0]:
                count = (extent + tile - 1) // tile
                which, rest, stride = rest % count, rest // count, stride * count
            self.spans[number] = Span(which * tile, (which * tile + tile).min(extent), which)

    def block(self, body: Sequence[ir.Statement]) -> None:
        for statement in body:
            self.statement(statement)

    def statement(self, statement: ir.Statement) -> None:
        match statement:
            case ir.Constant(name, dtype, content):
                self._define(name, dtype, storage.constant(self.builder, content, dtype))
            case ir.Scalar(name, dtype, argument):
                place = Place(self.target.argument(argument), 0)
                self._define(name, dtype, storage.read(self.target, place, dtype, ONE_LANE))
            case ir.Position(name, linear):
                first, step = self.linear(linear, dtype=I64), self._lane_step(linear, I64)
                steps = self.builder.vector(self.lanes.offsets, I64)
                self._define(name, I64, first if step is None else first + steps * step)
            case ir.TileNumber(name, axis):
                self._define(name, I64, self.spans[axis].tile_number.to(I64))
            case ir.Apply(name, dtype, _, operands):
                self._define(name, dtype, self.apply(statement, self._item(operands)))
            case ir.Search(name):
                self._define(name, I64, indirect.search(self, statement))
            case ir.Pack():
                self.pack(statement)
            case ir.Accumulate():
                indirect.accumulate(self, statement)
            case ir.Load(name, access):
                self._define(name, native(access.dtype), self.load(access))
            case ir.Store():
                self.store(statement)
            case ir.Check(condition, failure):
                failed, mask = self.value(condition), self.mask
                with self.builder.when((failed if mask is None else failed & mask).any(), rare=True):
                    self.target.report(self.builder.constant(failure + 1, I32), self.control)
            case ir.Keep(value, place):
                self.keep(place, self.dtypes[value], self.values[value])
            case ir.Recall(name, dtype, place):
                self._define(name, dtype, self.recall(place, dtype))
            case ir.Fold() | ir.Scan():
                self._advance(statement)
            case ir.Recurrence():
                self._recur(statement)
            case ir.While():
                self.define_all(statement.names, statement.dtypes, run_while(self, statement))
            case ir.Carry():
                self._carry(statement)
            case ir.Loop():
                self.loop(statement)
            case _:
                raise NotImplementedError(f"this target has no form of {statement}")

    def loop(self, loop: ir.Loop) -> None:
        has_lanes = loop.mode is not ir.Mode.SERIAL
        states = self.open_states(loop, self.kernel.lanes if has_lanes else self.lanes.width, has_lanes)
        self.start_recurrences(states)
        in_blocks = [state for state in states.values() if isinstance(state, Accumulator) and state.in_blocks]

        def end_block() -> None:
            for state in in_blocks:
                state.end_block()

        self.traverse(loop.axis, has_lanes, lambda: self.block(loop.body), end_block if in_blocks else None)
        self.close_states(states)

    @abstractmethod
    def traverse(self, axis: int, has_lanes: bool, body: Emit, end_block: Emit | None = None) -> None:
        """Run `body` over the task's span of an axis, in groups that never depend on an address."""

    def in_steps(
        self, axis: int, start: Value, stop: Value, step: int, body: Emit, end_block: Emit | None = None
    ) -> None:
        """A plain loop. `end_block` follows each few steps of it."""
        if end_block is None:
            with self.builder.count(start, stop, step) as self.positions[axis]:
                body()
            return
        with self.builder.count(start, stop, step * SUM_BLOCK) as block:
            self.in_steps(axis, block, (block + step * SUM_BLOCK).min(stop), step, body)
            end_block()

    def open_states(self, loop: ir.Loop, width: int, across_lanes: bool) -> States:
        states: States = {}
        for statement in loop.body:
            if isinstance(statement, ir.Fold):
                states[statement] = self.accumulator(statement, loop.axis, width, across_lanes)
            elif isinstance(statement, ir.Scan):
                start = self._item(statement.carry) or identity(self.builder, statement.monoid, 1)
                states[statement] = self.scanner(statement, start, loop.axis, width, across_lanes)
            elif isinstance(statement, ir.Recurrence):
                states[statement] = LoopState(self, statement, width)
        self._states |= states
        return states

    def start_recurrences(self, states: States) -> None:
        for state in states.values():
            if isinstance(state, LoopState):
                state.start()

    def accumulator(self, fold: ir.Fold, axis: int, width: int, across_lanes: bool) -> Accumulator:
        return Accumulator(self.builder, fold.monoid, width, across_lanes, not self.kernel.axes[axis].short)

    def scanner(self, scan: ir.Scan, start: Item, axis: int, width: int, across_lanes: bool) -> Scanner:
        if scan.only_last and across_lanes:
            return ProductScanner(scan, start, width)
        return Scanner(scan, start, width, across_lanes)

    def close_states(self, states: States) -> None:
        for statement, state in states.items():
            if isinstance(state, Accumulator):
                self.define_all(statement.names, state.dtypes, state.result())
            elif isinstance(state, Scanner) and state.scan.carry:
                self._handoffs[state.scan.carry].settle(state.last())

    def _advance(self, statement: ir.Fold | ir.Scan) -> None:
        state = self._states[statement]
        assert not isinstance(state, LoopState)
        item, mask = self._item(statement.operands), self.mask if state.needs_mask else None
        if isinstance(state, Accumulator):
            state.add(item, mask)
        else:
            self.define_all(statement.names, state.dtypes, state.advance(item, mask))

    def _recur(self, recurrence: ir.Recurrence) -> None:
        state = self._states[recurrence]
        assert isinstance(state, LoopState)
        state.begin_turn()
        self.define_all(recurrence.names, recurrence.dtypes, state.end_turn())

    def _carry(self, carry: ir.Carry) -> None:
        carries = [s for s in ir.walk(self.kernel.body) if isinstance(s, ir.Carry)]
        sizes = [other.record_bytes for other in carries]
        start = ir.CONTROL_HEADER + sum(sizes[: carries.index(carry)])
        records = Records(
            own=self.control.offset(self._task.to(I64) * sum(sizes) + start),
            spacing=self._task_strides[carry.axis].to(I64) * sum(sizes),
            tile_number=self.spans[carry.axis].tile_number,
        )
        handoff = self._handoffs[carry.names] = self.handoff(carry, records)
        earlier = handoff.exchange(self._item(carry.totals), self._item(carry.floor), self.mask)
        self.define_all(carry.names, carry.monoid.dtypes, earlier)

    @abstractmethod
    def handoff(self, carry: ir.Carry, records: Records) -> Handoff: ...

    def apply(self, step: ir.Apply, operands: Item) -> Element:
        return apply(step.operator, operands, [self.dtypes[name] for name in step.operands], step.dtype)

    def load(self, access: ir.Access) -> Element:
        place, lanes = self.place(access)
        return storage.read(self.target, place, access.dtype, lanes)

    def store(self, store: ir.Store) -> None:
        place, lanes = self.place(store.access)
        storage.write(
            self.target, place, store.access.dtype, self.stored(store.value), lanes, store.streaming
        )

    def pack(self, pack: ir.Pack) -> None:
        indirect.pack(self, pack)

    def stored(self, name: int) -> Element:
        """A value as it goes to memory."""
        return self.values[name]

    def recall(self, place: ir.Linear, dtype: DType) -> Element:
        return storage.fill(self.target, self._scratch(place), dtype, self.lanes.width)

    def keep(self, place: ir.Linear, dtype: DType, element: Element) -> None:
        storage.spill(self.target, self._scratch(place), dtype, element, self.lanes.width)

    def number(self, number: int | ir.Size, dtype: DType | None = None) -> Value:
        """In the target's type for indices, unless another is given."""
        dtype = self.target.index_type if dtype is None else dtype
        if isinstance(number, ir.Size):
            return self.target.size(number).to(dtype)
        return self.builder.constant(number, dtype)

    def linear(self, linear: ir.Linear, within_tile: bool = False, dtype: DType | None = None) -> Value:
        total = self.number(linear.constant, dtype)
        for axis, step in linear.steps:
            position = self.positions[axis] - self.spans[axis].start if within_tile else self.positions[axis]
            total += position.to(total.dtype) * self.number(step, dtype)
        return total

    def _lane_step(self, linear: ir.Linear, dtype: DType | None = None) -> int | Value | None:
        step = dict(linear.steps).get(self.lanes.axis)
        return self.number(step, dtype) if isinstance(step, ir.Size) else step

    def place(self, access: ir.Access) -> tuple[Place, Lanes]:
        """Where the lanes' elements are. If all lanes have the same one, a single lane serves."""
        offset, stride, scatter = self.linear(access.offset), self._lane_step(access.offset), None
        if access.computed is not None:
            computed = self.value(access.computed)
            offset, scatter = (offset.to(I64) + computed, None) if computed.lanes == 1 else (offset, computed)
        place = Place(
            self._pointers[access.argument].offset(offset), 0 if stride is None else stride, scatter
        )
        return place, ONE_LANE if stride is None and scatter is None else self.lanes

    def _scratch(self, place: ir.Linear) -> Value:
        return self.target.scratch.offset(self.linear(place, within_tile=True))

    @property
    def worker(self) -> Value:
        """An int64 that no other task has, nor on a GPU any other thread."""
        return self._task.to(I64)

    @property
    def mask(self) -> Value | None:
        """Which lanes stand at positions that exist; None if all do."""
        return self.lanes.mask

    @property
    def control(self) -> Value:
        assert self.kernel.control is not None
        return self._pointers[self.kernel.control]

    def row_of_task(self, axis: int) -> Value:
        """The task's number among those that have the same tile of the slowest axis."""
        return self._task % self._task_strides[axis]

    def _item(self, names: Sequence[int]) -> Item:
        return [self.values[name] for name in names]

    def value(self, name: int) -> Value:
        value = self.values[name]
        assert isinstance(value, Value)
        return value

    def _define(self, name: int, dtype: DType, element: Element) -> None:
        self.values[name], self.dtypes[name] = element, dtype

    def define_all(self, names: Sequence[int], dtypes: Sequence[DType], item: Item) -> None:
        for name, dtype, element in zip(names, dtypes, item, strict=True):
            self._define(name, dtype, element)
