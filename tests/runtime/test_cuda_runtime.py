"""Devices, copies, memory and errors, against the stand-in's driver."""

import contextlib
import ctypes
import functools
import gc
import itertools
import os
import subprocess
import sys
import threading
import types
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyexpr as lx
from lazyexpr.engine.statements import forget
from lazyexpr.runtime.cuda import buffers, cublas
from lazyexpr.runtime.cuda.driver import CudaError, call, device
from tests.support import has_real_gpu, host

ROOT = Path(__file__).parents[2]
A = np.arange(60, dtype=np.float32).reshape(6, 10)


def test_each_gpu_has_one_name(driver):
    assert lx.zeros(3, device="cuda").device == lx.zeros(3, device="cuda:0").device == "cuda:0"
    x = lx.asarray(A, device="cuda:1")
    assert x.to_device("cuda:1") is x and lx.asarray(x) is x
    assert (x + 1).device == lx.ones_like(x).device == x.sum().device == "cuda:1"


@pytest.mark.parametrize("source", ["cpu", "cuda:0", "cuda:1"])
@pytest.mark.parametrize("target", ["cpu", "cuda:0"])
def test_strided_copies_in_every_direction(driver, source, target):
    x, y = lx.asarray(A, device=source, copy=True), lx.zeros((10, 6), "float64", device=target)
    assert_array_equal(host(x[::-2, 1:8].T.to_device(target)), A[::-2, 1:8].T)
    y[1::2, ::-1] = (x + 1)[:, ::2].T
    y[0] = [1, 2, 3, 4, 5, 6]
    x[...] = -1
    expected = np.zeros((10, 6))
    expected[1::2, ::-1], expected[0] = (A + 1)[:, ::2].T, range(1, 7)
    assert_array_equal(host(y), expected)


def test_a_copy_keeps_the_order_of_axes_and_takes_empty_arrays(gpu):
    assert gpu.asarray(A.T).strides == A.T.strides
    assert host(gpu.asarray(A[:0]) + 1).shape == (0, 10)


def test_launches_are_asynchronous_and_memory_is_pooled(driver):
    x = lx.asarray(A, device="cuda")
    driver.calls.clear()
    x += 1
    lx.evaluate(x * 2)
    assert driver.calls["cuLaunchKernel"] == 2 and not driver.calls["cuStreamSynchronize"]
    assert driver.calls["cuMemAllocAsync"] == driver.calls["cuMemFreeAsync"] == 1
    lx.synchronize()
    assert not any(stream.queue for stream in driver.devices[0].streams)
    pool = driver.devices[0].pool
    assert pool.reserved > pool.used
    lx.release_memory()
    assert pool.reserved == pool.used


def test_a_device_without_pools_reuses_its_memory_without_waiting(driver, unusual_gpu):
    x = unusual_gpu(pools=False).asarray(A)
    held = driver.devices[0].allocated
    driver.calls.clear()
    for _ in range(10):
        (x,) = lx.evaluate(x[::-1] + 1)
    assert driver.calls["cuMemAlloc"] == 1 and not driver.calls["cuStreamSynchronize"]
    lx.release_memory()  # while the launches that use the spare block are still queued
    assert driver.devices[0].allocated == held
    assert_array_equal(host(x), A + 10)


def test_a_device_without_pools_gives_up_spare_blocks_before_it_runs_out(driver, unusual_gpu):
    gpu = unusual_gpu(pools=False)
    gc.collect()
    driver.capacity = driver.devices[0].allocated + driver.devices[0].pool.used + 100_000
    for count in (70_000, 80_000, 90_000):
        assert host(gpu.ones(count, "int8")).sum() == count
    with pytest.raises(MemoryError, match="cuda:0 is out of memory"):
        lx.evaluate(gpu.ones(110_000, "int8"))


def test_nothing_leaks(driver):
    gc.collect()
    before = set(driver.allocations)
    x = lx.ones(40_000, device="cuda")
    assert float((x.cumsum() - x.mean()).max()) == 39_999
    del x
    assert set(driver.allocations) == before


def test_a_forked_child_frees_nothing(driver, monkeypatch, unusual_gpu):
    x = unusual_gpu().asarray(A)
    monkeypatch.setattr(device("cuda:0"), "process", os.getppid())
    gc.collect()
    driver.calls.clear()
    del x
    assert not driver.calls


def test_a_program_may_end_with_tensors_on_a_gpu(driver):
    program = """
from tests import standin
import lazyexpr as lx, os
standin.install()
x = os.outlives_our_modules = lx.evaluate(lx.ones(3, device="cuda") + 1)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=ROOT)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_callers_context_is_left_current(driver):
    other = device("cuda:1")
    with other:
        assert float(lx.ones(3, device="cuda:0").sum()) == 3
        assert int(call("cuCtxGetCurrent")) == int(other.context)


def test_another_thread_may_use_the_gpu(gpu):
    x, totals = gpu.asarray(A), []
    thread = threading.Thread(target=lambda: totals.append(float(x.sum())))
    thread.start()
    thread.join()
    assert totals == [A.sum()]


def test_values_are_fetched_only_on_request(gpu):
    x = gpu.asarray(A)
    assert x.tolist() == A.tolist() and x[1, 2].item() == 12 and bool(x.any()) and "59." in repr(x)
    for use in (np.asarray, np.array, np.linalg.svd, lambda x: np.add.reduceat(x, [0])):
        with pytest.raises(TypeError, match="to_device"):
            use(x)


def test_operands_on_different_devices(gpu):
    x = gpu.asarray(A)
    for other in (A, lx.asarray(A)):
        with pytest.raises(ValueError, match=r"different devices \(cpu and cuda:0\)"):
            x + other
    with pytest.raises(ValueError, match="different devices"):
        lx.add(x, 1, out=lx.empty(A.shape))
    with pytest.raises(ValueError, match="avoid a copy"):
        gpu.asarray(A, copy=False)


@pytest.mark.parametrize("name", ["gpu", "cuda:", "cuda:-1", "cuda:0x", 0])
def test_a_malformed_device(name):
    with pytest.raises(ValueError, match="unknown device"):
        lx.zeros(1, device=name)


def test_no_such_device(driver):
    with pytest.raises(ValueError, match="no device 'cuda:2': this machine has 2"):
        lx.zeros(1, device="cuda:2")


def test_running_out_of_memory_can_be_survived(driver):
    x = lx.asarray(A, device="cuda")
    with pytest.raises(MemoryError, match="cuda:0 is out of memory"):
        lx.evaluate(lx.broadcast_to(x, (1 << 24, 6, 10)) + 1)
    assert_array_equal(host(x + 1), A + 1)


@pytest.mark.parametrize("needs_memory", [lx.cumsum, lambda ones: ones @ ones])  # for their tiles
def test_a_plan_that_runs_out_of_memory_writes_nothing(driver, monkeypatch, needs_memory):
    ones = lx.evaluate(lx.ones(20_000, "int64", device="cuda"))[0]
    small, long = lx.zeros(5, device="cuda"), lx.zeros(needs_memory(ones).shape, "int64", device="cuda")
    allocate, failures = buffers.allocate, 0

    def exhausted(*arguments):
        if next(allowance, None) is None:
            raise MemoryError
        return allocate(*arguments)

    for spare in itertools.count():
        allowance = iter(range(spare))
        with monkeypatch.context() as patch, contextlib.suppress(MemoryError):
            patch.setattr(buffers, "allocate", exhausted)
            lx.assign((small, small + 1), (long, needs_memory(ones)))
            break
        failures += 1
        assert not host(small).any() and not host(long).any()
    assert failures and (host(small) == 1).all() and host(long).max() == 20_000


def test_a_fault_in_a_kernel_is_raised(driver):
    lx.evaluate(lx.empty(10, device="cuda").sum())  # the stand-in objects to reading unwritten memory
    with pytest.raises(CudaError, match="cuStreamSynchronize failed"):
        lx.synchronize()
    assert driver.reset() is not None


def test_an_error_in_the_data_leaves_the_destination_untouched(gpu):
    x, exponents = gpu.ones(3000, "int32"), gpu.arange(3000).astype("int32") - 2000
    with pytest.raises(ValueError, match="negative integer powers"):
        x[...] = (x + 1) ** exponents
    assert (host(x) == 1).all()


def last_error(prelude, **environment):
    program = f"import sys, lazyexpr as lx; {prelude}; lx.zeros(1, device='cuda')"
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, env=os.environ | environment
    )
    return done.stderr.splitlines()[-1]


def test_without_the_extra_explain_works_and_running_does_not():
    prelude = "sys.modules['cuda'] = None; lx.explain(lx.ones(3) + 1, device='cuda').kernels[0].assembly"
    assert "pip install cuda-bindings" in last_error(prelude)


@pytest.mark.skipif(has_real_gpu() or os.path.exists("/dev/nvidiactl"), reason="this machine has a driver")
def test_without_a_driver(driver):
    assert "no NVIDIA driver" in last_error("pass")


def test_eager_mode_refuses_a_gpu():
    assert "LAZYEXPR_EAGER" in last_error("pass", LAZYEXPR_EAGER="1")


@pytest.fixture
def gemm_calls(driver, monkeypatch):
    """A cuBLAS of one function, which follows the reference's column-major definition in NumPy."""
    calls = []

    def matrices(pointer, dtype, leading, stride, shape, is_transposed):
        _, rows, columns = shape
        assert leading >= (columns if is_transposed else rows)
        steps = (stride, leading, 1) if is_transposed else (stride, 1, leading)
        region = driver.memory.near(pointer)
        strides = [step * dtype.itemsize for step in steps]
        region.written[:] = 1
        return np.ndarray(shape, dtype, region.bytes, pointer - region.base, strides)

    def gemm(*arguments):
        _, flip_a, flip_b, m, n, k, alpha, *rest, batches, _, _ = (argument.value for argument in arguments)
        dtype = np.dtype({0: "f4", 1: "f8", 5: "c16"}[rest[1]])
        lx.synchronize()
        a, b, c = (
            matrices(pointer, dtype, leading, stride, (batches, *shape), flip)
            for (pointer, _, leading, stride), shape, flip in (
                (rest[:4], (m, k), flip_a),
                (rest[4:8], (k, n), flip_b),
                (rest[9:], (m, n), 0),
            )
        )
        one, zero = (np.frombuffer(ctypes.string_at(at, dtype.itemsize), dtype) for at in (alpha, rest[8]))
        c[...] = one * (a @ b) + zero
        calls.append(batches)

    library = types.SimpleNamespace(cublasGemmStridedBatchedEx=gemm)
    library.cublasCreate_v2 = lambda handle: setattr(handle.contents, "value", 1)
    library.cublasSetStream_v2 = library.cublasSetMathMode = lambda *_: 0
    monkeypatch.setattr(cublas, "library", lambda: library)
    monkeypatch.setattr(cublas, "handle", functools.cache(cublas.handle.__wrapped__))
    forget()  # plans remember which way their products go
    yield calls
    forget()


@pytest.mark.parametrize(
    ("product", "batches"),
    [
        (lambda a, b: a[0] @ b[0], [1]),
        (lambda a, b: a[:, 1:, :5].mT @ b[:, :6, 2:], [3]),
        (lambda a, b: a @ b[1, :5].T, [3]),
        (lambda a, b: a[0, 0] @ b[2], [1]),
        (lambda a, b: a @ b[0, :, 3], [3]),
        (lambda a, b: a[:, ::-1] @ b, []),
    ],
)
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_products_go_to_cublas_when_it_takes_the_layouts(gemm_calls, product, batches, dtype):
    a, b = (
        np.random.default_rng(0).integers(-5, 5, shape).astype(dtype) for shape in [(3, 7, 11), (3, 11, 11)]
    )
    assert_array_equal(host(product(*(lx.asarray(x, device="cuda") for x in (a, b)))), product(a, b))
    assert gemm_calls == batches


def test_a_cublas_that_cannot_start_leaves_products_to_the_generated_kernel(gemm_calls):
    cublas.library().cublasCreate_v2 = lambda _: 1  # CUBLAS_STATUS_NOT_INITIALIZED
    x = lx.asarray(A, device="cuda")
    assert_array_equal(host(x @ x.T), A @ A.T)
    assert not gemm_calls


@pytest.mark.parametrize(("rows", "batches"), [(4, [1] * 6), (15, [2, 1]), (21, [3])])
@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1)])
def test_under_a_watchdog_cublas_gets_a_panel_at_a_time(
    gemm_calls, unusual_gpu, monkeypatch, rows, batches, order
):
    gpu = unusual_gpu(watchdog=10**9, multiprocessors=1)
    monkeypatch.setattr(cublas, "_WATCHED_MULTIPLY_ADDS", rows * 7 * 5)
    a, b = np.arange(147.0).reshape(3, 7, 7).transpose(order), np.arange(105.0).reshape(3, 7, 5)
    assert_array_equal(host(gpu.asarray(a) @ gpu.asarray(b)), a @ b)
    assert gemm_calls == batches
