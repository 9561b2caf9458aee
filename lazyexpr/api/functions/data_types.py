"""Questions about dtypes, which NumPy answers. A tensor stands for its dtype and is not computed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from lazyexpr.api.core.handle import Handle
from lazyexpr.api.core.operands import tensor_of
from lazyexpr.dtypes import DType, float_info


def _dtype_of(x: Any) -> Any:
    if isinstance(x, Handle):
        return tensor_of(x).dtype
    return x.dtype if isinstance(x, np.ndarray) else x


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype that tensors, dtypes and Python numbers promote to."""
    return np.result_type(*map(_dtype_of, arrays_and_dtypes))


def can_cast(from_: Any, to: Any, /, casting: Any = "safe") -> bool:
    """Whether NumPy's rule `casting` allows the conversion."""
    return np.can_cast(_dtype_of(from_), to, casting)


def isdtype(dtype: Any, kind: Any) -> bool:
    """Whether `dtype` is of a kind such as "integral" or "real floating", or of any in a tuple."""
    return np.isdtype(dtype, kind)


def iinfo(type: Any, /) -> np.iinfo[Any]:
    """The limits of an integer dtype."""
    return np.iinfo(_dtype_of(type))


@dataclass(frozen=True)
class FloatLimits:
    """As Python floats, which unlike NumPy's scalars do not widen the tensors that they meet."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


def finfo(type: Any, /) -> FloatLimits:
    """The limits of a floating-point dtype, or of a complex dtype's parts."""
    limits = float_info(np.dtype(_dtype_of(type)))
    eps, most, least, tiny = map(float, (limits.eps, limits.max, limits.min, limits.smallest_normal))
    return FloatLimits(limits.bits, eps, most, least, tiny, limits.dtype)
