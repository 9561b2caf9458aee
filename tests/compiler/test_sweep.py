"""The exhaustive float32 sweep sees the faults that it looks for."""

import numpy as np
import pytest

import lazyexpr as lx
from scripts.sweep_float32 import FUNCTIONS, Tally, cpu_oracle, sweep

ORACLE = cpu_oracle()._replace(chunk=64)
ONE, INFINITY = 0x3F800000, 0x7F800000


def judged(got, true):
    tally = Tally()
    tally.add(ORACLE, np.float32([5, 7]), np.float32([1, got]), np.float64([1, true]))
    return tally


@pytest.mark.parametrize(
    ("got", "true", "error"),
    [(1 + 3 * 2**-23, 1, 3), (-2, -2 + 2.5 * 2**-23, 2.5), (0, 2.25 * 2**-149, 2.25)],
)
def test_errors_are_in_ulps_of_the_true_value(got, true, error):
    tally = judged(got, true)
    assert (tally.worst, tally.worst_at, tally.misrounded) == (error, 7, 1)
    assert not tally.keeps_guarantee("exp")


@pytest.mark.parametrize(
    ("got", "true"),
    [(np.nan, 1), (1, np.nan), (np.inf, 3e38), (3e38, 1e39), (-np.inf, np.inf), (0.0, -0.0), (2**-149, 0)],
)
def test_wrong_special_values_are_counted(got, true):
    tally = judged(got, true)
    assert (tally.wrong_specials, tally.special_at) == (1, 7)
    assert not tally.keeps_guarantee("exp")


def test_a_fault_at_one_negative_input_is_found(monkeypatch):
    sin, culprit = lx.sin, -(1 + 100 * 2**-23)
    monkeypatch.setattr(lx, "sin", lambda x: sin(x) + (x == culprit) * np.float32(1e-6))
    tally = sweep("sin", ORACLE, range(ONE, ONE + 200))
    assert (tally.inputs, tally.worst_at) == (400, culprit)
    assert not tally.keeps_guarantee("sin")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_sweep_passes_around_zero_one_and_infinity(name):
    for start in (0, ONE - 100, INFINITY - 100):
        tally = sweep(name, ORACLE, range(start, start + 200))
        assert tally.keeps_guarantee(name), tally.row(name)
