"""`import lazyexpr.numpy as np`: NumPy's names, and NumPy's answers in NumPy's own objects."""

import importlib
import math
import pickle

import numpy
import pytest

import lazyexpr as lx
import lazyexpr.numpy as np
from tests.api import test_numpy_protocols
from tests.numpy.test_numpy_arrays import assert_same

EXPRESSIONS = """
np.array([[1, 2], [3, 4]]), np.array([1, 2], "f4", ndmin=2), np.array(3.0), np.asarray((1, 2), order="F")
np.array([np.ones(2), np.zeros(2)], dtype=int), np.array([[np.ones(2)[0], 2]]), np.array([np.ones(1), [2]])
np.array([np.array([2**60 + 1]), np.ones(1)], dtype="i8") % 4
np.array(np.ones((2, 3)), order="F").strides, np.ascontiguousarray(np.ones((2, 3)).T).strides
np.zeros(3), np.ones((2, 2), bool), np.full(2, 1.5), np.empty(0), np.eye(2, M=3), np.identity(2)
np.arange(5), np.arange(0, 1, 0.25), np.arange(stop=3), np.linspace(0, 1, 3), np.logspace(0, 1, 3)
np.linspace(0, 1, 3, retstep=True)[0], np.linspace(np.zeros(2), np.ones(2), 3)
np.linspace(0, np.ones(2).sum())
np.zeros_like([1, 2]), np.fromfunction(lambda i, j: i + j, (2, 2)), np.frombuffer(b"ab", "u1")
np.mgrid[:2, :3], np.ogrid[:2, :3], np.r_[np.ones(2), 0, 1:3], np.c_[np.ones(2), np.zeros(2)]
np.exp([0, 1]), np.add.outer([1, 2], [3]), np.add.reduce(np.ones((2, 2))), np.maximum.accumulate([1, 0])
np.concatenate([[1], [2]]), np.concatenate([np.ones(1), [2]]), np.sort(np.arange(3)[::-1]), np.pad([1], 1)
np.linalg.solve(np.eye(2) * 2, [1, 2]), np.linalg.svd(np.eye(2)).S, np.fft.fftfreq(4), np.emath.sqrt([-1])
np.lib.stride_tricks.sliding_window_view(np.arange(4), 2), np.lib.stride_tricks.as_strided(np.ones(4), (2,))
np.random.default_rng(1).normal(np.zeros(3)), np.random.default_rng(1).random()
np.random.RandomState(1).rand(2)
np.random.Generator(np.random.PCG64(1)).integers(9, size=3), np.random.seed(1), np.random.randn(2)
np.vectorize(lambda x: max(x, 1))(np.arange(3)), np.polyfit(np.arange(3), np.arange(3) * 2 + 1, 1)
np.histogram(np.arange(9), 3), np.interp(np.ones(2), [0, 2], [0, 4]), np.gradient(np.arange(4.0) ** 2)
np.eye(2)[np.triu_indices(2)], np.select([np.arange(3) > 0], [np.ones(3)])
np.piecewise(np.arange(2), [np.arange(2) > 0], [np.negative, 5])
isinstance(np.ones(2), np.ndarray), isinstance(np.ones(2)[0], np.ndarray)
isinstance(np.add, np.ufunc)
np.isscalar(np.ones(2)[0]), np.isscalar(np.ones(2)), np.add.nin, np.pi, np.__version__
np.finfo(np.float32).bits
[0] * np.arange(3)[2], "%.1f" % np.ones(2)[0], f"{np.ones(2).sum():.2f}", list(range(np.arange(3).max()))
"""


@pytest.mark.parametrize("source", EXPRESSIONS.strip().splitlines())
def test_gives_numpys_answers(source):
    assert_same(eval(source, {"np": np}), eval(source, {"np": numpy}))


@pytest.mark.parametrize("source", EXPRESSIONS.strip().splitlines())
def test_inside_a_gradient_every_array_is_a_tensor(source):
    results = []
    lx.grad(lambda t: (results.append(eval(source, {"np": np})), t)[1])(1.0)
    test_numpy_protocols.assert_same(results[0], eval(source, {"np": numpy}))


@pytest.mark.parametrize(
    "module", ["", ".linalg", ".fft", ".random", ".lib", ".ma", ".testing", ".polynomial"]
)
def test_every_name_is_there(module):
    ours, theirs = (importlib.import_module(name + module) for name in ("lazyexpr.numpy", "numpy"))
    names = set(theirs.__all__) - {"core", "f2py", "__array_namespace_info__"}
    assert [name for name in names if not hasattr(ours, name)] == []
    assert not hasattr(ours, "no_such_name")


def test_submodules_import_as_numpys_do():
    from lazyexpr.numpy.lib.stride_tricks import sliding_window_view
    from lazyexpr.numpy.ma import masked_less

    assert sliding_window_view is np.lib.stride_tricks.sliding_window_view
    assert masked_less is numpy.ma.masked_less
    with pytest.raises(ModuleNotFoundError):
        import lazyexpr.numpy.no_such_module  # noqa: F401


def test_array_copies_and_asarray_shares():
    source = numpy.zeros(2)
    copied, shared = np.array(source), np.asarray(source)
    assert np.asarray(shared) is shared
    again = np.array(shared)
    shared[0] = 1
    assert (source[0], copied.tolist(), again.tolist()) == (1, [0, 0], [0, 0])


def test_random_functions_that_write_protect_readers():
    want = numpy.arange(12.0).reshape(6, 2)
    x = lx.asarray(want, copy=True)
    for write in (
        lambda xp, x: (xp.random.seed(0), xp.random.shuffle(x)),
        lambda xp, x: xp.random.default_rng(0).shuffle(x),
        lambda xp, x: xp.random.default_rng(0).random(out=x),
    ):
        reader, old = x + 0, want.copy()
        write(np, x), write(numpy, want)
        test_numpy_protocols.assert_same([x, reader], [want, old])


def test_shuffling_a_list_changes_that_list():
    ours, theirs = [np.ones(1) * n for n in range(6)], list(range(6))
    np.random.default_rng(0).shuffle(ours), numpy.random.default_rng(0).shuffle(theirs)
    assert [int(x[0]) for x in ours] == theirs


def test_numpys_assertions_take_tensors():
    for check in (np.testing.assert_equal, np.testing.assert_almost_equal):
        check(lx.arange(3.0), np.arange(3.0))
        with pytest.raises(AssertionError):
            check(lx.arange(3.0), np.ones(3))


def test_conversions_to_pythons_own_types():
    x = lx.asarray([2.5, 3.0])
    assert (math.trunc(x[0]), x[0].is_integer(), x[1].is_integer()) == (2, False, True)
    assert bytes(lx.asarray([2, 3], "<u2")) == bytearray(lx.asarray([2, 3], "<u2").data) == b"\2\0\3\0"


def test_require_gives_the_array_itself():
    x = lx.ones(2)
    np.require(x, requirements="W")[:] = 0
    assert x.tolist() == [0, 0]


def test_other_dtypes_stay_ndarrays():
    for made in (np.array(["a"]), np.zeros(2, object), np.zeros(2, "i4,f8"), np.arange(2, dtype="m8[s]")):
        assert type(made) is numpy.ndarray and isinstance(made, np.ndarray)


def test_functions_and_generators_pickle():
    rng = np.random.default_rng(0)
    exp, total, twin = pickle.loads(pickle.dumps((np.exp, np.sum, rng)))
    assert_same(total(exp(twin.random(3))), numpy.exp(numpy.asarray(rng.random(3))).sum())
