"""What is stored by `out=`, `ufunc.at`, `full` and assignment is cast as NumPy casts it."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import lazyexpr as lx
from tests.checks import assert_like_numpy, assert_same, counting

pytestmark = pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")

KINDS = ["bool", "int8", "uint32", "int64", "float32", "float64", "complex64"]
NARROW = ["int8", "uint8", "int16", "uint16"]


@pytest.mark.parametrize("source", ["float16", ml_dtypes.bfloat16, "float32", "float64", "complex128"])
def test_a_float_wraps_into_a_narrow_integer(xp, source):
    array = np.resize([-1.0, 256.0, 300.5, -200.0, 40_000.0, -40_000.0], 67).astype(source)
    x = xp.asarray(array)
    for dtype in NARROW:
        assert_same(x.astype(dtype), array.real.astype("float64").astype("int32").astype(dtype))


def test_what_int32_cannot_hold_gives_zero_in_a_narrow_integer(xp):
    x = xp.asarray([2.0**31 - 1, 2.0**31 + 1, -(2.0**31) - 1, np.inf, -np.inf, np.nan])
    assert x.astype("int8").tolist() == [-1, 0, 0, 0, 0, 0]


@pytest.mark.parametrize("dtype", NARROW[1:3])
def test_every_way_of_storing_a_float_wraps(xp, dtype):
    def program(m, x):
        whole, placed, masked, added, summed = (m.zeros(4, dtype) for _ in range(5))
        whole[...] = x
        placed[[3, 1, 0, 2]] = x
        masked[x < 0] = x[2, ...]
        np.add.at(added, [0, 0, 1, 1], x)
        m.cumsum(x, out=summed)
        filled = m.full(4, 70_000.5, dtype), m.full(2, [-1.5, 70_000], dtype)
        return whole, placed, masked, added, summed, x.sum(dtype=dtype), *filled

    assert_like_numpy(xp, program, np.array([-1.0, 256.0, 70_000.5, -40_000.0]))


def sample(dtype):
    values = np.array([[127.625, 101.375, 3.5], [5.25, 115.125, 0]])
    return (values + 1.5j if np.dtype(dtype).kind == "c" else values).astype(dtype)


def outcome(write, out):
    try:
        write(out)
    except TypeError:
        return TypeError
    except ValueError:
        return ValueError
    return out


WRITERS = {
    "round": (lambda m, x, out: m.round(x, out=out), (2, 3)),
    "round to tens": (lambda m, x, out: m.round(x, -1, out=out), (2, 3)),
    "round to tenths": (lambda m, x, out: m.round(x, 1, out=out), (2, 3)),
    "clip": (lambda m, x, out: m.clip(x, 4, 110, out=out), (2, 3)),
    "add": (lambda m, x, out: m.add(x, x, out=out), (2, 3)),
    "take": (lambda m, x, out: m.take(x, [1, 0], 1, out=out), (2, 2)),
    "concatenate": (lambda m, x, out: m.concatenate([x, x], out=out), (4, 3)),
    "dot": (lambda m, x, out: m.dot(x, x[1], out=out), (2,)),
    "dot with a number": (lambda m, x, out: m.dot(x, x[1, 0], out=out), (2, 3)),
    "outer": (lambda m, x, out: m.outer(x[0], x[1], out=out), (3, 3)),
    "sum": (lambda m, x, out: m.sum(x, 1, out=out), (2,)),
    "mean": (lambda m, x, out: m.mean(x, 1, out=out), (2,)),
    "var": (lambda m, x, out: m.var(x, 1, out=out), (2,)),
    "std": (lambda m, x, out: m.std(x, 1, out=out), (2,)),
    "argmax": (lambda m, x, out: m.argmax(x, 1, out=out), (2,)),
    "add_at": (lambda m, x, out: (lx.add_at if m is lx else np.add.at)(out, [0, 0], x), (2, 3)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_kind_of_operand_into_every_kind_of_out(name):
    write, shape = WRITERS[name]
    for source, target in itertools.product(KINDS, KINDS):
        x = sample(source)
        want = outcome(lambda out, x=x: write(np, x, out), np.ones(shape, target))
        got = outcome(lambda out, x=x: write(lx, lx.asarray(x), out), lx.ones(shape, target))
        if isinstance(want, type):
            assert got is want, (source, target)
        else:
            assert_same(got, want, rtol=1e-6 if name in ("mean", "var", "std") else 0)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint32", "float16", ml_dtypes.bfloat16, "float32"])
def test_a_python_number_is_added_in_64_bits(xp, dtype):
    for value, key in itertools.product((-1, 300, 0.1, -1.5), ([0, 0, 1], slice(1, None))):
        want, got = np.full(3, 5, dtype), xp.full(3, 5, dtype)
        np.add.at(want, key, value)
        with counting() as moved:
            np.add.at(got, key, value)
        assert_same(got, want)
        assert not moved.fallbacks


def test_add_at_rounds_only_the_sum(xp):
    x = xp.ones(1, "float32")
    lx.add_at(x, [0], xp.asarray([2.0**-24 + 2.0**-50]))
    assert x.item() == 1 + 2.0**-23


def test_the_gradient_of_wider_values_that_are_added(xp):
    def weighted(values):
        x = xp.zeros(2, "float32")
        lx.add_at(x, [1, 1, 0], values)
        return (x * xp.asarray([2, 3], "float32")).sum()

    assert_same(lx.grad(weighted)(xp.ones(3)), [3.0, 3.0, 2.0])
