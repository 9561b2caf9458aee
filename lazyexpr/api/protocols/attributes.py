"""The objects behind `t.flags` and `t.flat`, which must not hand the tensor's memory to NumPy."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyexpr.api.core.fallback import fall_back
from lazyexpr.api.core.handle import READ_ONLY, WRITABLE
from lazyexpr.api.core.operands import is_writable
from lazyexpr.expression.operations import LOAD

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor

_ABBREVIATIONS = {"C": "c_contiguous", "F": "f_contiguous", "W": "writeable", "O": "owndata", "A": "aligned"}


class Flags:
    """As `ndarray.flags`. Asking computes nothing."""

    __slots__ = ("_tensor",)
    writebackifcopy = False

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    c_contiguous = contiguous = property(lambda self: self._tensor._node.layout.c_contiguous)
    f_contiguous = fortran = property(lambda self: self._tensor._node.layout.f_contiguous)
    forc = property(lambda self: self.c_contiguous or self.f_contiguous)
    fnc = property(lambda self: self.f_contiguous and not self.c_contiguous)
    owndata = property(lambda self: self._tensor._base is None)

    @property
    def aligned(self) -> bool:
        node = self._tensor._node
        steps = (node.address if node.op is LOAD else 0, *node.layout.strides)
        return not any(step % node.layout.dtype.alignment for step in steps)

    @property
    def writeable(self) -> bool:
        return self._tensor._access is WRITABLE

    @writeable.setter
    def writeable(self, wanted: bool) -> None:
        tensor = self._tensor
        if self.writeable and not wanted:
            tensor._access = READ_ONLY
        elif wanted and not self.writeable:
            base = tensor if tensor._base is None else tensor._base
            owner = tensor._node.storage.owner if tensor._node.op is LOAD else None
            is_locked = isinstance(owner, np.ndarray) and not is_writable(owner)
            if (
                is_locked
                or tensor._access is not READ_ONLY
                or (base is not tensor and base._access is READ_ONLY)
            ):
                raise ValueError("cannot set WRITEABLE flag to True of this array")
            tensor._access = WRITABLE

    def __getitem__(self, key: str) -> Any:
        return getattr(self, _flag_name(key))

    def __setitem__(self, key: str, value: bool) -> None:
        setattr(self, _flag_name(key), value)

    def __repr__(self) -> str:
        return "".join(f"  {name.upper()} : {getattr(self, name)}\n" for name in _ABBREVIATIONS.values())


def _flag_name(key: str) -> str:
    name = _ABBREVIATIONS.get(key, key.lower())
    if not hasattr(Flags, name):
        raise KeyError(f"unknown flag {key!r}")
    return name


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[[Flat, Any], Any]:
    return lambda flat, other: compare(flat.base.ravel(), other)


class Flat:
    """As `ndarray.flat`: the elements in C order, to iterate over, read or write."""

    def __init__(self, tensor: Tensor) -> None:
        self.base = tensor
        self.index = 0

    @property
    def coords(self) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(self.index, self.base.shape)))

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Flat:
        return self

    def __next__(self) -> Any:
        if self.index == len(self):
            raise StopIteration
        element = self.base[self.coords]
        self.index += 1
        return element

    def __getitem__(self, key: Any) -> Any:
        if type(key) is int and self.base.is_contiguous:
            return self.base.reshape(-1)[key]
        return fall_back("ndarray.flat", lambda x, key: x.flat[key], (self.base, key))

    def __setitem__(self, key: Any, value: Any) -> None:
        arguments = (self.base, key, value)
        fall_back("ndarray.flat", lambda x, *rest: x.flat.__setitem__(*rest), arguments, written=[self.base])

    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def copy(self) -> Tensor:
        return self.base.flatten()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self.base.ravel(), dtype, copy=copy)
