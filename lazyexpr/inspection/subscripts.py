"""A view as the text that would take it, such as `[1:-1, ::2]` or `.T`, recovered from its strides."""

import contextlib
import itertools

from lazyexpr.expression import views
from lazyexpr.expression.layout import Layout, broadcast_strides, dense
from lazyexpr.inspection.source import Source, WrittenView


def view_text(base: Layout, view: Layout, offset: int, source: Source | None) -> str:
    if view.dtype != base.dtype:
        if base.dtype.kind != "c" or 2 * view.dtype.itemsize != base.dtype.itemsize:
            return _retyped(base, view, offset)
        within = offset % base.dtype.itemsize
        rest = view_text(views.complex_part(base), view, offset - within, source)
        return (".imag" if within else ".real") + rest
    if written := as_written(base, view, offset, source):
        return written.text
    if (
        view.size > base.size
        and not offset
        and broadcast_strides(view, view.ndim) == broadcast_strides(base, view.ndim)
    ):
        return f".broadcast_to{view.shape}"
    if (text := _sliced(base, view, offset)) is not None:
        return text
    if view.overlaps_itself:
        name = "sliding_windows" if all(view.strides) else "as_strided"
    else:
        name = "reshape" if view.size == base.size else "as_strided"
    return f".{name}({', '.join(map(str, view.shape))})"


def as_written(base: Layout, view: Layout, offset: int, source: Source | None) -> WrittenView | None:
    """The part of the source that takes this view of the base, if any does."""
    for written in source.views() if source else ():
        with contextlib.suppress(IndexError, TypeError, ValueError):  # it was written on another view
            layout, start = base, 0
            for key in written.keys:
                if key is None:
                    layout = layout.with_axes(layout.shape[::-1], layout.strides[::-1])
                else:
                    layout, shift = views.sliced(layout, key)
                    start += shift
            if (layout.shape, layout.strides, start) == (view.shape, view.strides, offset):
                return written
    return None


def _retyped(base: Layout, view: Layout, offset: int) -> str:
    """A view with another dtype, as of a snapshot, which is plain bytes. Its strides suggest a shape."""
    text, itemsize = f".view({view.dtype.name})", view.dtype.itemsize
    if base.ndim != 1 or not base.c_contiguous or base.nbytes % itemsize:
        return text
    steps = sorted({abs(stride) for stride in view.strides if abs(stride) > itemsize}, reverse=True)
    edges = [base.nbytes, *steps[: max(view.ndim - 1, 0)], itemsize]
    shape = tuple(-(-outer // inner) for outer, inner in itertools.pairwise(edges))
    text += f".reshape{shape}" if shape[1:] else ""
    return text + view_text(dense(shape, view.dtype, view.device), view, offset, None)


def _sliced(base: Layout, view: Layout, offset: int) -> str | None:
    """Slices, then a transposition, then new axes; or None if it takes more than those."""
    if (starts := _index_at(base, offset)) is None or not view.size or (axes := _axes(base, view)) is None:
        return None
    items = [str(_nearer_end(start, extent, 4)) for start, extent in zip(starts, base.shape, strict=True)]
    for axis, length, stride in zip(axes, view.shape, view.strides, strict=True):
        if axis is not None and stride and length > 1:
            step = stride // base.strides[axis]
            if not 0 <= starts[axis] + (length - 1) * step < base.shape[axis]:
                return None
            items[axis] = _slice(starts[axis], length, step, base.shape[axis])
        elif axis is not None:
            items[axis] = _slice(starts[axis], min(length, base.shape[axis]), 1, base.shape[axis])
    kept = [axis for axis in axes if axis is not None]
    if kept == sorted(kept):
        for place in reversed(range(len(axes))):
            if axes[place] is None:
                items.insert(max((axis + 1 for axis in axes[:place] if axis is not None), default=0), "None")
        text = _key(items)
    else:
        order = [sorted(kept).index(axis) for axis in kept]
        turn = ".T" if order == sorted(order, reverse=True) else f".transpose{tuple(order)}"
        text = _key(items) + turn + _key(["None" if axis is None else ":" for axis in axes])
    extents = [1 if axis is None else base.shape[axis] for axis in axes]
    repeats = any(length > extent for length, extent in zip(view.shape, extents, strict=True))
    return f"{text}.broadcast_to{view.shape}" if repeats else text


def _widest_first(base: Layout) -> list[int]:
    moving = [axis for axis in range(base.ndim) if base.shape[axis] > 1 and base.strides[axis]]
    return sorted(moving, key=lambda axis: -abs(base.strides[axis]))


def _index_at(base: Layout, offset: int) -> list[int] | None:
    index, rest = [0] * base.ndim, offset - base.low
    for axis in _widest_first(base):
        count, rest = divmod(rest, abs(base.strides[axis]))
        if not 0 <= count < base.shape[axis]:
            return None
        index[axis] = count if base.strides[axis] > 0 else base.shape[axis] - 1 - count
    return None if rest else index


def _axes(base: Layout, view: Layout) -> list[int | None] | None:
    """The base's axis that each of the view's runs along, or None for a new one."""
    axes: list[int | None] = [None] * view.ndim
    for place, (length, stride) in enumerate(zip(view.shape, view.strides, strict=True)):
        if length > 1 and stride:
            found = next((axis for axis in _widest_first(base) if not stride % base.strides[axis]), None)
            if found is None or found in axes:
                return None
            axes[place] = found
    for place, stride in enumerate(view.strides):
        if axes[place] is None:
            free = [axis for axis in range(base.ndim) if axis not in axes and base.strides[axis] == stride]
            if base.ndim == view.ndim and base.shape[place] == 1 and place not in axes:
                free = [place]
            fitting = [x for x in free if view.shape[place] in (1, base.shape[x]) or base.shape[x] == 1]
            axes[place] = min(fitting, key=lambda axis: abs(axis - place), default=None)
    return axes


def _nearer_end(position: int, extent: int, bias: int = 1) -> int:
    return position - extent if (extent - position) * bias < position else position


def _slice(start: int, length: int, step: int, extent: int) -> str:
    last, direction = start + (length - 1) * step, 1 if step > 0 else -1
    first = "" if start == (0 if step > 0 else extent - 1) else _nearer_end(start, extent, 4)
    stop = _nearer_end(last + direction, extent) if 0 <= last + step < extent else ""
    return f"{first}:{stop}" + (f":{step}" if step != 1 else "")


def _key(items: list[str]) -> str:
    while items and items[-1] == ":":
        items.pop()
    return f"[{', '.join(items)}]" if items else ""
