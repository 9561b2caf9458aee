"""From what users pass (tensors, numbers, ndarrays, lists) to nodes, and between dtypes."""

from __future__ import annotations

import ctypes
import functools
import os
import struct
import warnings
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lazyexpr.api.core.handle import CAST, READ_ONLY, WRITABLE, Handle, result, wrap
from lazyexpr.counters import count_copy
from lazyexpr.dtypes import F32, F64, SUPPORTED, DType, native, supported
from lazyexpr.engine.numbers import WEAK, TracedBytes, is_traced
from lazyexpr.expression import observers, views
from lazyexpr.expression.layout import Layout, copy_order, dense, elementwise_result
from lazyexpr.expression.node import Node, load, scalar
from lazyexpr.runtime import memory

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor

OPERANDS = (Handle, *WEAK, np.generic, np.ndarray, list, tuple, range)

# What holds no ndarray that NumPy could hand back. A tensor's exports have a base of their own.
_PLAIN_DATA = (Handle, *WEAK, np.generic, str, bytes, range, slice, type, np.dtype, os.PathLike, type(None))
_GENERATORS = ("Generator", "RandomState")  # by name, as NumPy imports its `random` only when asked
_MOST_SEPARATE_ITEMS = 64

_PACKERS = {F32: struct.Struct("f").pack, F64: struct.Struct("d").pack}
_RANGES = {t: range(np.iinfo(t).min, np.iinfo(t).max + 1) for t in SUPPORTED if t.kind in "iu"}
_pointer_at = ctypes.c_void_p.from_address
_OBJECT_HEADER = object.__basicsize__

# Bits of an ndarray's flags. `broadcast_arrays` sets the second on results that NumPy will one day make
# read-only, and warns whoever asks them for `flags.writeable`.
_WRITEABLE, _WARNS_ON_WRITE = 1 << 10, 1 << 31


@functools.cache
def scalar_layout(dtype: DType) -> Layout:
    return dense((), dtype, "")


def number_node(value: Any, dtype: DType) -> Node:
    """A scalar of `dtype`. As in NumPy, a Python integer that does not fit raises OverflowError."""
    pack = _PACKERS.get(dtype)
    if pack is not None and type(value) in (int, float) and abs(value) < 1e38:
        return scalar(scalar_layout(dtype), pack(value))
    if type(value) is int and value in _RANGES.get(dtype, ()):
        return scalar(scalar_layout(dtype), value.to_bytes(dtype.itemsize, "little", signed=value < 0))
    if is_traced(value):
        with value.formulas.pinned_by_errors(value.sources):
            node = number_node(value.value, dtype)
        node.data = data = TracedBytes(node.data)
        data.number = value
        return node
    with np.errstate(all="ignore"):
        return scalar(scalar_layout(dtype), np.array(value, dtype).tobytes())


def tensors_in(values: Iterable[Any]) -> Iterator[Any]:
    """The tensors among the values, and within any lists and tuples there."""
    for value in values:
        if isinstance(value, Handle):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors_in(value)


def announce_fallback(name: str, values: Iterable[Any]) -> None:
    if observers.active and observers.is_followed(*(tensor._node for tensor in tensors_in(values))):
        raise observers.no_derivative(f"{name}, which runs in NumPy")


def to_ndarray(x: Any, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
    if isinstance(x, list | tuple):
        announce_fallback("making an array of a list of tensors (use stack)", x)
    if type(x) is not np.ndarray and isinstance(x, np.ndarray) and isinstance(x, np.ma.MaskedArray):
        raise TypeError("masked arrays are not supported, as the mask would be lost: use filled() first")
    with np.errstate(all="ignore"):
        array = np.asarray(x, dtype, copy=copy)
    supported(array.dtype)
    return array


def address_of(array: NDArray[Any]) -> int | None:
    """The first field of NumPy's C structure: several times quicker than `array.ctypes.data`."""
    return _pointer_at(id(array) + _OBJECT_HEADER).value


def shared_node(array: NDArray[Any], is_guarded: bool = True) -> Node:
    """A load of an ndarray's own memory. Unless it is guarded, it is read as it stands at evaluation."""
    layout, storage, address = memory.adopt(array)
    lender = memory.lender_of(array)
    if is_guarded and lender and not lender.is_borrowed:  # it is ours, and open only while exports live
        return load(layout, lender, address)
    storage.is_borrowed = True
    if is_guarded:
        storage.open_for_good()
    memory.expose(storage)
    return load(layout, storage, address)


def is_writable(array: NDArray[Any]) -> bool:
    return array.flags.num & (_WRITEABLE | _WARNS_ON_WRITE) == _WRITEABLE


def shared_tensor(array: NDArray[Any], is_guarded: bool = True) -> Tensor:
    """A tensor in an ndarray's own memory, which is writable if the ndarray is."""
    return wrap(shared_node(array, is_guarded), WRITABLE if is_writable(array) else READ_ONLY)


def own_tensor(array: NDArray[Any]) -> Tensor:
    """The tensor of an ndarray whose memory nobody else holds."""
    return wrap(load(*memory.adopt(array)), WRITABLE if is_writable(array) else READ_ONLY)


def is_fresh(result: NDArray[Any], arguments: Iterable[Any]) -> bool:
    """Whether the result of one of NumPy's functions is certainly in memory that nothing else holds."""
    base = memory.base_of(result)
    return type(base) is np.ndarray and all(_cannot_reach(base, x) for x in arguments)


def _cannot_reach(base: NDArray[Any], value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return not value.dtype.hasobject and memory.base_of(value) is not base
    if isinstance(value, list | tuple):  # NumPy makes one new array of a long one
        return len(value) > _MOST_SEPARATE_ITEMS or all(_cannot_reach(base, x) for x in value)
    return isinstance(value, _PLAIN_DATA) or type(value).__name__ in _GENERATORS


def node_of(x: Any) -> Node:
    """An operand's node. An ndarray was not shared on purpose, so its present contents are copied."""
    if isinstance(x, Handle):
        return x._node
    if is_traced(x):
        return number_node(x, np.asarray(x.value).dtype)
    array = to_ndarray(x)
    if not array.ndim:
        return number_node(array, native(array.dtype))
    if not isinstance(x, list | tuple | range):
        count_copy("an ndarray operand was captured; share it with asarray()")
    distinct = array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]
    layout = dense(distinct.shape, native(array.dtype), "cpu", copy_order(memory.adopt(distinct)[0]))
    storage = memory.allocate(layout.nbytes)
    memory.as_ndarray(layout, storage, storage.address)[...] = distinct
    return load(
        layout if distinct.shape == array.shape else views.broadcast(layout, array.shape),
        storage,
        storage.address,
    )


def tensor_of(x: Any) -> Tensor:
    """A function's argument as a tensor. Unlike `asarray`, this does not share an ndarray's memory."""
    if isinstance(x, Handle):
        return x._as_tensor()
    return result(node_of(x))


def viewed_tensor(x: Any) -> Tensor:
    """The argument of a function that gives a view. Writes to that must reach an ndarray, so it is shared."""
    return shared_tensor(to_ndarray(x)) if isinstance(x, np.ndarray) else tensor_of(x)


def converted(node: Node, dtype: DType, order: str = "K") -> Node:
    """A copy of the node in `dtype`."""
    layout = node.layout
    warn_if_imaginary_is_lost(layout.dtype, dtype)
    return Node(CAST, (node,), dense(layout.shape, dtype, layout.device or "cpu", copy_order(layout, order)))


def as_type(node: Node, dtype: DType) -> Node:
    """The node itself if its elements are of `dtype`, in either byte order."""
    if native(node.layout.dtype) == dtype:
        return node
    warn_if_imaginary_is_lost(node.layout.dtype, dtype)
    return Node(CAST, (node,), elementwise_result([node.layout], dtype))


def warn_if_imaginary_is_lost(source: DType, target: DType) -> None:
    if source.kind == "c" and target.kind not in "cb":
        message = "Casting complex values to real discards the imaginary part"
        warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=4)
