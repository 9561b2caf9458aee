"""NumPy's own functions on tensors: lazy where we have them, and a faithful fallback elsewhere."""

import math
import warnings

import numpy as np
import pytest

import lazyexpr as lx

A = np.random.default_rng(0).normal(size=(4, 5))
B = np.random.default_rng(1).normal(size=(4, 5))


def assert_same(got, want):
    if isinstance(want, tuple | list):
        assert type(got) is type(want)
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    elif isinstance(want, np.ndarray | np.generic):
        assert isinstance(got, lx.Tensor)
        np.testing.assert_allclose(
            np.asarray(got), want, rtol=1e-6 if want.dtype == "f4" else 1e-13, strict=True
        )
    else:
        assert got == want


def run_on_both(source):
    """Runs it on ndarrays and on tensors, compares results and arguments, and counts the fallbacks."""
    theirs = {"np": np, "a": A.copy(), "b": B.copy()}
    ours = {"np": np, "a": lx.asarray(A, copy=True), "b": lx.asarray(B, copy=True)}
    reader = ours["a"] * 2
    before = lx.stats().fallbacks
    got = eval(source, ours)
    fallbacks = lx.stats().fallbacks - before
    with warnings.catch_warnings(action="ignore"):
        assert_same(got, eval(source, theirs))
    assert_same([ours["a"], ours["b"], reader], [theirs["a"], theirs["b"], A * 2])
    return fallbacks


LAZY = """
np.exp(a)
np.add(a, b, a)
np.add(a, b, out=(a,))
np.add(a, 1, dtype=np.float32)
np.divide(a, b, out=a, where=b > 0)
np.add.reduce(a)
np.maximum.reduce(a, axis=None, keepdims=True)
np.logical_and.reduce(a > -1, 1)
np.maximum.accumulate(a)
np.add.accumulate(a > 0, axis=1)
np.subtract.outer(a[0], b)
np.add.at(a, ([0, 0, 1],), 2.0)
np.maximum.at(a, ([0, 0],), b[:2])
np.sum(a, where=b > 0)
np.max(a, 0, None, False, 0.5)
a.sum(initial=3)
a.mean(0, where=b > -1)
np.where(a > 0)
a.compress([True, False, True], 0, b[:2])
np.einsum("ij,ij->i", a, b)
np.fill_diagonal(a, 7)
np.fill_diagonal(val=7, a=a)
np.nan_to_num(a, False) is a
np.split(a, 2)[1].fill(3)
np.rot90(a)[0].fill(3)
np.einsum("ii->i", a[:, :4]).fill(3)
np.matmul(a, b.T)
np.sum(a, axis=0)
np.sum(a, 0, None, b[0])
np.std(a=a, axis=1, ddof=1)
np.clip(a, a_min=0, a_max=None)
np.where(a > 0, a, np.ones(5))
np.concatenate([a, b], axis=1)
np.vstack([a[0], b]), np.hstack([a, b]), np.hstack([a[0], 1]), np.column_stack([a[:, 0], b])
np.append(a, 1), np.fliplr(a), np.flipud(a), np.atleast_2d(a[0]), np.atleast_1d(a[0, 0])
np.outer(a[0], b[1]), np.ptp(a, 0), np.nansum(np.where(a > 0, a, np.nan), 1)
np.isclose(a, a + 1e-5 * b), np.allclose(a, 1), np.allclose(a / 0.5, a * 2, equal_nan=True)
np.copyto(a, b, where=b > 0)
np.copyto(a, 3)
np.zeros_like(a, shape=(2,)), np.full_like(a, 2, "i4", shape=3), np.ones_like(a, order="F").strides
[f(np.where(a > 0, a, np.nan), 1) for f in (np.nancumsum, np.nancumprod, np.nansum, np.nanprod)]
[f(np.where(a > 0, a, np.nan), 1) for f in (np.nanmean, np.nanmax, np.nanmin)]
[f(np.where(a > -0.6, a, np.nan).astype("f4"), ddof=1) for f in (np.nanvar, np.nanstd)]
[f(np.where(b > 9, a, np.nan), 0) for f in (np.nanmean, np.nanmax, np.nanvar)], np.nanmean(a > 0)
(a > 0) ** 2
np.signbit(np.cumulative_sum(abs(a[0]) * -0.0, include_initial=True))
np.meshgrid(a[0], b[:, 0]), np.meshgrid(a[0], b[:, 0], indexing="ij", sparse=True)
np.linalg.norm(a), np.linalg.norm(a, axis=1), np.linalg.norm(a[0], 1), np.linalg.norm(a, np.inf, 0)
np.shape(a), np.ndim(a), np.size(a, 1), np.result_type(a, 1), np.iscomplexobj(a)
a.T.ravel("K"), a.T.flatten("A"), a[::-1].T.ravel("K"), a.T.reshape(2, 10, order="A")
a.astype("f4", order="F").strides, a.take([1, 7]), a.repeat(2, 0), list(a.T.flat)[:3]
a.flags.c_contiguous, a.T.flags["F"], a[1:].flags.owndata, a[1:].base is a
"""

FALLING_BACK = """
np.add(a, b, order="F")
np.add(a, 1.5, out=np.zeros_like(a, int), casting="unsafe")
np.subtract.reduce(a)
np.add.reduceat(a, [0, 2])
np.modf(a, a, b)
np.fmod.at(a, ([0, 0],), b[:2])
np.pad(a, 1, mode="mean")
np.zeros_like(a.T, shape=(2, 3))
np.linalg.norm(a, 2)
np.linalg.eigh(a @ a.T).eigenvalues
np.median(a)
np.median(a, 0, b[0])
np.median(a, overwrite_input=True)
np.unique(a > 0, return_counts=True)
np.block([[a], [b]])
np.fft.rfft(a)
np.put(a, [0, 3], 9)
np.putmask(a, b > 0, 1)
np.place(a, b > 0, [1, 2])
np.put_along_axis(a, np.array([[0]] * 4), 5, 1)
np.apply_along_axis(lambda row: row.__imul__(2), 0, a)
a.sort(axis=0)
a.partition(2)
a.put([1], [4])
a.byteswap(True).byteswap(inplace=True) is a
a.flat.__setitem__(slice(None, None, 6), 1)
a.argsort(), a.trace(), a.tobytes(), a.flat[2:5], a[0, 0].tobytes()
a.view(np.int64).fill(0)
a.view("S8").fill(b"")
a == None, a != "text"
"""


@pytest.mark.parametrize("source", LAZY.strip().splitlines())
def test_stays_with_us(source):
    assert run_on_both(source) == 0


@pytest.mark.parametrize("source", FALLING_BACK.strip().splitlines())
def test_falls_back_and_is_counted(source):
    assert run_on_both(source) >= 1


@pytest.mark.parametrize(
    "source",
    [
        "np.add(a, b.T)",
        "np.add(a, b, dtype=int)",
        "np.add(a, b, out=a.astype(int), where=a > 0)",
        "np.add(a, b, out=a, where=b)",
        "np.add.accumulate(a, axis=None)",
        "np.sum(a, colour=1)",
        "a.sum(axis=2, initial=0)",
        "np.copyto(a.astype(int), b)",
        "np.diagonal(a).fill(0)",
        "np.broadcast_to(a, (2, 4, 5)).sort()",
        "setattr(a.T, 'shape', 20)",
        "a.setflags(write=False) or a.fill(0)",
    ],
)
def test_raises_what_numpy_raises(source):
    with pytest.raises((TypeError, ValueError, AttributeError)) as theirs:
        eval(source, {"np": np, "a": A.copy(), "b": B})
    kind = TypeError if isinstance(theirs.value, TypeError) else theirs.type
    with pytest.raises(kind):
        eval(source, {"np": np, "a": lx.asarray(A, copy=True), "b": lx.asarray(B)})


def test_numpy_calls_compute_nothing():
    a = lx.asarray(A) + 1
    before = lx.stats().launches
    result = np.maximum.accumulate(np.sum(np.add.outer(np.exp(a), a[0]), axis=0))
    assert np.shape(result) == (5, 5) and np.result_type(result) == np.float64
    assert lx.stats().launches == before


def test_a_call_that_only_reads_leaves_readers_pending():
    a = lx.asarray(A, copy=True)
    reader = a + 1
    np.sort(a), np.split(a, 2), a.argsort()
    assert reader.kind == "mapper"


def test_a_view_from_numpy_follows_its_base():
    a = lx.asarray(A) * 1
    diagonal = np.diagonal(a)
    reader = diagonal + 0
    a[...] = 0
    assert_same([diagonal, reader], [np.zeros(4), np.diagonal(A)])


def test_an_ndarray_stays_one_and_its_readers_are_protected():
    array = name = A.copy()
    reader = lx.asarray(array) * 2
    name += lx.asarray(B)
    assert name is array
    np.testing.assert_array_equal(array, A + B)
    second = lx.asarray(array) * 2
    np.copyto(array, lx.asarray(B))
    np.testing.assert_array_equal(array, B)
    assert_same([reader, second], [A * 2, (A + B) * 2])


def test_what_tensors_cannot_hold_stays_numpy():
    a = lx.asarray(A)
    masked = np.ma.masked_less(B, 0)
    np.testing.assert_array_equal((a + masked).mask, masked.mask)
    np.testing.assert_array_equal(a.astype(str), A.astype(str), strict=True)
    assert (lx.arange(3) + np.datetime64("2020-01-01"))[2] == np.datetime64("2020-01-03")


@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_a_matrix_multiplies_as_a_matrix():
    np.testing.assert_allclose(np.matrix(A) * lx.asarray(B.T), A @ B.T)


def test_only_tensors_on_the_host_fall_back(xp):
    a = xp.asarray(A)
    assert np.sum(np.exp(a), axis=0).device == a.device
    for call in (np.median, lambda x: x.argsort(), np.subtract.reduce):
        if a.device == "cpu":
            assert_same(call(a), call(A))
        else:
            with pytest.raises(TypeError):
                call(a)


@pytest.mark.filterwarnings("ignore:a tensor that is being differentiated")
def test_a_fallback_never_hides_a_gradient():
    x = lx.asarray([3.0, 1.0, 2.0])
    assert lx.grad(lambda x: x[np.argsort(x)][0])(x).tolist() == [0, 1, 0]
    assert lx.grad(lambda x: np.split(x, 3)[2].sum())(x).tolist() == [0, 0, 1]
    for function in (
        np.median,
        lambda x: lx.asarray([x[0], x[1]]).sum(),
        lambda x: (x + np.zeros(3).__iadd__(x * x)).sum(),
        lambda x: lx.sum(np.array([x[0] * 2, x[1]])),
        lambda x: lx.asarray(math.exp(x[1])),
    ):
        with pytest.raises(TypeError, match="cannot differentiate"):
            lx.grad(function)(x)


def test_a_fallback_raises_no_floating_point_warning():
    with warnings.catch_warnings(action="error"):
        assert np.isinf(np.divide.reduce(lx.asarray([1.0, 0.0])))


def test_every_public_attribute_of_ndarray_exists():
    a = lx.zeros((2, 2))
    removed = {"itemset", "newbyteorder", "ptp", "tostring"}
    assert [
        name for name in dir(np.ndarray) if name[0] != "_" and not hasattr(a, name) and name not in removed
    ] == []


def test_a_fused_function_sets_the_shape_on_every_call():
    @lx.fuse
    def fold(x):
        x.shape = (2, 2)

    for _ in range(3):
        fold(x := lx.zeros(4))
        assert x.shape == (2, 2)


def test_setting_the_shape_keeps_views_and_readers():
    a = lx.arange(6) * 2
    part, reader = a[:2], a + 1
    a.shape = (2, 3)
    a[0] = 7
    assert_same(
        [a, part, reader], [np.array([[7, 7, 7], [6, 8, 10]]), np.array([7, 7]), np.arange(6) * 2 + 1]
    )


@pytest.mark.filterwarnings("ignore:you are shuffling")
@pytest.mark.parametrize("random", [np.random, np.random.default_rng(0)])
def test_numpys_shuffle_never_repeats_rows(random):
    x, vector = lx.arange(800).reshape(400, 2), lx.arange(400)
    for _ in range(2):  # the second time, a loop has made its rows slivers
        for rows in (x, x[:100]):
            with pytest.raises(TypeError, match="repeat the rows"):
                random.shuffle(rows)
        assert [row.tolist() for row in x] == np.arange(800).reshape(400, 2).tolist()
    random.shuffle(vector)
    assert sorted(vector.tolist()) == list(range(400)) != vector.tolist()
    x[0], x[1] = x[1], x[0]  # as for an ndarray
    assert x[:2].tolist() == [[2, 3], [2, 3]]


@pytest.mark.filterwarnings("error")
def test_the_results_of_broadcast_arrays_are_shared_read_only_and_without_a_warning():
    spread, _ = np.broadcast_arrays(np.ones(3), np.ones((2, 3)))
    x = lx.asarray(spread)
    assert (x.flags.writeable, float(x.sum())) == (False, 6)
