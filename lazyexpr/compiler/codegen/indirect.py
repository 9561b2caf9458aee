"""Accesses whose places the data decides, beyond a plain gather or scatter."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import nullcontext
from typing import TYPE_CHECKING

from lazyexpr.compiler.codegen import storage
from lazyexpr.compiler.codegen.items import combine, shuffled
from lazyexpr.compiler.codegen.storage import ONE_LANE
from lazyexpr.compiler.codegen.target import Lanes, Place
from lazyexpr.compiler.ir import kernel as ir
from lazyexpr.compiler.maths.elements import Element, parts
from lazyexpr.compiler.ssa import Value, Variable, select
from lazyexpr.dtypes import BOOL, I64

if TYPE_CHECKING:
    from lazyexpr.compiler.codegen.lowering import Lowering


def search(lowering: Lowering, statement: ir.Search) -> Value:
    """Bisection without a branch on the data, so all lanes take the same steps and their loads overlap.

    Whatever a lane's key is, it reads only the table, so no lane needs a mask.
    """
    builder, access, key = lowering.builder, statement.access, lowering.values[statement.key]
    size, width = access.dtype.itemsize, parts(key)[0].lanes
    table = lowering.place(access)[0].pointer
    passed = Variable(builder.constant(0, I64, width))  # the bytes of the elements that go before the key
    answers = Variable(lowering.value(statement.length) + 1)  # that are still possible
    with builder.loop(lambda: answers.get() > 1, rolled=True):
        half, known = answers.get() >> 1, passed.get()
        last = table.offset((half - 1) * size)
        place = Place(last, 0, known) if width > 1 else Place(last.offset(known), 0)
        element = storage.read(lowering.target, place, access.dtype, Lanes(-1, width))
        goes_before = ~_precedes(key, element) if statement.after_equals else _precedes(element, key)
        passed.set(select(goes_before, known + half * size, known))
        answers.set(answers.get() - half)
    return passed.get() >> (size.bit_length() - 1)


def _precedes(a: Element, b: Element) -> Value:
    """In the order of NumPy's sort: by which parts are NaN, and then by the parts."""
    keys = list(zip(parts(a), parts(b), strict=True))
    if keys[0][0].dtype.kind == "f":
        keys = [(x.is_nan(), y.is_nan()) for x, y in keys] + keys
    answer = keys[0][0].builder.constant(False, BOOL)
    for x, y in reversed(keys):
        answer = (x < y) | (~(y < x) & answer)
    return answer


def accumulate(lowering: Lowering, statement: ir.Accumulate) -> None:
    """Lane after lane, as several may meet at one bin."""
    target, dtype = lowering.target, statement.access.dtype
    own = lowering.worker * lowering.value(statement.pitch)
    for pointer, element in _lane_by_lane(
        lowering, statement, lowering.values[statement.value], lowering.mask
    ):
        place = Place(pointer.offset(own), 0)
        (total,) = combine(statement.monoid, [storage.read(target, place, dtype, ONE_LANE)], [element])
        storage.write(target, place, dtype, total, ONE_LANE)


def chosen_lanes(lowering: Lowering, pack: ir.Pack) -> Value:
    condition, mask = lowering.value(pack.condition).spread(lowering.lanes.width), lowering.mask
    return condition if mask is None else condition & mask


def pack(lowering: Lowering, statement: ir.Pack) -> None:
    chosen, value = chosen_lanes(lowering, statement), lowering.stored(statement.value)
    for pointer, element in _lane_by_lane(lowering, statement, value, chosen):
        storage.write(lowering.target, Place(pointer, 0), statement.access.dtype, element, ONE_LANE)


def _lane_by_lane(
    lowering: Lowering, store: ir.Store, value: Element, mask: Value | None
) -> Iterator[tuple[Value, Element]]:
    """Each lane's place and value. What the caller emits meanwhile runs only if the mask has that lane."""
    place, _ = lowering.place(store.access)
    for lane in range(lowering.lanes.width):
        with nullcontext() if mask is None else lowering.builder.when(mask.lane(lane)):
            pointer = (
                place.pointer if place.scatter is None else place.pointer.offset(place.scatter.lane(lane))
            )
            yield pointer, shuffled([value], [lane if parts(value)[0].lanes > 1 else 0])[0]
