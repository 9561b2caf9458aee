"""Memory on a GPU, and copies of bytes to and from it."""

import contextlib
import os
import weakref
from collections.abc import Callable

from lazyexpr.runtime.cuda import driver
from lazyexpr.runtime.cuda.allocators import allocator
from lazyexpr.runtime.cuda.driver import CudaError, Device
from lazyexpr.runtime.memory import Storage


def allocate(nbytes: int, device: str) -> Storage:
    """The stream frees it after the launches that are queued by then, so they need not hold it."""
    gpu = driver.device(device)
    source = allocator(gpu)
    try:
        address = source.take(nbytes)
    except MemoryError:
        raise MemoryError(f"{device} is out of memory: {nbytes} bytes cannot be allocated") from None
    storage = Storage(None, address, nbytes)
    on_release(storage, gpu, lambda: source.give_back(address, nbytes))
    return storage


def on_release(holder: object, gpu: Device, action: Callable[[], object]) -> None:
    def finish() -> None:
        # A forked child has no context, and after a fault the next call that can raise will report it.
        if gpu.process == os.getpid():
            with contextlib.suppress(CudaError):
                action()

    weakref.finalize(holder, finish).atexit = False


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
