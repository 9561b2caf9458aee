"""One program under one namespace, in this process: PROGRAM NAMESPACE SIZE LATER_RUNS FILE."""

import importlib
import pickle
import sys
import time
from pathlib import Path

from benchmarks.numpy_programs import PROGRAMS


def main(name, namespace, size, later_runs, file):
    np = importlib.import_module(namespace)
    importlib.import_module("numpy.random")  # NumPy loads it on first use, which would count as a first run
    runs = []
    for _ in range(1 + int(later_runs)):
        compiles, start = _compiles(), time.perf_counter()
        results = PROGRAMS[name].results(np, int(size))
        seconds = time.perf_counter() - start
        runs.append((seconds, _compiles() - compiles, pickle.dumps(results)))
        del results
    Path(file).write_bytes(pickle.dumps(runs))


def _compiles():
    return sys.modules["lazyexpr"].stats().compiles if "lazyexpr" in sys.modules else 0


if __name__ == "__main__":
    main(*sys.argv[1:])
