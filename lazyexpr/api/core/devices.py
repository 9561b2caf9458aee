"""Devices, and the protocols by which other libraries share a tensor's memory."""

from __future__ import annotations

import re
import sys
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lazyexpr.api.core.handle import READ_ONLY, VALUE, WRITABLE, export, on_host, owner, share, wrap
from lazyexpr.engine import eager, transfers
from lazyexpr.engine.evaluation import lock
from lazyexpr.expression import observers
from lazyexpr.expression.node import load
from lazyexpr.runtime import dlpack

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor


def device_name(device: str | None) -> str:
    """The one spelling that layouts use: "cpu" or "cuda:N". The device need not exist."""
    if device is None or device == "cpu":
        return "cpu"
    if not (match := re.fullmatch(r"cuda(?::([0-9]+))?", device) if isinstance(device, str) else None):
        raise ValueError(f"unknown device {device!r}: expected 'cpu', 'cuda' or 'cuda:N'")
    return f"cuda:{int(match[1] or 0)}"


def checked_device(device: str | None) -> str:
    """The name of a device that is ready for use."""
    name = device_name(device)
    if name != "cpu":
        from lazyexpr.runtime.cuda import driver  # only those who use a GPU pay for the import

        if eager.ENABLED:
            raise RuntimeError("LAZYEXPR_EAGER computes in NumPy, so it cannot be used with a GPU")
        driver.device(name)
    return name


def to_device(x: Tensor, device: str, /, *, stream: None = None) -> Tensor:
    """The tensor on `device`: itself if it is there already, and otherwise a copy that is made now."""
    if stream is not None:
        raise ValueError("each device has one stream, so stream must be None")
    device = checked_device(device)
    if device == x.device:
        return x
    copy = wrap(transfers.moved(x._node, device), VALUE if x._access is VALUE else WRITABLE)
    with lock:
        for observer in observers.active:
            observer.copied(x._node, copy._node)
    return copy


def synchronize() -> None:
    """Wait for all work that has been started. On the CPU, work has finished when its call returns."""
    if cuda := sys.modules.get("lazyexpr.runtime.cuda"):
        cuda.synchronize()


def to_numpy(x: Tensor, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
    shares = not copy and (dtype is None or np.dtype(dtype) == x.dtype)
    return export(x) if shares else np.array(on_host(x), dtype, copy=copy)


def dlpack_device(x: Tensor) -> tuple[int, int]:
    return (dlpack.CPU, 0) if x.device == "cpu" else (dlpack.CUDA, int(x.device.removeprefix("cuda:")))


def _device_of_dlpack(kind: int, number: int) -> str:
    """Managed memory counts as the GPU's: the host can reach it, but not in order with the GPU's work."""
    return f"cuda:{number}" if kind in (dlpack.CUDA, dlpack.CUDA_MANAGED) else "cpu"


def to_dlpack(
    x: Tensor,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    if dl_device is not None and tuple(dl_device) != dlpack_device(x):
        if copy is False or dl_device[0] not in (dlpack.CPU, dlpack.CUDA):
            raise BufferError(f"a tensor on {x.device} cannot be shared with DLPack device {dl_device}")
        lent = owner(to_device(x, _device_of_dlpack(*dl_device)))
    else:
        lent = owner(x).copy("K") if copy else owner(x)
    if lent.device == "cpu":
        capsule = export(lent).__dlpack__(stream=stream, max_version=max_version)
    else:
        from lazyexpr.runtime.cuda import exchange

        is_writable = lent._access is WRITABLE
        capsule = exchange.to_dlpack(share(lent), is_writable, stream, max_version, dlpack_device(lent))
    if lent is not x:
        dlpack.mark_as_copy(capsule)
    return capsule


def cuda_array_interface(x: Tensor) -> dict[str, Any]:
    if x.device == "cpu":
        raise AttributeError("a tensor on the CPU has no __cuda_array_interface__")
    from lazyexpr.runtime.cuda import exchange

    return exchange.to_interface(share(x), x._access is WRITABLE)


def foreign_tensor(x: Any) -> Tensor | None:
    """A tensor that shares the memory of another library's array, if that is on a GPU."""
    device = _device_of_dlpack(*x.__dlpack_device__()) if hasattr(x, "__dlpack_device__") else None
    if device == "cpu" or not (device or hasattr(x, "__cuda_array_interface__")):
        return None
    from lazyexpr.runtime.cuda import exchange

    shared, is_writable = exchange.from_dlpack(x, device) if device else exchange.from_interface(x)
    checked_device(shared[0].device)
    return wrap(load(*shared), WRITABLE if is_writable else READ_ONLY)
