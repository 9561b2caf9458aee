"""What the tiles of a split scan need from a target, to hand their totals on."""

from typing import NamedTuple, Protocol

from lazyexpr.compiler.codegen.items import Item
from lazyexpr.compiler.ssa import Value


class Records(NamedTuple):
    """Where a task leaves its messages for a carry, and how far apart those of neighbouring tiles are."""

    own: Value
    spacing: Value
    tile_number: Value


class Handoff(Protocol):
    """Gives each tile of a split scan the total of the earlier ones, always grouped in the same way."""

    def exchange(self, totals: Item, floor: Item, mask: Value | None) -> Item: ...

    def settle(self, total: Item) -> None:
        """`total` is the last value of the tile's scan."""
