"""The state behind a `Tensor`: a small handle on a node.

The functions of the API build on this class, and `Tensor` in turn adopts them as its methods.
"""

from __future__ import annotations

import ctypes
import enum
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ClassVar
from weakref import ref

import numpy as np
from numpy.typing import NDArray

from lazyexpr import callers
from lazyexpr.compiler.operators import OPERATORS, Operator
from lazyexpr.engine import eager, growth, guards, pinning, recording, transfers, writes
from lazyexpr.engine.evaluation import evaluate, lock
from lazyexpr.expression import observers
from lazyexpr.expression.layout import Layout, dense
from lazyexpr.expression.node import Node, load
from lazyexpr.expression.operations import LOAD, SCALAR, Concat, Extern, Gather, Reindex
from lazyexpr.runtime import memory

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor

CAST = OPERATORS["cast"]
_READS_OUT_OF_STEP = (Gather, Concat, Extern)

# True while `lazyexpr.numpy` builds a result. It guards that itself, and wants an error in the data at once.
is_for_numpy = ContextVar("is_for_numpy", default=False)

_LEAVES_THE_GRADIENT = (
    "cannot differentiate a value that is turned into plain numbers or given to another library: whatever is "
    "computed from it there would be missing from the gradient. If that is intended, as for logging, apply "
    "stop_gradient() first"
)


class Access(enum.Enum):
    WRITABLE = enum.auto()
    READ_ONLY = enum.auto()
    VALUE = enum.auto()  # stands for a NumPy scalar, so it is never written and never shares memory


WRITABLE, READ_ONLY, VALUE = Access


class Handle:
    __slots__ = ("__weakref__", "_access", "_base", "_node")

    _node: Node
    _base: Handle | None  # of a view; keeping it alive keeps its pending result wanted
    _access: Access
    _tensor_class: ClassVar[type[Tensor]]
    # For a subclass that stands for an ndarray: what it makes of a result, in place of that result's tensor.
    _converter: ClassVar[Callable[[Tensor], Any] | None] = None

    def _as_tensor(self) -> Tensor:
        """Such a subclass gives the plain tensor behind it."""
        return self  # type: ignore[return-value]


_new = object.__new__


def wrap(node: Node, access: Access = WRITABLE) -> Tensor:
    """The tensor of a node that has none yet."""
    tensor = _new(Handle._tensor_class)
    tensor._node = node
    tensor._base = None
    tensor._access = access
    node.handle = ref(tensor)
    if callers.keeps_origins:
        node.origin = callers.origin()
    if node.op is not LOAD and (
        type(node.op) is not Operator
        or node.weight > growth.BUDGET
        or node.is_unguarded
        or memory.obtained > pinning.next_look
    ):
        _admit(node)
    return tensor


def _admit(node: Node) -> None:
    """Let a new result stay pending, as far as the budgets allow, and safely."""
    if isinstance(node.op, _READS_OUT_OF_STEP):
        growth.came_round(node, node.inputs, rereads=True)
    if node.weight > growth.BUDGET:
        growth.limit(node)
    if memory.obtained > pinning.next_look:
        pinning.unpin()
    if node.is_unguarded and not is_for_numpy.get():
        guards.guard(node)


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
    if callers.keeps_origins:
        node.origin = callers.origin()
    if node.inputs:
        growth.came_round(node, node.inputs, rereads=True)
    return new


def is_within_reach(node: Node) -> bool:
    """Whether Python may handle the node's elements itself: they are the host's, and nobody is watching."""
    return node.layout.device in ("cpu", "") and not (recording.recorder() or observers.is_followed(node))


def peek(tensor: Handle) -> NDArray[Any]:
    """The tensor's elements, for a caller that neither writes them nor lets them out.

    They are fetched from a GPU, so this is for explicit requests such as `float` and `repr`.
    """
    node = tensor._node
    if node.layout.device not in ("cpu", ""):
        node = transfers.moved(node, "cpu")
    elif node.op is not LOAD and node.op is not SCALAR:
        evaluate([node])
    if tensor._access is VALUE and node.op is LOAD and not recording.recorder():  # a copy is quicker
        dtype = node.layout.dtype
        return np.ndarray((), dtype, ctypes.string_at(node.address, dtype.itemsize))
    return eager.leaf_array(node)


def read(tensor: Handle) -> NDArray[Any]:
    """`peek`, for values that the program may go on to compute with."""
    if observers.active:
        _require_constant(tensor._node)
    return peek(tensor)


def _require_constant(node: Node) -> None:
    if observers.is_followed(node):
        raise TypeError(_LEAVES_THE_GRADIENT)


def on_host(tensor: Handle) -> NDArray[Any]:
    """`peek`, for a use that must not move data between devices unasked."""
    if (device := tensor._node.layout.device) not in ("cpu", ""):
        raise TypeError(f"NumPy cannot read a tensor on {device}: copy it first with to_device('cpu')")
    return read(tensor)


def share(tensor: Handle) -> memory.Located:
    """The tensor's memory, made ready for the outside world to read and perhaps to write."""
    with lock:
        node = tensor._node
        _require_constant(node)
        evaluate([node])
        if recorder := recording.recorder():
            recorder.saw_value(node)
        memory.expose(node.storage)
        if tensor._access is WRITABLE or not node.storage.is_borrowed:  # which is guarded already
            writes.protect(node)
        return node.layout, node.storage, node.address


def export(tensor: Handle, recall: Callable[[], object] | None = None) -> NDArray[Any]:
    """An ndarray that shares the tensor's memory. `recall` is as for `memory.lend`."""
    array = on_host(tensor)
    if tensor._access is VALUE:
        return array.copy()
    with lock:  # so that no reader comes between the protecting and the lending
        return memory.lend(*share(tensor), tensor._access is WRITABLE, recall)


def export_pointer(tensor: Handle) -> NDArray[Any]:
    """`export`, for a caller who may keep the address and drop the array."""
    array = export(tensor)
    if tensor._access is WRITABLE:
        tensor._node.storage.open_for_good()
    return array
