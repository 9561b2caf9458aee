"""The notation of the operator table.

Lowerings and costs are keyed by the kinds of dtype that they serve: b for bool, i and u for
integers, f for floats and c for complex. The keys h and V are for the rare float16 and bfloat16
lowerings that are not the float32 one.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from lazyexpr.compiler.operators import promotion
from lazyexpr.compiler.operators.operator import Lowering, Operator, TypeRule
from lazyexpr.compiler.operators.slopes import Slope
from lazyexpr.dtypes import F16, DType

T = TypeVar("T")


def _by_kind(choices: Mapping[str, T]) -> Callable[[DType], T]:
    flat = {kind: choice for kinds, choice in choices.items() for kind in kinds}
    if "f" in flat:
        flat = {"h": flat["f"], "V": flat["f"], **flat}
    return lambda dtype: flat["h" if dtype == F16 else dtype.kind]


def declare(
    names: str,
    reference: Callable[..., Any],
    summary: str,
    lowerings: Mapping[str, Lowering],
    *,
    cost: int | Mapping[str, int] = 1,
    arity: int | None = None,
    types: TypeRule | None = None,
    public: bool = True,
    rounds: bool = True,
    slopes: tuple[Slope, ...] | None = None,
) -> Operator:
    """An operator, by its name and then its aliases. A ufunc brings its own arity and type rule."""
    name, *aliases = names.split()
    if isinstance(reference, np.ufunc):
        arity, types = reference.nin, promotion.like(reference)
    if arity is None or types is None:
        raise TypeError(f"{name} is not a ufunc, so it must state its arity and its type rule")
    costs = {"biufc": cost} if isinstance(cost, int) else {"biufc": 1, **cost}
    return Operator(
        name=name,
        arity=arity,
        types=types,
        lower=_by_kind(lowerings),
        reference=reference,
        cost=_by_kind(costs),
        summary=summary,
        aliases=tuple(aliases),
        public=public,
        rounds=rounds,
        slopes=slopes,
    )
