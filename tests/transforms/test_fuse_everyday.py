"""Twenty functions in the style of everyday NumPy code, none of them adapted to `fuse`."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from numpy import exp, linspace, pi, zeros_like
from numpy.linalg import norm
from numpy.testing import assert_allclose

import lazyexpr as lx

RNG = np.random.default_rng(0)
GRID, OTHER = RNG.uniform(0.5, 1.5, (2, 24, 30))
SIGNAL = RNG.normal(size=200)
POINTS = RNG.normal(size=(40, 3))
LABELS = RNG.integers(0, 30, 24)
GAMMA = np.linspace(0, 1, 256) ** 2.2
LUMA = np.array([0.299, 0.587, 0.114])


def haversine(lat1, lon1, lat2, lon2):
    lat1, lon1, lat2, lon2 = map(np.radians, (lat1, lon1, lat2, lon2))
    a = np.sin((lat2 - lat1) / 2) ** 2 + np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    return 2 * 6371.0 * np.arcsin(np.sqrt(a))


def standardise(x, axis=0):
    x = np.asarray(x, dtype=np.float64)
    if x.ndim != 2:
        raise ValueError(f"expected a matrix, not {x.ndim} dimensions")
    return (x - x.mean(axis=axis, keepdims=True)) / (x.std(axis=axis, keepdims=True) + 1e-8)


def cross_entropy(logits, labels):
    shifted = logits - np.max(logits, axis=1, keepdims=True)
    log_p = shifted - np.log(np.sum(np.exp(shifted), axis=1, keepdims=True))
    return -log_p[np.arange(len(labels)), labels].mean()


def jacobi(u, f, steps=4):
    u = u.copy()
    for _ in range(steps):
        new = np.empty_like(u)
        new[0], new[-1], new[:, 0], new[:, -1] = u[0], u[-1], u[:, 0], u[:, -1]
        new[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - f[1:-1, 1:-1])
        u = new
    return u


def horner(x, coefficients=(1.0, -2.0, 0.5, 3.0)):
    result = np.zeros(x.shape)
    for c in coefficients:
        result *= x
        result += c
    return result


def gaussian_window(signal, width):
    t = linspace(-1, 1, len(signal))
    return signal * exp(-0.5 * (t / width) ** 2) / (width * math.sqrt(2 * pi))


def huber(residual, delta=1.0):
    loss = zeros_like(residual)
    small = np.abs(residual) <= delta
    loss[small] = 0.5 * residual[small] ** 2
    loss[~small] = delta * (np.abs(residual[~small]) - 0.5 * delta)
    return loss


def accelerations(positions, softening=0.1):
    delta = positions[np.newaxis, :, :] - positions[:, np.newaxis, :]
    distance = np.sqrt((delta**2).sum(-1) + softening**2)
    return (delta / distance[..., None] ** 3).sum(axis=1)


def unit_vectors(v):
    v = np.atleast_2d(v)
    return v / norm(v, axis=1)[:, None]


def grey(image):
    levels = np.clip(np.abs(image) * 100, 0, 255).astype(np.uint8)
    return (GAMMA[levels] * LUMA).sum(axis=-1)


def life(board):
    alive = board > 1
    neighbours = np.zeros(board.shape, dtype=int)
    for dy in (-1, 0, 1):
        for dx in (-1, 0, 1):
            if dy or dx:
                neighbours += np.roll(np.roll(alive, dy, 0), dx, 1)
    return (neighbours == 3) | (alive & (neighbours == 2))


def moving_average(x, window=5):
    sums = np.cumsum(np.concatenate(([0.0], x)))
    return (sums[window:] - sums[:-window]) / window


def adam(weights, gradient, lr=1e-3, t=3):
    m = 0.1 * gradient
    v = 0.001 * np.square(gradient)
    weights -= lr * (m / (1 - 0.9**t)) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
    return weights


def fourier_series(x, terms=12):
    total = np.zeros(len(x))
    for k in range(1, 2 * terms, 2):
        total += np.sin(k * x) / k
    return 4 / np.pi * total


def ripple(height):
    ny, nx = height.shape
    x, y = np.meshgrid(np.linspace(-2, 2, nx), np.linspace(-1, 1, ny))
    return height + np.cos(3 * np.hypot(x, y))


def lorenz(state):
    rates = np.empty((len(state), 3))
    x, y, z = state.T
    rates[:, 0] = 10 * (y - x)
    rates[:, 1] = x * (28 - z) - y
    rates[:, 2] = x * y - 8 / 3 * z
    return rates


def runge_kutta(state, dt):
    k1 = lorenz(state)
    k2 = lorenz(state + dt / 2 * k1)
    k3 = lorenz(state + dt / 2 * k2)
    k4 = lorenz(state + dt * k3)
    return state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


@dataclass
class Layer:
    weights: np.ndarray
    bias: np.ndarray

    def activation(self, z):
        return np.maximum(z, 0)

    def forward(self, x):
        return self.activation(np.ascontiguousarray(x) @ self.weights + self.bias)


def drawdown(returns):
    wealth = np.cumprod(1 + 0.01 * np.array(returns))
    peak = np.maximum.accumulate(wealth)
    return np.min(wealth / peak - 1)


def safe_ratio(a, b):
    if not isinstance(a, np.ndarray):
        a = np.array(a)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = a / (b - 1)
    ratio[~np.isfinite(ratio)] = 0
    return ratio


def newton_root(a, tolerance=1e-12):
    x = np.ones(a.shape)
    while np.abs(x * x - a).max() > tolerance:
        x = 0.5 * (x + a / x)
    return x


CALLS = [
    (haversine, GRID, OTHER, OTHER * 20, 4.0),
    (standardise, GRID),
    (cross_entropy, GRID, LABELS),
    (jacobi, GRID, OTHER),
    (horner, GRID),
    (gaussian_window, SIGNAL, 0.3),
    (huber, SIGNAL),
    (accelerations, POINTS),
    (unit_vectors, POINTS),
    (grey, POINTS),
    (life, GRID),
    (moving_average, SIGNAL),
    (adam, GRID, OTHER),
    (fourier_series, SIGNAL),
    (ripple, GRID),
    (runge_kutta, POINTS, 0.01),
    (Layer(OTHER.T.copy(), GRID[:, 0].copy()).forward, GRID),
    (drawdown, SIGNAL),
    (safe_ratio, GRID, OTHER),
]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0].__name__)
def test_it_is_replayed_unchanged(call):
    function, *arguments = call
    fused = lx.fuse(function, strict=True)
    for scale in (1, 1, 1.25):
        ours, theirs = (
            [a * scale if np.asarray(a).dtype == float else a for a in arguments] for _ in range(2)
        )
        before = lx.stats()
        got, want = fused(*ours), function(*theirs)
        assert type(got) is type(want)
        assert got.dtype == want.dtype
        for a, b in zip([got, *ours], [want, *theirs], strict=True):
            assert_allclose(a, b, rtol=1e-11, atol=1e-12)
    if not any(isinstance(a, float) for a in arguments):
        assert lx.stats().traces == before.traces


def test_a_loop_that_ends_by_the_data_says_so():
    with pytest.warns(RuntimeWarning, match="to branch on them") as seen:
        assert_allclose(lx.fuse(newton_root)(GRID), np.sqrt(GRID))
    assert seen[0].lineno == newton_root.__code__.co_firstlineno + 2


@pytest.mark.parametrize("dtype", ["f8", "f4", "u1"])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, k: np.r_[k, x, x[0]],
        lambda x, k: np.r_[x, 0.5, [1, 2], True, np.float64(2)],
        lambda x, k: np.r_[x[None], x[None]],
        lambda x, k: np.r_[1:3] * x[:2],
        lambda x, k: np.c_[x, np.ones(len(x)), x[:, None] * k],
        lambda x, k: np.c_[x[None], k],
        lambda x, k: np.insert(x, 1, k),
        lambda x, k: np.delete(x, [0, 2]),
    ],
)
def test_joining_and_inserting(function, dtype):
    fused = lx.fuse(function, strict=True)
    for k in (2, 3):
        x = np.arange(k, k + 4).astype(dtype)
        np.testing.assert_array_equal(fused(x, k), function(x, k), strict=True)
