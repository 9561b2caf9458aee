"""Sharing one long sweep among workers, in tiles whose size depends only on the shapes.

A fold leaves one partial result per tile, and a second nest folds those in order. A scan stays in
one trip through memory: each tile first folds itself, hands the running total to the next tile, and
then scans from the total that it was handed, while its data is still in cache.
"""

import math
from collections.abc import Callable

from lazyexpr.compiler.ir.kernel import Hazard
from lazyexpr.compiler.operators import OPERATORS
from lazyexpr.compiler.plan import axes, terms
from lazyexpr.compiler.plan.index import Affine, along, weighted_sum
from lazyexpr.compiler.plan.terms import Cut, LoopTree, Nest, Term, in_order
from lazyexpr.dtypes import BOOL, I64, real_part

Allocate = Callable[[int], int]  # bytes to the number of a new temporary buffer


def split(nest: Nest, tree: LoopTree, axis: int, tile: int, allocate: Allocate) -> tuple[Nest, Nest | None]:
    """The nest that runs in tiles of `axis`, and the one that finishes its folds, if any."""
    folds = [term for term in tree.terms if isinstance(term.op, terms.Fold) and term.op.over == (axis,)]
    inside = [write for write in nest.writes if axis in write.axes]
    _require_independent_tiles(tree, axis, tile, [*inside, *(x for fold in folds for x in fold.operands)])

    tiles = -(-nest.extents[axis] // tile)
    rows = math.prod(nest.extents[row] for row in tree.rows)
    row_number = weighted_sum(
        (along(row), math.prod(nest.extents[later] for later in tree.rows if later > row))
        for row in tree.rows
    )
    tile_axis = max(nest.extents) + 1
    partials: dict[Term, list[terms.Read]] = {}
    for fold in folds:
        assert isinstance(fold.op, terms.Fold)
        partials[fold] = []
        for component, dtype in enumerate(fold.op.monoid.dtypes):
            buffer, size = allocate(tiles * rows * dtype.itemsize), dtype.itemsize
            value = nest.term(terms.Part(component), dtype, [fold])
            factors = [
                nest.term(op, I64) for op in (terms.TileNumber(axis), terms.Count(Affine(rows * size)))
            ]
            start = nest.term(OPERATORS["multiply"], I64, factors)
            write = terms.Write(buffer, dtype, weighted_sum([(row_number, size)]))
            inside.append(nest.term(write, dtype, [value, start], fold.axes))
            offset = weighted_sum([(row_number, size), (along(tile_axis), rows * size)])
            partials[fold].append(terms.Read(buffer, dtype, offset))

    def carry_scans(result: Nest, term: Term, operands: list[Term]) -> Term:
        if isinstance(term.op, terms.Scan) and term.op.axis == axis:
            fold = terms.Fold(term.op.monoid, (axis,))
            totals = result.parts(fold, operands, tree.rows, term.origin)
            if fold.monoid.hazard is Hazard.RANGE:
                totals += result.parts(fold, [_at_most_one(result, *operands)], tree.rows, term.origin)
            operands += result.parts(terms.Carry(term.op.monoid, axis), totals, tree.rows, term.origin)
        return result.like(term, operands)

    def fold_partials(result: Nest, term: Term, operands: list[Term]) -> Term:
        if term not in partials:
            return result.like(term, operands)
        assert isinstance(term.op, terms.Fold)
        reads = [result.term(read, read.dtype) for read in partials[term]]
        return result.term(
            terms.Fold(term.op.monoid, (tile_axis,)), term.dtype, reads, term.axes, term.origin
        )

    first = nest.rewritten(carry_scans, writes=inside)
    outside = [write for write in nest.writes if axis not in write.axes]
    if not outside:
        return first, None
    return first, axes.simplified(nest.rewritten(fold_partials, nest.extents | {tile_axis: tiles}, outside))


def _at_most_one(nest: Nest, factor: Term) -> Term:
    """The factor if it makes a product smaller, and otherwise one."""
    count, real = nest.term(terms.Count(Affine(1)), I64), real_part(factor.dtype)
    real_one, one = (nest.term(OPERATORS["cast"], dtype, [count]) for dtype in (real, factor.dtype))
    shrinks = nest.term(OPERATORS["less"], BOOL, [nest.term(OPERATORS["abs"], real, [factor]), real_one])
    return nest.term(OPERATORS["where"], factor.dtype, [shrinks, factor, one])


def _require_independent_tiles(tree: LoopTree, axis: int, tile: int, roots: list[Term]) -> None:
    """A tile cannot wait for a fold over the whole row, and should not repeat any other long one."""
    tile_work = tree.work(axis) * tile // tree.extents[axis]

    def is_awaited(term: Term) -> bool:
        is_outside = isinstance(term.op, terms.Fold) and axis not in term.axes
        return is_outside and (term.loop == axis or tree.work(term.loop) * 8 > tile_work)

    # One that only another of them reads leaves with it, and may stay fused there.
    read = [*roots, *(operand for term in in_order(roots, is_awaited) for operand in term.operands)]
    if awaited := list(filter(is_awaited, read)):
        raise Cut(awaited, "all threads share its long axis, so it must finish before it is read")
