"""Cutting an array into views, and turning it, which leaves a pending result pending."""

from __future__ import annotations

import itertools
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from lazyexpr.api.core.operands import tensor_of, viewed_tensor
from lazyexpr.api.functions import joining, shapes
from lazyexpr.api.protocols.registry import Work, serves

serves()(shapes.unstack)


@serves()
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    x = viewed_tensor(ary)
    axis = normalize_axis_index(axis, x.ndim)
    if np.ndim(indices_or_sections):
        edges = [0, *map(operator.index, indices_or_sections), x.shape[axis]]
    elif (count := int(indices_or_sections)) > 0:
        length, longer = divmod(x.shape[axis], count)
        edges = [place * length + min(place, longer) for place in range(count + 1)]
    else:
        raise ValueError("number sections must be larger than 0.")
    return [x[(*[slice(None)] * axis, slice(*ends))] for ends in itertools.pairwise(edges)]


@serves()
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    if not np.ndim(indices_or_sections) and np.shape(ary)[axis] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


@serves()
def hsplit(ary: Any, indices_or_sections: Any) -> Any:
    return split(ary, indices_or_sections, int(np.ndim(ary) > 1)) if np.ndim(ary) else NotImplemented


@serves()
def vsplit(ary: Any, indices_or_sections: Any) -> Any:
    return split(ary, indices_or_sections, 0) if np.ndim(ary) > 1 else NotImplemented


@serves()
def dsplit(ary: Any, indices_or_sections: Any) -> Any:
    return split(ary, indices_or_sections, 2) if np.ndim(ary) > 2 else NotImplemented


@serves()
def atleast_3d(x: Any) -> Any:
    x = viewed_tensor(x)
    if not x.ndim:
        return shapes.reshape(x, (1, 1, 1))
    return x if x.ndim > 2 else x[:, :, None] if x.ndim == 2 else x[None, :, None]


@serves(work=Work.COMPUTES)
def dstack(arrays: Any) -> Any:
    return joining.concat([atleast_3d(tensor_of(x)) for x in arrays], 2)


@serves()
def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    x = viewed_tensor(m)
    if (
        len(axes) != 2
        or not all(-x.ndim <= axis < x.ndim for axis in axes)
        or not (axes[0] - axes[1]) % x.ndim
    ):
        raise ValueError(f"rot90 needs two different axes of the array's {x.ndim}, not {axes}")
    first, second = axes
    turns = operator.index(k) % 4
    flipped = shapes.flip(x, [(), (second,), (first, second), (first,)][turns])
    return shapes.swapaxes(flipped, first, second) if turns % 2 else flipped
