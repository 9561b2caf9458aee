"""The speed-up over NumPy from a hundred elements to a hundred million."""

import numpy as np

import lazyexpr as lx
from benchmarks.timing import per_call, table

SIZES = [10**power for power in range(2, 9)]
FORMULAS = {
    "a*b + c": lambda xp, a, b, c: a * b + c,
    "exp(-a*a) * b": lambda xp, a, b, c: xp.exp(-a * a) * b,
    "sum((a - b)**2)": lambda xp, a, b, c: xp.sum((a - b) ** 2),
    "cumsum(a*b)": lambda xp, a, b, c: xp.cumsum(a * b),
}


def speed_ups(formula, arrays):
    tensors = [lx.asarray(array, copy=True) for array in arrays]
    fused = lx.fuse(lambda a, b, c: formula(lx, a, b, c))
    calls = {
        "numpy": lambda: formula(np, *arrays),
        "lazy": lambda: lx.evaluate(formula(lx, *tensors)),
        "fused": lambda: fused(*tensors),
    }
    times = per_call(calls, number=min(max(10**6 // arrays[0].size, 1), 300), rounds=3)
    return times["numpy"] / times["lazy"], times["numpy"] / times["fused"]


def run(path):
    from matplotlib.figure import Figure

    ratios = {name: [] for name in FORMULAS}
    for size in SIZES:
        arrays = [np.random.default_rng(seed).random(size) for seed in range(3)]
        for name, formula in FORMULAS.items():
            ratios[name].append(speed_ups(formula, arrays))
    rows = ([name, *(f"{lazy:.2f} / {fused:.2f}" for lazy, fused in pairs)] for name, pairs in ratios.items())
    table(["lazy / fused", *(f"{size:.0e}" for size in SIZES)], rows)

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name, pairs in ratios.items():
        lazy, fused = zip(*pairs, strict=True)
        (line,) = axes.loglog(SIZES, lazy, marker="o", label=name)
        axes.loglog(SIZES, fused, linestyle="--", color=line.get_color())
    axes.axhline(1, color="grey", linewidth=1)
    axes.yaxis.set_major_formatter("{x:g}x")
    axes.set(
        xlabel="float64 elements",
        ylabel="speed-up over NumPy",
        title="Solid: plain code. Dashed: under @fuse.",
    )
    axes.legend()
    figure.savefig(path, metadata={"Date": None, "Creator": None})
