"""Bad input raises NumPy's exception, names the cause, and leaves the destination as it was."""

import numpy as np
import pytest
from numpy.exceptions import AxisError

import lazyexpr as lx
from tests.checks import assert_same, ramp

# Each runs with a float `x` and an int8 `n`, both of shape (2, 3).
LIKE_NUMPY = [
    ("x + x.T", ValueError, "broadcast"),
    ("x[...] = x.T * 2", ValueError, "broadcast"),
    ("x[0] += x", ValueError, "shape"),
    ("xp.add(x, 1, out=x.T)", ValueError, "broadcast|shape"),
    ("xp.sum(x, axis=0, out=x[:, 0])", ValueError, "shape"),
    ("x @ x", ValueError, "mismatch"),
    ("x @ x[0, 0]", ValueError, "dimensions"),
    ("x.sum(axis=2)", AxisError, "axis 2"),
    ("x.cumsum(axis=-3)", AxisError, "axis -3"),
    ("xp.flip(x, 2)", AxisError, "axis 2"),
    ("x.sum(axis=(0, 0))", ValueError, "repeated"),
    ("x.sum(axis=1.5)", TypeError, "an integer"),
    ("x[:0].max()", ValueError, "zero-size"),
    ("x[:0].argmin(axis=0)", ValueError, "empty"),
    ("xp.cumulative_sum(x)", ValueError, "axis"),
    ("x.reshape(4, -1)", ValueError, "reshape"),
    ("xp.reshape(x.T, -1, copy=False)", ValueError, "copy"),
    ("x.squeeze(0)", ValueError, "squeeze"),
    ("xp.permute_dims(x, (0,))", ValueError, "axes"),
    ("xp.broadcast_to(x, (3, 3))", ValueError, "broadcast"),
    ("xp.broadcast_to(x, (2, 2, 3))[...] = 0", ValueError, "read-only"),
    ("x[2] = 0", IndexError, "out of bounds"),
    ("x[0, 0, 0]", IndexError, "too many"),
    ("x[0.5]", IndexError, "indices"),
    ("x[::0]", ValueError, "zero"),
    ("n += x", TypeError, "cast"),
    ("n /= 2", TypeError, "cast"),
    ("x *= 1j", TypeError, "cast"),
    ("xp.sqrt(x, out=n)", TypeError, "cast"),
    ("x & x", TypeError, "bitwise_and"),
    ("-(x > 0)", TypeError, "negative"),
    ("n += 300", OverflowError, "300"),
    ("n[...] = 300", OverflowError, "300"),
    ("n **= -1", ValueError, "negative"),
    ("n[...] = n ** (3 - n)", ValueError, "negative"),
    ("n[:, 0] = (n ** (3 - n)).sum(axis=1)", ValueError, "negative"),
    ("bool(x)", ValueError, "ambiguous"),
    ("len(x.sum())", TypeError, "len"),
    ("xp.zeros(-1)", ValueError, "negative"),
    ("xp.zeros((1 << 40, 1 << 40))", ValueError, "too big"),
]


@pytest.mark.parametrize(
    ("statement", "exception", "cause"), LIKE_NUMPY, ids=[case[0] for case in LIKE_NUMPY]
)
def test_errors_that_numpy_raises_too(xp, statement, exception, cause):
    with pytest.raises(exception):
        exec(statement, {"xp": np, "x": ramp(2, 3), "n": ramp(2, 3, dtype="i1")})
    x, n = xp.asarray(ramp(2, 3)), xp.asarray(ramp(2, 3, dtype="i1"))
    with pytest.raises(exception, match=cause):
        exec(statement, {"xp": xp, "x": x, "n": n})
    assert_same(x, ramp(2, 3))
    assert_same(n, ramp(2, 3, dtype="i1"))


@pytest.mark.parametrize("dtype", ["U3", "O", "M8[s]", "i4,f4"])
def test_unsupported_dtypes(dtype):
    for attempt in (
        lambda: lx.asarray(np.zeros(2, dtype)),
        lambda: lx.zeros(2, dtype),
        lambda: lx.astype(lx.ones(2), dtype),
    ):
        with pytest.raises(TypeError, match="dtype"):
            attempt()


def test_a_masked_array_is_refused_rather_than_unmasked():
    with pytest.raises(TypeError, match="mask"):
        lx.asarray(np.ma.masked_less(ramp(3), 2))


def test_one_bad_element_among_many_leaves_the_destination_untouched(xp):
    exponents = np.ones(xp.size(500_001, 2001), np.int64)
    exponents[-2] = -1
    out = xp.full(exponents.size, 7)
    with pytest.raises(ValueError, match="negative"):
        out[...] = out ** xp.asarray(exponents) + 1
    assert_same(out, np.full(exponents.size, 7))


def test_a_failing_expression_fails_each_time_and_harms_no_other(xp):
    x, pending = xp.asarray(np.array([2, -1])), xp.arange(2) * 3
    bad, good = x**x, x + 1
    x[...] = 5
    for _ in range(2):
        with pytest.raises(ValueError, match="negative"):
            lx.evaluate(good, bad)
    with pytest.raises(ValueError, match="negative"):
        pending[...] = bad
    assert_same(good, [3, 0])
    assert_same(pending, [0, 3])


def test_a_result_too_large_for_memory():
    with pytest.raises(MemoryError):
        lx.evaluate(lx.broadcast_to(lx.ones(1), (1 << 57,)) + 1)


@pytest.mark.parametrize(("count", "exception"), [(0, ValueError), (-1, ValueError), (1.5, TypeError)])
def test_bad_thread_counts(count, exception):
    before = lx.get_num_threads()
    with pytest.raises(exception):
        lx.set_num_threads(count)
    assert lx.get_num_threads() == before
