"""The Array API standard's namespace: how a library finds it, and what it says of itself."""

import sys
from types import ModuleType
from typing import Any

import numpy as np

from lazyexpr.api.core.devices import device_name
from lazyexpr.dtypes import DType
from lazyexpr.expression.layout import MAX_AXES

# Each revision of the standard that we implement only adds to those before it.
API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12")

_NUMPY = np.__array_namespace_info__()  # every device has NumPy's dtypes and defaults


def namespace_of(tensor: object, /, *, api_version: str | None = None) -> ModuleType:
    """The `lazyexpr` module, which is the Array API namespace of every tensor."""
    if api_version not in (None, *API_VERSIONS):
        raise ValueError(f"Array API version {api_version!r} is not one of {', '.join(API_VERSIONS)}")
    return sys.modules["lazyexpr"]


class NamespaceInfo:
    """The standard's inspection object, which `lazyexpr.__array_namespace_info__()` returns."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_AXES}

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
