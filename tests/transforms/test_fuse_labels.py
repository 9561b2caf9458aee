"""Series and DataArrays come out of a fused function as they would come out of the plain one."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import lazyexpr as lx

VALUES = np.array([[4.0, np.nan, 1, 9], [2, 3, 5, 7]])


def updated(a, b):
    c = b * 2
    c += a
    return c, a


ON_BOTH = [
    lambda a, b: np.sqrt(a * b) + 1,
    lambda a, b: (2 - a, -a / a, np.float32(2) * b, b**2),
    lambda a, b: (a > 2) & ~(b > 4),
    lambda a, b: (a - a.mean()) / a.std() + b.max() * np.sum(a) - np.var(a),
    lambda a, b: np.clip(a, 2, 5) + np.hypot(a, b),
    lambda a, b: a * np.arange(4) + np.asarray(a),
    lambda a, b: np.where(a > 2, a, 0) * len(a) + a.values,
    updated,
]
CALLED = [lambda a, b: a[1:] + a[:-1], lambda a, b: a.fillna(0), lambda a, b: a.cumsum()]


def assert_alike(got, want):
    assert type(got) is type(want)
    if isinstance(want, tuple):
        list(map(assert_alike, got, want))
    elif isinstance(want, pd.Series):
        pd.testing.assert_series_equal(got, want)
        assert got.attrs == want.attrs
    elif isinstance(want, xr.DataArray):
        xr.testing.assert_allclose(got, want)
        xr.testing.assert_identical(got.copy(data=want.data), want)
    else:
        np.testing.assert_allclose(got, want, strict=True)


def series(labels, names):
    made = [
        pd.Series(row, pd.Index(labels, name="key"), name=x) for row, x in zip(VALUES, names, strict=True)
    ]
    made[0].attrs["unit"] = "m"
    return made


def data_arrays(labels, names):
    first = xr.DataArray(
        VALUES[0], {"x": ("x", labels, {"unit": "s"})}, "x", name=names[0], attrs={"unit": "m"}
    )
    return first, xr.DataArray(
        VALUES.T + 1, {"x": first.x, "y": [5, 6], "day": 3}, ("x", "y"), name=names[1]
    ).T


@pytest.mark.parametrize("make", [series, data_arrays])
@pytest.mark.parametrize("number", range(len(ON_BOTH + CALLED)))
@pytest.mark.filterwarnings("ignore:fuse cannot replay")
def test_labels_names_and_attributes(number, make):
    function = (ON_BOTH + CALLED)[number]
    fused = lx.fuse(function, strict=function in ON_BOTH)
    for labels, names in [([3, 1, 2, 0], "pp"), ([7, 8, 9, 6], "pp"), (list("wxyz"), "pq")]:
        assert_alike(fused(*make(labels, names)), function(*make(labels, names)))


@pytest.mark.parametrize("make", [series, data_arrays])
def test_labels_that_differ_are_aligned(make):
    fused, (a, b) = lx.fuse(lambda a, b: a * b), make([0, 1, 2, 3], "pp")
    fused(a, b)
    _, other = make([3, 2, 1, 5], "pp")
    with pytest.warns(RuntimeWarning, match="aligned"):
        assert_alike(fused(a, other), a * other)


def test_a_reduction_over_a_named_dimension():
    _, b = data_arrays([0, 1, 2, 3], "pq")
    assert_alike(lx.fuse(lambda b: b - b.mean("x"), strict=True)(b), b - b.mean("x"))


@pytest.mark.filterwarnings("ignore:fuse cannot replay")
def test_pandas_keeps_its_own_division_by_zero_and_its_own_types():
    for s in (pd.Series([1, 0, 4]), pd.Series([1, None, 4], dtype="Int64")):
        assert_alike(lx.fuse(lambda s: 8 // s)(s), 8 // s)


def test_a_result_has_the_indexes_of_its_argument():
    plain = xr.DataArray([1.0, 2.0], {"a": [1, 2], "c": ("a", [5, 6])}, "a")
    stacked = plain.expand_dims(b=[3, 4]).stack(z=("a", "b"))
    fused = lx.fuse(lambda x: x * 2, strict=True)
    for x in (plain, plain.set_xindex("c"), plain.drop_indexes("a"), stacked):
        xr.testing.assert_identical(fused(x), x * 2)
        assert list(fused(x).xindexes) == list((x * 2).xindexes)
