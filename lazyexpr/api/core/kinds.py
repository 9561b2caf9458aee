"""A transformed function gives back the kind of array that it was given."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyexpr.api.core.handle import VALUE, Handle, export

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor

Kind = Callable[["Tensor"], Any] | None  # what is made of each result, if it does not stay a tensor


def kind_for(arguments: Iterable[Any]) -> Kind:
    """A tensor among the arguments outranks an array of `lazyexpr.numpy`, and that an ndarray."""
    kind: Kind = None
    for x in arguments:
        if isinstance(x, Handle):
            if (kind := type(x)._presenter) is None:
                return None
        elif kind is None and isinstance(x, np.ndarray | np.generic):
            kind = as_numpys
    return kind


def as_numpys(tensor: Tensor) -> Any:
    return export(tensor)[()] if tensor._access is VALUE else export(tensor)
