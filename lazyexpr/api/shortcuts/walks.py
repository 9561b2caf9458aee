"""Indexing, as far as it concerns loops that walk through a tensor an element or a short slice at a time.

Single elements in the host's memory are always read and written by NumPy. Short slices go through kernels
like any others, until a tensor has given so many that a loop must be at work: each new shape would cost
a plan, and each statement a launch. From then on they are slivers, on which NumPy computes directly.
"""

from __future__ import annotations

import sys
from typing import Any
from weakref import ref

import numpy as np

from lazyexpr.api.core.assignment import store
from lazyexpr.api.core.handle import VALUE, WRITABLE, owner, view
from lazyexpr.api.functions import indexing
from lazyexpr.api.protocols.shuffling import refuse_shuffle
from lazyexpr.api.shortcuts import masking
from lazyexpr.api.shortcuts.direct import (
    LARGEST,
    NUMBER_TYPES,
    SCALAR_TYPES,
    Scalar,
    Sliver,
    is_observed,
    quietly,
    value_of,
)
from lazyexpr.api.tensor import Tensor
from lazyexpr.counters import count_fallback
from lazyexpr.engine import writes
from lazyexpr.engine.evaluation import evaluate
from lazyexpr.engine.recording import state
from lazyexpr.expression import views
from lazyexpr.expression.layout import Layout
from lazyexpr.expression.node import Node, change_listeners, load
from lazyexpr.expression.operations import LOAD
from lazyexpr.runtime import memory

_SHORT = 2048  # elements; up to here a launch costs more than fusion saves
_PATIENCE = 2048  # the evidence that makes a loop: one for each short slice, and more for a new one
_NEW_SLICE = 16
_MOST_LAYOUTS = 1024  # that a walk remembers
_TOO_LARGE_TO_STORE = 1 << 30  # bytes of a pending result, for the sake of a few elements

_POSITIONS = frozenset({int, Scalar, *(kind for kind in SCALAR_TYPES if issubclass(kind, np.integer))})
_ROWS = frozenset({Tensor, Sliver})
_SPANS = frozenset({int, slice, type(None), type(Ellipsis), np.intp})

_new = object.__new__


def _references_to_a_temporary() -> int:
    """How many `setitem` finds to a value that nothing else holds. It varies with Python's version."""

    class Probe:
        def __setitem__(self, key: Any, value: Any) -> None:
            self.count = sys.getrefcount(value)

    probe = Probe()
    probe[...] = object()
    return probe.count


_REFERENCES_TO_A_TEMPORARY = _references_to_a_temporary()


class Walk:
    """What indexing has seen of one tensor's node."""

    __slots__ = ("array", "evidence", "layouts", "node", "slices")

    def __init__(self, node: Node) -> None:
        self.node = node
        self.array: Any = None  # over the node's memory, once that has been needed
        self.evidence = 0
        self.slices: set[tuple[Layout, int]] = set()
        self.layouts: set[Layout] = set()

    def opened(self) -> Any:
        """The array. A pending tensor is computed: once, and not for each element again."""
        if self.array is None:
            node = self.node
            evaluate([node])
            self.array = memory.as_ndarray(node.layout, node.storage, node.address)
        return self.array

    def prefers_numpy(self, layout: Layout, offset: int) -> bool:
        """Notes a slice. One that is not short is worth a plan if its shape comes a second time."""
        if layout.size > _SHORT:
            if layout.size > LARGEST or layout in self.layouts:
                return False
            if len(self.layouts) >= _MOST_LAYOUTS:
                self.layouts.clear()
            self.layouts.add(layout)
        if self.evidence >= _PATIENCE:
            return True
        self.evidence += 1 if (layout, offset) in self.slices else _NEW_SLICE
        self.slices.add((layout, offset))
        return False


def _walk_of(tensor: Tensor) -> Walk | None:
    """None if NumPy may not touch the tensor's memory."""
    node = tensor._node
    if change_listeners or state.recorder:
        return None
    walk: Walk | None = getattr(tensor, "_walk", None)
    if walk is None or walk.node is not node:
        layout = node.layout
        if layout.device != "cpu" or tensor._access is VALUE or layout.dtype.type not in SCALAR_TYPES:
            return None
        walk = tensor._walk = Walk(node)
    return walk


def _is_element(key: Any, ndim: int) -> bool:
    if type(key) is tuple:
        return len(key) == ndim and _POSITIONS.issuperset(map(type, key))
    return ndim == 1 and type(key) in _POSITIONS


def _spans(key: Any) -> tuple[Any, ...] | None:
    """The key's items, if they are plain integers, slices, new axes and ellipses."""
    items = key if type(key) is tuple else (key,)
    if _SPANS.issuperset(map(type, items)):
        return items
    items = tuple(item._value if type(item) is Scalar else item for item in items)
    return items if _SPANS.issuperset(map(type, items)) else None


def _sliver(tensor: Tensor, walk: Walk, array: Any) -> Tensor:
    count_fallback("a loop takes short slices")
    new = _new(Sliver)
    new._value, new._walk, new._access = array, walk, tensor._access
    new._base = tensor if tensor._base is None else tensor._base
    return new


def getitem(tensor: Tensor, key: Any) -> Tensor:
    walk = _walk_of(tensor)
    if walk is None:
        return indexing.getitem(tensor, key)
    node = walk.node
    if walk.evidence >= _PATIENCE and type(key) is int and walk.array is not None:  # as in `a[i][j]`
        row = walk.array[key]
        if type(row) is np.ndarray and row.size <= _SHORT:
            return _sliver(tensor, walk, row)
    if _is_element(key, len(node.layout.shape)):
        if node.op is not LOAD and (not walk.evidence or node.layout.nbytes > _TOO_LARGE_TO_STORE):
            walk.evidence = 1  # a single element of a pending result needs none of the others
            return indexing.getitem(tensor, key)
        new = _new(Scalar)
        new._value = (walk.opened() if walk.array is None else walk.array)[key]
        return new if type(new._value) in SCALAR_TYPES else indexing.getitem(tensor, key)
    if (items := _spans(key)) is None:
        return (masking.select if masking.is_mask_for(tensor, key) else indexing.getitem)(tensor, key)
    if walk.evidence >= _PATIENCE and (array := walk.opened()[items]).size <= _SHORT and array.ndim:
        return _sliver(tensor, walk, array)
    layout, offset = views.sliced(node.layout, items)
    if not layout.shape:
        return indexing.getitem(tensor, key)
    if walk.prefers_numpy(layout, offset):
        return _sliver(tensor, walk, walk.opened()[items])
    return view(tensor, layout, offset)


def setitem(tensor: Tensor, key: Any, value: Any) -> None:
    is_named = sys.getrefcount(value) > _REFERENCES_TO_A_TEMPORARY
    if tensor._access is VALUE:
        _become_array(tensor)
    if key is Ellipsis and type(value) is not Sliver:
        store(tensor, value, is_named)
        return
    if type(value) in _ROWS and type(key) is int and value._base is not None:
        refuse_shuffle(sys._getframe().f_back)
    walk = _walk_of(tensor) if tensor._access is WRITABLE else None
    if walk is None:
        indexing.setitem(tensor, key, value, is_named)
    elif _is_element(key, len(walk.node.layout.shape)):
        number = value._value if type(value) is Scalar else value
        if type(number) not in NUMBER_TYPES:
            if np.ndim(value):
                raise ValueError("setting an array element with a sequence.")
            number = value_of(value, 0)
        if number is None:
            indexing.setitem(tensor, key, value, is_named)
        else:
            array = walk.opened() if walk.array is None else walk.array
            if walk.node.storage.extent.watched:
                _protect(walk, key)
            quietly().run(array.__setitem__, key, number)
    elif (items := _spans(key)) is None:
        is_masked = type(value) is masking.Masked and masking.is_mask_for(tensor, key)
        if not (is_masked and masking.assigned(tensor, key, value, is_named)):
            indexing.setitem(tensor, key, value, is_named)
    elif not (walk.evidence >= _PATIENCE or type(value) is Sliver) or not _wrote_directly(walk, items, value):
        layout, offset = views.sliced(walk.node.layout, items)
        walk.prefers_numpy(layout, offset)
        store(view(tensor, layout, offset), value, is_named)


def _become_array(value: Tensor) -> None:
    """To the Array API a full reduction is a 0-d array, and libraries assign to it. NumPy would refuse."""
    value._node.handle = None
    value._node = node = owner(value)._node
    value._access, node.handle = WRITABLE, ref(value)


def _protect(walk: Walk, key: Any) -> None:
    """Readers of other parts may stay pending, unless a loop would have to look at them again and again."""
    node = walk.node
    if walk.evidence < _PATIENCE and (items := _spans(key)) is not None:
        walk.evidence += _NEW_SLICE
        layout, offset = views.sliced(node.layout, items)
        node = load(layout, node.storage, node.address + offset)
    writes.protect(node)


def _wrote_directly(walk: Walk, items: tuple[Any, ...], value: Any) -> bool:
    array = walk.opened()
    largest = LARGEST if type(value) is Sliver else _SHORT
    if array[items].size > largest or (source := value_of(value, largest)) is None:
        return False
    if type(source) is np.ndarray and source.dtype.kind in "fc" and array.dtype.kind in "iu":
        return False  # what is out of range must saturate
    if walk.node.storage.extent.watched:
        _protect(walk, items)
    count_fallback("a loop takes short slices")
    quietly().run(array.__setitem__, items, source)
    return True


def sliver_getitem(sliver: Tensor, key: Any) -> Any:
    if not is_observed():
        array, walk = sliver._value, sliver._walk
        if _is_element(key, array.ndim) and type(element := array[key]) in SCALAR_TYPES:
            new = _new(Scalar)
            new._value = element
            return new
        if walk is not None and (items := _spans(key)) is not None and (part := array[items]).ndim:
            return _sliver(sliver, walk, part)
    return getitem(sliver, key)


def sliver_setitem(sliver: Tensor, key: Any, value: Any) -> None:
    walk, number = sliver._walk, value._value if type(value) is Scalar else value
    is_safe = sliver._access is WRITABLE and not (
        is_observed() or (walk and walk.node.storage.extent.watched)
    )
    if is_safe and type(number) in NUMBER_TYPES and _is_element(key, sliver._value.ndim):
        quietly().run(sliver._value.__setitem__, key, number)
    else:
        if type(value) in _ROWS and type(key) is int and value._base is not None:
            refuse_shuffle(sys._getframe().f_back)
        setitem(sliver, key, value)
