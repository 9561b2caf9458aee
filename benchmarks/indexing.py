"""Index expressions against NumPy, and linear_recurrence against SciPy: python -m benchmarks.indexing"""

from functools import partial

import numpy as np
import scipy.signal

import lazyexpr as lx
from benchmarks.timing import in_turns, table

EXPRESSIONS = (
    "xp.pad(x, 1)",
    "xp.pad(x, 1) * 2",
    "xp.pad(x, 1, 'edge')",
    "xp.pad(x, 2, 'reflect') * 2",
    "xp.roll(x, 3, 1)",
    "x - xp.roll(x, 3, 1)",
    "xp.concat([x, x], 1)",
    "xp.concat([x, x], 1) * 2",
    "xp.tile(x, 2) * 2",
    "xp.repeat(x, 2, 1) * 2",
    "xp.tril(x)",
    "x[i]",
    "x[:, i]",
)


def row(name, theirs, ours):
    times = in_turns({"theirs": theirs, "ours": lambda: lx.evaluate(ours())})
    return [
        f"`{name}`",
        *(f"{1e3 * each:.1f}" for each in times.values()),
        f"{times['theirs'] / times['ours']:.1f}x",
    ]


def expressions(rng):
    x, i = rng.random((2000, 2000), np.float32), rng.integers(0, 2000, 2000)
    for text in EXPRESSIONS:
        function = eval(f"lambda xp, x, i: {text}")
        ours = partial(function, lx, lx.asarray(x, copy=True), lx.asarray(i, copy=True))
        np.testing.assert_array_equal(ours(), function(np, x, i))
        yield row(text.replace("xp.", ""), partial(function, np, x, i), ours)


def recurrences(rng):
    for dtype in (np.float64, np.float32):
        b = rng.random(10**7, dtype)
        theirs = partial(scipy.signal.lfilter, np.array([1], dtype), np.array([1, -0.99], dtype), b)
        ours = partial(lx.linear_recurrence, 0.99, lx.asarray(b, copy=True))
        np.testing.assert_allclose(ours(), theirs(), rtol=1000 * np.finfo(dtype).eps)
        yield row(b.dtype.name, theirs, ours)


def run():
    rng = np.random.default_rng(0)
    table(["Expression", "NumPy, ms", "lazyexpr, ms", "Speed-up"], expressions(rng))
    table(["dtype", "lfilter, ms", "linear_recurrence, ms", "Speed-up"], recurrences(rng))
