"""From a fusion's demands to terms: each entry, at each index where it is wanted, becomes a scalar."""

import functools
from collections.abc import Mapping, Sequence

from lazyexpr.compiler.ir.scalars import Apply, Monoid
from lazyexpr.compiler.operators import OPERATORS, Operator
from lazyexpr.compiler.plan import index as ix
from lazyexpr.compiler.plan import terms
from lazyexpr.compiler.plan.fusion import Demand, Fusion
from lazyexpr.compiler.plan.index import Affine, Axis, Index
from lazyexpr.compiler.plan.terms import Nest, Term
from lazyexpr.dtypes import BOOL, I64, U64, DType, native
from lazyexpr.expression import operations as ops
from lazyexpr.expression.layout import Layout, dense_strides

_TOTAL = Monoid("sum", (I64,), (bytes(8),), (Apply(2, I64, OPERATORS["add"], (0, 1)),), (2,), commutes=True)


def scalarise(fusion: Fusion, homes: Mapping[int, Layout]) -> Nest:
    """`homes` has the layout of each stored entry's memory."""
    return _Scalariser(fusion, homes).nest


@functools.cache
def _last_present(dtype: DType) -> Monoid:
    """Over a value, and whether that is absent."""
    combine = Apply(4, dtype, OPERATORS["where"], (3, 0, 2)), Apply(5, BOOL, OPERATORS["bitwise_and"], (1, 3))
    return Monoid("last", (dtype, BOOL), (bytes(dtype.itemsize), b"\1"), combine, (4, 5), commutes=False)


class _Scalariser:
    def __init__(self, fusion: Fusion, homes: Mapping[int, Layout]) -> None:
        self.fusion = fusion
        self.homes = homes
        axes = {axis for _, index in fusion.needs for axis in ix.axes_of(index)}
        axes.update(*fusion.fold_axes.values())
        ordered = sorted(axes, key=lambda axis: (fusion.depth(axis), axis.extents))
        self.numbers = {axis: number for number, axis in enumerate(ordered)}
        self.nest = Nest({number: axis.extent for axis, number in self.numbers.items()})
        self.made: dict[Demand, Term] = {}
        for position, index in sorted(fusion.stores.items()):
            self.nest.writes.append((self._place if fusion.scatters else self._store)(position, index))

    def _store(self, position: int, index: Index) -> Term:
        value, home = self._value((position, index)), self.homes[position]
        offset, computed = self._split(ix.byte_offset(home, index))
        write = terms.Write(position, home.dtype, offset)
        return self.nest.term(write, value.dtype, [value, *computed], self._loops(index), position)

    def _place(self, position: int, index: Index) -> Term:
        op, loops = self.fusion.entries[position].op, self._loops(index)
        if isinstance(op, ops.Scatter):
            return self._scatter(op, position, index)
        value, guide = map(self._value, self.fusion.needs[position, index])
        dtype = value.dtype
        if isinstance(op, ops.Histogram):
            write = terms.Accumulate(position, dtype, ix.ZERO, monoid=op.monoid)
            return self.nest.term(write, dtype, [value, guide], loops, position)
        taken = self.nest.term(OPERATORS["where"], I64, [guide, *map(self.nest.literal, (dtype.itemsize, 0))])
        (offset,) = self.nest.parts(terms.Scan(_TOTAL, loops[0], True, False), [taken], loops, position)
        pack = terms.Pack(position, dtype, ix.ZERO)
        return self.nest.term(pack, dtype, [value, offset, guide], loops, position)

    def _scatter(self, op: ops.Scatter, position: int, index: Index) -> Term:
        home, loops = self.homes[position], self._loops(index)
        needs = self.fusion.needs[position, index]
        value, *positions = map(self._value, needs)
        offset, computed = self._split(
            ix.byte_offset(home, ix.looked_up(index, home.shape, op.axes, needs[1:]))
        )
        value = self._checking(value, positions, computed)
        # Even a zero marks the place as one that depends on the data, so that nothing reads it ahead of time.
        computed = computed or [self._integer(ix.ZERO)]
        if op.adds:
            dtype = native(home.dtype)
            old = self.nest.term(terms.Read(position, home.dtype, offset), dtype, computed, loops, position)
            value = self._cast(self._apply("add", self._cast(old, value.dtype), value), dtype)
        write = terms.Write(position, home.dtype, offset, scatters=True)
        return self.nest.term(write, value.dtype, [value, *computed], loops, position)

    def _checking(self, value: Term, positions: list[Term], others: Sequence[Term] = ()) -> Term:
        """`value` after the checks on `positions`, which would be lost along an axis that only repeats."""
        for position in positions:
            guards = {term for term in terms.in_order([position]) if isinstance(term.op, terms.Guard)}
            if guards and not guards.issubset(terms.in_order([value, *others])):
                # It waits for the position and not for the guards, which may be inside a fold's own loop.
                either = self._cast(position, BOOL)
                value = self.nest.term(OPERATORS["where"], value.dtype, [either, value, value])
        return value

    def _value(self, root: Demand) -> Term:
        stack = [root]
        while stack:
            demand = stack[-1]
            lookups = [(a.position, a.at) for a in ix.atoms(demand[1]) if isinstance(a, ix.Lookup)]
            missing = [need for need in (*self.fusion.needs[demand], *lookups) if need not in self.made]
            if missing:
                stack += reversed(missing)
            elif stack.pop() not in self.made:
                term = self.made[demand] = self._make(*demand)
                # Or it would be summed, or stored, once for each step of a loop that is not around it.
                assert term.axes.issubset(self._loops(demand[1])), "a value has left its loop"
        return self.made[root]

    def _make(self, position: int, index: Index) -> Term:
        op, layout, _ = self.fusion.entries[position]
        operands = [self.made[need] for need in self.fusion.needs[position, index]]
        nest, dtype = self.nest, native(layout.dtype)
        if op is ops.LOAD or position in self.fusion.loaded:
            home = self.homes.get(position, layout)
            offset, computed = self._split(ix.byte_offset(home, index))
            return nest.term(terms.Read(position, home.dtype, offset), dtype, computed, origin=position)
        match op:
            case Operator():
                is_copy = op.name == "cast" and operands[0].dtype == dtype
                return operands[0] if is_copy else nest.term(op, dtype, operands, origin=position)
            case ops.Leaf.SCALAR:
                return nest.term(terms.Argument(position), dtype)
            case ops.Leaf.IOTA:
                steps = dense_strides(layout.shape, 1)
                return self._integer(ix.weighted_sum(zip(index, steps, strict=True)))
            case ops.Require(failure):
                return nest.term(terms.Guard(failure), dtype, operands)
            case ops.Gather():
                return self._checking(operands[0], operands[1:])
            case ops.Search(after_equals):
                start, key = operands
                assert isinstance(start.op, terms.Read)
                length = self._integer(Affine(self.fusion.entries[start.op.buffer].layout.size))
                search = terms.Search(start.op.buffer, start.op.dtype, start.op.offset, after_equals)
                return nest.term(search, I64, [key, length], origin=position)
            case ops.Concat(axis):
                value = operands.pop()
                for _, span in reversed(self.fusion.pieces(position, index)[:-1]):
                    pair = self._integer(index[axis]), self._integer(Affine(span.stop))
                    is_before = nest.term(OPERATORS["less"], BOOL, pair)
                    value = nest.term(
                        OPERATORS["where"], dtype, [is_before, operands.pop(), value], origin=position
                    )
                return value
            case ops.Reindex(start) if operands[0].dtype != dtype:
                part = "imag" if start % operands[0].dtype.itemsize else "real"
                return nest.term(OPERATORS[part], dtype, operands)
            case ops.Reduce(monoid, _, component):
                over = tuple(sorted(self.numbers[axis] for axis in self.fusion.fold_axes[position, index]))
                loops = self._loops(index)
                if over and op.is_guarded:
                    scan = terms.Scan(monoid, over[0], exclusive=False, ordered=False, only_last=True)
                    (running,) = nest.parts(scan, operands, [*loops, *over], position)
                    return self._last(running, over[0], loops, position)
                if over:
                    operands = nest.parts(terms.Fold(monoid, over), operands, loops, position)
                return operands[component]
            case ops.Scan(monoid, axis, exclusive, _, ordered, component):
                (number,) = self._loops([index[axis]])
                form = (
                    terms.RowScan(monoid, number, exclusive)
                    if (position, index) in self.fusion.carried_rows
                    else terms.Scan(monoid, number, exclusive, ordered)
                )
                return nest.parts(form, operands, self._loops(index), position)[component]
            case ops.While(routine, component):
                return nest.parts(terms.While(routine), operands, (), position)[component]
            case ops.Recurrence(routine, axis, _, component):
                own, loops = self.fusion.fold_axes.get((position, index)), self._loops(index)
                (number,) = self._loops([ix.along(own[0]) if own else index[axis]])
                states = nest.parts(terms.Recurrence(routine, number), operands, [*loops, number], position)
                return self._last(states[component], number, loops, position) if own else states[component]
        return operands[0]  # a view, whose effect is in the index, or the base of a scatter

    def _last(self, running: Term, axis: int, loops: list[int], position: int) -> Term:
        fold, is_absent = (
            terms.Fold(_last_present(running.dtype), (axis,)),
            self._cast(self._integer(ix.ZERO), BOOL),
        )
        return self.nest.parts(fold, [running, is_absent], loops, position)[0]

    def _loops(self, index: Index | list[Affine]) -> list[int]:
        return [self.numbers[axis] for axis in ix.axes_of(index)]

    def _split(self, affine: Affine) -> tuple[Affine, list[Term]]:
        """The part that is linear in the numbered axes, and a term for the rest if there is any."""
        linear: list[tuple[Affine, int]] = []
        computed: list[Term] = []
        for atom, step in affine.steps.items():
            if isinstance(atom, Axis):
                # Every loop counts upwards, so one that must go backwards has its index mirrored.
                mirror = (-1, atom.extent - 1) if self.fusion.backwards.get(atom) else (1, 0)
                linear.append((ix.along(self.numbers[atom], *mirror), step))
            else:
                scaled = self._apply("multiply", self._atom(atom), self._integer(Affine(step)))
                computed = [self._apply("add", *computed, scaled) if computed else scaled]
        return ix.weighted_sum(linear, affine.constant), computed

    def _atom(self, atom: ix.Quotient | ix.Clamp | ix.Lookup) -> Term:
        if isinstance(atom, ix.Lookup):
            return self.made[atom.position, atom.at]
        if isinstance(atom, ix.Clamp):
            value, (low, high) = self._integer(atom.value), ix.bounds(atom.value)
            value = self._apply("maximum", value, self._integer(ix.ZERO)) if low < 0 else value
            last = self._integer(Affine(atom.limit - 1))
            return self._apply("minimum", value, last) if high >= atom.limit else value
        # Neither is negative, and unsigned division needs no correction towards the floor.
        pair = (self._integer(atom.dividend), self._integer(Affine(atom.divisor)))
        unsigned = [self._cast(term, U64) for term in pair]
        return self._cast(self._apply("floor_divide", *unsigned), I64)

    def _integer(self, affine: Affine) -> Term:
        linear, computed = self._split(affine)
        count = self.nest.term(terms.Count(linear), I64)
        return self._apply("add", count, *computed) if computed else count

    def _cast(self, term: Term, dtype: DType) -> Term:
        return term if term.dtype == dtype else self.nest.term(OPERATORS["cast"], dtype, [term])

    def _apply(self, name: str, *operands: Term) -> Term:
        return self.nest.term(OPERATORS[name], operands[0].dtype, operands)
