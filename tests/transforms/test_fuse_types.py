"""A branch on a type goes the same way in a fused function as in the plain one."""

import collections.abc
import contextlib
import functools
import numbers
import operator
import typing

import numpy as np
import pytest
from numpy import isscalar as is_lone
from numpy.testing import assert_array_equal

import lazyexpr as lx
from tests.checks import ramp
from tests.fusing import is_replayed

X = ramp(4)


def by_match(value):
    match value:
        case np.ndarray():
            return 1
        case float():
            return 2
    return 3


@functools.singledispatch
def by_dispatch(value):
    return 0


by_dispatch.register(np.ndarray, lambda value: 1)
by_dispatch.register(float, lambda value: 2)


def by_attribute_error(value):
    try:
        return value.value
    except AttributeError:
        return 7


def by_suppress(value):
    with contextlib.suppress(TypeError):
        return len(value.kind) if hasattr(value, "kind") else 7


def by_rebinding(value):
    value = value + X
    return isinstance(value, np.ndarray)


QUESTIONS = {
    "ndarray": lambda v: isinstance(v, np.ndarray),
    "tensor": lambda v: isinstance(v, lx.Tensor),
    "float": lambda v: isinstance(v, (list, float)),
    "generic": lambda v: isinstance(v, np.generic),
    "Number": lambda v: isinstance(v, numbers.Number),
    "Sized": lambda v: isinstance(v, collections.abc.Sized),
    "protocol": lambda v: isinstance(v, typing.SupportsRound),
    "class of another": lambda v: isinstance(v, X.__class__),
    "class of a dtype": lambda v: isinstance(v, X.dtype.type),
    "type": lambda v: type(v) in (float, np.ndarray),
    "type's name": lambda v: len(type(v).__name__),
    "mapped type": lambda v: len({*map(type, [v, 1.0, X])}),
    "__class__": lambda v: v.__class__ is np.ndarray,
    "attrgetter": lambda v: operator.attrgetter("__class__")(v) is np.ndarray,
    "isscalar": lambda v: np.isscalar(v),
    "renamed": lambda v: is_lone(v),
    "default": lambda v, test=isinstance: test(v, np.ndarray),
    "nested": lambda v: any(isinstance(v, np.ndarray) for v in [v * X]),
    "either": lambda v: isinstance(v if X.size else None, np.ndarray),
    "hasattr": lambda v: hasattr(v, "__len__") + 2 * hasattr(v, "__array__") + 4 * hasattr(v, "shape"),
    "getattr": lambda v: getattr(v, "value", None) is None,
    "repr": lambda v: repr(v).startswith("array"),
    "base": lambda v: getattr(v, "base", None) is None,
    "match": by_match,
    "singledispatch": by_dispatch,
    "except": by_attribute_error,
    "suppress": by_suppress,
    "rebinding": by_rebinding,
}
SUBJECTS = {
    "array": lambda x, k: x,
    "computed array": lambda x, k: x * 2,
    "element": lambda x, k: x[0],
    "sum": lambda x, k: x.sum(),
    "number": lambda x, k: k,
    "computed number": lambda x, k: k * 2,
}


@pytest.mark.parametrize("subject", SUBJECTS)
@pytest.mark.parametrize("question", QUESTIONS)
def test_a_helper_gets_the_same_answer(question, subject):
    ask, choose = QUESTIONS[question], SUBJECTS[subject]

    def function(x, k):
        return x + ask(choose(x, k))

    fused = lx.fuse(function)
    for x, k in [(lx.asarray(X), 1.5), (X, 1.5), (X[:], 2), (X, np.float64(2)), (lx.asarray(X), 3)] * 2:
        assert_array_equal(fused(x, k), function(x, k))


@pytest.mark.parametrize("question", QUESTIONS)
def test_the_function_itself_gets_the_same_answer(question):
    function = QUESTIONS[question]
    fused = lx.fuse(function)
    for value in [lx.asarray(X), X, 1.5, 2, np.float64(2), np.array(2.0), np.int8(1), 1j] * 2:
        assert fused(value) == function(value)


def test_a_function_that_calls_itself_may_ask_of_other_arguments():
    def function(x, k):
        return x * 2 if isinstance(k, np.ndarray) else function(x, x) + 1 if k is not x else x

    assert_array_equal(lx.fuse(function)(X, 1.0), X * 2 + 1)


def test_a_number_may_be_compared_by_identity():
    fused = lx.fuse(lambda x, k: x + (k is np.nan))
    for k in [float("nan")] * 3 + [np.nan] * 3:
        assert_array_equal(fused(X, k), X + (k is np.nan))


def test_a_generator_yields_ndarrays():
    @lx.fuse
    def doubles(x):
        yield x * 2

    assert type(next(doubles(X))) is np.ndarray


def as_tuple(axis):
    return axis if isinstance(axis, tuple) else (axis,)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, k: x * 2 if isinstance(k, float) and np.isscalar(k) else x * 3,
        lambda x, k: x * (type(k) is float) * isinstance(k, numbers.Real | np.ndarray),
        lambda x, k: x.sum(axis=as_tuple(0)) * k,
        lambda x, k: x * hasattr(x, "shape") * x.flags.c_contiguous * (x.dtype.kind == "f"),
        lambda x, k: x.astype(float) * np.float32(k),
    ],
)
def test_a_question_that_is_not_about_an_arrays_type_is_replayed(function):
    fused = lx.fuse(function)
    assert is_replayed(fused, X, 1.5)
    assert_array_equal(fused(X, 2.5), function(X, 2.5))


def test_a_function_that_is_called_still_gives_ndarrays_and_protects_readers():
    @lx.fuse
    def double(x):
        x *= 1 + isinstance(x, np.ndarray)
        return lx.negative(x)

    array = ramp(4)
    reader = lx.asarray(array) + 1
    assert_array_equal(double(array), X * -2, strict=True)
    assert type(double(array)) is np.ndarray
    assert_array_equal(reader, X + 1)


@pytest.mark.filterwarnings("ignore:fuse cannot replay")
def test_numpys_booleans_keep_their_identity():
    fused = lx.fuse(lambda x: x + (x.any() is np.True_))
    assert [fused(np.array([k]))[0] for k in (0, 1, 1)] == [0, 2, 2]
