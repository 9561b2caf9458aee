"""The state behind a `Tensor`: a small handle on a node.

The functions of the API build on this class, and `Tensor` in turn adopts them as its methods.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar
from weakref import ref

from numpy.typing import NDArray

from lazyexpr.engine import eager, growth, recording, transfers, writes
from lazyexpr.engine.evaluation import evaluate, lock
from lazyexpr.expression.layout import Layout, dense
from lazyexpr.expression.node import Node, load
from lazyexpr.expression.operations import LOAD, SCALAR, Reindex
from lazyexpr.operators import OPERATORS
from lazyexpr.runtime import memory

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor

CAST = OPERATORS["cast"]

# Each is called with any node whose values are about to leave as plain data.
read_listeners: list[Callable[[Node], None]] = []


class Access(enum.Enum):
    WRITABLE = enum.auto()
    READ_ONLY = enum.auto()
    VALUE = enum.auto()  # stands for a NumPy scalar, so it is never written and never shares memory


WRITABLE, READ_ONLY, VALUE = Access


class Handle:
    __slots__ = ("__weakref__", "_access", "_base", "_node", "_value", "_walk")

    _node: Node
    _base: Handle | None  # of a view; keeping it alive keeps its pending result wanted
    _access: Access
    _value: Any  # for the shortcuts: what stands in for a node that has not been made
    _walk: Any  # for the shortcuts: what indexing has seen of this tensor
    _tensor_class: ClassVar[type[Tensor]]


_new = object.__new__


def wrap(node: Node, access: Access = WRITABLE) -> Tensor:
    """The tensor of a node that has none yet."""
    tensor = _new(Handle._tensor_class)
    tensor._node = node
    tensor._base = None
    tensor._access = access
    node.handle = ref(tensor)
    if node.weight > growth.BUDGET:
        growth.limit(node)
    return tensor


def result(node: Node) -> Tensor:
    """Wrap the result of a computation, for which NumPy would give a scalar if it has no axes."""
    return wrap(node, WRITABLE if node.layout.shape else VALUE)


def view_node(node: Node, layout: Layout, offset: int = 0) -> Node:
    """A node for the same memory under another layout, whether that memory exists yet or not."""
    if node.op is not LOAD:
        with lock:  # or the node could settle and leave the view behind
            if isinstance(node.op, Reindex):
                return Node(Reindex(node.op.offset + offset), node.inputs, layout)
            if node.op is not LOAD:
                return Node(Reindex(offset), (node,), layout)
    return load(layout, node.storage, node.address + offset)


def owner(tensor: Tensor) -> Tensor:
    """A tensor that views can be taken of: the tensor itself, or a copy if it is a value."""
    if tensor._access is not VALUE:
        return tensor
    layout = tensor._node.layout
    return wrap(Node(CAST, (tensor._node,), dense((), layout.dtype, layout.device or "cpu")))


def view(tensor: Tensor, layout: Layout, offset: int = 0, access: Access | None = None) -> Tensor:
    """`tensor` must not be a value."""
    new = _new(Handle._tensor_class)
    new._node = node = view_node(tensor._node, layout, offset)
    new._base = base = tensor if tensor._base is None else tensor._base
    new._access = access or tensor._access
    node.handle = ref(base)
    return new


def peek(tensor: Handle) -> NDArray[Any]:
    """The tensor's elements, for a caller that neither writes them nor lets them out.

    They are fetched from a GPU, so this is for explicit requests such as `float` and `repr`.
    """
    node = tensor._node
    if node.layout.device not in ("cpu", ""):
        node = transfers.moved(node, "cpu")
    elif node.op is not LOAD and node.op is not SCALAR:
        evaluate([node])
    return eager.leaf_array(node)


def read(tensor: Handle) -> NDArray[Any]:
    """`peek`, for values that the program may go on to compute with."""
    for listener in read_listeners:
        listener(tensor._node)
    return peek(tensor)


def on_host(tensor: Handle) -> NDArray[Any]:
    """`peek`, for a use that must not move data between devices unasked."""
    if (device := tensor._node.layout.device) not in ("cpu", ""):
        raise TypeError(f"NumPy cannot read a tensor on {device}: copy it first with to_device('cpu')")
    return read(tensor)


def share(tensor: Handle) -> memory.Located:
    """The tensor's memory, made ready for the outside world to read and perhaps to write."""
    with lock:
        node = tensor._node
        evaluate([node])
        if recorder := recording.state.recorder:
            recorder.saw_value(node)
        memory.expose(node.storage)
        if tensor._access is WRITABLE:
            writes.protect(node)
        return node.layout, node.storage, node.address


def export(tensor: Handle) -> NDArray[Any]:
    """An ndarray that shares the tensor's memory."""
    array = on_host(tensor)
    if tensor._access is VALUE:
        return array.copy()
    return memory.as_ndarray(*share(tensor), writable=tensor._access is WRITABLE)
