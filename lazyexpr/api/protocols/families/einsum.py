"""`einsum`: one fold where that repeats no work, and otherwise a chain of matrix products."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyexpr.api.core.arguments import as_order, axes_of_order
from lazyexpr.api.core.assignment import deliver
from lazyexpr.api.core.handle import CAST, result, view, view_node
from lazyexpr.api.core.operands import as_type, converted, tensor_of, viewed_tensor
from lazyexpr.api.core.templates import templated_on_several
from lazyexpr.api.functions import contractions, products, reductions
from lazyexpr.api.functions.creation import constant, placed
from lazyexpr.api.protocols.registry import Work, serves
from lazyexpr.api.protocols.subscripts import LETTERS, Labels, equation_of, parsed
from lazyexpr.dtypes import DType, native, supported
from lazyexpr.expression import views
from lazyexpr.expression.layout import Shape, common_device, dense, iteration_order
from lazyexpr.expression.node import Node
from lazyexpr.expression.operations import Reindex

_MOST_OPERANDS_SEARCHED = 5  # for the very best order, which takes factorial time


class Factor(NamedTuple):
    node: Node
    labels: Labels


def _extents(factors: Sequence[Factor]) -> dict[int, int]:
    """An axis of one element broadcasts against another operand's, but not along a diagonal."""
    extents: dict[int, int] = {}
    for number, (node, labels) in enumerate(factors):
        own: dict[int, int] = {}
        for label, extent in zip(labels, node.layout.shape, strict=True):
            known = extents.get(label, 1)
            if own.setdefault(label, extent) != extent or (1 not in (known, extent) and known != extent):
                raise ValueError(
                    f"einsum's operand {number}, of shape {node.layout.shape}, does not fit the others"
                )
            extents[label] = known if extent == 1 else extent
    return extents


def _folded(factors: Sequence[Factor], kept: Labels, dtype: DType) -> Factor:
    summed = [label for label in _extents(factors) if label not in kept]
    nodes = [contractions.aligned(*factor, [*kept, *summed]) for factor in factors]
    return Factor(
        contractions.sum_of_products(nodes, tuple(range(len(kept), len(kept) + len(summed))), dtype), kept
    )


def _reshaped(node: Node, shape: Shape) -> Node:
    if (layout := views.reshaped(node.layout, shape)) is None:
        return _reshaped(converted(node, native(node.layout.dtype), "C"), shape)
    return node if layout is node.layout else view_node(node, layout)


def _multiplied(left: Factor, right: Factor, wanted: set[int], dtype: DType) -> Factor:
    """As a stack of matrix products. What only one of the two has, and nobody wants, is summed first."""
    left, right = (
        _folded(
            [one], tuple(label for label in one.labels if label in wanted or label in other.labels), dtype
        )
        for one, other in ((left, right), (right, left))
    )
    extents = _extents([left, right])
    stack = [label for label in left.labels if label in right.labels and label in wanted]
    summed = [label for label in left.labels if label not in wanted]
    rows, columns = ([label for label in x.labels if label not in (*stack, *summed)] for x in (left, right))

    def matrices(factor: Factor, *groups: list[int]) -> Node:
        node = contractions.aligned(*factor, [*stack, *groups[0], *groups[1]])
        sides = (math.prod(extents[label] for label in group) for group in groups)
        return _reshaped(node, (*node.layout.shape[: len(stack)], *sides))

    product = products.matmul_node(matrices(left, rows, summed), matrices(right, summed, columns))
    labels = (*stack, *rows, *columns)
    return Factor(_reshaped(product, tuple(extents[label] for label in labels)), labels)


def _repeats_no_work(factors: Sequence[Factor], kept: Labels) -> bool:
    """Whether one loop over all the axes is no longer than the largest operand or the result."""
    extents = _extents(factors)
    sizes = [math.prod(extents[label] for label in labels) for labels in (kept, *(x.labels for x in factors))]
    return math.prod(extents.values()) <= max(sizes)


@functools.lru_cache(maxsize=256)
def _order(output: Labels, *operands: tuple[Shape, Labels]) -> list[tuple[int, ...]]:
    """The places of the factors to take at each step, whose product then joins the end of the list."""
    numbers = {label: n for n, label in enumerate({label for _, labels in operands for label in labels})}
    arguments: list[Any] = []
    for shape, labels in operands:
        arguments += np.broadcast_to(0, shape), [numbers[label] for label in labels]
    search = "optimal" if len(operands) <= _MOST_OPERANDS_SEARCHED else "greedy"
    return np.einsum_path(*arguments, [numbers[label] for label in output], optimize=(search, 1 << 62))[0][1:]


def _contracted(factors: list[Factor], output: Labels, dtype: DType) -> Factor:
    if _repeats_no_work(factors, output):
        return _folded(factors, output, dtype)
    steps = (
        _order(output, *((x.node.layout.shape, x.labels) for x in factors)) if len(factors) > 2 else [(0, 1)]
    )
    for places in steps:
        taken = [factors.pop(place) for place in sorted(places, reverse=True)][::-1]
        wanted = {*output, *(label for factor in factors for label in factor.labels)}
        kept = tuple(label for label in _extents(taken) if label in wanted)
        if len(taken) != 2 or _repeats_no_work(taken, kept):
            factors.append(_folded(taken, kept, dtype))
        else:
            factors.append(_multiplied(taken[0], taken[1], wanted, dtype))
    return factors[0]


def _simplified(factor: Factor, dtype: DType, device: str) -> Factor:
    """With its diagonals taken, and without the axes that it broadcasts along."""
    extents = dict(zip(factor.labels, factor.node.layout.shape, strict=True))
    labels = tuple(label for label, extent in extents.items() if extent != 1)
    node = as_type(as_type(placed(factor.node, device), dtype), reductions.working_dtype(dtype))
    return Factor(contractions.aligned(node, factor.labels, labels), labels)


def _axis_order(factors: Sequence[Factor], output: Labels, order: str) -> Shape:
    if order == "K":
        labels = [*output, *sorted(label for label in _extents(factors) if label not in output)]
        layouts = [contractions.aligned_layout(x.node.layout, x.labels, labels) for x in factors]
        return tuple(axis for axis in iteration_order(layouts, len(labels)) if axis < len(output))
    if order == "A":
        order = "F" if all(x.node.layout.f_contiguous for x in factors) else "C"
    return axes_of_order(order, len(output))


@templated_on_several
def _summed(nodes: Sequence[Node], equation: str, dtype: DType, order: str) -> Node:
    inputs, output = parsed(equation, tuple(x.layout.ndim for x in nodes))
    factors = list(map(Factor, nodes, inputs))
    extents, device = _extents(factors), common_device(x.layout for x in nodes)
    shape = tuple(extents[label] for label in output)
    layout = dense(shape, dtype, device, _axis_order(factors, output, order))
    if not all(extents.values()):
        return constant(0, layout)
    kept = tuple(label for label in output if extents[label] != 1)
    product = _contracted([_simplified(x, dtype, device) for x in factors], kept, dtype)
    node = contractions.aligned(*product, output)
    is_new = not isinstance(node.op, Reindex) and node not in nodes
    return node if is_new and node.layout is layout else Node(CAST, (node,), layout)


@functools.lru_cache(maxsize=256)
def _common_dtype(
    given: tuple[DType, ...], held: tuple[DType, ...], wanted: DType | None, casting: Any
) -> DType:
    """`held` has the dtype of `out`, if there is one."""
    dtype = native(supported(np.result_type(*given, *held) if wanted is None else wanted))
    for source, target in (*((each, dtype) for each in given + held), *((dtype, each) for each in held)):
        if not np.can_cast(source, target, casting):
            raise TypeError(f"einsum cannot cast from {source} to {target} by the rule {casting!r}")
    return dtype


@serves(is_slow=True)
def einsum(
    *arguments: Any,
    out: Any = None,
    dtype: Any = None,
    order: str | None = "K",
    casting: Any = "safe",
    optimize: Any = False,
) -> Any:
    """Whatever `optimize` says, the order is a good one."""
    equation, operands = equation_of(arguments)
    tensors = list(map(tensor_of if len(operands) > 1 else viewed_tensor, operands))
    inputs, output = parsed(equation, tuple(x.ndim for x in tensors))
    order = as_order(order, "K")
    if len(tensors) == 1 and out is None and set(inputs[0]) == set(output):  # NumPy heeds no option then
        (x,) = tensors
        _extents([Factor(x._node, inputs[0])])
        if not output:
            return result(converted(x._node, x.dtype))
        return view(x, contractions.aligned_layout(x._node.layout, inputs[0], output))

    held = () if out is None else (np.result_type(out),)
    dtype = _common_dtype(
        tuple(x.dtype for x in tensors), held, None if dtype is None else np.dtype(dtype), casting
    )
    if dtype.kind == "V":
        return NotImplemented
    # The one cast that warns must do so at each call.
    nodes = [as_type(x._node, dtype) if x.dtype.kind == "c" != dtype.kind else x._node for x in tensors]
    return deliver(_summed(nodes, equation, dtype, order), out, "einsum", broadcasts=False)


@serves(np.linalg.multi_dot, work=Work.REDUCES, is_slow=True)
def multi_dot(arrays: Sequence[Any], *, out: Any = None) -> Any:
    """The ends of the chain may be vectors."""
    tensors = list(map(tensor_of, arrays))
    if len(tensors) == 2:
        return products.dot(tensors[0], tensors[1], out)
    labels = [[place, place + 1] for place in range(len(tensors))]
    if not 2 < len(tensors) < len(LETTERS) or out is not None:
        return NotImplemented
    labels[0], labels[-1] = labels[0][-tensors[0].ndim :], labels[-1][: tensors[-1].ndim]
    if any(x.ndim != len(each) for x, each in zip(tensors, labels, strict=True)):
        return NotImplemented
    if any(left.shape[-1] != right.shape[0] for left, right in itertools.pairwise(tensors)):
        raise ValueError(f"multi_dot: the shapes {[x.shape for x in tensors]} are not aligned")
    return einsum(*itertools.chain(*zip(tensors, labels, strict=True)), order="C")
