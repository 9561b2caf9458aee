"""Tensors as Python's numbers, lists and text. Each conversion computes the tensor."""

import operator
import sys
from typing import Any

import numpy as np

from lazyexpr.api.core.handle import VALUE, Handle, peek, read
from lazyexpr.api.functions import elementwise
from lazyexpr.api.protocols import misreadings

# NumPy prints a subclass under its own name, with the rows lined up to match.
_Printed = type("Tensor", (np.ndarray,), {})


class Conversions(Handle):
    """Those that a slope could pass through use `read`, which refuses a differentiated value."""

    __slots__ = ()

    def item(self, *index: Any) -> Any:
        """The only element, or the one at `index`, as a Python number."""
        return read(self).item(*index)

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers."""
        return read(self).tolist()

    def is_integer(self) -> bool:
        """Whether a 0-d tensor is a whole number."""
        return float(peek(self)).is_integer()

    def __bool__(self) -> bool:
        if (size := self._node.layout.size) != 1:
            raise ValueError(
                f"The truth value of an array with {size} elements is ambiguous. Use any() or all()"
            )
        return bool(peek(self))

    def __int__(self) -> int:
        return int(peek(self))

    def __float__(self) -> float:
        return float(read(self))

    def __complex__(self) -> complex:
        return complex(read(self))

    def __index__(self) -> int:
        layout = self._node.layout
        if layout.shape or layout.dtype.kind not in "iu":
            misreadings.note("index", self, sys._getframe().f_back)
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return operator.index(peek(self))

    def __round__(self, ndigits: int | None = None) -> Any:
        if self._node.layout.shape:
            raise TypeError("round() takes a single number: use the round method for an array")
        return round(peek(self).item()) if ndigits is None else elementwise.round(self, ndigits)

    def __trunc__(self) -> int:
        return int(self)

    def __bytes__(self) -> bytes:
        return read(self).tobytes()

    def __hash__(self) -> int:
        if self._access is not VALUE:
            raise TypeError("unhashable type: 'Tensor'")
        return hash(peek(self).item())

    def __format__(self, specification: str) -> str:
        return format(peek(self), specification)

    def __str__(self) -> str:
        return str(peek(self))

    def __repr__(self) -> str:
        text, device = repr(peek(self).view(_Printed)), self._node.layout.device
        return text if device in ("", "cpu") else f"{text[:-1]}, device={device!r})"
