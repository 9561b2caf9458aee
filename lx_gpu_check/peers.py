"""Other libraries on a GPU. Each makes a `Contender` of a workload and its inputs."""

import functools
import os

import numpy as np

import lazyexpr as lx
from lx_gpu_check.timing import DEVICE, Contender, fetched, seconds


class BorrowingError(Exception):
    """A fault of ours, though it shows only beside a peer."""


def with_cupy(workload, arrays):
    import cupy

    class Namespace:
        asin = staticmethod(cupy.arcsin)

        def __getattr__(self, name):
            return getattr(cupy, name)

    start = functools.partial(workload.run, Namespace(), *map(cupy.asarray, arrays))
    return Contender(start, lambda _: cupy.cuda.Device().synchronize(), cupy.asnumpy)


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
    return Contender(start, lambda _: torch.cuda.synchronize(), lambda result: result.cpu().numpy())


def with_jax(workload, arrays):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or it takes most of the memory
    import jax

    jax.config.update("jax_enable_x64", True)
    compiled = jax.jit(functools.partial(workload.run, jax.numpy))
    inputs = jax.device_put(arrays, jax.devices("gpu")[0])
    return Contender(functools.partial(compiled, *inputs), jax.block_until_ready, np.asarray)


PEERS = {"cupy": with_cupy, "jax": with_jax, "torch": with_torch}  # the slowest to compile comes last


def measure(peer, workload, repeats):
    """Its time for one call. Borrowing its results also tests the exchange of memory with it."""
    contender = PEERS[peer](workload, workload.inputs(np.random.default_rng(0)))
    for result in contender.start():
        expected = contender.fetch(result)
        try:
            np.testing.assert_array_equal(fetched(lx.asarray(result)), expected, strict=True)
        except Exception as error:
            raise BorrowingError(f"lazyexpr cannot read an array of {peer}: {error!r}") from error
    return seconds(contender, repeats)
