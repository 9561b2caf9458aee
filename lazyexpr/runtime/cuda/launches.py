"""Loading kernels and launching them. A launch returns at once, unless it has a failure to report."""

import ctypes
import functools
from collections.abc import Callable

from lazyexpr.codegen import cuda
from lazyexpr.counters import totals
from lazyexpr.ir.kernel import Carry, Kernel, walk
from lazyexpr.plan.cuda_addressing import Addressing
from lazyexpr.plan.cuda_lanes import WIDEST_ACCESS
from lazyexpr.plan.steps import Launch
from lazyexpr.runtime.cuda import buffers, driver, ptx
from lazyexpr.runtime.cuda.driver import CudaError, Device, call

_BLOCKS_PER_MULTIPROCESSOR = 64  # several rounds of resident blocks, so that the last one counts for little
_LOG_BYTES = 4096


class _Function:
    """A loaded kernel, which is unloaded when no plan or cache holds it."""

    def __init__(self, code: bytes, gpu: Device) -> None:
        option, log = driver.api().CUjit_option, bytearray(_LOG_BYTES)
        options = [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        with gpu:
            try:
                module = call("cuModuleLoadDataEx", code + b"\0", 2, options, [log, _LOG_BYTES])
            except CudaError as error:
                raise CudaError(f"{error}\n{log.partition(bytes(1))[0].decode()}".strip()) from None
            self.handle = call("cuModuleGetFunction", module, cuda.ENTRY.encode())

        def unload() -> None:
            gpu.synchronize()
            with gpu:
                call("cuModuleUnload", module)

        buffers.on_release(self, gpu, unload)


@functools.lru_cache(maxsize=1024)
def _function(kernel: Kernel, assumptions: cuda.Assumptions, gpu: Device) -> _Function:
    return _Function(ptx.compiled(cuda.llvm_ir(kernel, assumptions), gpu.arch), gpu)


def launcher(launch: Launch, gpu: Device) -> Callable[[list[bytes]], None]:
    kernel, addressing = launch.kernel, Addressing(launch)
    assert kernel.block is not None
    threads, task_count = kernel.block.threads, _word(launch.tasks)
    takes_tickets = any(isinstance(statement, Carry) for statement in walk(kernel.body))
    most_blocks = launch.tasks if takes_tickets else gpu.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR
    blocks = min(launch.tasks, most_blocks)
    shape = blocks, 1, 1, threads, 1, 1
    wide_arguments = sorted({run.access.argument for run in addressing.runs})

    @functools.lru_cache(maxsize=64)
    def variant(*misalignments: int) -> _Function:
        aligned = addressing.aligned(dict(zip(wide_arguments, misalignments, strict=True)))
        return _function(kernel, ptx.assumptions(addressing, aligned), gpu)

    def run(slots: list[bytes]) -> None:
        words = [slots[slot] for slot in launch.slots]
        function = variant(*[words[argument][0] % WIDEST_ACCESS for argument in wide_arguments])
        if launch.control_bytes:
            control = buffers.allocate(launch.control_bytes, gpu.name)
            buffers.clear(control.address, control.nbytes, gpu.name)
            words.append(_word(control.address))
        arguments = b"".join([launch.sizes, *words, task_count])
        if len(arguments) > cuda.PARAMETER_LIMIT:
            overflow = buffers.allocate(len(arguments), gpu.name)
            gpu.enqueue("cuMemcpyHtoDAsync", overflow.address, arguments, len(arguments))
            arguments = _word(overflow.address)
        parameters = ctypes.c_char_p(arguments)
        totals.launches += 1
        with gpu:
            call("cuLaunchKernel", function.handle, *shape, 0, gpu.stream, ctypes.addressof(parameters), 0)
        gpu.precede_followers()
        if launch.failures:
            number = ctypes.c_int32()
            buffers.copy(ctypes.addressof(number), "cpu", control.address, gpu.name, 4)
            if number.value:
                failure = launch.failures[number.value - 1]
                raise failure.exception(failure.message)

    return run


def _word(number: int) -> bytes:
    return number.to_bytes(8, "little")
