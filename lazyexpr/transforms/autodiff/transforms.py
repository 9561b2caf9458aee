"""`grad` and its relatives. Arguments and results are tensors, or tuples, lists and dicts of them."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazyexpr.api.core import callbacks
from lazyexpr.api.core.handle import CAST, is_within_reach, result
from lazyexpr.api.core.kinds import Converter, converter_for
from lazyexpr.api.core.operands import converted, node_of, tensor_of
from lazyexpr.api.core.trees import is_branch, leaves, map_leaves
from lazyexpr.api.functions.creation import constant
from lazyexpr.api.tensor import Tensor
from lazyexpr.dtypes import kind_of, native
from lazyexpr.engine.evaluation import evaluate
from lazyexpr.expression import observers
from lazyexpr.expression.layout import copy_order, dense
from lazyexpr.expression.node import Node
from lazyexpr.transforms.autodiff.adjoints import backpropagate
from lazyexpr.transforms.autodiff.steps import Argument, Step
from lazyexpr.transforms.autodiff.tape import Tape
from lazyexpr.transforms.autodiff.views import zeros


def _counterparts(form: Any, cotangent: Any) -> list[Any]:
    """What stands in the cotangent where the result has a leaf. It may be a list of numbers."""
    if not is_branch(form):
        return [cotangent]
    keys = form.keys() if isinstance(form, dict) else range(len(form))
    if isinstance(form, dict):
        is_alike = isinstance(cotangent, dict) and cotangent.keys() == keys
    else:
        is_alike = isinstance(cotangent, tuple | list) and len(cotangent) == len(form)
    if not is_alike:
        raise ValueError("the cotangent does not have the structure of the function's result")
    return [leaf for key in keys for leaf in _counterparts(form[key], cotangent[key])]


def _require_real(tensor: Tensor, role: str) -> None:
    if kind_of(tensor.dtype) != "f":
        raise TypeError(f"a differentiated {role} must be real floating point, not {tensor.dtype}")


def vjp(function: Callable[..., Any], /, *arguments: Any) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """`function(*arguments)`, and a function from a cotangent of that to the arguments' gradients.

    The second can be called any number of times, and uses the values as they were during this call.
    """
    value, pullback = _vjp(function, arguments)
    convert = converter_for(leaves(arguments))
    return _delivered(value, convert), lambda cotangent: _delivered(pullback(cotangent), convert)


def _delivered(tree: Any, convert: Converter) -> Any:
    """The results as the kind of array that the arguments were, unless an outer transform needs them."""
    nodes = [tensor._node for tensor in leaves(tree)]
    if convert is None or observers.is_inside.get() or not all(map(is_within_reach, nodes)):
        return tree
    evaluate(nodes)  # together, so that a value and its gradient share their work
    return map_leaves(convert, tree)


def _vjp(function: Callable[..., Any], arguments: Sequence[Any]) -> tuple[Any, Callable[[Any], Any]]:
    tape = Tape()
    device = next((leaf.device for leaf in leaves(arguments) if isinstance(leaf, Tensor)), "cpu")
    inputs: list[Tensor] = []

    def introduce(argument: Any) -> Step:
        """A lazy copy is a new identity, even if the same tensor is passed twice or captured as well."""
        node = node_of(argument)
        like = node.layout
        layout = dense(like.shape, native(like.dtype), like.device or device, copy_order(like))
        step, copy = Step(Argument(), layout), Node(CAST, (node,), layout)
        tape.define(copy, step)
        inputs.append(result(copy))
        _require_real(inputs[-1], "argument")
        return step

    def conclude(output: Any) -> tuple[Step | None, Tensor]:
        if not isinstance(output, Tensor):
            raise TypeError(f"a differentiated function must return tensors, not {type(output).__name__}")
        _require_real(output, "result")
        return tape.step_of(output._node), output

    with tape.recording():
        sources = map_leaves(introduce, arguments)
        fresh = iter(inputs)
        value = function(*map_leaves(lambda _: next(fresh), sources))
        value = map_leaves(lambda x: tensor_of(x) if isinstance(x, Tensor) else x, value)
        ends = [conclude(output) for output in leaves(value)]
    form = map_leaves(lambda _: None, value)
    outputs = [(step, output.shape, output.device) for step, output in ends]

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        seeds = []
        for (step, shape, device), leaf in zip(outputs, _counterparts(form, cotangent), strict=True):
            if (found := np.shape(leaf)) != shape:
                raise ValueError(f"a cotangent of shape {found} does not match a result of shape {shape}")
            if step:
                g = tensor_of(leaf)
                is_known = not g._node.layout.device
                seeds.append((step, result(constant(g, step.layout)) if is_known else g.to_device(device)))
        gradients = backpropagate(seeds)

        def gradient(source: Step) -> Tensor:
            g = gradients[source] if source in gradients else zeros(source.layout)
            return result(Node(CAST, (g._node,), source.layout))

        return tuple(map_leaves(gradient, sources))

    return value, pullback


def value_and_grad(
    function: Callable[..., Any], /, argnums: int | Sequence[int] = 0
) -> Callable[..., tuple[Any, Any]]:
    """A function that returns the scalar result of `function`, and what `grad` would."""
    return _differentiated(function, argnums, gives_value=True)


def grad(function: Callable[..., Any], /, argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """A function that returns the gradient of `function`'s scalar result: in ndarrays, if it is given those.

    It is taken with respect to the positional argument `argnums`; a sequence of them gives a tuple.
    """
    return _differentiated(function, argnums, gives_value=False)


def _differentiated(
    function: Callable[..., Any], argnums: int | Sequence[int], gives_value: bool
) -> Callable[..., Any]:
    chosen = [operator.index(each) for each in (argnums if isinstance(argnums, Sequence) else [argnums])]

    @functools.wraps(function, updated=())
    def differentiated(*arguments: Any, **options: Any) -> Any:
        count = len(arguments)
        places = [place % count for place in chosen if -count <= place < count]
        if len(set(places)) != len(chosen):
            raise ValueError(f"argnums={argnums} must name distinct ones of the {count} positional arguments")

        def of_chosen(*values: Any) -> Any:
            replaced = dict(zip(places, values, strict=True))
            return function(*(replaced.get(k, each) for k, each in enumerate(arguments)), **options)

        inputs = tuple(arguments[place] for place in places)
        value, pullback = _vjp(of_chosen, inputs)
        if not isinstance(value, Tensor) or value.shape:
            found = f"shape {value.shape}" if isinstance(value, Tensor) else f"a {type(value).__name__}"
            raise TypeError(f"a gradient needs a scalar result, not {found}: sum it, or use vjp()")
        gradients = pullback(1) if isinstance(argnums, Sequence) else pullback(1)[0]
        return _delivered((value, gradients) if gives_value else gradients, converter_for(leaves(inputs)))

    return differentiated


def stop_gradient(x: Any, /) -> Tensor:
    """A lazy copy of `x` that counts as a constant in every gradient that is being taken."""
    node = node_of(x)
    copy = converted(node, native(node.layout.dtype))
    callbacks.stop_gradient(copy)
    return result(copy)
