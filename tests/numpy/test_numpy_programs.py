"""Whole programs give NumPy's answers with nothing changed but the import, and their harness would notice."""

import numpy
import pytest

import lazyexpr.numpy
from benchmarks.numpy_programs import PROGRAMS, harness


@pytest.mark.parametrize("name", PROGRAMS)
def test_gives_numpys_answers(name):
    program = PROGRAMS[name]
    for got, want in zip(
        *(program.results(np, program.small) for np in (lazyexpr.numpy, numpy)), strict=True
    ):
        rtol = 1e-4 if want.dtype == numpy.float32 else 1e-9
        numpy.testing.assert_allclose(got, want, rtol=rtol, atol=1e-12, strict=True)


@pytest.mark.parametrize(
    "wrong", [[1.0, 2.00001], [1.0, numpy.nan], [[1.0, 2.0]], numpy.float32([1, 2])], ids=range(4)
)
def test_the_harness_notices_another_result(wrong):
    expected = [numpy.array([3, 4]), numpy.array([1.0, 2.0])]
    harness.check_agreement([expected[0], expected[1] + 1e-12], expected)
    for results in ([expected[0], numpy.array(wrong)], [expected[0] + 1, expected[1]]):
        with pytest.raises(harness.TrialError):
            harness.check_agreement(results, expected)


def test_every_trial_starts_with_an_empty_cache():
    first, second = (harness.trial("heat_2d", "lazyexpr.numpy", 250_000, 1, 120) for _ in range(2))
    assert first.compiles == second.compiles and first.compiles[0] > 0


def test_the_table_reports_a_failure_and_leaves_it_out_of_the_means(capsys, monkeypatch):
    monkeypatch.setitem(PROGRAMS, "knapsack", PROGRAMS["knapsack"]._replace(small=-1))
    assert harness.run(["knapsack", "pendulum"], later_runs=1, is_small=True) == ["knapsack"]
    header, _, failure, success, means = (
        row.split("|") for row in capsys.readouterr().out.strip().split("\n")
    )
    assert len(header) == len(failure) == len(success) == len(means)
    assert "failed" in failure[2] and "1 of 2" in means[1]
    assert (means[4], means[7]) == (success[4], success[7])


def test_a_program_is_stopped_at_its_timeout():
    with pytest.raises(harness.TrialError, match=r"over 0\.1 s"):
        harness.trial("gauss_seidel", "numpy", 10**6, 1000, 0.1)
