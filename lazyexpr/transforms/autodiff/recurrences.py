"""The adjoint of a recurrence, which is a recurrence that runs the other way.

What reaches each state is its own gradient, and whatever the next turn passes back. Given that, the
gradients of everything that a turn reads are maps.
"""

from collections.abc import Sequence

from lazyexpr.api.core.handle import CAST, result
from lazyexpr.api.functions.joining import concat
from lazyexpr.api.functions.loops import one_turn, recurred, recurrence
from lazyexpr.api.tensor import Tensor
from lazyexpr.compiler.ir.scalars import Routine
from lazyexpr.dtypes import kind_of
from lazyexpr.expression.layout import dense
from lazyexpr.expression.node import Node
from lazyexpr.expression.operations import Recurrence
from lazyexpr.transforms.autodiff.code import pulled_back
from lazyexpr.transforms.autodiff.folds import Gradients
from lazyexpr.transforms.autodiff.steps import Step


def of_recurrence(op: Recurrence, step: Step, g: Tensor) -> Gradients:
    routine, count = op.routine, len(op.routine.results)
    inputs = [step.value(place) for place in range(len(step.parents))]
    varying = _varying(routine, {place for place, parent in enumerate(step.parents) if parent})
    if op.component not in varying:
        return []
    parameters = [*_earlier_states(op, inputs), *inputs[count:]]

    def back(parameters: Sequence[Tensor], reaching: dict[int, Tensor]) -> dict[int, Tensor]:
        nodes = one_turn(routine, [x._node for x in parameters])
        values = [*parameters, *map(result, nodes[len(parameters) :])]
        seeds = [(routine.results[k], each) for k, each in reaching.items() if routine.results[k] in varying]
        return pulled_back("a recurrence", routine.steps, values, seeds, varying)

    # The others are left out, as a zero times an infinite slope would be NaN.
    feeding = [op.component]
    while fed := sorted(
        set(range(count)).intersection(back(parameters, dict.fromkeys(feeding, g))) - {*feeding}
    ):
        feeding += fed

    def turn(state: tuple[Tensor, ...], xs: tuple[Tensor, ...]) -> tuple[Tensor | float, ...]:
        reaching = dict(zip(feeding, state[len(feeding) :], strict=True))
        reaching[op.component] = reaching[op.component] + xs[0]
        found = back(xs[1:], reaching)
        return *reaching.values(), *(found.get(k, 0.0) for k in feeding)

    zeros = tuple(routine.dtypes[k].type(0) for k in feeding) * 2
    adjoints = recurrence(turn, zeros, (g, *parameters), op.axis, reverse=not op.reverse)
    found = back(parameters, dict(zip(feeding, adjoints, strict=False)))
    passed_back = dict(zip(feeding, adjoints[len(feeding) :], strict=True))
    first = _along(op.axis, slice(-1, None) if op.reverse else slice(1))
    return [
        *(passed_back[k][first] if k in feeding else None for k in range(count)),
        *(found.get(name) for name in range(count, len(inputs))),
    ]


def _varying(routine: Routine, parameters: set[int]) -> set[int]:
    """The names of the values that depend on these parameters, in any turn."""
    found, known = set(parameters), 0
    while len(found) > known:
        known = len(found)
        for step in routine.steps:
            is_smooth = kind_of(step.dtype) in "fc" and step.name not in routine.stops_gradient
            if is_smooth and not found.isdisjoint(step.operands):
                found.add(step.name)
        found.update(k for k, name in enumerate(routine.results) if name in found)
    return found


def _earlier_states(op: Recurrence, inputs: Sequence[Tensor]) -> list[Tensor]:
    """The state that each turn starts from."""
    states = map(result, recurred(op.routine, [x._node for x in inputs], op.axis, op.reverse))
    rest = _along(op.axis, slice(1, None) if op.reverse else slice(-1))
    earlier = []
    for initial, state in zip(inputs, states, strict=False):
        layout = state[_along(op.axis, slice(1))]._node.layout
        first = result(Node(CAST, (initial._node,), dense(layout.shape, layout.dtype, layout.device)))
        earlier.append(concat([first, state[rest]][:: -1 if op.reverse else 1], axis=op.axis))
    return earlier


def _along(axis: int, part: slice) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, part)
