"""The workloads that lazyexpr's speed is judged on.

Each is plain array code over a namespace ``xp``, so the same text runs on NumPy,
JAX and lazyexpr. ``inputs(rng)`` gives its NumPy arguments. A workload returns a
tuple of arrays; timing covers building the expression and writing every result.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

N = 1 << 24
F32, F64 = np.float32, np.float64


@dataclass(frozen=True)
class Workload:
    name: str
    group: str  # map, reduce or scan
    run: Callable[..., tuple[Any, ...]]
    dtype: type
    shapes: tuple[tuple[int, ...], ...]
    low: float
    high: float

    def inputs(self, rng: np.random.Generator) -> list[np.ndarray]:
        return [rng.uniform(self.low, self.high, shape).astype(self.dtype) for shape in self.shapes]


WORKLOADS: list[Workload] = []


def workload(
    group: str, dtype: type, *shapes: tuple[int, ...], low: float = -1, high: float = 1, into=WORKLOADS
):
    def register(run):
        into.append(Workload(run.__name__, group, run, dtype, shapes, low, high))
        return run

    return register


@workload("map", F32, (N,), (N,), (N,), (N,))
def arithmetic(xp, a, b, c, d):
    return (a * b + c * d - 0.5 * a,)


@workload("map", F32, (N,))
def gelu(xp, x):
    return (0.5 * x * (1 + xp.tanh(0.7978845608 * (x + 0.044715 * x * x * x))),)


@workload("map", F64, *[(N // 4,)] * 4)
def haversine(xp, lat1, lon1, lat2, lon2):
    north, east = xp.sin((lat2 - lat1) / 2), xp.sin((lon2 - lon1) / 2)
    return (12742 * xp.asin(xp.sqrt(north**2 + xp.cos(lat1) * xp.cos(lat2) * east**2)),)


@workload("map", F32, *[(N // 2,)] * 4, low=0.1)
def adam(xp, w, g, m, v):
    m = 0.9 * m + 0.1 * g
    v = 0.999 * v + 0.001 * g * g
    return w - 0.001 * m / (xp.sqrt(v) + 1e-8), m, v


@workload("map", F64, (2898, 2898))
def stencil(xp, u):
    return (0.2 * (u[1:-1, 1:-1] + u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]),)


@workload("map", F32, (4096, 4096), (4096, 4096))
def transposed(xp, a, b):
    return (a + 2 * b.T,)


@workload("reduce", F32, (N,), (N,))
def distance(xp, a, b):
    return (xp.sqrt(xp.sum((a - b) ** 2)),)


@workload("reduce", F32, (4096, 4096))
def column_moments(xp, x):
    return xp.sum(x, axis=0), xp.sum(x * x, axis=0), xp.max(x, axis=0)


@workload("reduce", F32, (16384, 1024))
def softmax(xp, x):
    e = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    return (e / xp.sum(e, axis=-1, keepdims=True),)


@workload("reduce", F32, (16384, 1024), (1024,), (1024,))
def layer_norm(xp, x, gain, bias):
    centred = x - xp.mean(x, axis=-1, keepdims=True)
    variance = xp.mean(centred * centred, axis=-1, keepdims=True)
    return (centred / xp.sqrt(variance + 1e-5) * gain + bias,)


@workload("reduce", F32, (65536, 16), (64, 16))
def nearest_centre(xp, points, centres):
    squared = xp.sum((points[:, None, :] - centres[None, :, :]) ** 2, axis=-1)
    return (xp.min(squared, axis=-1),)


@workload("scan", F64, (N // 2,))
def running_sum(xp, x):
    return (xp.cumsum(x),)


@workload("scan", F64, (N // 2,))
def price_path(xp, shocks):
    return (100 * xp.exp(xp.cumsum(1e-8 + 1e-4 * shocks)),)


@workload("scan", F32, (16384, 1024))
def row_cdf(xp, logits):
    weights = xp.exp(logits)
    return (xp.cumsum(weights, axis=-1) / xp.sum(weights, axis=-1, keepdims=True),)


@workload("scan", F32, (4096, 4096), low=-0.01, high=0.01)
def column_growth(xp, returns):
    return (xp.cumprod(1 + returns, axis=0) - 1,)
