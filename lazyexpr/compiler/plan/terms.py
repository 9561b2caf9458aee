"""A kernel's work as one scalar expression over numbered axes.

Terms are interned, so equal work is one term. A term's `axes` are the loops that it depends on, and
it belongs in the deepest of them: a larger number is a deeper loop. Writes, folds and scans list
every loop around them, so the tree of loops needs no record of its own.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field

from lazyexpr.compiler.ir.kernel import Shortcut
from lazyexpr.compiler.ir.scalars import Constant, Failure, Monoid, Routine
from lazyexpr.compiler.operators import Operator
from lazyexpr.compiler.plan.index import Affine
from lazyexpr.compiler.records import record
from lazyexpr.dtypes import I64, DType

ROOT = -1  # the place outside every loop
SEARCH_COST = 100  # in the units of Operator.cost, for a table of middling length
_ACCUMULATION_COST = 10
_USUAL_TURNS = 32  # what a while loop is priced at


@record
class Argument:
    buffer: int


@record
class Literal:
    value: bytes


@record
class Count:
    value: Affine


@record
class TileNumber:
    axis: int


@record
class Read:
    """Its operand, if it has one, is a further offset."""

    buffer: int
    dtype: DType
    offset: Affine


@record
class Write:
    """Its operands are the value and perhaps a further offset."""

    buffer: int
    dtype: DType
    offset: Affine
    scatters: bool = False  # so the steps of a loop that `offset` does not follow may meet at one element


@record
class Search(Read):
    """Its operands are the key and the length of the table, which starts at `offset`."""

    after_equals: bool


@record
class Pack(Write):
    """A third operand says whether to write."""


@record
class Accumulate(Write):
    """It folds the value into a bin. Its second operand is the bin's number, until `histograms` has made
    that an offset and added a third: the bytes from one worker's bins to the next.
    """

    _: KW_ONLY
    monoid: Monoid


@record
class Guard:
    """Its first operand, after a check that the second is false."""

    failure: Failure


@record
class Fold:
    monoid: Monoid
    over: tuple[int, ...]
    shortcut: Shortcut | None = None


@record
class Scan:
    """Its operands are the monoid's components, then those of a carry if the row is split."""

    monoid: Monoid
    axis: int
    exclusive: bool
    ordered: bool
    only_last: bool = False  # no other value of it is used


@record
class RowScan:
    """A scan along the loop just outside its innermost, with a running value for each step of that."""

    monoid: Monoid
    axis: int
    exclusive: bool


@record
class Carry:
    monoid: Monoid
    axis: int


@record
class While:
    """Its operands are the routine's parameters, with the first state."""

    routine: Routine


@record
class Recurrence:
    """Its operands are as for `While`."""

    routine: Routine
    axis: int


@record
class Part:
    """One component of a `Compound`."""

    component: int


Loop = While | Recurrence
Running = Scan | Recurrence
Compound = Fold | Scan | RowScan | Carry | Loop  # its value is a tuple
TermOp = Operator | Argument | Literal | Count | TileNumber | Read | Write | Guard | Compound | Part


def components(op: Compound) -> tuple[DType, ...]:
    return op.routine.state_dtypes if isinstance(op, Loop) else op.monoid.dtypes


@dataclass(eq=False, slots=True)
class Term:
    op: TermOp
    dtype: DType
    operands: tuple[Term, ...]
    axes: frozenset[int]
    home: int
    origin: int  # the entry that it was made for
    loop: int = field(init=False)  # in which its instructions run: for a fold, the one that it closes
    cost: int = field(init=False)  # roughly its instructions, when its lanes are side by side

    def __post_init__(self) -> None:
        self.loop = max(self.op.over) if isinstance(self.op, Fold) else self.home
        self.cost = self._cost()

    @property
    def affine(self) -> Affine | None:
        return _affine(self.op)

    def _cost(self) -> int:
        op = self.op
        if isinstance(op, Operator):
            return op.cost(self.operands[0].dtype)
        if isinstance(op, Fold) and op.shortcut is Shortcut.FIRST_BEST:
            return 4
        if isinstance(op, Fold | Scan | RowScan):
            steps = [step for step in op.monoid.combine if not isinstance(step, Constant)]
            return sum(step.operator.cost(step.dtype) for step in steps)
        if isinstance(op, Loop):
            return op.routine.cost * (_USUAL_TURNS if isinstance(op, While) else 1)
        if isinstance(op, Search | Accumulate):
            return SEARCH_COST if isinstance(op, Search) else _ACCUMULATION_COST
        return 0 if isinstance(op, Part | Argument) else 1


def _affine(op: TermOp) -> Affine | None:
    return op.offset if isinstance(op, (Read, Write)) else op.value if isinstance(op, Count) else None


@dataclass
class Nest:
    """The writes of one kernel, and the extent of each axis."""

    extents: dict[int, int]
    writes: list[Term] = field(default_factory=list)
    is_sliver: bool = False  # so little of its result, as a border is, that its speed cannot matter
    _interned: dict[tuple[object, ...], Term] = field(default_factory=dict)

    def term(
        self,
        op: TermOp,
        dtype: DType,
        operands: Iterable[Term] = (),
        axes: Iterable[int] = (),
        origin: int = -1,
    ) -> Term:
        """The term that depends on `axes` and on whatever its operands and its offset do."""
        operands, found = tuple(operands), frozenset(axes)
        for operand in operands:
            found |= operand.axes
        if (affine := _affine(op)) is not None:
            found |= affine.atoms
        elif isinstance(op, Fold):
            found = found.difference(op.over)
        term = Term(op, dtype, operands, found, max(found) if found else ROOT, origin)
        return self._interned.setdefault((op, dtype, operands, found), term)

    def parts(self, op: Compound, operands: Iterable[Term], axes: Iterable[int], origin: int) -> list[Term]:
        whole = self.term(op, components(op)[0], operands, axes, origin)
        return [self.term(Part(k), dtype, [whole], origin=origin) for k, dtype in enumerate(components(op))]

    def literal(self, number: int) -> Term:
        """An int64 that is compiled in, where a `Count` would be an argument."""
        return self.term(Literal(number.to_bytes(8, sys.byteorder)), I64)

    def like(self, term: Term, operands: Iterable[Term]) -> Term:
        return self.term(term.op, term.dtype, operands, term.axes, term.origin)

    def terms(self) -> list[Term]:
        return list(in_order(self.writes))

    def rewritten(
        self,
        rule: Callable[[Nest, Term, list[Term]], Term],
        extents: Mapping[int, int] | None = None,
        writes: Iterable[Term] | None = None,
    ) -> Nest:
        """A nest in which `rule` has remade each term from its remade operands."""
        result = Nest(dict(self.extents if extents is None else extents))
        roots = list(self.writes if writes is None else writes)
        made: dict[Term, Term] = {}
        for term in in_order(roots):
            made[term] = rule(result, term, [made[operand] for operand in term.operands])
        result.writes = [made[write] for write in roots]
        return result


class LoopTree:
    """The loops that a nest's terms imply."""

    def __init__(self, nest: Nest) -> None:
        self.extents = nest.extents
        self.terms = nest.terms()
        self.paths: dict[int, tuple[int, ...]] = {ROOT: ()}
        self.serial: set[int] = set()  # the loops of a scatter that one worker must run in order
        around: list[frozenset[int]] = []
        for term in self.terms:
            op = term.op
            if isinstance(op, Write | Fold | Running | RowScan):
                path = tuple(sorted(term.axes.union(op.over) if isinstance(op, Fold) else term.axes))
                self.paths.update((axis, path[: depth + 1]) for depth, axis in enumerate(path))
                around.append(_independent(term))
            if isinstance(op, Write) and op.scatters:
                self.serial.update(axis for axis in term.axes if not op.offset.step(axis))
        self.recurrent = {term.op.axis for term in self.terms if isinstance(term.op, Recurrence)}
        self.row_scans = [term for term in self.terms if isinstance(term.op, RowScan)]
        # No lanes may run along these, and none that is a sweep may be split.
        self.ordered = self.serial.union(self.recurrent, *(t.axes - {t.home} for t in self.row_scans))
        # The loops around everything, whose steps are independent of each other.
        self.rows = sorted(frozenset.intersection(*around) - self.serial)
        self._within: dict[int, list[Term]] = {axis: [] for axis in self.paths}
        self._costs = dict.fromkeys(self.paths, 0)  # of one step of each loop, without those inside it
        for term in self.terms:
            self._costs[term.loop] += term.cost
            for axis in (ROOT, *self.paths[term.loop]):
                self._within[axis].append(term)
        self._trips = {axis: math.prod([self.extents[x] for x in path]) for axis, path in self.paths.items()}
        self._children: dict[int, list[int]] = {axis: [] for axis in self.paths}
        for axis in sorted(self.paths.keys() - {ROOT}):
            self._children[self.parent(axis)].append(axis)

    def parent(self, axis: int) -> int:
        return (ROOT, *self.paths[axis])[-2]

    def children(self, axis: int) -> list[int]:
        return self._children.get(axis, [])

    def within(self, axis: int) -> list[Term]:
        """The terms that run in the loop over `axis` or deeper: none, if a split has taken it away."""
        return self._within.get(axis, [])

    def is_uneven(self, axis: int = ROOT) -> bool:
        """Whether the data decides how long the steps of a loop take."""
        return any(isinstance(term.op, While) for term in self.within(axis))

    def trips(self, axis: int) -> int:
        return self._trips[axis]

    def work(self, axis: int = ROOT) -> int:
        own = self._costs[axis] * self._trips[axis] if axis in self.paths else 0
        return own + sum(map(self.work, self.children(axis)))


def _independent(term: Term) -> frozenset[int]:
    """The loops around a term that carry nothing of it from one step to the next."""
    if isinstance(term.op, RowScan):
        return term.axes - {term.op.axis, term.home}
    return term.axes - {term.op.axis} if isinstance(term.op, Running) else term.axes


def in_order(roots: Iterable[Term], stop: Callable[[Term], bool] | None = None) -> Iterator[Term]:
    """The terms under `roots`, operands first. Those for which `stop` holds are left out, unopened."""
    seen: set[Term] = set()
    opened: list[Term] = []
    unvisited = [iter(roots)]
    while unvisited:
        for term in unvisited[-1]:
            if term not in seen:
                seen.add(term)
                if stop is None or not stop(term):
                    opened.append(term)
                    unvisited.append(iter(term.operands))
                    break
        else:
            unvisited.pop()
            if opened:
                yield opened.pop()


class Cut(Exception):
    """Raised when scheduling finds that some folds belong in kernels of their own."""

    def __init__(self, folds: Iterable[Term], reason: str) -> None:
        self.reasons = {fold.origin: reason for fold in folds}
