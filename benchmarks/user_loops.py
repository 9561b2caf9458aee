"""`while_loop` and `recurrence` under `fuse`, beside Numba. Both take ndarrays and return a new one."""

import functools
import statistics

import numpy as np

import lazyexpr as lx
from benchmarks.timing import in_turns, table
from examples.implied_volatility import implied_volatility, market

BATCH, LENGTH, LONG = 8192, 500, 4_000_000


@lx.fuse
def mandelbrot(x, y, limit):
    return lx.while_loop(
        lambda a, b, n: (a * a + b * b < 4) & (n < limit),
        lambda a, b, n: (a * a - b * b + x, 2 * a * b + y[:, None], n + 1),
        (0.0, 0.0, 0),
    )[2]


def tridiagonal(axis):
    def eliminate(state, row):
        (upper, x), (a, b, c, d) = state, row
        pivot = b - a * upper
        return c / pivot, (d - a * x) / pivot

    @lx.fuse
    def solve(a, b, c, d):
        rows = lx.recurrence(eliminate, (0.0, 0.0), (a, b, c, d), axis)
        return lx.recurrence(lambda later, row: row[1] - row[0] * later, 0.0, rows, axis, reverse=True)

    return solve


def clipped(axis):
    return lx.fuse(lambda x: lx.recurrence(lambda level, x: np.clip(0.9 * level + x, -1, 1), 0.0, x, axis))


@lx.fuse
def clipped_with_fma(x):
    return lx.recurrence(lambda level, x: np.clip(lx.fma(0.9, level, x), -1, 1), 0.0, x)


def saturating(axis):
    return lx.fuse(lambda x: lx.recurrence(lambda level, x: np.tanh(0.9 * level + x), 0.0, x, axis))


def noise(*shape):
    return [np.random.default_rng(0).uniform(-1, 1, shape)]


def systems(*shape):
    a, b, c, d = np.random.default_rng(0).uniform(-1, 1, (4, *shape))
    return a, b + 4, c, d


# By the names of their peers: our function, and what makes its arguments.
PROGRAMS = {
    "mandelbrot": (mandelbrot, lambda: (np.linspace(-2, 0.6, 1200), np.linspace(-1.2, 1.2, 1000), 200)),
    "implied_volatility": (implied_volatility, lambda: market(500_000)[1]),
    "tridiagonal_rows": (tridiagonal(1), lambda: systems(BATCH, LENGTH)),
    "tridiagonal_columns": (tridiagonal(0), lambda: systems(LENGTH, BATCH)),
    "clipped_rows": (clipped(1), lambda: noise(BATCH, LENGTH)),
    "clipped_columns": (clipped(0), lambda: noise(LENGTH, BATCH)),
    "saturating_rows": (saturating(1), lambda: noise(BATCH, LENGTH)),
    "saturating_columns": (saturating(0), lambda: noise(LENGTH, BATCH)),
    "clipped_alone": (clipped(0), lambda: noise(LONG)),
    "clipped_alone_exactly": (clipped(0), lambda: noise(LONG)),
    "clipped_alone_with_fma": (clipped_with_fma, lambda: noise(LONG)),
    "saturating_alone": (saturating(0), lambda: noise(LONG // 4)),
}


def run(only=None):
    from benchmarks import user_loops_numba

    batches = {}

    def row(name):
        function, make_arguments = PROGRAMS[name]
        arguments = make_arguments()
        ours, theirs = (functools.partial(f, *arguments) for f in (function, getattr(user_loops_numba, name)))
        # Numba's fused multiply-adds move a few of the points on the Mandelbrot set's edge.
        if np.isclose(ours(), theirs(), rtol=1e-7).mean() < (0.9999 if name == "mandelbrot" else 1):
            raise SystemExit(f"{name}: wrong result")
        our_time, their_time = in_turns({"lazyexpr": ours, "numba": theirs}, rounds=5).values()
        if "alone" not in name:
            batches[name] = their_time / our_time
        return [name, f"{our_time * 1e3:.1f}", f"{their_time * 1e3:.1f}", f"{their_time / our_time:.2f}x"]

    names = [name for name in PROGRAMS if not only or name in only.split(",")]
    table(["Loop", "lazyexpr, ms", "Numba, ms", "Speed-up"], map(row, names))
    if batches:
        print(f"{statistics.geometric_mean(batches.values()):.2f}x on the batches (geometric mean)")
