"""Masks, searches and histograms in `lazyexpr.numpy`, where keys are NumPy's own arrays."""

import contextlib

import numpy
import pytest

import lazyexpr.numpy as np
from tests.checks import counting, noise
from tests.fuzz.thresholds import lowered

SIZE = 2000


@pytest.fixture(autouse=True)
def small_arrays_are_lazy():
    with lowered("laziness"):
        yield


def arrays(module):
    return module.array(noise(SIZE)), module.array(noise(SIZE, seed=1)), (noise(SIZE, seed=2) * 9).astype(int)


def add_at(np, x, y, k):
    totals = numpy.zeros(14)
    np.add.at(totals, k, x * y)
    return totals


def masked_update(np, x, y, k):
    x[y > 1] = x[y > 1] * 2 + y[y > 1]
    return x


KEYS = {
    "bincount": lambda np, x, y, k: np.bincount(k),
    "histogram": lambda np, x, y, k: np.histogram(x + y, 100)[0],
    "searchsorted": lambda np, x, y, k: np.searchsorted(numpy.arange(3.0), x * 2),
    "digitize": lambda np, x, y, k: np.digitize(k, [3, 7]),
    "flatnonzero": lambda np, x, y, k: np.flatnonzero(x > y),
    "where": lambda np, x, y, k: np.where(x > y)[0],
    "method": lambda np, x, y, k: (x * (x > y)).nonzero()[0],
    "compress": lambda np, x, y, k: np.compress(x > y, k),
    "selected integers": lambda np, x, y, k: (x.reshape(40, 50) * 9).astype(int)[x.reshape(40, 50) > 1],
    "compared selection": lambda np, x, y, k: x[y > 1] > 1,
}
OTHERS = {
    "weights": lambda np, x, y, k: np.bincount(k, x * y),
    "histogram2d": lambda np, x, y, k: np.histogram2d(x, y * 2, 7)[0],
    "interp": lambda np, x, y, k: np.interp(x, [0.6, 1.2], [1, 5]) * y,
    "selection": lambda np, x, y, k: (x * 2)[y > 1],
    "sparse selection": lambda np, x, y, k: (x * 2)[y > 1.45],
    "rows": lambda np, x, y, k: x.reshape(-1, 4)[(y > 1)[:500]].mean(0),
    "add.at": add_at,
    "masked update": masked_update,
}


@pytest.mark.parametrize("name", KEYS | OTHERS)
def test_the_engine_does_it_and_keys_are_ndarrays(name):
    call, given = (KEYS | OTHERS)[name], arrays(np)
    with counting() as moved:
        got = call(np, *given)
        numpy.testing.assert_allclose(numpy.asarray(got), call(numpy, *arrays(numpy)), 1e-13, strict=True)
    assert moved.launches
    assert not moved.fallbacks
    assert name in OTHERS or type(got) is numpy.ndarray


def test_reductions_and_updates_under_a_mask_pick_nothing_out():
    x, y, _ = arrays(np)
    mask = y > 1
    with counting() as moved:
        mean = (x * y)[mask].mean()
        x[mask] = x[mask] * y[mask]
    assert moved.launches == 2
    assert mean == pytest.approx(numpy.asarray(x)[mask].mean(), rel=1e-13)


def test_a_selection_keeps_its_values_when_its_mask_and_its_source_change():
    x, y, _ = arrays(np)
    mask = y > 1
    wanted, first = numpy.array(x)[mask], x[mask]
    mask ^= True
    wanted_next, second = numpy.array(x)[mask], x[mask]
    numpy.asarray(x)[...] = 0
    numpy.testing.assert_array_equal(first, wanted)
    numpy.testing.assert_array_equal(second, wanted_next)


def test_a_few_rows_under_a_mask():
    x, mask = noise((SIZE, 3)), numpy.arange(SIZE) % 400 == 0
    for order in "CF":
        numpy.testing.assert_array_equal(np.array(x, order=order)[mask], x[mask], strict=True)


def test_errors_are_numpys_and_change_nothing():
    x, _, k = arrays(np)
    totals = numpy.zeros(5)
    with pytest.raises(IndexError, match="out of bounds"):
        np.add.at(totals, k, x * 2)
    assert not totals.any()
    with pytest.raises(ValueError, match=r"autodetected range of \[.*inf\] is not finite"):
        np.histogram(x * numpy.inf)
    with pytest.raises(IndexError, match="boolean index did not match"):
        x[numpy.ones(SIZE - 1, bool)]


@pytest.mark.parametrize("side", [9, 40])
def test_at_on_a_read_only_view_leaves_earlier_results_alone(side):
    def program(np):
        x = np.array(noise((side, side)))
        diagonal = np.diagonal(x)
        doubled = x * 2
        with contextlib.suppress(ValueError):  # which NumPy ought to raise, and may come to
            np.add.at(diagonal, numpy.arange(side), 1.0)
        return numpy.array([doubled, x])

    numpy.testing.assert_array_equal(program(np), program(numpy))
