"""The kernels that are written for the GPU alone: sorted scatters and tiled products."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyexpr as lx
from tests.support import host


def spread(rng, shape, dtype):
    """Of such different sizes that a sum in any other order has other bits."""
    values = rng.standard_normal(shape) * 4.0 ** rng.integers(-3, 3, shape)
    return (values + 1j * values[::-1] if np.dtype(dtype).kind == "c" else values).astype(dtype)


def sorts(work):
    before = lx.stats().library_calls
    work()
    return lx.stats().library_calls > before


SCATTERS = {
    "few places": ((5,), lambda x: x, lambda pick: pick(5, 700)),
    "one place": ((1,), lambda x: x, lambda pick: pick(1, 200)),
    "three digits": ((70_000,), lambda x: x, lambda pick: pick(70, 1100) * 1000),
    "backwards": ((600,), lambda x: x[::-2], lambda pick: pick(300, 9, 40)),
    "rows": ((40, 7), lambda x: x, lambda pick: pick(40, 150)),
    "columns": ((3, 2, 40), lambda x: x[::-1], lambda pick: (..., pick(40, 150))),
    "two indices": ((9, 3, 8), lambda x: x.T, lambda pick: (pick(8, 20, 1), slice(None), pick(9, 1, 10))),
}


@pytest.mark.parametrize("case", SCATTERS)
@pytest.mark.parametrize("adds", [False, True])
def test_a_scatter_keeps_numpys_order(gpu, case, adds):
    shape, view, choose = SCATTERS[case]
    rng = np.random.default_rng(0)
    key = choose(lambda extent, *shape: rng.integers(-extent, extent, shape))
    a = spread(rng, shape, "float32")
    values, x = spread(rng, view(a)[key].shape, "float32"), gpu.asarray(a)
    assert sorts(lambda: (lx.add_at if adds else lx.Tensor.__setitem__)(view(x), key, gpu.asarray(values)))
    (np.add.at if adds else np.ndarray.__setitem__)(view(a), key, values)
    assert_array_equal(host(x), a)


@pytest.mark.parametrize(
    ("own", "added"),
    [("float16", "float16"), ("float32", "float64"), ("int8", "int64"), ("bool", "bool"), ("c16", "c8")],
)
def test_each_addition_is_rounded_to_the_destination(gpu, own, added):
    rng = np.random.default_rng(1)
    a, values, key = np.zeros(20, own), spread(rng, 300, added), rng.integers(0, 19, 300)
    x = gpu.asarray(a)
    assert sorts(lambda: lx.add_at(x, gpu.asarray(key), gpu.asarray(values)[::-1]))
    np.add.at(a, key, values[::-1])
    assert_array_equal(host(x), a)


def test_a_scatter_of_one_number_and_along_an_axis(gpu):
    rng = np.random.default_rng(2)
    a, key, values = np.zeros((3, 50)), rng.integers(0, 50, (3, 140)), rng.random((3, 140))
    x = gpu.asarray(a)
    for array, add_at, convert in ((a, np.add.at, np.asarray), (x, lx.add_at, gpu.asarray)):
        array[convert(np.arange(3)[:, None]), convert(key)] = convert(values)
        array[1, convert(key[0] // 2)] = 7
        add_at(array, (convert(key % 3), 0), 1)
    assert_array_equal(host(x), a)


def test_the_gradient_of_a_gather_is_a_sorted_scatter(gpu):
    rng = np.random.default_rng(3)
    key, weights, expected = rng.integers(0, 30, 200), spread(rng, (200, 4), "f8"), np.zeros((30, 4))
    np.add.at(expected, key, weights)
    slope = lx.grad(lambda x: (x[gpu.asarray(key)] * gpu.asarray(weights)).sum())
    assert sorts(lambda: assert_array_equal(host(slope(gpu.ones((30, 4)))), expected))
    assert "sorted by where they go" in str(lx.explain(slope(gpu.ones((30, 4)))))
    counts = lx.grad(lambda x: x[gpu.asarray(key)].sum())(gpu.ones(30))
    assert_array_equal(host(counts), np.bincount(key, minlength=30))


def test_a_profile_counts_the_launches_of_a_sort(gpu):
    x, key = gpu.zeros(300), gpu.asarray(np.arange(300))
    with lx.profile() as profile:
        x[key] = 1
    assert sum(line.launches for line in profile.lines) >= 10


def test_a_bad_index_leaves_the_destination_untouched(gpu):
    x = gpu.zeros(299)
    with pytest.raises(IndexError, match="index 299 is out of bounds"):
        x[gpu.arange(300)] = 1
    assert not host(x).any()


def test_places_that_need_64_bits(unusual_gpu, monkeypatch):
    monkeypatch.setattr("lazyexpr.compiler.plan.cuda_scatters._NARROW_LIMIT", 0)
    x, key = unusual_gpu().zeros(300, "int64"), np.arange(600) ** 2 % 300
    lx.add_at(x, key, 1)
    assert_array_equal(host(x), np.bincount(key, minlength=300))


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint64", "float16", "float32", "float64", "complex64", "complex128"]
)
def test_a_tiled_product_with_ragged_edges(gpu, dtype):
    rng = np.random.default_rng(4)
    a, b = (rng.integers(-3, 9, shape) * (rng.random(shape) < 0.3) for shape in [(70, 21), (21, 67)])
    a, b = (x + 1j * x[::-1] if "complex" in dtype else x for x in (a, b))
    a, b = a.astype(dtype), b.astype(dtype)
    product = host(gpu.asarray(a) @ gpu.asarray(b))
    assert product.dtype == dtype
    assert_array_equal(product, a @ b)


@pytest.mark.parametrize(
    "product",
    [
        lambda a, b: a.mT @ b.mT,
        lambda a, b: a[:, None, ::-1, ::2] @ b[None, :, 1::2, :9],
        lambda a, b: a[0].astype("int16") @ b,
    ],
)
def test_a_tiled_product_of_any_layouts(gpu, product):
    a, b = np.random.default_rng(5).integers(-99, 99, (2, 2, 20, 20))
    assert_array_equal(host(product(gpu.asarray(a), gpu.asarray(b))), product(a, b))


@pytest.mark.parametrize("dtype", ["int32", "float16"])
def test_a_large_product_is_no_fold_though_numpy_has_no_blas_for_it(gpu, dtype):
    x = gpu.empty((512, 512), dtype)
    assert "cuBLAS" in str(lx.explain(x @ x))


def test_a_long_sum_is_shared_among_blocks_and_stays_accurate(gpu):
    a = np.random.default_rng(6).uniform(0.5, 1, (9, 1500)).astype("float32")
    x = gpu.asarray(a)
    assert_allclose(host(x[::-1] @ x.T), a[::-1].astype(float) @ a.T, rtol=1e-6)
