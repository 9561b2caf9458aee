"""cuBLAS through ctypes. It thinks in columns, so it is asked for the transposed product."""

import ctypes
import functools
import itertools
import math
from collections.abc import Callable, Iterator
from ctypes import c_int, c_int64, c_void_p
from typing import Any, NamedTuple

import numpy as np

from lazyexpr.dtypes import C64, C128, F16, F32, F64
from lazyexpr.expression.layout import Layout
from lazyexpr.runtime.cuda.driver import CudaError, Device

# cudaDataType and cublasComputeType_t. Neither of the latter allows TF32.
_TYPES = {F16: (2, 68), F32: (0, 68), F64: (1, 70), C64: (4, 68), C128: (5, 70)}
_DEFAULT_ALGORITHM = -1
_NO_REDUCED_PRECISION_SUMS = 16  # a cublasMath_t
_INT_LIMIT = 2**31
# For each multiprocessor in one call, under a watchdog: 0.2 s of float64 on GPUs that do two in a cycle.
_WATCHED_MULTIPLY_ADDS = 1 << 29


class _Stack(NamedTuple):
    """Matrices as cuBLAS takes them, counted in elements."""

    is_transposed: bool
    leading: int
    batch_stride: int

    def offset(self, matrix: int, row: int) -> int:
        return matrix * self.batch_stride + row * (1 if self.is_transposed else self.leading)


@functools.cache
def library() -> Any:
    """None if it is not installed, or if it cannot be loaded."""
    from cuda import pathfinder

    try:
        return ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib("cublas").abs_path)
    except (OSError, RuntimeError):
        return None


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(library(), name)(*arguments):
        raise CudaError(f"{name} failed with status {status}")


@functools.cache
def handle(gpu: Device) -> c_void_p | None:
    """None if cuBLAS cannot start here, as when it is newer than the driver or has dropped this GPU."""
    if library() is None:
        return None
    made = c_void_p()
    with gpu:
        if library().cublasCreate_v2(ctypes.pointer(made)):
            return None
        _call("cublasSetStream_v2", made, c_void_p(int(gpu.stream)))
        _call("cublasSetMathMode", made, c_int(_NO_REDUCED_PRECISION_SUMS))
    return made


def product(left: Layout, right: Layout, result: Layout, gpu: Device) -> Callable[[list[int]], None] | None:
    """A function of the three addresses, if cuBLAS can compute this product."""
    a, b, c = map(_stack, (left, right, result))
    (m, k), n, batches = left.shape[-2:], right.shape[-1], math.prod(result.shape[:-2])
    if not (a and b and c) or c.is_transposed or max(m, n, k, batches) >= _INT_LIMIT or not handle(gpu):
        return None
    data_type, compute_type = map(c_int, _TYPES[result.dtype])
    one_and_zero = np.array([[1], [0]], F32 if result.dtype == F16 else result.dtype)

    most_rows = batches * m
    if gpu.has_watchdog:
        cost = n * k * (4 if result.dtype.kind == "c" else 1)
        most_rows = max(_WATCHED_MULTIPLY_ADDS * gpu.multiprocessors // max(cost, 1), 1)

    def multiply(addresses: list[int]) -> None:
        alpha, beta = (c_void_p(number.ctypes.data) for number in one_and_zero)
        for matrices, rows in _panels(batches, m, most_rows):
            skipped = a.offset(matrices.start, rows.start), b.offset(matrices.start, 0)
            first, second, out = (
                (
                    c_void_p(address + elements * result.dtype.itemsize),
                    data_type,
                    c_int(stack.leading),
                    c_int64(stack.batch_stride),
                )
                for address, stack, elements in zip(
                    addresses, (a, b, c), (*skipped, c.offset(matrices.start, rows.start)), strict=True
                )
            )
            shape = map(c_int, (b.is_transposed, a.is_transposed, n, len(rows), k))
            manner = c_int(len(matrices)), compute_type, c_int(_DEFAULT_ALGORITHM)
            arguments = *shape, alpha, *second, *first, beta, *out, *manner
            with gpu:
                _call("cublasGemmStridedBatchedEx", handle(gpu), *arguments)
            if most_rows < batches * m:
                gpu.flush()
        gpu.precede_followers()

    return multiply


def _panels(batches: int, rows: int, most_rows: int) -> Iterator[tuple[range, range]]:
    """Several whole matrices at a time, or else some rows of one."""
    step = max(most_rows // rows, 1)
    for batch, row in itertools.product(range(0, batches, step), range(0, rows, most_rows)):
        yield range(batches)[batch : batch + step], range(rows)[row : row + most_rows]


def _stack(layout: Layout) -> _Stack | None:
    size = layout.dtype.itemsize
    if layout.dtype not in _TYPES or any(stride % size or stride < 0 for stride in layout.strides):
        return None
    *batch, rows, columns = zip(layout.shape, (stride // size for stride in layout.strides), strict=True)
    batch = [(extent, stride) for extent, stride in batch if extent > 1]
    if any(outer != extent * inner for (_, outer), (extent, inner) in itertools.pairwise(batch)):
        return None
    for is_transposed, (count, pitch), (length, step) in ((False, rows, columns), (True, columns, rows)):
        leading = pitch if count > 1 else length
        if (step == 1 or length == 1) and length <= leading < _INT_LIMIT:
            return _Stack(is_transposed, leading, batch[-1][1] if batch else 0)
    return None
