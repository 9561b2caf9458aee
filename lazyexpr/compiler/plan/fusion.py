"""What one kernel can compute in place, and what it must read from memory instead.

Demands flow from a kernel's results towards its inputs: each entry is wanted at some indices, and
turns them into demands on its own inputs. Views vanish into the indices. A reduction opens loops of
its own, and stays in the kernel only if the loops can be ordered so that it runs once for each of
its elements. Otherwise the graph is cut there, with the reason.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from lazyexpr.compiler.operators import Operator
from lazyexpr.compiler.plan import index as ix
from lazyexpr.compiler.plan import row_scans
from lazyexpr.compiler.plan.index import Axis, Index, Span
from lazyexpr.compiler.plan.symbols import text
from lazyexpr.compiler.plan.terms import SEARCH_COST
from lazyexpr.expression.layout import iteration_order
from lazyexpr.expression.operations import (
    LOAD,
    SCALAR,
    Concat,
    Gather,
    Placing,
    Recurrence,
    Reduce,
    Reindex,
    Running,
    Scatter,
    Search,
    While,
    regroups,
)
from lazyexpr.expression.program import Entry

Demand = tuple[int, Index]
Loops = frozenset[Axis]

# In the units of Operator.cost: writing an element to memory and reading it back, and the most
# that is always worth repeating.
_ROUND_TRIP_COST = 40
_CHEAP = 8
MOST_FUSED_PIECES = 4  # each element of a fused concatenation pays for all its pieces


class Fusion:
    """The contents of the kernel that stores each of `results` at the given index.

    `stored` maps every other entry that will have memory to whether this kernel may be the one to
    compute it, given the stores so far (as a bit mask of positions).

    A scatter takes two kernels. The first stores its base. In the second, which `scatters`, the index
    ranges over its values. A compaction and a histogram have only the second.
    """

    def __init__(
        self,
        entries: Sequence[Entry],
        results: Mapping[int, Index],
        stored: Mapping[int, int],
        cuts: set[int],
        scatters: bool = False,
    ) -> None:
        self.scatters = scatters
        self.entries = entries
        self.stored = stored
        self.stores = dict(results)
        self.loaded: set[int] = set()
        self.new_cuts: dict[int, str] = {}
        self.needs: dict[Demand, tuple[Demand, ...]] = {}
        self.fold_axes: dict[Demand, list[Axis]] = {}
        self.backwards: dict[Axis, bool] = {}
        self.carried_rows: dict[Demand, int] = {}  # the scans that carry a row, and its bytes
        # For each nest, the sets of axes that must be its outermost loops. They form a chain.
        self._prefixes: defaultdict[Axis, set[Loops]] = defaultdict(set)

        wanted: dict[int, dict[Index, None]] = {position: {at: None} for position, at in results.items()}
        for position in range(max(results), -1, -1):
            if position not in wanted:
                continue
            indices = list(wanted[position])
            if position in results:
                is_placed = self._admit(ix.axes_of(results[position]))
                is_in_parts = isinstance(entries[position].op, Placing | Concat)
                self.fits = is_placed and (is_in_parts or self._refusal(position, indices) is None)
                if not self.fits:
                    return
            elif position in cuts or not self._computes(position, indices):
                self.loaded.add(position)
            for index in indices:
                needs = () if position in self.loaded else self._needs(position, index)
                self.needs[position, index] = needs
                for operand, at in needs:
                    wanted.setdefault(operand, {})[at] = None

    def depth(self, axis: Axis) -> tuple[int, int, int]:
        """A key that sorts outer loops before inner ones."""
        prefixes = self._prefixes[axis.nest]
        return len(axis.outer), sum(axis not in prefix for prefix in prefixes), axis.place

    def pieces(self, position: int, index: Index) -> list[tuple[int, Span]]:
        """The inputs of a concatenation that `index` can reach, each with the span that it fills."""
        op, _, inputs = self.entries[position]
        assert isinstance(op, Concat)
        low, high = ix.bounds(index[op.axis])
        reached, stop = [], 0
        for operand in inputs:
            start, stop = stop, stop + self.entries[operand].layout.shape[op.axis]
            if start <= high and low < stop:
                reached.append((operand, Span(start, stop)))
        return reached

    def _computes(self, position: int, indices: list[Index]) -> bool:
        if position in self.stored:
            return self._can_store(position, indices)
        reason = self._refusal(position, indices)
        if reason is not None:
            self.new_cuts[position] = reason
        return reason is None

    def _can_store(self, position: int, indices: list[Index]) -> bool:
        """Take over the store of an entry that this kernel computes whole anyway."""
        index = indices[0]
        later_readers = self.stored[position] & ~sum(1 << store for store in self.stores)
        if (
            later_readers
            or len(indices) > 1
            or not ix.covers_once(index, self.entries[position].layout.shape)
        ):
            return False
        loops = ix.axes_of(index)
        in_memory_order = self._trips(index) == self.entries[position].layout.size
        if not (in_memory_order or self._follows_fold[position]) or not self._admit(loops):
            return False
        if self._refusal(position, indices) is not None:
            return False
        self.stores[position] = index
        return True

    def _refusal(self, position: int, indices: list[Index]) -> str | None:
        """Why the entry cannot be computed where it is wanted, if there is a reason."""
        op, layout, _ = self.entries[position]
        if isinstance(op, Placing):
            return "the data decides where its elements go, so they need memory"
        if isinstance(op, Concat) and any(
            len(self.pieces(position, at)) > MOST_FUSED_PIECES for at in indices
        ):
            return f"it joins more than {MOST_FUSED_PIECES} arrays"
        if isinstance(op, Operator | Gather | Search | Concat):
            return self._too_costly(position, indices)
        if isinstance(op, While):
            is_repeated = len(indices) > 1 or self._trips(indices[0]) > layout.size
            return "it is a loop, and its elements are read more than once" if is_repeated else None
        if not isinstance(op, Reduce | Running):
            return None
        if self.scatters:
            return "it feeds writes whose places the data decides, and their loops must keep their order"
        if len(indices) > 1:
            return f"it is read at {len(indices)} different places"
        (index,) = indices
        loops = ix.axes_of(index)
        if loops != ix.atoms(index) or math.prod(axis.extent for axis in loops) > layout.size:
            return "it is read through a reshape or an index array, which would repeat its work"
        if isinstance(op, Running) and not _is_last_state(op, layout.shape, index):
            return self._scan_refusal(position, op, index)
        if not self._admit(loops):
            return "its rows are not the rows of the kernel that reads it"
        if isinstance(op, Recurrence):  # like a fold, it has a loop of its own
            (axis,) = ix.new_nest(loops, (layout.shape[op.axis],))
            if self.backwards.setdefault(axis, op.reverse) != op.reverse:
                return "another scan in the kernel that reads it runs the other way"
            self.fold_axes[position, index] = [axis]
        if isinstance(op, Reduce):
            axes = self.fold_axes[position, index] = self._open_loops(position, loops)
            if op.is_guarded or not op.monoid.commutes:
                steps = [loops.union(axes[:count]) for count in range(1, len(axes))]
                if not self._admit(*steps) or any(self.backwards.setdefault(axis, False) for axis in axes):
                    return "it must run in order, and the kernel that reads it does not"
        return None

    def _scan_refusal(self, position: int, scan: Running, index: Index) -> str | None:
        part, extent = index[scan.axis], self.entries[position].layout.shape[scan.axis]
        axis, others = ix.sole_axis(part), ix.axes_of(index[: scan.axis] + index[scan.axis + 1 :])
        if axis is None or axis in others or abs(part.step(axis)) != 1:
            return "it is read out of step with its own order"
        backwards = scan.reverse != (part.step(axis) < 0)
        if ix.bounds(part)[scan.reverse] != (extent - 1 if scan.reverse else 0):
            return "it is not read from its start"
        if self.backwards.get(axis, backwards) != backwards:
            return "another scan in the kernel that reads it runs the other way"
        if not self._admit_scan(position, index, axis, others):
            return "its rows are not the rows of the kernel that reads it"
        self.backwards[axis] = backwards
        return None

    def _admit_scan(self, position: int, index: Index, axis: Axis, others: Loops) -> bool:
        """With its own loop innermost, or else just outside the loop along a row that it carries."""
        entry, loops = self.entries[position], others | {axis}
        row, room = row_scans.row_to_carry(entry, index), row_scans.ROOM - sum(self.carried_rows.values())
        if row is None or row_scans.state_bytes(entry, row) > room:
            return self._admit(others, loops)
        if not row_scans.follows_scan_along_rows(self.entries, position) and self._admit(others, loops):
            return True
        if self._admit(others - {row}, loops - {row}, loops):
            self.carried_rows[position, index] = row_scans.state_bytes(entry, row)
            return True
        return self._admit(others, loops)

    def _too_costly(self, position: int, indices: list[Index]) -> str | None:
        size = self.entries[position].layout.size
        trips = sum(map(self._trips, indices))
        if trips <= size and len(indices) <= _CHEAP:
            return None
        may_hoist = len(indices) == 1 and not self.scatters and self._follows_fold[position]
        if may_hoist and self._admit(ix.axes_of(indices[0])):
            return None  # the loops are reordered for the fold, which hoists this too
        cost = self._cost(position)
        too_much_code = len(indices) * cost > _ROUND_TRIP_COST * _CHEAP and len(indices) > 1
        if cost <= _CHEAP or not (too_much_code or (trips - size) * cost - trips > size * _ROUND_TRIP_COST):
            return None
        if len(indices) > 1:
            return f"it is costly and is read at {len(indices)} offsets"
        return text("it is costly and is read {} times by broadcasting", trips // size)

    @staticmethod
    def _trips(index: Index) -> int:
        """How often a value at `index` is computed, once hoisted out of the loops that it can leave."""
        if not (axes := ix.axes_of(index)):
            return 1
        outer, extents, place = max(axes, key=lambda axis: (len(axis.outer), axis.place))
        return math.prod([*[axis.extent for axis in outer], *extents[: place + 1]])

    @functools.cached_property
    def _follows_fold(self) -> list[bool]:
        """For each entry, whether it is a fold or a scan, or one feeds the maps that lead up to it."""
        follows: list[bool] = []
        passes_on: set[int] = set()
        for position, (op, _, inputs) in enumerate(self.entries[: max(self.stores) + 1]):
            is_fold = isinstance(op, Reduce | Running)
            follows.append(is_fold or not (passes_on.isdisjoint(inputs) or regroups(op)))
            if is_fold or (follows[-1] and position not in self.stored):
                passes_on.add(position)
        return follows

    def _cost(self, position: int) -> int:
        """Of the maps that lead up to an entry."""
        cost, seen, stack = 0, {position}, [position]
        while stack:
            current = stack.pop()
            op, _, inputs = self.entries[current]
            if op is LOAD or regroups(op) or (current in self.stored and current != position):
                cost += 1
                continue
            if isinstance(op, Operator):
                cost += op.cost(self.entries[inputs[0]].layout.dtype)
            elif isinstance(op, Search):
                cost += SEARCH_COST
            elif op is not SCALAR:
                cost += _CHEAP if isinstance(op, Gather) else len(inputs) or 1
            stack += set(inputs) - seen
            seen.update(inputs)
        return cost

    def _admit(self, *wanted: Loops) -> bool:
        """Order the loops so that each set is exactly the loops around some point, if that can be done."""
        nests = {loops: _innermost_nest(loops) for loops in wanted if loops}
        for loops, nest in nests.items():
            if not nest.outer <= loops or not all(loops <= p or p <= loops for p in self._prefixes[nest]):
                return False
        for loops, nest in nests.items():
            self._prefixes[nest].add(loops)
        return True

    def _open_loops(self, position: int, around: Loops) -> list[Axis]:
        """A reduction's loops. Reusing the axes that remain in the nest lets sweeps share their values."""
        extents = tuple(math.prod(group.values()) for group in self._folded(position))
        if around:
            nest = _innermost_nest(around)
            remaining = [axis for axis in ix.new_nest(nest.outer, nest.extents) if axis not in around]
            if tuple(axis.extent for axis in remaining) == extents:
                return remaining
        return ix.new_nest(around, extents)

    def _folded(self, position: int) -> list[dict[int, int]]:
        """For each of a reduction's loops, the axes that it walks and their extents, slowest first."""
        op, _, inputs = self.entries[position]
        assert isinstance(op, Reduce)
        source = self.entries[inputs[0]].layout
        axes = ix.by_stride(source, op.axes)
        if op.is_guarded and axes:  # a scan has one loop, and this one must take NumPy's order
            return [
                {axis: source.shape[axis] for axis in iteration_order([source], source.ndim) if axis in axes}
            ]
        return [{axis: source.shape[axis]} for axis in (axes if op.monoid.commutes else sorted(axes))]

    def _needs(self, position: int, index: Index) -> tuple[Demand, ...]:
        op, layout, inputs = self.entries[position]
        if not inputs or isinstance(op, Operator):
            return self._broadcast(inputs, index)
        shapes = [self.entries[operand].layout.shape for operand in inputs]
        if isinstance(op, Reindex):
            offset = ix.byte_offset(layout, index, op.offset)
            return ((inputs[0], ix.element_at(self.entries[inputs[0]].layout, offset)),)
        if isinstance(op, Concat):
            return tuple(
                (operand, ix.clamped(ix.shifted(index, op.axis, -span.start), op.axis, span.length))
                for operand, span in self.pieces(position, index)
            )
        if isinstance(op, Gather):
            positions = self._broadcast(inputs[1:], index)
            return (inputs[0], ix.looked_up(index, shapes[0], op.axes, positions)), *positions
        if isinstance(op, Search):  # the table's start, which is in memory
            return (inputs[0], (ix.ZERO,)), *self._broadcast(inputs[1:], index)
        if isinstance(op, Scatter):
            return self._broadcast(inputs[1:] if self.scatters else inputs[:1], index)
        if isinstance(op, Reduce):
            folded: dict[int, ix.Affine] = {}
            for group, loop in zip(self._folded(position), self.fold_axes[position, index], strict=True):
                folded.update(zip(group, ix.unravelled(loop, tuple(group.values())), strict=True))
            keeps = layout.ndim == len(shapes[0])
            rest = iter(part for axis, part in enumerate(index) if not (keeps and axis in op.axes))
            index = tuple(
                folded.get(axis, ix.ZERO) if axis in op.axes else next(rest) for axis in range(len(shapes[0]))
            )
        if isinstance(op, Recurrence) and (own := self.fold_axes.get((position, index))):
            index = (*index[: op.axis], ix.along(own[0]), *index[op.axis + 1 :])
        return self._broadcast(inputs, index)

    def _broadcast(self, inputs: Sequence[int], index: Index) -> tuple[Demand, ...]:
        return tuple([(each, ix.broadcast_index(index, self.entries[each].layout.shape)) for each in inputs])


def _is_last_state(op: Running, shape: Sequence[int], index: Index) -> bool:
    if not isinstance(op, Recurrence) or index[op.axis].steps:
        return False
    return index[op.axis].constant == (0 if op.reverse else shape[op.axis] - 1)


def _innermost_nest(loops: Loops) -> Axis:
    return max(loops, key=lambda axis: len(axis.outer)).nest
