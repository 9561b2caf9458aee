"""Comparisons with NumPy, and a view of what the engine did meanwhile."""

import contextlib
import dataclasses
import os
import subprocess
import sys
import textwrap
import types

import numpy as np

import lazyexpr as lx
from tests.support import host

DTYPES = ["bool", *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64))]
DTYPES += ["float16", "float32", "float64", "complex64", "complex128"]


def noise(shape, dtype=np.float64, seed=0):
    """Values from 0.5 to 1.5, whose sums do not cancel."""
    return (np.random.default_rng(seed).random(shape) + 0.5).astype(dtype)


def ramp(*shape, dtype=np.float64):
    return np.arange(1, np.prod(shape, dtype=int) + 1).astype(dtype).reshape(shape)


def assert_same(actual, expected, rtol=0):
    """In shape, dtype and values. NaN equals NaN, and integers are always exact."""
    actual, expected = host(actual), np.asarray(expected)
    if rtol and expected.dtype.kind in "fc":
        np.testing.assert_allclose(actual, expected, rtol=rtol, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def as_tuple(result):
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def assert_like_numpy(xp, program, *arrays, rtol=0):
    """`program(xp, *arrays)` gives NumPy's results, and leaves its arguments as NumPy does."""
    theirs, ours = [a.copy("K") for a in arrays], [xp.asarray(a.copy("K")) for a in arrays]
    expected, actual = program(np, *theirs), program(xp, *ours)
    if expected is not None:
        theirs, ours = [*as_tuple(expected), *theirs], [*lx.evaluate(*as_tuple(actual)), *ours]
    for got, wanted in zip(ours, theirs, strict=True):
        assert_same(got, wanted, rtol)


@contextlib.contextmanager
def counting():
    """Once the block has ended, how far each of `stats()` moved in it."""
    before, moved = lx.stats(), types.SimpleNamespace()
    yield moved
    after = lx.stats()
    for field in dataclasses.fields(after):
        setattr(moved, field.name, getattr(after, field.name) - getattr(before, field.name))


@contextlib.contextmanager
def thread_count(count):
    before = lx.get_num_threads()
    lx.set_num_threads(count)
    try:
        yield
    finally:
        lx.set_num_threads(before)


def run_python(source, timeout=120, **environment):
    """What a fresh interpreter prints. It starts with `np` and `lx` imported, and must succeed."""
    source = "import numpy as np, lazyexpr as lx\n" + textwrap.dedent(source)
    done = subprocess.run(
        [sys.executable, "-c", source],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
