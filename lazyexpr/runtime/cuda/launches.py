"""Loading kernels and launching them. A launch returns at once, unless it has a failure to report."""

import ctypes
import functools
from collections.abc import Sequence

from lazyexpr.compiler.codegen import cuda
from lazyexpr.compiler.ir.kernel import Carry, Kernel, walk
from lazyexpr.compiler.plan.cuda_addressing import Addressing
from lazyexpr.compiler.plan.cuda_lanes import WIDEST_ACCESS
from lazyexpr.compiler.plan.steps import Launch
from lazyexpr.counters import launched, spends, totals
from lazyexpr.runtime.cuda import buffers, driver, ptx, watchdog
from lazyexpr.runtime.cuda.driver import CudaError, Device, call
from lazyexpr.runtime.memory import Storage
from lazyexpr.runtime.runner import Run, Runner

_BLOCKS_PER_MULTIPROCESSOR = 64  # several rounds of resident blocks, so that the last one counts for little
_MOST_VARIANTS = 64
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
@spends("compiling")
def _function(kernel: Kernel, assumptions: cuda.Assumptions, gpu: Device) -> _Function:
    return _Function(ptx.compiled(kernel, assumptions, gpu.arch), gpu)


class Launcher(Runner):
    """Its own memory is the kernel's control memory, and then any arguments too long to be parameters."""

    def __init__(self, launch: Launch, gpu: Device) -> None:
        kernel = launch.kernel
        assert kernel.block is not None
        self._launch, self._gpu, self._addressing = launch, gpu, Addressing(launch)
        takes_tickets = any(isinstance(statement, Carry) for statement in walk(kernel.body))
        most_blocks = launch.tasks if takes_tickets else gpu.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR
        self._grids = [
            (min(len(tasks), most_blocks), word(tasks.start) + word(tasks.stop))
            for tasks in watchdog.ranges(launch, gpu)
        ]
        self._threads = kernel.block.threads
        self._wide_arguments = sorted({run.access.argument for run in self._addressing.runs})
        self._variants: dict[tuple[int, ...], _Function] = {}
        argument_bytes = cuda.argument_bytes(kernel)
        self._own_bytes = launch.control_bytes + argument_bytes * (argument_bytes > cuda.PARAMETER_LIMIT)
        super().__init__(self._picking(launch.slots))

    def rearranged(self, order: list[int]) -> Run:
        return self._picking([order[slot] for slot in self._launch.slots])

    def _picking(self, places: Sequence[int]) -> Run:
        return lambda items: self._queue([items[place] for place in places], self._own_memory())

    def prepared(self) -> Run:
        own = self._own_memory()
        return lambda slots: self._queue([slots[slot] for slot in self._launch.slots], own)

    def _own_memory(self) -> Storage | None:
        return buffers.allocate(self._own_bytes, self._gpu.name) if self._own_bytes else None

    def _variant(self, words: list[bytes]) -> _Function:
        """The code for pointers that are aligned as these are."""
        remainders = tuple([words[argument][0] % WIDEST_ACCESS for argument in self._wide_arguments])
        if (function := self._variants.get(remainders)) is None:
            aligned = self._addressing.aligned(dict(zip(self._wide_arguments, remainders, strict=True)))
            function = _function(self._launch.kernel, ptx.assumptions(self._addressing, aligned), self._gpu)
            if len(self._variants) < _MOST_VARIANTS:
                self._variants[remainders] = function
        return function

    def _queue(self, words: list[bytes], own: Storage | None) -> None:
        totals.launches += 1
        launched(self._launch, self._start)(self._variant(words), words, own.address if own else 0)

    def _start(self, function: _Function, words: list[bytes], control: int) -> None:
        launch, gpu = self._launch, self._gpu
        if launch.control_bytes:
            buffers.clear(control, launch.control_bytes, gpu.name)
            words.append(word(control))
        common = launch.sizes + b"".join(words)
        for blocks, tasks in self._grids:
            arguments = common + tasks
            if len(arguments) > cuda.PARAMETER_LIMIT:
                gpu.enqueue("cuMemcpyHtoDAsync", control + launch.control_bytes, arguments, len(arguments))
                arguments = word(control + launch.control_bytes)
            gpu.launch(function.handle, blocks, self._threads, arguments)
            if len(self._grids) > 1:
                gpu.flush()
        gpu.precede_followers()
        if launch.failures:
            number = ctypes.c_int32()
            buffers.copy(ctypes.addressof(number), "cpu", control, gpu.name, 4)
            if number.value:
                failure = launch.failures[number.value - 1]
                raise failure.exception(failure.message)


def word(number: int) -> bytes:
    return number.to_bytes(8, "little")
