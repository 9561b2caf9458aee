"""What the engine has done so far, so that nothing is silently slow."""

import dataclasses
import functools
import time
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Literal, Protocol, TypeVar, cast

_F = TypeVar("_F", bound=Callable[..., Any])

IMPORTED_AT = time.time_ns()


@dataclasses.dataclass(slots=True)
class Stats:
    """Counts since the process began."""

    plans: int = 0  # graphs that were planned afresh
    traces: int = 0  # calls of fused functions that were recorded
    compiles: int = 0  # kernels that LLVM compiled
    tunings: int = 0  # hot kernels that it compiled again, to make them faster
    launches: int = 0  # kernels that ran
    threaded_launches: int = 0  # those that the thread pool shared
    library_calls: int = 0  # matrix products
    fallbacks: int = 0  # other operations that NumPy computed
    copies: int = 0  # arrays copied that the program did not ask to copy
    temporary_bytes: int = 0  # memory that passed from one kernel to another
    checked_bytes: int = 0  # shared memory that was read only to see whether it had changed
    reasons: Counter[str] = dataclasses.field(default_factory=Counter)  # for each fallback, copy and cut


totals = Stats()


def stats() -> Stats:
    """A snapshot of the engine's counters."""
    return dataclasses.replace(totals, reasons=totals.reasons.copy())


Activity = Literal["planning", "compiling", "numpy"]


class Profiler(Protocol):
    """What a profile hears from the context that began it. Statements and steps belong to higher layers."""

    def will_run(self, statement: Any) -> None: ...

    def launch(self, step: Any, run: Callable[..., None], /, *arguments: Any) -> None:
        """Call `run`, which performs one step of a plan."""

    def spend(self, activity: Activity, work: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        """Call `work`, and return its result."""

    def note(self, reason: str) -> None: ...


current_profiler: ContextVar[Profiler | None] = ContextVar("profiler", default=None)
profiler = current_profiler.get


def spends(activity: Activity) -> Callable[[_F], _F]:
    """Decorates a slow function, whose time a profile shows under this heading."""

    def decorate(function: _F) -> _F:
        @functools.wraps(function)
        def call(*arguments: Any, **options: Any) -> Any:
            return timed(activity, function)(*arguments, **options)

        return cast(_F, call)

    return decorate


def timed(activity: Activity, function: _F) -> _F:
    """The same for a single call. Outside a profile this is the function itself."""
    return (
        cast(_F, functools.partial(active.spend, activity, function)) if (active := profiler()) else function
    )


def launched(step: Any, run: _F) -> _F:
    """`timed`, for a function that performs one step of a plan."""
    return cast(_F, functools.partial(active.launch, step, run)) if (active := profiler()) else run


def count_reason(reason: str) -> None:
    """The one way into `stats().reasons`, so that a profile can give each reason its line."""
    totals.reasons[reason] += 1
    if active := profiler():
        active.note(reason)


def count_trace() -> None:
    totals.traces += 1
    if active := profiler():
        active.note("new plan: fuse traced the function")


def count_copy(reason: str) -> None:
    totals.copies += 1
    count_reason(f"copy: {reason}")


def count_fallback(reason: str) -> None:
    totals.fallbacks += 1
    count_reason(f"fallback: {reason}")
