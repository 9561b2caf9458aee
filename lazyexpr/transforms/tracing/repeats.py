"""The quickest way to a replay, for a loop that passes the very same objects again and again."""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazyexpr.api.tensor import Tensor
from lazyexpr.engine.evaluation import lock
from lazyexpr.runtime import memory, threads
from lazyexpr.transforms.tracing.bindings import Binding
from lazyexpr.transforms.tracing.conditions import Conditions
from lazyexpr.transforms.tracing.snapshot import Snapshot

_TYPE_OFFSET = object.__basicsize__ - ctypes.sizeof(ctypes.c_void_p)


class _ArrayFields(ctypes.Structure):
    """NumPy's `PyArrayObject_fields`, from the type at the end of the header. Its C API fixes these."""

    _fields_ = (
        ("type", ctypes.c_void_p),
        ("data", ctypes.c_void_p),
        ("nd", ctypes.c_int),
        ("dimensions", ctypes.c_void_p),
        ("strides", ctypes.c_void_p),
        ("base", ctypes.c_void_p),
        ("descr", ctypes.c_void_p),
        ("flags", ctypes.c_int),
    )


def _axes_of(fields: _ArrayFields) -> list[memoryview]:
    size = fields.nd * ctypes.sizeof(ctypes.c_ssize_t)
    are_adjacent = size and fields.strides == fields.dimensions + size
    ranges = (
        [(fields.dimensions, 2 * size)]
        if are_adjacent
        else [(fields.dimensions, size), (fields.strides, size)]
    )
    return [memoryview((ctypes.c_char * nbytes).from_address(start)) for start, nbytes in ranges if nbytes]


def repeater(
    binding: Binding,
    snapshot: Snapshot,
    arrays: Sequence[Any],
    given: Sequence[Any],
    captured: Sequence[Any],
    forget: Callable[[Any], Any],
) -> Callable[[Sequence[Any]], Any]:
    """What runs the binding on these objects, or gives NotImplemented if anything about them has changed.

    They are known by identity, so `forget` is called when one dies. An ndarray is known by its fields, since
    a weak reference would keep it from being resized. The trace must be one that cannot fail.
    """
    trace, replay, make_results, numbers, written = binding
    is_unchanged = _conditions(snapshot, arrays, given).as_function()
    anchors = [
        x.dtype if type(x) is np.ndarray else weakref.ref(x, forget) if type(x).__weakrefoffset__ else x
        for x in given
    ]
    positions = [
        next(k for k, x in enumerate(given) if x is array) for array in arrays[: len(arrays) - len(captured)]
    ]
    has_results, returns_views = trace.has_results, trace.returns_views
    storages = [arrays[place]._node.storage for place, _, _ in written if isinstance(arrays[place], Tensor)]
    unexposed_at = -1  # the count of exposures when no tensor lay in the ndarrays that it writes

    def arrays_in(given: Sequence[Any]) -> list[Any]:
        return [*map(given.__getitem__, positions), *captured]

    def repeat(given: Sequence[Any]) -> Any:
        nonlocal unexposed_at
        if not is_unchanged():
            return NotImplemented
        with lock:
            for storage in storages:
                if storage.extent.watched:
                    unexposed_at = -1
            if written and unexposed_at != memory.exposures:
                exposures = memory.exposures
                unexposed_at = -1 if binding.protect_readers(arrays_in(given)) else exposures
            new = replay()
        if has_results:
            return make_results(given, arrays_in(given) if returns_views else (), numbers, new)
        return None

    repeat.anchors = anchors  # type: ignore[attr-defined]
    return repeat


def _conditions(snapshot: Snapshot, arrays: Sequence[Any], given: Sequence[Any]) -> Conditions:
    conditions = Conditions(snapshot.conditions)
    conditions.require("{}.count == {}", threads, threads.count)
    # One comparison of bytes is several times quicker than asking each ndarray for its layout and flags.
    fields = [_ArrayFields.from_address(id(x) + _TYPE_OFFSET) for x in given if type(x) is np.ndarray]
    # The headers come first: they say that the axes are still where they were.
    for views in ([memoryview(x) for x in fields], [view for x in fields for view in _axes_of(x)]):
        if views:
            conditions.require("b''.join({}) == {}", views, b"".join(views))
    for x in arrays:
        if isinstance(x, Tensor):
            is_same = "(x := {}()) is not None and x._node is {} and x._access is {}"
            conditions.require(is_same, weakref.ref(x), x._node, x._access)
    return conditions
