"""A loop for each element, against the same loop under a mask in NumPy."""

import contextlib

import numpy as np
import pytest

import lazyexpr as lx
from tests.checks import DTYPES, assert_same, counting, noise, ramp, thread_count
from tests.numpy_loops import masked_loop


def collatz(loop, n):
    return loop(lambda n, _: n != 1, lambda n, k: (np.where(n % 2 == 0, n // 2, 3 * n + 1), k + 1), (n, 0))


def assert_all_same(actual, expected):
    for got, wanted in zip(lx.evaluate(*actual), expected, strict=True):
        assert_same(got, wanted)


@pytest.mark.parametrize("shape", [(), (1,), (37,), (5, 9)], ids=str)
def test_lanes_with_no_element_do_not_run(xp, shape):
    """They hold zeros, from which this loop would never stop."""
    n = ramp(*shape, dtype=np.int32) + 2
    assert_all_same(collatz(lx.while_loop, xp.asarray(n)), collatz(masked_loop, n))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_state_of_numbers_takes_the_shape_dtype_and_device_of_what_is_captured(xp, dtype):
    def escape(loop, x, y):
        return loop(
            lambda a, b, n: (a * a + b * b < 4) & (n < 12),
            lambda a, b, n: (a * a - b * b + x, 2 * a * b + y, n + 1),
            (0.0, 0.0, 0),
        )

    x, y = np.linspace(-2, 1, 11, dtype=dtype), np.linspace(-1, 1, 7, dtype=dtype)[:, None]
    zero = dtype(0)
    expected = escape(lambda cond, body, _: masked_loop(cond, body, (zero, zero, 0)), x, y)
    assert_all_same(escape(lx.while_loop, xp.asarray(x), xp.asarray(y)), expected)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_beside_a_narrow_counter(dtype):
    x, turns = (noise(45) * 3).astype(dtype), (np.arange(45) % 4).astype(np.int8)
    loop = (lambda _, n: n > 0), (lambda y, n: (y + x, n - 1))
    assert_all_same(lx.while_loop(*loop, (x, turns)), masked_loop(*loop, (x, turns)))


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_powers_of_two_divide_as_other_numbers_do(dtype):
    x = np.array([0, 1, -1, 7, -7, 8, -8, 2**63 - 1, -(2**63)] * 5).astype(dtype)
    for divisor in np.array([0, 1, 2, 3, -1, -2, 8, 2**62, -(2**63)]).astype(dtype):
        loop = (lambda a, b, n: n < 2), (lambda a, b, n, d=divisor: (a // d, b + a % d, n + 1))
        assert_all_same(lx.while_loop(*loop, (x, x, 0))[:2], masked_loop(*loop, (x, x, 0))[:2])


def test_the_state_widens_as_in_a_python_loop():
    n = np.arange(1, 20, dtype=np.int16)
    assert_same(lx.while_loop(lambda x: x > 1, lambda x: x / 2, n), n / 2.0 ** np.ceil(np.log2(n * 1.0)))
    _, total = lx.while_loop(lambda n, _: n > 0, lambda n, t: (n - 1, t + n), (n, 0))
    assert_same(total, n * (n + 1) // 2)


def test_updates_in_place_and_parts_of_complex_numbers():
    def body(z, n):
        z = z + c
        z += c
        n += 1
        return z, n

    c = noise(20) + 1j * noise(20, seed=1)
    loop = (lambda z, _: z.real + (z + c).imag < 9), body
    expected = masked_loop(loop[0], lambda z, n: body(z, n + 0), (c, 0))
    assert_all_same(lx.while_loop(*loop, (c, 0)), expected)


def test_maps_folds_and_all_components_share_one_loop(xp):
    n = ramp(6, 7, dtype=np.int64)
    last, steps = collatz(lx.while_loop, xp.asarray(n) + 1)
    total = (steps * 2 + last).sum(axis=1)
    del last, steps
    plan = lx.explain(total)
    assert len(plan.kernels) == 1 and not plan.temporary_bytes and plan.kernels[0].ir.count("while") == 1
    assert_same(total, (collatz(masked_loop, n + 1)[1] * 2 + 1).sum(axis=1))


def test_a_loop_that_is_read_many_times_runs_once():
    n = ramp(40, dtype=np.int64)
    steps, expected = collatz(lx.while_loop, n)[1], collatz(masked_loop, n)[1]
    differences = steps[1:] - steps[:-1]
    assert sum(kernel.ir.count("while") for kernel in lx.explain(differences).kernels) == 1
    assert_same(differences, np.diff(expected))


@pytest.mark.parametrize("finish", [lambda x: x, lambda x: x.max()])
def test_few_elements_are_shared_among_threads(finish):
    n = ramp(2000, dtype=np.int64)
    with thread_count(3), counting() as moved:
        assert_same(finish(collatz(lx.while_loop, n)[1]), finish(collatz(masked_loop, n)[1]))
    assert moved.threaded_launches == 1


def test_other_numbers_compile_nothing():
    def grown(limit, factor, x):
        return lx.while_loop(lambda y, _: y < limit, lambda y, n: (y * factor, n + 1.0), (x, 0.0))

    x, fused = noise(50), lx.fuse(grown)
    lx.evaluate(*grown(9.0, 1.5, x))
    fused(9.0, 1.5, x)
    with counting() as moved:
        for limit, factor in [(2.0, 2.0), (1.0, 3.0)]:
            loop = (lambda y, _: y < limit), (lambda y, n: (y * factor, n + 1.0))  # noqa: B023
            assert_all_same(grown(limit, factor, x), masked_loop(*loop, (x, 0.0)))
            assert_same(fused(limit, factor, x), masked_loop(*loop, (x, 0.0)))
    assert moved.compiles == moved.traces == 0


def test_no_elements(xp):
    _, steps = collatz(lx.while_loop, xp.zeros((0, 3), dtype=np.int64))
    assert_same(steps, np.zeros((0, 3), np.int64))
    assert_same(collatz(lx.while_loop, xp.zeros((0, 3), dtype=np.int64))[1].sum(axis=0), [0, 0, 0])


def test_it_has_no_gradient_but_may_stand_beside_one():
    def halved(x):
        return lx.while_loop(lambda y, _: y > 1, lambda y, n: (y / 2, n + 1), (x, 0))

    x = lx.asarray([3.0, 9.0])
    with pytest.raises(TypeError, match="cannot differentiate while_loop"):
        lx.grad(lambda x: halved(x)[0].sum())(x)
    assert_same(lx.grad(lambda x: (x * halved(x)[1]).sum())(x), [2.0, 4.0])


@pytest.mark.parametrize("fails", [False, True])
def test_a_value_that_outlives_the_tracing_does_not_hinder_writes(fails):
    """A traceback keeps such values alive too."""
    kept, c = [], lx.evaluate(lx.ones(100_000))[0]

    def body(x):
        kept.append((x + c).sum() if fails else x + c > 0)
        return kept[0] if fails else x - 1

    with pytest.raises(TypeError) if fails else contextlib.nullcontext():
        lx.while_loop(lambda x: x > 0, body, 3.0)
    c += 1
    assert_same(c, np.full(100_000, 2.0))
    with pytest.raises(TypeError, match="traced"):
        lx.evaluate(kept[0])


def nested(x):
    return lx.while_loop(lambda y: y > x, lambda y: y - 1, x)


@pytest.mark.parametrize(
    ("error", "message", "cond", "body", "state"),
    [
        (TypeError, "boolean mask", lambda x: x, lambda x: x - 1, [3, 4]),
        (TypeError, "only elementwise.*over axis 0", lambda x: (x > 0).any(), lambda x: x - 1, [3, 4]),
        (TypeError, "only elementwise.*view", lambda x: x > 0, lambda x: x[::-1], [3, 4]),
        (TypeError, "use where", lambda x: x > 0, lambda x: x - 1 if x > 2 else x, 3),
        (ValueError, "use where", lambda x: x > 0 and x < 9, lambda x: x - 1, [3, 4]),
        (TypeError, "tuple of 2", lambda x, y: x > y, lambda x, y: x - y, ([3, 4], 1)),
        (TypeError, "one array or number", lambda x: x > 0, lambda x: None, [3, 4]),
        (TypeError, "nested", lambda x: x > 0, nested, [3, 4]),
        (TypeError, "flat tuple", lambda x: x > 0, lambda x: x, ((1, 2),)),
        (ValueError, "from 1 to 32", lambda: False, lambda: (), ()),
        (ValueError, "broadcast", lambda x, y: x > y, lambda x, y: (x, y), ([1, 2], [1, 2, 3])),
    ],
)
def test_a_bad_loop_is_refused_on_the_spot(error, message, cond, body, state):
    with pytest.raises(error, match=message):
        lx.while_loop(cond, body, state)
