"""A product meets a NaN, an infinity or a zero exactly where left-to-right order does."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import lazyexpr as lx
from tests.checks import assert_same, noise, thread_count
from tests.support import host

INEXACT = ["float32", "float64", "complex64", "complex128"]


def traps(dtype):
    """Powers of two, so that every order that stays in range gives the same bits."""
    big = 2.0 ** (np.finfo(dtype).maxexp * 3 // 4)
    small = 1 / big
    return [
        [0, big, big, big],
        [small, big, big, small],
        [big, small, small, big],
        [np.inf, small, small, small],
        [big, big, small, small],
        [small, small, big, big],
        [big, big, 0, 1],
        [small, small, np.inf, 1],
        [big, 1, 1, big],
    ]


def test_a_product_with_a_zero(xp):
    x = xp.arange(400.0)
    for product in (x.prod(), np.nanprod(x), np.multiply.reduce(x), np.prod(x), lx.fuse(np.prod)(x)):
        assert product.item() == 0


@pytest.mark.parametrize("dtype", [*INEXACT, "float16", ml_dtypes.bfloat16])
def test_a_product_that_stays_in_range(xp, dtype):
    x = xp.asarray(np.tile([2, 0.5], xp.size(150_000, 10_000)).astype(dtype))
    assert_same(x.prod(), np.ones((), dtype))
    assert_same(x.reshape(10, -1).prod(1), np.ones(10, dtype))


@pytest.mark.parametrize("dtype", INEXACT)
def test_the_range_is_that_of_left_to_right_order(xp, dtype):
    """The four values are put in one group of lanes, in one lane, at the ends, and in tiles of their own."""
    long = xp.size(300_000, 20_000)
    placings = [(4, range(4)), (70, [1, 2, 3, 4]), (70, [0, 15, 16, 32]), (70, [66, 67, 68, 69])]
    placings += [(long, [5, *(long // 2 + np.array([0, 64, 65]))]), (long, np.arange(4) * (long // 4))]
    placings += [(long, long // 2 + np.arange(4))]
    if xp.is_simulated:
        placings = placings[1::2] + placings[-1:] if dtype == "float32" else placings[2:4]
    for (length, places), values in itertools.product(placings, traps(dtype)):
        array = np.ones(length, dtype)
        array[places] = values
        assert_same(xp.asarray(array).prod(), array.prod())


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    "sizes", [((70, 3),) * 2, ((600, 300), (90, 70)), ((100_000, 2), (9000, 2))], ids=str
)
def test_each_row_and_column_keeps_its_own_range(xp, sizes, axis):
    shape, rng = xp.size(*sizes)[:: 1 - 2 * axis], np.random.default_rng(0)
    for values in traps("float32")[:: xp.size(1, 2)]:
        array = np.ones(shape, "float32")
        for row in np.moveaxis(array, axis, -1):
            row[np.sort(rng.choice(len(row), 4, replace=False))] = values
        assert_same(xp.asarray(array).prod(axis), array.prod(axis))


VIEWS = {
    "dense": lambda x: x,
    "transposed": lambda x: x.transpose(2, 0, 1),
    "strided": lambda x: x[::2, 1:, :-3],
    "reversed": lambda x: x[::-1, :, ::-1],
    "computed": lambda x: (x * 1).transpose(1, 0, 2)[:, 1:],
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("axis", [None, (0, 1), (2, 0), (1, 2)], ids=str)
def test_several_axes_are_taken_in_numpy_s_order(xp, view, axis):
    rng = np.random.default_rng(1)
    for _ in range(xp.size(20, 4)):
        array = np.ones((4, 5, 22), "float32")
        array.flat[rng.choice(array.size, 40, replace=False)] = 2.0 ** rng.choice([-70, 70], 40)
        array[array < 1] *= 2.0**-10  # two of them give zero, and no subnormal number
        got = VIEWS[view](xp.asarray(array)).prod(axis, keepdims=True)
        assert_same(got, VIEWS[view](array).prod(axis, keepdims=True))


def test_a_lone_complex_factor_is_multiplied_by_one(xp):
    array = np.array([[np.inf + 0j], [2j]])
    assert_same(host(xp.asarray(array).prod(1)).view(float), array.prod(1).view(float))


def test_a_product_that_sticks_among_the_subnormals():
    array = np.full(200_000, 0.9)
    assert_same(lx.asarray(array).prod(), array.prod())


def test_a_running_product_that_overflows_stays_infinite(xp):
    array = np.ones(xp.size(300_000, 20_000), "float32")
    array[100:104] = [1e30, 1e30, 1e-15, 1e-15]
    assert_same(lx.cumprod(xp.asarray(array)), array.cumprod(), rtol=1e-6)


def test_a_product_repeats_for_any_number_of_threads():
    array = noise(500_000) ** 0.001
    array[[1000, 200_000, 200_016, 400_000]] = [1e-300, 1e300, 1e300, 1e-300]
    results = set()
    for count in (1, 2, 5):
        with thread_count(count):
            results.add(lx.asarray(array).prod().item())
    (product,) = results
    assert product == pytest.approx(array.prod(), rel=1e-10, abs=0)


def test_a_product_fuses_and_stores_no_running_values():
    x = lx.asarray(noise((100, 300)))
    (kernel,) = lx.explain(x / (x + 1).prod(1, keepdims=True)).kernels
    assert kernel.bytes_written == x.nbytes


@pytest.mark.parametrize(
    "values",
    [
        np.arange(400.0),
        [0, 0, 1e300, 1e300],
        [1e-300, 1e300, 1e300, 1e300],
        [1e300, 1e-300, 1e-300, -1e-300],
        [5e-324, 1.5e308, 3, 2.0**100],
        [2, np.inf, 3],
        [2, np.nan, 3],
        np.tile([2, 0.5], 1100),
    ],
    ids=lambda values: str(values[:4]),
)
def test_the_gradient_is_the_product_of_the_other_elements(xp, values):
    array = np.array(values, float)
    want = [np.delete(array, place).prod() for place in range(array.size)]
    got = lx.grad(lambda x: x.prod())(xp.asarray(array))
    np.testing.assert_allclose(host(got), want, rtol=1e-14)
