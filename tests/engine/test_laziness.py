"""When work runs, and that it shows only as speed."""

import tracemalloc
import warnings

import numpy as np
import pytest

import lazyexpr as lx
from tests.checks import assert_like_numpy, assert_same, counting, noise, ramp, run_python, thread_count
from tests.fuzz.inputs import laid_out
from tests.support import host


def test_building_an_expression_runs_nothing(xp):
    x = xp.asarray(ramp(4, 4))
    with counting() as work:
        results = [x, x.T[1:], x + 1, (x + 1).T, x.sum(axis=0), x.cumsum(axis=0), x @ x]
        kinds = [result.kind for result in results]
        assert (results[4].shape, results[4].dtype, results[4].strides) == ((4,), np.float64, (8,))
    assert kinds == ["container", "container", "mapper", "mapper", "reduce", "scan", "complex"]
    assert work.launches == work.compiles == work.library_calls == 0


@pytest.mark.parametrize("ask", [lx.evaluate, np.asarray, float, int, bool, complex, repr, lx.Tensor.tolist])
def test_asking_for_a_value_computes_it_once(ask):
    y = lx.asarray(ramp(5)).sum() * 2
    with counting() as work:
        ask(y)
        ask(y)
    assert work.launches == 1 and y.kind == "container" and float(y) == 30


def test_an_assignment_runs_at_once():
    array = np.zeros(3)
    out, x = lx.asarray(array), lx.asarray(ramp(3))
    out[...] = x * 2
    assert_same(array, [2.0, 4, 6])
    out[1:] += x[1:]
    assert_same(array, [2.0, 6, 9])
    assert lx.negative(x, out=out) is out
    assert_same(array, [-1.0, -2, -3])


def test_an_ndarray_on_the_left_stays_lazy():
    x = lx.asarray(ramp(3))
    with counting() as work:
        results = [ramp(3) * x, np.float64(2) * x, np.sqrt(x), np.sum(x)]
    assert [result.kind for result in results] == ["mapper"] * 3 + ["reduce"]
    assert work.launches == work.fallbacks == 0


def test_what_numpy_computes_is_counted_with_its_reason():
    with counting() as work:
        assert_same(np.gcd(lx.arange(6), 4), np.gcd(np.arange(6), 4))
    assert work.fallbacks == 1 and list(work.reasons) == ["fallback: numpy.gcd"]


def test_a_scalar_result_is_a_value(xp):
    def program(xp, x):
        element, of_pending, total = x[1], (x * 2)[1], x.sum()
        alias = total
        total += 1
        x[0], x[1] = x[1], x[0]
        x[2, ...] += 5  # with an ellipsis it is a view
        return element, of_pending, total, alias

    assert_like_numpy(xp, program, ramp(4))


def test_item_assignment_to_a_value_reaches_nothing_else(xp):
    """NumPy's scalars refuse it, but the Array API has only arrays, and its libraries rely on it."""
    x = xp.asarray(ramp(2))
    element, total = x[0], x.sum()
    reader = total + 1
    element[...], total[...] = 5, 7
    assert (float(element), float(total), float(reader)) == (5, 7, 4)
    assert_same(x, ramp(2))


def test_floating_point_trouble_raises_no_warning(xp):
    x = xp.asarray(np.array([0.0, -1.0, 1e308]))
    with warnings.catch_warnings(action="error"), np.errstate(all="raise"):
        results = lx.evaluate(1 / x, xp.sqrt(x), x * 10, x[0] / x[0])
    assert [np.isfinite(host(result)).all() for result in results] == [False] * 4


def test_a_repeated_statement_is_neither_planned_nor_compiled(xp):
    x, out = xp.asarray(ramp(100)), xp.empty(100)
    out[...] = x * 2.5 + 1.5
    with counting() as work:
        for scale in (3.0, 1.5, 0.0):
            out[...] = xp.asarray(ramp(100)) * scale + 1.5
            assert_same(out, ramp(100) * scale + 1.5)
    assert (work.plans, work.compiles, work.launches) == (0, 0, 3)


def test_one_kernel_serves_other_sizes():
    lx.evaluate(lx.tanh(lx.zeros((300, 200))).sum(axis=1))
    with counting() as work:
        assert_same(lx.tanh(lx.zeros((123, 250))).sum(axis=1), np.zeros(123))
    assert work.compiles == 0


REPEATABLE = {
    "long sum": ((700_001,), lambda x: x.sum()),
    "long scan": ((700_001,), lambda x: x.cumsum()),
    "long product": ((700_001,), lambda x: (x * 1e-4 + 1).cumprod()),
    "rows": ((301, 1003), lambda x: lx.exp(x) / lx.exp(x).sum(axis=1, keepdims=True)),
    "columns": ((1003, 701), lambda x: x.var(axis=0)),
    "few columns": ((200_003, 3), lambda x: x.cumsum(axis=0)),
    "few rows": ((3, 200_003), lambda x: x.mean(axis=1)),
}


@pytest.mark.parametrize("name", REPEATABLE)
def test_bits_depend_on_neither_threads_nor_alignment(name):
    shape, program = REPEATABLE[name]
    values, results = noise(shape, np.float32) - 1, set()
    with counting() as work:
        for threads, shift in [(1, 0), (2, 4), (3, 1), (7, 20), (2, 0)]:
            memory, _ = laid_out(np.zeros(values.nbytes + shift), np.uint8, at_end=False)
            array = memory[shift:].view(np.float32).reshape(shape)
            array[...] = values
            with thread_count(threads):
                results.add(host(program(lx.asarray(array))).tobytes())
    assert len(results) == 1 and work.threaded_launches >= 4


def test_every_reader_of_a_live_reduction_sees_one_value(xp):
    array = noise((40, 70), np.float32)
    x = xp.asarray(array)
    total = x.sum(axis=1, keepdims=True)
    share = host(x / total)
    assert total.kind == "container"
    assert_same(share, array / host(total))
    assert_same(x.T / total.T, share.T)


def test_a_long_loop_reuses_a_few_kernels_in_bounded_memory(tmp_path):
    """In a process of its own, as the peak and the compiles depend on what other tests leave in caches."""
    printed = run_python(
        """
        import tracemalloc

        x = lx.zeros(10)
        for step in range(60_000):
            if step == 50_000:
                tracemalloc.start()
            x = x + 1
        peak = tracemalloc.get_traced_memory()[1]
        np.testing.assert_array_equal(np.asarray(x), np.full(10, 60_000.0), strict=True)
        print(lx.stats().compiles, peak)
        """,
        LAZYEXPR_CACHE_DIR=str(tmp_path),
    )
    compiles, peak = map(int, printed.split())
    assert compiles <= 4 and peak < 1_000_000


def test_a_loop_does_not_pin_every_array_that_it_has_read():
    total, size = lx.zeros(1 << 22), 8 << 22
    tracemalloc.start()
    for _ in range(30):
        total = total + lx.asarray(np.zeros(1 << 22))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not total.any() and peak < 16 * size


def test_a_long_chain_of_views_needs_no_recursion():
    x = lx.arange(20_000) * 2
    for _ in range(19_998):
        x = x[1:]
    assert_same(x, [39_996, 39_998])


def test_arithmetic_on_known_scalars_folds_at_once():
    x = lx.asarray(ramp(3))
    with counting() as work:
        assert float(lx.sqrt(x[2] * x[2] + 16) - x[0]) == 4
    assert work.launches == 0
