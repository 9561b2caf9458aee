"""A transformed function gives back the kind of array that it was given."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyexpr.api.core.handle import VALUE, Handle, export

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor

Converter = Callable[["Tensor"], Any] | None  # what is made of each result, if it does not stay a tensor


def converter_for(arguments: Iterable[Any]) -> Converter:
    """A tensor among the arguments outranks an array of `lazyexpr.numpy`, and that an ndarray."""
    convert: Converter = None
    for x in arguments:
        if isinstance(x, Handle):
            if (convert := type(x)._converter) is None:
                return None
        elif convert is None and isinstance(x, np.ndarray | np.generic):
            convert = as_numpys
    return convert


def as_numpys(tensor: Tensor) -> Any:
    return export(tensor)[()] if tensor._access is VALUE else export(tensor)
