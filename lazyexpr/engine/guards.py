"""Keeps a pending expression from seeing writes that do not go through the engine.

Memory is *open* while something else can write it. Before an expression is left pending, each of its
loads of open memory is replaced by a twin: of a private copy if that is small, and otherwise of a `Seal`.
A statement that runs at once needs neither.
"""

import ctypes
from collections.abc import Hashable
from weakref import WeakKeyDictionary, WeakValueDictionary

from lazyexpr import callers
from lazyexpr.engine import recording
from lazyexpr.engine.evaluation import copy_of, evaluate, lock
from lazyexpr.engine.seals import Seal
from lazyexpr.expression.layout import copy_order, dense
from lazyexpr.expression.node import Node, load
from lazyexpr.expression.operations import LOAD
from lazyexpr.runtime import memory

_MOST_COPIED_BYTES = 1 << 18
_SPARSEST_SEALED = 8  # bytes spanned for each byte read; the elements of a sparser view are copied

# The latest stand-in for each piece of open memory. Sharing it lets equal loads merge.
_latest: WeakValueDictionary[Hashable, memory.Storage] = WeakValueDictionary()
# Where the program was each time that it took a stand-in since that was last compared with its memory.
_uses: WeakKeyDictionary[memory.Storage, list[callers.Position]] = WeakKeyDictionary()


def guard(root: Node, may_seal: bool = True) -> bool:
    """Returns false if that would have taken a seal, and none was allowed."""
    if recording.recorder():  # a traced function's tensors are computed as it ends
        return True
    with lock:
        nodes = _unguarded(root)
        loads = dict.fromkeys(
            x for node in nodes for x in node.inputs if x.op is LOAD and x.storage.is_open()
        )
        if not may_seal and any(map(_is_large, loads)):
            return False
        needs_position = any(_is_large(node) or node.layout.device != "cpu" for node in loads)
        here = callers.position() if needs_position else callers.NOWHERE  # a small copy is simply compared
        twins = {node: _twin(node, here) for node in loads}
        for node, twin in twins.items():
            twin.origin, twin.stands_for = node.origin, (node.layout, node.address, node.handle)
        for node in nodes:
            node.swap_inputs(twins)
        for node in nodes:
            node.is_unguarded = False
    return True


def forget(seal: Seal) -> None:
    """The engine itself is about to write under the seal."""
    _uses.pop(seal, None)


def _unguarded(root: Node) -> list[Node]:
    found = [root] if root.inputs else []
    seen = set(found)
    for node in found:
        fresh = {x: None for x in node.inputs if x.inputs and x.is_unguarded and x not in seen}
        seen.update(fresh)
        found += fresh
    return found


def _is_large(node: Node) -> bool:
    layout = node.layout
    return min(layout.nbytes, layout.high - layout.low) > _MOST_COPIED_BYTES


def _twin(node: Node, here: callers.Position) -> Node:
    layout = node.layout
    start, span = node.address + layout.low, layout.high - layout.low
    if not span:
        return node
    if layout.device != "cpu":
        return _copied_on_device(node, here)
    if span <= min(_MOST_COPIED_BYTES, _SPARSEST_SEALED * layout.nbytes):
        copy = _copy((start, span), ctypes.string_at(start, span))
        return load(layout, copy, copy.address - layout.low)
    if not _is_large(node) or span > _SPARSEST_SEALED * layout.nbytes:
        order = copy_order(layout)
        elements = memory.as_ndarray(layout, None, node.address).transpose(order).tobytes()
        copy = _copy((node.address, layout), elements)
        return load(dense(layout.shape, layout.dtype, "cpu", order), copy, copy.address)
    twin = load(layout, _seal(node.storage, start, span, here), node.address)
    twin.handle = node.handle  # its memory is no more pinned than the original's
    return twin


def _copy(key: Hashable, data: bytes) -> memory.Storage:
    copy = _latest.get(key)
    if copy is None or copy.owner != data:
        address = ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value or 0
        copy = _latest[key] = memory.Storage(data, address, len(data))
    return copy


def _seal(storage: memory.Storage, start: int, span: int, here: callers.Position) -> memory.Storage:
    if storage.nbytes <= 2 * span:  # so that the shifted views of a stencil share one
        start, span = storage.address, storage.nbytes
    seal = _latest.get((start, span))
    if isinstance(seal, Seal) and _is_same_expression(seal, here):
        return seal
    if not (isinstance(seal, Seal) and seal.holds()):
        seal = _latest[start, span] = Seal(storage, start, span, here.line)
    _uses[seal] = [here]
    return seal


def _copied_on_device(node: Node, here: callers.Position) -> Node:
    """A GPU copies about as fast as it reads, and a checksum would make the host wait for it."""
    key, twin = (node.address, node.layout), copy_of(node)
    if (copy := _latest.get(key)) and _is_same_expression(copy, here):
        return load(twin.layout, copy, copy.address)
    evaluate([twin])
    _latest[key], _uses[twin.storage] = twin.storage, [here]
    return twin


def _is_same_expression(stand_in: memory.Storage, here: callers.Position) -> bool:
    """Whether the expression that last looked at the memory is still being built.

    Any other must look for itself: memory that is changed, read and then restored, as in a finite
    difference, would pass for unchanged at evaluation.
    """
    uses = _uses.get(stand_in)
    if uses and uses[-1] is here:
        return True
    if not uses or here in uses or not here.continues(uses[-1]):
        return False
    uses.append(here)
    return True
