"""`t[mask]`, put off for as long as its length does not matter.

The length depends on the data, so picking the elements out means counting them first. But in
`z[mask] = z[mask] ** 2 + c[mask]` they only go back to where they came from. So a selection holds an
expression over the whole array, and the mask. Elementwise work extends the expression, assignment under
the same mask is a `where`, and anything else asks for the node, which picks the elements out at last.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from lazyexpr.api.core.assignment import store
from lazyexpr.api.core.handle import VALUE, WRITABLE, wrap
from lazyexpr.api.core.maps import apply
from lazyexpr.api.core.numpy_calls import Function
from lazyexpr.api.core.operands import as_type, converted
from lazyexpr.api.functions import indexing
from lazyexpr.api.functions.selections import check_mask
from lazyexpr.api.protocols.numpy_ufuncs import OPERATOR_OF
from lazyexpr.api.shortcuts.direct import NUMBER_TYPES, Deferred
from lazyexpr.api.tensor import Tensor
from lazyexpr.dtypes import DType, native
from lazyexpr.engine.evaluation import lock
from lazyexpr.expression.node import Node, change_listeners
from lazyexpr.expression.operations import LOAD, SCALAR

_DEEPEST_COMPARISON = 4  # of two masks that were written out separately


class Masked(Deferred):
    """Its `_value` is the whole expression and the mask: pending copies, which keep their values."""

    __slots__ = ()

    def _picked_out(self) -> Node:
        with lock:
            if type(self) is Masked:  # another thread may have got here first
                self._become_plain(indexing.getitem(*self._value)._node)
                self._value = None
        return self._node  # type: ignore[no-any-return]

    _node = property(_picked_out, Deferred._become_plain)

    @property
    def dtype(self) -> DType:
        parts = self._value
        return (parts[0] if parts else self._node.layout).dtype  # type: ignore[no-any-return]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and not options and ufunc in OPERATOR_OF:
            answer = _extended(ufunc, inputs)
            if answer is not None:
                return answer
        return Tensor.__array_ufunc__(self, ufunc, method, *inputs, **options)


def _frozen(tensor: Tensor) -> Tensor:
    return wrap(converted(tensor._node, native(tensor.dtype)))


def _selection(whole: Tensor, mask: Tensor) -> Tensor:
    new = object.__new__(Masked)
    new._value, new._base, new._access = (whole, mask), None, WRITABLE
    return new


def is_mask_for(tensor: Tensor, key: Any) -> bool:
    """Whether the key is a mask whose selection can be put off."""
    return (
        type(key) is Tensor
        and key.dtype.kind == "b"
        and key.device == tensor.device
        and (0 < key.ndim == tensor.ndim or (0 < key.ndim < tensor.ndim and tensor.is_contiguous))
    )


def select(tensor: Tensor, mask: Tensor) -> Tensor:
    check_mask(mask.shape, tensor.shape, 0)
    return _selection(_frozen(tensor), _frozen(mask))


def _are_equal(first: Node, second: Node, depth: int = _DEEPEST_COMPARISON) -> bool:
    """True only if they certainly have the same values."""
    if first is second:
        return True
    if not depth or first.op != second.op or first.layout is not second.layout:
        return False
    if first.op is LOAD or first.op is SCALAR:
        return first.data == second.data
    pairs = zip(first.inputs, second.inputs, strict=False)
    return len(first.inputs) == len(second.inputs) and all(_are_equal(a, b, depth - 1) for a, b in pairs)


def _extended(function: Function, operands: tuple[Any, ...]) -> Tensor | None:
    """An elementwise function of numbers and of selections under one mask, or None for other operands."""
    with lock:  # another thread may be picking the elements out
        held = [x._value if type(x) is Masked else None for x in operands]
    if not any(held):
        return None
    whole, mask = next(filter(None, held))
    # The elements that are left out must not raise an error, nor bring a NaN into a gradient.
    can_fail = function in (operator.pow, np.power) and type(operands[1]) not in (int, float)
    if change_listeners or can_fail:
        return None
    wholes = []
    for x, parts in zip(operands, held, strict=True):
        if parts and parts[0].ndim == whole.ndim and _are_equal(parts[1]._node, mask._node):
            wholes.append(parts[0])
        elif x.__class__ in NUMBER_TYPES or (isinstance(x, Tensor) and x._access is VALUE):
            wholes.append(x)
        else:
            return None
    try:
        return _selection(function(*wholes), mask)
    except ValueError:
        return None  # to be raised with the shapes that the user knows, if any element is selected


def assigned(tensor: Tensor, mask: Tensor, selection: Tensor, is_named: bool) -> bool:
    """`tensor[mask] = selection`, if the selection was made under the same mask."""
    if (parts := selection._value) is None:  # another thread has just picked its elements out
        return False
    whole, own_mask = parts
    if whole.shape != tensor.shape or whole.device != tensor.device or tensor._node.layout.overlaps_itself:
        return False
    if not (own_mask._node.inputs and _are_equal(own_mask._node.inputs[0], mask._node)):
        return False
    spread = mask[(..., *[None] * (tensor.ndim - mask.ndim))] if mask.ndim < tensor.ndim else mask
    merged = apply("where", spread, as_type(whole._node, native(tensor.dtype)), tensor)
    # Afterwards the destination has the selection's values, so they need not be kept from the write,
    # unless somebody could ask for them after the write was interrupted.
    target, node, handle = tensor._node, whole._node, whole._node.handle
    is_private = target.op is LOAD and not target.storage.extent.is_exposed
    moves_in = is_private and not is_named and whole.dtype == tensor.dtype
    if moves_in:
        node.handle = None
    try:
        store(tensor, merged, is_named=False)
    finally:
        node.handle = handle
    if moves_in:
        selection._value = _frozen(tensor), own_mask
    return True


def _operator(name: str, function: Function, is_reflected: bool = False) -> None:
    general = getattr(Tensor, name)

    def method(self: Tensor, *others: Any) -> Any:
        answer = _extended(function, (*others, self) if is_reflected else (self, *others))
        return general(self, *others) if answer is None else answer

    setattr(Masked, name, method)


def _in_place(name: str, function: Function) -> None:
    general = getattr(Tensor, name)

    def method(self: Tensor, other: Any) -> Any:
        answer, (whole, mask) = _extended(function, (self, other)), self._value
        if answer is None or answer.dtype != whole.dtype or answer._value[0].shape != whole.shape:
            return general(self, other)
        self._value = answer._value[0], mask
        return self

    setattr(Masked, name, method)


for _name in "add sub mul truediv floordiv mod pow and or xor lshift rshift".split():  # noqa: SIM905
    _function = getattr(operator, f"__{_name}__")
    _operator(f"__{_name}__", _function)
    _operator(f"__r{_name}__", _function, is_reflected=True)
    _in_place(f"__i{_name}__", _function)
for _name in "lt le gt ge eq ne neg pos abs invert".split():  # noqa: SIM905
    _operator(f"__{_name}__", getattr(operator, f"__{_name}__"))
