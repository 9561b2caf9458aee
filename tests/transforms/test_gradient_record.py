"""The record that gradients keep: it survives evaluation, and writes to anything that it has read."""

import functools
import io
import math
import pickle
import threading
import warnings
import weakref
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import optimize, special

import lazyexpr as lx
from tests.checks import counting
from tests.differences import check, sample
from tests.support import host

X = sample(3, 4)
LOOKS = {
    "print": str,
    "evaluate": lx.evaluate,
    "branch": lambda t: bool(t.sum() > 0),
    "log": lambda t: host(lx.stop_gradient(t)),
}


@pytest.mark.parametrize("look", LOOKS)
def test_evaluation_in_mid_function(xp, look):
    def function(m, see, x):
        see(x)
        y = m.exp(x)
        early = y[1:]
        see(y)
        total = (early * y[:2, ::-1]).sum(1)
        see(total)
        return total * y[0, 1] + x[2, 2]

    check(xp, lambda x: function(lx, LOOKS[look], x), lambda x: function(np, id, x), X)


def test_a_loop_that_passes_the_growth_budget(xp):
    steps = xp.size(3000, 60)

    def function(x):
        for _ in range(steps):
            x = x * 1.001 + 0.5
        return x.sum()

    np.testing.assert_allclose(host(lx.grad(function)(xp.asarray(X))), np.full(X.shape, 1.001**steps), 1e-11)


def accumulates(m, x):
    total = m.zeros(4)
    for row in x:
        total += row * total + m.sin(row)
    return total


def fills_rows(m, x):
    out = m.ones((4, 4))
    for k in range(3):
        out[k + 1] = out[k] * x[k]
    return out


def shifts_over_itself(m, x):
    y = m.exp(x)
    before = y * y
    y[:, 1:] *= y[:, :-1]
    y[0, 0] = 5
    return y + before


def writes_to_its_argument(m, x):
    view = x.T
    x *= x
    view[::2] = m.cos(view[1::2])
    return x


def reuses_a_buffer(m, x):
    buffer, total = m.zeros((3, 4)), 0
    for k in range(3):
        buffer[...] = k + 1
        total = total + m.sin(x * (buffer + 1))
    buffer[...] = np.nan
    return total


def keeps_a_right_hand_side(m, x):
    buffer = m.ones((3, 4))
    y = m.sin(buffer * x)
    buffer[...] = y
    buffer *= x
    return y * buffer


def forgets(m, x):
    y = x * 2
    z = y + x
    y[...] = 1
    y[...] = 3
    return y * z


def scatters(m, x):
    y = x * x
    y[np.array([2, 0, 2])] = m.sin(x)
    (np.add.at if m is np else lx.add_at)(y, (np.array([1, 1]), np.array([3, 3])), x[0, :2])
    y[x > 0.5] = 0
    return y * x


WRITERS = [accumulates, fills_rows, shifts_over_itself, writes_to_its_argument, reuses_a_buffer]


@pytest.mark.parametrize("function", [*WRITERS, keeps_a_right_hand_side, forgets, scatters])
def test_writes_are_differentiated(xp, function):
    check(xp, lambda x: function(xp, x), lambda x: function(np, x), X)


@pytest.mark.parametrize("function", [shifts_over_itself, reuses_a_buffer, keeps_a_right_hand_side])
def test_writes_under_two_gradients(function):
    def first(x):
        return lx.grad(lambda t: function(lx, t).sum())(x)

    check(lx, first, lambda x: host(first(lx.asarray(x))), X)


def test_a_pullback_uses_the_values_of_its_call(xp):
    x, weights = xp.asarray(X.copy()), xp.asarray(X + 2)
    value, pullback = lx.vjp(lambda t: lx.exp(t * weights), x)
    lx.evaluate(value)
    for tensor in (x, weights, value):
        tensor[...] = 0
    for scale in (1, 2):
        (got,) = pullback(xp.full(X.shape, scale))
        np.testing.assert_allclose(host(got), scale * (X + 2) * np.exp(X * (X + 2)), 1e-14)


def test_a_constant_that_is_handed_to_numpy_and_changed():
    def function(x):
        scale = lx.full(X.shape, 2.0)
        y = x * (scale + 1)
        np.asarray(scale)[...] = 100
        return y.sum()

    np.testing.assert_array_equal(lx.grad(function)(X), np.full(X.shape, 3))


def test_the_callers_argument_is_not_written(xp):
    x = xp.asarray(X.copy())
    lx.grad(lambda t: writes_to_its_argument(lx, t).sum())(x)
    np.testing.assert_array_equal(host(x), X)


def test_with_fuse_inside_and_outside(xp):
    inner = lx.fuse(lambda t: lx.sin(t) * t)
    outer = lx.fuse(lx.grad(lambda t, k: (lx.sin(t) * t).sum() * k))
    for k in (1.0, 2.0, 3.0):
        x, want = xp.asarray(X * k), np.cos(X * k) * X * k + np.sin(X * k)
        inner(x)
        np.testing.assert_allclose(host(lx.grad(lambda t: inner(t).sum())(x)), want, 1e-13)
        np.testing.assert_allclose(host(outer(x, k)), want * k, 1e-13)


def test_gradients_on_several_threads():
    def gradient(k):
        return host(lx.grad(lambda t: fills_rows(lx, t * k).sum())(X))

    with ThreadPoolExecutor(3) as threads:
        np.testing.assert_array_equal(list(threads.map(gradient, range(12))), list(map(gradient, range(12))))


def test_nothing_is_kept_once_the_gradient_is_gone():
    storages = []

    def function(x):
        (y,) = lx.evaluate(lx.exp(x))
        storages.append(weakref.ref(y._node.storage))
        return (y * y).sum()

    gradient = lx.grad(function)(lx.asarray(X))
    assert storages[0]() is not None
    lx.evaluate(gradient)
    assert storages[0]() is None


def pickled(t):
    return pickle.loads(pickle.dumps(t))


def saved(t):
    lx.save(file := io.BytesIO(), t)
    return lx.load(io.BytesIO(file.getvalue()))


def through_a_buffer(t):
    buffer = np.zeros(())
    lx.asarray(buffer)[...] = t
    return lx.asarray(buffer)


def on_another_thread(t):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(float, t).result()


EXPORTS = [float, complex, math.exp, np.float32, np.asarray, np.array, np.from_dlpack, bytes, pickled, saved]
EXPORTS += [lx.Tensor.item, lx.Tensor.tolist, special.logsumexp, special.gamma, lambda t: t.data]
EXPORTS += [through_a_buffer, on_another_thread, lambda t: np.zeros(1).__setitem__(0, t)]


@pytest.mark.parametrize("export", EXPORTS)
def test_a_value_cannot_leave_the_gradient(export):
    def function(t):
        export(t * 2)
        return t

    with pytest.raises((TypeError, ValueError)) as caught:
        lx.grad(function)(1.0)
    assert "stop_gradient" in str(caught.value.__cause__ or caught.value)


def test_work_on_another_thread_is_differentiated():
    inner = lx.fuse(lambda t: t * t)
    inner(lx.ones(3)), inner(lx.ones(3))

    def function(t):
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(lambda: inner(lx.evaluate(t * 2)[0])[1] + lx.evaluate(t)[0][0]).result()

    assert lx.grad(function)(lx.ones(3)).tolist() == [1, 8, 0]


def test_a_gradient_changes_nothing_for_another_thread():
    inside, done, fused = threading.Event(), threading.Event(), lx.fuse(lambda z: z * 2)

    def waits(t):
        inside.set()
        done.wait(60)
        return t.sum()

    def work():
        with counting() as moved:
            mask, z = lx.arange(1000) % 2 == 0, lx.ones(1000)
            z[mask] = z[mask] * 2
            z[0] = z[1] * 2
            total, doubled = float(fused(z).sum()), fused(np.ones(2))
        return total, type(doubled), moved.launches, moved.traces, moved.reasons

    work()
    alone = work()
    with ThreadPoolExecutor(1) as thread:
        gradient = thread.submit(lx.grad(waits), lx.ones(3))
        inside.wait(60)
        try:
            assert work() == alone
        finally:
            done.set()
    assert gradient.result().tolist() == [1, 1, 1]


def test_ndarrays_get_ndarrays():
    value, gradient = lx.value_and_grad(lambda p: (p["w"] * p["b"]).sum())({"w": X, "b": np.float32(2)})
    assert [type(x) for x in (value, gradient["w"], gradient["b"])] == [np.float64, np.ndarray, np.float32]
    value, pullback = lx.vjp(lx.exp, X)
    value[...] = 0
    assert type(value) is np.ndarray and np.allclose(pullback(np.ones(X.shape))[0], np.exp(X))
    assert type(lx.grad(lambda a, b: (a * b).sum(), (0, 1))(X, lx.asarray(X))[0]) is lx.Tensor
    assert np.allclose(lx.grad(lambda x: lx.grad(lambda t: (t**3).sum())(x).sum())(X), 6 * X)


@pytest.mark.parametrize("method", ["L-BFGS-B", "SLSQP", "TNC", "CG"])
def test_scipy_minimises_with_a_gradient(method):
    both = lx.value_and_grad(lambda w: ((w - lx.asarray([1.0, 2.0])) ** 2).sum())
    assert np.allclose(optimize.minimize(both, np.zeros(2), jac=True, method=method).x, [1, 2], atol=1e-5)


NORMS = [np.linalg.norm, lx.std, np.nanstd, lx.linalg.matrix_norm, lambda t: np.linalg.norm(t, axis=1).sum()]
NORMS += [functools.partial(lx.linalg.vector_norm, ord=p) for p in (0.5, 1, 2, 3, math.inf)]


@pytest.mark.parametrize("norm", NORMS)
def test_a_norm_at_zero_takes_the_subgradient_zero(xp, norm):
    assert not host(lx.grad(norm)(xp.zeros((2, 3)))).any()
    check(xp, norm, lambda x: host(norm(lx.asarray(x))), X)


def test_constants_comparisons_and_text_may_leave():
    def function(t):
        assert f"{t:.1f} {t}" == "3.0 3.0" and t > 2
        return t * float(lx.stop_gradient(t)) * float(lx.ones(2).sum())

    with warnings.catch_warnings(action="error"):
        assert lx.grad(function)(3.0) == 6


def test_a_cotangent_is_matched_to_the_result_by_key():
    _, pullback = lx.vjp(lambda p: {"a": p["x"] * 2, "b": p["x"] * 3}, OrderedDict(x=lx.ones(2)))
    (gradient,) = pullback({"b": [1, 0], "a": [0, 1]})
    assert type(gradient) is OrderedDict and gradient["x"].tolist() == [3, 2]
    with pytest.raises(ValueError, match="structure"):
        pullback({"a": [0, 1], "c": [1, 0]})
