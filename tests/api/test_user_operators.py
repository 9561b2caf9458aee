"""`scan` and `reduce` with a traced operator, and the functions that are built on them."""

import functools
import itertools

import numpy as np
import pytest
import scipy.signal
from numpy.testing import assert_allclose, assert_array_equal

import lazyexpr as lx
from tests.support import host

IDENTITY = (1, 0)


def compose(first, second):
    """Affine maps on integers that wrap: exactly associative, and far from commutative."""
    return first[0] * second[0], second[0] * first[1] + second[1]


def odd_maps(shape):
    rng = np.random.default_rng(0)
    return rng.integers(0, 1 << 31, shape, np.uint32) * 2 + 1, rng.integers(0, 1 << 32, shape, np.uint32)


def composed(a, b, axis):
    """The scan of `compose` in closed form, which odd slopes allow since they have inverses."""
    slopes = np.cumprod(a, axis, np.uint32)
    inverses = slopes.copy()
    for _ in range(4):
        inverses *= 2 - slopes * inverses
    return slopes, slopes * np.cumsum(b * inverses, axis, np.uint32)


def test_the_reference_is_the_plain_loop():
    a, b = odd_maps(50)
    assert list(itertools.accumulate(zip(a, b, strict=True), compose)) == list(
        zip(*composed(a, b, 0), strict=True)
    )


SHAPES = {
    "one long row": ((400_003,), (4_503,), 0),
    "rows": ((70, 1001), (3, 301), 1),
    "short rows": ((5001, 3), (70, 3), 1),
    "columns": ((300, 1001), (20, 70), 0),
    "long columns": ((100_001, 3), (1_501, 3), 0),
    "middle": ((5, 41, 7), (5, 41, 7), 1),
    "one element": ((4, 1), (4, 1), 1),
}


@pytest.mark.parametrize("name", SHAPES)
def test_an_operator_that_does_not_commute(xp, name):
    real, simulated, axis = SHAPES[name]
    a, b = odd_maps(xp.size(real, simulated))
    xs = xp.asarray(a), xp.asarray(b)
    running = lx.evaluate(*xp.scan(compose, xs, IDENTITY, axis))
    totals = lx.evaluate(*xp.reduce(compose, xs, IDENTITY, axis))
    for scanned, total, expected in zip(running, totals, composed(a, b, axis), strict=True):
        assert_array_equal(host(scanned), expected, strict=True)
        assert_array_equal(host(total), expected.take(-1, axis), strict=True)


@pytest.mark.parametrize("ordered", [False, True])
def test_reversed_and_exclusive(xp, ordered):
    a, b = odd_maps(xp.size(200_001, 333))
    xs, expected = (xp.asarray(a), xp.asarray(b)), composed(a[::-1], b[::-1], 0)[1]
    _, y = xp.scan(compose, xs, IDENTITY, reverse=True, exclusive=True, ordered=ordered)
    assert_array_equal(host(y)[::-1], np.r_[0, expected[:-1]])
    assert host(xp.reduce(compose, xs, IDENTITY, reverse=True, ordered=ordered)[1]) == expected[-1]


@pytest.mark.parametrize("order", "CF")
def test_several_axes_go_in_c_order_whatever_the_memory(xp, order):
    a, b = (x.copy(order) for x in odd_maps((6, 5, 37)))
    xs = xp.asarray(a), xp.asarray(b)
    expected = composed(*(x.swapaxes(0, 1).reshape(5, -1) for x in (a, b)), 1)[1]
    assert_array_equal(
        host(xp.scan(compose, xs, IDENTITY, (2, 0))[1]), expected.reshape(5, 6, 37).swapaxes(0, 1)
    )
    total = xp.reduce(compose, xs, IDENTITY, (2, 0), keepdims=True)[1]
    assert_array_equal(host(total), expected[None, :, -1:], strict=True)
    assert host(xp.reduce(compose, xs, IDENTITY)[1]) == composed(a.ravel(), b.ravel(), 0)[1][-1]


def test_one_operand_with_constants_a_dtype_and_a_destination(xp):
    a = np.random.default_rng(1).integers(0, 4, (3, 200), np.int8)
    out = xp.empty(a.shape, np.int32)
    capped = xp.scan(
        lambda x, y: lx.minimum(x + y, 250), xp.asarray(a), 0, 1, dtype=np.int32, out=out, commutes=True
    )
    assert capped is out
    assert_array_equal(host(out), np.minimum(a.cumsum(1), 250))
    assert host(xp.reduce(lx.bitwise_xor, xp.asarray(a), 0, commutes=True)) == np.bitwise_xor.reduce(a, None)
    assert host(xp.reduce(lx.add, xp.zeros((2, 0)), 0, axis=1)).tolist() == [0, 0]


def test_operands_of_different_dtypes_broadcast_together(xp):
    """Filling gaps with the last value that was present."""
    values = np.random.default_rng(2).random((3, 90)).astype(np.float16)
    present = np.arange(90) % 37 == 2
    filled, _ = xp.scan(
        lambda left, right: (lx.where(right[1], right[0], left[0]), left[1] | right[1]),
        (xp.asarray(values), xp.asarray(present)),
        (np.nan, False),
        axis=-1,
    )
    last = np.maximum.accumulate(np.arange(90) * present)
    assert_array_equal(host(filled)[:, 2:], values[:, last][:, 2:])


def test_ordered_gives_the_bits_of_a_loop(xp):
    a = np.random.default_rng(3).normal(size=300).astype(np.float32)
    assert_array_equal(host(xp.scan(lx.add, xp.asarray(a), 0, ordered=True)), np.cumsum(a))
    assert host(xp.reduce(lx.add, xp.asarray(a), 0, ordered=True)) == functools.reduce(np.add, a)


@pytest.mark.parametrize("axis", [(1, 2), (0, 1), (0, 1, 2), None])
def test_a_scan_over_joined_axes_fuses_with_the_map_after_it(xp, axis):
    a = np.arange(120).reshape(4, 5, 6)
    x = xp.asarray(a)
    y = xp.cumsum(x * x, axis).reshape(a.shape) - x
    assert len(lx.explain(y).kernels) == 1
    joined = {(1, 2): ((4, 30), 1), (0, 1): ((20, 6), 0)}.get(axis, (120, 0))
    assert_array_equal(host(y), (a * a).reshape(joined[0]).cumsum(joined[1]).reshape(a.shape) - a)


@pytest.mark.parametrize(
    ("error", "message", "combine", "xs", "identity"),
    [
        (TypeError, "use where", lambda a, b: a if a > b else b, [1.0, 2.0], 0),
        (TypeError, "wider dtype", lambda a, b: a / b, [1, 2], 1),
        (TypeError, "one value", lambda a, b: (a, b), [1, 2], 0),
        (TypeError, "tuple of 2", lambda a, b: a[0] + b[0], ([1], [2]), (0, 0)),
        (TypeError, "array of shape", lambda a, b: a + b + lx.ones(2), [1.0, 2.0], 0),
        (TypeError, "only elementwise", lambda a, b: a + b.sum(), [1.0, 2.0], 0),
        (TypeError, "must be a tuple", compose, ([1], [2]), 0),
        (ValueError, "not a value of int64", lx.maximum, [1, 2], -np.inf),
        (ValueError, "broadcast", compose, ([1, 2], [1, 2, 3]), IDENTITY),
    ],
)
def test_a_bad_operator_is_refused_on_the_spot(error, message, combine, xs, identity):
    with pytest.raises(error, match=message):
        lx.scan(combine, xs, identity)


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(np.float64, 1e-13), (np.float32, 1e-5), (np.complex128, 1e-13)]
)
def test_a_recurrence_is_an_iir_filter(xp, dtype, tolerance):
    b = np.random.default_rng(4).random(xp.size(300_001, 3_001)).astype(dtype)
    a = 0.96875 if b.dtype.kind == "f" else 0.5 + 0.75j
    y = xp.linear_recurrence(a, xp.asarray(b))
    assert y.dtype == dtype
    assert_allclose(host(y), scipy.signal.lfilter([1], [1, -a], b.astype(complex)), tolerance, tolerance)


def test_discounted_returns_stop_at_the_end_of_an_episode(xp):
    rng = np.random.default_rng(5)
    rewards, discounts = rng.random((200, 3)), 0.9 * (rng.random((200, 1)) > 0.05)
    expected = np.zeros((201, 3))
    for t in reversed(range(200)):
        expected[t] = discounts[t] * expected[t + 1] + rewards[t]
    operands = xp.asarray(discounts), xp.asarray(rewards)
    assert_allclose(host(xp.linear_recurrence(*operands, axis=0, reverse=True)), expected[:-1], rtol=1e-14)
    assert_array_equal(
        host(xp.linear_recurrence(*operands, axis=0, reverse=True, ordered=True)), expected[:-1]
    )


def test_a_recurrence_invents_no_nan_where_its_slopes_overflow(xp):
    b = np.zeros(xp.size(300_000, 5_000))
    b[-2] = 1
    assert_array_equal(host(xp.linear_recurrence(1e200, xp.asarray(b))), np.r_[b[:-1], 1e200])
    b[3] = np.inf
    assert np.isposinf(host(xp.linear_recurrence(1e-200, xp.asarray(b)))[3:]).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
@pytest.mark.parametrize("signs", [(-1, -1, 1, 1), (1, 1, -1, -1), (-1, -1, 0, 0)])
@pytest.mark.parametrize("spacing", [1, 5, 700, 20_000])
def test_a_recurrence_keeps_a_term_whose_slopes_alone_leave_the_range(xp, dtype, signs, spacing):
    power, spacing = np.finfo(dtype).maxexp * 2 // 3, min(spacing, xp.size(spacing, 1100))
    a, b = np.ones((2, max(8 * spacing + 3, 100)), dtype)
    a[4 * spacing : 8 * spacing : spacing] = 2.0 ** (power * np.array(signs))
    b[0], b[1:] = 3 * 2.0 ** (-signs[0] * power), 0
    expected = np.cumprod(np.r_[b[:1], a[1:]])
    assert np.isfinite(expected).all() and expected.all()
    assert_array_equal(host(xp.linear_recurrence(xp.asarray(a), xp.asarray(b))), expected)


def test_a_large_state_outlasts_the_underflow_of_its_decay(xp):
    b = np.zeros(xp.size(300_000, 5_000))
    b[0] = 2.0**1000
    a = np.where(np.arange(b.size) % (b.size // 1000) == 1, 0.25, 1)
    expected = np.cumprod(np.r_[b[0], a[1:]])
    assert_array_equal(host(xp.linear_recurrence(xp.asarray(a), xp.asarray(b))), expected)


def test_logcumsumexp_survives_any_scale(xp):
    a = np.random.default_rng(6).normal(size=(4, 150)) * [[1], [1000], [1], [1]] - [[0], [0], [2000], [0]]
    a[3, :5], a[3, 70], a[3, 100] = -np.inf, np.inf, np.nan
    assert_allclose(host(xp.logcumsumexp(xp.asarray(a), 1)), np.logaddexp.accumulate(a, 1), 1e-14, 1e-14)
    expected = [np.logaddexp(1, 2), 2, -np.inf]
    assert_allclose(host(xp.logcumsumexp(xp.arange(3), exclusive=True, reverse=True)), expected, 1e-15)


@pytest.mark.parametrize("rows", [1, 9])
@pytest.mark.parametrize("first", [0.0, -np.inf])
@pytest.mark.parametrize("special", [-np.inf, np.inf, np.nan, 3.0])
def test_logcumsumexp_takes_ties_infinities_and_tiny_terms(xp, rows, first, special):
    row = [first, first - 40, -700, 3, 3, *np.linspace(-5, 900, 70), special, special, -np.inf, 1]
    a = np.tile(row, (rows, 1))
    assert_allclose(host(xp.logcumsumexp(xp.asarray(a), 1)), np.logaddexp.accumulate(a, 1), 1e-15)
