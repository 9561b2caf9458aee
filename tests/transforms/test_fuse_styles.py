"""Twenty more functions, in the styles of classes, scripts and libraries, none of them adapted to `fuse`."""

import enum
import functools
import logging
import math
import warnings
from collections import namedtuple
from dataclasses import dataclass

import numpy
import numpy as np
import pytest
from numpy import asarray as as_array
from numpy import newaxis
from numpy.testing import assert_allclose

import lazyexpr as lx
from lazyexpr.api.core.trees import leaves

RNG = np.random.default_rng(1)
FIELD, OTHER = RNG.uniform(0.5, 1.5, (2, 12, 16))
SERIES = RNG.normal(size=64)
CLOUD = RNG.normal(size=(20, 3))
SOBEL = np.array([[1, 0, -1], [2, 0, -2], [1, 0, -1]])
CONFIG = {"gravity": np.array([0.0, 0.0, -9.81]), "drag": 0.1, "verbose": False}
Moments = namedtuple("Moments", "mean variance")
log = logging.getLogger(__name__)


def validated(x, weights=None):
    x = as_array(x, dtype=float)
    if x.ndim != 1:
        raise TypeError(f"x must be a vector, not {type(x).__name__} of shape {x.shape}")
    if weights is None:
        weights = numpy.ones_like(x)
    return (weights * x).sum() / weights.sum()


def chatty_step(velocity, dt):
    if CONFIG["verbose"]:
        print("stepping by", dt)
    if dt > 1:
        warnings.warn("the step is too long", stacklevel=2)
    velocity += dt * (CONFIG["gravity"] - CONFIG["drag"] * velocity)


def logged(x):
    if x.size > 10**9:
        log.warning("a large input")
    return np.tanh(x)


def imports_for_itself(x):
    import numpy as xp

    out = xp.zeros(x.shape)
    out[::2] = xp.sqrt(x[::2])
    return out


def correlate(image):
    padded = np.pad(image, 1, mode="edge")
    out = np.zeros_like(image)
    for (i, j), weight in np.ndenumerate(SOBEL):
        if weight:
            out += weight * padded[i : i + image.shape[0], j : j + image.shape[1]]
    return out


def rotate(points, angle):
    c, s = math.cos(angle), np.sin(angle)
    return points @ np.array([[c, -s, 0], [s, c, 0], [0, 0, 1]]).T


def pendulum(state):
    theta, omega = state[0], state[1]
    return np.array([omega, -9.81 * np.sin(theta) - 0.1 * omega])


def moments(x):
    mean = x.mean(0)
    return Moments(mean, ((x - mean) ** 2).mean(0))


class Wave:
    def __init__(self, u):
        self.u, self.v, self.dx = u.copy(), np.zeros_like(u), 0.5

    @property
    def courant(self):
        return 0.1 / self.dx**2

    @staticmethod
    def curvature(u):
        result = np.zeros(u.shape)
        result[1:-1] = u[2:] - 2 * u[1:-1] + u[:-2]
        return result

    def kicked(self, force):
        return self.u + self.courant * self.curvature(self.u) + force


class DampedWave(Wave):
    def kicked(self, force):
        return 0.99 * super().kicked(force)


class Kernel(enum.Enum):
    GAUSSIAN = "gaussian"
    BOX = "box"


def smooth_weights(x, kernel=Kernel.GAUSSIAN):
    distance = np.abs(x[:, newaxis] - x)
    weights = np.exp(-(distance**2)) if kernel is Kernel.GAUSSIAN else (distance < 1).astype(float)
    weights /= weights.sum(1, keepdims=True)
    return weights


def checked(function):
    @functools.wraps(function)
    def wrapper(*arrays, **options):
        return function(*[np.atleast_1d(np.asarray(a)) for a in arrays], **options)

    return wrapper


@checked
def lerp(a, b, t=0.25):
    return (1 - t) * a + t * b


def thomas(lower, diagonal):
    n = len(diagonal)
    c, d = np.empty_like(diagonal), np.empty_like(diagonal)
    c[0], d[0] = lower[0] / (diagonal[0] + 3), 1 / (diagonal[0] + 3)
    for i in range(1, n):
        m = diagonal[i] + 3 - lower[i] * c[i - 1]
        c[i], d[i] = lower[i] / m, (1 - lower[i] * d[i - 1]) / m
    for i in reversed(range(n - 1)):
        d[i] -= c[i] * d[i + 1]
    return d


def escape_counts(re, im):
    c = re - 1.2 + 1j * (im - 1)
    z = np.zeros(c.shape, complex)
    counts = np.full(c.shape, 20, dtype=np.int32)
    for step in range(20):
        z = np.where(np.abs(z) < 2, z * z + c, z)
        counts[(np.abs(z) >= 2) & (counts == 20)] = step
    return counts


def one_hot(scores):
    hot = np.zeros(scores.shape, dtype=np.float32)
    hot[np.arange(scores.shape[0]), scores.argmax(axis=1)] = 1
    return hot


def rescaled_grid(x):
    grid = np.linspace(x.min(), x.max(), 9)
    return np.exp(-((x[:, None] - grid) ** 2)).sum(axis=0)


def low_pass(x):
    spectrum = np.fft.rfft(x)
    spectrum[np.fft.rfftfreq(len(x)) > 0.2] = 0
    return np.fft.irfft(spectrum, len(x))


def robust_scores(x):
    centre = np.median(x, axis=0)
    return (x - centre) / (np.sort(x, axis=0)[-2] - centre)


def rmse(a, b):
    return float(np.sqrt(np.mean((a - b) ** 2)))


@dataclass
class Fit:
    slope: float
    intercept: float


def fit_line(x):
    t = np.arange(x.size, dtype=float)
    t -= t.mean()
    return Fit(slope=np.dot(t, x) / np.dot(t, t), intercept=x.mean())


def in_single_precision(x, scale):
    if np.isscalar(scale):
        scale = np.full(x.shape[-1], scale)
    return np.float32(x) * scale.astype(np.float32) + np.finfo(np.float32).eps


CALLS = [
    (validated, SERIES),
    (chatty_step, CLOUD, 0.01),
    (logged, FIELD),
    (imports_for_itself, FIELD),
    (correlate, FIELD),
    (rotate, CLOUD, 0.3),
    (pendulum, SERIES[:2]),
    (moments, FIELD),
    (DampedWave(FIELD).kicked, OTHER),
    (smooth_weights, SERIES),
    (lerp, FIELD, OTHER),
    (thomas, FIELD, OTHER),
    (escape_counts, FIELD, OTHER),
    (one_hot, FIELD),
    (rescaled_grid, SERIES),
    (low_pass, SERIES),
    (robust_scores, FIELD),
    (rmse, FIELD, OTHER),
    (fit_line, SERIES),
]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0].__name__)
def test_it_is_replayed_unchanged(call):
    function, *arguments = call
    fused = lx.fuse(function, strict=True)
    for scale in (1, 1, 1.25):
        ours, theirs = ([a * scale for a in arguments] for _ in range(2))
        got, want = fused(*ours), function(*theirs)
        assert type(got) is type(want)
        got, want = (vars(each) if type(each) is Fit else each for each in (got, want))
        for a, b in zip(leaves([got, ours]), leaves([want, theirs]), strict=True):
            assert type(a) is type(b)
            if a is not None:
                assert_allclose(a, b, rtol=1e-11, atol=1e-12, strict=True)


def test_a_scalar_type_called_on_an_array_says_so():
    with pytest.warns(RuntimeWarning, match="NumPy's own code") as seen:
        assert_allclose(
            lx.fuse(in_single_precision)(FIELD, 2.0), in_single_precision(FIELD, 2.0), strict=True
        )
    assert seen[0].lineno == in_single_precision.__code__.co_firstlineno + 3
