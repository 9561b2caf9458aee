"""Storing only the chosen lanes, with no branch on the data, which would be mispredicted half the time."""

import numpy as np

from lazyexpr.compiler.codegen import storage
from lazyexpr.compiler.codegen.cpu.target import CpuTarget
from lazyexpr.compiler.codegen.items import each, shuffled
from lazyexpr.compiler.codegen.target import Lanes, Place
from lazyexpr.compiler.maths.elements import Element
from lazyexpr.compiler.ssa import Value, select
from lazyexpr.dtypes import I64, DType, real_part

_COMPRESSING_BYTES = 64  # AVX-512 has an instruction for it, on numbers of 4 and 8 bytes


def pack(target: CpuTarget, place: Place, dtype: DType, value: Element, chosen: Value) -> None:
    """`place` has each chosen lane just after the last, and each other lane where the next chosen one is."""
    assert place.scatter is not None
    (value,), number_bytes = each(lambda part: part.spread(chosen.lanes), [value]), real_part(dtype).itemsize
    can_compress = target.instructions.vector_bytes == _COMPRESSING_BYTES and not target.is_quick
    if not (can_compress and number_bytes >= 4 and chosen.lanes >= 8):
        discard = target.builder.allocate(f"[{dtype.itemsize} x i8]")
        offsets = select(chosen, place.scatter, target.address(discard) - target.address(place.pointer))
        storage.write(target, place._replace(scatter=offsets), dtype, value, Lanes(-1, chosen.lanes))
        return
    width = min(_COMPRESSING_BYTES // number_bytes, chosen.lanes)
    for first in range(0, chosen.lanes, width):
        lanes = range(first, first + width)
        start = Place(place.pointer.offset(place.scatter.lane(first)), dtype.itemsize)
        _compress(target, start, dtype, shuffled([value], lanes)[0], chosen.shuffle(lanes))


def _compress(target: CpuTarget, place: Place, dtype: DType, value: Element, chosen: Value) -> None:
    """In a register: the form that goes straight to memory is very slow on some processors."""
    builder, width = target.builder, chosen.lanes

    def compressed(part: Value) -> Value:
        name = f"llvm.experimental.vector.compress.{part.suffix}"
        return builder.call(name, [part, chosen, part], part.dtype, width)

    count = builder.emit(f"bitcast {chosen} to i{width}", np.dtype(f"u{width // 8}")).intrinsic("ctpop")
    storage.write(target, place, dtype, each(compressed, [value])[0], Lanes(-1, width, count.to(I64)))
