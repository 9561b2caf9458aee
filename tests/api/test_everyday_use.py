"""Spellings and slips from everyday NumPy code: each gives NumPy's result, or a clear error."""

import array
import collections
import io
from decimal import Decimal
from fractions import Fraction

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import lazyexpr as lx
from tests.checks import assert_same, ramp

OUTSIDERS = {
    "array": array.array("d", [3, 2, 2]),
    "deque": collections.deque([3, 2, 2]),
    "series": pd.Series([3.0, 2, 2]),
    "identity": sparse.eye_array(3, format="csr"),
    "bfloat16": ml_dtypes.bfloat16,
    "Decimal": Decimal,
    "Fraction": Fraction,
}

LIKE_NUMPY = """
v + array, deque * v, v == deque, v + v.flat, a.flat == 1, a.flat > 2
v == Fraction(3), v != Decimal(3), v < Fraction(5, 2), v == {}, v != object()
v == float, v[0] * range(3)
v @ identity, identity @ v, v + identity
w = v; w += series; v
np.maximum(v, series).values, np.subtract(series, v).values
w = v; w -= array; w *= v.flat; v
x = v[0].copy(); y = x; y += 1; x
x = v[0, ...].astype("f4", order="C"); y = x; y += 1; x
a.reshape(2, 6, order="f"), a.ravel(None), a.T.flatten("k"), a.copy("f").strides, a.astype("f4", None)
xp.zeros((2, 3), order="f").strides, np.ones_like(a, order="f").strides
a.astype(a.dtype, "C", copy=False) is a
xp.transpose(v, 0), xp.tensordot(a, a, xp.asarray([[0], [0]]))
[xp.dot(xp.ones((4, 2, 3, 5)).swapaxes(0, 1), xp.ones(s)).strides[0] for s in [5, (5, 3), (2, 5, 3)]]
np.where(v > 1, None, 1), np.sum(a=a, axis=0)
xp.vecdot(xp.full(2, 300, "f2"), xp.asarray([300, -300], "f2"))
xp.vecdot(v.astype(bfloat16), (v + 128).astype(bfloat16)), xp.vecdot(v > 1, v > 2)
"""

REFUSED = [
    ("a.sum(True)", TypeError, "integer"),
    ("xp.sum(a, 1.0)", TypeError, "an axis must be an integer"),
    ("a.ravel('CF')", ValueError, "order must be"),
    ("xp.round(v, 1.5)", TypeError, "integer"),
    ("round(v[:1])", TypeError, "single number"),
    ("xp.where(v > 1, v)", ValueError, "both or neither"),
    ("v.fill([1, 2, 3])", ValueError, "single value"),
    ("del v[0]; v", ValueError, "cannot delete"),
    ("v.flags['NONE']", KeyError, "unknown flag"),
    ("v[0] + None", TypeError, "'Tensor' and 'NoneType'"),
    ("xp.assign(v, v + 1)", TypeError, "must be a pair"),
    ("xp.assign([(v, v + 1)])", TypeError, "must be a pair"),
    ("xp.reduce(xp.add, v, None)", ValueError, "identity None"),
    ("xp.scan(xp.add, v, 1j)", ValueError, "identity 1j"),
    ("xp.save(v, 'v.npy')", TypeError, "path or a binary stream"),
    ("xp.load(io.StringIO())", TypeError, "path or a binary stream"),
    ("xp.hstack([v, v])", AttributeError, "lazyexpr.numpy has"),
]


def run(source, names):
    *statements, last = source.split("; ")
    exec("\n".join(statements), names)
    return eval(last, names)


def names_for(xp):
    return {
        "xp": xp,
        "np": np,
        "io": io,
        "a": xp.asarray(ramp(3, 4)),
        "v": xp.asarray([3.0, 1, 2]),
    } | OUTSIDERS


@pytest.mark.parametrize("source", LIKE_NUMPY.strip().splitlines())
def test_gives_numpys_result(source):
    ours, theirs = (run(source + ",", names_for(xp)) for xp in (lx, np))
    for got, wanted in zip(ours, theirs, strict=True):
        assert_same(got, wanted)


@pytest.mark.parametrize(("source", "error", "message"), REFUSED)
def test_a_slip_is_named_and_changes_nothing(source, error, message):
    names = names_for(lx)
    with pytest.raises(error, match=message):
        run(source, names)
    assert_same(names["a"], ramp(3, 4))
    assert names["v"].tolist() == [3, 1, 2]
