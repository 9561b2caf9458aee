"""How much longer the NumPy programs take under a profile: python -m benchmarks.profiling [NAME...]."""

import statistics
import sys
from functools import partial

import lazyexpr as lx
import lazyexpr.numpy as np
from benchmarks.numpy_programs import PROGRAMS
from benchmarks.timing import seconds


def slowdown(run, rounds=7):
    """The median over pairs of runs, after one that compiles."""

    def profiled():
        with lx.profile():
            run()

    run()
    return statistics.median(seconds(profiled) / seconds(run) for _ in range(rounds))


if __name__ == "__main__":
    ratios = []
    for name in sys.argv[1:] or PROGRAMS:
        ratios.append(slowdown(partial(PROGRAMS[name].results, np, PROGRAMS[name].size)))
        print(f"{name:28} {ratios[-1] - 1:+.0%}", flush=True)
    print(f"geometric mean {statistics.geometric_mean(ratios) - 1:+.0%}")
