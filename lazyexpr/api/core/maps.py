"""Building a map node: promotion, broadcasting, and the few operands that are special."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lazyexpr.api.core.handle import CAST, Handle, is_for_numpy, is_within_reach, peek, wrap
from lazyexpr.api.core.operands import converted, node_of, number_node, scalar_layout
from lazyexpr.callers import users_line
from lazyexpr.compiler.ir.scalars import Failure
from lazyexpr.compiler.operators import OPERATORS, Operator
from lazyexpr.dtypes import F32, F64, DType, is_half, native, supported
from lazyexpr.engine import eager, failures
from lazyexpr.engine.evaluation import evaluate
from lazyexpr.engine.numbers import WEAK, TracedBytes
from lazyexpr.expression.layout import Layout, elementwise_result
from lazyexpr.expression.node import Node, scalar
from lazyexpr.expression.observers import is_followed
from lazyexpr.expression.operations import LOAD, SCALAR, Require

_POWER = OPERATORS["pow"]
_COMPARISONS = {OPERATORS[name] for name in "equal not_equal less less_equal greater greater_equal".split()}  # noqa: SIM905
_PLAIN_FLOATS = (F32, F64)  # with a Python float, every operator keeps to these
_NEGATIVE_POWER = Failure(ValueError, "Integers to negative integer powers are not allowed.")


class _Recipe(NamedTuple):
    """All that follows from an operator and its operands' layouts."""

    dtypes: tuple[DType, ...]  # what each operand is converted to
    casts: tuple[Layout | None, ...]  # the layout of that conversion, for the nodes that need one
    result: Layout
    is_plain: bool  # whether the operands' nodes serve as they are


@functools.lru_cache(maxsize=4096)
def _recipe(operator: Operator, *kinds: Layout | type) -> _Recipe:
    *dtypes, dtype = operator.types(tuple(k if isinstance(k, type) else native(k.dtype) for k in kinds))
    layouts = [kind for kind in kinds if isinstance(kind, Layout)]
    casts = tuple(
        None if isinstance(kind, type) or native(kind.dtype) == wanted else elementwise_result([kind], wanted)
        for kind, wanted in zip(kinds, dtypes, strict=True)
    )
    result = elementwise_result(layouts, supported(dtype))
    is_plain = len(layouts) == len(kinds) and not any(casts) and bool(result.shape) and operator is not _POWER
    return _Recipe(tuple(dtypes), casts, result, is_plain)


def binary(operator: Operator) -> Callable[[Any, Any], Node]:
    """`mapped` for one operator, with short cuts for tensors that need no conversion, and for numbers.

    One of the two operands must be a tensor, and the operator cannot be `pow`.
    """
    latest: tuple[Any, Any] = None, None  # a layout that both operands had, and their result's

    def build(left: Any, right: Any) -> Node:
        nonlocal latest
        if type(left) is type(right):
            first, second = left._node, right._node
            if (known := latest)[0] is first.layout is second.layout:
                return Node(operator, (first, second), known[1])
            recipe = _recipe(operator, first.layout, second.layout)
            if recipe.is_plain:
                if first.layout is second.layout:
                    latest = first.layout, recipe.result
                return Node(operator, (first, second), recipe.result)
        elif type(left) is float or type(right) is float:
            tensor, number, step = (left, right, 1) if type(right) is float else (right, left, -1)
            layout = tensor._node.layout
            if layout.shape and layout.dtype in _PLAIN_FLOATS:
                recipe = _recipe(operator, *(layout, float)[::step])
                return Node(
                    operator, (tensor._node, number_node(number, layout.dtype))[::step], recipe.result
                )
        return mapped(operator, left, right)

    return build


def mapped(operator: Operator, *operands: Any) -> Node:
    """`operator` applied to nodes, tensors, numbers or anything that NumPy can make an array of."""
    inputs: list[Any] = []
    kinds: list[Any] = []
    for operand in operands:
        if isinstance(operand, Handle):
            operand = operand._node
        elif operand.__class__ in WEAK:  # not type(): a traced number poses as its value
            inputs.append(operand)
            kinds.append(operand.__class__)
            continue
        elif type(operand) is not Node:
            operand = node_of(operand)
        inputs.append(operand)
        kinds.append(operand.layout)
    dtypes, casts, layout, is_plain = _recipe(operator, *kinds)
    if is_plain:
        return Node(operator, tuple(inputs), layout)

    for place, operand in enumerate(inputs):
        if type(operand) is not Node:
            try:
                inputs[place] = number_node(operand, dtypes[place])
            except OverflowError:
                if operator not in _COMPARISONS or dtypes[place].kind not in "iu":
                    raise
                # An integer beyond the dtype's range compares as an infinity would.
                inputs[place] = number_node(math.inf if operand > 0 else -math.inf, F64)
                return mapped(operator, *inputs)
        elif cast := casts[place]:
            inputs[place] = _node(CAST, [operand], cast)
    return _power(inputs[0], inputs[1], layout) if operator is _POWER else _node(operator, inputs, layout)


def apply(name: str, *operands: Any) -> Node:
    """`mapped`, with the operator given by its name."""
    return mapped(OPERATORS[name], *operands)


def root_of_size(size: Node, degree: float = 2) -> Node:
    """The root that ends a norm. Its slope at zero would be infinite, and is the subgradient 0."""

    def root(x: Node) -> Node:
        return apply("sqrt", x) if degree == 2 else apply("pow", x, 1 / degree)

    if degree <= 1 or not is_followed(size):
        return root(size)
    is_zero = apply("equal", size, 0)
    return apply("where", is_zero, 0, root(apply("where", is_zero, 1, size)))


def checked(
    value: Node, is_bad: Node, failure: Failure, diagnose: Callable[[Node], str | None] | None = None
) -> Node:
    """`value`, whose evaluation raises the failure if `is_bad` holds anywhere. See `Origin` for the last."""
    node = required(value, is_bad, failure)
    return announced(
        node, diagnose or (lambda condition: failure.message if values_of(condition).any() else None)
    )


def required(value: Node, is_bad: Node, failure: Failure) -> Node:
    """The half of `checked` that a template can repeat."""
    return Node(
        Require(failure), (value, is_bad), elementwise_result([value.layout], native(value.layout.dtype))
    )


def announced(node: Node, diagnose: Callable[[Node], str | None]) -> Node:
    """The other half: a `Require` learns the user's line, and is run at once where errors may not wait."""
    failures.origins[node] = failures.Origin(users_line(), diagnose)
    if check := failures.checker():
        check(node)
    elif is_for_numpy.get():
        evaluate([node])
    return node


def values_of(node: Node) -> NDArray[Any]:
    """The elements of a node, which stays as it is."""
    return peek(wrap(converted(node, native(node.layout.dtype))))


def _node(operator: Operator, inputs: Sequence[Node], layout: Layout) -> Node:
    """A map, or its value at once if all its operands are known."""
    if layout.shape:
        return Node(operator, tuple(inputs), layout)
    if not _are_known(inputs):
        are_numbers = all(node.op is SCALAR for node in inputs)
        return _of_traced(operator, inputs, layout) if are_numbers else Node(operator, tuple(inputs), layout)
    value = eager.computed(operator, inputs, layout)
    if value.dtype != layout.dtype:
        return number_node(value, layout.dtype)
    return scalar(scalar_layout(layout.dtype), value.tobytes())


def _of_traced(operator: Operator, numbers: Sequence[Node], layout: Layout) -> Node:
    """A number of no device, as outside `fuse`. It is worked out again for each call."""
    layouts = [node.layout for node in numbers]

    def compute(*operands: Any) -> Any:
        known = [
            scalar(each, x) if type(x) is bytes else number_node(x, each.dtype)
            for x, each in zip(operands, layouts, strict=True)
        ]
        return np.frombuffer(_node(operator, known, layout).data, layout.dtype)[0]

    operands = tuple(x.data.number if type(x.data) is TracedBytes else x.data for x in numbers)
    formulas = next(x.formulas for x in operands if not isinstance(x, bytes))
    return number_node(formulas.derive(compute, operands), layout.dtype)


def _are_known(numbers: Sequence[Node]) -> bool:
    """One that has been computed counts beside one that is known, as in a loop over elements."""
    others = [node for node in numbers if node.op is not SCALAR or type(node.data) is not bytes]
    if not others or len(others) == len(numbers):
        return not others
    return all(node.op is LOAD and is_within_reach(node) for node in others)


def _power(base: Node, exponent: Node, layout: Layout) -> Node:
    kind = layout.dtype.kind
    if exponent.op is SCALAR:
        value = eager.leaf_array(exponent).item()
        if kind == "i" and value < 0 and layout.size:
            raise _NEGATIVE_POWER.exception(_NEGATIVE_POWER.message)
        # NumPy takes the same short cuts, and they show: sqrt(-inf) is NaN where pow gives infinity.
        name = {2: "square", 0.5: "sqrt", -1: "reciprocal", 1: "positive"}.get(value)
        if name and layout.shape and not (name == "sqrt" and is_half(layout.dtype)):
            return Node(OPERATORS[name], (base,), layout)
    elif kind == "i":
        exponent = checked(exponent, mapped(OPERATORS["less"], exponent, 0), _NEGATIVE_POWER)
    elif layout.dtype in _PLAIN_FLOATS and layout.size > 1 and _is_one_number(exponent.layout):
        # The same short cut, for an exponent that is not known yet. As a factor, it spoils no gradient.
        is_odd_root = apply("logical_and", apply("equal", exponent, 0.5), apply("signbit", base))
        root_sign = apply("where", apply("equal", base, 0), number_node(-1, layout.dtype), math.nan)
        factor = apply("where", is_odd_root, root_sign, 1)
        return Node(OPERATORS["multiply"], (Node(_POWER, (base, exponent), layout), factor), layout)
    return _node(_POWER, [base, exponent], layout)


def _is_one_number(layout: Layout) -> bool:
    return all(extent == 1 or not stride for extent, stride in zip(layout.shape, layout.strides, strict=True))
