"""Folds that a CPU can take in a cheaper form than their monoid, once it is known where the lanes run.

A monoid must be ready for any two items in any order. A loop knows more: that its addends are narrow, that
its positions only grow, or that nothing after the first true element matters.
"""

import dataclasses
from collections.abc import Collection

from lazyexpr.compiler.ir.kernel import Apply, Monoid, Shortcut
from lazyexpr.compiler.operators import OPERATORS, Operator
from lazyexpr.compiler.plan import terms
from lazyexpr.compiler.plan.index import Affine
from lazyexpr.compiler.plan.terms import LoopTree, Nest, Term
from lazyexpr.dtypes import BOOL, I64

_OR = {"maximum", "add", "logical_or", "bitwise_or"}
_AND = {"minimum", "multiply", "logical_and", "bitwise_and"}
_WIDEST_ADDEND = 2  # bytes; a block of wider ones needs 64 bits anyway


def with_shortcuts(nest: Nest, tree: LoopTree, lane_axes: Collection[int]) -> Nest:
    """The nest itself, if it has none."""
    chosen = {term: found for term in tree.terms if (found := _shortcut(term, lane_axes))}
    indexed: dict[Term, Term] = {}  # the positions that each remade fold has given up for its loop's own

    def rule(result: Nest, term: Term, operands: list[Term]) -> Term:
        if term.op == terms.Part(1) and (whole := term.operands[0]) in indexed:
            return _position(result, indexed[whole], whole.loop, result.like(term, operands))
        if term not in chosen:
            return result.like(term, operands)
        assert isinstance(term.op, terms.Fold)
        if chosen[term] is Shortcut.WIDENING:
            operands = list(operands[0].operands)
        elif chosen[term] is Shortcut.FIRST_BEST:
            indexed[term] = _uncast(operands.pop())
        op = dataclasses.replace(term.op, shortcut=chosen[term])
        return result.term(op, term.dtype, operands, term.axes, term.origin)

    return nest.rewritten(rule) if chosen else nest


def _shortcut(fold: Term, lane_axes: Collection[int]) -> Shortcut | None:
    if not isinstance(fold.op, terms.Fold) or any(axis in lane_axes for axis in fold.axes):
        return None
    monoid, name = fold.op.monoid, _sole_operator(fold.op.monoid)
    if monoid.dtypes == (BOOL,) and name in (_AND if any(monoid.identity[0]) else _OR):
        return Shortcut.DECIDING
    if fold.loop not in lane_axes:
        return None
    if name == "add" and not any(monoid.identity[0]) and _is_widened(fold.operands[0]):
        return Shortcut.WIDENING
    if monoid.ranking and monoid.dtypes[0].kind != "c":
        positions = _uncast(fold.operands[1]).op
        if isinstance(positions, terms.Count) and positions.value.step(fold.loop) > 0:
            return Shortcut.FIRST_BEST
    return None


def _sole_operator(monoid: Monoid) -> str | None:
    match monoid.combine:
        case (Apply(name, _, operator, (0, 1)),) if monoid.results == (name,):
            return operator.name
    return None


def _uncast(term: Term) -> Term:
    return term.operands[0] if isinstance(term.op, Operator) and term.op.name == "cast" else term


def _is_widened(addend: Term) -> bool:
    narrow, wide = _uncast(addend).dtype, addend.dtype
    is_narrow = narrow.kind in "biu" and narrow.itemsize <= _WIDEST_ADDEND
    return is_narrow and wide.kind in "iuf" and wide.itemsize > _WIDEST_ADDEND


def _position(nest: Nest, positions: Term, axis: int, index: Term) -> Term:
    """The value of `positions` where the loop over `axis` is at `index`."""
    assert isinstance(positions.op, terms.Count)
    affine = positions.op.value
    others = Affine(affine.constant, {other: step for other, step in affine.steps.items() if other != axis})
    start, step = (nest.term(terms.Count(value), I64) for value in (others, Affine(affine.step(axis))))
    distance = nest.term(OPERATORS["multiply"], I64, [nest.term(OPERATORS["cast"], I64, [index]), step])
    return nest.term(OPERATORS["cast"], index.dtype, [nest.term(OPERATORS["add"], I64, [start, distance])])
