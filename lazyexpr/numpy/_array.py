"""The large arrays of `lazyexpr.numpy`, and the rule by which a result becomes one or one of NumPy's."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any
from weakref import ref

import numpy as np
from numpy.typing import NDArray

from lazyexpr.api.core.handle import VALUE, export, is_for_numpy, on_host, peek
from lazyexpr.api.core.operands import is_fresh, own_tensor
from lazyexpr.api.functions.indexing import getitem
from lazyexpr.api.shortcuts.masking import Masked
from lazyexpr.api.tensor import Tensor
from lazyexpr.engine import guards
from lazyexpr.engine.evaluation import evaluate, lock, pending
from lazyexpr.engine.retention import held_and_costly
from lazyexpr.expression.node import Node
from lazyexpr.expression.operations import LOAD, SCALAR, Reindex
from lazyexpr.numpy import _sizes
from lazyexpr.runtime import memory

_MOST_SEPARATE_RESULTS = 64


class Array(Tensor):
    """Acts as an ndarray does. The functions of `lazyexpr` take it for the tensor behind it.

    It keeps the ndarray that it last gave to NumPy, so that a loop over its elements costs little. While it
    does, its memory counts as open, so the engine asks for that back before it leaves any reader pending.
    """

    __slots__ = ("_inner", "_lent", "_parent", "_readable")

    _inner: Tensor
    _parent: Array | None  # of a view
    _lent: NDArray[Any] | None  # an export, whose views may be given out
    _readable: NDArray[Any] | None  # that, or else an array that must not be written or given out

    def _as_tensor(self) -> Tensor:
        self._lent = self._readable = None
        return self._picked_out()

    def _picked_out(self) -> Tensor:
        """The tensor, which for a selection under a mask means picking the elements out."""
        inner = self._inner
        if type(inner) is Masked and (parts := inner.parts):
            inner = self._inner = picked(*parts)
        return inner

    def _is_pending(self) -> bool:
        inner = self._inner
        return (type(inner) is Masked and inner.parts is not None) or inner._node.op is not LOAD

    def _ndarray(self) -> NDArray[Any]:
        """For any use: expressions that read the memory are made independent of it first."""
        if (array := self._lent) is None:
            with lock:
                array = self._lent = self._readable = export(self._picked_out(), self._recall())
        return array

    def _for_reading(self) -> NDArray[Any]:
        """For a use that neither writes it nor lets it out, so that its readers can stay pending."""
        if (array := self._readable) is None:
            with lock:
                on_host(tensor := self._picked_out())
                node = tensor._node
                array = memory.lend(node.layout, node.storage, node.address, False, self._recall())
                self._readable = array
        return array

    def _recall(self) -> Callable[[], None]:
        weak = ref(self)

        def recall() -> None:
            if (array := weak()) is not None:
                array._lent = array._readable = None

        return recall


def picked(whole: Tensor, mask: Tensor) -> Tensor:
    """`whole[mask]` in memory of its own, by the engine or by NumPy."""
    if mask.size < _sizes.SMALLEST_ALONE:
        flags = peek(mask)
        if not _sizes.is_worth_compacting(int(np.count_nonzero(flags)), mask.size):
            return own_tensor(on_host(whole)[flags])
    token = is_for_numpy.set(True)
    try:
        selection = getitem(whole, mask)
    finally:
        is_for_numpy.reset(token)
    evaluate([selection._node])
    return selection


def array_of(tensor: Tensor, parent: Array | None = None) -> Array:
    array = object.__new__(Array)
    array._inner = tensor
    array._parent = parent if parent is None or parent._parent is None else parent._parent
    array._lent = array._readable = None
    return array


def stays_lazy(tensor: Tensor) -> bool:
    """Whether a result is to be an `Array`."""
    if type(tensor) is Masked and (parts := tensor.parts):
        return (
            parts[0].ndim > 1 or tensor.dtype.kind not in "biu"
        )  # a key that comes of vectors is an ndarray
    node = tensor._node
    layout = node.layout
    if node.op is LOAD:
        return not node.storage.is_borrowed and _is_worth_laziness(node)
    # A small result that keeps its axes, as row maxima do, is on its way back into large work.
    will_broadcast = layout.ndim > 1 and 1 in layout.shape and layout.size and type(node.op) is not Reindex
    return bool(will_broadcast and layout.dtype.kind != "V") or _is_worth_laziness(node)


def _is_worth_laziness(node: Node) -> bool:
    layout = node.layout
    return _sizes.is_worth_laziness(layout.shape, layout.size, layout.dtype)


def may_wait(tensor: Tensor) -> bool:
    """Whether a new result can stay pending. It cannot if it reads much memory that others can write."""
    parts = tensor.parts if type(tensor) is Masked and tensor.parts else (tensor,)
    return all(not (node := part._node).is_unguarded or guards.guard(node, may_seal=False) for part in parts)


def present(tensor: Tensor, parent: Array | None = None) -> Any:
    """What the user gets for a result that no user has seen yet."""
    if type(tensor) is Array or (type(tensor) is not Masked and tensor.device != "cpu"):
        return tensor
    if not stays_lazy(tensor):
        return _as_numpys(array_of(tensor)._picked_out())
    array = array_of(tensor, parent)
    if not may_wait(tensor):
        _compute(array._picked_out()._node)
    return array


def _as_numpys(tensor: Tensor) -> Any:
    node = tensor._node
    is_new = node.op is not LOAD and tensor._base is None
    _compute(node)
    if tensor._access is VALUE:
        return on_host(tensor)[()]
    if is_new and node.layout.size < _sizes.SMALLEST_LAZY:
        return on_host(tensor).copy("K")  # which owns its memory, as NumPy's result would
    return export(tensor)


def _compute(node: Node) -> None:
    if node.op is not LOAD and node.op is not SCALAR:
        with lock:
            evaluate([kept for root in pending([node]) for kept in (root, *held_and_costly(root))])


def adopted(result: Any, arguments: Iterable[Any]) -> Any:
    """What the user gets for NumPy's own result: an `Array`, if it is large and nothing else holds it."""
    if type(result) is np.ndarray:
        if (
            result.size >= _sizes.SMALLEST_LAZY
            and is_fresh(result, arguments)
            and _sizes.is_worth_laziness(result.shape, result.size, result.dtype)
        ):
            return array_of(own_tensor(result))
    elif isinstance(result, tuple) and len(result) <= _MOST_SEPARATE_RESULTS:
        for x in result:
            if type(x) is np.ndarray and x.size >= _sizes.SMALLEST_LAZY:
                # Each must be apart from the others as well.
                items = [
                    adopted(x, [*arguments, *result[:k], *result[k + 1 :]]) for k, x in enumerate(result)
                ]
                return getattr(result, "_make", tuple)(items)
    return result
