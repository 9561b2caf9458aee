"""xarray, pandas and matplotlib, handed tensors in place of ndarrays."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import lazyexpr as lx
from lazyexpr.dtypes import SUPPORTED

STAYS_LAZY = {
    "arithmetic": lambda a: np.exp(-a) * 2 + a.isel(time=0),
    "anomaly": lambda a: (a - a.mean("time")) / a.std("time"),
    "sum": lambda a: (a * a).sum("place"),
    "extremes": lambda a: a.max("place") - a.min("place"),
    "variance": lambda a: a.var(ddof=1),
    "keeping NaN": lambda a: a.mean("time", skipna=False),
    "count": lambda a: a.count("time"),
    "masks": lambda a: a.where(a > 0).fillna(-1),
    "transpose": lambda a: (a + 1).T.sel(time=slice(2, 4)),
    "cumsum": lambda a: a.cumsum("time"),
    "shift": lambda a: a.shift(time=1) - a,
    "concat": lambda a: xr.concat([a, a * 2], "run"),
}
MAY_COMPUTE = {
    "median": lambda a: a.median("time"),
    "median keeping NaN": lambda a: a.median("time", skipna=False),
    "quantile": lambda a: a.quantile(0.25, "time", skipna=False),
    "argmax": lambda a: a.argmax("time"),
    "rolling": lambda a: a.rolling(time=3).mean(),
    "groupby": lambda a: a.groupby(a.time % 2).mean(),
    "weighted": lambda a: a.weighted(a.time).mean("time"),
    "dot": lambda a: xr.dot(a, a, dim="time"),
    "differentiate": lambda a: a.differentiate("time"),
    "isin": lambda a: a.round().isin([0, 1]),
    "cross": lambda a: xr.cross(a[:, :3], a[:, 1:], dim="place"),
}


def labelled(convert):
    values = np.random.default_rng(0).normal(size=(6, 4))
    values[1, 2] = np.nan
    return xr.DataArray(convert(values), dims=("time", "place"), coords={"time": np.arange(6)})


def assert_same_as_on_ndarrays(result, operation):
    assert isinstance(result.data, lx.Tensor)
    expected = operation(labelled(np.asarray))
    assert result.dtype == expected.dtype
    xr.testing.assert_allclose(result.as_numpy(), expected, rtol=1e-13)


@pytest.mark.parametrize("name", STAYS_LAZY)
def test_xarray_computes_nothing_until_values_are_asked_for(name):
    before = lx.stats()
    result = STAYS_LAZY[name](labelled(lx.asarray))
    assert (lx.stats().launches, lx.stats().fallbacks) == (before.launches, before.fallbacks)
    assert result.data.kind != "container"
    assert_same_as_on_ndarrays(result, STAYS_LAZY[name])


@pytest.mark.parametrize("name", MAY_COMPUTE)
def test_xarray_finds_the_functions_that_the_standard_lacks(name):
    assert_same_as_on_ndarrays(MAY_COMPUTE[name](labelled(lx.asarray)), MAY_COMPUTE[name])


@pytest.mark.parametrize("dtype", SUPPORTED, ids=str)
def test_pandas_takes_a_tensors_dtype(dtype):
    values = np.arange(6).astype(dtype)
    pending = lx.arange(6).astype(dtype)
    pd.testing.assert_series_equal(pd.Series(pending), pd.Series(values))
    pd.testing.assert_frame_equal(pd.DataFrame({"a": pending}), pd.DataFrame({"a": values}))
    pd.testing.assert_frame_equal(pd.DataFrame(pending.reshape(3, 2)), pd.DataFrame(values.reshape(3, 2)))


def test_pandas_columns_go_to_tensors_and_back():
    frame = pd.DataFrame({"price": np.float32([1, 2, 4]), "count": np.int16([3, 2, 1])}, index=list("abc"))
    price, count = lx.asarray(frame["price"]), lx.asarray(frame["count"])
    expected = frame["price"] * frame["count"]
    frame["total"] = price * count
    pd.testing.assert_series_equal(frame["total"], expected, check_names=False)
    pd.testing.assert_series_equal(frame["price"] * count, expected, check_names=False)
    pd.testing.assert_series_equal(price * frame["count"], expected, check_names=False)
    assert list(frame[np.asarray(price > 1)].index) == ["b", "c"]


def picture(xp):
    x = xp.arange(40) / 10
    y = x * (4 - x)
    figure = Figure(figsize=(3, 2), dpi=60)
    lines, points, bars, image, contours, arrows = figure.subplots(2, 3).flat
    lines.plot(x, y)
    lines.fill_between(x, y, y / 2, where=x > 1)
    lines.axhline(y.max())
    points.scatter(x, y, c=x * y, s=y + 1)
    bars.hist(y, bins=5)
    bars.bar(x[::10], y[::10])
    image.imshow(x[:, None] * y)
    contours.contourf(*xp.meshgrid(x, x), x[:, None] * y)
    arrows.errorbar(x[::8], y[::8], yerr=x[::8] / 4)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())


def test_matplotlib_draws_the_same_pixels():
    expected = picture(np)
    assert len(np.unique(expected)) > 100
    np.testing.assert_array_equal(picture(lx), expected)
