"""The associative operators behind the built-in reductions and scans."""

import functools
import math
from typing import Any

import numpy as np

from lazyexpr.compiler.ir.scalars import Apply, Constant, Hazard, Monoid
from lazyexpr.compiler.operators import OPERATORS
from lazyexpr.dtypes import BOOL, DType, kind_of

OPERATOR_NAMES = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}
_HAZARDS = {"sum": Hazard.OVERFLOW, "prod": Hazard.RANGE}


def identity_of(name: str, dtype: DType) -> Any:
    return np.array(_identity(name, dtype), dtype)[()]


def _identity(name: str, dtype: DType) -> Any:
    if name in ("sum", "prod"):
        return name == "prod"
    if dtype.kind == "b":
        return name == "min"
    if dtype.kind in "iu":
        return np.iinfo(dtype).min if name == "max" else np.iinfo(dtype).max
    extreme = -math.inf if name == "max" else math.inf
    return complex(extreme, extreme) if dtype.kind == "c" else extreme


@functools.cache
def builtin(name: str, dtype: DType, is_for_scan: bool = False) -> Monoid:
    """`name` is sum, prod, max or min.

    NumPy's folds start from the identity, but its scans start from the first element. That shows in a
    sum of -0.0, and in a complex product, where 1 times infinity has a NaN part.
    """
    identity = np.array(identity_of(name, dtype))
    is_float = kind_of(dtype) in "fc"
    if is_for_scan and is_float and name == "sum":
        identity = -identity
    steps: list[Apply | Constant] = [Apply(2, dtype, OPERATORS[OPERATOR_NAMES[name]], (0, 1))]
    if is_for_scan and dtype.kind == "c" and name == "prod":
        steps += [
            Constant(3, dtype, identity.tobytes()),
            Apply(4, BOOL, OPERATORS["equal"], (0, 3)),
            Apply(5, dtype, OPERATORS["where"], (4, 1, 2)),
        ]
    return Monoid(
        name,
        dtypes=(dtype,),
        identity=(identity.tobytes(),),
        combine=tuple(steps),
        results=(steps[-1].name,),
        commutes=True,
        is_float_sum=is_float and name == "sum",
        hazard=_HAZARDS.get(name, Hazard.NONE) if is_float else Hazard.NONE,
    )


@functools.cache
def best_with_position(name: str, dtype: DType, position_dtype: DType) -> Monoid:
    """The max or min with its position. A NaN beats any number, and the earlier of two equals wins."""
    steps: list[Apply] = []

    def emit(operator: str, *operands: int, dtype: DType = BOOL) -> int:
        steps.append(Apply(4 + len(steps), dtype, OPERATORS[operator], operands))
        return steps[-1].name

    left, left_position, right, right_position = range(4)
    wins, ties = emit("greater" if name == "max" else "less", right, left), emit("equal", right, left)
    if kind_of(dtype) in "fc":
        left_nan, right_nan = emit("isnan", left), emit("isnan", right)
        wins = emit("logical_and", emit("logical_or", wins, right_nan), emit("logical_not", left_nan))
        both_nan = emit("logical_and", left_nan, right_nan)
        ties = emit("logical_or", ties, both_nan)
    takes_right = emit(
        "logical_or", wins, emit("logical_and", ties, emit("less", right_position, left_position))
    )
    results = (
        emit("where", takes_right, right, left, dtype=dtype),
        emit("where", takes_right, right_position, left_position, dtype=position_dtype),
    )
    identity = (*builtin(name, dtype).identity, *builtin("min", position_dtype).identity)
    dtypes = dtype, position_dtype
    return Monoid(f"arg{name}", dtypes, identity, tuple(steps), results, commutes=True, ranking=name)
