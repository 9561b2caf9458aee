"""A scatter in parallel. Its updates are sorted by where they go, and a stable sort keeps NumPy's order
among those that meet. Time and memory follow the number of updates, and not the size of the base.

An update moves a *slice*: all the elements along the axes on which its indices stay the same.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from lazyexpr.compiler.codegen.cuda import scatter, sorting
from lazyexpr.compiler.ir.kernel import WARP, Block
from lazyexpr.compiler.operators import OPERATORS
from lazyexpr.compiler.plan.cuda_expansion import Expansion, sum_of
from lazyexpr.compiler.plan.schedule import round_up
from lazyexpr.compiler.records import record
from lazyexpr.dtypes import U32, U64, DType, native
from lazyexpr.expression import views
from lazyexpr.expression.layout import Layout, dense
from lazyexpr.expression.operations import LOAD, Extern, Scan, Scatter
from lazyexpr.expression.program import Entry

# A loop in each thread serves if it is shorter than a sort's dozen launches, or if there are many threads.
_LONGEST_LOOP = 128
_MANY_ROWS = 1 << 15

_BLOCK = Block(256, 0, 1)
_TILES = 1024  # that a sort aims at, each for a warp
_TILE_LENGTHS = 512, 4096  # the shortest and the longest: a tile also moves a count for each digit
_WATCHED_TASKS = 1 << 12  # a million additions, should they all meet at one element
_WORK = 32  # for each thread of these kernels, which wait for scattered memory
_NARROW_LIMIT = 2**32


@record
class SortedScatter:
    """Stands for a scatter as the function of a library call, which `expansion` then spells out."""

    op: Scatter

    @property
    def __name__(self) -> str:
        return "scatter"

    def __call__(self, *arrays: Any, out: Any) -> None:
        raise TypeError("a sorted scatter runs only on a GPU")


def with_sorted_scatters(program: Sequence[tuple[Any, ...]]) -> tuple[tuple[Any, ...], ...]:
    """The program, in which each scatter that would keep a few threads in long loops is a library call."""

    def chosen(op: Any, layout: Layout, inputs: tuple[int, ...]) -> Any:
        if not isinstance(op, Scatter):
            return op
        shape = program[inputs[1]][1].shape
        rows = math.prod(n for n, step in zip(shape, _steps(op, layout, len(shape)), strict=True) if step)
        return (
            Extern(SortedScatter(op)) if rows < _MANY_ROWS and math.prod(shape) > rows * _LONGEST_LOOP else op
        )

    return tuple((chosen(*entry), *entry[1:]) for entry in program)


def _steps(op: Scatter, base: Layout, ndim: int) -> list[int]:
    """How far each axis of the values moves in the base, whatever the indices are."""
    own = [0 if axis in op.axes or base.shape[axis] == 1 else base.strides[axis] for axis in range(base.ndim)]
    return ([0] * ndim + own)[len(own) :]


class _Places(NamedTuple):
    """All the sums of multiples of some strides, numbered from zero."""

    lowest: int
    grain: int
    last: int

    @classmethod
    def of(cls, extents: Sequence[int], strides: Sequence[int]) -> "_Places":
        reaches = [(extent - 1) * stride for extent, stride in zip(extents, strides, strict=True)]
        grain = math.gcd(*(stride for stride, reach in zip(strides, reaches, strict=True) if reach)) or 1
        return cls(sum(min(reach, 0) for reach in reaches), grain, sum(map(abs, reaches)) // grain)

    def numbering(self, strides: Sequence[int]) -> tuple[int, list[int]]:
        return -self.lowest // self.grain, [stride // self.grain for stride in strides]


def expansion(op: Scatter, layouts: Sequence[Layout]) -> Expansion:
    """The layouts are those of the scatter's inputs and of its result."""
    base, values, *indices, result = layouts
    steps, result_slot = Expansion(len(layouts)), len(layouts) - 1
    if not op.in_place:
        copy = Entry(OPERATORS["cast"], dense(result.shape, native(result.dtype), result.device), (0,))
        steps.planned([Entry(LOAD, base, ()), copy], result, [0, result_slot])

    shape, moves = values.shape, _steps(op, result, values.ndim)
    indices = [views.broadcast(index, shape) for index in indices]
    long = [axis for axis, extent in enumerate(shape) if extent > 1]
    listed = [a for a in long if not moves[a] or any(index.strides[a] for index in indices)]
    sliced = sorted(set(long).difference(listed), key=lambda axis: -abs(moves[axis]))

    def along(axes: Sequence[int], numbers: Sequence[int]) -> list[int]:
        return [numbers[axis] for axis in axes]

    extents, weights = along(listed, shape), along(op.axes, result.strides)
    homes = _Places.of(extents + along(op.axes, result.shape), along(listed, moves) + weights)
    sources = _Places.of(extents, along(listed, values.strides))
    count, width = math.prod(extents), math.prod(along(sliced, shape))
    word = U32 if max(homes.last, sources.last, count) < _NARROW_LIMIT else U64
    pairs = steps.temporary(list_bytes := 2 * word.itemsize * count)
    index_layouts = [
        (index.dtype, weight // homes.grain, along(listed, index.strides))
        for index, weight in zip(indices, weights, strict=True)
    ]
    words = *homes.numbering(along(listed, moves)), *sources.numbering(along(listed, values.strides))
    steps.routine(
        scatter.list_updates,
        [pairs, *range(2, result_slot)],
        [word, count, extents, index_layouts, *words],
        _BLOCK,
        tasks=-(-count // _BLOCK.threads),
        work=count * _WORK,
        traffic=(count * sum(index.dtype.itemsize for index in indices), list_bytes),
    )
    pairs = _sorted(steps, pairs, word, count, homes.last.bit_length(), result.device)
    arrays = [
        (result.dtype, homes.lowest, homes.grain, along(sliced, moves)),
        (values.dtype, sources.lowest, sources.grain, along(sliced, values.strides)),
    ]
    steps.routine(
        scatter.add if op.adds else scatter.replace,
        [result_slot, 1, pairs],
        [word, count, width, along(sliced, shape), *arrays],
        _BLOCK,
        tasks=-(-values.size // _BLOCK.threads),
        work=values.size * _WORK,
        traffic=(list_bytes + values.nbytes, min(values.size, result.size) * result.dtype.itemsize),
        most_watched_tasks=_WATCHED_TASKS if op.adds else None,
    )
    return steps


def _sorted(steps: Expansion, pairs: int, word: DType, count: int, key_bits: int, device: str) -> int:
    """Sort the pairs in one slot by their keys, and return the slot in which they end."""
    shortest, longest = _TILE_LENGTHS
    length = min(max(round_up(count // _TILES, sorting.STEP), shortest), longest)
    tiles, list_bytes = -(-count // length), 2 * word.itemsize * count
    table = dense((sorting.DIGITS * tiles,), word, device)
    spare, counts, starts = map(steps.temporary, (list_bytes, table.nbytes, table.nbytes))
    scan = Entry(Scan(sum_of(word), 0, exclusive=True, reverse=False, ordered=False), table, (0,))
    warp, cost = Block(WARP, sorting.DIGITS * word.itemsize, 1), {"tasks": tiles, "work": count * 4 * _WORK}
    for shift in range(0, key_bits, sorting.DIGIT_BITS):
        sizes = word, count, length, shift
        steps.routine(
            sorting.count_digits, [pairs, counts], sizes, warp, traffic=(list_bytes, table.nbytes), **cost
        )
        steps.planned([Entry(LOAD, table, ()), scan], table, [counts, starts])
        traffic = list_bytes + table.nbytes, list_bytes
        steps.routine(sorting.move_pairs, [pairs, starts, spare], sizes, warp, traffic=traffic, **cost)
        pairs, spare = spare, pairs
    return pairs
