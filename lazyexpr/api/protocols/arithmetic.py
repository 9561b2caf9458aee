"""Python's operators on tensors."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyexpr.api.core.assignment import deliver
from lazyexpr.api.core.handle import VALUE, WRITABLE, Handle, result, wrap
from lazyexpr.api.core.maps import apply, binary
from lazyexpr.api.core.numpy_calls import in_numpy
from lazyexpr.api.core.operands import OPERANDS
from lazyexpr.api.functions.products import matmul_node
from lazyexpr.api.protocols.numpy_ufuncs import array_ufunc
from lazyexpr.engine.numbers import WEAK
from lazyexpr.expression.node import Node
from lazyexpr.operators import OPERATORS

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor

_Binary = Callable[[Any, Any], "Tensor"]

_OURS = (Handle, *WEAK)


def _with_outsider(ufunc: np.ufunc, tensor: Handle, outsider: Any, operands: tuple[Any, Any]) -> Any:
    """An operator on a tensor and something that may need NumPy, such as dates or a masked array."""
    if ufunc is np.multiply and isinstance(outsider, list | tuple) and tensor._access is VALUE:
        return NotImplemented  # as with NumPy's scalars, this repeats the sequence
    if ufunc in (np.equal, np.not_equal) and (outsider is None or isinstance(outsider, str)):
        compare = operator.eq if ufunc is np.equal else operator.ne
        return in_numpy(f"numpy.{ufunc.__name__}", compare, operands, {})
    if ufunc is np.multiply and isinstance(outsider, np.matrix):
        return in_numpy("numpy.matrix", operator.mul, operands, {})
    if isinstance(outsider, OPERANDS):
        return array_ufunc(tensor, ufunc, "__call__", *operands)
    return NotImplemented


def _binary(name: str) -> tuple[_Binary, _Binary, _Binary]:
    """An operator's method, its reflected form and its in-place form."""
    build: Callable[[Any, Any], Node] = matmul_node if name == "matmul" else binary(OPERATORS[name])
    ufunc = getattr(np, name)

    def forward(self: Handle, other: Any) -> Any:
        if type(other) is type(self) or isinstance(other, _OURS):
            node = build(self, other)
            return wrap(node, WRITABLE if node.layout.shape else VALUE)  # `result`, less one call
        return _with_outsider(ufunc, self, other, (self, other))

    def reflected(self: Handle, other: Any) -> Any:
        if isinstance(other, _OURS):
            return result(build(other, self))
        return _with_outsider(ufunc, self, other, (other, self))

    def in_place(self: Handle, other: Any) -> Any:
        if self._access is VALUE or not isinstance(other, OPERANDS):
            return forward(self, other)
        return deliver(build(self, other), self, name, broadcasts=name != "matmul")

    return forward, reflected, in_place


def _unary(name: str) -> Callable[[Any], Tensor]:
    return lambda self: result(apply(name, self))


class Arithmetic(Handle):
    """The operators of `Tensor`. Each builds a node, and those in place then assign it."""

    __slots__ = ()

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
        is_square = type(other) is int and other == 2 and self._access is not VALUE
        if is_square and self._node.layout.dtype.kind == "b":
            return result(apply("square", self))
        return self._power(other)

    def __divmod__(self, other: Any) -> tuple[Tensor, Tensor]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Tensor, Tensor]:
        return other // self, other % self
