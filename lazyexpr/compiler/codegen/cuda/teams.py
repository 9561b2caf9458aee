"""How the threads of a block combine values: shuffles within a warp, and shared memory between warps.

Every thread of the block runs these together, and every combination has a fixed order.
"""

import itertools
from collections.abc import Callable, Iterator

from lazyexpr.compiler.codegen.items import Cell, Item, choose, each, registers
from lazyexpr.compiler.ir import kernel as ir
from lazyexpr.compiler.ssa import POINTER, Builder, Value
from lazyexpr.dtypes import BOOL, I32, U8, U32

Combine = Callable[[Item, Item], Item]

_SHARED_LIMIT = 48 * 1024


class SharedMemory:
    """The block's scratch memory, followed by room for threads to exchange values."""

    def __init__(self, builder: Builder, scratch_bytes: int) -> None:
        self._builder = builder
        self._scratch_bytes = self._nbytes = scratch_bytes
        self.scratch = Value(builder, "addrspacecast (ptr addrspace(3) @shared to ptr)", POINTER)

    def exchange(self, nbytes: int) -> Value:
        self._nbytes = max(self._nbytes, self._scratch_bytes + nbytes)
        return self.scratch.offset(self._scratch_bytes)

    def declare(self) -> None:
        if self._nbytes > _SHARED_LIMIT:
            raise NotImplementedError(
                f"a fold this wide has no GPU form: it needs {self._nbytes} shared bytes"
            )
        definition = f"@shared = internal addrspace(3) global [{self._nbytes} x i8] undef, align 16"
        self._builder.module.globals["shared"] = definition


def barrier(builder: Builder) -> None:
    builder.call_void("llvm.nvvm.barrier.cta.sync.aligned.all", [builder.constant(0, I32)])


def map_words(function: Callable[[Value], Value], item: Item) -> Item:
    """Apply `function` to each 32 bits of an item. A narrower number takes a word of its own."""

    def mapped(value: Value) -> Value:
        if value.dtype.itemsize < 4:
            return mapped(value.to(U32)).to(value.dtype)
        words = value.view(U32)
        for lane in range(words.lanes):
            words = words.with_lane(lane, function(words.lane(lane)))
        return words.view(value.dtype)

    return each(mapped, item)


class Team:
    """The threads among which a loop is dealt out. The turns that fall within one warp make a *squad*."""

    def __init__(self, thread: Value, threads: ir.Threads, block: int, shared: SharedMemory) -> None:
        self.size, self.squad = threads.count, threads.squad
        self.turn = (thread // threads.stride) & (threads.count - 1)
        self._builder, self._thread, self._block, self._shared = thread.builder, thread, block, shared
        self._stride = threads.stride
        self._members = self._builder.constant((1 << min(block, ir.WARP)) - 1, I32)

    @property
    def number(self) -> Value:
        """Which of the block's teams this is."""
        above, below = self._thread // (self._stride * self.size), self._thread & (self._stride - 1)
        return above * self._stride + below

    def reduce(self, item: Item, combine: Combine) -> Item:
        return self.reduce_squads(self.reduce_squad(item, combine), combine)

    def reduce_squad(self, item: Item, combine: Combine) -> Item:
        for distance in self._distances():
            # Both partners put the earlier item on the left, so that they agree to the bit.
            other, is_later = self._shuffle("bfly", item, distance), (self._thread & distance).ne(0)
            item = combine(choose(is_later, other, item), choose(is_later, item, other))
        return item

    def reduce_squads(self, item: Item, combine: Combine) -> Item:
        """`item` is the same throughout each squad."""
        if self.squad == self.size:
            return item
        tables, first = self._publish(item, self._member.eq(0)), self.turn.like(0)
        total = Cell(self._read(item, tables, first))
        # Were this unrolled, LLVM would hold every squad's item in registers until the result is used.
        with self._builder.count(first + 1, self.size // self.squad) as squad:
            total.set(combine(total.get(), self._read(item, tables, squad)))
        return total.get()

    def scan_squad(self, item: Item, combine: Combine, identity: Item) -> tuple[Item, Item]:
        """The fold of the earlier members' items, and that of all."""
        if self.squad == 1:
            return identity, item

        def behind(distance: Value) -> Item:
            return choose(
                self._member * self._stride >= distance, self._shuffle("up", item, distance), identity
            )

        for distance in self._distances():
            item = combine(behind(distance), item)
        return behind(self.turn.like(self._stride)), self.pick_in_squad(item, self.turn.like(self.squad - 1))

    def scan_squads(self, item: Item, combine: Combine, identity: Item) -> tuple[Item, Item]:
        """The fold of the earlier squads' items, and that of all."""
        if self.squad == self.size:
            return identity, item
        tables = self._publish(item, self._member.eq(0))
        squads = (self._read(item, tables, self.turn.like(n)) for n in range(self.size // self.squad))
        *starts, total = itertools.accumulate(squads, combine)
        earlier = identity
        for number, start in enumerate(starts, 1):
            earlier = choose(self.turn >= number * self.squad, start, earlier)
        return earlier, total

    def pick(self, item: Item, turn: Value) -> Item:
        """The item of the thread with this turn."""
        if self.squad == self.size:
            return self.pick_in_squad(item, turn)
        return self._read(item, self._publish(item, self.turn.eq(turn)), turn // self.squad)

    def pick_in_squad(self, item: Item, member: Value) -> Item:
        if self.squad == 1:
            return item
        return self._shuffle("idx", item, self._thread + (member - self._member) * self._stride)

    def any(self, condition: Value) -> Value:
        """True if it is in any of these threads, and alike in all that must branch together with them."""
        if self.size == 1:
            return condition
        if self.squad == self.size:
            return self._builder.call("llvm.nvvm.vote.any.sync", [self._members, condition], BOOL)
        arguments = [self._builder.constant(0, I32), condition]
        return self._builder.call("llvm.nvvm.barrier.cta.red.or.aligned.all", arguments, BOOL)

    @property
    def _member(self) -> Value:
        return self.turn & (self.squad - 1)

    def _distances(self) -> Iterator[Value]:
        return (self._thread.like(self._stride << level) for level in range(self.squad.bit_length() - 1))

    def _shuffle(self, mode: str, item: Item, operand: Value) -> Item:
        name, edge = f"llvm.nvvm.shfl.sync.{mode}.i32", operand.like(0 if mode == "up" else ir.WARP - 1)
        return map_words(
            lambda word: self._builder.call(name, [self._members, word, operand, edge], U32), item
        )

    def _publish(self, item: Item, writes: Value) -> list[Value]:
        """Leave one item for each squad in shared memory. Returns a table for each of its registers."""
        sizes = [-(-_nbytes(value) * (self._block // self.squad) // 16) * 16 for value in registers(item)]
        start = self._shared.exchange(sum(sizes))
        tables = [start.offset(offset) for offset in itertools.accumulate(sizes[:-1], initial=0)]
        barrier(self._builder)  # the last exchange may still be being read
        with self._builder.when(writes):
            for table, value in zip(tables, registers(item), strict=True):
                cell = table.offset(self._slot(self.turn // self.squad) * _nbytes(value))
                cell.store(value.to(U8) if value.dtype == BOOL else value, align=min(_nbytes(value), 16))
        barrier(self._builder)
        return tables

    def _read(self, like: Item, tables: list[Value], squad: Value) -> Item:
        remaining = iter(tables)

        def read(value: Value) -> Value:
            cell = next(remaining).offset(self._slot(squad) * _nbytes(value))
            stored = U8 if value.dtype == BOOL else value.dtype
            return cell.load(stored, value.lanes, align=min(_nbytes(value), 16)).to(value.dtype)

        return each(read, like)

    def _slot(self, squad: Value) -> Value:
        """The number of one of this team's squads among all those of the block."""
        return squad * (self._block // self.size) + self.number


def _nbytes(value: Value) -> int:
    return value.dtype.itemsize * value.lanes
