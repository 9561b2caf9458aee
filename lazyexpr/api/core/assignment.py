"""Checking and preparing assignments: `t[...] = e`, `t += e` and `out=`."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyexpr import callers
from lazyexpr.api.core.callbacks import is_symbolic
from lazyexpr.api.core.handle import (
    CAST,
    READ_ONLY,
    VALUE,
    WRITABLE,
    Handle,
    is_within_reach,
    result,
    view_node,
)
from lazyexpr.api.core.operands import (
    node_of,
    number_node,
    scalar_layout,
    shared_node,
    shared_tensor,
    to_ndarray,
    warn_if_imaginary_is_lost,
)
from lazyexpr.dtypes import DType, native
from lazyexpr.engine import eager, recording, transfers, writes
from lazyexpr.engine.evaluation import evaluate, lock
from lazyexpr.engine.numbers import WEAK
from lazyexpr.expression import views
from lazyexpr.expression.layout import Layout, common_device, copy_order, dense
from lazyexpr.expression.node import Node
from lazyexpr.expression.operations import LOAD, SCALAR, Reindex

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor


def store(destination: Handle, value: Any) -> None:
    """`destination[...] = value`."""
    if destination._access is not WRITABLE:
        require_writable(destination)
    target = destination._node
    node = source = value._node if isinstance(value, Handle) else _source(value, target.layout)
    if not target.layout.shape and _stored_directly(target, node):
        return
    if node.layout is not target.layout:
        node = _brought_to(node, target.layout)
    if target.op is not LOAD and _replace_pending(destination, node):
        return
    if not target.layout.size or (
        node.op is LOAD and node.data == target.data and node.layout is target.layout
    ):
        return  # the second is the last step of `t[i:j] += e`, which assigns the slice to itself
    writes.write([(target, node)], (node,) if node is source and _can_move_in(node) else ())


def _stored_directly(target: Node, value: Node) -> bool:
    """One known number needs no kernel, so that a loop over elements compiles nothing."""
    if value.inputs or value.layout.shape or not (is_within_reach(target) and is_within_reach(value)):
        return False
    if value.op is not LOAD and value.op is not SCALAR:
        return False
    dtype = target.layout.dtype
    if value.op is SCALAR and value.layout.dtype == dtype:
        number = value.data
    else:
        warn_if_imaginary_is_lost(value.layout.dtype, dtype)
        number = eager.computed(CAST, [value], scalar_layout(native(dtype))).astype(dtype).tobytes()
    with lock:
        if target.op is not LOAD:
            evaluate([target])
        if target.storage.extent.watched:
            writes.protect(target)
        ctypes.memmove(target.address, number, dtype.itemsize)
    return True


def assign(*assignments: tuple[Tensor, Any]) -> None:
    """Several assignments in one pass, given as (destination, value). All read the old values."""
    pairs = []
    for assignment in assignments:
        if not isinstance(assignment, tuple | list) or len(assignment) != 2:
            raise TypeError("each argument of assign must be a pair: assign((a, new_a), (b, new_b))")
        destination, value = assignment
        if not isinstance(destination, Handle):
            raise TypeError(f"a destination must be a Tensor, not {type(destination).__name__}")
        require_writable(destination)
        target = destination._node
        source = value._node if isinstance(value, Handle) else _source(value, target.layout)
        pairs.append((target, _brought_to(source, target.layout)))
    common_device(target.layout for target, _ in pairs)
    evaluate([target for target, _ in pairs])
    if pairs := [pair for pair in pairs if pair[0].layout.size]:
        private = [node for target, node in pairs if not target.storage.is_shared and _can_move_in(node)]
        writes.write(pairs, private)


def _can_move_in(value: Node) -> bool:
    """Whether a right-hand side can go on living in its destination: a view must stay a view."""
    return bool(value.inputs) and type(value.op) is not Reindex


def require_writable(destination: Handle) -> None:
    if destination._access is READ_ONLY:
        raise ValueError("assignment destination is read-only")
    if destination._access is VALUE:
        raise TypeError(
            "this 0-d tensor is a value, like a NumPy scalar, and does not support item assignment"
        )


def _source(value: Any, layout: Layout) -> Node:
    if type(value) is Node:
        if callers.keeps_origins and not value.origin:
            value.origin = callers.origin()
        return value
    if isinstance(value, np.generic) and layout.dtype.kind == "i" and value.dtype.kind in "iuf":
        value = int(value.item())  # as in NumPy, it must fit a signed type, but wraps into an unsigned one
    if value.__class__ in WEAK or isinstance(value, bool | np.generic):
        return number_node(value, native(layout.dtype))
    array = to_ndarray(value, None if isinstance(value, np.ndarray) else layout.dtype)
    # It is read before this statement ends, so it needs no copy, unless the statement is only recorded.
    return node_of(array) if recording.recorder() else shared_node(array)


def _brought_to(node: Node, target: Layout) -> Node:
    """`fitted`, from any device: an assignment asks for the copy."""
    if node.layout.device not in (target.device, ""):
        node = transfers.moved(node, target.device)
    return fitted(node, target)


def fitted(node: Node, target: Layout) -> Node:
    """The node with the target's shape and dtype."""
    layout = node.layout
    common_device([layout, target])
    if (
        layout.shape == target.shape
        and native(layout.dtype) == native(target.dtype)
        and node.op is not SCALAR
    ):
        return node
    extra = layout.ndim - target.ndim
    if extra > 0 and layout.shape[:extra] == (1,) * extra:
        node = view_node(node, layout.with_axes(layout.shape[extra:], layout.strides[extra:]))
    views.broadcast(node.layout, target.shape)
    warn_if_imaginary_is_lost(layout.dtype, target.dtype)
    return Node(CAST, (node,), dense(target.shape, native(target.dtype), target.device, copy_order(target)))


def _replace_pending(destination: Handle, value: Node) -> bool:
    """Give a pending destination memory. If nothing views it, that takes only its new value."""
    with lock:
        old = destination._node
        if (
            destination._base is not None
            or old.op is LOAD
            or any(type(u.op) is Reindex for u in old.live_users())
        ):
            evaluate([old])
            return False
        new = Node(CAST, (value,), old.layout)
        new.handle, old.handle = old.handle, None
        try:
            evaluate([] if is_symbolic(new) else [new])
        except BaseException:
            old.handle = new.handle
            raise
        destination._node = new
        return True


def require_held_by(dtype: DType, out: Any, name: str) -> None:
    """NumPy's rule where it works in a copy of `out` that has the result's dtype."""
    if hasattr(out, "dtype") and not np.can_cast(out.dtype, dtype):
        raise TypeError(f"Cannot cast the out of {name} from {out.dtype} to {dtype} with casting rule 'safe'")


def deliver(node: Node, out: Any, name: str, broadcasts: bool = True) -> Tensor:
    """A function's result: a new tensor, or `out` once it has been written.

    As in NumPy, only elementwise results broadcast to `out`, and only they must cast to it safely.
    """
    if out is None:
        return result(node)
    if type(out) is tuple and len(out) == 1:
        return deliver(node, out[0], name, broadcasts)
    if isinstance(out, np.ndarray):
        destination: Handle = shared_tensor(to_ndarray(out))
    elif isinstance(out, Handle):
        destination = out
    else:
        raise TypeError(f"out must be a Tensor or an ndarray, not {type(out).__name__}")
    have, want = node.layout, destination._node.layout
    if have is not want:
        common_device([have, want])
        if have.ndim > want.ndim or (not broadcasts and have.shape != want.shape):
            raise ValueError(f"output of shape {want.shape} does not match the shape {have.shape} of {name}")
        is_ufunc = broadcasts or name in ("matmul", "outer")
        if is_ufunc and not np.can_cast(have.dtype, want.dtype, "same_kind"):
            raise TypeError(
                f"Cannot cast {name} output from {have.dtype} to {want.dtype} with casting rule 'same_kind'"
            )
    store(destination, node)
    return out  # type: ignore[no-any-return]
