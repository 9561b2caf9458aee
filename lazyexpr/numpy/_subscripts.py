"""`x[key]` for an `Array`. Elements, short slices and short arrays of indices are left to NumPy."""

from __future__ import annotations

import operator
import sys
from typing import Any
from weakref import ref

import numpy as np

from lazyexpr.api.core.handle import WRITABLE, Handle, view, wrap
from lazyexpr.api.core.operands import is_fresh, own_tensor, shared_tensor
from lazyexpr.api.protocols import misreadings
from lazyexpr.api.protocols.registry import Work
from lazyexpr.api.shortcuts import masking
from lazyexpr.counters import count_fallback
from lazyexpr.dtypes import SUPPORTED
from lazyexpr.engine.eager import leaf_array
from lazyexpr.expression import views
from lazyexpr.expression.node import Node, load
from lazyexpr.expression.operations import LOAD
from lazyexpr.numpy import _gathers, _sizes
from lazyexpr.numpy._array import Array, adopted, array_of, picked, present
from lazyexpr.numpy._calls import Call, is_transformed

_ndarray = np.ndarray
_NUMBERS = frozenset({bool, int, float, complex, *(dtype.type for dtype in SUPPORTED)})
_BASIC = frozenset({int, slice, type(None), type(...), *(x.type for x in SUPPORTED if x.kind in "iu")})
_SPARSEST_MASK = 8  # work under a mask is done on all elements, so enough of them must be chosen

_latest_mask: ref[Node] | None = None


def getitem(x: Array, key: Any) -> Any:
    array, kind = x._readable, type(key)
    # The whole of a loop over elements comes this way.
    if array is not None and (
        (key and type(key[0]) in _BASIC and type(key[-1]) in _BASIC if kind is tuple else kind in _BASIC)
        or not _gathers.may_gather(key)
    ):
        item = array[key]
        if type(item) is not _ndarray:
            return item
        if item.size < _sizes.SMALLEST_LAZY and (array is x._lent or item.base is None):
            return item
        if is_fresh(item, ()) and not is_transformed():
            return adopted(item, ())
    if is_transformed():
        return Call((x, key)).on_tensors(operator.getitem)
    items = key if type(key) is tuple else (key,)
    if _BASIC.issuperset(map(type, items)):
        tensor = x._picked_out()
        layout, offset = views.sliced(tensor._node.layout, items)
        if _sizes.is_worth_laziness(layout.shape, layout.size, layout.dtype):
            return array_of(view(tensor, layout, offset), x)
        if layout.shape:
            return x._ndarray()[key]
    elif _is_mask_for(x, key) and (selection := _selected(x, key)) is not None:
        return selection
    elif _gathers.may_gather(key) and (rows := _gathers.gathered(x, items)) is not None:
        return rows
    item = _in_numpy(x, key)
    if type(item) is not _ndarray:
        return item
    if not is_fresh(item, ()):
        return x._ndarray()[key]
    count_fallback("indexing by arrays")
    return adopted(item, ())


def _in_numpy(x: Array, key: Any) -> Any:
    array, is_mask = x._for_reading(), _is_mask_for(x, key)
    if is_mask and key.ndim == 1 and array.flags.c_contiguous:
        return array.compress(_for_numpy(key), 0)  # up to five times as quick as a subscript
    return array[_for_numpy(key)]


def _for_numpy(key: Any) -> Any:
    return key._for_reading() if type(key) is Array else key


def _is_mask_for(x: Array, key: Any) -> bool:
    if type(key) is _ndarray:
        if key.dtype.kind != "b" or key.size < _sizes.SMALLEST_LAZY:
            return False
        return key.shape == x.shape or (key.shape == x.shape[: key.ndim] and x.is_contiguous)
    return type(key) is Array and masking.is_mask_for(x._picked_out(), key._picked_out())


def _selected(x: Array, key: Any) -> Any:
    """`x[key]` under a mask, or None if it is better left to NumPy."""
    chosen = int(np.count_nonzero(_for_numpy(key)))
    is_worth_picking = _sizes.is_worth_compacting(chosen, key.size)
    if (is_worth_picking or type(key) is Array or x._is_pending()) and _may_stay_pending(x, key, chosen):
        mask = key if type(key) is Array else _private(key)
        return Call((x, mask)).run("indexing", operator.getitem, operator.getitem, Work.ANYTHING)
    if not is_worth_picking:
        return None
    return present(picked(x._as_tensor(), key._as_tensor() if type(key) is Array else shared_tensor(key)))


def _may_stay_pending(x: Array, key: Any, chosen: int) -> bool:
    """As in `z[m] = z[m] ** 2 + c[m]` or `x[m].mean()`, which never pick the elements out."""
    if x.dtype.kind not in "fc":
        return False
    if chosen * _SPARSEST_MASK < key.size or chosen * x.size < _sizes.SMALLEST_LAZY * key.size:
        return False
    nodes = [array._as_tensor()._node for array in (x, key) if type(array) is Array]
    return not any(node.op is LOAD and node.storage.is_open() for node in nodes)


def _private(mask: Any) -> Array:
    """A copy that nothing can write. Equal masks share one, so that their selections are seen to line up."""
    global _latest_mask
    node = _latest_mask and _latest_mask()
    if node and np.array_equal(leaf_array(node), mask):
        return array_of(wrap(load(node.layout, node.storage, node.address)))
    tensor = own_tensor(mask.copy())
    _latest_mask = ref(tensor._node)
    return array_of(tensor)


def setitem(x: Array, key: Any, value: Any) -> None:
    array = x._lent
    if array is not None and type(value) in _NUMBERS:
        array[key] = value
        return
    if type(key) is int and type(value) in (_ndarray, Array):
        misreadings.refuse_shuffle(x, sys._getframe().f_back)
    if array is not None and type(value) is _ndarray:
        array[key] = value
    elif is_transformed() or (isinstance(value, Handle) and type(value) is not Array):
        Call((x, key, value)).on_tensors(operator.setitem)
    elif _can_fuse(x, key, value):
        key = _private(key) if type(key) is _ndarray else key
        Call((x, key, value)).run("assignment", operator.setitem, operator.setitem, Work.ASSIGNS)
    elif not _is_there_already(x, key, value):
        if type(value) is Array:
            value = value._for_reading()
        x._ndarray()[_for_numpy(key)] = value


def _is_there_already(x: Array, key: Any, value: Any) -> bool:
    """The last step of `x[i:j] += y` assigns the slice to itself."""
    items = key if type(key) is tuple else (key,)
    if type(value) is not Array or value._parent is None or not _BASIC.issuperset(map(type, items)):
        return False
    whole, part = x._picked_out()._node, value._picked_out()._node
    if whole.op is not LOAD or part.op is not LOAD or x._inner._access is not WRITABLE:
        return False
    return views.sliced(whole.layout, items) == (part.layout, part.address - whole.address)


def _can_fuse(x: Array, key: Any, value: Any) -> bool:
    """Whether the engine can do the assignment in the same pass as some pending work."""
    if _is_mask_for(x, key):
        is_selection = type(value) is Array and type(value._inner) is masking.Masked
        is_pending = x._is_pending() or (type(key) is Array and key._is_pending())
        return is_selection or (type(value) in _NUMBERS and is_pending)
    items = key if type(key) is tuple else (key,)
    return type(value) is Array and value._is_pending() and _BASIC.issuperset(map(type, items))
