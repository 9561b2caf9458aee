"""`t[mask]`, put off for as long as its length does not matter.

The length depends on the data, so picking the elements out means counting them first. But in
`z[mask] = z[mask] ** 2 + c[mask]` they only go back to where they came from. So a selection holds an
expression over the whole array, and the mask. Elementwise work extends the expression, assignment under
the same mask is a `where`, and so is a reduction. Anything else asks for the node, which picks the elements
out at last.
"""

from __future__ import annotations

import operator
from typing import Any
from weakref import ref

import numpy as np

from lazyexpr.api.core.assignment import store
from lazyexpr.api.core.handle import VALUE, WRITABLE, Handle, wrap
from lazyexpr.api.core.maps import apply
from lazyexpr.api.core.numpy_calls import Function
from lazyexpr.api.core.operands import as_type, converted
from lazyexpr.api.functions import indexing
from lazyexpr.api.functions.selections import check_mask
from lazyexpr.api.functions.subsets import Unpicked
from lazyexpr.api.protocols.numpy_ufuncs import OPERATOR_OF
from lazyexpr.api.tensor import Tensor
from lazyexpr.callers import Origin
from lazyexpr.dtypes import SUPPORTED, DType, native
from lazyexpr.engine import writes
from lazyexpr.engine.evaluation import lock
from lazyexpr.expression import observers
from lazyexpr.expression.node import Node
from lazyexpr.expression.operations import LOAD, SCALAR
from lazyexpr.runtime import interrupts

_DEEPEST_COMPARISON = 5  # of two masks that were written out separately
_NUMBER_TYPES = frozenset({bool, int, float, complex, *(dtype.type for dtype in SUPPORTED)})
_NODE_SLOT = vars(Handle)["_node"]


class Masked(Tensor, Unpicked):
    __slots__ = ("parts",)

    @property
    def _node(self) -> Node:
        with lock:
            if self.parts:
                origins = [part._node.origin for part in self.parts]
                self._node = node = indexing.getitem(*self.parts)._node
                node.handle = ref(self)
                _backdate(node, *origins)
        return _NODE_SLOT.__get__(self)  # type: ignore[no-any-return]

    @_node.setter
    def _node(self, node: Node) -> None:
        _NODE_SLOT.__set__(self, node)
        self.parts = None

    @property
    def dtype(self) -> DType:
        parts = self.parts
        return (parts[0] if parts else self._node.layout).dtype

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and not options and ufunc in OPERATOR_OF:
            answer = _extended(ufunc, inputs)
            if answer is not None:
                return answer
        return Tensor.__array_ufunc__(self, ufunc, method, *inputs, **options)


Masked.__name__ = "Tensor"  # which is what Python's own error messages should call it


def _backdate(picked: Node, whole: Origin | None, mask: Origin | None) -> None:
    """The picking belongs to the lines that wrote the selection, and not to the first that looked at it."""
    if whole and picked.origin:
        for operand in picked.inputs[1:]:
            if operand.origin and operand.origin[:2] == picked.origin[:2]:
                operand.origin = mask
        picked.origin = (*whole[:2], whole[2] + 1)


def _frozen(tensor: Tensor) -> Tensor:
    return wrap(converted(tensor._node, native(tensor.dtype)))


def _selection(whole: Tensor, mask: Tensor) -> Tensor:
    new = object.__new__(Masked)
    new.parts, new._base, new._access = (whole, mask), None, WRITABLE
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
        return first.data == second.data and (first.op is SCALAR or first.storage is second.storage)
    pairs = zip(first.inputs, second.inputs, strict=False)
    return len(first.inputs) == len(second.inputs) and all(_are_equal(a, b, depth - 1) for a, b in pairs)


def _extended(function: Function, operands: tuple[Any, ...]) -> Tensor | None:
    """An elementwise function of numbers and of selections under one mask, or None for other operands."""
    with lock:  # another thread may be picking the elements out
        held = [x.parts if type(x) is Masked else None for x in operands]
    if not any(held):
        return None
    whole, mask = next(filter(None, held))
    # The elements that are left out must not raise an error, nor bring a NaN into a gradient.
    can_fail = function in (operator.pow, np.power) and type(operands[1]) not in (int, float)
    if can_fail or observers.is_followed(*(x._node for x in _wholes(operands, held))):
        return None
    wholes = []
    for x, parts in zip(operands, held, strict=True):
        if parts and parts[0].ndim == whole.ndim and _are_equal(parts[1]._node, mask._node):
            wholes.append(parts[0])
        elif x.__class__ in _NUMBER_TYPES or (isinstance(x, Tensor) and x._access is VALUE):
            wholes.append(x)
        else:
            return None
    try:
        return _selection(function(*wholes), mask)
    except ValueError:
        return None  # to be raised with the shapes that the user knows, if any element is selected


def _wholes(operands: tuple[Any, ...], held: list[Any]) -> list[Tensor]:
    pairs = zip(operands, held, strict=True)
    return [parts[0] if parts else x for x, parts in pairs if isinstance(x, Tensor)]


def assigned(tensor: Tensor, mask: Tensor, selection: Masked) -> bool:
    """`tensor[mask] = selection`, if the selection was made under the same mask."""
    if (parts := selection.parts) is None:  # its elements have been picked out
        return False
    whole, own_mask = parts
    if whole.shape != tensor.shape or whole.device != tensor.device or tensor._node.layout.overlaps_itself:
        return False
    if not _are_equal(own_mask._node, _frozen(mask)._node):
        return False
    spread = mask[(..., *[None] * (tensor.ndim - mask.ndim))] if mask.ndim < tensor.ndim else mask
    merged = apply("where", spread, as_type(whole._node, native(tensor.dtype)), tensor)
    target, node = tensor._node, whole._node
    is_private = target.op is LOAD and not target.storage.is_shared
    if not (is_private and whole.dtype == tensor.dtype and writes.is_brief((target, merged))):
        store(tensor, merged)
        return True
    # Afterwards the destination has the selection's values, so they need not be kept from the write.
    with interrupts.Deferred():
        handle, node.handle = node.handle, None
        try:
            store(tensor, merged)
        finally:
            node.handle = handle
        selection.parts = _frozen(tensor), own_mask
    return True


def _operator(name: str, function: Function, is_reflected: bool = False) -> None:
    general = getattr(Tensor, name)

    def method(self: Tensor, *others: Any) -> Any:
        answer = _extended(function, (*others, self) if is_reflected else (self, *others))
        return general(self, *others) if answer is None else answer

    setattr(Masked, name, method)


def _in_place(name: str, function: Function) -> None:
    general = getattr(Tensor, name)

    def method(self: Masked, other: Any) -> Any:
        answer: Any = _extended(function, (self, other))
        old = self.parts
        if answer is None or not old or answer.dtype != old[0].dtype or answer.parts[0].shape != old[0].shape:
            return general(self, other)
        self.parts = answer.parts[0], old[1]
        return self

    setattr(Masked, name, method)


for _name in "add sub mul truediv floordiv mod pow and or xor lshift rshift".split():  # noqa: SIM905
    _function = getattr(operator, f"__{_name}__")
    _operator(f"__{_name}__", _function)
    _operator(f"__r{_name}__", _function, is_reflected=True)
    _in_place(f"__i{_name}__", _function)
for _name in "lt le gt ge eq ne neg pos abs invert".split():  # noqa: SIM905
    _operator(f"__{_name}__", getattr(operator, f"__{_name}__"))
