"""What other libraries make of the results of `lazyexpr.numpy` is what they make of NumPy's."""

import array
import hashlib
import io
import json
import numbers
import sqlite3
import statistics
import sys

import numpy
import pandas as pd
import pytest
import xarray
from matplotlib.figure import Figure
from PIL import Image
from scipy import integrate, interpolate, linalg, ndimage, signal, sparse, special, stats

import lazyexpr.numpy
from lazyexpr.numpy import _sizes


def stored(value):
    with sqlite3.connect(":memory:") as database:
        result = database.execute("select ?", (value,)).fetchone()
    database.close()
    return result


def written(x):
    (stream := io.BytesIO()).write(x if sys.version_info >= (3, 12) else x.data)
    return hashlib.sha1(stream.getvalue()).hexdigest()


def drawn(x, grid):
    axes = Figure().subplots()
    return axes.plot(x, x * 2)[0].get_ydata(), axes.imshow(grid).get_array().data, axes.hist(x)[0]


def after(made, x):
    x += 1
    return made


USES = """
json.dumps([x.mean(), x[3], grid.max()]), stored(x.sum()), isinstance(x.argmax(), numbers.Integral)
statistics.fmean(x), sum(x), max(x), array.array("d", x).tolist(), bytes(x), written(x), bytearray(k)
frame.iloc[x > 0.5], frame[x > 0.5], frame.loc[(x > 0.2) & (k > 0)], frame.index[~(x > 0.5)], frame.iloc[k]
series.groupby(k % 2).sum(), frame.groupby(np.random.default_rng(0).integers(3, size=n)).mean()
series + x, x * series, x > series, np.maximum(x, series)
series.clip(upper=x.mean()), series.where(x > 0.5, x)
after(pd.Series(x), x), after(pd.DataFrame({"x": x}), x), after(pd.DataFrame(grid), grid)
after(frame.assign(y=x), x), after(pd.Index(x), x).size, pd.cut(x, 3).codes, pd.isna(x)
pd.DataFrame(grid).where(grid > 0.5), grid * pd.DataFrame(grid), pd.DataFrame(grid).mask(grid > 0.5, grid * 2)
pd.DataFrame([{"mean": x.mean()}]), np.corrcoef(series, x), series.isin(x).all(), pd.Series(x, index=x * 2)
(xarray.DataArray(grid * 2) + 1).mean("dim_0").values, xarray.DataArray(grid).rolling(dim_0=2).sum().values
numpy.asarray(Image.fromarray((grid * 255).astype(np.uint8))), numpy.asarray(Image.fromarray(grid > 0.5))
numpy.asarray(Image.fromarray(np.stack([grid * 255] * 3, axis=-1).astype(np.uint8)))
ndimage.gaussian_filter(grid * 2, 1), ndimage.label(grid > 0.5)[1], signal.lfilter([1, 1], [1], x * 2)
special.erf(x * 2), special.logsumexp(grid, axis=0), stats.zscore(x), stats.norm.pdf(x), linalg.svdvals(grid)
sparse.csr_array(grid) @ grid.T[:, :2], (grid.T[:2] @ sparse.csr_array(grid))
interpolate.interp1d(x, x * 2)(x)
integrate.solve_ivp(lambda t, y: -np.asarray(y) * 0.5, (0, 1), x, t_eval=[1]).y, integrate.trapezoid(x * 2)
numpy.ma.masked_less(x, 0.5).sum(), (x + numpy.ma.masked_less(x, 0.5)).count(), drawn(x, grid * 2)
"""


def assert_same(got, want):
    if isinstance(want, tuple):
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    elif isinstance(want, pd.Series | pd.DataFrame):
        assert type(got) is type(want) and got.index.equals(want.index)
        assert_same(got.to_numpy(), want.to_numpy())
    elif isinstance(want, numpy.ndarray | pd.Index | float):
        numpy.testing.assert_allclose(numpy.asarray(got), numpy.asarray(want), 1e-12, 1e-12, strict=True)
    else:
        assert got == want


@pytest.mark.parametrize("n", [64, 65_536])
@pytest.mark.parametrize("source", USES.strip().splitlines())
def test_a_library_gets_what_it_would_from_numpy(source, n):
    _sizes.forget_shapes()
    results = []
    for np in (lazyexpr.numpy, numpy):
        x = np.linspace(0, n - 1, n) / n  # eighths and the like, whose sums are exact
        given = {"np": np, "n": n, "x": x, "k": (x * 5).astype(int), "grid": x.reshape(int(n**0.5), -1) * 1}
        series = pd.Series(numpy.arange(n) / 4)
        results.append(eval(source, {**LIBRARIES, **given, "series": series, "frame": series.to_frame("s")}))
    assert_same(*results)


LIBRARIES = {
    **{
        module.__name__.rpartition(".")[2]: module
        for module in (array, json, numbers, statistics, numpy, xarray)
    },
    **{
        module.__name__.rpartition(".")[2]: module
        for module in (integrate, interpolate, linalg, ndimage, signal)
    },
    **{"sparse": sparse, "special": special, "stats": stats, "pd": pd, "Image": Image},
    **{function.__name__: function for function in (stored, written, drawn, after)},
}
