"""The planner's entry: a program and its outputs go in, and steps come out. It is a pure function."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lazyexpr.compiler.operators import OPERATORS
from lazyexpr.compiler.plan import axes, histograms, terms
from lazyexpr.compiler.plan.fusion import Fusion
from lazyexpr.compiler.plan.grouping import group
from lazyexpr.compiler.plan.regions import is_sliver
from lazyexpr.compiler.plan.scalarise import scalarise
from lazyexpr.compiler.plan.schedule import Hardware
from lazyexpr.compiler.plan.sequence import Sequencer
from lazyexpr.compiler.plan.steps import Account, BareLayout, Call, Launch, Output, Steps
from lazyexpr.compiler.plan.symbols import least, words
from lazyexpr.dtypes import native
from lazyexpr.expression.layout import Layout
from lazyexpr.expression.operations import LOAD, SCALAR, Compact, Extern, Reindex, Search
from lazyexpr.expression.program import Entry


def plan(program: Iterable[tuple[object, ...]], outputs: Sequence[Output], hardware: Hardware) -> Steps:
    entries = [Entry._make(entry) for entry in program]
    homes = _give_homes(entries, outputs)
    cuts: dict[int, str] = {}
    for position, (op, _, inputs) in enumerate(entries):
        if isinstance(op, Extern):
            cuts[position] = f"{op.function.__name__} is a library call"
            for operand in (_memory_of(entries, operand)[0] for operand in inputs):
                if entries[operand].op is not LOAD:
                    cuts.setdefault(operand, f"{op.function.__name__} needs its operands in memory")
        elif isinstance(op, Search) and entries[inputs[0]].op is not LOAD:
            cuts.setdefault(inputs[0], "it is a table that is searched")
    alone: set[int] = set()
    while True:
        # A new cut changes the kernels that were formed before it was found, so go round again.
        known = len(cuts)
        groups = group(entries, homes, cuts, alone)
        if len(cuts) > known:
            continue
        assembler = _Assembler(entries, homes, cuts, hardware)
        drafts = assembler.draft(groups)
        if not assembler.refused:
            return assembler.assemble(drafts)
        for position, reason in assembler.refused.items():
            # Equal folds are one term, so an entry that is cut already may stand for its twin in the
            # same kernel. Once the two are apart, the twin answers for itself.
            assert position not in alone, "a cut entry was fused"
            if position in cuts:
                alone.add(position)
            cuts.setdefault(position, reason)


def _give_homes(entries: list[Entry], outputs: Sequence[Output]) -> dict[int, Layout]:
    """An entry for each output. One that cannot itself live in the output's memory gets a copy."""
    homes: dict[int, Layout] = {}
    used = {operand for entry in entries for operand in entry.inputs}
    for position, layout in outputs:
        op, own, _ = entries[position]
        needs_own_layout = position in used or isinstance(op, Compact)
        is_misplaced = needs_own_layout and (layout.strides, layout.dtype) != (own.strides, own.dtype)
        if op is LOAD or op is SCALAR or isinstance(op, Reindex) or position in homes or is_misplaced:
            copy = BareLayout.dense(layout.shape, native(layout.dtype), layout.device)
            entries.append(Entry(OPERATORS["cast"], copy, (position,)))
            position = len(entries) - 1
        homes[position] = layout
    return homes


def _memory_of(entries: Sequence[Entry], position: int) -> tuple[int, int]:
    """The entry whose memory an operand lies in, and its offset there."""
    op, _, inputs = entries[position]
    return (inputs[0], op.offset) if isinstance(op, Reindex) else (position, 0)


@dataclass
class _Draft:
    """A step whose buffers have no slots yet."""

    source: Sequencer | int  # a kernel, or the position of a library call
    account: Account
    reads: list[int]
    writes: list[int]

    @functools.cached_property
    def accesses(self) -> dict[int, list[tuple[int, terms.Term]]]:
        """For each buffer, a kernel's reads and writes of it, numbered in program order."""
        found = defaultdict(list)
        for time, term in enumerate(self.source.traffic if isinstance(self.source, Sequencer) else ()):
            assert isinstance(term.op, terms.Read | terms.Write)
            found[term.op.buffer].append((time, term))
        return found


class _Assembler:
    def __init__(
        self, entries: list[Entry], homes: dict[int, Layout], cuts: dict[int, str], hardware: Hardware
    ) -> None:
        self.entries = entries
        self.hardware = hardware
        self.outputs = list(homes)
        self.leaves = [position for position, entry in enumerate(entries) if entry.op in (LOAD, SCALAR)]
        self.homes = {position: entries[position].layout for position in cuts} | homes
        self.nbytes = {
            position: entries[position].layout.nbytes for position in cuts if position not in homes
        }
        self.result = Steps(entries, self.outputs, cuts=dict(cuts))
        self.refused: dict[int, str] = {}  # the cuts that scheduling asks for

    def draft(self, groups: list[Fusion | int]) -> list[_Draft]:
        drafts: list[_Draft] = []
        for member in groups:
            try:
                drafts += [self._call(member)] if isinstance(member, int) else self._kernels(member)
            except terms.Cut as cut:
                self.refused |= cut.reasons
        return drafts

    def assemble(self, drafts: list[_Draft]) -> Steps:
        slots = self._assign_slots(drafts)
        self.result.steps = [self._finish(draft, slots) for draft in drafts]
        self._find_safe_overlaps(drafts)
        return self.result

    def _call(self, position: int) -> _Draft:
        _, layout, inputs = self.entries[position]
        reads = [_memory_of(self.entries, operand)[0] for operand in inputs]
        computes = (*(operand for operand in inputs if operand not in reads), position)
        read_bytes = sum(self.entries[operand].layout.nbytes for operand in inputs)
        account = Account(computes, tuple(reads), (position,), "", read_bytes, layout.nbytes)
        return _Draft(position, account, reads, [position])

    def _kernels(self, fusion: Fusion) -> list[_Draft]:
        for position in fusion.loaded:
            self.result.cuts.setdefault(
                position, "it is a result itself, and is read elsewhere or in another order"
            )
        wanted = sorted({position for position, _ in fusion.needs})
        computes = tuple(
            p for p in wanted if p not in fusion.loaded and self.entries[p].op not in (LOAD, SCALAR)
        )
        drafts: list[_Draft] = []
        nest = axes.simplified(scalarise(fusion, self.homes))
        nest.is_sliver = not fusion.scatters and is_sliver(
            nest.extents.values(), self.homes[nest.writes[0].origin]
        )
        if is_histogram := isinstance(nest.writes[0].op, terms.Accumulate):
            home = self.homes[nest.writes[0].origin]
            schedules = histograms.schedules(nest, home, self.hardware, self._allocate)
        else:
            schedules = self.hardware.schedule(nest, self._allocate)
        for each in schedules:
            sequencer = Sequencer(each)
            reads, writes = (self._bytes_moved(sequencer, kind) for kind in (terms.Read, terms.Write))
            account = Account(
                computes=computes if len(drafts) == is_histogram else (),  # its bins are cleared first
                reads=tuple(buffer for buffer in reads if buffer < len(self.entries)),
                stores=tuple(buffer for buffer in writes if buffer < len(self.entries)),
                schedule=each.description(),
                bytes_read=sum(reads.values()),
                bytes_written=sum(writes.values()),
            )
            drafts.append(_Draft(sequencer, account, list(reads), list(writes)))
        return drafts

    def _bytes_moved(self, kernel: Sequencer, kind: type[terms.Read | terms.Write]) -> dict[int, int]:
        """For each buffer that the kernel reads, or for each that it writes."""
        moved = {}
        for term in kernel.traffic:
            if isinstance(term.op, kind):
                buffer = term.op.buffer
                if buffer >= len(self.entries):  # the partial results of a split fold
                    moved[buffer] = self.nbytes[buffer]
                else:
                    elements = math.prod(kernel.schedule.nest.extents[axis] for axis in term.axes)
                    moved[buffer] = least(self.entries[buffer].layout.nbytes, elements * term.dtype.itemsize)
        return moved

    def _allocate(self, nbytes: int) -> int:
        buffer = len(self.entries) + len(self.nbytes)
        self.nbytes[buffer] = nbytes
        return buffer

    def _assign_slots(self, drafts: list[_Draft]) -> dict[int, int]:
        """A temporary takes over the memory of one whose last reader has run."""
        slots = {buffer: slot for slot, buffer in enumerate([*self.leaves, *self.outputs])}
        first_temporary = len(slots)
        last_read = {buffer: time for time, draft in enumerate(drafts) for buffer in draft.reads}
        temporaries = self.result.temporaries
        free: list[int] = []
        for time, draft in enumerate(drafts):
            for buffer in draft.writes:
                if buffer in slots:
                    continue
                fitting = [number for number in free if temporaries[number] >= self.nbytes[buffer]]
                number = min(fitting, key=temporaries.__getitem__, default=len(temporaries))
                if fitting:
                    free.remove(number)
                else:
                    temporaries.append(self.nbytes[buffer])
                slots[buffer] = first_temporary + number
            finished = {
                buffer for buffer in draft.reads if buffer in self.nbytes and last_read[buffer] == time
            }
            free += [slots[buffer] - first_temporary for buffer in sorted(finished)]
        return slots

    def _finish(self, draft: _Draft, slots: dict[int, int]) -> Launch | Call:
        source = draft.source
        if isinstance(source, int):
            op, _, inputs = self.entries[source]
            assert isinstance(op, Extern)
            places = [(*_memory_of(self.entries, each), self.entries[each].layout) for each in inputs]
            places.append((source, 0, self.homes[source]))
            arrays = tuple((slots[buffer], offset, layout) for buffer, offset, layout in places)
            return Call(op.function, arrays, draft.account)
        return Launch(
            source.kernel,
            sizes=words(*source.sizes),
            slots=tuple(slots[buffer] for buffer in source.buffers),
            tasks=source.schedule.tasks,
            work=source.tree.work(),
            control_bytes=source.control_bytes,
            failures=tuple(source.failures),
            account=draft.account,
        )

    def _find_safe_overlaps(self, drafts: list[_Draft]) -> None:
        readers = defaultdict(list)
        for time, draft in enumerate(drafts):
            for buffer in draft.reads:
                readers[buffer].append(time)
        for output_number, output in enumerate(self.outputs):
            first_write = next(time for time, draft in enumerate(drafts) if output in draft.writes)
            for leaf_number, leaf in enumerate(self.leaves):
                times = readers[leaf]
                if not times or times[-1] < first_write:
                    self.result.read_earlier.add((output_number, leaf_number))
                # The kernels that store one output in parts never write the same element.
                elif output in drafts[times[-1]].writes and all(
                    _in_step(drafts[time], output, leaf) for time in times if time >= first_write
                ):
                    self.result.read_in_step.add((output_number, leaf_number))


def _in_step(draft: _Draft, output: int, leaf: int) -> bool:
    """Whether each element of the leaf is read only just before the same element of the output is written."""
    if not draft.accesses.get(output):
        return False
    *reads, (_, store) = sorted(draft.accesses[output] + draft.accesses[leaf])
    is_plain_store = isinstance(store.op, terms.Write) and len(store.operands) == 1
    return is_plain_store and all(not term.operands and term.affine == store.affine for _, term in reads)
