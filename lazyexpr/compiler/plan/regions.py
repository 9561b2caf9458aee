"""Storing one result with several kernels, each over a box of its elements.

Where a kernel reads a concatenation, every element pays for clamping its index and choosing a piece.
Within a box that meets no seam the choice is made at planning time, and the addresses are plain. So
the interior of a padded array runs at full speed, and only thin borders keep the general form.
"""

import itertools
import math
from collections.abc import Iterable, Iterator

from lazyexpr.compiler.plan import index as ix
from lazyexpr.compiler.plan.fusion import Fusion
from lazyexpr.compiler.plan.index import Index, Span
from lazyexpr.compiler.plan.symbols import most
from lazyexpr.expression.layout import Layout
from lazyexpr.expression.operations import Concat, Running

WORTH_DIVIDING = 1 << 19  # elements; below this the extra launches and compilations cost more
_MOST_REGIONS = 9  # a matrix with a border on every side
_SLIVERS = 256  # in a whole
_WIDE = 8  # steps along the fastest axis that a box needs to be worth a pass of its own

Box = dict[int, Span]  # for the axes that it does not span whole


def box_index(home: Layout, box: Box) -> Index:
    """A nest of loops over a box, in the order of memory."""
    shape = [box[axis].length if axis in box else extent for axis, extent in enumerate(home.shape)]
    index = ix.whole_index(home.with_axes(shape, home.strides))
    for axis, span in box.items():
        index = ix.shifted(index, axis, span.start)
    return index


def regions(fusion: Fusion, home: Layout) -> list[Index]:
    """The boxes in which to store the kernel's one result, or none if it is better left whole."""
    index, *others = fusion.stores.values()
    if home.size < WORTH_DIVIDING or others or index != ix.whole_index(home):
        return []
    if fusion.fold_axes or any(
        isinstance(fusion.entries[position].op, Running) for position, _ in fusion.needs
    ):
        return []
    order = ix.by_stride(home, range(home.ndim))
    boxes: list[Box] = []
    interiors: list[Box] = [{}]
    for axis in order:
        # Along the fastest axis a narrow piece is no use, but along the others any thick slab is.
        least = most(home.shape[axis] // _MOST_REGIONS, _WIDE if axis == order[-1] else 1)
        seams = sorted([0, *_seams(fusion, ix.sole_axis(index[axis])), home.shape[axis]])
        spans = list(_spans(seams, least))
        if len(spans) > 1:
            boxes += [box | {axis: span} for box in interiors for span, is_clear in spans if not is_clear]
            interiors = [box | {axis: span} for box in interiors for span, is_clear in spans if is_clear]
    boxes += interiors
    return [box_index(home, box) for box in boxes] if 1 < len(boxes) <= _MOST_REGIONS else []


def is_sliver(extents: Iterable[int], home: Layout) -> bool:
    return home.size >= WORTH_DIVIDING and math.prod(extents) * _SLIVERS <= home.size


def _seams(fusion: Fusion, loop: ix.Axis | None) -> Iterator[int]:
    """The steps of a loop at which it passes from one piece of a concatenation to the next."""
    for position, index in fusion.needs:
        op = fusion.entries[position].op
        if isinstance(op, Concat) and position not in fusion.loaded and ix.sole_axis(index[op.axis]) == loop:
            start, step = index[op.axis].constant, index[op.axis].step(loop)
            for _, span in fusion.pieces(position, index)[1:]:
                yield -((start - span.start) // step) if step > 0 else (start - span.start) // -step + 1


def _spans(seams: list[int], least: int) -> Iterator[tuple[Span, bool]]:
    """The stretches between seams, and whether each is clear of them. Neighbouring short ones are joined."""
    stretches = [Span(start, stop) for start, stop in itertools.pairwise(seams) if start < stop]
    for is_long, run in itertools.groupby(stretches, key=lambda span: span.length >= least):
        spans = list(run)
        yield from (
            ((span, True) for span in spans) if is_long else [(Span(spans[0].start, spans[-1].stop), False)]
        )
