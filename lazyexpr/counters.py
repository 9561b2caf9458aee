"""What the engine has done so far, so that nothing is silently slow."""

import dataclasses
import time
from collections import Counter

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


def count_copy(reason: str) -> None:
    totals.copies += 1
    totals.reasons[f"copy: {reason}"] += 1


def count_fallback(reason: str) -> None:
    totals.fallbacks += 1
    totals.reasons[f"fallback: {reason}"] += 1
