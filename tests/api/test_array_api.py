"""The Array API namespace, against NumPy. The standard's own suite is run apart: see docs/array-api.md."""

import math

import ml_dtypes
import numpy as np
import pytest

import lazyexpr as lx
from tests.support import host

RANDOM = np.random.default_rng(0)
REAL = RANDOM.normal(size=(2, 3, 4))
COMPLEX = REAL + 1j * RANDOM.normal(size=REAL.shape)
INTEGERS = RANDOM.integers(-3, 4, REAL.shape).astype(np.int8)
SQUARE = REAL @ REAL.mT + np.eye(3)

# Each takes the namespace and an array of shape (2, 3, 4).
LAZY = {
    "vecdot": lambda xp, x: xp.vecdot(x, x[1, :, :1], axis=-2),
    "trace": lambda xp, x: xp.linalg.trace(x, offset=1),
    "diagonal": lambda xp, x: xp.linalg.diagonal(x + x, offset=-1),
    "no diagonal": lambda xp, x: xp.linalg.diagonal(x, offset=5),
    "cross": lambda xp, x: xp.linalg.cross(x, x[0, :, 1:2], axis=-2),
    "outer": lambda xp, x: xp.linalg.outer(x[0, 0], x[1, :, 0]),
    "tensordot": lambda xp, x: xp.tensordot(x, x, axes=([2, 0], [-1, 0])),
    "tensordot of the last": lambda xp, x: xp.tensordot(x, x[0]),
    "tensordot of none": lambda xp, x: xp.tensordot(x[0], x[1, 1], axes=0),
    "meshgrid": lambda xp, x: xp.meshgrid(x[0, 0], x[0, :, 0], x[:, 0, 0]),
    "unstack": lambda xp, x: xp.unstack(x + x, axis=1),
    "fftshift": lambda xp, x: xp.fft.fftshift(x),
    "ifftshift": lambda xp, x: xp.fft.ifftshift(x, axes=1),
    "vector_norm": lambda xp, x: xp.linalg.vector_norm(x, axis=(0, 2), keepdims=True),
    "matrix_norm": lambda xp, x: xp.linalg.matrix_norm(x),
}
IN_NUMPY = {
    "sort": lambda xp, x: xp.sort(x, axis=0),
    "argsort": lambda xp, x: xp.argsort(x, stable=True),
    "unique_all": lambda xp, x: xp.unique_all(x),
    "svd": lambda xp, x: xp.linalg.svd(x, full_matrices=False),
    "cholesky": lambda xp, x: xp.linalg.cholesky(x, upper=True),
    "slogdet": lambda xp, x: xp.linalg.slogdet(x[0]),
    "solve": lambda xp, x: xp.linalg.solve(x, x[0, 0]),
    "nuclear norm": lambda xp, x: xp.linalg.matrix_norm(x, ord="nuc"),
    "rfft": lambda xp, x: xp.fft.rfft(x, n=8, norm="ortho"),
}


def assert_matches(result, expected):
    if isinstance(expected, tuple):
        assert type(result) is type(expected)
        for pair in zip(result, expected, strict=True):
            assert_matches(*pair)
    else:
        assert isinstance(result, lx.Tensor)
        tolerance = 16 * np.finfo(expected.dtype).eps if expected.dtype.kind in "fc" else 0
        np.testing.assert_allclose(host(result), expected, tolerance, tolerance, strict=True)


def test_a_tensors_namespace_is_the_package():
    x = lx.zeros(2)
    assert x.__array_namespace__() is x.__array_namespace__(api_version=lx.__array_api_version__) is lx
    with pytest.raises(ValueError, match="1999"):
        x.__array_namespace__(api_version="1999.12")
    assert not hasattr(lx, "polyfit")


def test_inspection(xp):
    info = lx.__array_namespace_info__()
    assert info.default_device() == lx.zeros(1).device
    assert xp.device in info.devices()
    defaults = info.default_dtypes(device=xp.device)
    assert defaults["real floating"] == xp.zeros(1).dtype
    assert defaults["indexing"] == lx.argmax(xp.zeros(1)).dtype
    assert set(info.dtypes(kind="complex floating")) == {"complex64", "complex128"}
    assert lx.zeros((1,) * info.capabilities()["max dimensions"]).item() == 0
    with pytest.raises(ValueError, match="unknown device"):
        info.dtypes(device="abacus")


def test_questions_about_dtypes_compute_nothing():
    x = lx.arange(3).astype(lx.float32)
    assert lx.result_type(x, 1.0) == lx.float32
    assert lx.result_type(x, lx.int32) == lx.float64
    assert lx.can_cast(x, lx.complex64)
    assert not lx.can_cast(x, lx.int64)
    assert lx.isdtype(x.dtype, ("bool", "real floating"))
    assert lx.iinfo(x.astype(lx.int8)).min == -128
    assert lx.finfo(x) == lx.finfo(lx.complex64)
    assert lx.finfo(x).eps == 2**-23
    assert lx.finfo(ml_dtypes.bfloat16).eps == 2**-7
    assert (x * lx.finfo(lx.float64).eps).dtype == lx.float32
    assert x.kind == "mapper"


def test_dlpack_shares_memory_and_earlier_expressions_keep_their_values():
    x = lx.arange(6).reshape(2, 3).T
    doubled = x * 2
    np.from_dlpack(x)[0, 1] = 30
    lx.from_dlpack(x)[0, 0] = 10
    lx.from_dlpack(x, copy=True)[1, 1] = -1
    assert x.tolist() == [[10, 30], [1, 4], [2, 5]]
    assert doubled.tolist() == [[0, 6], [2, 8], [4, 10]]


@pytest.mark.parametrize("values", [REAL, COMPLEX, INTEGERS], ids=["real", "complex", "int8"])
@pytest.mark.parametrize("name", LAZY)
def test_compositions_are_lazy(name, values):
    before = lx.stats()
    result = LAZY[name](lx, lx.asarray(values))
    assert lx.stats().launches == before.launches
    assert_matches(result, LAZY[name](np, values))
    assert lx.stats().fallbacks == before.fallbacks


@pytest.mark.parametrize("name", ["vecdot", "trace", "cross", "vector_norm"])
def test_compositions_run_on_every_device(xp, name):
    assert_matches(LAZY[name](lx, xp.asarray(REAL)), LAZY[name](np, REAL))


@pytest.mark.parametrize("name", IN_NUMPY)
def test_the_rest_is_one_counted_fallback(name):
    before = lx.stats().fallbacks
    result = IN_NUMPY[name](lx, lx.asarray(SQUARE / 2) * 2)
    assert lx.stats().fallbacks == before + 1
    assert_matches(result, IN_NUMPY[name](np, SQUARE))


@pytest.mark.parametrize("order", [0, 1, 2, 3, -1, 0.5, math.inf, -math.inf])
def test_vector_norms(order):
    for values in (REAL.astype(np.float32), INTEGERS, np.float64([[np.nan, 1], [0, np.inf]]), np.array(-2.0)):
        axis = -1 if values.ndim else None
        expected = np.linalg.vector_norm(values, axis=axis, ord=order)
        assert_matches(lx.linalg.vector_norm(lx.asarray(values), axis=axis, ord=order), expected)


@pytest.mark.parametrize("order", [1, -1, 2, math.inf, -math.inf])
def test_matrix_norms(order):
    expected = np.linalg.matrix_norm(COMPLEX, ord=order, keepdims=True)
    assert_matches(lx.linalg.matrix_norm(lx.asarray(COMPLEX), ord=order, keepdims=True), expected)


@pytest.mark.parametrize("order", [0, 1, 2, math.inf])
def test_the_norm_of_nothing_is_zero(order):
    assert lx.linalg.vector_norm(lx.zeros((2, 0)), axis=1, ord=order).tolist() == [0, 0]


def test_descending_order_is_stable():
    x = lx.asarray([[0.0, 2.0, -0.0, np.nan, 2.0]])
    assert lx.argsort(x, descending=True).tolist() == [[3, 1, 4, 0, 2]]
    assert lx.argsort(x.T, axis=None, descending=True).tolist() == [3, 1, 4, 0, 2]
    assert str(lx.sort(x, descending=True).tolist()) == "[[nan, 2.0, 2.0, 0.0, -0.0]]"


@pytest.mark.parametrize("dtype", ["?", "i2", "i4", "u8", "f2", "f4", "f8", "c8"])
@pytest.mark.parametrize("odd", [(0.0, 0.0), (0.0, -0.0), (math.nan, -math.nan)], ids=str)
def test_a_stable_sort_keeps_the_order_of_equal_elements_that_look_different(dtype, odd):
    a = np.random.default_rng(0).integers(1, 99, (2, 500)).astype(dtype)
    if a.dtype.kind in "fc":
        a[:, ::7], a[:, 3::7] = odd
    for sort in (lx.sort, lx.fuse(lambda x: lx.sort(x))):
        assert host(sort(lx.asarray(a))).tobytes() == np.sort(a, stable=True).tobytes()


def test_unique_values_are_sorted_and_each_nan_is_distinct():
    assert lx.unique_values(lx.asarray([[7, 300], [0, 7], [-2, 41]])).tolist() == [-2, 0, 7, 41, 300]
    assert lx.unique_values(lx.asarray([np.nan, 1, np.nan])).shape == (3,)


def test_frequencies_take_a_dtype():
    assert_matches(lx.fft.fftfreq(5, d=0.3), np.fft.fftfreq(5, 0.3))
    assert_matches(lx.fft.rfftfreq(6, dtype=lx.float32), np.fft.rfftfreq(6).astype(np.float32))


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, x: xp.vecdot(x, x[..., :1]),
        lambda xp, x: xp.tensordot(x, x, axes=1),
        lambda xp, x: xp.meshgrid(x, indexing="yx"),
        lambda xp, x: xp.unstack(x[0, 0, 0]),
        lambda xp, x: xp.linalg.cross(x, x),
        lambda xp, x: xp.linalg.outer(x, x),
        lambda xp, x: xp.linalg.trace(x[0, 0]),
        lambda xp, x: xp.linalg.matrix_norm(x, ord=3),
        lambda xp, x: xp.linalg.vector_norm(x, ord="fro"),
        lambda xp, x: xp.linalg.inv(x[:, :, :3] * 0),
    ],
)
def test_what_numpy_refuses_is_refused(call):
    for namespace in (np, lx):
        with pytest.raises(ValueError):
            call(namespace, namespace.asarray(REAL))
