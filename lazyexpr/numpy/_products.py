"""Which matrix products the engine is given. The others reach NumPy's BLAS with no expression built."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyexpr.api.functions import contractions
from lazyexpr.numpy._array import Array


def _is_short_list(x: Any) -> bool:
    """Of numbers, as in `image @ [0.3, 0.6, 0.1]`."""
    return (
        type(x) in (list, tuple) and len(x) <= contractions.THIN and all(type(n) in (int, float) for n in x)
    )


def is_for_blas(name: str, operands: Sequence[Any]) -> bool:
    if name not in ("dot", "matmul"):
        return False
    operands = [np.array(x) if _is_short_list(x) else x for x in operands]
    if len(operands) != 2 or not all(type(x) is Array or type(x) is np.ndarray for x in operands):
        return True
    left, right = operands
    first, second = left.shape, right.shape
    if not first or not second or first[-1] != second[-2:][0] or (name == "dot" and len(second) > 2):
        return True
    pending = tuple(
        type(x) is Array and contractions.is_awaiting_a_kernel(x._picked_out()._node) for x in operands
    )
    try:
        return not contractions.is_better_fused(
            first, second, np.promote_types(left.dtype, right.dtype), pending
        )
    except (TypeError, ValueError):  # NumPy will say what is wrong
        return True
