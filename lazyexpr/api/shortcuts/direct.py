"""Tensors too small to be worth a kernel, on which NumPy computes directly.

Building a node costs more than NumPy's whole operation on one element or a short slice. So these two
subclasses hold NumPy's own object and make a node only when the engine asks for one. Everything that
they do not override works through that node, as for any tensor. `walks` decides when they are made.
"""

from __future__ import annotations

import contextvars
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from weakref import ref

import numpy as np

from lazyexpr.api.core.handle import VALUE, WRITABLE, Handle, peek
from lazyexpr.api.core.numpy_calls import Function
from lazyexpr.api.core.operands import scalar_layout
from lazyexpr.api.tensor import Tensor
from lazyexpr.counters import count_fallback
from lazyexpr.dtypes import SUPPORTED
from lazyexpr.engine import writes
from lazyexpr.engine.evaluation import lock
from lazyexpr.engine.recording import state
from lazyexpr.expression.node import Node, change_listeners, load, scalar
from lazyexpr.runtime import memory

LARGEST = 1 << 16  # elements; NumPy gets through this many sooner than a plan is made

SCALAR_TYPES = frozenset(dtype.type for dtype in SUPPORTED)
NUMBER_TYPES = SCALAR_TYPES | {bool, int, float, complex}

# Functions and methods that neither write to their operands nor return views of them.
_PURE_METHODS = "all any argmax argmin cumsum dot max mean min prod std sum var".split()  # noqa: SIM905
_PURE_FUNCTIONS = {
    *(getattr(np, name) for name in _PURE_METHODS),
    *(np.amax, np.amin, np.clip, np.count_nonzero, np.cross, np.inner, np.outer, np.vdot, np.where),
    np.linalg.norm,
}

# Running in a copy of this context silences floating-point warnings at a tenth of `errstate`'s cost.
_quiet = contextvars.Context()
_quiet.run(np.seterr, all="ignore")
quietly = _quiet.copy

_new = object.__new__


def is_observed() -> bool:
    """Whether a trace or a gradient is being recorded, which must see every read and write."""
    return bool(change_listeners) or state.recorder is not None


class Deferred(Tensor):
    """A tensor whose `_node` is a property, which makes the node when it is first wanted."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        cls.__name__ = "Tensor"  # which is what Python's own error messages should call it

    def _become_plain(self, node: Node) -> None:
        # The slots are filled first, as another thread may read them the moment the class changes.
        for name, value in (("_node", node), ("_base", self._base), ("_access", self._access)):
            vars(Handle)[name].__set__(self, value)
        node.handle = ref(self if self._base is None else self._base)
        self.__class__ = Tensor  # type: ignore[assignment]


class _Direct(Deferred):
    __slots__ = ()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and not options and ufunc.nout == 1:
            answer = _computed(ufunc, inputs)
            if answer is not None:
                return answer
        return Tensor.__array_ufunc__(self, ufunc, method, *inputs, **options)


class Scalar(_Direct):
    """One known number. It never changes, so it is a constant to traces and gradients alike."""

    __slots__ = ()
    _access, _base = VALUE, None

    def _leaf(self) -> Node:
        return scalar(scalar_layout(self._value.dtype), self._value.tobytes())

    _node = property(_leaf, _Direct._become_plain)

    def __bool__(self) -> bool:
        return bool(self._value)

    def __int__(self) -> int:
        return int(self._value)

    def __float__(self) -> float:
        return float(self._value)

    def __index__(self) -> int:
        return operator.index(self._value)

    def __hash__(self) -> int:
        return hash(self._value)

    def item(self, *index: Any) -> Any:
        return self._value.item(*index)


class Sliver(_Direct):
    """A short slice of the memory that `_walk` covers, or else a result that nothing else holds."""

    __slots__ = ()

    def _load(self) -> Node:
        """From now on the engine may have readers of it, so it becomes a plain tensor."""
        with lock:
            if type(self) is Sliver:  # another thread may have got here first
                layout, storage, address = memory.adopt(self._value)
                self._become_plain(load(layout, self._walk.node.storage if self._walk else storage, address))
        return self._node  # type: ignore[no-any-return]

    _node = property(_load, _Direct._become_plain)
    shape = property(lambda self: self._value.shape, vars(Tensor)["shape"].fset)
    dtype = property(lambda self: self._value.dtype)
    ndim = property(lambda self: self._value.ndim)
    size = property(lambda self: self._value.size)

    def __array_function__(
        self, function: Function, types: Any, arguments: Sequence[Any], options: Mapping[str, Any]
    ) -> Any:
        if function in _PURE_FUNCTIONS and len(arguments) <= (3 if function in (np.clip, np.where) else 2):
            answer = _computed(function, arguments, options)
            if answer is not None:
                return answer
        return Tensor.__array_function__(self, function, types, arguments, options)

    def __iter__(self) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))  # not a bound method, as the class may change

    def copy(self, order: str = "C") -> Tensor:
        return Tensor.copy(self, order) if is_observed() else tensor_for(self._value.copy(order))


def tensor_for(value: Any) -> Any:
    """The tensor for a result of NumPy's that nothing else holds, or None if there can be none."""
    new: Tensor
    if type(value) in SCALAR_TYPES:
        new = _new(Scalar)
    elif type(value) is np.ndarray and value.dtype.type in SCALAR_TYPES:
        new = _new(Sliver)
        new._base, new._access, new._walk = None, WRITABLE, None
    else:
        return None
    new._value = value
    return new


def vector_of(items: Sequence[Any]) -> Tensor | None:
    """A sliver of the items, if all are values and some are tensors: most likely a scalar loop's state."""
    if is_observed() or not any(isinstance(x, Tensor) for x in items):
        return None
    if not all(type(x) in NUMBER_TYPES or (isinstance(x, Tensor) and x._access is VALUE) for x in items):
        return None
    values = [value_of(x, LARGEST) for x in items]
    if any(value is None for value in values):
        return None
    count_fallback("numpy.array")
    return tensor_for(np.array(values))  # type: ignore[no-any-return]


def value_of(x: Any, largest: int) -> Any:
    """An operand as NumPy takes it, or None if it must go to the engine.

    With `largest` at zero only values will do, and only those that have been computed.
    """
    kind = type(x)
    if kind is Scalar:
        return x._value
    if kind in NUMBER_TYPES:
        return x
    if is_observed():
        return None
    if kind is Sliver or kind is np.ndarray:
        array = x._value if kind is Sliver else x
        return array if largest and array.size <= largest else None
    if kind is not Tensor or (layout := x._node.layout).device not in ("cpu", ""):
        return None
    if x._access is VALUE:
        return peek(x)[()] if largest or not x._node.inputs else None
    return peek(x) if largest and layout.size <= largest else None


def _computed(function: Function, operands: Sequence[Any], options: Mapping[str, Any] | None = None) -> Any:
    """NumPy's answer as a tensor, or None if the work is for the engine."""
    largest = LARGEST if Sliver in map(type, operands) else 0
    values = []
    for operand in operands:
        if (value := value_of(operand, largest)) is None:
            return None
        if largest and type(value) is np.ndarray and value.dtype.type is np.float16:
            return None  # our sums of these accumulate in float32, and NumPy's may not
        values.append(value)
    if largest and len(values) > 1 and _spreads_too_far(function, values):
        return None
    if not options:
        return tensor_for(quietly().run(function, *values))
    if options.keys() <= {"axis", "keepdims"} and type(options.get("axis")) is not tuple:
        return tensor_for(quietly().run(function, *values, **options))
    return None


def _spreads_too_far(function: Function, values: Sequence[Any]) -> bool:
    """Whether small operands broadcast to a result that is worth fusing."""
    bound = 1
    for value in values:
        bound *= getattr(value, "size", 1)
    if bound <= LARGEST or function is np.outer:
        return bound > LARGEST
    is_product = function in (operator.matmul, np.matmul, np.dot, np.ndarray.dot, np.inner, np.vdot)
    return not is_product and np.broadcast(*values).size > LARGEST


def _binary(name: str, is_reflected: bool) -> Function:
    function = getattr(operator, f"__{name}__")
    general = getattr(Tensor, f"__{'r' * is_reflected}{name}__")

    def method(self: Tensor, other: Any) -> Any:
        value = other._value if type(other) is Scalar else other
        if type(self) is Scalar and type(value) in NUMBER_TYPES:  # the whole of a scalar loop comes this way
            new = _new(Scalar)
            run = quietly().run
            new._value = (
                run(function, value, self._value) if is_reflected else run(function, self._value, value)
            )
            if type(new._value) in SCALAR_TYPES:
                return new
        answer = _computed(function, (other, self) if is_reflected else (self, other))
        return general(self, other) if answer is None else answer

    return method


def _in_place(name: str) -> Function:
    function, general = getattr(operator, f"__i{name}__"), getattr(Tensor, f"__i{name}__")

    def method(self: Tensor, other: Any) -> Any:
        value = value_of(other, LARGEST)
        if value is None or type(self) is not Sliver or self._access is not WRITABLE or is_observed():
            return general(self, other)
        if self._walk is not None and self._walk.node.storage.extent.watched:
            writes.protect(self._walk.node)
        quietly().run(function, self._value, value)
        return self

    return method


def _unary(name: str, function: Function) -> Function:
    general = getattr(Tensor, name)

    def method(*operands: Any, **options: Any) -> Any:
        answer = _computed(function, operands, options) if len(operands) <= 2 else None
        return general(*operands, **options) if answer is None else answer

    return method


for _name in "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split():  # noqa: SIM905
    setattr(_Direct, f"__{_name}__", _forward := _binary(_name, is_reflected=False))
    setattr(_Direct, f"__r{_name}__", _binary(_name, is_reflected=True))
    setattr(Scalar, f"__i{_name}__", _forward)
    setattr(Sliver, f"__i{_name}__", _in_place(_name))
for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    setattr(_Direct, f"__{_name}__", _binary(_name, is_reflected=False))
for _name in ("__neg__", "__pos__", "__abs__", "__invert__"):
    setattr(_Direct, _name, _unary(_name, getattr(operator, _name)))
for _name in _PURE_METHODS:
    setattr(Sliver, _name, _unary(_name, getattr(np.ndarray, _name)))
