"""Python's operators on tensors."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyexpr.api.core.assignment import deliver, require_writable
from lazyexpr.api.core.handle import VALUE, WRITABLE, Handle, result, wrap
from lazyexpr.api.core.maps import apply, binary
from lazyexpr.api.core.numpy_calls import Function, in_numpy
from lazyexpr.api.core.operands import OPERANDS
from lazyexpr.api.functions.products import matmul_node
from lazyexpr.api.protocols.numpy_ufuncs import array_ufunc, is_foreign
from lazyexpr.compiler.operators import OPERATORS
from lazyexpr.dtypes import BOOL, F16, native
from lazyexpr.engine.numbers import WEAK
from lazyexpr.expression.node import Node

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor

_Binary = Callable[[Any, Any], "Tensor"]

_OURS = (Handle, *WEAK)


def _outranks_arrays(other: Any) -> bool:
    """Whether an ndarray would leave an operator to it, as to a masked array or a sparse matrix."""
    return not isinstance(other, type) and getattr(other, "__array_priority__", 0) > 0


def _is_array_like(other: Any) -> bool:
    is_data = isinstance(other, Number | Sequence) or hasattr(other, "__array__")
    return is_data and not isinstance(other, str | bytes)


def _power(base: Any, exponent: Any) -> Node:
    """An ndarray's operator takes short cuts that `pow` does not, and that show in two dtypes."""
    if isinstance(base, Handle) and base._access is not VALUE:
        dtype, kind = (
            native(base._node.layout.dtype),
            exponent.__class__,
        )  # not type(): it may be traced
        if dtype == BOOL and kind is int and exponent == 2:
            return apply("square", base)
        if dtype == F16 and kind is float and exponent == 0.5:
            return apply("sqrt", base)
    return apply("pow", base, exponent)


def _binary(
    name: str, python: Function, build: Callable[[Any, Any], Node] | None = None
) -> tuple[_Binary, _Binary, _Binary]:
    """The method for one of Python's operators, its reflected form and its in-place form."""
    build = build or binary(OPERATORS[name])
    ufunc = getattr(np, name)

    def with_outsider(self: Handle, other: Any, operands: tuple[Any, Any]) -> Any:
        """What an ndarray would do with something that is neither a tensor nor one of Python's numbers."""
        if is_foreign(other):
            return NotImplemented
        if python is operator.mul and self._access is VALUE and isinstance(other, list | tuple):
            return NotImplemented  # as with NumPy's scalars, this repeats the sequence
        if _is_array_like(other) and not _outranks_arrays(other):
            return array_ufunc(self, ufunc, "__call__", *operands)
        if _outranks_arrays(other) or python in (operator.eq, operator.ne):  # not Python's test of identity
            return in_numpy(f"numpy.{ufunc.__name__}", python, operands, {})
        return NotImplemented

    def forward(self: Handle, other: Any) -> Any:
        if type(other) is type(self) or isinstance(other, _OURS):
            node = build(self, other)
            return wrap(node, WRITABLE if node.layout.shape else VALUE)  # `result`, less one call
        return with_outsider(self, other, (self, other))

    def reflected(self: Handle, other: Any) -> Any:
        if isinstance(other, _OURS):
            return result(build(other, self))
        return with_outsider(self, other, (other, self))

    def in_place(self: Handle, other: Any) -> Any:
        if self._access is not VALUE:
            if self._access is not WRITABLE:  # NumPy says so before it looks at dtypes
                require_writable(self)
            if isinstance(other, OPERANDS):
                return deliver(build(self, other), self, name, broadcasts=name != "matmul")
            if is_foreign(other) or (_is_array_like(other) and not _outranks_arrays(other)):
                return ufunc(self, other, out=self)
        return forward(self, other)

    return forward, reflected, in_place


def _unary(name: str) -> Callable[[Any], Tensor]:
    return lambda self: result(apply(name, self))


class Arithmetic(Handle):
    """The operators of `Tensor`. Each builds a node, and those in place then assign it."""

    __slots__ = ()

    __add__, __radd__, __iadd__ = _binary("add", operator.add)
    __sub__, __rsub__, __isub__ = _binary("subtract", operator.sub)
    __mul__, __rmul__, __imul__ = _binary("multiply", operator.mul)
    __truediv__, __rtruediv__, __itruediv__ = _binary("divide", operator.truediv)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _binary("floor_divide", operator.floordiv)
    __mod__, __rmod__, __imod__ = _binary("remainder", operator.mod)
    __pow__, __rpow__, __ipow__ = _binary("pow", operator.pow, _power)
    __matmul__, __rmatmul__, __imatmul__ = _binary("matmul", operator.matmul, matmul_node)
    __and__, __rand__, __iand__ = _binary("bitwise_and", operator.and_)
    __or__, __ror__, __ior__ = _binary("bitwise_or", operator.or_)
    __xor__, __rxor__, __ixor__ = _binary("bitwise_xor", operator.xor)
    __lshift__, __rlshift__, __ilshift__ = _binary("bitwise_left_shift", operator.lshift)
    __rshift__, __rrshift__, __irshift__ = _binary("bitwise_right_shift", operator.rshift)
    __lt__, __le__ = _binary("less", operator.lt)[0], _binary("less_equal", operator.le)[0]
    __gt__, __ge__ = _binary("greater", operator.gt)[0], _binary("greater_equal", operator.ge)[0]
    __eq__ = _binary("equal", operator.eq)[0]  # type: ignore[assignment]
    __ne__ = _binary("not_equal", operator.ne)[0]  # type: ignore[assignment]
    __neg__, __pos__ = _unary("negative"), _unary("positive")
    __abs__, __invert__ = _unary("abs"), _unary("bitwise_invert")

    def __divmod__(self, other: Any) -> tuple[Tensor, Tensor]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Tensor, Tensor]:
        return other // self, other % self
