"""SciPy and scikit-learn computing with tensors through the Array API.

SciPy reads SCIPY_ARRAY_API when it is imported, so the calls run in one interpreter of their own.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
import sklearn
from scipy import cluster, fft, integrate, signal, special, stats
from sklearn import decomposition, discriminant_analysis, linear_model, metrics, naive_bayes, preprocessing

import lazyexpr as lx

SCIPY = {
    "logsumexp": lambda x, y: special.logsumexp(x, axis=1),
    "softmax": lambda x, y: special.softmax(x, axis=1),
    "gammaln": lambda x, y: special.gammaln(x),
    "zscore": lambda x, y: stats.zscore(x),
    "skew": lambda x, y: stats.skew(x),
    "ttest": lambda x, y: stats.ttest_ind(x[:20], x[20:]).pvalue,
    "pearsonr": lambda x, y: stats.pearsonr(x[:, 0], x[:, 1]).statistic,
    "rfft": lambda x, y: fft.rfft(x, axis=0),
    "dct": lambda x, y: fft.dct(x),
    "fftconvolve": lambda x, y: signal.fftconvolve(x[:, 0], x[:5, 1]),
    "trapezoid": lambda x, y: integrate.trapezoid(x, axis=0),
    "whiten": lambda x, y: cluster.vq.whiten(x),
}
SCIKIT_LEARN = {
    "PCA": lambda x, y: decomposition.PCA(2, svd_solver="full").fit_transform(x),
    "LDA": lambda x, y: discriminant_analysis.LinearDiscriminantAnalysis().fit(x, y).predict_proba(x),
    "Ridge": lambda x, y: linear_model.Ridge(solver="svd").fit(x[:, 1:], x[:, 0]).predict(x[:, 1:]),
    "StandardScaler": lambda x, y: preprocessing.StandardScaler().fit_transform(x),
    "MinMaxScaler": lambda x, y: preprocessing.MinMaxScaler().fit_transform(x),
    "GaussianNB": lambda x, y: naive_bayes.GaussianNB().fit(x, y).predict_proba(x),
    "f1_score": lambda x, y: metrics.f1_score(y, y // 2, average=None, zero_division=0),
    "roc_curve": lambda x, y: metrics.roc_curve(y > 0, x[:, 0])[1],
    "rbf_kernel": lambda x, y: metrics.pairwise.rbf_kernel(x),
    "r2_score": lambda x, y: metrics.r2_score(x, x * 0.9, multioutput="raw_values"),
}
CALLS = SCIPY | SCIKIT_LEARN


def samples():
    labels = np.arange(40) % 3
    return np.random.default_rng(0).normal(size=(40, 4)) + labels[:, None], labels


def on_tensors(name):
    with sklearn.config_context(array_api_dispatch=True):
        return CALLS[name](*map(lx.asarray, samples()))


def kind_and_launches_of_softmax():
    x = lx.asarray(samples()[0])
    before = lx.stats().launches
    result = special.softmax(x * 2, axis=1)
    kind = result.kind
    lx.evaluate(result)
    return kind, lx.stats().launches - before


@pytest.fixture(scope="module")
def dispatching():
    with (
        pytest.MonkeyPatch.context() as patch,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as interpreter,
    ):
        patch.setenv("SCIPY_ARRAY_API", "1")
        yield lambda *call: interpreter.submit(*call).result()


@pytest.mark.parametrize("name", CALLS)
def test_with_dispatch_tensors_give_a_tensor_of_numpys_values(dispatching, name):
    result = dispatching(on_tensors, name)
    assert isinstance(result, lx.Tensor)
    np.testing.assert_allclose(np.asarray(result), CALLS[name](*samples()), 1e-10, 1e-13, strict=True)


def test_scipys_own_softmax_fuses_into_one_kernel(dispatching):
    assert dispatching(kind_and_launches_of_softmax) == ("mapper", 1)


@pytest.mark.parametrize("name", CALLS)
def test_without_dispatch_tensors_serve_as_any_array_does(name):
    x, y = samples()
    result = CALLS[name](lx.asarray(x / 2) * 2, lx.asarray(y))
    np.testing.assert_allclose(np.asarray(result), CALLS[name](x, y), 1e-10, 1e-13, strict=True)
