"""Loops that suit what a kernel reads, where the result's own axes do not.

A reshape joins or splits axes. Read through the other shape, a joined axis costs a division for each
element and a scan along it cannot stay in step. Both go away if the loops are joined or split to match.
"""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence

from lazyexpr.compiler.plan import index as ix
from lazyexpr.compiler.plan.fusion import Fusion
from lazyexpr.compiler.plan.index import Index
from lazyexpr.compiler.plan.steps import BareLayout
from lazyexpr.compiler.plan.symbols import gcd
from lazyexpr.expression.layout import Layout, Shape
from lazyexpr.expression.operations import Running
from lazyexpr.expression.program import Entry


def best_fusion(
    entries: Sequence[Entry], result: int, home: Layout, stored: Mapping[int, int], cuts: Collection[int]
) -> Fusion:
    """The kernel that stores `result` in `home`, under the best loops that can be found."""

    def fuse(index: Index) -> Fusion:
        return Fusion(entries, {result: index}, stored, set(cuts))

    extents = tuple(home.shape[axis] for axis in ix.by_stride(home, range(home.ndim)))
    fusion = fuse(ix.whole_index(home))
    while True:
        divisions = _divisions(fusion)
        for other in itertools.chain(_joined(extents, fusion), _split(extents, divisions)):
            index = _index(home, other)
            rival = fuse(index) if _is_linear(home, index) else None
            if rival and rival.fits and _is_better(rival, fusion):
                extents, fusion = other, rival
                break
        else:
            return fusion


def _is_better(rival: Fusion, fusion: Fusion) -> bool:
    (cuts, divisions), (old_cuts, old_divisions) = (
        (len(each.new_cuts), len(_divisions(each))) for each in (rival, fusion)
    )
    is_no_worse = (
        cuts <= old_cuts and divisions <= old_divisions and rival.stores.keys() >= fusion.stores.keys()
    )
    return is_no_worse and cuts + divisions < old_cuts + old_divisions


def _divisions(fusion: Fusion) -> set[ix.Quotient]:
    """The quotients that do not cancel in the addresses that the kernel reads."""
    offsets = [
        ix.byte_offset(fusion.entries[position].layout, index)
        for (position, index), needs in fusion.needs.items()
        if not needs and any(part.atoms != part.axes for part in index)
    ]
    return {atom for atom in ix.atoms(offsets) if isinstance(atom, ix.Quotient)}


def _joined(extents: Shape, fusion: Fusion) -> Iterator[Shape]:
    """Neighbouring loops made one, as long as a scan that had to be cut."""
    cut = [fusion.entries[position] for position in fusion.new_cuts]
    lengths = [layout.shape[op.axis] for op, layout, _ in cut if isinstance(op, Running)]
    for first, last in itertools.combinations(range(len(extents)), 2):
        if (length := math.prod(extents[first : last + 1])) in lengths:
            yield (*extents[:first], length, *extents[last + 1 :])


def _split(extents: Shape, divisions: set[ix.Quotient]) -> Iterator[Shape]:
    """A loop made two, which count a division's quotient and its remainder."""
    found = []
    for dividend, divisor in divisions:
        for axis, step in dividend.steps.items():
            if isinstance(axis, ix.Axis) and not axis.outer and axis.extents == extents:
                found.append((axis.place, divisor // gcd(divisor, step)))
    for (place, inner), _ in itertools.groupby(sorted(found)):
        outer, rest = divmod(extents[place], inner)
        if outer > 1 and inner > 1 and not rest:
            yield (*extents[:place], outer, inner, *extents[place + 1 :])


def _index(home: Layout, extents: Shape) -> Index:
    """The elements of `home` in the order of its memory, counted by loops of the given extents."""
    order = tuple(sorted(range(home.ndim), key=lambda axis: -abs(home.strides[axis])))
    loops = tuple(map(ix.along, ix.new_nest(frozenset(), extents)))
    offset = ix.byte_offset(BareLayout.dense(extents), loops)
    return ix.element_at(BareLayout.dense(home.shape, order=order), offset)


def _is_linear(home: Layout, index: Index) -> bool:
    return all(isinstance(atom, ix.Axis) for atom in ix.atoms([ix.byte_offset(home, index)]))
