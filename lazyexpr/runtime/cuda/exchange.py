"""Sharing GPU memory with other libraries: DLPack and `__cuda_array_interface__`.

NumPy builds and consumes the DLPack capsules, which differ from the CPU's only in one field. The
ndarrays in between describe device memory, so they must never be read or leave this module.
"""

import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazyexpr.dtypes import real_part, supported
from lazyexpr.expression.layout import Layout, dense, strided
from lazyexpr.runtime import dlpack, memory
from lazyexpr.runtime.cuda import buffers, driver
from lazyexpr.runtime.cuda.driver import Device
from lazyexpr.runtime.memory import Located, Storage

_ON_THE_CPU = dlpack.CPU, 0
_LEGACY_STREAM, _NO_WAIT = 1, -1

_lent: weakref.WeakSet[Storage] = weakref.WeakSet()


def to_dlpack(
    located: Located, is_writable: bool, stream: int | None, max_version: Any, dl_device: tuple[int, int]
) -> Any:
    """The consumer's stream is made to wait for the work that is queued here."""
    gpu = driver.device(located[0].device)
    stream = _LEGACY_STREAM if stream is None else stream
    if stream != _NO_WAIT and _checked_stream(stream) != int(gpu.stream):
        gpu.precede(stream)
    if stream not in (_LEGACY_STREAM, int(gpu.stream)):
        _lend(located[1], gpu)
    capsule = memory.lend(*located, is_writable).__dlpack__(max_version=max_version)
    dlpack.device_field(capsule)[:] = dl_device
    return capsule


def _lend(storage: Storage, gpu: Device) -> None:
    """A borrower may let go with work still queued, on a stream that may be gone by the time we free."""
    if storage not in _lent:
        _lent.add(storage)
        buffers.on_release(storage, gpu, gpu.synchronize_all_streams)


class _Disguised:
    """Hands NumPy a capsule that has been made already."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_: Any) -> Any:
        return self._capsule


def from_dlpack(producer: Any, device: str) -> tuple[Located, bool]:
    """Also returns whether the memory may be written: not if the capsule cannot say, as JAX's cannot."""
    if producer.__dlpack_device__()[0] == dlpack.CUDA_MANAGED:  # whose number DLPack gives as 0, on any GPU
        array, _ = _described(producer, _NO_WAIT)
        device = driver.device_holding(array.ctypes.data if array.size else 0).name
    gpu = driver.device(device)
    with gpu:  # PyTorch lends only from the current device, and others order that device's stream
        array, is_writable = _described(producer, int(gpu.stream))
    layout = strided(array.shape, supported(array.dtype), array.strides, device)
    return _adopt(array, layout, array.ctypes.data), is_writable


def _described(producer: Any, stream: int) -> tuple[NDArray[Any], bool]:
    try:
        capsule = producer.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # a producer from before version 1
        capsule = producer.__dlpack__(stream=stream)
    field, has_flags = dlpack.device_field(capsule), dlpack.is_versioned(capsule)
    truth, field[:] = field[:], _ON_THE_CPU
    try:
        array = np.from_dlpack(_Disguised(capsule))
    finally:
        field[:] = truth
    return array, has_flags and array.flags.writeable


def to_interface(located: Located, is_writable: bool) -> dict[str, Any]:
    layout, storage, address = located
    gpu = driver.device(layout.device)
    _lend(storage, gpu)
    if is_writable:
        storage.open_for_good()
    return {
        "version": 3,
        "shape": layout.shape,
        "strides": None if layout.c_contiguous else layout.strides,
        "typestr": layout.dtype.str,
        "data": (address if layout.size else 0, not is_writable),
        "stream": int(gpu.stream),
    }


def from_interface(producer: Any) -> tuple[Located, bool]:
    interface = producer.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise TypeError("masked arrays are not supported, as the mask would be lost")
    (address, is_read_only), shape = interface["data"], tuple(interface["shape"])
    gpu = driver.device_holding(address)
    layout = dense(shape, supported(interface["typestr"]), gpu.name)
    if interface.get("strides") is not None:
        layout = layout.with_axes(shape, interface["strides"])
    located = _adopt(producer, layout, address)
    if (stream := interface.get("stream")) is not None and _checked_stream(stream) != int(gpu.stream):
        gpu.wait_for(stream)
        gpu.followers[located[1]] = stream
    return located, not is_read_only


def _adopt(owner: object, layout: Layout, address: int) -> Located:
    if not layout.size:
        storage = buffers.allocate(0, layout.device)
        return layout, storage, storage.address
    if any(number % real_part(layout.dtype).itemsize for number in (address, *layout.strides)):
        raise ValueError(f"a GPU cannot read {layout.dtype} elements that are not aligned to their size")
    gpu, storage = driver.device(layout.device), Storage(None, address + layout.low, layout.high - layout.low)

    def outlast_our_work(held: object = owner) -> None:  # its allocator knows nothing of our stream
        gpu.synchronize()

    buffers.on_release(storage, gpu, outlast_our_work)
    storage.is_borrowed = True
    storage.open_for_good()
    memory.expose(storage)
    return layout, storage, address


def _checked_stream(stream: Any) -> int:
    if type(stream) is not int or stream < 1:
        raise ValueError(
            f"stream must be a handle, 1 (legacy default) or 2 (per-thread default), not {stream!r}"
        )
    return stream
