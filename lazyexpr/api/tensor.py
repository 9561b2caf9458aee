"""The one array type."""

from __future__ import annotations

import importlib
import operator
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np

from lazyexpr.api.core import devices
from lazyexpr.api.core.assignment import deliver, store
from lazyexpr.api.core.handle import VALUE, WRITABLE, Handle, export, peek, read, result, wrap
from lazyexpr.api.core.maps import binary, mapped
from lazyexpr.api.core.numpy_calls import in_numpy, method
from lazyexpr.api.core.operands import OPERANDS, converted
from lazyexpr.api.functions import (
    creation,
    elementwise,
    indexing,
    products,
    rearranging,
    reductions,
    resizing,
    scans,
    shapes,
)
from lazyexpr.api.protocols import numpy_protocols, pickling, ufuncs
from lazyexpr.api.protocols.attributes import Flags, Flat
from lazyexpr.api.protocols.namespace import namespace_of
from lazyexpr.dtypes import DType, supported
from lazyexpr.engine import evaluation, recording
from lazyexpr.engine.numbers import WEAK
from lazyexpr.expression import operations
from lazyexpr.expression.node import Node
from lazyexpr.operators import OPERATORS

_Binary = Callable[["Tensor", Any], "Tensor"]


_OURS = (Handle, *WEAK)


def _with_outsider(ufunc: np.ufunc, outsider: Any, left: Any, right: Any) -> Tensor:
    """An operator on a tensor and something that may need NumPy, such as dates or a masked array."""
    answer: Any = NotImplemented
    tensor = right if outsider is left else left
    if ufunc is np.multiply and isinstance(outsider, list | tuple) and tensor._access is VALUE:
        return answer  # type: ignore[no-any-return]  # as with NumPy's scalars, this repeats the sequence
    if ufunc in (np.equal, np.not_equal) and (outsider is None or isinstance(outsider, str)):
        compare = operator.eq if ufunc is np.equal else operator.ne
        answer = in_numpy(f"numpy.{ufunc.__name__}", compare, (left, right), {})
    elif ufunc is np.multiply and isinstance(outsider, np.matrix):
        answer = in_numpy("numpy.matrix", operator.mul, (left, right), {})
    elif isinstance(outsider, OPERANDS):
        answer = ufuncs.array_ufunc(left, ufunc, "__call__", left, right)
    return answer  # type: ignore[no-any-return]


def _binary(name: str) -> tuple[_Binary, _Binary, _Binary]:
    """An operator's method, its reflected form and its in-place form."""
    build: Callable[[Any, Any], Node] = products.matmul_node if name == "matmul" else binary(OPERATORS[name])
    ufunc = getattr(np, name)

    def forward(self: Tensor, other: Any) -> Tensor:
        if type(other) is Tensor or isinstance(other, _OURS):
            node = build(self, other)
            return wrap(node, WRITABLE if node.layout.shape else VALUE)
        return _with_outsider(ufunc, other, self, other)

    def reflected(self: Tensor, other: Any) -> Tensor:
        if isinstance(other, _OURS):
            return result(build(other, self))
        return _with_outsider(ufunc, other, other, self)

    def in_place(self: Tensor, other: Any) -> Tensor:
        if self._access is VALUE or not isinstance(other, OPERANDS):
            return forward(self, other)
        return deliver(build(self, other), self, name, broadcasts=name != "matmul")

    return forward, reflected, in_place


def _unary(name: str) -> Callable[[Tensor], Tensor]:
    return lambda self: result(mapped(OPERATORS[name], self))


def _astype(x: Tensor, dtype: Any, order: str = "K", *, copy: bool = True, device: str | None = None) -> Any:
    """`x` converted to `dtype`. A float that is out of an integer type's range saturates; NaN gives 0."""
    if order == "K":
        return creation.astype(x, dtype, copy=copy, device=device)
    return result(converted(x._node, supported(dtype), order)) if copy and not device else NotImplemented


class Tensor(Handle):
    """An n-dimensional array, or the promise of one. Make one with `asarray`, `zeros` and the like."""

    __slots__ = ("_value", "_walk")
    __module__ = "lazyexpr"

    _value: Any  # NumPy's own object, in the subclasses of `direct`
    _walk: Any  # what `walks` has seen, once the tensor has been indexed

    def __init__(self, *_: Any, **__: Any) -> None:
        raise TypeError("make a Tensor with lazyexpr.asarray(), zeros() and the like")

    @property
    def shape(self) -> tuple[int, ...]:
        return self._node.layout.shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        try:
            reshaped = shapes.reshape(self, shape, copy=False)
        except ValueError:
            shapes.reshape(self, shape)  # raises if the size is what is wrong
            raise AttributeError("Incompatible shape for in-place modification. Use `.reshape()`") from None
        evaluation.evaluate([self._node])
        if recorder := recording.state.recorder:
            recorder.saw_value(self._node)  # a replay would not change the shape
        self._node = reshaped._node

    @property
    def dtype(self) -> DType:
        return self._node.layout.dtype

    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes. A pending result already has the strides that its memory will have."""
        return self._node.layout.strides

    @property
    def ndim(self) -> int:
        return len(self._node.layout.shape)

    @property
    def size(self) -> int:
        return self._node.layout.size

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self._node.layout.nbytes

    @property
    def device(self) -> str:
        return self._node.layout.device or "cpu"

    @property
    def kind(self) -> str:
        """ "container" once it has memory; until then "mapper", "reduce", "scan" or "complex"."""
        (node,) = evaluation.pending([self._node]) or [self._node]
        return operations.kind(node.op)

    @property
    def is_contiguous(self) -> bool:
        """Whether the elements lie in C order without gaps."""
        return self._node.layout.c_contiguous

    def contiguous(self) -> Tensor:
        """This very tensor if it is contiguous, and otherwise a copy that is."""
        return self if self.is_contiguous else self.copy()

    def copy(self, order: str = "C") -> Tensor:
        """A copy, made now."""
        return creation.copy(self, order)

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Tensor:
        return shapes.reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)

    def setflags(self, write: bool | None = None) -> None:
        if write is not None:
            self.flags.writeable = write

    def transpose(self, *axes: Any) -> Tensor:
        is_packed = len(axes) == 1 and (axes[0] is None or np.ndim(axes[0]) > 0)
        return shapes.permute_dims(self, axes[0] if is_packed else axes or None)

    def flatten(self, order: str = "C") -> Tensor:
        return shapes.ravel(self, order, copy=True)

    def fill(self, value: Any) -> None:
        store(self, value)

    def item(self, *index: Any) -> Any:
        return read(self).item(*index)

    def tolist(self) -> Any:
        return read(self).tolist()

    T = property(shapes.permute_dims)
    mT = property(shapes.matrix_transpose)
    real = property(elementwise.real, lambda self, value: store(self.real, value))
    imag = property(elementwise.imag, lambda self, value: store(self.imag, value))

    base = property(lambda self: self._base)
    flags = property(Flags)
    flat = property(Flat, lambda self, value: Flat(self).__setitem__(slice(None), value))
    data = property(lambda self: export(self).data)
    ctypes = property(lambda self: export(self).ctypes)

    astype, to_device = method("astype", _astype), devices.to_device
    take, repeat = method("take", indexing.take), method("repeat", rearranging.repeat)
    ravel, squeeze, swapaxes = shapes.ravel, shapes.squeeze, shapes.swapaxes
    clip, round = method("clip", elementwise.clip), method("round", elementwise.round)
    dot = method("dot", products.dot)
    conj = conjugate = _unary("conj")
    sum, prod = method("sum", reductions.sum), method("prod", reductions.prod)
    max, min = method("max", reductions.max), method("min", reductions.min)
    any, all = method("any", reductions.any), method("all", reductions.all)
    var, std = method("var", reductions.var), method("std", reductions.std)
    mean, argmax, argmin = method("mean", reductions.mean), reductions.argmax, reductions.argmin
    cumsum, cumprod, cummax, cummin = scans.cumsum, scans.cumprod, scans.cummax, scans.cummin

    # NumPy computes these.
    sort, argsort, searchsorted = method("sort"), method("argsort"), method("searchsorted")
    partition, argpartition, nonzero = method("partition"), method("argpartition"), method("nonzero")
    choose, compress, put = method("choose"), method("compress"), method("put")
    diagonal, trace, view = method("diagonal"), method("trace"), method("view")
    byteswap, getfield, setfield = method("byteswap"), method("getfield"), method("setfield")
    tobytes, tofile, dump, dumps = method("tobytes"), method("tofile"), method("dump"), method("dumps")

    def resize(self, *shape: Any, refcheck: bool = True) -> None:
        """Change the shape and size in place. Views stay valid, so there is nothing for `refcheck` to do."""
        resizing.resize(self, *shape)

    __add__, __radd__, __iadd__ = _binary("add")
    __sub__, __rsub__, __isub__ = _binary("subtract")
    __mul__, __rmul__, __imul__ = _binary("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _binary("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _binary("floor_divide")
    __mod__, __rmod__, __imod__ = _binary("remainder")
    _power, __rpow__, __ipow__ = _binary("pow")
    __matmul__, __rmatmul__, __imatmul__ = _binary("matmul")
    __and__, __rand__, __iand__ = _binary("bitwise_and")
    __or__, __ror__, __ior__ = _binary("bitwise_or")
    __xor__, __rxor__, __ixor__ = _binary("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _binary("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _binary("bitwise_right_shift")
    __lt__, __le__ = _binary("less")[0], _binary("less_equal")[0]
    __gt__, __ge__ = _binary("greater")[0], _binary("greater_equal")[0]
    __eq__, __ne__ = _binary("equal")[0], _binary("not_equal")[0]  # type: ignore[assignment]
    __neg__, __pos__ = _unary("negative"), _unary("positive")
    __abs__, __invert__ = _unary("abs"), _unary("bitwise_invert")

    def __pow__(self, other: Any) -> Tensor:
        # NumPy's operator squares here, which for booleans has another dtype than their power.
        is_square = self.dtype.kind == "b" and type(other) is int and other == 2 and self._access is not VALUE
        return result(mapped(OPERATORS["square"], self)) if is_square else self._power(other)

    def __divmod__(self, other: Any) -> tuple[Tensor, Tensor]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Tensor, Tensor]:
        return other // self, other % self

    # `walks` supplies these two, since they return subclasses of this class.
    __getitem__: ClassVar[Callable[[Tensor, Any], Tensor]]
    __setitem__: ClassVar[Callable[[Tensor, Any, Any], None]]

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        rows = range(len(self))
        evaluation.evaluate([self._node])  # once, and not again for each row
        return map(self.__getitem__, rows)

    def __contains__(self, value: Any) -> bool:
        return bool(reductions.any(self == value))

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(
                f"The truth value of an array with {self.size} elements is ambiguous. Use any() or all()"
            )
        if recorder := recording.state.recorder:
            recorder.will_branch(self._node)
        return bool(peek(self))

    def __int__(self) -> int:
        return int(peek(self))

    def __float__(self) -> float:
        return float(read(self))

    def __complex__(self) -> complex:
        return complex(read(self))

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return operator.index(peek(self))

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self.item()) if ndigits is None else elementwise.round(self, ndigits)

    def __trunc__(self) -> int:
        return int(self)

    def is_integer(self) -> bool:
        return float(self).is_integer()

    def __bytes__(self) -> bytes:
        return peek(self).tobytes()

    def __hash__(self) -> int:
        if self._access is not VALUE:
            raise TypeError("unhashable type: 'Tensor'")
        return hash(self.item())

    def __format__(self, specification: str) -> str:
        return format(peek(self), specification)

    def __str__(self) -> str:
        return str(peek(self))

    def __repr__(self) -> str:
        text = repr(peek(self).view(_Printed))
        return text if self.device == "cpu" else f"{text[:-1]}, device={self.device!r})"

    def __copy__(self) -> Tensor:
        return creation.astype(self, self.dtype) if self._access is VALUE else self.copy("K")

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self.__copy__()

    __reduce__ = pickling.reduce_for_pickle
    __array_namespace__ = namespace_of
    __array_ufunc__ = ufuncs.array_ufunc
    __array_function__ = numpy_protocols.array_function
    __array__ = devices.to_numpy
    __dlpack__, __dlpack_device__ = devices.to_dlpack, devices.dlpack_device
    __cuda_array_interface__ = property(devices.cuda_array_interface)


Handle._tensor_class = Tensor

# NumPy prints a subclass under its own name, with the rows lined up to match.
_Printed = type("Tensor", (np.ndarray,), {})


def evaluate(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Compute the tensors together, sharing their common work, and return them."""
    evaluation.evaluate(nodes_of(tensors))
    return tensors


def nodes_of(tensors: tuple[Any, ...]) -> list[Node]:
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"expected a Tensor, not {type(tensor).__name__}")
    return [tensor._node for tensor in tensors]


importlib.import_module("lazyexpr.api.shortcuts.walks")  # last, because it derives from Tensor
