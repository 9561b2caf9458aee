"""What lazyexpr costs besides its kernels, and how near those come to the memory's own speed."""

import os
import statistics
import subprocess
import sys
import tracemalloc
from functools import partial

import numpy as np

import lazyexpr as lx
from benchmarks import peers
from benchmarks.timing import in_turns, per_call, table
from lx_gpu_check.workloads import WORKLOADS

BY_NAME = {w.name: w for w in WORKLOADS}


def traffic(inputs, results):
    return sum(array.nbytes for array in (*inputs, *results))


def bandwidth():
    """Against a copy with streaming stores, or for a reduction against a bare read, of as many bytes."""

    def rows():
        for name in ("arithmetic", "adam", "stencil", "distance"):
            inputs = BY_NAME[name].inputs(np.random.default_rng(0))
            call = peers.lazyexpr_runner(BY_NAME[name], inputs)
            moved = traffic(inputs, call())
            source, target, whole = (lx.ones(moved // share, np.int64) for share in (16, 16, 8))
            calls = {
                "workload": call,
                "copy": lambda source=source, target=target: target.__setitem__(..., source),
                "read": lambda whole=whole: lx.evaluate(whole.sum()),
            }
            speeds = {key: moved / each / 1e9 for key, each in in_turns(calls, rounds=5).items()}
            shares = [f"{speeds['workload'] / speeds[key]:.0%}" for key in ("copy", "read")]
            yield [name, *(f"{speed:.1f}" for speed in speeds.values()), *shares]

    table(["GB/s", "workload", "streaming copy", "bare read", "share of copy", "share of read"], rows())


def update(out, a, b, c):
    out[...] = a * b + c


def total(out, a, b, c):
    return float((a * b).sum())


def overhead():
    def row(label, function, size):
        arrays = [np.random.default_rng(seed).random(size) for seed in range(4)]
        tensors, fused = [lx.asarray(array, copy=True) for array in arrays], lx.fuse(function, strict=True)
        calls = {
            "numpy": partial(function, *arrays),
            "lazy": partial(function, *tensors),
            "fused": partial(fused, *tensors),
            "ndarrays": partial(fused, *arrays),
        }
        times = per_call(calls, 200 if size == 100 else 30, rounds=150)
        cells = (f"{each * 1e6:.1f} ({each / times['numpy']:.2f}x)" for each in times.values())
        return [label, f"{size:,}", *cells]

    statements = {"`out[...] = a*b + c`": update, "`float((a*b).sum())`": total}
    table(
        ["µs", "elements", "NumPy", "tensors", "`fuse`, tensors", "`fuse`, ndarrays"],
        (row(*statement, size) for statement in statements.items() for size in (100, 30_000)),
    )


def python(code):
    """With bytecode cached, as it is after `pip install`."""
    environment = os.environ | {
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": os.environ["LAZYEXPR_CACHE_DIR"],
    }
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout


def start_up():
    timed = "import time, numpy; t = time.perf_counter(); {}; print(time.perf_counter() - t)"
    first = "import lazyexpr as lx; float((lx.asarray([1.0, 2.0]) * 2).sum())"
    python(first)
    for label, code in (("`import lazyexpr`", "import lazyexpr"), ("that and a first, cached kernel", first)):
        took = statistics.median(float(python(timed.format(code))) for _ in range(7))
        print(f"{label}: {took * 1e3:.0f} ms over `import numpy`")
    everything = """
import numpy as np, lazyexpr as lx
from lx_gpu_check.workloads import WORKLOADS
for w in WORKLOADS:
    lx.evaluate(*w.run(lx, *(lx.ones(shape, w.dtype) for shape in w.shapes)))
print(lx.stats().compiles)"""
    python(everything)
    print(f"kernels compiled by a second process that runs all the workloads: {int(python(everything))}")


def memory():
    """Peak memory beyond inputs and outputs, and the time at ten times the size."""

    def rows():
        for name in ("arithmetic", "distance", "softmax", "running_sum", "row_cdf", "column_moments"):
            w, cells, times = BY_NAME[name], [], []
            for scale in (1, 10):
                inputs = [np.full((shape[0] * scale, *shape[1:]), 0.5, w.dtype) for shape in w.shapes]
                call = peers.lazyexpr_runner(w, inputs)
                call()
                times.append(in_turns({"call": call}, rounds=1)["call"])
                lx.release_memory()
                tracemalloc.start()
                needed = traffic(inputs, call())
                peak = tracemalloc.get_traced_memory()[1] + traffic(inputs, [])
                tracemalloc.stop()
                cells.append(f"{peak / needed - 1:.1%}")
            yield [name, *cells, f"{times[1] / times[0]:.1f}x"]

    table(["workload", "extra memory", "at ten times the size", "time at ten times the size"], rows())
