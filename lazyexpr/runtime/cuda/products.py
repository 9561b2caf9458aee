"""Matrix products: cuBLAS where it can be loaded and takes the layouts, and otherwise a generated kernel."""

import numpy as np

from lazyexpr.compiler.ir.kernel import Apply, Monoid
from lazyexpr.compiler.operators import OPERATORS
from lazyexpr.compiler.plan import planner
from lazyexpr.compiler.plan.cuda_schedule import Gpu
from lazyexpr.compiler.plan.steps import Call, Launch, Steps
from lazyexpr.counters import count_reason, launched, totals
from lazyexpr.dtypes import F32, is_half
from lazyexpr.expression import views
from lazyexpr.expression.layout import Layout, dense
from lazyexpr.expression.operations import LOAD, Reduce
from lazyexpr.expression.program import Entry
from lazyexpr.runtime.cuda import buffers, cublas
from lazyexpr.runtime.cuda.driver import Device
from lazyexpr.runtime.cuda.launches import Launcher
from lazyexpr.runtime.runner import PreparingRunner, Run


class Product(PreparingRunner):
    def __init__(self, call: Call, gpu: Device) -> None:
        self._call, self._gpu = call, gpu
        matrices = _as_matrices(call)
        self._in_cublas = cublas.product(*matrices, gpu)
        self._steps = Steps([], []) if self._in_cublas else _generated(*matrices, gpu)
        self._launchers = [Launcher(step, gpu) for step in self._steps.steps if isinstance(step, Launch)]
        super().__init__()

    def prepared(self) -> Run:
        temporaries = [buffers.allocate(nbytes, self._gpu.name) for nbytes in self._steps.temporaries]
        kernels = [launcher.prepared() for launcher in self._launchers]

        def run(slots: list[bytes]) -> None:
            totals.library_calls += 1
            addresses = [
                int.from_bytes(slots[slot], "little") + offset for slot, offset, _ in self._call.arrays
            ]
            if self._in_cublas:
                launched(self._call, self._in_cublas)(addresses)
                return
            count_reason("a matrix product ran as a generated kernel, not in cuBLAS")
            addresses += [storage.address for storage in temporaries]
            for kernel in kernels:
                kernel([address.to_bytes(8, "little") for address in addresses])

        return run


def _as_matrices(call: Call) -> tuple[Layout, Layout, Layout]:
    """The operands and the result as stacks of matrices, all with the same leading axes."""
    if call.function not in (np.matmul, np.outer):
        raise NotImplementedError(
            f"{call.function.__name__} has no GPU form: move the operands with to_device()"
        )
    left, right, result = (layout for _, _, layout in call.arrays)
    if call.function is np.outer:
        return _with_axis(left, 1), _with_axis(right, 0), result
    if right.ndim == 1:
        right, result = _with_axis(right, 1), _with_axis(result, result.ndim)
    if left.ndim == 1:
        left, result = _with_axis(left, 0), _with_axis(result, result.ndim - 1)
    left, right = (views.broadcast(x, result.shape[:-2] + x.shape[-2:]) for x in (left, right))
    return left, right, result


def _with_axis(layout: Layout, axis: int) -> Layout:
    shape, strides = layout.shape, layout.strides
    return layout.with_axes((*shape[:axis], 1, *shape[axis:]), (*strides[:axis], 0, *strides[axis:]))


def _generated(left: Layout, right: Layout, result: Layout, gpu: Device) -> Steps:
    """A sum of broadcast products, planned like any other expression."""
    dtype = F32 if is_half(result.dtype) else result.dtype
    factors = _with_axis(left, left.ndim), _with_axis(right, right.ndim - 2)
    shape = (*left.shape, right.shape[-1])
    step = Apply(2, dtype, OPERATORS["add"], (0, 1))
    total = Monoid("sum", (dtype,), (bytes(dtype.itemsize),), (step,), (2,), True, dtype.kind in "fc")
    entries = [
        *(Entry(LOAD, factor, ()) for factor in factors),
        *(Entry(OPERATORS["cast"], dense(x.shape, dtype, gpu.name), (k,)) for k, x in enumerate(factors)),
        Entry(OPERATORS["multiply"], dense(shape, dtype, gpu.name), (2, 3)),
        Entry(Reduce(total, (left.ndim - 1,)), dense(result.shape, dtype, gpu.name), (4,)),
        Entry(OPERATORS["cast"], dense(result.shape, result.dtype, gpu.name), (5,)),
    ]
    return planner.plan(entries, [(len(entries) - 1, result)], Gpu())
