"""A histogram as three kernels: one clears a set of bins for each worker, one fills them, one folds the sets.

A worker here is a task, or on a GPU each thread of one. How many there are, and which values each takes,
depends only on the shapes, so results repeat however many threads run the tasks.
"""

from dataclasses import replace
from typing import NamedTuple

from lazyexpr.compiler.ir.kernel import Threads
from lazyexpr.compiler.operators import OPERATORS
from lazyexpr.compiler.plan import axes, terms
from lazyexpr.compiler.plan.index import Affine, along, weighted_sum
from lazyexpr.compiler.plan.processor import Cpu
from lazyexpr.compiler.plan.schedule import Hardware, Schedule, round_up
from lazyexpr.compiler.plan.split import Allocate
from lazyexpr.compiler.plan.symbols import least, most
from lazyexpr.compiler.plan.terms import Nest, Term
from lazyexpr.dtypes import I64, DType
from lazyexpr.expression.layout import Layout

_VALUES_FOR_A_BIN = 4  # at the least, so that clearing and folding the sets is the smaller part of the work
_FEW_BINS = 1 << 13  # bytes; their copies still fit in the first-level cache


class _Limits(NamedTuple):
    share: int  # the fewest values that are worth a worker
    workers: int
    alignment: int  # of each worker's bins; on a CPU, two must not share a pair of cache lines
    copies: (
        int  # of each of few bins, which neighbouring values take in turn so as not to wait for each other
    )


_ON_CPU, _ON_GPU = _Limits(1 << 15, 256, 128, 4), _Limits(16, 1 << 17, 16, 1)


def schedules(nest: Nest, home: Layout, hardware: Hardware, allocate: Allocate) -> list[Schedule]:
    """`nest` has one write, which accumulates into `home` as if there were one worker."""
    (write,) = nest.writes
    op, dtype, size = write.op, write.dtype, write.dtype.itemsize
    assert isinstance(op, terms.Accumulate)
    limits = _ON_CPU if isinstance(hardware, Cpu) else _ON_GPU
    copies = limits.copies if home.size * size <= _FEW_BINS else 1
    pitch = round_up((home.size + 1) * copies * size, limits.alignment)  # one more bin takes what is left out
    share = most(limits.share, _VALUES_FOR_A_BIN * pitch // size)
    wanted = most(least(terms.LoopTree(nest).trips(write.home) // share, limits.workers), 1)
    sets = allocate(wanted * pitch)

    operands = [write.operands[0], _offset(nest, write, copies), nest.term(terms.Count(Affine(pitch)), I64)]
    nest.writes = [nest.term(replace(op, buffer=sets), dtype, operands, write.axes, sets)]
    (filling,) = hardware.schedule(nest, allocate)
    workers = _share_out(filling, wanted)
    clearing = _clearing(sets, workers * pitch // size, dtype, op.monoid.identity[0])

    folding = Nest({0: home.size, 1: workers, 2: copies})
    place = weighted_sum([(along(0), copies * size), (along(1), pitch), (along(2), size * (copies > 1))])
    partial = folding.term(terms.Read(sets, dtype, place), dtype)
    totals = folding.parts(terms.Fold(op.monoid, (1, 2) if copies > 1 else (1,)), [partial], [0], op.buffer)
    store = terms.Write(op.buffer, home.dtype, weighted_sum([(along(0), home.strides[0])]))
    folding.writes = [folding.term(store, dtype, totals, [0], op.buffer)]
    folding = axes.simplified(folding)
    return [*hardware.schedule(clearing, allocate), filling, *hardware.schedule(folding, allocate)]


def _offset(nest: Nest, write: Term, copies: int) -> Term:
    """In bytes among one worker's bins, in place of the number of the bin."""

    def apply(name: str, left: Term, right: Term) -> Term:
        return nest.term(OPERATORS[name], I64, [left, right])

    number = write.operands[1]
    if copies > 1:
        turn = nest.term(terms.Count(Affine(0, dict.fromkeys(sorted(write.axes), 1))), I64)
        copy = apply("bitwise_and", turn, nest.literal(copies - 1))
        number = apply("add", apply("multiply", number, nest.literal(copies)), copy)
    return apply("multiply", number, nest.literal(write.dtype.itemsize))


def _share_out(plan: Schedule, wanted: int) -> int:
    """Tile the rows afresh for at most so many workers, and say how many there are."""
    plan.staged, plan.streamed = [], set()
    if wanted < plan.block_threads:
        count = plan.block_threads
        while count > wanted:
            count //= 2
        plan.threads = {plan.tree.rows[-1]: Threads(count)}
    tasks = wanted // plan.block_threads
    for row in plan.tiles:
        extent = plan.nest.extents[row]
        plan.tiles[row] = tile = round_up(-(-extent // tasks), plan.group(row))
        tasks //= -(-extent // tile)
    return plan.tasks * plan.block_threads


def _clearing(buffer: int, count: int, dtype: DType, identity: bytes) -> Nest:
    nest = Nest({0: count})
    write = terms.Write(buffer, dtype, along(0, dtype.itemsize))
    nest.writes = [nest.term(write, dtype, [nest.term(terms.Literal(identity), dtype)], origin=buffer)]
    return nest
