"""Check and time the workloads on a GPU, beside a device-to-device copy, CuPy, torch.compile and JAX.

    python -m benchmarks.gpu [--reduced] [--no-peers] [--repeats N] [WORKLOAD ...]

A contender's time is that of a call, with the inputs already on the device and every result in new
memory: the best of several batches, each of which ends with a synchronisation. "plain" builds its
expression in each call, as CuPy does; "fused" is under `lx.fuse`, as torch and JAX are compiled.

"kernels" is the GPU's own time for lazyexpr's launches, from events, and "copy" is the same for a copy
that moves as many bytes as the workload's inputs and results. The speed-up is that of "fused" over the
fastest peer. A peer that is not installed is left out.
"""

import argparse
import dataclasses
import functools
import importlib.util
import os
import statistics
import time

import numpy as np

import lazyexpr as lx
from benchmarks.awkward import AWKWARD
from benchmarks.workloads import WORKLOADS
from lazyexpr.runtime.cuda import driver

DEVICE = "cuda:0"
BATCHES = 5
BALLAST_BYTES = 1 << 24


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

    return dataclasses.replace(workload, shapes=tuple(map(shrunk, workload.shapes)))


def check(workload, arrays, *answers):
    """Against NumPy in float64, to within rounding errors of the size of the largest result."""
    tolerance = 2e-5 if workload.dtype == np.float32 else 1e-11
    exact = workload.run(np, *(array.astype(np.float64) for array in arrays))
    for expected, *results in zip(exact, *answers, strict=True):
        largest = np.abs(expected).max()
        for result in results:
            assert result.dtype == workload.dtype and result.shape == np.shape(expected)
            error = np.abs(result - expected).max() / largest
            assert error <= tolerance, f"{workload.name} is off by {error:.1e}"


# Each contender returns a function that starts the work, one that waits for results, and one that
# brings a result to the host.


def with_lazyexpr(workload, arrays, decorate=lambda function: function):
    inputs = [lx.asarray(array, device=DEVICE) for array in arrays]
    return (
        functools.partial(decorate(lambda *xs: lx.evaluate(*workload.run(lx, *xs))), *inputs),
        lambda _: lx.synchronize(),
        lambda result: np.asarray(result.to_device("cpu")),
    )


def with_cupy(workload, arrays):
    import cupy

    class Namespace:
        asin = staticmethod(cupy.arcsin)

        def __getattr__(self, name):
            return getattr(cupy, name)

    start = functools.partial(workload.run, Namespace(), *map(cupy.asarray, arrays))
    return start, lambda _: cupy.cuda.Device().synchronize(), cupy.asnumpy


def with_torch(workload, arrays):
    import torch

    class Namespace:
        tanh, sin, cos, asin, sqrt, exp = torch.tanh, torch.sin, torch.cos, torch.asin, torch.sqrt, torch.exp
        sum, mean, max, min, cumprod = torch.sum, torch.mean, torch.amax, torch.amin, torch.cumprod
        abs, log, maximum = torch.abs, torch.log, torch.maximum

        @staticmethod
        def cumsum(x, axis=0):
            return torch.cumsum(x, axis)

    compiled = torch.compile(workload.run, dynamic=False)
    start = functools.partial(compiled, Namespace, *(torch.as_tensor(a, device=DEVICE) for a in arrays))
    return start, lambda _: torch.cuda.synchronize(), lambda result: result.cpu().numpy()


def with_jax(workload, arrays):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or it takes most of the memory
    import jax

    jax.config.update("jax_enable_x64", True)
    compiled = jax.jit(functools.partial(workload.run, jax.numpy))
    inputs = jax.device_put(arrays, jax.devices("gpu")[0])
    return functools.partial(compiled, *inputs), jax.block_until_ready, np.asarray


OURS = {"plain": with_lazyexpr, "fused": functools.partial(with_lazyexpr, decorate=lx.fuse)}
PEERS = {"cupy": with_cupy, "torch": with_torch, "jax": with_jax}


def seconds(start, wait, repeats):
    best = float("inf")
    for _ in range(BATCHES):
        began = time.perf_counter()
        for _ in range(repeats):
            results = start()
        wait(results)
        best = min(best, (time.perf_counter() - began) / repeats)
    return best


def device_seconds(start, repeats):
    """Other work holds the stream while the calls are queued, so that the GPU never waits for Python."""
    gpu, best = driver.device(DEVICE), float("inf")
    ballast = copier(BALLAST_BYTES * repeats)
    with gpu:
        began, ended = (driver.call("cuEventCreate", 0) for _ in range(2))
    for _ in range(BATCHES):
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


def measure(workload, peers, repeats):
    arrays, times, answers = workload.inputs(np.random.default_rng(0)), {}, []
    for name, prepare in (OURS | peers).items():
        start, wait, fetch = prepare(workload, arrays)
        wait(start())
        times[name] = seconds(start, wait, repeats)
        if name in OURS:
            answers.append([fetch(result) for result in start()])
        if name == "fused":
            times["kernels"] = device_seconds(start, repeats)
    check(workload, arrays, *answers)
    times["copy"] = device_seconds(copier(sum(x.nbytes for x in (*arrays, *answers[0]))), repeats)
    return times


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD")
    parser.add_argument("--reduced", action="store_true", help="tiny sizes, to try the script itself")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--repeats", type=int, default=50, help="calls in each batch")
    options = parser.parse_args(arguments)
    if unknown := set(options.names) - {workload.name for workload in WORKLOADS + AWKWARD}:
        parser.error(f"unknown workloads: {', '.join(sorted(unknown))}")
    peers = {n: peer for n, peer in PEERS.items() if not options.no_peers and importlib.util.find_spec(n)}

    model = driver.call("cuDeviceGetName", 100, driver.call("cuDeviceGet", 0)).partition(b"\0")[0].decode()
    print(
        f"{model}; microseconds; peers left out: {', '.join(sorted(PEERS.keys() - peers.keys())) or 'none'}"
    )
    headings = ["copy", "kernels", "of copy", *OURS, *peers, *["speed-up"] * bool(peers)]
    print(f"{'':16}", *(f"{heading:>9}" for heading in headings))
    for suite in (WORKLOADS, AWKWARD):
        speed_ups = []
        for workload in suite:
            if options.names and workload.name not in options.names:
                continue
            times = measure(reduced(workload) if options.reduced else workload, peers, options.repeats)
            cells = {name: f"{time * 1e6:9.1f}" for name, time in times.items()}
            cells["of copy"] = f"{times['copy'] / times['kernels']:9.0%}"
            if peers:
                speed_ups.append(min(times[name] for name in peers) / times["fused"])
                cells["speed-up"] = f"{speed_ups[-1]:9.2f}"
            print(f"{workload.name:16}", *(cells[heading] for heading in headings), flush=True)
        if speed_ups:
            print(f"geometric mean of the speed-ups: {statistics.geometric_mean(speed_ups):.2f}")


if __name__ == "__main__":
    main()
