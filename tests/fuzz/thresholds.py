"""The sizes at which schedules change. Programs meet them as they are, and also brought down."""

import contextlib
from unittest import mock

from lazyexpr.engine import repeats
from lazyexpr.runtime.executable import forget_plans

# In elements: short slices, a GPU's long sweep, tiles of folds, direct work, the CPU's long sweep,
# threads, regions, and streaming stores of eight and of four bytes.
REAL = [1 << power for power in (11, 14, 15, 16, 17, 18, 19, 21, 22)]

# With these, arrays of a few hundred elements take the paths that are meant for millions.
LOW = {
    "splits": {
        "plan.cpu_schedule._LONG_SWEEP": 16,
        "plan.cpu_schedule._FOLD_TILE": 32,
        "plan.cpu_schedule._SCAN_TILE_BYTES": 256,
        "plan.cuda_schedule._LONG_SWEEP": 256,
    },
    "tasks": {"plan.cpu_schedule._TASK_WORK": (16, 512), "plan.cuda_schedule._FULL_MACHINE": 4},
    "occupancy": {"plan.cuda_lanes.BUSY_THREADS": 64},
    "strips": {"plan.cpu_schedule._STRIP_BYTES": (64, 256)},
    "tiles": {"plan.cpu_schedule._TRANSPOSED_TILE_BYTES": 256},
    "scratch": {"plan.cpu_schedule.SCRATCH_BYTES": 2048},
    "keeping": {"plan.keeping._WORTH_KEEPING": 1},
    "long_sums": {"plan.sequence._SHORT_SWEEP": 1},
    "streaming": {"plan.cpu_schedule._STREAMING_BYTES": 1, "plan.cpu_schedule._STREAMING_ROW_BYTES": 64},
    "regions": {"plan.regions.WORTH_DIVIDING": 1, "plan.regions._WIDE": 4},
    "threads": {"runtime.cpu._THREADED_WORK": 1, "runtime.threads.count": 3},
    "tuning": {"runtime.compiler._WORTH_WAITING": 0},
    "batches": {"runtime.cpu._UNINTERRUPTED_WORK": 1024},
    "growth": {"engine.growth._BUDGET": 16},
    "retention": {"engine.retention.COSTLY": 1},
    "readers": {"engine.readers._MOST_READERS_IN_ONE_PLAN": 1, "engine.readers._MOST_COMPARED": 1},
    "writes": {"engine.writes._MOST_UNINTERRUPTIBLE_WORK": 64},
}


def _forget():
    forget_plans()
    repeats._known.clear()


@contextlib.contextmanager
def lowered(*names):
    with contextlib.ExitStack() as patches:
        for name in names:
            for constant, value in LOW[name].items():
                patches.enter_context(mock.patch(f"lazyexpr.{constant}", value))
        _forget()
        patches.callback(_forget)
        yield
