"""Importing this module makes `Tensor` one of Dask's chunk types. `import lazyexpr` alone does not.

Dask joins a chain of blockwise operations into one task, within which tensors stay pending and fuse.
They are computed when the task ends: a pending result holds its inputs, so Dask could otherwise never
free a chunk, and a reduction would gather the whole array in memory.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import dask.local
from dask.array import register_chunk_type
from dask.callbacks import local_callbacks
from dask.sizeof import sizeof
from dask.tokenize import normalize_token

from lazyexpr.api.core.handle import on_host
from lazyexpr.api.tensor import Tensor, evaluate
from lazyexpr.engine import evaluation, failures
from lazyexpr.expression.node import Node

__all__: list[str] = []


def _after_local_task(key: Any, result: Any, *_: Any) -> None:
    parts = result.values() if type(result) is dict else [result]  # a mean's total and count, say
    evaluate(*(part for part in parts if isinstance(part, Tensor)))


@contextlib.contextmanager
def _local_callbacks(callbacks: Any = None) -> Iterator[list[Any]]:
    """Gives every local compute our callback, which `Callback.register` would not.

    A compute empties Dask's set of registered callbacks and puts back what it found. So one that starts
    during another sees none, and if it also ends later, they are lost for good.
    """
    with local_callbacks(callbacks) as others:
        yield [(None, None, None, _after_local_task, None), *others]


def _bytes_held(tensor: Tensor) -> int:
    """A cluster's worker asks this as a task ends, on the task's thread. It is true only once computed."""
    evaluate(tensor)
    return tensor.nbytes


def _token(tensor: Tensor) -> Any:
    """What names a task: a hash of the elements, whether they were computed before or not."""
    return "lazyexpr", tensor.device, normalize_token(on_host(tensor.to_device("cpu")))


def dask_setup(worker: Any) -> None:
    """Dask calls this in each worker that preloads the module.

    A worker ignores errors in `sizeof`, so whatever can fail, such as an index, is checked in its task.
    """
    failures.process_checker = _check_now


def _check_now(node: Node) -> None:
    evaluation.evaluate([node])


register_chunk_type(Tensor)
dask.local.local_callbacks = _local_callbacks
sizeof.register(Tensor, _bytes_held)
normalize_token.register(Tensor, _token)
