"""The one array type: a handle, with the functions as its methods and the protocols as its operators."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lazyexpr.api.core import devices
from lazyexpr.api.core.arguments import ShapeLike, as_order
from lazyexpr.api.core.assignment import store
from lazyexpr.api.core.handle import VALUE, WRITABLE, Handle, export, export_pointer, wrap
from lazyexpr.api.core.numpy_calls import method, numpy_method
from lazyexpr.api.core.operands import converted
from lazyexpr.api.functions import (
    compaction,
    creation,
    diagonals,
    elementwise,
    from_table,
    indexing,
    products,
    rearranging,
    reductions,
    resizing,
    scans,
    shapes,
)
from lazyexpr.api.protocols import misreadings, namespace, numpy_functions, numpy_ufuncs, pickling
from lazyexpr.api.protocols.arithmetic import Arithmetic
from lazyexpr.api.protocols.attributes import Flags, Flat
from lazyexpr.api.protocols.conversions import Conversions
from lazyexpr.api.protocols.families import masks, tables
from lazyexpr.dtypes import DType, supported
from lazyexpr.engine import evaluation
from lazyexpr.expression import operations
from lazyexpr.expression.node import Node
from lazyexpr.runtime import maps


class Tensor(Conversions, Arithmetic):
    """An n-dimensional array, or the promise of one. Make one with `asarray`, `zeros` and the like."""

    __slots__ = ()

    def __init__(self, *_: Any, **__: Any) -> None:
        raise TypeError("make a Tensor with lazyexpr.asarray(), zeros() and the like")

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self._node.layout.shape

    @shape.setter
    def shape(self, shape: ShapeLike) -> None:
        resizing.set_shape(self, shape)

    @property
    def dtype(self) -> DType:
        """The type of the elements, as one of NumPy's dtypes."""
        return self._node.layout.dtype

    @property
    def strides(self) -> tuple[int, ...]:
        """The bytes from one element to the next along each axis, known even while it is pending."""
        return self._node.layout.strides

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._node.layout.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._node.layout.size

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes in all the elements."""
        return self._node.layout.nbytes

    @property
    def device(self) -> str:
        """Either "cpu" or "cuda:N"."""
        return self._node.layout.device or "cpu"

    @property
    def kind(self) -> str:
        """The word "container" once it has memory; until then "mapper", "reduce", "scan" or "complex"."""
        (node,) = evaluation.pending([self._node]) or [self._node]
        return operations.kind(node.op)

    @property
    def is_contiguous(self) -> bool:
        """Whether the elements lie in C order without gaps."""
        return self._node.layout.c_contiguous

    @property
    def T(self) -> Tensor:
        """A view with the axes reversed."""
        return shapes.permute_dims(self)

    @property
    def mT(self) -> Tensor:
        """A view with the last two axes exchanged."""
        return shapes.matrix_transpose(self)

    @property
    def real(self) -> Tensor:
        """The real parts, as a view."""
        return elementwise.real(self)

    @real.setter
    def real(self, value: Any) -> None:
        store(self.real, value)

    @property
    def imag(self) -> Tensor:
        """The imaginary parts: a view, or zeros if the tensor is not complex."""
        return elementwise.imag(self)

    @imag.setter
    def imag(self, value: Any) -> None:
        store(self.imag, value)

    @property
    def flat(self) -> Flat:
        """The elements in C order, to iterate over, read or write."""
        return Flat(self)

    @flat.setter
    def flat(self, value: Any) -> None:
        Flat(self)[:] = value

    base = property(lambda self: self._base, doc="The tensor that this one is a view of, or None.")
    flags = property(Flags, doc="As `ndarray.flags`. Asking computes nothing.")
    data = property(lambda self: export(self).data, doc="A `memoryview` that shares the tensor's memory.")
    ctypes = property(lambda self: export_pointer(self).ctypes, doc="As `ndarray.ctypes`, for calling C.")

    def contiguous(self) -> Tensor:
        """This very tensor if it is contiguous, and otherwise a copy that is."""
        return self if self.is_contiguous else self.copy()

    def copy(self, order: str = "C") -> Tensor:
        """A copy that is made now."""
        return self.__copy__() if self._access is VALUE else creation.copy(self, as_order(order))

    def _astype(
        self, dtype: DTypeLike, order: str = "K", *, copy: bool = True, device: str | None = None
    ) -> Tensor:
        """The elements converted to `dtype`, and laid out in `order`."""
        if (order := as_order(order, "K")) == "K":
            return creation.astype(self, dtype, copy=copy, device=device)
        moved = self if device is None else self.to_device(device)
        is_in_order = moved.flags.forc if order == "A" else moved.flags[order]
        if not copy and is_in_order and supported(dtype) == moved.dtype:
            return moved
        return wrap(
            converted(moved._node, supported(dtype), order), VALUE if self._access is VALUE else WRITABLE
        )

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Tensor:
        """As the function. The extents may also be given one by one."""
        return shapes.reshape(self, _unpacked(shape), order, copy=copy)

    def resize(self, *shape: Any, refcheck: bool = True) -> None:
        """Change the shape and size in place. Views stay valid, so there is nothing for `refcheck` to do."""
        resizing.resize(self, _unpacked(shape))

    def transpose(self, *axes: Any) -> Tensor:
        """As `permute_dims`. The axes may also be given one by one."""
        return shapes.permute_dims(self, _unpacked(axes) if axes else None)

    def flatten(self, order: str = "C") -> Tensor:
        """The elements along one axis, and never a view."""
        return shapes.reshape(shapes.axes_in_order(self, order), -1, copy=True)

    def fill(self, value: Any) -> None:
        """Set every element to `value`."""
        if np.ndim(value):
            raise ValueError("fill takes a single value: assign an array with t[...] = array")
        store(self, value)

    def flush(self) -> None:
        """As `numpy.memmap.flush`: if the tensor lies in a file, wait until its changes are on the disk."""
        node = self._node
        if node.op is operations.LOAD and (mapped := node.storage.map):
            maps.flush(mapped.start, max(mapped.stop, node.address + node.layout.high))

    def _compress(self, condition: Any, axis: int | None = None, out: Any = None) -> Any:
        """The slices along `axis` for which `condition` is true."""
        return masks.compress(condition, self, axis, out)

    def conj(self) -> Tensor:
        """The complex conjugate, which for real numbers is this very tensor."""
        return from_table.conj(self) if self.dtype.kind == "c" else self

    def setflags(self, write: bool | None = None) -> None:
        """Make the tensor read-only, or writable again."""
        if write is not None:
            self.flags.writeable = write

    astype, conjugate, to_device = method("astype", _astype), conj, devices.to_device
    take, repeat = method("take", indexing.take), method("repeat", rearranging.repeat)
    ravel, squeeze, swapaxes = shapes.ravel, shapes.squeeze, shapes.swapaxes
    clip, round = method("clip", elementwise.clip), method("round", elementwise.round)
    dot = method("dot", products.dot)
    diagonal, trace = method("diagonal", diagonals.diagonal), method("trace", diagonals.trace)
    sum, prod = method("sum", reductions.sum), method("prod", reductions.prod)
    max, min = method("max", reductions.max), method("min", reductions.min)
    any, all = method("any", reductions.any), method("all", reductions.all)
    var, std = method("var", reductions.var), method("std", reductions.std)
    mean, argmax, argmin = method("mean", reductions.mean), reductions.argmax, reductions.argmin
    cumsum, cumprod, cummax, cummin = scans.cumsum, scans.cumprod, scans.cummax, scans.cummin
    compress = method("compress", _compress)
    nonzero, searchsorted = method("nonzero", compaction.nonzero), method("searchsorted", tables.searchsorted)

    sort, argsort = numpy_method("sort"), numpy_method("argsort")
    partition, argpartition = numpy_method("partition"), numpy_method("argpartition")
    choose, put = numpy_method("choose"), numpy_method("put")
    view, byteswap = numpy_method("view"), numpy_method("byteswap")
    getfield, setfield = numpy_method("getfield"), numpy_method("setfield")
    tobytes, tofile = numpy_method("tobytes"), numpy_method("tofile")
    dump, dumps = numpy_method("dump"), numpy_method("dumps")

    # Indexing can return a subclass of this class, so `shortcuts.install` supplies it.
    __getitem__: ClassVar[Callable[[Tensor, Any], Tensor]]
    __setitem__: ClassVar[Callable[[Tensor, Any, Any], None]]

    def __delitem__(self, key: Any) -> None:
        raise ValueError("cannot delete array elements")

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        if len(self.shape) > 1:
            misreadings.note("len", self, sys._getframe().f_back)
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        if self.dtype.kind in "iu" and self.itemsize > 1:
            misreadings.refuse_bytearray(self, sys._getframe().f_back)
        rows = range(len(self))
        evaluation.evaluate([self._node])  # once, and not again for each row
        return map(self.__getitem__, rows)

    def __contains__(self, value: Any) -> bool:
        return bool(reductions.any(self == value))

    def __copy__(self) -> Tensor:
        return creation.astype(self, self.dtype) if self._access is VALUE else self.copy("K")

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self.__copy__()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if misreadings.is_pandas(sys._getframe().f_back):
            misreadings.refuse_positions(self, dtype)
            copy = copy is not False  # it copies an ndarray that it keeps, but trusts that this is a new one
        return devices.to_numpy(self, dtype, copy)

    __reduce__ = pickling.reduce_for_pickle
    __array_namespace__ = namespace.namespace_of
    __array_ufunc__ = numpy_ufuncs.array_ufunc
    __array_function__ = numpy_functions.array_function
    __dlpack__, __dlpack_device__ = devices.to_dlpack, devices.dlpack_device
    __cuda_array_interface__ = property(devices.cuda_array_interface)


Handle._tensor_class = Tensor


def _unpacked(arguments: tuple[Any, ...]) -> Any:
    """Like ndarray's, our methods take a shape either whole or as several arguments."""
    return arguments[0] if len(arguments) == 1 else arguments


def evaluate(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Compute the tensors together, sharing their common work, and return them."""
    evaluation.evaluate(nodes_of(tensors))
    return tensors


def nodes_of(tensors: tuple[Any, ...]) -> list[Node]:
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"expected a Tensor, not {type(tensor).__name__}")
    return [tensor._node for tensor in tensors]
