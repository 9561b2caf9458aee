"""A kernel is a tree of loops over axes, whose bodies are statements in single-assignment form.

The *tiled* axes are cut into tiles, and each combination of tiles is a task that any worker may
take: a loop over a tiled axis covers only the task's tile. Usually the outer loops, the *rows*, are
tiled and the *sweeps* inside them are not. Sweeps hold folds, whose results are defined once the
sweep ends, scans and recurrences. Tiling a sweep splits one long row among workers.

Exactly one loop on each path from the root runs over a group of lanes, or none. Values are named
by number, and sibling sweeps may each compute the same one.

On a GPU the worker is a *block* of threads, each with lanes of its own. Any loop may then be dealt
out among some of the threads, so that one step covers threads times lanes positions.

Nothing here depends on an address, a size or a scalar's value. Those are arguments.
"""

from __future__ import annotations

import enum
import functools
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, field

from lazyexpr.compiler.ir.encoding import encoded
from lazyexpr.compiler.ir.scalars import Apply as Apply
from lazyexpr.compiler.ir.scalars import Constant as Constant
from lazyexpr.compiler.ir.scalars import Failure as Failure
from lazyexpr.compiler.ir.scalars import Hazard as Hazard
from lazyexpr.compiler.ir.scalars import Monoid as Monoid
from lazyexpr.compiler.records import record
from lazyexpr.dtypes import DType

WARP = 32  # threads


@record
class Size:
    """An integer that is known at launch: word number `argument` of the kernel's sizes."""

    argument: int


@record
class Linear:
    """`constant` plus, for each (axis, step), the position along that axis times the step."""

    constant: int | Size
    steps: tuple[tuple[int, int | Size], ...]


@record
class Access:
    """An element in memory: `offset` bytes past the pointer in `argument`, plus a computed distance."""

    argument: int
    dtype: DType  # may be byte-swapped
    offset: Linear
    computed: int | None = None
    interleaved: int = 0  # the enclosing loop's extent, if its rows follow each other from lane to lane


@record
class Scalar:
    name: int
    dtype: DType
    argument: int


@record
class Position:
    """An int64 that is linear in the loops' positions."""

    name: int
    value: Linear


@record
class TileNumber:
    """An int64: which of an axis's tiles this task has."""

    name: int
    axis: int


@record
class Load:
    name: int
    access: Access
    streaming: bool = field(default=False, kw_only=True)  # its array is too large to be in cache


@record
class Store:
    value: int
    access: Access
    streaming: bool = False  # nothing will read it while it could still be in cache


@record
class Search(Load):
    """An int64: how many go before `key`, of the `length` sorted elements side by side at `access`."""

    key: int
    length: int
    after_equals: bool


@record
class Pack(Store):
    """A store only where `condition` is true. Its computed distance counts the elements stored so far."""

    _: KW_ONLY
    condition: int


@record
class Accumulate(Store):
    """Fold the value into the element, in order. Each task has its own, `pitch` bytes after the last task's.

    On a GPU each of a task's threads has.
    """

    _: KW_ONLY
    monoid: Monoid
    pitch: int


@record
class Check:
    """Report failure number `failure` if `condition` is true."""

    condition: int
    failure: int


class Shortcut(enum.Enum):
    """A cheaper form of a fold, for the CPU."""

    DECIDING = "deciding"  # a boolean that never returns to the identity
    WIDENING = "widening"  # a sum whose operand is a narrow integer
    FIRST_BEST = "first best"  # a ranking whose positions are the loop's own, and so are no operand


@record
class Fold:
    """Accumulate over the enclosing loop. The names are defined after that loop."""

    names: tuple[int, ...]
    monoid: Monoid
    operands: tuple[int, ...]
    shortcut: Shortcut | None = None
    addend: DType | None = None  # of a widening sum

    @property
    def is_decisive(self) -> bool:
        """Whether the result is final as soon as it is not the identity."""
        return self.shortcut is not None and self.monoid.dtypes[0].kind == "b"


@record
class Carry:
    """In a split row: the fold of all earlier tiles, given this tile's own `totals` to pass on.

    A product that leaves the range stays outside it, though the tile's total may not show that. So it also
    has a `floor`: the product of the tile's factors below one. No part of the tile's product is below
    the floor, or above the total divided by the floor.
    """

    names: tuple[int, ...]
    monoid: Monoid
    totals: tuple[int, ...]
    axis: int
    floor: tuple[int, ...]
    rows: int  # that a worker has in hand at once

    @property
    def record_bytes(self) -> int:
        """Whole cache lines, with room for two messages for each row."""
        return -(-2 * self.rows * message_bytes(self.monoid) // 64) * 64


@record
class Scan:
    """The running fold over the enclosing loop, starting from a carry or else from the identity.

    With `only_last`, it need be right only at the last position of each step.
    """

    names: tuple[int, ...]
    monoid: Monoid
    operands: tuple[int, ...]
    exclusive: bool
    ordered: bool
    carry: tuple[int, ...] = ()
    only_last: bool = False


@record
class RowScan:
    """The running fold along `axis`, which is outside the enclosing loop: one for each step of that loop.

    Each component has two `rows` of scratch memory, for even and odd positions along `axis`. So a step
    does not overwrite what it read, and a later sweep may repeat it.
    """

    names: tuple[int, ...]
    monoid: Monoid
    operands: tuple[int, ...]
    exclusive: bool
    axis: int
    rows: tuple[tuple[Linear, Linear], ...]


@record
class Recurrence:
    """A state that the enclosing loop carries, in order. `steps` lead from `previous` to `results`.

    The state starts as `initial`, which is defined outside that loop. `names` are its new values.
    """

    names: tuple[int, ...]
    dtypes: tuple[DType, ...]
    initial: tuple[int, ...]
    previous: tuple[int, ...]
    steps: tuple[Apply, ...]
    results: tuple[int, ...]


@record
class While:
    """A loop for each lane, which turns as a `Recurrence` does until `test` gives a false `condition`."""

    names: tuple[int, ...]
    dtypes: tuple[DType, ...]
    initial: tuple[int, ...]
    previous: tuple[int, ...]
    steps: tuple[Apply, ...]
    results: tuple[int, ...]
    test: tuple[Apply, ...]
    condition: int


@record
class Keep:
    """Put a value in the worker's scratch memory, with its lanes side by side.

    Here, and in `Recall` and `Stage`, positions in `place` count from the start of the tile.
    """

    value: int
    place: Linear


@record
class Recall:
    name: int
    dtype: DType
    place: Linear


@record
class Stage:
    """Transpose a tile into scratch memory. `place` has two axes; `access` is dense along the first."""

    access: Access
    place: Linear


class Mode(enum.Enum):
    SERIAL = "serial"
    LANES = "lanes"
    # Lanes, with the sweeps inside advancing over the whole tile together so that memory is read in order.
    STRIP = "strip"


@record
class Loop:
    axis: int
    mode: Mode
    body: tuple[Statement, ...]


Statement = (
    Constant
    | Scalar
    | Position
    | TileNumber
    | Apply
    | Load
    | Store
    | Check
    | Fold
    | Carry
    | Scan
    | RowScan
    | Recurrence
    | While
    | Keep
    | Recall
    | Stage
    | Loop
)


@record
class Threads:
    """Thread t of a block takes turn `t // stride % count` in a loop. Both are powers of two."""

    count: int = 1
    stride: int = 1

    @property
    def bits(self) -> int:
        """The bits of a thread's number that tell these threads apart."""
        return (self.count - 1) * self.stride

    @property
    def squad(self) -> int:
        """How many of them lie within one warp."""
        return max(min(self.count, WARP // self.stride), 1)


@record
class Block:
    threads: int
    scratch_bytes: int
    run: int  # lanes that are side by side; the runs of a squad's threads alternate


class Steps(enum.Enum):
    """How many steps a task takes along an axis. What is kept along a single step stays in registers."""

    ANY = "any"
    ONE = "one"
    ONE_FULL = "one full"  # in which every lane of every thread has a position


@record
class Axis:
    extent: Size
    tile: Size | None
    short: bool  # so few steps that its folds need not be taken in blocks
    threads: Threads = Threads()
    steps: Steps = Steps.ANY


@record
class Kernel:
    axes: tuple[Axis, ...]
    grid: tuple[int, ...]  # the tiled axes, from the slowest in the numbering of tasks to the fastest
    lanes: int
    sizes: int  # how many words of sizes precede the arguments
    arguments: tuple[int, ...]  # the bytes of each pointer or scalar
    control: int | None  # the argument that points at zeroed memory for failures and carries
    body: tuple[Statement, ...]
    block: Block | None = None

    @functools.cached_property
    def digest(self) -> str:
        """What it is known by, in memory and on disk."""
        return hashlib.sha256(encoded(self)).hexdigest()

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Kernel) and self.digest == other.digest


# Control memory begins with the number of a failure, plus one, and a count of the tasks begun. Each
# task then has a record for each carry, which holds its messages to the later tiles. A split search has
# a word for each row instead.
CONTROL_HEADER = 64
TASKS_BEGUN = 8


def message_bytes(monoid: Monoid) -> int:
    """For one row: its total and perhaps a floor and a ceiling, with as many bytes again for flags."""
    count = 3 if monoid.hazard is Hazard.RANGE else 1
    return 2 * count * sum(max(dtype.itemsize, 4) for dtype in monoid.dtypes)


def walk(body: Sequence[Statement]) -> Iterator[Statement]:
    """Every statement in program order, each loop before its body."""
    for statement in body:
        yield statement
        if isinstance(statement, Loop):
            yield from walk(statement.body)


def may_never_end(kernel: Kernel) -> bool:
    return any(isinstance(statement, While) for statement in walk(kernel.body))
