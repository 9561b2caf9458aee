"""Loops that NumPy cannot write: one for each element, and any recurrence along an axis."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from lazyexpr.api.core import callbacks
from lazyexpr.api.core.arguments import as_axes
from lazyexpr.api.core.handle import CAST, result, view_node
from lazyexpr.api.core.operands import node_of
from lazyexpr.api.functions.creation import constant
from lazyexpr.api.functions.loop_tracing import traced
from lazyexpr.compiler.ir.scalars import Routine
from lazyexpr.expression.layout import (
    broadcast_shapes,
    broadcast_strides,
    common_device,
    dense,
    elementwise_result,
)
from lazyexpr.expression.node import Node
from lazyexpr.expression.operations import Recurrence, While

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor


def while_loop(cond: Callable[..., Any], body: Callable[..., Any], state: Any) -> Any:
    """For each element on its own: `while cond(*state): state = body(*state)`. Returns the last state.

    `state` is a tuple of arrays and numbers, or one alone. It broadcasts with whatever the functions
    capture. They are called on placeholders and traced into the kernel, so they must be elementwise.
    """
    routine, first, captured = traced(
        "body", lambda values: body(*values), lambda values: cond(*values), state
    )
    inputs = (*first, *captured)
    layouts = [node.layout for node in inputs]
    nodes = [
        Node(While(routine, k), inputs, elementwise_result(layouts, dtype))
        for k, dtype in enumerate(routine.state_dtypes)
    ]
    return _like(state, list(map(result, nodes)))


def recurrence(
    step: Callable[[Any, Any], Any], initial: Any, xs: Any, axis: int = -1, *, reverse: bool = False
) -> Any:
    """`state = step(state, x)` for each `x` along an axis of `xs`, in order. Returns every state, stacked.

    `initial` and `xs` may each be a tuple. The arrays of `xs` broadcast together, and each `x` with the
    state and with whatever `step` captures. `step` is traced, so it must be elementwise, but it need not
    be associative. With `reverse` it starts from the far end, and each state still stands where its `x` does.
    """
    operands = [node_of(x) for x in (xs if isinstance(xs, tuple) else [xs])]
    shape = broadcast_shapes(*(node.layout.shape for node in operands))
    if not shape:
        raise ValueError("a recurrence needs an array with at least one axis to run along")
    (along,) = as_axes(operator.index(axis), len(shape))

    def turn(values: Sequence[Tensor]) -> Any:
        return step(_like(initial, values[: -len(operands)]), _like(xs, values[-len(operands) :]))

    routine, first, captured = traced(
        "step", turn, None, initial, operands, shape[:along] + shape[along + 1 :]
    )
    ndim = max(len(shape), *(node.layout.ndim + 1 for node in (*first, *captured)))
    stacked = axis % ndim
    if ndim > len(shape):
        operands = [_with_axis(node, stacked, ndim, along - len(shape)) for node in operands]
    first, captured = ([_with_axis(node, stacked, ndim) for node in nodes] for nodes in (first, captured))
    nodes = recurred(routine, [*first, *operands, *captured], stacked, bool(reverse))
    return _like(initial, list(map(result, nodes)))


def recurred(routine: Routine, inputs: Sequence[Node], axis: int, reverse: bool) -> list[Node]:
    """Each component of a recurrence, whose inputs broadcast to it."""
    layouts = [elementwise_result([x.layout for x in inputs], dtype) for dtype in routine.state_dtypes]
    if not layouts[0].size:
        return [constant(0, layout) for layout in layouts]
    if layouts[0].shape[axis] == 1:
        values = one_turn(routine, inputs)
        return [Node(CAST, (values[x],), layout) for x, layout in zip(routine.results, layouts, strict=True)]
    return [Node(Recurrence(routine, axis, reverse, k), tuple(inputs), x) for k, x in enumerate(layouts)]


def one_turn(routine: Routine, parameters: Sequence[Node]) -> list[Node]:
    """All the routine's values as maps, by name."""
    values, device = list(parameters), common_device(node.layout for node in parameters)
    for step in routine.steps:
        inputs = tuple(values[name] for name in step.operands)
        layouts = [dense((), step.dtype, device), *(node.layout for node in inputs)]
        values.append(Node(step.operator, inputs, elementwise_result(layouts, step.dtype)))
        if step.name in routine.stops_gradient:
            callbacks.stop_gradient(values[-1])
    return values


def _like(example: Any, values: Sequence[Tensor]) -> Any:
    return tuple(values) if isinstance(example, tuple) else values[0]


def _with_axis(node: Node, axis: int, ndim: int, own: int | None = None) -> Node:
    """A view with `ndim` axes, whose `axis` is new or else the node's `own`, counted from the end."""
    layout = node.layout
    if own is None and layout.ndim < ndim - axis:
        return node  # broadcasting does the same
    count = ndim - (own is None)
    axes = list(
        zip((1,) * (count - layout.ndim) + layout.shape, broadcast_strides(layout, count), strict=True)
    )
    axes.insert(axis, (1, 0) if own is None else axes.pop(own))
    return view_node(node, layout.with_axes(*zip(*axes, strict=True)))
