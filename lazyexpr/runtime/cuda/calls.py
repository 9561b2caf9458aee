"""Library calls: matrix products, in cuBLAS if it can take them, and scatters that are sorted."""

import functools
from collections.abc import Callable

import numpy as np

from lazyexpr.compiler.plan import cuda_products, cuda_scatters
from lazyexpr.compiler.plan.cuda_expansion import Expansion
from lazyexpr.compiler.plan.steps import Call
from lazyexpr.counters import count_reason, launched, totals
from lazyexpr.runtime.cuda import buffers, cublas
from lazyexpr.runtime.cuda.driver import Device
from lazyexpr.runtime.cuda.launches import Launcher, word
from lazyexpr.runtime.runner import PreparingRunner, Run, Runner


def runner(call: Call, gpu: Device) -> Runner:
    layouts = [layout for _, _, layout in call.arrays]
    if isinstance(call.function, cuda_scatters.SortedScatter):
        return _Expanded(call, cuda_scatters.expansion(call.function.op, layouts), gpu)
    if call.function not in (np.matmul, np.outer):
        raise NotImplementedError(
            f"{call.function.__name__} has no GPU form: move the operands with to_device()"
        )
    left, right, result = layouts
    matrices = cuda_products.as_matrices(left, right, result, is_outer=call.function is np.outer)
    if multiply := cublas.product(*matrices, gpu):
        return Runner(functools.partial(_in_cublas, call, multiply))
    reason = "a matrix product ran as a generated kernel, not in cuBLAS"
    return _Expanded(call, cuda_products.expansion(*matrices), gpu, reason)


def described(call: Call) -> str:
    if isinstance(call.function, cuda_scatters.SortedScatter):
        return "the updates are sorted by where they go, and then made in parallel"
    return "cuBLAS if it is installed and takes these layouts, or else a generated kernel"


def _in_cublas(call: Call, multiply: Callable[[list[int]], None], slots: list[bytes]) -> None:
    totals.library_calls += 1
    launched(call, multiply)(_addresses(call, slots))


class _Expanded(PreparingRunner):
    def __init__(self, call: Call, expansion: Expansion, gpu: Device, reason: str | None = None) -> None:
        self._call, self._gpu, self._reason = call, gpu, reason
        self._temporaries = expansion.temporaries
        self._launchers = [Launcher(launch, gpu) for launch in expansion.launches]
        super().__init__()

    def prepared(self) -> Run:
        temporaries = [buffers.allocate(nbytes, self._gpu.name) for nbytes in self._temporaries]
        kernels = [launcher.prepared() for launcher in self._launchers]

        def run(slots: list[bytes]) -> None:
            totals.library_calls += 1
            totals.temporary_bytes += sum(self._temporaries)
            if self._reason:
                count_reason(self._reason)
            addresses = _addresses(self._call, slots) + [storage.address for storage in temporaries]
            own_slots = list(map(word, addresses))
            for kernel in kernels:
                kernel(own_slots)

        return run


def _addresses(call: Call, slots: list[bytes]) -> list[int]:
    return [int.from_bytes(slots[slot], "little") + offset for slot, offset, _ in call.arrays]
