"""One pass of a stable radix sort, over pairs of words whose first is the key.

A warp takes a tile of pairs in order, 32 at a time, and keeps a cursor for each digit. One run of that
counts the tile's digits. A scan of all the counts, digit by digit, then says where each tile's cursors
start, and a second run moves the pairs there. No step depends on how the warps are scheduled.
"""

from collections.abc import Callable

from lazyexpr.compiler.codegen.cuda.target import CudaTarget
from lazyexpr.compiler.codegen.cuda.teams import barrier
from lazyexpr.compiler.ir.kernel import WARP
from lazyexpr.compiler.ssa import Value, select
from lazyexpr.dtypes import I32, I64, U32, DType

DIGIT_BITS = 8
DIGITS = 1 << DIGIT_BITS
_IN_FLIGHT = 4  # loads of each thread
STEP = _IN_FLIGHT * WARP  # pairs, of which a tile has a whole number


def read_pair(pairs: Value, word: DType, number: Value) -> Value:
    return pairs.offset(number * (2 * word.itemsize)).load(word, 2, 2 * word.itemsize)


def write_pair(pairs: Value, number: Value, pair: Value) -> None:
    pairs.offset(number * (2 * pair.dtype.itemsize)).store(pair, 2 * pair.dtype.itemsize)


def count_digits(target: CudaTarget, pairs: Value, counts: Value, word: DType, *sizes: Value) -> None:
    with target.tasks() as task:
        tile = _Tile(target, task, word, *sizes)
        for cursor, _ in tile.own_cursors(counts):
            cursor.store(target.builder.constant(0, word), word.itemsize)
        tile.deal(pairs, lambda place, pair: None)
        for cursor, count in tile.own_cursors(counts):
            count.store(cursor.load(word, align=word.itemsize), word.itemsize)


def move_pairs(
    target: CudaTarget, pairs: Value, starts: Value, moved: Value, word: DType, *sizes: Value
) -> None:
    with target.tasks() as task:
        tile = _Tile(target, task, word, *sizes)
        for cursor, start in tile.own_cursors(starts):
            cursor.store(start.load(word, align=word.itemsize), word.itemsize)
        tile.deal(pairs, lambda place, pair: write_pair(moved, place.to(I64), pair))


class _Tile:
    def __init__(
        self, target: CudaTarget, task: Value, word: DType, count: Value, length: Value, shift: Value
    ) -> None:
        self._target, self._builder, self._word, self._shift = target, target.builder, word, shift.to(word)
        self._number, self._tiles = task.to(I64), (count + length - 1) // length
        self._start = self._number * length
        self._stop = (self._start + length).min(count)

    def own_cursors(self, table: Value) -> list[tuple[Value, Value]]:
        """This thread's share of the cursors, each with its place in a table of digits by tiles."""
        digits = (self._target.thread.to(I64) + first for first in range(0, DIGITS, WARP))
        return [
            (self._cursor(digit), table.offset((digit * self._tiles + self._number) * self._word.itemsize))
            for digit in digits
        ]

    def deal(self, pairs: Value, put: Callable[[Value, Value], None]) -> None:
        """Give each pair the next place at its digit's cursor."""
        builder, word, lane = self._builder, self._word, self._target.thread
        barrier(builder)
        with builder.count(self._start, self._stop, STEP, rolled=True) as first:
            numbers = [first + lane.to(I64) + ahead for ahead in range(0, STEP, WARP)]
            loaded = [read_pair(pairs, word, number.min(self._stop - 1)) for number in numbers]
            for number, pair in zip(numbers, loaded, strict=True):
                exists, digit = number < self._stop, (pair.lane(0) >> self._shift).to(U32) & (DIGITS - 1)
                peers, cursor = self._with_digit(digit) & self._ballot(exists), self._cursor(digit)
                rank = (peers & ((1 << lane) - 1)).intrinsic("ctpop")
                start = cursor.load(word, align=word.itemsize)
                barrier(builder)
                with builder.when(exists):
                    put(start + rank.to(word), pair)
                    with builder.when(rank.eq(0)):
                        cursor.store(start + peers.intrinsic("ctpop").to(word), word.itemsize)
                barrier(builder)

    def _cursor(self, digit: Value) -> Value:
        return self._target.scratch.offset(digit * self._word.itemsize)

    def _with_digit(self, digit: Value) -> Value:
        """The lanes that have the same one, as a mask."""
        peers = digit.like(-1)
        for bit in range(DIGIT_BITS):
            ayes = self._ballot(is_set := (digit & 1 << bit).ne(0))
            peers &= select(is_set, ayes, ~ayes)
        return peers

    def _ballot(self, vote: Value) -> Value:
        return self._builder.call("llvm.nvvm.vote.ballot.sync", [self._builder.constant(-1, I32), vote], U32)
