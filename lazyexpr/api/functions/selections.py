"""NumPy's rules for keys that hold arrays, which reduce any such key to one gather from a view."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lazyexpr.api.core.handle import Handle, peek, view_node
from lazyexpr.api.functions.compaction import nonzero
from lazyexpr.api.functions.gathers import checked_positions
from lazyexpr.counters import count_fallback
from lazyexpr.dtypes import I64, native
from lazyexpr.expression import views
from lazyexpr.expression.layout import Layout, Shape, broadcast_shapes, dense
from lazyexpr.expression.node import Node

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor


class Selection(NamedTuple):
    """What a key picks out. The indexed axes lead in `view`, and the rest line up with `result`."""

    view: Layout
    offset: int
    positions: list[Node]
    result: Layout

    @property
    def axes(self) -> range:
        return range(len(self.positions))


def is_basic(item: Any) -> bool:
    """Whether the item is a slice, an integer, None or an ellipsis."""
    if type(item) in (int, slice) or item is None or item is Ellipsis:
        return True
    if isinstance(item, Handle | np.ndarray):
        layout = item._node.layout if isinstance(item, Handle) else item
        return not layout.shape and layout.dtype.kind in "iu"
    return hasattr(item, "__index__") and not isinstance(item, bool | np.bool_)


def index_array(item: Any) -> Tensor | NDArray[Any]:
    """An array of integers or booleans. A tensor stays one, so that it can stay pending."""
    array: Any = item if isinstance(item, Handle) else np.asarray(item)
    if array is not item and not array.size and not isinstance(item, np.ndarray):
        array = array.astype(I64)
    if array.dtype.kind not in "biu":
        raise IndexError(
            "only integers, slices (`:`), ellipsis (`...`), None and integer or boolean arrays are valid "
            f"indices, not {type(item).__name__} of {array.dtype}"
        )
    return array  # type: ignore[no-any-return]


def known_now(array: Any, reason: str) -> NDArray[Any]:
    """The values of an argument that decides a result's shape, so that they cannot wait."""
    if not isinstance(array, Handle):
        return np.asarray(array)
    count_fallback(reason)
    return peek(array)


def check_mask(mask: Shape, shape: Shape, first_axis: int) -> None:
    for axis, extent in enumerate(mask, first_axis):
        if extent not in (0, shape[axis]):
            raise IndexError(
                f"boolean index did not match indexed array along axis {axis}; size of axis is "
                f"{shape[axis]} but size of corresponding boolean axis is {extent}"
            )


def select(layout: Layout, key: tuple[Any, ...]) -> Selection:
    """`key` must hold at least one array."""
    basic: list[Any] = []  # the key, with a whole slice for each axis that an array indexes
    items: list[tuple[Any, int, str]] = []  # with how many axes each takes, and an array's kind of dtype
    for item in key:
        if is_basic(item):
            basic.append(item)
            items.append((item, int(item is not None and item is not Ellipsis), ""))
        else:
            kind: str = (item := index_array(item)).dtype.kind
            items.append((item, taken := item.ndim if kind == "b" else 1, kind))
            basic += [slice(None)] * taken or [None]
    whole, offset = views.sliced(layout, tuple(basic))

    indexed: dict[int, tuple[Any, int]] = {}  # by axis of `whole`: an array, and its axis in `layout`
    spots = []  # for each array or integer: its place in the key, and how many plain axes precede it
    axis = kept = 0
    for place, (item, taken, kind) in enumerate(items):
        if item is Ellipsis:
            taken = layout.ndim - sum(count for _, count, _ in items)
        if item is None or item is Ellipsis or isinstance(item, slice):
            kept += 1 if item is None else taken
        else:
            spots.append((place, kept))
        if kind:
            arrays = [item]
            if kind == "b":
                check_mask(item.shape, layout.shape, axis)
                arrays = list(_true_positions(item, layout.device))
            for number, array in enumerate(arrays, axis):
                indexed[kept + len(indexed)] = array, number
        axis += taken

    # The arrays' axes stand where the arrays did if those are side by side, and otherwise first.
    (first_place, preceding), (last_place, _) = spots[0], spots[-1]
    return _arranged(whole, offset, indexed, preceding if last_place - first_place < len(spots) else 0)


def _true_positions(mask: Any, device: str) -> tuple[Any, ...]:
    if isinstance(mask, Handle) and mask._node.layout.shape and mask._node.layout.device == device:
        return nonzero(mask)
    return np.atleast_1d(known_now(mask, "a boolean mask gives a shape that depends on the data")).nonzero()


def _arranged(whole: Layout, offset: int, indexed: dict[int, tuple[Any, int]], first: int) -> Selection:
    shapes = tuple([array.shape for array, _ in indexed.values()])
    view, result, common = _layouts(whole, tuple(indexed), shapes, first)
    spread = (..., *[None] * (result.ndim - first - len(common)))
    positions: dict[tuple[int, int], Node] = {}  # one array may serve several axes, as in `x[j, j]`
    for axis, (array, number) in indexed.items():
        if (key := (id(array), whole.shape[axis])) not in positions:
            # An index that broadcasts away is not checked.
            node = checked_positions(
                array if all(common) else np.zeros(common, I64), key[1], number, whole.device
            )
            positions[key] = view_node(node, *views.sliced(node.layout, spread)) if spread[1:] else node
    nodes = [positions[id(array), whole.shape[axis]] for axis, (array, _) in indexed.items()]
    return Selection(view, offset, nodes, result)


@functools.lru_cache(maxsize=1024)
def _layouts(
    whole: Layout, axes: Shape, shapes: tuple[Shape, ...], first: int
) -> tuple[Layout, Layout, Shape]:
    """A selection's view and result, and the shape to which its arrays broadcast."""
    try:
        common = broadcast_shapes(*shapes)
    except ValueError:
        listed = " ".join(map(str, shapes))
        raise IndexError(
            f"shape mismatch: indexing arrays could not be broadcast together with shapes {listed}"
        ) from None
    plain = [axis for axis in range(whole.ndim) if axis not in axes]
    before, after = plain[:first], plain[first:]
    moved = views.permuted(whole, [*axes, *plain])
    view, _ = views.sliced(moved, (slice(None),) * (len(axes) + first) + (None,) * len(common))
    # As in NumPy, the arrays' axes are the slowest in memory wherever they stand.
    shape = (*(whole.shape[axis] for axis in before), *common, *(whole.shape[axis] for axis in after))
    slowest = range(first, first + len(common))
    strides = view.strides[len(axes) :]
    others = sorted((a for a in range(len(shape)) if a not in slowest), key=lambda a: -abs(strides[a]))
    return view, dense(shape, native(whole.dtype), whole.device, (*slowest, *others)), common
