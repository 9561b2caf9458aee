"""How many threads kernels run on."""

import operator
import os

from lazyexpr import system

_MOST_THREADS = 1024


def _checked(count: int, source: str) -> int:
    if not 1 <= count <= _MOST_THREADS:
        raise ValueError(f"{source} must be between 1 and {_MOST_THREADS}, not {count}")
    return count


def _initial_count() -> int:
    setting = os.environ.get("LAZYEXPR_NUM_THREADS")
    if not setting:
        # Dask and joblib set this in their workers, so that the libraries there share the cores.
        shared = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
        if shared.isdecimal() and int(shared):
            return min(int(shared), _MOST_THREADS)
        return min(system.cpu_count(), _MOST_THREADS)
    if not setting.strip().isdecimal():
        raise ValueError(f"LAZYEXPR_NUM_THREADS must be a whole number, not {setting!r}")
    return _checked(int(setting), "LAZYEXPR_NUM_THREADS")


count = _initial_count()


def get_num_threads() -> int:
    """How many threads a large kernel runs on."""
    return count


def set_num_threads(n: int) -> None:
    """Run large kernels on `n` threads. Results do not depend on it."""
    global count
    count = _checked(operator.index(n), "the number of threads")
