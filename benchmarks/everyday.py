"""Everyday NumPy calls inside larger expressions, under lazyexpr.numpy: python -m benchmarks calls"""

import inspect
import statistics

import numpy
from scipy import special

import lazyexpr as lx
import lazyexpr.numpy
from benchmarks.timing import in_turns, table

SIZES = (1 << 22, 1 << 17)  # elements of each array
ROTATION = numpy.linalg.qr(numpy.arange(9.0).reshape(3, 3) ** 2)[0]
LEVELS = numpy.sinh(numpy.linspace(-2, 2, 65))
WINDOW = numpy.hanning(41)

# Each takes the arrays that it names, from `arrays`.
CALLS = {
    "bilinear form": lambda np, grid, profile: np.einsum("i,ij,j", profile, grid * grid, profile),
    "column products": lambda np, grid: np.einsum("ij,ij->j", grid, 1 - grid),
    "stacked products": lambda np, frames: np.einsum("nij,nkj->nik", frames, frames),
    "rotation": lambda np, points: (points * 2) @ ROTATION + 1,
    "stacked matmul": lambda np, frames: frames @ (frames + 1),
    "kernel sum": lambda np, grid, profile: np.exp(-grid) @ profile,
    "scatter matrix": lambda np, points: (points - 0.5).T @ points,
    "vdot": lambda np, u, v: np.vdot(u + v, u - v),
    "tensordot": lambda np, grid: np.tensordot(grid * grid, grid),
    "trace of a product": lambda np, grid: np.trace(grid * grid.T),
    "normals": lambda np, points: np.cross(points[1:] - points[:-1], points[1:]),
    "3-norm": lambda np, grid: np.linalg.norm(grid - 0.5, 3, axis=1),
    "matrix 1-norm": lambda np, grid: np.linalg.norm(grid - grid.T, 1),
    "weighted mean": lambda np, grid, profile: np.average(np.sqrt(grid), 0, profile),
    "tariff": lambda np, grid: np.select([grid < 0.2, grid < 0.7], [0.0, grid * 3], grid * grid),
    "safe ratio": lambda np, u, v: np.nan_to_num(u / np.floor(v), posinf=1e3, neginf=-1e3),
    "curvature": lambda np, u: np.gradient(np.gradient(u, 0.01), 0.01, edge_order=2),
    "calibration": lambda np, u: np.polyval([0.02, -0.3, 1.1, 4.0], u - 1),
    "row integrals": lambda np, grid, profile: np.trapezoid(grid * grid, profile),
    "second difference": lambda np, u: np.abs(np.correlate(u, [1.0, -2.0, 1.0], "same")),
    "smoothing": lambda np, u: np.convolve(u, WINDOW, "valid"),
    "diffraction": lambda np, u: np.sinc(np.radians(u * 90)) ** 2,
    "gates": lambda np, grid: np.multiply(*np.split(np.tanh(grid), 2, axis=1)),
    "ridge": lambda np, grid, profile: np.triu(grid) + np.diag(profile),
    "call price": lambda np, u, v: special.ndtr(u + 0.1) * v - special.ndtr(u - 0.1),
    "probit": lambda np, grid: special.ndtri(grid) - special.logit(grid),
    "cross entropy": lambda np, grid: (special.xlogy(grid.T, grid) + special.xlog1py(1 - grid, -grid)).sum(),
    "log beta": lambda np, grid: special.gammaln(grid * 30) - special.gammaln(grid * 30 + 4),
    "speed histogram": lambda np, u, v: np.histogram(np.hypot(u, v), 50, (0, 5))[0],
    "uneven histogram": lambda np, u, v: np.histogram(u, LEVELS, weights=v * v)[0],
    "joint histogram": lambda np, u, v: np.histogram2d(u, u + v, 100)[0],
    "group sizes": lambda np, groups: np.bincount(groups),
    "group sums": lambda np, groups, u, v: np.bincount(groups, u * v),
    "group maxima": lambda np, groups, u: np.maximum.at(best := np.zeros(50), groups, abs(u)) or best,
    "quantise": lambda np, u: np.digitize(u - 0.1, LEVELS),
    "lookup table": lambda np, grid: np.interp(grid * 3, LEVELS, np.sin(LEVELS)) * grid,
    "outliers": lambda np, u, v: (u - v)[abs(u) > 1],
    "spread of a part": lambda np, u, v: u[v > 0].std(),
    "centre of a part": lambda np, points: points[points[:, 0] > 0.5].mean(axis=0),
    "bright pixels": lambda np, grid: np.argwhere(grid * grid > 0.8),
    "masked row maxima": lambda np, grid: np.max(grid, 1, where=grid < 0.5, initial=0),
}


def arrays(size):
    rng, side = numpy.random.default_rng(0), int(size**0.5) // 2 * 2
    return {
        "u": rng.normal(size=size),
        "v": rng.normal(size=size),
        "grid": rng.random((side, side)),
        "profile": numpy.linspace(1, 2, side),
        "points": rng.random((size // 3, 3)),
        "frames": rng.random((size // 9, 3, 3)),
        "groups": rng.integers(50, size=size),
    }


def speed_up(call, theirs, ours):
    """And whether anything fell back."""

    def under(np, given):
        operands = [given[name] for name in list(inspect.signature(call).parameters)[1:]]
        return lambda: numpy.asarray(call(np, *operands))

    runs = {"numpy": under(numpy, theirs), "ours": under(lazyexpr.numpy, ours)}
    fallbacks = lx.stats().fallbacks
    numpy.testing.assert_allclose(runs["ours"](), runs["numpy"](), 1e-9, 1e-9, strict=True)
    times = in_turns(runs, rounds=2)
    return times["numpy"] / times["ours"], lx.stats().fallbacks > fallbacks


def rows(names):
    theirs = list(map(arrays, SIZES))
    ours = [{name: lazyexpr.numpy.array(x) for name, x in each.items()} for each in theirs]
    ratios = []
    for name in names:
        found = [speed_up(CALLS[name], *pair) for pair in zip(theirs, ours, strict=True)]
        ratios.append([ratio for ratio, _ in found])
        yield [name, *(f"{ratio:.1f}x" + " (falls back)" * fell_back for ratio, fell_back in found)]
    yield [
        "geometric mean",
        *(f"{statistics.geometric_mean(each):.1f}x" for each in zip(*ratios, strict=True)),
    ]


def run(only=None):
    names = [name for name in CALLS if not only or any(word in name for word in only.split(","))]
    with numpy.errstate(all="ignore"):
        table(["Call", *(f"Speed-up at {size:,} elements" for size in SIZES)], rows(names))
