"""The workloads, side by side with the peers. Every library returns fresh results on all cores."""

import dataclasses
import math
import statistics

import numpy as np

import lazyexpr as lx
from benchmarks import peers
from benchmarks.timing import in_turns, seconds, table


def error(results, reference):
    return max(
        float(np.linalg.norm(np.asarray(r, np.float64) - e) / np.linalg.norm(e))
        for r, e in zip(results, reference, strict=True)
    )


def shrunk(workload, factor):
    """With that many times fewer elements in each large array, taken from its long axes."""

    def smaller(shape):
        long = [extent * 4 >= max(shape) and math.prod(shape) >= 1 << 19 for extent in shape]
        return tuple(
            round(extent / factor ** (1 / sum(long))) if is_long else extent
            for extent, is_long in zip(shape, long, strict=True)
        )

    return dataclasses.replace(workload, shapes=tuple(map(smaller, workload.shapes)))


def other_ways(w, inputs, on_tensors):
    def without_pool():
        lx.release_memory()
        return on_tensors()

    return {
        "`fuse`": peers.fused_runner(w, inputs),
        "shared": peers.lazyexpr_runner(w, inputs, copy=None),
        "pool off": without_pool,
    }


def race(workloads, peer_names, repeats=4):
    ratios, first_calls = {}, []

    def row(w):
        inputs = w.inputs(np.random.default_rng(0))
        on_tensors = peers.lazyexpr_runner(w, inputs)
        first = seconds(on_tensors)
        ours = {"ratio": on_tensors, **other_ways(w, inputs, on_tensors)}
        reference = w.run(np, *[a.astype(np.float64) for a in inputs])
        for call in ours.values():
            if not error(call(), reference) < (1e-4 if w.dtype == np.float32 else 1e-10):
                raise SystemExit(f"{w.name}: wrong result")
        theirs = {name: call for name in peer_names if (call := peers.PEERS[name](w, inputs))}
        for call in theirs.values():
            call()
        times = in_turns(ours | theirs, repeats=repeats)
        ratios[w.name] = [min(times[name] for name in theirs) / times[way] for way in ours]
        first_calls.append(first - times["ratio"])
        return [
            w.name,
            *(f"{times[name] * 1e3:.3g}" if name in times else "" for name in ("ratio", *peer_names)),
            *(f"{ratio:.2f}" for ratio in ratios[w.name]),
            f"{first_calls[-1] * 1e3:.0f}",
        ]

    def rows():
        yield from map(row, workloads)
        means = (f"{statistics.geometric_mean(column):.2f}" for column in zip(*ratios.values(), strict=True))
        median = f"{statistics.median(first_calls) * 1e3:.0f} (median)"
        yield ["geometric mean", "", *[""] * len(peer_names), *means, median]

    table(["ms", "lazyexpr", *peer_names, "ratio", "`fuse`", "shared", "pool off", "first call adds"], rows())
