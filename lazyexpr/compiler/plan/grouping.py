"""Which stored results share a kernel.

Kernels are formed from the last to run back to the first. Each starts from a result that nothing
unplanned reads, and takes in the other such results that share its work or its loops.
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from lazyexpr.compiler.operators import Operator
from lazyexpr.compiler.plan import index as ix
from lazyexpr.compiler.plan.fusion import MOST_FUSED_PIECES, Demand, Fusion
from lazyexpr.compiler.plan.index import Index, Span
from lazyexpr.compiler.plan.regions import box_index, regions
from lazyexpr.compiler.plan.renesting import best_fusion
from lazyexpr.expression.layout import Layout
from lazyexpr.expression.operations import (
    LOAD,
    Compact,
    Concat,
    Extern,
    Histogram,
    Loop,
    Placing,
    Scan,
    Scatter,
    regroups,
)
from lazyexpr.expression.program import Entry

# More streams than this defeat the prefetcher, and each attempt fuses the kernel afresh.
_MOST_ATTEMPTS = 12
_MOST_FORKS = 6  # along a chain of maps that several kernels compute; then a store costs less
_EVERYTHING = -1  # as a mask of an entry's readers, it keeps a kernel from taking over the store


def group(
    entries: Sequence[Entry], homes: Mapping[int, Layout], cuts: dict[int, str], alone: set[int]
) -> list[Fusion | int]:
    """The kernels, and the positions of library calls, in the order that they run. Adds to `cuts`.

    The entries in `alone` neither take in another result nor join one.
    """
    return _Grouper(entries, homes, cuts, alone).groups()


class _Grouper:
    def __init__(
        self, entries: Sequence[Entry], homes: Mapping[int, Layout], cuts: dict[int, str], alone: set[int]
    ) -> None:
        self.entries = entries
        self.homes = homes
        self.cuts = cuts
        self.alone = alone
        self.waiting = set(homes) | set(cuts)  # the stored entries that no kernel computes yet
        self.descendants = [0] * len(entries)  # bit masks
        for position in reversed(range(len(entries))):
            for operand in entries[position].inputs:
                self.descendants[operand] |= self.descendants[position] | 1 << position
        self.has_folds: list[bool] = []
        for op, _, inputs in entries:
            self.has_folds.append(regroups(op) or any(self.has_folds[x] and x not in cuts for x in inputs))

    def groups(self) -> list[Fusion | int]:
        found: list[Fusion | int] = []
        computed: Counter[int] = Counter()
        while self.waiting:
            steps = self._last_steps()
            found += reversed(steps)
            kernels = [step for step in steps if isinstance(step, Fusion)]
            computed.update({p for kernel in kernels for p, _ in kernel.needs if p not in kernel.loaded})
        self._cut_long_chains(computed)
        return found[::-1]

    def _cut_long_chains(self, computed: Counter[int]) -> None:
        """Or each kernel that forks off a chain of maps would repeat it from the start: quadratic work."""
        forks: dict[int, int] = {}  # since the last store, for the maps that several kernels compute
        for position, (op, layout, inputs) in enumerate(self.entries):
            if computed[position] > 1 and isinstance(op, Operator):
                counts = [forks[x] + (computed[x] > computed[position]) for x in inputs if x in forks]
                if (count := max(counts, default=0)) >= _MOST_FORKS and self._is_affordable(layout):
                    self.cuts.setdefault(position, "many kernels would each repeat the long chain before it")
                else:
                    forks[position] = count

    def _is_affordable(self, layout: Layout) -> bool:
        """Whether the program has as large an array in memory anyway."""
        loads = (entry.layout for entry in self.entries if entry.op is LOAD)
        return any(layout.size <= other.size for other in itertools.chain(self.homes.values(), loads))

    def _last_steps(self) -> Sequence[Fusion | int]:
        """What stores one of the waiting entries that no other reads."""
        entries = self.entries
        mask = sum(1 << position for position in self.waiting)
        readers = {position: self.descendants[position] & mask for position in self.waiting}
        # Folds go first, the smallest of them foremost: their rows decide the order of the loops.
        first, *others = sorted(
            (position for position in self.waiting if not readers[position]),
            key=lambda position: (not self.has_folds[position], entries[position].layout.size, position),
        )
        if isinstance(entries[first].op, Extern):
            self.waiting.remove(first)
            return [first]
        home = self.homes.get(first, entries[first].layout)
        if parts := _parts(entries, first, home):
            return self._in_parts(first, parts)
        fusion = best_fusion(entries, first, home, readers, self.cuts)
        if boxes := regions(fusion, home):
            return self._in_parts(first, [(index, False) for index in boxes])
        self.cuts |= fusion.new_cuts
        if first not in self.alone:
            fusion = self._with_company(fusion, first, [x for x in others if x not in self.alone], readers)
        self.waiting = (self.waiting | fusion.loaded) - fusion.stores.keys()
        return [fusion]

    def _in_parts(self, position: int, parts: list[tuple[Index, bool]]) -> list[Fusion]:
        kernels = []
        for index, scatters in reversed(parts):
            stored = dict.fromkeys(self.waiting, _EVERYTHING)
            kernels.append(part := Fusion(self.entries, {position: index}, stored, set(self.cuts), scatters))
            self.cuts |= part.new_cuts
            self.waiting |= part.loaded
        self.waiting.remove(position)
        return kernels[::-1]

    def _with_company(self, fusion: Fusion, first: int, others: list[int], readers: dict[int, int]) -> Fusion:
        """The kernel of `first`, with those of the other results that it pays to take in."""
        entries, results = self.entries, {first: fusion.stores[first]}
        candidates = (
            (position, index)
            for position in others
            if not isinstance(entries[position].op, Extern | Placing | Concat)
            for index in _candidate_indices(entries, position, first, fusion)
        )
        for position, index in itertools.islice(candidates, _MOST_ATTEMPTS):
            if position in results:
                continue
            joint = Fusion(entries, results | {position: index}, readers, set(self.cuts))
            if not joint.fits or joint.new_cuts or not fusion.stores.keys() <= joint.stores.keys():
                continue
            if _shares_work(fusion, joint, (position, index)) or self._are_alike_maps(first, position):
                results[position], fusion = index, joint
        return fusion

    def _are_alike_maps(self, first: int, second: int) -> bool:
        if self.has_folds[first] or self.has_folds[second]:
            return False
        return ix.whole_index(self.entries[first].layout) == ix.whole_index(self.entries[second].layout)


def _parts(entries: Sequence[Entry], position: int, home: Layout) -> list[tuple[Index, bool]]:
    """For an entry that takes several kernels to store: the index of each, and whether it scatters."""
    op, _, inputs = entries[position]
    shapes = [entries[operand].layout.shape for operand in inputs]
    if isinstance(op, Concat) and len(inputs) > MOST_FUSED_PIECES:
        seams = itertools.accumulate((shape[op.axis] for shape in shapes), initial=0)
        return [(box_index(home, {op.axis: Span(*ends)}), False) for ends in itertools.pairwise(seams)]
    if isinstance(op, Compact | Histogram):
        return [(ix.whole_index(entries[inputs[1]].layout), True)]
    if not isinstance(op, Scatter):
        return []
    # Values that differ along an axis of the base never meet, so those loops go outside as rows.
    extra = len(shapes[1]) - home.ndim
    rows = [axis + extra for axis in ix.by_stride(home, range(home.ndim)) if axis not in op.axes]
    serial = [axis for axis, extent in enumerate(shapes[1]) if extent > 1 and axis not in rows]
    update = ix.nested_index(shapes[1], rows + serial), True
    return [update] if op.in_place else [(ix.whole_index(home), False), update]


def _candidate_indices(
    entries: Sequence[Entry], position: int, first: int, fusion: Fusion
) -> Iterator[Index]:
    """Ways to lay another result over a kernel's loops: as one of its operands lies, or as the first does."""
    shape = entries[position].layout.shape
    cone, stack = set(), [position]
    while stack:
        op, layout, inputs = entries[current := stack.pop()]
        if layout.shape == shape and current not in cone:
            cone.add(current)
            stack += inputs if isinstance(op, Operator | Scan | Loop) else ()
    in_step = (index for shared, index in fusion.needs if shared in cone and ix.covers_once(index, shape))
    yield from itertools.islice(in_step, 1)
    first_shape = entries[first].layout.shape
    if [extent for extent in shape if extent > 1] == [extent for extent in first_shape if extent > 1]:
        loops = iter(part for part in fusion.stores[first] if part.steps)
        yield tuple(next(loops) if extent > 1 else ix.ZERO for extent in shape)


def _shares_work(fusion: Fusion, joint: Fusion, result: Demand) -> bool:
    """Whether the kernel already visits something about as large as anything that `result` needs."""
    needed, stack = {result}, [result]
    while stack:
        fresh = set(joint.needs[stack.pop()]) - needed
        needed |= fresh
        stack += fresh
    sizes = {demand: joint.entries[demand[0]].layout.size for demand in needed}
    largest_leaf = max(size for demand, size in sizes.items() if not joint.needs[demand])
    return any(demand in fusion.needs and 2 * size >= largest_leaf for demand, size in sizes.items())
