"""Tasks, vector memory accesses and flags on the CPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from lazyexpr.compiler.codegen.target import Lanes, Place, Target
from lazyexpr.compiler.ir.kernel import Kernel, Size
from lazyexpr.compiler.ssa import POINTER, Builder, Features, Module, Value, Variable, llvm_type
from lazyexpr.dtypes import I32, I64, DType

ENTRY = "kernel"
CACHE_LINE = 64

_STREAMING_ALIGNMENT = 16  # what NumPy's own arrays have
_SPINS_BEFORE_YIELD = 256


class InstructionSet(NamedTuple):
    is_x86: bool
    vector_bytes: int
    smallest_masked_access: int  # in bytes; LLVM would turn a narrower one into a branch for each lane
    half_conversions: bool
    is_arm: bool = False

    @classmethod
    def of(cls, triple: str, features: str) -> "InstructionSet":
        has = {feature[1:] for feature in features.split(",") if feature.startswith("+")}
        if not triple.startswith("x86"):
            is_arm = triple.startswith(("aarch64", "arm64"))
            return cls(False, 16, 16, is_arm, is_arm)
        vector_bytes, masked = (64, 1) if "avx512bw" in has else (32, 4) if "avx2" in has else (16, 16)
        return cls(True, vector_bytes, masked, "f16c" in has)


class CpuTarget(Target):
    def __init__(self, kernel: Kernel, instructions: InstructionSet, is_quick: bool) -> None:
        self.kernel = kernel
        self.is_quick = is_quick  # every group of lanes is then masked, though most are whole
        self.instructions = instructions
        bits = instructions.vector_bytes * 8
        attributes = f'nounwind "min-legal-vector-width"="{bits}" "prefer-vector-width"="{bits}"'
        module = Module(Features(instructions.half_conversions, attributes, nan_extrema=instructions.is_arm))
        self.builder = module.function(ENTRY, [(POINTER, 1), (POINTER, 1)])
        self._block, share = self.builder.parameters
        self.scratch = share.load(POINTER)
        self._first, self._last, self.threads = (share.offset(8 * field).load(I64) for field in (1, 2, 3))
        self._sizes = [self._block.offset(8 * number).load(I64) for number in range(kernel.sizes)]
        self._has_streamed = False

    def size(self, size: Size) -> Value:
        return self._sizes[size.argument]

    def argument(self, number: int) -> Value:
        return self._block.offset(8 * self.kernel.sizes + sum(self.kernel.arguments[:number]))

    @contextmanager
    def tasks(self) -> Iterator[Value]:
        with self.builder.count(self._first, self._last) as task:
            yield task
        if self._has_streamed:
            self.builder.call_void("llvm.x86.sse.sfence", [])  # ordinary fences do not order streaming stores

    def read(self, place: Place, dtype: DType, parts: int, lanes: Lanes) -> list[Value]:
        is_slow = not self._direction(place, dtype.itemsize * parts, dtype, lanes)
        if not (self.is_quick and is_slow):
            return self._read(place, dtype, parts, lanes)
        results = [Variable(self.builder.constant(0, dtype, lanes.width)) for _ in range(parts)]

        def read(lanes: Lanes) -> None:
            for result, value in zip(results, self._read(place, dtype, parts, lanes), strict=True):
                result.set(value)

        self._unmasked_if_whole(lanes, read)
        return [result.get() for result in results]

    def write(self, place: Place, parts: list[Value], lanes: Lanes, streaming: bool) -> None:
        if self.is_quick:  # a masked store is slow on many processors
            self._unmasked_if_whole(lanes, lambda lanes: self._write(place, parts, lanes, streaming=False))
        else:
            self._write(place, parts, lanes, streaming)

    def _unmasked_if_whole(self, lanes: Lanes, access: Callable[[Lanes], None]) -> None:
        if lanes.active is None:
            access(lanes)
        else:
            whole = lanes._replace(active=None)
            self.builder.either(lanes.active.eq(lanes.width), lambda: access(whole), lambda: access(lanes))

    def _read(self, place: Place, dtype: DType, parts: int, lanes: Lanes) -> list[Value]:
        width, size = lanes.width, dtype.itemsize * parts
        direction = self._direction(place, size, dtype, lanes)
        lowest = place.pointer.offset((1 - width) * size) if direction < 0 else place.pointer
        if not direction and place.scatter is not None and lanes.active is None:
            packed = self._gather_unless_consecutive(place, dtype, parts, lanes)
        elif not direction:
            packed = self._gather(place, dtype, parts, lanes)
        elif lanes.active is None:
            packed = lowest.load(dtype, width * parts)
        else:
            zeros = self.builder.constant(0, dtype, width * parts)
            operands = [lowest, _access_mask(lanes.active * parts, zeros, direction), zeros]
            packed = self.builder.call(f"llvm.masked.load.{zeros.suffix}.p0", operands, dtype, zeros.lanes)
        order = range(width)[:: direction or 1]
        if parts == 1 and direction >= 0:
            return [packed]
        return [packed.shuffle([lane * parts + part for lane in order]) for part in range(parts)]

    def _write(self, place: Place, parts: list[Value], lanes: Lanes, streaming: bool) -> None:
        width, packed = lanes.width, parts[0]
        size = packed.dtype.itemsize * len(parts)
        direction = self._direction(place, size, packed.dtype, lanes)
        lowest = place.pointer.offset((1 - width) * size) if direction < 0 else place.pointer
        if len(parts) > 1 or direction < 0:
            order = [
                part * width + lane for lane in range(width)[:: direction or 1] for part in range(len(parts))
            ]
            packed = packed.shuffle(order, *parts[1:])
        if not direction:
            self._scatter(place, packed, lanes)
        elif lanes.active is not None:
            mask = _access_mask(lanes.active * len(parts), packed, direction)
            self.builder.call_void(f"llvm.masked.store.{packed.suffix}.p0", [packed, lowest, mask])
        elif (
            streaming and self.instructions.is_x86 and direction > 0 and size * width >= _STREAMING_ALIGNMENT
        ):
            self._stream(place.pointer, packed)
        else:
            lowest.store(packed)

    def _direction(self, place: Place, size: int, dtype: DType, lanes: Lanes) -> int:
        """1 or -1 if one vector access serves, forwards or backwards; 0 if it takes one for each lane."""
        if lanes.width == 1:
            return 1
        if place.scatter is not None or not isinstance(place.stride, int) or abs(place.stride) != size:
            return 0
        is_served = lanes.active is None or dtype.itemsize >= self.instructions.smallest_masked_access
        return place.stride // size if is_served else 0

    def _lane_pointer(self, place: Place, lane: Value) -> Value:
        offset = lane * place.stride
        return place.pointer.offset(offset if place.scatter is None else offset + place.scatter.lane(lane))

    def _gather_unless_consecutive(self, place: Place, dtype: DType, parts: int, lanes: Lanes) -> Value:
        """Computed offsets mostly run on in step: all but the edges of a pad or a roll do."""
        assert place.scatter is not None
        first = place.scatter.lane(0)
        gaps = self.builder.vector(range(lanes.width), I64) * (
            first.like(dtype.itemsize * parts) - place.stride
        )
        packed = Variable(self.builder.constant(0, dtype, lanes.width * parts))
        scatter = place.scatter

        def not_consecutive() -> None:
            # Or they stand still, as a clamped position does all along the part that is not used.
            self.builder.either(
                (scatter + self.builder.vector(range(lanes.width), I64) * place.stride).ne(first).any(),
                lambda: packed.set(self._gather(place, dtype, parts, lanes)),
                lambda: packed.set(
                    place.pointer.offset(first).load(dtype, parts).shuffle([*range(parts)] * lanes.width)
                ),
            )

        self.builder.either(
            scatter.ne(gaps + first).any(),
            not_consecutive,
            lambda: packed.set(place.pointer.offset(first).load(dtype, lanes.width * parts)),
        )
        return packed.get()

    def _gather(self, place: Place, dtype: DType, parts: int, lanes: Lanes) -> Value:
        packed = self.builder.constant(0, dtype, lanes.width * parts)
        if lanes.active is None:
            for lane in range(lanes.width):
                element = self._lane_pointer(place, self.builder.constant(lane, I64)).load(dtype, parts)
                for part in range(parts):
                    packed = packed.with_lane(lane * parts + part, element.lane(part))
            return packed
        staging = self.builder.allocate(packed.type)
        staging.store(packed)
        with self.builder.count(lanes.active.like(0), lanes.active) as index:
            element = self._lane_pointer(place, index).load(dtype, parts)
            staging.offset(index * (dtype.itemsize * parts)).store(element)
        return staging.load(dtype, packed.lanes)

    def _scatter(self, place: Place, packed: Value, lanes: Lanes) -> None:
        parts = packed.lanes // lanes.width
        if lanes.active is None:
            for lane in range(lanes.width):
                element = packed.shuffle(range(lane * parts, (lane + 1) * parts))
                self._lane_pointer(place, self.builder.constant(lane, I64)).store(element)
            return
        staging = self.builder.allocate(llvm_type(packed.dtype, packed.lanes))
        staging.store(packed)
        with self.builder.count(lanes.active.like(0), lanes.active) as index:
            element = staging.offset(index * (packed.dtype.itemsize * parts)).load(packed.dtype, parts)
            self._lane_pointer(place, index).store(element)

    def _stream(self, pointer: Value, packed: Value) -> None:
        """In whole registers if the address allows, or else in pieces, or else through the cache."""
        self._has_streamed = True
        builder, address = self.builder, self.address(pointer)
        widest = min(self.instructions.vector_bytes, packed.lanes * packed.dtype.itemsize)

        def store(alignments: list[int]) -> None:
            if not alignments:  # volatile, or LLVM would merge all the stores into a plain one
                builder.do(f"store volatile {packed}, {pointer}, align 1")
                return
            builder.either(
                (address & (alignments[0] - 1)).ne(0),
                lambda: store(alignments[1:]),
                lambda: builder.do(
                    f"store {packed}, {pointer}, align {alignments[0]}, !nontemporal !{{i32 1}}"
                ),
                rare=True,
            )

        store(sorted({widest, _STREAMING_ALIGNMENT}, reverse=True))

    def address(self, pointer: Value) -> Value:
        return self.builder.emit(f"ptrtoint {pointer} to i64", I64)

    def prefetch(self, pointer: Value, nbytes: int) -> None:
        """Into the second-level cache. It never faults, so it may run past the end of an array."""
        for line in range(0, nbytes, CACHE_LINE):
            prefetch_line(pointer.offset(line))

    def wait_for(self, flag: Value) -> None:
        """Return once another task has raised the flag, with its earlier writes visible."""
        spin_while(self.builder, self.instructions, lambda: load_atomic(flag).eq(0))

    def raise_flag(self, flag: Value) -> None:
        self.builder.do(f"store atomic i64 1, {flag} release, align 8")


def _access_mask(count: Value, like: Value, direction: int) -> Value:
    """True in the first or last `count` lanes. AVX reads a mask from sign bits, so this takes no compare."""
    integer = np.dtype(f"i{like.dtype.itemsize}")
    return like.builder.vector(range(like.lanes)[::direction], integer) - count.to(integer) < 0


def prefetch_line(pointer: Value) -> None:
    for_reading, second_level, data = (pointer.builder.constant(flag, I32) for flag in (0, 2, 1))
    pointer.builder.call_void("llvm.prefetch.p0", [pointer, for_reading, second_level, data])


def load_atomic(pointer: Value) -> Value:
    return pointer.builder.emit(f"load atomic i64, {pointer} seq_cst, align 8", I64)


def pause(builder: Builder, instructions: InstructionSet) -> None:
    if instructions.is_x86:
        builder.call_void("llvm.x86.sse2.pause", [])
    elif instructions.is_arm:  # whose `yield` takes no time on most cores
        builder.call_void("llvm.aarch64.isb", [builder.constant(15, I32)])


def spin_while(builder: Builder, instructions: InstructionSet, condition: Callable[[], Value]) -> None:
    """Wait for another thread, giving way to it now and then in case it has no core."""
    spins = Variable(builder.constant(0, I32))
    with builder.loop(condition):
        pause(builder, instructions)
        spins.set(spins.get() + 1)
        with builder.when((spins.get() % _SPINS_BEFORE_YIELD).eq(0)):
            builder.call_void("system_yield", [])
