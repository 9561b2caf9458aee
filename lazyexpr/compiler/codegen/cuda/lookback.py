"""A handoff for thousands of tiles in flight, where a chain would make each wait for all before it.

Write a tile's number in the base of the team that shares its rows. The tile publishes its own total,
or that of the whole group that it completes if its last digits are the highest. For each digit the
team then reads, all at once, the totals of that many earlier groups. Which messages those are depends
only on the number, so the grouping is the same on every run.

A total that has left the floating-point range shows in every prefix that it joins. A tile whose prefix
comes out doubtful takes the last value of the previous tile's own scan instead.
"""

from lazyexpr.compiler.codegen.cuda import messages
from lazyexpr.compiler.codegen.cuda.target import CudaTarget
from lazyexpr.compiler.codegen.handoff import Records
from lazyexpr.compiler.codegen.hazards import ceiling, doubtful, is_finite, is_tiny, size
from lazyexpr.compiler.codegen.items import Cell, Item, choose, combine, identity
from lazyexpr.compiler.ir import kernel as ir
from lazyexpr.compiler.ssa import Value, Variable
from lazyexpr.dtypes import BOOL


class LookBack:
    def __init__(
        self, target: CudaTarget, monoid: ir.Monoid, records: Records, width: int, sharers: ir.Threads
    ) -> None:
        assert sharers.count > 1
        self._builder, self._monoid, self._team = target.builder, monoid, target.team_of(sharers)
        self._identity = identity(self._builder, monoid, width)
        self._spacing, self._tile = records.spacing, records.tile_number
        teams = target.block.threads // sharers.count
        self._pitch = teams * messages.WORD_BYTES
        self._subtotal = records.own.offset(self._team.number * messages.WORD_BYTES)
        self._last_value = self._subtotal.offset(ir.message_bytes(monoid) * width * teams)
        self._has_hazard = monoid.hazard is not ir.Hazard.NONE

    def exchange(self, totals: Item, floor: Item, mask: Value | None) -> Item:
        """A product's floor and ceiling travel after its total. The running product never passed them."""
        earlier = self._earlier(totals + floor + (ceiling(totals, floor) if floor else []))
        before = Cell(earlier[: len(totals)])
        if self._has_hazard:
            doubt = doubtful(self._monoid, self._identity, [earlier[1:2]] if floor else [], before.get())
            if floor:
                doubt |= ~is_finite(earlier[2:])
            with self._builder.when((doubt if mask is None else doubt & mask).any(), rare=True):
                before.set(self._receive(self._last_value, self._tile - 1, like=self._identity))
        return before.get()

    def settle(self, total: Item) -> None:
        if self._has_hazard:
            with self._builder.when(self._team.turn.eq(0)):
                messages.send(self._last_value, self._pitch, total)

    def _earlier(self, own: Item) -> Item:
        builder, team = self._builder, self._team
        nothing = self._identity * (len(own) // len(self._identity))
        earlier, turn = Cell(nothing), team.turn.to(self._tile.dtype)
        group, group_tiles = Variable(self._tile), Variable(self._tile.like(1))
        is_owed = Variable(builder.constant(True, BOOL))
        with builder.loop(lambda: is_owed.get() | (group.get() > 0)):
            digit = group.get() & (team.size - 1)
            with builder.when(is_owed.get() & (digit < team.size - 1)):
                with builder.when(turn.eq(0)):
                    messages.send(self._subtotal, self._pitch, self._combine(earlier.get(), own))
                is_owed.set(False)
            with builder.when(digit > 0):
                sibling = Cell(nothing)
                with builder.when(turn < digit):
                    last_tile = (group.get() - digit + turn + 1) * group_tiles.get() - 1
                    sibling.set(self._receive(self._subtotal, last_tile, like=nothing))
                earlier.set(self._combine(team.reduce(sibling.get(), self._combine), earlier.get()))
            group.set(group.get() // team.size)
            group_tiles.set(group_tiles.get() * team.size)
        return earlier.get()

    def _combine(self, left: Item, right: Item) -> Item:
        if self._monoid.hazard is not ir.Hazard.RANGE:
            return combine(self._monoid, left, right)
        total, low, high = (combine(self._monoid, left[:1], [factor]) for factor in right)
        (_, left_low, left_high), right_low = ([part] for part in left), right[1:2]
        low = choose(size(left_low) < size(low), left_low, low)
        high = choose(
            ~is_finite(left_high) | (is_finite(high) & (size(left_high) > size(high))), left_high, high
        )
        # Digits that were lost among the subnormals do not come back with a large factor.
        return total + choose(is_tiny(right_low), right_low, low) + high

    def _receive(self, own_message: Value, tile: Value, like: Item) -> Item:
        """The message that `tile` has in the place where this one has `own_message`."""
        distance = (tile - self._tile).to(self._spacing.dtype) * self._spacing
        return messages.receive(own_message.offset(distance), self._pitch, like)
