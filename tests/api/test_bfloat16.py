"""bfloat16 against ml_dtypes."""

import subprocess
import sys

import numpy as np
import pytest
from ml_dtypes import bfloat16

import lazyexpr as lx
from lazyexpr.dtypes import SUPPORTED
from tests.support import host

EVERY = np.arange(1 << 16, dtype=np.uint16).view(bfloat16)


def assert_same(got, want, label=""):
    got = host(got)
    assert got.dtype == want.dtype, label
    wide = np.result_type(want.dtype, np.float32)
    np.testing.assert_array_equal(got.astype(wide), want.astype(wide), label)


def test_it_is_not_imported_unasked():
    code = "import sys, lazyexpr; print(lazyexpr.ones(3) * 2); sys.exit('ml_dtypes' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_exact_operators(xp):
    a = EVERY[:: xp.size(1, 61)]
    b = np.random.default_rng(0).permutation(a)
    b[::2] = a[::2] * bfloat16(0.7)
    x, y = xp.asarray(a), xp.asarray(b)
    names = ["add", "subtract", "multiply", "divide", "maximum", "nextafter", "less", "sqrt", "floor", "abs"]
    counts = [getattr(np, name).nin for name in names]
    results = lx.evaluate(*(getattr(lx, name)(*(x, y)[:n]) for name, n in zip(names, counts, strict=True)))
    for name, count, got in zip(names, counts, results, strict=True):
        assert_same(got, getattr(np, name)(*(a, b)[:count]), name)
    assert_same((x * 1.1 + y) * bfloat16(3) - 2, (a * 1.1 + b) * bfloat16(3) - 2)


def test_fma_rounds_once(xp):
    # 3 * 129 lies midway between 386 and 388, so an addend far below it decides.
    addends = xp.asarray(np.array([-1e-30, 1e-30, 0], bfloat16))
    assert_same(lx.fma(bfloat16(3), bfloat16(129), addends), np.array([386, 388, 388], bfloat16))


def test_maths_is_rounded_from_float32(xp):
    a = EVERY[:: xp.size(1, 61)]
    got = host(lx.tanh(xp.asarray(a)))
    assert got.dtype == bfloat16
    np.testing.assert_allclose(got.astype(float), np.tanh(a.astype(float)), 2**-8)


def test_casts_round_once(xp):
    finite = EVERY[: 0x7F80 : xp.size(1, 61)].view(np.uint16).astype(np.uint32)
    ties = (finite << 16 | 0x8000).view(np.float32)
    for dtype in (np.float32, np.float64):
        near = np.concatenate([np.nextafter(ties.astype(dtype), end) for end in (0, ties, np.inf)])
        want = np.concatenate([finite, finite + finite % 2, finite + 1]).astype(np.uint16).view(bfloat16)
        assert_same(xp.asarray(-near).astype(bfloat16), -want)
    integers = np.array([2**62 + 2**54 + 1, 2**62 + 2**54, -(2**62 + 2**54 + 1), 257, 259])
    want = np.array([2.0**62 + 2**55, 2**62, -(2.0**62 + 2**55), 256, 260]).astype(bfloat16)
    assert_same(xp.asarray(integers).astype(bfloat16), want)


@pytest.mark.parametrize("dtype", SUPPORTED, ids=str)
def test_promotion(dtype):
    a, b = np.array([1.5, 0, 100], bfloat16), np.array([1, 0, 3]).astype(dtype)
    assert_same(lx.asarray(a) + lx.asarray(b), a + b)
    assert_same(lx.asarray(b).real.astype(bfloat16), b.real.astype(bfloat16))
    assert_same(lx.asarray(a).astype(dtype), a.astype(dtype))


def test_sums_accumulate_in_float32(xp):
    ones = xp.ones(1000, bfloat16)
    assert_same(ones.sum(), np.array(1000, bfloat16))
    assert_same(ones.mean(), np.array(1, bfloat16))
    assert_same(ones.cumsum(), np.arange(1, 1001).astype(bfloat16))
    assert_same(ones.cumsum(ordered=True), np.ones(1000, bfloat16).cumsum())
    assert int(xp.asarray(np.array([1, np.nan, 3], bfloat16)).argmax()) == 1


def test_the_rest_of_the_library(xp):
    a = np.array([[0.5, 1.5], [-2, 3]], bfloat16)
    x = xp.asarray(a)
    assert_same(x @ x, a @ a)
    assert_same(lx.pad(x, 1)[1:, ::-1], np.pad(a, 1)[1:, ::-1])
    assert_same(lx.grad(lambda t: (t * t).sum() + t[0, 1])(x), a * 2 + np.array([[0, 1], [0, 0]], bfloat16))
    assert float(x[1, 0]) == -2 and x.tolist() == a.tolist()
    draws = host(lx.random.Generator(0).uniform(size=2000, dtype=bfloat16, device=xp.device))
    assert draws.dtype == bfloat16 and 0.99 < draws.max() < 1
