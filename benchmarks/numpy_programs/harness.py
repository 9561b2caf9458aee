"""Runs each program in fresh processes, under NumPy and under lazyexpr, and prints the comparison."""

import os
import pickle
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy

from benchmarks import timing
from benchmarks.numpy_programs import PROGRAMS

TIMEOUT = 60  # seconds for all the runs of one process
LATER_RUNS = 2

_ROOT = Path(__file__).parents[2]
# As a share of the largest element. Sums are grouped differently, and thousands of steps compound that.
_TOLERANCES = {"float64": 1e-7, "complex128": 1e-7, "float32": 1e-3}
_HEADER = [
    "program",
    *["NumPy first, ms", "first run, ms", "speed-up"],
    *["NumPy later, ms", "later runs, ms", "speed-up"],
    "compiles, first + later",
]


class TrialError(Exception):
    """A program raised, ran out of time, or gave other results than under NumPy."""


class Trial(NamedTuple):
    seconds: tuple[float, float]  # of the first run, and the median of the later ones
    compiles: tuple[int, int]  # in the first run, and in all the later ones
    results: list  # of each run


def trial(name, namespace, size, later_runs, timeout):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "runs")
        arguments = map(str, [name, namespace, size, later_runs, file])
        try:
            done = subprocess.run(
                [sys.executable, "-m", f"{__package__}.trial", *arguments],
                cwd=_ROOT,
                env=os.environ | {"LAZYEXPR_CACHE_DIR": str(Path(folder, "cache"))},
                capture_output=True,
                text=True,
                timeout=timeout,
            )
        except subprocess.TimeoutExpired:
            raise TrialError(f"over {timeout:g} s under {namespace}") from None
        if done.returncode:
            print(done.stderr, file=sys.stderr)
            raise TrialError(f"exit status {done.returncode} under {namespace}")
        seconds, compiles, results = zip(*pickle.loads(file.read_bytes()), strict=True)
    return Trial(
        (seconds[0], statistics.median(seconds[1:])),
        (compiles[0], sum(compiles[1:])),
        [pickle.loads(each) for each in results],
    )


def check_agreement(results, expected):
    """Shapes, dtypes and whatever is not a float must be equal."""
    for place, (got, want) in enumerate(zip(results, expected, strict=True)):
        if (got.shape, got.dtype) != (want.shape, want.dtype):
            raise TrialError(f"result {place} is {got.dtype}{got.shape}, not {want.dtype}{want.shape}")
        if tolerance := _TOLERANCES.get(want.dtype.name):
            largest = numpy.abs(want[numpy.isfinite(want)]).max(initial=0)
            agrees = numpy.allclose(got, want, rtol=0, atol=tolerance * largest, equal_nan=True)
        else:
            agrees = numpy.array_equal(got, want)
        if not agrees:
            raise TrialError(f"result {place} differs from NumPy's")


def run(names=tuple(PROGRAMS), later_runs=LATER_RUNS, timeout=TIMEOUT, is_small=False):
    """Print a row as each program ends. Returns the names of those that failed."""
    speed_ups, failed = [], []

    def row(name):
        size = PROGRAMS[name].small if is_small else PROGRAMS[name].size
        theirs, ours = (trial(name, np, size, later_runs, timeout) for np in ("numpy", "lazyexpr.numpy"))
        for results in ours.results:
            check_agreement(results, theirs.results[0])
        pairs = list(zip(theirs.seconds, ours.seconds, strict=True))
        speed_ups.append([base / time for base, time in pairs])
        cells = [(f"{1e3 * base:.0f}", f"{1e3 * time:.0f}", f"{base / time:.2f}x") for base, time in pairs]
        return [name, *cells[0], *cells[1], "{} + {}".format(*ours.compiles)]

    def rows():
        for name in names:
            try:
                yield row(name)
            except TrialError as error:
                failed.append(name)
                yield [name, f"failed: {error}", *[""] * (len(_HEADER) - 2)]
        if speed_ups:
            first, later = (
                f"{statistics.geometric_mean(each):.2f}x" for each in zip(*speed_ups, strict=True)
            )
            yield [f"geometric mean, {len(speed_ups)} of {len(names)}", "", "", first, "", "", later, ""]

    timing.table(_HEADER, rows())
    return failed
