"""Views as arithmetic on layouts. The same rules serve memory and results that have none yet."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from lazyexpr.dtypes import real_part
from lazyexpr.expression.layout import Layout, Shape, broadcast_strides, dense, strided

_PLAIN = frozenset({int, type(None), type(Ellipsis)})


def sliced(layout: Layout, key: tuple[Any, ...]) -> tuple[Layout, int]:
    """Basic indexing: the view's layout, and the offset of its first element in bytes."""
    frozen = []  # loops take the same slices again and again, but a slice cannot be hashed
    for item in key:
        if type(item) is slice:
            item = item.start, item.stop, item.step
            if not _PLAIN.issuperset(map(type, item)):
                return _sliced(layout, key)
        elif type(item) not in _PLAIN:
            return _sliced(layout, key)
        frozen.append(item)
    return _sliced_before(layout, *frozen)


@functools.lru_cache(maxsize=4096)
def _sliced_before(layout: Layout, *frozen: Any) -> tuple[Layout, int]:
    return _sliced(layout, tuple(slice(*item) if type(item) is tuple else item for item in frozen))


def _sliced(layout: Layout, key: tuple[Any, ...]) -> tuple[Layout, int]:
    ellipses = indexed = 0
    for item in key:
        if item is Ellipsis:
            ellipses += 1
        elif item is not None:
            indexed += 1
    if ellipses > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if indexed > layout.ndim:
        raise IndexError(
            f"too many indices for array: array is {layout.ndim}-dimensional, but {indexed} were indexed"
        )
    shape: list[int] = []
    strides: list[int] = []
    offset = axis = 0
    for item in key if ellipses else (*key, Ellipsis):
        if item is None:
            shape.append(1)
            strides.append(0)
        elif item is Ellipsis:
            start, axis = axis, axis + layout.ndim - indexed
            shape += layout.shape[start:axis]
            strides += layout.strides[start:axis]
        else:
            extent, stride = layout.shape[axis], layout.strides[axis]
            if isinstance(item, slice):
                chosen = range(extent)[item] or range(0)
                offset += chosen.start * stride
                shape.append(len(chosen))
                strides.append(stride * chosen.step if abs(chosen.step) < 1 << 32 or chosen[1:] else stride)
            else:
                offset += _position(item, extent, axis) * stride
            axis += 1
    return layout.with_axes(shape, strides), offset


def _position(item: Any, extent: int, axis: int) -> int:
    position = operator.index(item)
    if not -extent <= position < extent:
        raise IndexError(f"index {position} is out of bounds for axis {axis} with size {extent}")
    return position % extent


def permuted(layout: Layout, axes: Sequence[int]) -> Layout:
    return layout.with_axes((layout.shape[a] for a in axes), (layout.strides[a] for a in axes))


def broadcast(layout: Layout, shape: Shape) -> Layout:
    pairs = zip(reversed(layout.shape), reversed(shape), strict=False)
    if len(shape) < layout.ndim or any(have not in (1, want) for have, want in pairs):
        raise ValueError(f"could not broadcast input array from shape {layout.shape} into shape {shape}")
    return layout.with_axes(shape, broadcast_strides(layout, len(shape)))


def complex_part(layout: Layout) -> Layout:
    """The layout of the real parts, and of the imaginary ones half an element further on."""
    dtype = real_part(layout.dtype)
    dtype = dtype if layout.dtype.isnative else dtype.newbyteorder()
    return strided(layout.shape, dtype, layout.strides, layout.device)


@functools.lru_cache(maxsize=1024)
def resolve_shape(shape: Shape, size: int) -> Shape:
    """`shape` with its unknown extent filled in, checked to hold `size` elements."""
    if sum(extent < 0 for extent in shape) > 1:
        raise ValueError("can only specify one unknown dimension")
    known = math.prod(extent for extent in shape if extent >= 0)
    resolved = tuple(size // known if extent < 0 and known else extent for extent in shape)
    if math.prod(resolved) != size or min(resolved, default=0) < 0:
        raise ValueError(f"cannot reshape array of size {size} into shape {shape}")
    return resolved


@functools.lru_cache(maxsize=1024)
def reshaped(layout: Layout, shape: Shape) -> Layout | None:
    """The same elements in C order under a new shape, or None if no strides can express that."""
    if shape == layout.shape:
        return layout
    if layout.c_contiguous:
        return dense(shape, layout.dtype, layout.device)
    # Join the old axes into evenly spaced runs; each new axis must then fall within one run.
    runs: list[tuple[int, int]] = []
    for extent, stride in zip(layout.shape, layout.strides, strict=True):
        if extent > 1:
            if runs and runs[-1][1] == extent * stride:
                extent *= runs.pop()[0]
            runs.append((extent, stride))
    strides: list[int] = []
    remaining, step = runs.pop()
    for extent in reversed(shape):
        if remaining == 1 and extent > 1:
            remaining, step = runs.pop()
        if remaining % extent:
            return None
        strides.append(step)
        remaining, step = remaining // extent, step * extent
    return layout.with_axes(shape, reversed(strides))
