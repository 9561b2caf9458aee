"""From a scheduled expression to the kernel IR: loops and statements in order.

Each term goes in the deepest loop that it depends on. A term's *stage* counts the folds at its level
that it must wait for, and all that sweeps one axis at one stage shares a loop. A costly value that
a later sweep needs again is kept in scratch memory.
"""

import functools
import math
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator

from lazyexpr.compiler.ir import kernel as ir
from lazyexpr.compiler.ir.stopping import FINDING_BYTES, racing_loop
from lazyexpr.compiler.maths.elements import register_type
from lazyexpr.compiler.operators import Operator
from lazyexpr.compiler.plan import terms
from lazyexpr.compiler.plan.index import Affine
from lazyexpr.compiler.plan.keeping import is_worth_hoisting, is_worth_keeping
from lazyexpr.compiler.plan.routines import instantiated
from lazyexpr.compiler.plan.schedule import Schedule
from lazyexpr.compiler.plan.symbols import least
from lazyexpr.compiler.plan.terms import ROOT, Term, in_order
from lazyexpr.dtypes import DType

_SHORT_SWEEP = 32


class Sequencer:
    """Builds `kernel`, and collects what each launch of it must be given."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self.tree = schedule.tree
        self.sizes: list[int] = []
        self.buffers: dict[int, int] = {}  # each one's bytes among the arguments
        self.failures: list[ir.Failure] = []
        self.traffic: list[Term] = []  # reads and writes in program order
        self._names: dict[tuple[Term, int], int] = {}
        self._accesses: dict[Term, ir.Access] = {}
        self._scratch_used = 0
        self._numbers = {axis: number for number, axis in enumerate(sorted(set(self.tree.paths) - {ROOT}))}

        axes = tuple(map(self._axis, self._numbers))
        self._rows = {term: self._reserve_rows(term) for term in self.tree.row_scans}
        body = self._block(ROOT, schedule.nest.writes, set(), {}, {})
        carries = [s for s in ir.walk(body) if isinstance(s, ir.Carry)]
        records = sum(carry.record_bytes for carry in carries)
        self.control_bytes = ir.CONTROL_HEADER + records * schedule.tasks if carries or self.failures else 0
        grid = tuple(self._numbers[axis] for axis in schedule.tiles)
        if schedule.split is not None and racing_loop(body, grid):
            self.control_bytes = ir.CONTROL_HEADER + FINDING_BYTES * self.tree.trips(
                self.tree.parent(schedule.split)
            )
        self.kernel = ir.Kernel(
            axes,
            grid=grid,
            lanes=schedule.lanes,
            sizes=len(self.sizes),
            arguments=tuple(self.buffers.values()) + (8,) * bool(self.control_bytes),
            control=len(self.buffers) if self.control_bytes else None,
            body=body,
            block=schedule.block(self._scratch_used),
        )

    def _axis(self, axis: int) -> ir.Axis:
        extent, tile = self.tree.extents[axis], self.schedule.tiles.get(axis)
        steps = (extent if tile is None else least(extent, tile)) // self.schedule.group(axis)
        folds = [t.op for t in self.tree.terms if isinstance(t.op, terms.Fold) and t.loop == axis]
        has_lanes = axis in self.schedule.modes
        has_blocks = any(fold.monoid.is_float_sum or (fold.shortcut and has_lanes) for fold in folds)
        short = not has_blocks or steps <= _SHORT_SWEEP
        sizes = self._size(extent), None if tile is None else self._size(tile)
        return ir.Axis(*sizes, short, self.schedule.threads_of(axis), self.schedule.steps(axis))

    def _block(
        self,
        axis: int,
        goals: list[Term],
        outside: set[Term],
        recalls: dict[Term, ir.Linear],
        keeps: dict[Term, ir.Linear],
    ) -> tuple[ir.Statement, ...]:
        """The body of a loop over `axis` that serves `goals`: writes, and folds that this loop closes."""
        body: list[ir.Statement] = []
        closing = [goal for goal in goals if isinstance(goal.op, terms.Fold)]
        roots = [*(x for fold in closing for x in fold.operands), *(g for g in goals if g not in closing)]
        recalls = recalls | self._prepare(axis, roots, recalls, body)
        needed = self._needed(roots, outside, recalls)
        here = [term for term in needed if term.home == axis]

        stages: dict[Term, int] = {}
        sweeps: defaultdict[tuple[int, int], list[Term]] = defaultdict(list)
        for term in needed:
            stages[term] = stage = max((stages.get(operand, 0) for operand in term.operands), default=0)
            if isinstance(term.op, terms.Fold) and term.home == axis:
                sweeps[stage, term.loop].append(term)
                stages[term] += 1
            elif isinstance(term.op, terms.Write) and term.home != axis:
                sweeps[stage, self.tree.paths[term.home][len(self.tree.paths[axis])]].append(term)

        inside = outside.union(here)
        shared = self._share(sweeps, inside, recalls)
        for stage in range(max(stages.values(), default=0) + 1):
            for term in here:
                if stages[term] == stage and not isinstance(term.op, terms.Write):
                    body += self._statements(term, recalls.get(term))
                    if term in keeps:
                        body.append(ir.Keep(self._name(term), keeps[term]))
            for (when, inner), members in sorted(sweeps.items()):
                if when == stage:
                    body.append(self._loop(inner, self._block(inner, members, inside, *shared[when, inner])))
        body += map(self._fold, closing)
        # Stores come last, so that an assignment in place has read its old values by then.
        body += [self._store(term) for term in here if isinstance(term.op, terms.Write)]
        return tuple(body)

    @staticmethod
    def _needed(roots: Iterable[Term], outside: set[Term], recalls: dict[Term, ir.Linear]) -> list[Term]:
        recalled: list[Term] = []

        def stop(term: Term) -> bool:
            if term in recalls and term not in outside:
                recalled.append(term)
            return term in outside or term in recalls

        computed = list(in_order(roots, stop))
        return recalled + computed

    def _share(
        self, sweeps: dict[tuple[int, int], list[Term]], inside: set[Term], recalls: dict[Term, ir.Linear]
    ) -> dict[tuple[int, int], tuple[dict[Term, ir.Linear], dict[Term, ir.Linear]]]:
        """For each sweep, the values that it recalls from scratch memory and those that it keeps there."""
        shared = {sweep: (dict(recalls), dict[Term, ir.Linear]()) for sweep in sweeps}
        first_in: dict[Term, tuple[int, int]] = {}
        for sweep, members in sorted(sweeps.items()):
            own = shared[sweep][0]

            def stop(term: Term, own: dict[Term, ir.Linear] = own) -> bool:
                if term in first_in and term not in own and is_worth_keeping(self.schedule, term):
                    keeps = shared[first_in[term]][1]
                    if place := keeps.get(term) or self._reserve(term, [term.home]):
                        own[term] = keeps[term] = place
                return term in inside or term in own

            roots = [x for m in members for x in (m.operands if isinstance(m.op, terms.Fold) else [m])]
            for term in list(in_order(roots, stop)):
                if term.home == sweep[1]:
                    first_in.setdefault(term, sweep)
        return shared

    def _reserve_rows(self, scan: Term) -> tuple[tuple[ir.Linear, ir.Linear], ...]:
        """These come first, and fusion has seen to it that they fit."""
        assert isinstance(scan.op, terms.RowScan)

        def row(itemsize: int) -> ir.Linear:
            place = ir.Linear(self._size(self._scratch_used), ((self._numbers[scan.home], itemsize),))
            self._scratch_used += self.schedule.scratch_span(scan.home, itemsize, is_staged=False)
            return place

        return tuple((row(size), row(size)) for size in map(_kept_bytes, scan.op.monoid.dtypes))

    def _reserve(self, term: Term, axes: list[int]) -> ir.Linear | None:
        """Scratch memory for a term at each step of `axes`, if there is room."""
        lane_axis = self.schedule.lane_axis_around(term)
        itemsize = _kept_bytes(term.dtype)
        step = itemsize * (1 if lane_axis is None or lane_axis in axes else self.schedule.lanes)
        steps: list[tuple[int, int | ir.Size]] = []
        for axis in reversed(axes):
            steps.insert(0, (self._numbers[axis], self._size(step) if steps else step))
            step = self.schedule.scratch_span(axis, step, is_staged=len(axes) > 1)
        if self._scratch_used + step > self.schedule.scratch_bytes:
            return None
        self._scratch_used += step
        return ir.Linear(self._size(self._scratch_used - step), tuple(steps))

    def _prepare(
        self, axis: int, roots: list[Term], recalls: dict[Term, ir.Linear], body: list[ir.Statement]
    ) -> dict[Term, ir.Linear]:
        """Move reads into scratch memory ahead of the loops that would otherwise do them badly or again."""
        places: dict[Term, ir.Linear] = {}
        rows = list(self.schedule.tiles)[-2:]
        if self.schedule.staged and axis == self.tree.parent(rows[0]):
            for read in self.schedule.staged:
                if place := self._reserve(read, rows):
                    places[read] = place
                    body.append(ir.Stage(self._access(read), place))
                    self.traffic.append(read)
        for read in in_order(roots):
            is_new = isinstance(read.op, terms.Read) and not read.operands and read not in recalls
            is_hoisted = is_new and is_worth_hoisting(self.schedule, read, axis)
            if is_hoisted and (place := self._reserve(read, [read.home])):
                places[read] = place
                keep = (*self._statements(read, None), ir.Keep(self._name(read), place))
                body.append(self._loop(read.home, keep))
        return places

    def _loop(self, axis: int, body: tuple[ir.Statement, ...]) -> ir.Loop:
        return ir.Loop(self._numbers[axis], self.schedule.modes.get(axis, ir.Mode.SERIAL), body)

    def _statements(self, term: Term, place: ir.Linear | None) -> Iterator[ir.Statement]:
        op, name = term.op, self._name(term)
        if place is not None:
            yield ir.Recall(name, term.dtype, place)
            return
        match op:
            case Operator():
                yield ir.Apply(name, term.dtype, op, self._operands(term))
            case terms.Argument(buffer):
                yield ir.Scalar(name, term.dtype, self._argument(buffer, max(term.dtype.itemsize, 8)))
            case terms.Literal(content):
                yield ir.Constant(name, term.dtype, content)
            case terms.Count(value):
                yield ir.Position(name, self._linear(value, 1))
            case terms.TileNumber(axis):
                yield ir.TileNumber(name, self._numbers[axis])
            case terms.Search(after_equals=after_equals):
                self.traffic.append(term)
                key, length = self._operands(term)
                yield ir.Search(name, self._access(term), key, length, after_equals)
            case terms.Read():
                self.traffic.append(term)
                yield ir.Load(name, self._access(term), streaming=op.buffer in self.schedule.streamed)
            case terms.Guard(failure):
                self.failures.append(failure)
                yield ir.Check(self._name(term.operands[1]), len(self.failures) - 1)
            case terms.Carry(monoid, axis):
                operands, count = self._operands(term), len(monoid.dtypes)
                rows = math.prod(map(self.schedule.group, self.tree.paths[term.home]))
                totals, floor = operands[:count], operands[count:]
                yield ir.Carry(self._parts(term), monoid, totals, self._numbers[axis], floor, rows)
            case terms.Scan(monoid, _, exclusive, ordered, only_last):
                operands, count = self._operands(term), len(monoid.dtypes)
                yield ir.Scan(
                    self._parts(term),
                    monoid,
                    operands[:count],
                    exclusive,
                    ordered,
                    operands[count:],
                    only_last,
                )
            case terms.RowScan(monoid, axis, exclusive):
                names, operands = self._parts(term), self._operands(term)
                yield ir.RowScan(names, monoid, operands, exclusive, self._numbers[axis], self._rows[term])
            case terms.While() | terms.Recurrence():
                yield instantiated(op.routine, self._operands(term), functools.partial(self._name, term))

    def _fold(self, fold: Term) -> ir.Fold:
        op = fold.op
        assert isinstance(op, terms.Fold)
        addend = fold.operands[0].dtype if op.shortcut is ir.Shortcut.WIDENING else None
        return ir.Fold(self._parts(fold), op.monoid, self._operands(fold), op.shortcut, addend)

    def _store(self, write: Term) -> ir.Store:
        assert isinstance(write.op, terms.Write)
        self.traffic.append(write)
        op, names, access = write.op, self._operands(write), self._access(write)
        if isinstance(op, terms.Pack):
            return ir.Pack(names[0], access, condition=names[2])
        if isinstance(op, terms.Accumulate):
            return ir.Accumulate(names[0], access, monoid=op.monoid, pitch=names[2])
        return ir.Store(names[0], access, streaming=op.buffer in self.schedule.streamed and not op.scatters)

    def _access(self, term: Term) -> ir.Access:
        op = term.op
        assert isinstance(op, terms.Read | terms.Write)
        if term not in self._accesses:
            first = int(isinstance(op, terms.Write))
            operands = () if isinstance(op, terms.Search) else self._operands(term)[first:]
            offset, computed = self._linear(op.offset, op.dtype.itemsize), next(iter(operands), None)
            row = operator.index(self.tree.extents[term.home]) if term in self.schedule.interleaved else 0
            self._accesses[term] = ir.Access(self._argument(op.buffer, 8), op.dtype, offset, computed, row)
        return self._accesses[term]

    def _linear(self, affine: Affine, unit: int) -> ir.Linear:
        """Kernels specialise on steps that are absent or of one unit. All other numbers are arguments."""
        steps = tuple(
            (self._numbers[axis], step if abs(step) == unit else self._size(step))
            for axis, step in sorted(affine.steps.items())
        )
        return ir.Linear(affine.constant and self._size(affine.constant), steps)

    def _size(self, value: int) -> ir.Size:
        self.sizes.append(value)
        return ir.Size(len(self.sizes) - 1)

    def _argument(self, buffer: int, nbytes: int) -> int:
        self.buffers.setdefault(buffer, nbytes)
        return list(self.buffers).index(buffer)

    def _name(self, term: Term, component: int = 0) -> int:
        while isinstance(term.op, terms.Guard):
            term = term.operands[0]
        if isinstance(term.op, terms.Part):
            component, term = term.op.component, term.operands[0]
        return self._names.setdefault((term, component), len(self._names))

    def _parts(self, term: Term) -> tuple[int, ...]:
        assert isinstance(term.op, terms.Fold | terms.Scan | terms.RowScan | terms.Carry)
        return tuple(self._name(term, component) for component in range(len(term.op.monoid.dtypes)))

    def _operands(self, term: Term) -> tuple[int, ...]:
        return tuple(map(self._name, term.operands))


def _kept_bytes(dtype: DType) -> int:
    return register_type(dtype).itemsize * (2 if dtype.kind == "c" else 1)
