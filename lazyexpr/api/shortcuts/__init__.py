"""`Tensor`'s `[]`. It comes last, because a selection by a mask is a private subclass of `Tensor`."""

import sys
from typing import Any
from weakref import ref

from lazyexpr.api.core.assignment import store
from lazyexpr.api.core.handle import VALUE, WRITABLE, owner
from lazyexpr.api.functions import indexing
from lazyexpr.api.protocols import misreadings
from lazyexpr.api.shortcuts import masking
from lazyexpr.api.tensor import Tensor


def install() -> None:
    Tensor.__getitem__, Tensor.__setitem__ = _getitem, _setitem


def _getitem(tensor: Tensor, key: Any) -> Tensor:
    if type(key) is Tensor and masking.is_mask_for(tensor, key):
        return masking.select(tensor, key)
    return indexing.getitem(tensor, key)


def _setitem(tensor: Tensor, key: Any, value: Any) -> None:
    if tensor._access is VALUE:
        _become_array(tensor)
    if key is Ellipsis:
        store(tensor, value)
        return
    if type(key) is int and type(value) is Tensor and value._base is not None:
        misreadings.refuse_shuffle(tensor, sys._getframe().f_back)
    is_masked = type(value) is masking.Masked and masking.is_mask_for(tensor, key)
    if not (is_masked and masking.assigned(tensor, key, value)):
        indexing.setitem(tensor, key, value)


def _become_array(value: Tensor) -> None:
    """To the Array API a full reduction is a 0-d array, and libraries assign to it. NumPy would refuse."""
    value._node.handle = None
    value._node = node = owner(value)._node
    value._access, node.handle = WRITABLE, ref(value)
