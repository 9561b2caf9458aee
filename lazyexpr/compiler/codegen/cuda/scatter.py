"""The two ends of a sorted scatter: listing its updates, and applying them once they are in order.

An update is a pair of words: where its slice of the base begins, and where its slice of the values does.
Each counts from the array's lowest such place, in units of a *grain* of bytes.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from lazyexpr.compiler.codegen.cuda.routines import cast, compute, dot, read, unravelled, write
from lazyexpr.compiler.codegen.cuda.sorting import read_pair, write_pair
from lazyexpr.compiler.codegen.cuda.target import CudaTarget
from lazyexpr.compiler.codegen.items import Cell, joined
from lazyexpr.compiler.ssa import Value, Variable
from lazyexpr.dtypes import I64, DType, native

Sizes = Sequence[Value]
Array = tuple[DType, Value, Value, Sizes]  # with its lowest place, its grain and the strides of a slice

_IN_FLIGHT = 8  # values on their way to a thread that adds many to one element


@contextmanager
def _each_thread(target: CudaTarget, count: Value) -> Iterator[Value]:
    with target.tasks() as task:
        number = task.to(I64) * target.block.threads + target.thread.to(I64)
        with target.builder.when(number < count):
            yield number


def list_updates(target: CudaTarget, pairs: Value, *arguments: Any) -> None:
    """A word is a constant plus multiples of the update's position. The first also has its indices."""
    *indices, word, count, extents, index_layouts, key_start, key_steps, value_start, value_steps = arguments
    with _each_thread(target, count) as number:
        position = unravelled(number, extents)
        key = key_start + dot(position, key_steps)
        for pointer, (dtype, weight, strides) in zip(indices, index_layouts, strict=True):
            key += read(target, pointer.offset(dot(position, strides)), dtype) * weight
        write_pair(pairs, number, joined([key.to(word), (value_start + dot(position, value_steps)).to(word)]))


class _Element:
    """One thread's work: an element of a slice, at one place in the sorted list of updates."""

    def __init__(
        self, target: CudaTarget, number: Value, pairs: Value, word: DType, extents: Sizes, width: Value
    ) -> None:
        self._target, self._pairs, self._word = target, pairs, word
        self.update = number // width if extents else number
        self.in_slice = number - self.update * width
        self._position = unravelled(self.in_slice, extents)
        self._key = self._pair(self.update).lane(0)

    def meets(self, update: Value) -> Value:
        return self._pair(update).lane(0).eq(self._key)

    def home(self, base: Value, array: Array) -> Value:
        return self._pointer(base, array, self._key)

    def source(self, values: Value, array: Array, update: Value) -> Value:
        return self._pointer(values, array, self._pair(update).lane(1))

    def _pair(self, update: Value) -> Value:
        return read_pair(self._pairs, self._word, update)

    def _pointer(self, pointer: Value, array: Array, grains: Value) -> Value:
        _, lowest, grain, strides = array
        return pointer.offset(lowest + grains.to(I64) * grain + dot(self._position, strides))


def replace(
    target: CudaTarget,
    base: Value,
    values: Value,
    pairs: Value,
    word: DType,
    count: Value,
    width: Value,
    extents: Sizes,
    into: Array,
    out_of: Array,
) -> None:
    """Only the last of the updates that meet is made."""
    with _each_thread(target, count * width) as number:
        element = _Element(target, number, pairs, word, extents, width)
        following = (element.update + 1).min(count - 1)
        with target.builder.when(element.update.eq(following) | ~element.meets(following)):
            value = read(target, element.source(values, out_of, element.update), out_of[0])
            write(target, element.home(base, into), into[0], cast(value, out_of[0], into[0]))


def add(
    target: CudaTarget,
    base: Value,
    values: Value,
    pairs: Value,
    word: DType,
    count: Value,
    width: Value,
    extents: Sizes,
    into: Array,
    out_of: Array,
) -> None:
    """The first of the updates that meet in this launch makes them all, in order, as NumPy would."""
    builder, own, common = target.builder, into[0], native(out_of[0])
    first, stop = (task.to(I64) * target.block.threads for task in target.task_range())
    with _each_thread(target, count * width) as number:
        element = _Element(target, number, pairs, word, extents, width)
        with builder.when((number - width < first) | ~element.meets((element.update - 1).max(0))):
            home, update = element.home(base, into), Variable(element.update)
            total = Cell([read(target, home, own)])
            end = ((stop - element.in_slice + width - 1) // width).min(count)

            def add_in_groups(size: int) -> None:
                def has_a_group() -> Value:
                    last = update.get() + (size - 1)
                    return (last < end) & element.meets(last.min(end - 1))

                with builder.loop(has_a_group, rolled=True):
                    sources = [element.source(values, out_of, update.get() + k) for k in range(size)]
                    for value in [read(target, source, out_of[0]) for source in sources]:
                        added = compute("add", common, cast(total.get()[0], own, common), value)
                        total.set([cast(added, common, own)])
                    update.set(update.get() + size)

            add_in_groups(_IN_FLIGHT)
            add_in_groups(1)
            write(target, home, own, total.get()[0])
