"""Applying the slopes that the operator table declares."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace

from lazyexpr.api.functions.elementwise import FUNCTIONS, where
from lazyexpr.api.tensor import Tensor
from lazyexpr.compiler.operators import Operator, slopes
from lazyexpr.expression.observers import no_derivative
from lazyexpr.transforms.autodiff.steps import RESULT

_FUNCTIONS = SimpleNamespace(**FUNCTIONS, where=where)
_PLACES = {**slopes.OPERAND_PLACES, "y": RESULT}


def needed_by_slopes(operator: Operator, places: Sequence[int]) -> set[int]:
    """The values that the slopes with respect to the operands at `places` ask for."""
    chosen = [slope for place, slope in enumerate(operator.slopes or ()) if slope and place in places]
    return {_PLACES[name] for slope in chosen for name in slopes.parameters(slope) if name in _PLACES}


def times_slope(operator: Operator, place: int, g: Tensor, value: Callable[[int], Tensor]) -> Tensor | None:
    """`g` times the partial derivative with respect to one operand, or None if that is zero."""
    if operator.slopes is None:
        raise no_derivative(operator.name)
    if (slope := operator.slopes[place]) is None:
        return None
    given = {"m": _FUNCTIONS, "g": g}
    product: Tensor = slope(
        *(given[name] if name in given else value(_PLACES[name]) for name in slopes.parameters(slope))
    )
    return product
