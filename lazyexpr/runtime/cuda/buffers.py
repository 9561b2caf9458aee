"""Memory on a GPU, and copies of bytes to and from it."""

import os
import sys
import weakref
from collections.abc import Callable

from lazyexpr.runtime.cuda import driver
from lazyexpr.runtime.cuda.allocators import DriverPool, FreeLists, allocator
from lazyexpr.runtime.cuda.driver import CudaError, Device
from lazyexpr.runtime.memory import Storage


class _Block:
    """The owner of a storage, so it is freed only after whatever `on_release` does for that."""

    __slots__ = ("_address", "_gpu", "_nbytes", "_source")

    def __init__(self, gpu: Device, source: DriverPool | FreeLists, address: int, nbytes: int) -> None:
        self._gpu, self._source, self._address, self._nbytes = gpu, source, address, nbytes

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing():  # by when the driver may be gone, and this module's names too
            _finish(self._gpu, self._source.give_back, self._address, self._nbytes)


def allocate(nbytes: int, device: str) -> Storage:
    """The stream frees it after the launches that are queued by then, so they need not hold it."""
    gpu = driver.device(device)
    source = allocator(gpu)
    try:
        address = source.take(nbytes)
    except MemoryError:
        raise MemoryError(f"{device} is out of memory: {nbytes} bytes cannot be allocated") from None
    return Storage(_Block(gpu, source, address, nbytes), address, nbytes)


def on_release(holder: object, gpu: Device, action: Callable[[], object]) -> None:
    weakref.finalize(holder, _finish, gpu, action).atexit = False


def _finish(gpu: Device, action: Callable[..., object], *arguments: int) -> None:
    if gpu.process != os.getpid():  # a forked child has no context
        return
    try:
        action(*arguments)
    except CudaError:
        return  # after a fault, the next call that can raise will report it


def clear(address: int, nbytes: int, device: str) -> None:
    driver.device(device).enqueue("cuMemsetD8Async", address, 0, nbytes)


def copy(target: int, target_device: str, source: int, source_device: str, nbytes: int) -> None:
    """Between two devices. When this returns, host memory at either end is free to use."""
    if source_device == "cpu":
        gpu = driver.device(target_device)
        gpu.enqueue("cuMemcpyHtoDAsync", target, source, nbytes)
        gpu.synchronize()  # the driver reads pinned memory only when the copy's turn comes
    elif target_device == "cpu":
        gpu = driver.device(source_device)
        gpu.enqueue("cuMemcpyDtoHAsync", target, source, nbytes)
        gpu.synchronize()
    else:
        gpu, peer = driver.device(target_device), driver.device(source_device)
        gpu.wait_for(peer.stream)
        gpu.enqueue("cuMemcpyPeerAsync", target, gpu.context, source, peer.context, nbytes)
        peer.wait_for(gpu.stream)  # before it overwrites or frees the source
        peer.precede_followers()
