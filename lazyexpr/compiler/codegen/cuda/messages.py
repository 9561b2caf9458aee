"""Items that pass between blocks, through memory that starts as zeros.

Each 32 bits of an item travel in one atomic word, whose other half says that they have arrived. So
neither side needs a fence, and a message costs one trip to memory where a flag and its data cost two.
"""

import functools
import itertools
import operator

from lazyexpr.compiler.codegen.cuda.teams import map_words
from lazyexpr.compiler.codegen.items import Cell, Item
from lazyexpr.compiler.ssa import Value
from lazyexpr.dtypes import U32, U64

WORD_BYTES = 8
_ARRIVED = 1 << 32
_MANNER = 'syncscope("device") monotonic, align 8'


def send(pointer: Value, pitch: int, item: Item) -> None:
    """The words lie `pitch` bytes apart, so that those of neighbouring threads can share sectors."""
    offsets = itertools.count(0, pitch)

    def store(word: Value) -> Value:
        place = pointer.offset(next(offsets))
        pointer.builder.do(f"store atomic {word.to(U64) | _ARRIVED}, {place} {_MANNER}")
        return word

    map_words(store, item)


def receive(pointer: Value, pitch: int, like: Item) -> Item:
    """Wait for an item of the same types and lanes as `like`."""
    builder, received = pointer.builder, Cell(like)

    def is_incomplete() -> Value:
        words: list[Value] = []

        def load(_: Value) -> Value:
            place = pointer.offset(pitch * len(words))
            words.append(builder.emit(f"load atomic i64, {place} {_MANNER}", U64))
            return words[-1].to(U32)

        received.set(map_words(load, like))
        return functools.reduce(operator.and_, words) < _ARRIVED

    with builder.loop(is_incomplete):
        pass
    return received.get()
