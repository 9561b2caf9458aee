"""The backward pass, and the adjoint of each kind of step.

An adjoint is written with the ordinary functions on tensors, so an outer tape can differentiate it.
"""

import heapq
import itertools
from collections.abc import Iterable, Sequence

from lazyexpr.api.core.handle import CAST, owner, view, wrap
from lazyexpr.api.functions import shapes
from lazyexpr.api.functions.binning import binned, is_worth_binning
from lazyexpr.api.functions.creation import constant, iota
from lazyexpr.api.functions.elementwise import where
from lazyexpr.api.functions.gathers import gathered, scattered
from lazyexpr.api.tensor import Tensor
from lazyexpr.callers import backward_origin, is_part_of
from lazyexpr.compiler.operators import Operator
from lazyexpr.dtypes import I64, native
from lazyexpr.expression import operations as ops
from lazyexpr.expression.layout import Shape, dense
from lazyexpr.expression.node import Node
from lazyexpr.expression.observers import no_derivative
from lazyexpr.transforms.autodiff import folds, placing
from lazyexpr.transforms.autodiff.folds import Gradients
from lazyexpr.transforms.autodiff.maps import needed_by_slopes, times_slope
from lazyexpr.transforms.autodiff.recurrences import of_recurrence
from lazyexpr.transforms.autodiff.steps import Argument, Opaque, Overwrite, Step, Transfer
from lazyexpr.transforms.autodiff.views import is_view_of, view_adjoint, zeros


def needed_values(op: ops.Operation, parents: Sequence[Step | None]) -> Iterable[int]:
    """The places of the values that the operation's adjoint will read."""
    count = len(parents)
    match op:
        case Operator():
            return needed_by_slopes(op, [place for place in range(count) if parents[place]])
        case ops.Reduce(monoid) | ops.Scan(monoid):
            return () if folds.builtin_name(monoid) == "sum" else range(count)
        case ops.Histogram(monoid) if monoid.name != "sum":
            return range(count)
        case ops.Gather() | ops.Compact() | ops.Histogram():
            return range(1, count)
        case ops.Scatter():
            return range(2, count)
        case ops.Extern() | ops.Recurrence():
            return range(count)
    return ()


def backpropagate(seeds: Iterable[tuple[Step, Tensor]]) -> dict[Step, Tensor]:
    """The gradient of each argument that the seeds reach."""
    gradients: dict[Step, Tensor] = {}
    waiting: list[tuple[int, Step]] = []
    calls: dict[Step, Step] = {}  # the last step of the composition that each is in, which pictures name

    def deliver(step: Step, g: Tensor) -> None:
        g = _summed_to(g, step.layout.shape).astype(native(step.layout.dtype), copy=False)
        if step in gradients:
            gradients[step] = gradients[step] + g
        else:
            gradients[step] = g
            heapq.heappush(waiting, (-step.number, step))

    for seed in seeds:
        deliver(*seed)
    while waiting:
        _, step = heapq.heappop(waiting)
        if not isinstance(step.op, Argument):
            call = calls.get(step, step)
            token = backward_origin.set(call.origin and (*call.origin[:2], -1 - call.number))
            try:
                for parent, g in zip(step.parents, _adjoint(step, gradients.pop(step)), strict=False):
                    if parent and g is not None:
                        deliver(parent, g)
                        if is_part_of(parent.origin, call.origin):
                            calls[parent] = call
            finally:
                backward_origin.reset(token)
    return gradients


def _summed_to(g: Tensor, shape: Shape) -> Tensor:
    """The adjoint of broadcasting."""
    if g.shape == shape:
        return g
    padded = (1,) * (g.ndim - len(shape)) + shape
    axes = tuple(axis for axis, extent in enumerate(padded) if extent != g.shape[axis])
    return (g.sum(axes, keepdims=True) if axes else g).reshape(shape)


def _adjoint(step: Step, g: Tensor) -> Gradients:
    """The gradients of the step's first few operands, before any broadcasting is undone."""
    op, parents = step.op, step.parents
    if isinstance(op, Opaque):
        raise no_derivative(op.name)
    if any(each and each.layout.dtype.kind == "c" for each in (step, *parents)):
        name = ops.name(op) if isinstance(op, ops.Operation) else "a copy"
        raise no_derivative(f"{name} of complex numbers")
    match op:
        case Operator():
            return [times_slope(op, k, g, step.value) if parent else None for k, parent in enumerate(parents)]
        case ops.Reindex(offset) if parents[0] and is_view_of(step.layout, offset, parents[0].layout):
            return [view_adjoint(g, step.layout, offset, parents[0].layout)]
        case ops.Reduce():
            return folds.of_reduction(op, step, g)
        case ops.Scan():
            return folds.of_scan(op, step, g)
        case ops.Recurrence():
            return of_recurrence(op, step, g)
        case ops.While():
            raise no_derivative("while_loop, whose turns are not kept (recurrence has a gradient)")
        case ops.Require():
            return [g]
        case ops.Concat(axis):
            edges = itertools.accumulate((piece.shape[axis] for piece in step.operands), initial=0)
            return [g[(*[slice(None)] * axis, slice(*ends))] for ends in itertools.pairwise(edges)]
        case ops.Gather((0,)) if step.operands[0].ndim == 1 and _is_crowded(step):
            return [wrap(binned("sum", g._node, _positions(step)[0], step.operands[0].size))]
        case ops.Gather(axes):
            return [wrap(scattered(zeros(step.operands[0])._node, g._node, axes, _positions(step), True))]
        case ops.Scatter():
            return _of_scatter(op, step, g)
        case ops.Compact():
            return [placing.of_compaction(step, g)]
        case ops.Histogram():
            return [placing.of_histogram(op, step, g)]
        case ops.Extern(function) if function.__name__ == "matmul":
            return _of_matmul(step.value(0), step.value(1), g)
        case ops.Extern(function) if function.__name__ == "outer":
            return [g @ step.value(1), step.value(0) @ g]
        case Overwrite():
            return _of_overwrite(op, step, g)
        case Transfer():
            return [g.to_device(source.layout.device or "cpu") for source in parents if source]
    raise no_derivative(ops.name(op) if isinstance(op, ops.Operation) else type(op).__name__)


def _positions(step: Step) -> list[Node]:
    return [step.value(place)._node for place in step.saved]


def _is_crowded(gather: Step) -> bool:
    """Whether many positions, one for each element of the result, read a short vector."""
    source, positions = gather.operands
    return positions.shape == gather.layout.shape and is_worth_binning(positions.size, source.size)


def _of_scatter(op: ops.Scatter, step: Step, g: Tensor) -> Gradients:
    positions, values = _positions(step), dense(step.operands[1].shape, native(g.dtype), g.device)
    taken = wrap(gathered(g._node, op.axes, positions, values))
    if op.adds:
        return [g, taken]
    # Of the values that go to one place, only the last stays.
    turns = wrap(iota(values.shape, values.device))
    nobody = constant(-1, dense(g.shape, I64, g.device))
    last = wrap(scattered(nobody, turns._node, op.axes, positions, False))
    stays = wrap(gathered(last._node, op.axes, positions, turns._node.layout)) == turns
    return [where(last < 0, g, 0), where(stays, taken, 0)]


def _of_matmul(left: Tensor, right: Tensor, g: Tensor) -> Gradients:
    rows, columns = (left[None] if left.ndim == 1 else left), (right[:, None] if right.ndim == 1 else right)
    g = g[..., None] if right.ndim == 1 else g
    g = g[..., None, :] if left.ndim == 1 else g
    of_left = g @ shapes.matrix_transpose(columns)
    if columns.ndim == 2 < rows.ndim:  # one product, and not one for each matrix of the batch
        rows, g = rows.reshape(-1, rows.shape[-1]), g.reshape(-1, g.shape[-1])
    of_right = shapes.matrix_transpose(rows) @ g
    return [of_left, of_right[..., 0] if right.ndim == 1 else of_right]


def _of_overwrite(op: Overwrite, step: Step, g: Tensor) -> Gradients:
    if op.view is step.layout:
        return [None, g]
    is_written = view_adjoint(zeros(op.view) == 0, op.view, op.offset, step.layout)
    laid_out = owner(wrap(Node(CAST, (g._node,), step.layout)))
    return [where(is_written, 0, g), view(laid_out, op.view, op.offset)]
