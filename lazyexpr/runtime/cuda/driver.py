"""The CUDA driver. Every call goes through `call`, which turns a bad status into an exception.

A device is used through its primary context, which PyTorch and CuPy share, and has one stream.
Launches, copies, allocations and frees are all ordered on that stream.
"""

import functools
import os
import weakref
from typing import Any

from lazyexpr import locks

OLDEST_ARCH = 75
# Libraries that name no stream work on the legacy default one, so ours keeps in order with that.
_BLOCKING = 0
_DISABLE_TIMING = 2


class CudaError(RuntimeError):
    pass


@functools.cache
def api() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise CudaError("using a GPU needs an extra package: pip install 'lazyexpr[cuda]'") from error
    try:
        (status,) = driver.cuInit(0)
    except RuntimeError as error:
        raise CudaError("no NVIDIA driver was found: libcuda cannot be loaded") from error
    if status:
        raise CudaError(f"the NVIDIA driver cannot start: {status.name}")
    return driver


def call(name: str, *arguments: Any) -> Any:
    """The function's result, if it has one."""
    outcome = getattr(api(), name)(*arguments)
    if outcome[0]:
        raise _error(name, outcome[0])
    return outcome[1] if len(outcome) > 1 else None


def _error(name: str, status: Any) -> Exception:
    _, text = api().cuGetErrorString(status)
    kind = MemoryError if status.name == "CUDA_ERROR_OUT_OF_MEMORY" else CudaError
    return kind(f"{name} failed with {status.name}: {(text or b'').decode()}")


class Device:
    """As a context manager, it makes its context current and then restores the thread's own."""

    def __init__(self, ordinal: int) -> None:
        count = call("cuDeviceGetCount")
        if ordinal >= count:
            raise ValueError(f"there is no device 'cuda:{ordinal}': this machine has {count} GPU(s)")
        self.name = f"cuda:{ordinal}"
        self.process = os.getpid()
        # For memory that another library lends, its stream, which must stay behind our work.
        self.followers: weakref.WeakKeyDictionary[object, int] = weakref.WeakKeyDictionary()
        self._handle = call("cuDeviceGet", ordinal)
        self.arch = 10 * self._attribute("COMPUTE_CAPABILITY_MAJOR") + self._attribute(
            "COMPUTE_CAPABILITY_MINOR"
        )
        if self.arch < OLDEST_ARCH:
            raise CudaError(f"{self.name} is sm_{self.arch}, and kernels need sm_{OLDEST_ARCH} or later")
        self.multiprocessors: int = self._attribute("MULTIPROCESSOR_COUNT")
        self.context = call("cuDevicePrimaryCtxRetain", self._handle)
        with self:
            self.stream = call("cuStreamCreate", _BLOCKING)
            self._pool = call("cuDeviceGetDefaultMemPool", self._handle)
            # By default the pool gives freed memory back at each synchronisation.
            threshold = api().CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
            call("cuMemPoolSetAttribute", self._pool, threshold, api().cuuint64_t(2**64 - 1))

    def _attribute(self, name: str) -> int:
        which = getattr(api().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(call("cuDeviceGetAttribute", which, self._handle))

    def __enter__(self) -> None:
        call("cuCtxPushCurrent", self.context)

    def __exit__(self, *_: object) -> None:
        call("cuCtxPopCurrent")

    def enqueue(self, name: str, *arguments: Any) -> Any:
        """Call a function whose last argument is the stream."""
        with self:
            return call(name, *arguments, self.stream)

    def synchronize(self) -> None:
        self.enqueue("cuStreamSynchronize")

    def synchronize_all_streams(self) -> None:
        with self:
            call("cuCtxSynchronize")

    def release_memory(self) -> None:
        self.synchronize()
        call("cuMemPoolTrimTo", self._pool, 0)

    def wait_for(self, stream: Any, owner: "Device | None" = None) -> None:
        """Make later work here wait for what another stream, perhaps of another device, holds now."""
        _order(owner or self, stream, self, self.stream)

    def precede(self, stream: Any) -> None:
        """Make later work on another stream of this device wait for what has been queued here."""
        _order(self, self.stream, self, stream)

    def precede_followers(self) -> None:
        if self.followers:
            for stream in set(self.followers.copy().values()):
                self.precede(stream)


def _order(first_device: Device, first: Any, second_device: Device, second: Any) -> None:
    with first_device:
        event = call("cuEventCreate", _DISABLE_TIMING)
        try:
            call("cuEventRecord", event, first)
            with second_device:
                call("cuStreamWaitEvent", second, event, 0)
        finally:
            call("cuEventDestroy", event)


opened: dict[str, Device] = {}


def device(name: str) -> Device:
    """`name` is "cuda:N"."""
    if name not in opened:
        with locks.devices:
            if name not in opened:
                opened[name] = Device(int(name.removeprefix("cuda:")))
    return opened[name]
