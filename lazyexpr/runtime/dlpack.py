"""The fields of a DLPack capsule that NumPy, which makes and consumes capsules for us, cannot set."""

import ctypes
from typing import Any

CPU, CUDA, CUDA_MANAGED = 1, 2, 13  # kinds of device

_IS_COPIED = 1 << 1
_FLAGS_OFFSET = 24
_DEVICE_OFFSET, _VERSIONED_DEVICE_OFFSET = 8, 40

_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def is_versioned(capsule: object) -> bool:
    """Whether it has flags, which alone can say if the memory may be written."""
    return bool(_name(capsule) == b"dltensor_versioned")


def device_field(capsule: object) -> Any:
    """The kind of device and its number, to read or to write."""
    if not is_versioned(capsule):
        return (ctypes.c_int32 * 2).from_address(_pointer(capsule, b"dltensor") + _DEVICE_OFFSET)
    address = _pointer(capsule, b"dltensor_versioned")
    if (major := ctypes.c_uint32.from_address(address).value) != 1:  # the layout may be any other
        raise BufferError(f"DLPack {major} is not supported, only version 1")
    return (ctypes.c_int32 * 2).from_address(address + _VERSIONED_DEVICE_OFFSET)


def mark_as_copy(capsule: object) -> None:
    """Tell the consumer that the memory is its own."""
    if is_versioned(capsule):
        address = _pointer(capsule, b"dltensor_versioned")
        ctypes.c_uint64.from_address(address + _FLAGS_OFFSET).value |= _IS_COPIED
