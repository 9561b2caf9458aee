"""Tensors in pickles."""

from __future__ import annotations

import importlib
import sys
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lazyexpr.api.core.handle import VALUE, read
from lazyexpr.api.functions.creation import asarray
from lazyexpr.dtypes import native, supported

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor

_PICKLE_VERSION = 1


def reduce_for_pickle(x: Tensor) -> tuple[Any, ...]:
    """`Tensor.__reduce__`. The state is built-in types alone, so it outlives NumPy's own pickles."""
    array = read(x)
    is_fortran = array.flags.f_contiguous and not array.flags.c_contiguous
    data = little_endian(np.asarray(array, native(array.dtype))).tobytes("F" if is_fortran else "C")
    return unpickle, (
        _PICKLE_VERSION,
        array.dtype.name,
        x.shape,
        is_fortran,
        x.device,
        x._access is VALUE,
        data,
    )


def unpickle(version: int, *state: Any) -> Tensor:
    """What pickles of tensors call. Its name and each version's state must never change."""
    if version != _PICKLE_VERSION:
        raise ValueError(f"this tensor was pickled in format {version}, which needs a newer lazyexpr")
    dtype, shape, is_fortran, device, is_value, data = state
    if dtype == "bfloat16":
        importlib.import_module("ml_dtypes")  # which teaches NumPy the name
    flat = little_endian(np.frombuffer(data, supported(dtype)))
    tensor = asarray(flat.reshape(shape, order="F" if is_fortran else "C"), device=device, copy=True)
    return tensor[()] if is_value else tensor


unpickle.__module__ = "lazyexpr.io"  # the public name, by which pickles find it


def little_endian(array: NDArray[Any]) -> NDArray[Any]:
    """Between this machine's byte order and that of the formats, in either direction."""
    return array if sys.byteorder == "little" else array.byteswap()
