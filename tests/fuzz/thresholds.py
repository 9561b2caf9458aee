"""The sizes at which schedules change. Programs meet them as they are, and also brought down."""

import contextlib
from unittest import mock

from lazyexpr.compiler.plan import histograms
from lazyexpr.engine.statements import forget

# In elements: short slices, a GPU's long sweep, tiles of folds, direct work, the CPU's long sweep,
# threads, regions, and streaming stores of eight and of four bytes.
REAL = [1 << power for power in (11, 14, 15, 16, 17, 18, 19, 21, 22)]

# With these, arrays of a few hundred elements take the paths that are meant for millions.
LOW = {
    "splits": {
        "compiler.plan.cpu_schedule._LONG_SWEEP": 16,
        "compiler.plan.cpu_schedule._FOLD_TILE": 32,
        "compiler.plan.cpu_schedule._SCAN_TILE_BYTES": 256,
        "compiler.plan.cuda_schedule._LONG_SWEEP": 256,
    },
    "tasks": {
        "compiler.plan.cpu_schedule._TASK_WORK": (16, 512),
        "compiler.plan.cuda_schedule._FULL_MACHINE": 4,
    },
    "occupancy": {"compiler.plan.cuda_lanes.BUSY_THREADS": 64},
    "indices": {"api.functions.gathers._MOST_CHECKED_AT_ONCE": 0},
    "sorting": {"compiler.plan.cuda_scatters._LONGEST_LOOP": 0},
    "bins": {
        "api.functions.binning.LEAST_BINNED": 2,
        "api.functions.binning._VALUES_FOR_A_BIN": 1,
        "compiler.plan.histograms._VALUES_FOR_A_BIN": 0,
        "compiler.plan.histograms._ON_CPU": histograms._ON_CPU._replace(share=8),
    },
    "products": {
        "api.functions.contractions.SMALLEST_FUSED": 4,
        "api.functions.contractions.SMALLEST_THIN": 4,
    },
    "strips": {"compiler.plan.cpu_schedule._STRIP_BYTES": (64, 256)},
    "rows": {"compiler.plan.row_scans._NARROWEST": 2},
    "tiles": {"compiler.plan.cpu_schedule._TRANSPOSED_TILE_BYTES": 256},
    "scratch": {"compiler.plan.cpu_schedule.SCRATCH_BYTES": 2048},
    "chains": {"compiler.plan.grouping._MOST_FORKS": 1},
    "keeping": {"compiler.plan.keeping._WORTH_KEEPING": 1},
    "long_sums": {"compiler.plan.sequence._SHORT_SWEEP": 1},
    "streaming": {
        "compiler.plan.cpu_traffic._STREAMING_BYTES": 1,
        "compiler.plan.cpu_traffic._STREAMING_ROW_BYTES": 64,
    },
    "regions": {"compiler.plan.regions.WORTH_DIVIDING": 1, "compiler.plan.regions._WIDE": 4},
    "threads": {"runtime.cpu._THREADED_WORK": 1, "runtime.threads.count": 3},
    "tuning": {"runtime.compiler._WORTH_WAITING": 0},
    "batches": {"runtime.cpu._UNINTERRUPTED_WORK": 1024},
    "growth": {"engine.growth.BUDGET": 6},
    "retention": {"engine.retention.COSTLY": 1},
    "readers": {"engine.readers._MOST_READERS_IN_ONE_PLAN": 1, "engine.readers._MOST_COMPARED": 1},
    "writes": {"engine.writes._MOST_UNINTERRUPTIBLE_WORK": 64},
}

# The sizes at which the treatment of NumPy's own arrays changes. They are met by the programs of `outside`.
LOW_FOR_NDARRAYS = {
    "copies": {"engine.guards._MOST_COPIED_BYTES": 256},
    "laziness": {"numpy._sizes.SMALLEST_LAZY": 32, "numpy._sizes.SMALLEST_ALONE": 512},
    "shapes": {"numpy._sizes._NEW_SHAPES_FOR_A_LINE": 1},
    "pinning": {
        "engine.pinning._MOST_PINNED_BYTES": 256,
        "engine.pinning._MOST_PINNED_ARRAYS": 1,
        "engine.pinning._BYTES_BETWEEN_LOOKS": 0,
        "engine.pinning._BYTES_FOR_EACH_NODE": 0,
        "engine.pinning.next_look": 0,
    },
}


@contextlib.contextmanager
def lowered(*names):
    constants = {key: value for name in names for key, value in (LOW | LOW_FOR_NDARRAYS)[name].items()}
    with contextlib.ExitStack() as patches:
        for constant, value in constants.items():
            patches.enter_context(mock.patch(f"lazyexpr.{constant}", value))
        if any(not constant.startswith(("engine.", "numpy.")) for constant in constants):
            forget()
            patches.callback(forget)
        yield
