"""Storing only the chosen lanes, with no branch on the data, which would be mispredicted half the time."""

from lazyexpr.compiler.codegen import storage
from lazyexpr.compiler.codegen.cpu.target import CpuTarget
from lazyexpr.compiler.codegen.folds import Scanner
from lazyexpr.compiler.codegen.items import Item, each, registers, shuffled
from lazyexpr.compiler.codegen.storage import ONE_LANE
from lazyexpr.compiler.codegen.target import Lanes, Place
from lazyexpr.compiler.ir import kernel as ir
from lazyexpr.compiler.maths.elements import Element
from lazyexpr.compiler.ssa import Value, select
from lazyexpr.dtypes import I64, DType, real_part

_COMPRESSING_BYTES = 64  # AVX-512 has an instruction for it, on numbers of 4 and 8 bytes
_PREFETCHED_AHEAD = 2048  # bytes of the result, whose ragged stores would otherwise wait for each line


class Cursor(Scanner):
    """The scan that gives a `Pack` its offsets. Only the first lane's is needed, so counting bits serves."""

    def __init__(self, scan: ir.Scan, start: Item, pack: ir.Pack, width: int) -> None:
        super().__init__(scan, start, 1, across_lanes=True)
        self._itemsize, self._width = pack.access.dtype.itemsize, width

    def advance(self, item: Item, mask: Value | None) -> Item:
        before, chosen = self.running.get(), next(registers(item)).ne(0).spread(self._width)
        taken = _count(chosen if mask is None else chosen & mask) * self._itemsize
        self.running.set(each(lambda offset: offset + taken, before))
        return before


def pack(target: CpuTarget, pointer: Value, dtype: DType, value: Element, chosen: Value) -> None:
    """The chosen lanes, side by side from `pointer` on."""
    item, number_bytes = each(lambda part: part.spread(chosen.lanes), [value]), real_part(dtype).itemsize
    can_compress = target.instructions.vector_bytes == _COMPRESSING_BYTES and not target.is_quick
    width = min(_COMPRESSING_BYTES // number_bytes, chosen.lanes) if can_compress and number_bytes >= 4 else 1
    if not target.is_quick:
        target.prefetch(pointer.offset(_PREFETCHED_AHEAD), chosen.lanes * dtype.itemsize)
    discard = target.builder.allocate(f"[{dtype.itemsize} x i8]")
    for first in range(0, chosen.lanes, width):
        lanes = range(first, first + width)
        part, mask = shuffled(item, lanes), chosen.shuffle(lanes)
        count = _count(mask)
        if width == 1:
            storage.write(target, Place(select(mask, pointer, discard), 0), dtype, part[0], ONE_LANE)
        else:
            place = Place(pointer, dtype.itemsize)
            storage.write(target, place, dtype, _compressed(part, mask), Lanes(-1, width, count))
        pointer = pointer.offset(count * dtype.itemsize)


def _compressed(item: Item, chosen: Value) -> Element:
    """In a register: the form that goes straight to memory is very slow on some processors."""

    def compressed(part: Value) -> Value:
        name = f"llvm.experimental.vector.compress.{part.suffix}"
        return part.builder.call(name, [part, chosen, part], part.dtype, part.lanes)

    return each(compressed, item)[0]


def _count(mask: Value) -> Value:
    """How many lanes are true, as an int64."""
    if mask.lanes == 1:
        return mask.to(I64)
    builder, bits = mask.builder, f"i{mask.lanes}"
    word = builder.emit(f"bitcast {mask} to {bits}", I64)
    return (builder.emit(f"zext {bits} {word.ref} to i64", I64) if mask.lanes < 64 else word).intrinsic(
        "ctpop"
    )
