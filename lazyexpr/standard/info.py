"""What the namespace says of itself: its devices, dtypes and capabilities."""

from typing import Any

import numpy as np

from lazyexpr.api.core.devices import device_name
from lazyexpr.dtypes import DType

_NUMPY = np.__array_namespace_info__()  # every device has NumPy's dtypes and defaults


class NamespaceInfo:
    """The standard's inspection object, which `lazyexpr.__array_namespace_info__()` returns."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> str:
        return "cpu"

    def devices(self) -> list[str]:
        """The CPU, and each GPU that the driver reports. None is opened."""
        from lazyexpr.runtime.cuda import driver  # not with the package, which stays light

        try:
            count = driver.call("cuDeviceGetCount")
        except driver.CudaError:
            count = 0
        return ["cpu", *(f"cuda:{ordinal}" for ordinal in range(count))]

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        device_name(device)
        return dict(_NUMPY.default_dtypes())  # type: ignore[arg-type]

    def dtypes(self, *, device: str | None = None, kind: Any = None) -> dict[str, DType]:
        """The standard's dtypes, which leave out the two 16-bit floats that tensors also hold."""
        device_name(device)
        return dict(_NUMPY.dtypes(kind=kind))
