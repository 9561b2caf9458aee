"""Gradients against central differences of the same function in NumPy, and against closed forms."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view

import lazyexpr as lx
from lazyexpr.compiler.operators import OPERATORS
from lazyexpr.dtypes import F64
from tests.differences import check, differences, sample
from tests.support import host


def takes_and_gives_floats(operator):
    try:
        return operator.types((F64,) * operator.arity)[-1] == F64 and "philox" not in operator.name
    except TypeError:
        return False


FLOATING = [name for name, operator in OPERATORS.items() if takes_and_gives_floats(operator)]
POSITIVE = {"sqrt", "log", "log2", "log10", "ndtri", "logit", "xlogy", "xlog1py", "float_power"}


@pytest.mark.parametrize("arity", [1, 2, 3])
def test_every_floating_operator(xp, arity):
    names = [name for name in FLOATING if OPERATORS[name].arity == arity and name not in ("cast", "where")]
    points, gradients = {}, {}
    for name in names:
        low, high = {"acosh": (1.1, 3), "pow": (0.2, 3)}.get(name, (-0.9, 0.9) if arity == 1 else (-3, 3))
        low = 0.1 if name in POSITIVE else low
        points[name] = np.random.default_rng(1).uniform(low, high, (arity, 9))
        _, pullback = lx.vjp(getattr(lx, name), *map(xp.asarray, points[name]))
        gradients[name] = pullback(xp.asarray(np.full(9, 2.0)))
    lx.evaluate(*(each for name in names for each in gradients[name]))
    for name in names:
        for got, step in zip(gradients[name], np.eye(arity)[:, :, None] * 1e-6, strict=True):
            above, below = (OPERATORS[name].reference(*points[name] + side) for side in (step, -step))
            np.testing.assert_allclose(host(got), (above - below) / 1e-6, 1e-6, 1e-8, err_msg=name)


X, ROW, CUBE = sample(4, 5), sample(5, seed=1), sample(2, 3, 4)
INDICES = np.array([3, 0, 3, -1])

CASES = {
    "broadcast": (lambda m, a, b, c: m.sin(a * b) / (2 + c), X, ROW, sample(4, 1)),
    "scalar": (lambda m, a, b: a * m.exp(b) + b**3, X, sample()),
    "where": (lambda m, a, b: m.where(a > b, a * a, -b), X, ROW),
    "sum and mean": (lambda m, a: a.sum((0, 2))[:, None] * a.mean(0), CUBE),
    "max and min": (lambda m, a: a.max(1, keepdims=True) * a.min(), X),
    "std": (lambda m, a: a.std(0, ddof=1), X),
    "prod with zeros": (lambda m, a: a.prod(1), np.array([[2.0, 3, 4], [2, 0, 4], [0, 3, 0]])),
    "prod of two axes": (lambda m, a: a.prod((0, 2)), CUBE),
    "cumprod with zeros": (lambda m, a: a.cumprod(1), np.array([[2.0, 3, 4, 5], [2, 0, 4, 1], [0, 3, 0, 2]])),
    "cumsum": (lambda m, a: m.cumsum(a * a, 0), X),
    "include_initial": (lambda m, a: m.cumulative_prod(a, axis=1, include_initial=True), X),
    "slices": (lambda m, a: a[1:, ::2] * a[-2::-1, 1:4], X),
    "view of a pending result": (lambda m, a: m.exp(a).T[::-2, 1], X),
    "reshape": (lambda m, a: a.transpose(1, 0, 2).reshape(6, 4)[1:5] * a.ravel()[3:19].reshape(4, 4), CUBE),
    "elements": (lambda m, a: a[1, 2] * a[3, 4] + sum(row[0] for row in a), X),
    "gather": (lambda m, a: a[INDICES] * a[INDICES, INDICES][:, None], X),
    "take_along_axis": (lambda m, a: m.take_along_axis(a, np.array([[0, 0], [1, 4], [2, 2], [3, 0]]), 1), X),
    "pad": (lambda m, a: m.pad(a, ((1, 2), (0, 1)), "reflect") * m.pad(a, ((2, 1), (1, 0))), X),
    "join": (lambda m, a, b: m.diff(m.concatenate([a, m.stack([b, -b])]), axis=0), X, ROW),
    "rearrange": (lambda m, a: m.tile(m.roll(m.tril(a), 2, 1), (2, 1)) * m.repeat(a, 2, 0), X),
    "matmul": (lambda m, a, b: a @ b, CUBE, X),
    "batched matmul": (lambda m, a, b: a @ b, sample(2, 1, 3, 4), sample(3, 4, 2)),
    "vector products": (lambda m, a, b, c: m.outer(a @ b, c @ a) * (b @ b), X, ROW, sample(4)),
    "vector with a batch": (lambda m, a, b, c: (a @ b)[:, :1] * (c @ a), CUBE, sample(4), sample(3)),
    "empty": (lambda m, a: a[:0].sum() + a[:, :0] @ a.T[:0], X),
}


@pytest.mark.parametrize("name", CASES)
def test_against_differences(xp, name):
    function, *points = CASES[name]
    check(xp, lambda *xs: function(xp, *xs), lambda *xs: function(np, *xs), *points)


@pytest.mark.parametrize("name", ["cumsum", "cumprod", "cummax", "cummin", "logcumsumexp"])
@pytest.mark.parametrize(("exclusive", "reverse"), [(False, False), (True, True)])
def test_scans(xp, name, exclusive, reverse):
    ufunc = {"cumsum": np.add, "cumprod": np.multiply, "cummax": np.maximum, "cummin": np.minimum}
    kept = slice(-1 if exclusive else None)  # without the identity, which may be infinite

    def reference(x):
        y = ufunc.get(name, np.logaddexp).accumulate(x[::-1] if reverse else x)
        return y[::-1][1:] if reverse else y

    check(xp, lambda x: getattr(lx, name)(x, 0, exclusive=exclusive, reverse=reverse)[kept], reference, X)


def test_linear_recurrence(xp):
    def reference(a, b):
        y = 0
        return np.stack([y := a[k] * y + b[:, k] for k in range(5)], 1)

    check(xp, lx.linear_recurrence, reference, ROW, X)


def test_users_reduction(xp):
    def union(a, b):
        return a + b - a * b

    check(xp, lambda x: lx.reduce(union, x, 0, (0, 2)), lambda x: 1 - (1 - x).prod((0, 2)), CUBE)


def random_view(generator, x):
    for _ in range(generator.integers(1, 5)):
        shape, axis = x.shape, int(generator.integers(x.ndim))
        choice = generator.integers(5)
        if choice == 0:
            step, start = int(generator.choice([-3, -1, 1, 2, 3])), int(generator.integers(shape[axis]))
            x = x[(*[slice(None)] * axis, slice(start, None, step))]
        elif choice == 1:
            x = x.swapaxes(axis, -1)
        elif choice == 2:
            x = x.reshape(generator.choice([n for n in range(1, 7) if x.size % n == 0]), -1)
        elif choice == 3:
            x = (lx if isinstance(x, lx.Tensor) else np).broadcast_to(x, (2, *shape))
        else:
            windows = lx.sliding_window_view if isinstance(x, lx.Tensor) else sliding_window_view
            x = windows(x, int(generator.integers(shape[axis])) + 1, axis)
    return x


def test_any_chain_of_views(xp):
    positions = np.arange(120).reshape(3, 4, 10)
    for seed in range(xp.size(60, 6)):
        shown = random_view(np.random.default_rng(seed), positions)
        weights = np.random.default_rng(seed).integers(1, 100, shown.shape).astype(float)
        x = xp.asarray(np.zeros(positions.shape, order="CF"[seed % 2]))
        _, pullback = lx.vjp(lambda t, seed=seed: random_view(np.random.default_rng(seed), t), x)
        want = np.bincount(shown.ravel(), weights.ravel(), 120).reshape(positions.shape)
        np.testing.assert_array_equal(host(pullback(xp.asarray(weights))[0]), want, f"seed {seed}")


def test_long_windows_whose_strides_do_not_divide(xp):
    shown = as_strided(np.arange(60), (9, 11), (24, 16))
    got = lx.grad(lambda x: lx.sliding_window_view(x, 21)[:25:3, ::2].sum())(xp.zeros(60))
    np.testing.assert_array_equal(host(got), np.bincount(shown.ravel(), minlength=60))


def test_the_backward_pass_of_a_stencil_is_one_kernel():
    gradient = lx.grad(lambda u: lx.sin(u[2:, 1:-1] - u[1:-1, :-2].T).sum())(lx.ones((64, 64)))
    assert len(lx.explain(gradient).kernels) <= 2  # the cosine may be stored, as it is read twice
    gradient = lx.grad(lambda u: (u[1:] * u[:-1]).sum())(lx.ones((64, 64)))
    assert len(lx.explain(gradient).kernels) == 1


def test_ties(xp):
    x = xp.asarray([1.0, 3, 3, 0])
    for function, want in [
        (lambda t: t.max(), [0, 0.5, 0.5, 0]),
        (lambda t: lx.maximum(t, 1).sum(), [0.5, 1, 1, 0]),
        (lambda t: lx.clip(t, 0, 3).sum(), [1, 0.5, 0.5, 0.5]),
        (lambda t: lx.cummax(t).sum(), [1, 3, 0, 0]),
        (lambda t: abs(t).sum(), [1, 1, 1, 0]),
        (lambda t: (t**0 + t**2).sum(), [2, 6, 6, 0]),
    ]:
        np.testing.assert_array_equal(host(lx.grad(function)(x)), want)


SECOND_ORDER = {
    "maps": lambda m, x: (m.tanh(x) * x[::-1] ** 3).sum(),
    "cumprod": lambda m, x: (m.cumprod(x) ** 2).sum() + x.prod(),
    "gather and matmul": lambda m, x: m.sin(m.outer(x, x) @ x[np.array([0, 0, 3, 1, 2])]).max(),
}


@pytest.mark.parametrize("name", SECOND_ORDER)
def test_grad_of_grad(xp, name):
    function, point, direction = SECOND_ORDER[name], np.array([0.5, -1.2, 0.0, 0.8, 0.3]), sample(5)
    got = lx.grad(lambda x: (lx.grad(lambda t: function(lx, t))(x) * xp.asarray(direction)).sum())

    def slope(x):
        return (function(np, x + 1e-4 * direction) - function(np, x - 1e-4 * direction)) / 2e-4

    np.testing.assert_allclose(host(got(xp.asarray(point))), differences(slope, [point], 1e-4)[0], 1e-5, 1e-6)


def test_nested_gradients_keep_their_variables_apart():
    assert float(lx.grad(lambda x: x * lx.grad(lambda y: x + y)(x))(3.0)) == 1
    assert float(lx.grad(lx.grad(lx.grad(lambda x: x**4)))(2.0)) == 48


def test_arguments_and_results_may_be_nested(xp):
    x = xp.asarray(ROW.astype(np.float32))
    value, (first, rest) = lx.value_and_grad(lambda a, k, p: (a * p["b"][0] * x).sum() * k, (0, 2))(
        x, 2, {"b": [x, x]}
    )
    assert first.dtype == np.float32 and first.device == xp.device
    np.testing.assert_allclose(float(value), 2 * (ROW**3).sum(), 1e-5)
    np.testing.assert_allclose([host(first), *map(host, rest["b"])], [2 * ROW**2, 2 * ROW**2, 0 * ROW], 1e-6)
    _, pullback = lx.vjp(lambda t: (t * 2, {"total": t.sum()}), x)
    np.testing.assert_array_equal(host(pullback((xp.ones(5), {"total": 10}))[0]), np.full(5, 12))


def test_a_gradient_returns_to_the_device_of_its_source(xp):
    gradient = lx.grad(lambda x: (x.to_device(xp.device) ** 2).to_device("cpu")[1:].sum())(lx.asarray(ROW))
    assert gradient.device == "cpu"
    np.testing.assert_array_equal(host(gradient), 2 * ROW * (np.arange(5) > 0))


def test_stop_gradient(xp):
    np.testing.assert_array_equal(host(lx.grad(lambda x: (x * lx.stop_gradient(x)).sum())(xp.asarray(X))), X)


@pytest.mark.parametrize(
    ("fold", "wanted"),
    [
        (lambda x: lx.scan(lambda a, b: lx.stop_gradient(a) * b, x, 1.0), [1.0, 2.0, 6.0]),
        (lambda x: lx.scan(lambda a, b: a * lx.stop_gradient(b), x, 1.0), [0.0, 0.0, 0.0]),
        (lambda x: lx.scan(lambda a, b: lx.stop_gradient(a + b), x, 0.0), [0.0, 0.0, 0.0]),
        (lambda x: lx.reduce(lambda a, b: lx.stop_gradient(a) * b, x, 1.0), [0.0, 0.0, 6.0]),
        (lambda x: lx.recurrence(lambda a, b: lx.stop_gradient(a) * b, 1.0, x), [1.0, 2.0, 6.0]),
    ],
)
def test_stop_gradient_inside_a_callback(xp, fold, wanted):
    x = xp.asarray([2.0, 3.0, 4.0])
    np.testing.assert_array_equal(host(lx.grad(lambda x: fold(x).sum())(x)), wanted)
    second = lx.grad(lambda x: (lx.grad(lambda y: fold(y).sum())(x) * x).sum())(x)
    np.testing.assert_array_equal(host(second), wanted)


def test_numpy_may_supply_indices():
    np.testing.assert_array_equal(lx.grad(lambda x: x[np.argsort(x)][0])(ROW), ROW.min() == ROW)


def coupled(left, right):
    return left[0] + right[0], left[1] + right[1] + left[0] * right[0]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: abs(x * 1j).sum(), "abs of complex"),
        (lambda x: (x * 1j).sum().imag, "imag of complex"),
        (lambda x: (x * 1j).real.sum(), "view of complex"),
        (lambda x: lx.asarray([x[0], x[1]]).sum() + x[0], "list of tensors"),
        (lambda x: np.heaviside(x, 0.5).sum(), "numpy.heaviside"),
        (lambda x: lx.asarray(np.asarray(x) * 2).sum(), "given to another library"),
        (lambda x: lx.add(x, 1, out=np.zeros(x.shape)).sum(), "an ndarray shares"),
        (lambda x: lx.scan(coupled, (x, x), (0, 0))[1].sum(), "coupled"),
        (lambda x: lx.reduce(lambda a, b: a + b + x[0] * a * b, x, 0), "combine captures"),
        (lambda x: lx.scan(lambda a, b: lx.minimum(a + b, x[0] * 2), ROW, 0).sum(), "combine captures"),
        (lambda x: float(lx.stop_gradient(x).sum()), "must return tensors"),
        (lambda x: x * 2, "scalar result"),
        (lambda x: x.argmax(), "result must be real floating"),
    ],
)
@pytest.mark.filterwarnings("ignore:a tensor that is being differentiated")
def test_what_has_no_derivative_raises(function, message):
    with pytest.raises(TypeError, match=message):
        lx.grad(function)(lx.asarray(ROW))


def test_combine_may_capture_a_value_that_is_made_a_constant():
    def total(x):
        rate = lx.stop_gradient(x[0])
        lx.evaluate(rate)
        return lx.reduce(lambda a, b: a + b + rate * a * b, x, 0)

    assert lx.grad(total)(lx.asarray([0.5, 2.0])).tolist() == [2, 1.25]


def test_bad_arguments():
    with pytest.raises(TypeError, match="argument must be real floating"):
        lx.grad(lambda x: x * 1.0)(3)
    with pytest.raises(ValueError, match="argnums"):
        lx.grad(lambda x: x, 1)(3.0)
    with pytest.raises(ValueError, match="cotangent of shape"):
        lx.vjp(lx.sin, ROW)[1](X)
