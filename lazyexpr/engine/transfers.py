"""Copies between devices. One plan never mixes devices, so these happen at once."""

from lazyexpr.compiler.operators import OPERATORS
from lazyexpr.engine import recording
from lazyexpr.engine.evaluation import evaluate, lock
from lazyexpr.expression.layout import copy_order, dense
from lazyexpr.expression.node import Node, load
from lazyexpr.runtime import memory


def moved(node: Node, device: str) -> Node:
    """A load of the node's value in new memory on another device, laid out as a copy in order K is.

    Only the elements cross the bus: the source's own device packs them first if they have gaps.
    """
    from lazyexpr.runtime.cuda import buffers  # only those who use a GPU pay for the import

    source, order = node.layout, copy_order(node.layout)
    layout = dense(source.shape, source.dtype, device, order)
    if not source.device:
        node = Node(OPERATORS["cast"], (node,), layout)
        evaluate([node])
        return node
    with lock:
        evaluate([node])
        if recorder := recording.recorder():
            recorder.saw_value(node)
        storage = memory.allocate(layout.nbytes, device)
        if layout.size:
            packed = node if source.is_dense(order) else _packed(node, order)
            buffers.copy(storage.address, device, packed.address, source.device, layout.nbytes)
    return load(layout, storage, storage.address)


def _packed(node: Node, order: tuple[int, ...]) -> Node:
    source = node.layout
    packed = Node(OPERATORS["cast"], (node,), dense(source.shape, source.dtype, source.device, order))
    evaluate([packed])
    return packed
