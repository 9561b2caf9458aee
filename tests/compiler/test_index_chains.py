"""Random chains of index expressions, views, maps and folds. On integers NumPy's answer is exact."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyexpr as lx
from lazyexpr.compiler.plan import regions
from lazyexpr.engine.statements import forget
from tests.support import host


def random_step(rng, shape):
    """A function of a module and an array of the given shape."""
    axis = int(rng.integers(len(shape)))
    extent, leading = shape[axis], (slice(None),) * axis
    widths = [(0, 0) if rng.random() < 0.3 else rng.integers(0, 4, 2).tolist() for _ in shape]
    mode, order = (
        rng.choice(["edge", "reflect", "symmetric", "wrap"]).item(),
        rng.permutation(len(shape)).tolist(),
    )
    count, start, stride = int(rng.integers(2, 7)), int(rng.integers(extent)), int(rng.choice([1, -1, 2, -3]))
    indices = rng.integers(-extent, extent, count)
    divisor = int(rng.choice([n for n in range(1, extent + 1) if extent % n == 0]))

    def scatter(m, x):
        x = x + 1
        (np.add.at if m is np else m.add_at)(x, (*leading, m.asarray(indices)), x[(*leading, indices[::-1])])
        return x

    steps = [
        lambda m, x: m.pad(x, widths, constant_values=7),
        lambda m, x: m.pad(x, widths, constant_values=((1, 2),)) * 2,
        lambda m, x: m.pad(x, widths, mode),
        lambda m, x: m.roll(x, start, axis),
        lambda m, x: m.concat([x * k for k in range(count)], axis),
        lambda m, x: m.concat([x[(*leading, slice(start, None))], x.sum(axis, keepdims=True), -x], axis),
        lambda m, x: m.stack([x, x + 1], axis),
        lambda m, x: m.tile(x, 2),
        lambda m, x: m.repeat(x, count, axis),
        lambda m, x: m.diff(x, axis=axis, prepend=3),
        lambda m, x: x[(*leading, m.asarray(indices))],
        lambda m, x: x[(*leading, slice(start, None, stride))],
        lambda m, x: m.permute_dims(x, order),
        lambda m, x: x.reshape(*shape[:axis], divisor, -1),
        lambda m, x: x * 3 + m.flip(x, axis),
        lambda m, x: x - x.max(axis, keepdims=True),
        lambda m, x: m.cumsum(x, axis),
        lambda m, x: m.cumsum(x).reshape(shape) + 1,
        scatter,
    ]
    return steps[rng.integers(len(steps))]


def check_chain(xp, seed):
    rng = np.random.default_rng(seed)
    expected = rng.integers(-99, 99, rng.integers(1, 8, rng.integers(1, 4)))
    x = xp.asarray(expected, copy=True)
    for _ in range(rng.integers(2, 6)):
        if expected.size < 1000:
            step = random_step(rng, expected.shape)
            expected, x = step(np, expected), step(xp, x)
    assert_array_equal(host(x), expected, f"seed {seed}", strict=True)


def test_chains_match_numpy(xp):
    for seed in range(xp.size(50, 12)):
        check_chain(xp, seed)


@pytest.fixture
def small_regions(monkeypatch):
    """Divide even tiny results into boxes."""
    monkeypatch.setattr(regions, "WORTH_DIVIDING", 1)
    monkeypatch.setattr(regions, "_WIDE", 2)
    forget()
    yield
    forget()


def test_chains_match_numpy_box_by_box(xp, small_regions):
    for seed in range(1000, 1000 + xp.size(40, 8)):
        check_chain(xp, seed)


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
def test_padding_and_rolling_by_slices(xp, small_regions, mode):
    a, widths = np.arange(35).reshape(5, 7), ((4, 0), (2, 6))
    moved = xp.roll(xp.pad(xp.asarray(a), widths, mode), (2, -1), (0, 1))
    assert_array_equal(host(moved), np.roll(np.pad(a, widths, mode), (2, -1), (0, 1)))


def test_the_interior_of_a_large_padded_stencil_has_plain_addresses():
    def smooth(m, x):
        p = m.pad(x, 1)
        return p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:]

    a = np.random.default_rng(0).random((700, 800), np.float32)
    x, out = lx.asarray(a), lx.ones(a.shape, np.float32)
    plan = lx.explain(smooth(lx, x))
    assert (len(plan.kernels), plan.temporary_bytes) == (5, 0)
    assert "gathered" not in next(line for line in str(plan).splitlines() if "rows of 798" in line)
    copies = lx.stats().copies
    out += smooth(lx, x)
    assert lx.stats().copies == copies
    assert_array_equal(host(out), 1 + smooth(np, a))
    out[...] = smooth(lx, out)
    assert_array_equal(host(out), smooth(np, 1 + smooth(np, a)))
