"""Checking and timing a workload on a GPU."""

import dataclasses
import functools
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import lazyexpr as lx
from lazyexpr.runtime.cuda import cublas, driver

DEVICE = "cuda:0"
BATCHES = 5
BALLAST_BYTES = 1 << 24


class Contender(NamedTuple):
    start: Callable  # queues the work, and returns its results
    wait: Callable  # for those results
    fetch: Callable  # one of them, as an ndarray


def fetched(tensor):
    return np.asarray(tensor.to_device("cpu"))


def machine():
    gpu, version = driver.device(DEVICE), driver.call("cuDriverGetVersion")
    return {
        "GPU": driver.call("cuDeviceGetName", 100, gpu.handle).partition(b"\0")[0].decode(),
        "architecture": f"sm_{gpu.arch}, with {gpu.multiprocessors} multiprocessors",
        "memory": f"{driver.call('cuDeviceTotalMem', gpu.handle) / 2**30:.1f} GiB",
        "driver": f"for CUDA {version // 1000}.{version % 1000 // 10}",
        "memory pools": "yes" if gpu.attribute("MEMORY_POOLS_SUPPORTED") else "no",
        "watchdog": "yes" if gpu.has_watchdog else "no",
        "cuBLAS": "yes" if cublas.handle(gpu) else "no",
    }


def reduced(workload):
    """The workload at a size that an interpreter can run, which still spans several blocks."""

    def shrunk(shape):
        if len(shape) == 1:
            return (min(shape[0], 20_003),)
        if len(shape) > 2:
            return tuple(min(extent, 11) for extent in shape)
        rows, columns = shape
        if columns <= 1024:
            return min(rows, 9_000 // columns + 1), columns
        return (1100, 68) if workload.group != "map" else (132, 132)

    first, *others = workload.shapes
    extents = dict(zip(first, shrunk(first), strict=True))  # so that the others still broadcast with it
    shapes = shrunk(first), *(tuple(extents.get(extent, extent) for extent in shape) for shape in others)
    return dataclasses.replace(workload, shapes=shapes)


def check(workload, arrays, *answers):
    """Against NumPy in float64, to within rounding errors of the size of the largest result."""
    tolerance = 2e-5 if workload.dtype == np.float32 else 1e-11
    exact = workload.run(np, *(array.astype(np.float64) for array in arrays))
    for expected, *results in zip(exact, *answers, strict=True):
        largest = np.abs(expected).max()
        for result in results:
            if result.dtype != workload.dtype or result.shape != np.shape(expected):
                raise AssertionError(f"{workload.name} gives {result.dtype} of shape {result.shape}")
            error = np.abs(result - expected).max() / largest
            if not error <= tolerance:
                raise AssertionError(f"{workload.name} is off by {error:.1e}")


def with_lazyexpr(workload, arrays, decorate=lambda function: function):
    inputs = [lx.asarray(array, device=DEVICE) for array in arrays]
    start = functools.partial(decorate(lambda *xs: lx.evaluate(*workload.run(lx, *xs))), *inputs)
    return Contender(start, lambda _: lx.synchronize(), fetched)


def seconds(contender, repeats):
    """The best of several batches, each of which ends with a wait. The first may also compile."""
    best = float("inf")
    for _ in range(min(BATCHES, repeats)):
        began = time.perf_counter()
        for _ in range(repeats):
            results = contender.start()
        contender.wait(results)
        best = min(best, (time.perf_counter() - began) / repeats)
    return best


def device_seconds(start, repeats):
    """Other work holds the stream while the calls are queued, so that the GPU never waits for Python."""
    gpu, best = driver.device(DEVICE), float("inf")
    ballast = copier(BALLAST_BYTES * repeats)
    with gpu:
        began, ended = (driver.call("cuEventCreate", 0) for _ in range(2))
    for _ in range(min(BATCHES, repeats)):
        for _ in range(repeats // 2):
            ballast()
        gpu.enqueue("cuEventRecord", began)
        for _ in range(repeats):
            start()
        gpu.enqueue("cuEventRecord", ended)
        gpu.synchronize()
        best = min(best, driver.call("cuEventElapsedTime", began, ended) / 1e3 / repeats)
    return best


def copier(nbytes):
    """Queues the driver's own copy, which reads and writes `nbytes` in all."""
    pair = lx.zeros((2, nbytes // 512 * 256 + 256), "uint8", device=DEVICE)
    target, source = (row.__cuda_array_interface__["data"][0] for row in pair)
    return lambda: driver.device(DEVICE).enqueue("cuMemcpyDtoDAsync", target, source, pair.shape[1])


def measure(workload, repeats):
    """The bytes of its inputs and results, and its times. It raises unless the results are right."""
    arrays = workload.inputs(np.random.default_rng(0))
    contenders = {"plain": with_lazyexpr(workload, arrays), "fused": with_lazyexpr(workload, arrays, lx.fuse)}
    figures = {name: seconds(contender, repeats) for name, contender in contenders.items()}
    answers = [list(map(fetched, contender.start())) for contender in contenders.values()]
    check(workload, arrays, *answers)
    figures["bytes"] = sum(x.nbytes for x in (*arrays, *answers[0]))
    figures["kernels"] = device_seconds(contenders["fused"].start, repeats)
    figures["copy"] = device_seconds(copier(figures["bytes"]), repeats)
    return figures
