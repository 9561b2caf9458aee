"""The element types that tensors hold."""

import sys
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

DType = np.dtype[Any]

BOOL = np.dtype("bool")
I8, I16, I32, I64 = (np.dtype(f"int{bits}") for bits in (8, 16, 32, 64))
U8, U16, U32, U64 = (np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64))
F16, F32, F64 = (np.dtype(f"float{bits}") for bits in (16, 32, 64))
C64, C128 = np.dtype("complex64"), np.dtype("complex128")

SUPPORTED: tuple[DType, ...] = (BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64, C64, C128)

_NATIVE = {spelling: dtype for dtype in SUPPORTED for spelling in (dtype, dtype.newbyteorder())}


def native(dtype: DType) -> DType:
    """The same type in this machine's byte order, which is what arithmetic works in."""
    return _NATIVE.get(dtype, dtype)


def is_supported(dtype: DType) -> bool:
    return dtype in _NATIVE or (is_bfloat16(dtype) and dtype.isnative)


def supported(like: DTypeLike | None) -> DType:
    """`like` as a dtype, or a TypeError if tensors cannot hold it."""
    dtype = np.dtype(like)
    if not is_supported(dtype):
        names = ", ".join(known.name for known in SUPPORTED)
        raise TypeError(f"unsupported dtype {dtype}: tensors hold {names} and ml_dtypes.bfloat16")
    return dtype


def real_part(dtype: DType) -> DType:
    """The type of a complex number's parts; any other type is its own."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def kind_of(dtype: DType) -> str:
    """NumPy's letter for the kind of number. It files bfloat16 under V, for void, and we under f."""
    return "f" if is_bfloat16(dtype) else dtype.kind


def is_bfloat16(dtype: DType) -> bool:
    """Known by name, so that ml_dtypes is imported only by programs that use it."""
    return dtype.type.__name__ == "bfloat16"


def float_info(dtype: DType) -> "np.finfo[Any]":
    """`np.finfo`, which does not know bfloat16."""
    info: np.finfo[Any] = (sys.modules["ml_dtypes"] if is_bfloat16(dtype) else np).finfo(dtype)
    return info


def is_half(dtype: DType) -> bool:
    """Whether it is one of the two 16-bit floats, which are computed in float32."""
    return dtype == F16 or is_bfloat16(dtype)
