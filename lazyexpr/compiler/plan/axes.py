"""Rewrites of a nest's axes that leave its results alone."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence

from lazyexpr.compiler.plan import terms
from lazyexpr.compiler.plan.index import Affine
from lazyexpr.compiler.plan.terms import Nest, Term


def simplified(nest: Nest) -> Nest:
    """Merge the axes that memory allows to be one, and give each fold a single axis."""
    everything = nest.terms()
    affines = [affine for term in everything if (affine := term.affine) is not None]
    # Two axes can be one loop only if no write, fold or scan tells them apart.
    marks: list[frozenset[int] | Sequence[int]] = []
    for term in everything:
        match term.op:
            case terms.Write():
                marks.append(term.axes)
            case terms.Fold(_, over):
                marks += [term.axes, over]
            case terms.Scan(_, axis) | terms.Recurrence(_, axis):
                marks += [term.axes, [axis]]
            case terms.RowScan(_, axis):
                marks += [term.axes, [axis], [term.home]]
    alike = defaultdict(list)
    for axis in sorted(nest.extents):
        alike[tuple(axis in mark for mark in marks)].append(axis)

    extents = dict(nest.extents)
    for group in alike.values():
        for outer, inner in itertools.pairwise(group):
            if all(affine.step(outer) == affine.step(inner) * nest.extents[inner] for affine in affines):
                extents[inner] *= extents.pop(outer)
    numbers = {axis: number for number, axis in enumerate(sorted(extents))}
    is_same = all(numbers.get(axis) == axis for axis in nest.extents)
    if is_same and not any(isinstance(term.op, terms.Fold) and len(term.op.over) > 1 for term in everything):
        return nest
    return renumbered(nest, numbers, extents)


def with_rows(nest: Nest, rows: Sequence[int]) -> Nest:
    """Put the row loops in the given order."""
    numbers = {axis: axis for axis in nest.extents} | dict(zip(rows, sorted(rows), strict=True))
    return renumbered(nest, numbers, nest.extents)


def renumbered(nest: Nest, numbers: Mapping[int, int], extents: Mapping[int, int]) -> Nest:
    """Rename axes, and drop those that `numbers` leaves out."""

    def moved(affine: Affine) -> Affine:
        steps = {numbers[axis]: step for axis, step in affine.steps.items() if axis in numbers}
        return Affine(affine.constant, steps)

    def rule(result: Nest, term: Term, operands: list[Term]) -> Term:
        op, axes = term.op, {numbers[axis] for axis in term.axes if axis in numbers}
        match op:
            case terms.Read() | terms.Write():
                op = dataclasses.replace(op, offset=moved(op.offset))
            case terms.Count(value):
                op = terms.Count(moved(value))
            case terms.Scan() | terms.RowScan() | terms.Recurrence() | terms.Carry() | terms.TileNumber():
                op = dataclasses.replace(op, axis=numbers[op.axis])
            case terms.Fold(monoid, over):
                loops = sorted(numbers[axis] for axis in over if axis in numbers)
                while len(loops) > 1:
                    inner = terms.Fold(monoid, (loops.pop(),))
                    operands = result.parts(inner, operands, axes.union(loops), term.origin)
                op = terms.Fold(monoid, tuple(loops))
        return result.term(op, term.dtype, operands, axes, term.origin)

    return nest.rewritten(rule, {number: extents[axis] for axis, number in numbers.items()})
