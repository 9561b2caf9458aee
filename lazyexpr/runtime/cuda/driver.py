"""The CUDA driver. A bad status from any call becomes an exception.

A device is used through its primary context, which PyTorch and CuPy share, and has one stream.
Launches, copies, allocations and frees are all ordered on that stream.
"""

import ctypes
import functools
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lazyexpr import locks

OLDEST_ARCH = 75
# Libraries that name no stream work on the legacy default one, so ours keeps in order with that.
_BLOCKING = 0
_DISABLE_TIMING = 2
WATCHDOG_ADVICE = "this GPU drives a display, so it limits how long a kernel may run; use one that does not"


class CudaError(RuntimeError):
    pass


@functools.cache
def api() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise CudaError("using a GPU needs lazyexpr's `cuda` extra: pip install cuda-bindings") from error
    try:
        (status,) = driver.cuInit(0)
    except RuntimeError as error:
        raise CudaError("no NVIDIA driver was found: libcuda cannot be loaded") from error
    if status:
        raise CudaError(f"the NVIDIA driver cannot start: {status.name}")
    return driver


def call(name: str, *arguments: Any) -> Any:
    """The function's result, if it has one."""
    return checked(name, getattr(api(), name)(*arguments))


def checked(name: str, outcome: tuple[Any, ...]) -> Any:
    if outcome[0]:
        raise _error(name, outcome[0])
    return outcome[1] if len(outcome) > 1 else None


def _error(name: str, status: Any) -> Exception:
    _, text = api().cuGetErrorString(status)
    kind = MemoryError if status.name == "CUDA_ERROR_OUT_OF_MEMORY" else CudaError
    advice = f": {WATCHDOG_ADVICE}" * (status.name == "CUDA_ERROR_LAUNCH_TIMEOUT")
    return kind(f"{name} failed with {status.name}: {(text or b'').decode()}{advice}")


class Device:
    """As a context manager, it makes its context current and then restores the thread's own."""

    def __init__(self, ordinal: int) -> None:
        count = call("cuDeviceGetCount")
        if ordinal >= count:
            raise ValueError(f"there is no device 'cuda:{ordinal}': this machine has {count} GPU(s)")
        self.name = f"cuda:{ordinal}"
        self.process = os.getpid()
        self._api = api()
        # For memory that another library lends, its stream, which must stay behind our work.
        self.followers: weakref.WeakKeyDictionary[object, int] = weakref.WeakKeyDictionary()
        self.handle = call("cuDeviceGet", ordinal)
        major, minor = (self.attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
        self.arch = 10 * major + minor
        if self.arch < OLDEST_ARCH:
            raise CudaError(f"{self.name} is sm_{self.arch}, and kernels need sm_{OLDEST_ARCH} or later")
        self.multiprocessors = self.attribute("MULTIPROCESSOR_COUNT")
        self.has_watchdog = bool(self.attribute("KERNEL_EXEC_TIMEOUT"))
        self.context = call("cuDevicePrimaryCtxRetain", self.handle)
        with self:
            self.stream = call("cuStreamCreate", _BLOCKING)

    def attribute(self, name: str) -> int:
        which = getattr(api().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(call("cuDeviceGetAttribute", which, self.handle))

    # These four are in every statement's way, so they spare themselves `call`.

    def __enter__(self) -> None:
        if status := self._api.cuCtxPushCurrent(self.context)[0]:
            raise _error("cuCtxPushCurrent", status)

    def __exit__(self, *_: object) -> None:
        if status := self._api.cuCtxPopCurrent()[0]:
            raise _error("cuCtxPopCurrent", status)

    def enqueue(self, name: str, *arguments: Any) -> Any:
        """Call a function whose last argument is the stream."""
        with self:
            return checked(name, getattr(self._api, name)(*arguments, self.stream))

    def launch(self, function: Any, blocks: int, threads: int, parameter: bytes) -> None:
        pointer = ctypes.c_char_p(parameter)
        with self:
            (status,) = self._api.cuLaunchKernel(
                function, blocks, 1, 1, threads, 1, 1, 0, self.stream, ctypes.addressof(pointer), 0
            )
        if status:
            raise _error("cuLaunchKernel", status)

    def synchronize(self) -> None:
        self.enqueue("cuStreamSynchronize")

    def synchronize_all_streams(self) -> None:
        with self:
            call("cuCtxSynchronize")

    def flush(self) -> None:
        """Windows sends queued launches in batches, and its watchdog times a batch. A query ends one."""
        with self:
            outcome = api().cuStreamQuery(self.stream)
        if outcome[0].name != "CUDA_ERROR_NOT_READY":
            checked("cuStreamQuery", outcome)

    def wait_for(self, stream: Any) -> None:
        """Make later work here wait for what another stream, perhaps of another device, holds now."""
        with self:
            _order(stream, self.stream)

    def precede(self, stream: Any) -> None:
        """Make later work on another stream wait for what has been queued here."""
        with self:
            _order(self.stream, stream)

    def precede_followers(self) -> None:
        if self.followers:
            for stream in set(self.followers.copy().values()):
                self.precede(stream)


def _order(first: Any, second: Any) -> None:
    """The default streams, 1 and 2, are those of the current context."""
    with _in_context_of(first):  # an event is recorded only on a stream of its own context
        event = call("cuEventCreate", _DISABLE_TIMING)
        call("cuEventRecord", event, first)
    try:
        with _in_context_of(second):
            call("cuStreamWaitEvent", second, event, 0)
    finally:
        call("cuEventDestroy", event)


@contextmanager
def _in_context_of(stream: Any) -> Iterator[None]:
    call("cuCtxPushCurrent", call("cuStreamGetCtx", stream))
    try:
        yield
    finally:
        call("cuCtxPopCurrent")


opened: dict[str, Device] = {}


def device(name: str) -> Device:
    """`name` is "cuda:N"."""
    if name not in opened:
        with locks.devices:
            if name not in opened:
                opened[name] = Device(int(name.removeprefix("cuda:")))
    return opened[name]


def device_holding(address: int) -> Device:
    """An empty array has no address, and is taken to be on the caller's current device."""
    if address:
        attribute = api().CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        return device(f"cuda:{call('cuPointerGetAttribute', attribute, address)}")
    return device(f"cuda:{int(call('cuCtxGetDevice')) if int(call('cuCtxGetCurrent')) else 0}")
