"""The part of the IR that expressions carry too: scalar steps, monoids, routines and failures."""

import enum

from lazyexpr.compiler.operators import Operator
from lazyexpr.compiler.records import record
from lazyexpr.dtypes import DType


@record
class Failure:
    """An error that depends on the data."""

    exception: type[Exception]
    message: str


@record
class Constant:
    name: int
    dtype: DType
    value: bytes


@record
class Apply:
    name: int
    dtype: DType
    operator: Operator
    operands: tuple[int, ...]


class Hazard(enum.Enum):
    """How regrouping may spoil a result that left-to-right order would get right: of a tuple, the last."""

    NONE = "none"
    OVERFLOW = "overflow"
    RANGE = "overflow or underflow"


@record
class Patch:
    """Other results for a monoid where `condition` is true, which is rare: only then do the steps run."""

    condition: int
    steps: tuple[Apply | Constant, ...]
    results: tuple[int, ...]


@record
class Monoid:
    """An associative operator over a tuple.

    In `combine` the left operand's components are named 0 to n-1 and the right one's n to 2n-1.
    """

    name: str
    dtypes: tuple[DType, ...]
    identity: tuple[bytes, ...]
    combine: tuple[Apply | Constant, ...]
    results: tuple[int, ...]
    commutes: bool
    is_float_sum: bool = False  # so that a long fold can track its rounding error
    hazard: Hazard = Hazard.NONE
    patch: Patch | None = None  # what only regrouping needs, so that left-to-right order may ignore it
    ranking: str | None = None  # "max" or "min", if it picks that value and the least position that has it
    stops_gradient: tuple[int, ...] = ()  # the steps whose values count as constants

    def __hash__(self) -> int:
        """It is hashed at every evaluation, and few monoids have this much in common."""
        return hash((self.name, self.dtypes, self.results))


@record
class Routine:
    """One turn of a user's loop, from a state to the next.

    Its parameters are named from 0: the state's components, and then the values that it only reads. The
    steps are named in order after those. A while loop has a `condition`, whose steps come first.
    """

    dtypes: tuple[DType, ...]  # of the parameters
    steps: tuple[Apply, ...]
    results: tuple[int, ...]
    condition: int | None = None
    stops_gradient: tuple[int, ...] = ()  # the steps whose values count as constants

    @property
    def state_dtypes(self) -> tuple[DType, ...]:
        return self.dtypes[: len(self.results)]

    @property
    def all_dtypes(self) -> tuple[DType, ...]:
        """By name."""
        return (*self.dtypes, *(step.dtype for step in self.steps))

    @property
    def cost(self) -> int:
        dtypes = self.all_dtypes
        return 1 + sum(step.operator.cost(dtypes[step.operands[0]]) for step in self.steps)

    def __hash__(self) -> int:
        return hash((self.dtypes, self.results))
