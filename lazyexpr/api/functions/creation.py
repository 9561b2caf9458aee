"""Functions that make tensors."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lazyexpr.api.core.arguments import ShapeLike, as_order, axes_of_order, checked_shape
from lazyexpr.api.core.assignment import store
from lazyexpr.api.core.devices import checked_device, foreign_tensor, to_device
from lazyexpr.api.core.handle import CAST, VALUE, WRITABLE, Handle, owner, peek, wrap
from lazyexpr.api.core.maps import apply
from lazyexpr.api.core.operands import (
    announce_fallback,
    converted,
    is_fresh,
    node_of,
    own_tensor,
    shared_tensor,
    tensor_of,
    to_ndarray,
)
from lazyexpr.dtypes import I64, DType, supported
from lazyexpr.engine import recording, transfers
from lazyexpr.engine.evaluation import evaluate
from lazyexpr.expression import pitch
from lazyexpr.expression.layout import Layout, Shape, copy_order, dense
from lazyexpr.expression.node import Node, load
from lazyexpr.expression.operations import IOTA, LOAD
from lazyexpr.runtime import memory

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor

_MOST_BYTES_TO_CLEAR = 1 << 24


def asarray(
    x: Any, /, dtype: DTypeLike | None = None, *, device: str | None = None, copy: bool | None = None
) -> Tensor:
    """A tensor of `x`, which shares an ndarray's memory unless `copy` is true or the dtype differs.

    An expression keeps its value if that memory changes, or else raises; with `copy=False` it reads the
    memory as it stands at evaluation. Another library's GPU array is shared likewise. Only `device` moves
    data between devices.
    """
    if not isinstance(x, Handle | np.ndarray) and (foreign := foreign_tensor(x)) is not None:
        x = foreign
    home = (x._node.layout.device or "cpu") if isinstance(x, Handle) else "cpu"
    device = home if device is None else checked_device(device)
    if device != home and copy is False:
        raise ValueError(f"unable to avoid a copy from {home} to {device}")
    if not isinstance(x, Handle):
        if copy or device != home:
            return _own(to_ndarray(x, dtype, copy if device == home else None), device)
        array = to_ndarray(x, dtype, copy)
        return own_tensor(array) if is_fresh(array, [x]) else shared_tensor(array, is_guarded=copy is None)
    tensor, copy = owner(to_device(tensor_of(x), device)), copy if device == home else None
    wanted = tensor.dtype if dtype is None else supported(dtype)
    if wanted != tensor.dtype and copy is False:
        raise ValueError(f"unable to avoid a copy while converting {tensor.dtype} to {wanted}")
    converted_tensor = astype(tensor, wanted, copy=bool(copy))
    if copy:
        evaluate([converted_tensor._node])
    return _unguarded(converted_tensor) if copy is False else converted_tensor


def _unguarded(tensor: Tensor) -> Tensor:
    node = tensor._node
    if node.op is not LOAD or not node.storage.is_open():
        return tensor
    storage = memory.Alias(node.storage, node.storage.address, node.storage.nbytes)
    return wrap(load(node.layout, storage, node.address), tensor._access)


def astype(x: Any, /, dtype: DTypeLike, *, copy: bool = True, device: str | None = None) -> Tensor:
    """`x` converted to `dtype`. A float wraps into 8 or 16 bits and saturates wider integers; NaN is 0."""
    tensor, dtype = tensor_of(x), supported(dtype)
    if device is not None:
        tensor = to_device(tensor, device)
    if not copy and dtype == tensor.dtype:
        return tensor
    return wrap(converted(tensor._node, dtype), VALUE if tensor._access is VALUE else WRITABLE)


def copy(x: Any, order: str = "K") -> Tensor:
    """A copy that is made now."""
    tensor = tensor_of(x)
    duplicate = wrap(converted(tensor._node, tensor.dtype, as_order(order, "K")))
    evaluate([duplicate._node])
    return duplicate


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Tensor:
    """A tensor that shares the memory of any array that speaks DLPack."""
    foreign = foreign_tensor(x)
    return asarray(np.from_dlpack(x) if foreign is None else foreign, device=device, copy=copy)


def _own(array: NDArray[Any], device: str) -> Tensor:
    """The tensor of an ndarray that nobody else holds, or a copy of any ndarray on a GPU."""
    supported(array.dtype)
    node = load(*memory.adopt(array))
    return wrap(node if device == "cpu" else transfers.moved(node, device))


def _layout(shape: ShapeLike, dtype: DTypeLike | None, order: str, device: str | None) -> Layout:
    extents = checked_shape(shape)
    axes = axes_of_order(as_order(order, allowed="CF"), len(extents))
    return dense(extents, supported(dtype), checked_device(device), axes)


def _layout_like(x: Any, dtype: DTypeLike | None, device: str | None) -> Layout:
    like = x._node.layout if isinstance(x, Handle) else memory.adopt(to_ndarray(x))[0]
    return dense(
        like.shape,
        like.dtype if dtype is None else supported(dtype),
        checked_device(like.device or None if device is None else device),
        copy_order(like),
    )


def _empty(layout: Layout) -> Tensor:
    recorder = recording.recorder()
    storage = recorder.allocate(layout) if recorder else memory.allocate(layout.high, layout.device)
    return wrap(load(layout, storage, storage.address))


def _zeros(layout: Layout) -> Tensor:
    if layout.device != "cpu" or recording.recorder():
        return _full(layout, 0)
    if layout.nbytes <= _MOST_BYTES_TO_CLEAR:  # clearing pooled memory is quicker than faulting in new pages
        tensor = _empty(layout)
        ctypes.memset(tensor._node.address, 0, layout.nbytes)
        return tensor
    # The operating system zeroes pages as they are first touched, so the untouched ones cost nothing.
    _, storage, address = memory.adopt(np.zeros(layout.size, layout.dtype))
    return wrap(load(layout, storage, address))


def _full(layout: Layout, fill_value: Any) -> Tensor:
    tensor = _empty(layout)
    # Unlike an assignment, this casts a float or a NumPy scalar that an integer type cannot hold.
    is_cast = layout.dtype.kind in "iu" and isinstance(fill_value, float | complex | list | tuple | np.number)
    store(tensor, node_of(fill_value) if is_cast else fill_value)
    return tensor


def empty(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: str | None = None,
    pitched: bool = False,
) -> Tensor:
    """A tensor whose elements are whatever its memory held. `pitched` pads rows to aligned starts."""
    layout = _layout(shape, dtype, order, device)
    return _empty(pitch.pitched(layout) if pitched else layout)


def zeros(
    shape: ShapeLike, dtype: DTypeLike | None = None, order: str = "C", *, device: str | None = None
) -> Tensor:
    """A tensor of zeros."""
    return _zeros(_layout(shape, dtype, order, device))


def ones(
    shape: ShapeLike, dtype: DTypeLike | None = None, order: str = "C", *, device: str | None = None
) -> Tensor:
    """A tensor of ones."""
    return _full(_layout(shape, dtype, order, device), 1)


def full(
    shape: ShapeLike,
    fill_value: Any,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: str | None = None,
) -> Tensor:
    """A tensor filled with `fill_value`, whose dtype it takes by default."""
    if dtype is None:
        dtype = _layout_like(fill_value, None, None).dtype
    return _full(_layout(shape, dtype, order, device), fill_value)


def empty_like(x: Any, /, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """`empty`, with the shape, dtype and order of `x`. It does not compute `x`."""
    return _empty(_layout_like(x, dtype, device))


def zeros_like(x: Any, /, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """`zeros`, with the shape, dtype and order of `x`."""
    return _zeros(_layout_like(x, dtype, device))


def ones_like(x: Any, /, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """`ones`, with the shape, dtype and order of `x`."""
    return _full(_layout_like(x, dtype, device), 1)


def full_like(
    x: Any, /, fill_value: Any, dtype: DTypeLike | None = None, *, device: str | None = None
) -> Tensor:
    """`full`, with the shape, dtype and order of `x`."""
    return _full(_layout_like(x, dtype, device), fill_value)


def iota(shape: Shape, device: str) -> Node:
    """Each element's position in C order."""
    return Node(IOTA, (), dense(shape, I64, device))


def constant(value: Any, layout: Layout) -> Node:
    """A pending array with one value throughout."""
    return Node(CAST, (node_of(value),), layout)


def placed(node: Node, device: str) -> Node:
    """A known number belongs to no device until it has to have memory, or a conversion of its own."""
    return node if node.layout.device else Node(CAST, (node,), dense((), node.layout.dtype, device))


def _bounds(name: str, *bounds: Any) -> list[Any]:
    """As NumPy takes them, since the ends of a range are needed at once."""
    announce_fallback(name, bounds)
    return [peek(bound)[()] if isinstance(bound, Handle) else bound for bound in bounds]


def arange(
    start: Any, stop: Any = None, step: Any = 1, dtype: DTypeLike | None = None, *, device: str | None = None
) -> Tensor:
    """Evenly spaced values. A range of Python integers takes no memory until it is stored."""
    device = checked_device(device)
    start, stop = (0, start) if stop is None else (start, stop)
    wanted: DType = I64 if dtype is None else supported(dtype)
    if not all(type(n) is int and abs(n) < 1 << 62 for n in (start, stop, step)) or not step or wanted != I64:
        return _own(np.arange(*_bounds("arange", start, stop, step), dtype=dtype), device)
    steps = apply("multiply", iota((len(range(start, stop, step)),), device), step)
    return wrap(apply("add", steps, start))


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
) -> Tensor:
    """`num` evenly spaced values from `start` to `stop`."""
    start, stop = _bounds("linspace", start, stop)
    return _own(np.linspace(start, stop, num, endpoint, dtype=dtype), checked_device(device))


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    k: int = 0,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """A matrix with ones on its `k`th diagonal."""
    return _own(np.eye(n_rows, n_cols, k, dtype), checked_device(device))
