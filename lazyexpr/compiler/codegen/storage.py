"""Between an element as memory holds it and as registers do: booleans, halves, pairs and byte order."""

import numpy as np

from lazyexpr.compiler.codegen.target import Lanes, Place, Target
from lazyexpr.compiler.maths import half
from lazyexpr.compiler.maths.elements import Element, from_parts, parts, register_type
from lazyexpr.compiler.ssa import Builder, Value
from lazyexpr.dtypes import BOOL, U8, U16, DType, is_half, native, real_part

ONE_LANE = Lanes(axis=-1, width=1)


def read(target: Target, place: Place, dtype: DType, lanes: Lanes) -> Element:
    kind = native(dtype)
    stored = U16 if is_half(kind) else U8 if kind == BOOL else real_part(kind)
    values = target.read(place, stored, kind.itemsize // stored.itemsize, lanes)
    if not dtype.isnative:
        values = [_swapped(value) for value in values]
    return from_parts(
        *(half.widen(value, kind) if is_half(kind) else value.to(real_part(kind)) for value in values)
    )


def write(
    target: Target, place: Place, dtype: DType, element: Element, lanes: Lanes, streaming: bool = False
) -> None:
    kind = native(dtype)
    values = [
        half.narrow(part, kind) if is_half(kind) else part.to(U8) if kind == BOOL else part
        for part in parts(element)
    ]
    if not dtype.isnative:
        values = [_swapped(value) for value in values]
    assert values[0].lanes <= lanes.width, "a store would run past its place"
    target.write(place, [value.spread(lanes.width) for value in values], lanes, streaming)


def constant(builder: Builder, value: bytes, dtype: DType, lanes: int = 1) -> Element:
    numbers = np.frombuffer(value, real_part(dtype)).tolist()
    return from_parts(*(builder.constant(number, register_type(dtype), lanes) for number in numbers))


def spill_type(dtype: DType) -> DType:
    """The dtype in which a value waits in scratch memory, where converting it would be wasted."""
    return register_type(dtype) if is_half(dtype) else dtype


def spill(target: Target, pointer: Value, dtype: DType, element: Element, width: int) -> None:
    dtype = spill_type(dtype)
    write(target, Place(pointer, dtype.itemsize), dtype, element, Lanes(-1, width))


def fill(target: Target, pointer: Value, dtype: DType, width: int) -> Element:
    dtype = spill_type(dtype)
    return read(target, Place(pointer, dtype.itemsize), dtype, Lanes(-1, width))


def _swapped(value: Value) -> Value:
    return value.view(np.dtype(f"u{value.dtype.itemsize}")).intrinsic("bswap").view(value.dtype)
