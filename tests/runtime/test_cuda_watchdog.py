"""A GPU that drives a display. The stand-in's watchdog counts instructions, and not seconds."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyexpr as lx
from lazyexpr.runtime.cuda import watchdog
from lazyexpr.runtime.cuda.driver import CudaError
from tests.support import host

A = np.random.default_rng(0).integers(-9, 9, (160, 256))
LONG = {
    "map": lambda x: x * x + 1,
    "split scan": lambda x: x.cumsum(),
    "product": lambda x: x.T[:, :16] @ x[:16],
}


@pytest.mark.parametrize("name", LONG)
def test_a_long_launch_goes_in_parts(driver, unusual_gpu, monkeypatch, name):
    monkeypatch.setattr(watchdog, "_WORK_FOR_A_MULTIPROCESSOR", 2000)
    lx.evaluate(LONG[name](unusual_gpu().asarray(A)))
    lx.synchronize()
    limit = max(launch.instructions for launch in driver.launches) // 2
    assert_array_equal(host(LONG[name](unusual_gpu(watchdog=limit).asarray(A))), LONG[name](A))
    assert driver.calls["cuStreamQuery"] == driver.calls["cuLaunchKernel"] > 2


def test_additions_that_meet_carry_on_in_the_next_launch(driver, unusual_gpu, monkeypatch):
    monkeypatch.setattr("lazyexpr.compiler.plan.cuda_scatters._WATCHED_TASKS", 1)
    gpu, rng = unusual_gpu(watchdog=10**9), np.random.default_rng(0)
    a, key, values = np.zeros((2, 3)), rng.integers(0, 2, 400), rng.random((400, 3))
    lx.add_at(x := gpu.asarray(a), key, gpu.asarray(values))
    np.add.at(a, key, values)
    assert_array_equal(host(x), a)
    assert driver.calls["cuStreamQuery"] == 5


def test_work_that_cannot_be_cut_is_refused_before_it_ends_cuda(unusual_gpu):
    gpu = unusual_gpu(watchdog=10**9)
    ones = lx.broadcast_to(gpu.asarray(np.ones(1, np.float32)), (1 << 32,))
    with pytest.raises(CudaError, match=r"must run in order.*drives a display"):
        float(lx.scan(lambda a, b: a + b, ones, 0, ordered=True).max())
    assert float(ones[:5].sum()) == 5


def test_a_timeout_is_explained(driver, unusual_gpu):
    lx.evaluate(unusual_gpu(watchdog=100).asarray(A) + 1)
    with pytest.raises(CudaError, match=r"LAUNCH_TIMEOUT.*drives a display"):
        lx.synchronize()
    assert driver.reset().kind == "watchdog"
