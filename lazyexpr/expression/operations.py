"""What a node does. A map's operation is simply its `Operator`; the other kinds are here."""

import enum
from collections.abc import Callable
from typing import Any

from lazyexpr.compiler.ir.scalars import Failure, Hazard, Monoid, Routine
from lazyexpr.compiler.operators import Operator
from lazyexpr.compiler.records import record


class Leaf(enum.Enum):
    LOAD = "load"  # elements in memory
    SCALAR = "scalar"  # one known number, which reaches kernels as an argument
    IOTA = "iota"  # each element's own position, counted in C order

    __hash__ = object.__hash__  # Enum's own is Python code, and leaves are hashed on every evaluation


LOAD, SCALAR, IOTA = Leaf.LOAD, Leaf.SCALAR, Leaf.IOTA


@record
class Reindex:
    """A view of a pending result: the node's layout, `offset` bytes into the memory its input will have."""

    offset: int


@record
class Gather:
    """The first input, read along `axes` at the positions that the other inputs hold.

    Each input broadcasts to the result on all other axes. The source may have more axes than the
    result if the extra, leading ones are among `axes`. Positions must be int64 and in range.
    """

    axes: tuple[int, ...]


@record
class Scatter:
    """The first input, with each element of the second put where a `Gather` would have found it.

    The remaining inputs are the positions. Elements arrive in C order, and replace what is there or add
    to it in their own dtype. `in_place` promises that the result's memory holds the first input already.
    """

    axes: tuple[int, ...]
    adds: bool
    in_place: bool = False


@record
class Search:
    """For each element of the second input, how many of the first go before it.

    The first is a sorted, contiguous vector of the same dtype. It is not empty, and no view of a pending one.
    """

    after_equals: bool


@record
class Compact:
    """The elements of the first input where the second is true. Both are vectors of two elements or more.

    The second must be true exactly as often as the result is long.
    """


@record
class Histogram:
    """A vector of bins. Each is the fold, in any order, of the first input where the second has its number.

    The second input has two elements or more, and the first broadcasts to it. The numbers are int64, and at
    most the number of bins, which stands for none of them.
    """

    monoid: Monoid


@record
class Concat:
    """The inputs one after another along `axis`. They have the result's dtype, and none is empty."""

    axis: int


@record
class Require:
    """The first input; but evaluation fails if the second is true anywhere."""

    failure: Failure


@record
class Reduce:
    """One component of the inputs folded over `axes`, which the result drops or keeps at length one."""

    monoid: Monoid
    axes: tuple[int, ...]
    component: int = 0

    @property
    def is_guarded(self) -> bool:
        """Whether it is the end of a scan through memory, which keeps to the range of left-to-right order."""
        return self.monoid.hazard is Hazard.RANGE


@record
class Scan:
    """One component of the running fold of the inputs along `axis`."""

    monoid: Monoid
    axis: int
    exclusive: bool
    reverse: bool
    ordered: bool
    component: int = 0


@record
class While:
    """One component of the state in which each element's own loop ends.

    The inputs are the routine's parameters, with the first state. They broadcast to the result.
    """

    routine: Routine
    component: int


@record
class Recurrence:
    """One component of the state after each turn of the routine along `axis`, which is longer than one.

    The inputs are as for `While`, and the first state does not vary along the axis.
    """

    routine: Routine
    axis: int
    reverse: bool
    component: int


@record
class Extern:
    """A library call on whole arrays: `function(*inputs, out=result)`."""

    function: Callable[..., Any]


Loop = While | Recurrence
Running = Scan | Recurrence  # each element follows from the one before it along an axis
Placing = Scatter | Compact | Histogram  # the data decides where each element goes
Operation = (
    Operator | Leaf | Reindex | Gather | Search | Placing | Concat | Require | Reduce | Scan | Loop | Extern
)

_KINDS = {Reduce: "reduce", Scan: "scan", Recurrence: "scan"} | dict.fromkeys(
    (Scatter, Compact, Histogram, While, Extern), "complex"
)


def kind(operation: Operation) -> str:
    """The operation's class of expression, by the names that mshadow gave them."""
    if operation is LOAD or operation is SCALAR:
        return "container"
    return _KINDS.get(type(operation), "mapper")


def regroups(operation: Operation) -> bool:
    """Whether the result should be computed only once.

    Most such depend on an order of evaluation, and might give two values. A user's loop may take any time.
    """
    return type(operation) in _KINDS


def name(operation: Operation) -> str:
    match operation:
        case Operator():
            return operation.name
        case Leaf():
            return operation.value
        case Reduce(monoid, axes):
            return f"{monoid.name} over axis {', '.join(map(str, axes))}"
        case Scan(monoid, axis):
            return f"running {monoid.name} along axis {axis}"
        case While():
            return "while_loop"
        case Recurrence(_, axis):
            return f"recurrence along axis {axis}"
        case Histogram(monoid):
            return f"{monoid.name} in bins"
        case Extern(function):
            return function.__name__
        case Reindex():
            return "view"
    return type(operation).__name__.lower()
