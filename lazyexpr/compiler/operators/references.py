"""The operators that NumPy lacks, on ndarrays. They are slow and plainly right."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lazyexpr.compiler.maths import philox
from lazyexpr.dtypes import F64, U64, DType, float_info


def _map(function: Callable[..., float], dtype: DType, *operands: ArrayLike) -> NDArray[Any]:
    """A function of Python floats on each element. The cast refuses complex numbers."""
    reals = [np.asarray(x).astype(F64, casting="same_kind") for x in operands]
    return np.asarray(np.vectorize(function, otypes=[F64])(*reals), dtype)


def _like_exp(function: Callable[[float], float], x: ArrayLike) -> NDArray[Any]:
    return _map(function, np.exp.resolve_dtypes((np.asarray(x).dtype, None))[-1], x)


def _weighted(logarithm: np.ufunc) -> Callable[[Any, Any], NDArray[Any]]:
    def function(x: Any, y: Any) -> NDArray[Any]:
        dtype = np.hypot(x, y).dtype
        x, y = (np.asarray(operand, dtype).astype(F64) for operand in (x, y))
        return np.where((x == 0) & ~np.isnan(y), 0, x * logarithm(y)).astype(dtype)

    return function


xlogy, xlog1py = _weighted(np.log), _weighted(np.log1p)


def erf(x: ArrayLike) -> NDArray[Any]:
    return _like_exp(math.erf, x)


def erfc(x: ArrayLike) -> NDArray[Any]:
    return _like_exp(math.erfc, x)


def ndtr(x: ArrayLike) -> NDArray[Any]:
    def function(t: float) -> float:
        if not abs(t) < 40:
            return math.erfc(-t) / 2
        z = -t * math.sqrt(0.5)
        lost = (
            float(Fraction(t) ** 2 / 2 - Fraction(z) ** 2) if z > 1 else 0
        )  # by rounding z, from its square
        return math.erfc(z) * (1 - lost) / 2

    return _like_exp(function, x)


def ndtri(x: ArrayLike) -> NDArray[Any]:
    from statistics import NormalDist  # which is slow to import

    ends = {0.0: -math.inf, 1.0: math.inf}
    return _like_exp(lambda p: NormalDist().inv_cdf(p) if 0 < p < 1 else ends.get(p, math.nan), x)


def logit(x: ArrayLike) -> NDArray[Any]:
    return _like_exp(lambda p: 2 * np.arctanh(2 * p - 1) if p > 0.25 else np.log(p / (1 - p)), x)


def gammaln(x: ArrayLike) -> NDArray[Any]:
    def function(t: float) -> float:
        try:
            return math.lgamma(t) if math.isfinite(t) else t
        except (ValueError, OverflowError):
            return math.inf

    return _like_exp(function, x)


def sigmoid(x: ArrayLike) -> NDArray[Any]:
    return _like_exp(lambda t: math.exp(min(t, 0)) / (1 + math.exp(-abs(t))), x)


def _round(exact: Fraction, dtype: DType) -> float:
    """The nearest value of `dtype`. Going by way of float64 would round twice."""
    info, size = float_info(dtype), abs(exact)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()  # the denominator is 2**k
    spacing = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    rounded = round(size / spacing) * spacing
    nearest = math.inf if rounded > float(info.max) else float(rounded)
    return -nearest if exact < 0 else nearest


def fma(x1: Any, x2: Any, x3: Any) -> NDArray[Any]:
    dtype = np.result_type(x1, x2, x3)
    operands = [np.asarray(x, dtype) for x in (x1, x2, x3)]
    if dtype.kind in "biu":
        return np.asarray(operands[0] * operands[1] + operands[2])

    def fused(a: float, b: float, c: float) -> float:
        if math.isfinite(a) and math.isfinite(b):
            if not math.isfinite(c):
                return c
            if exact := Fraction(a) * Fraction(b) + Fraction(c):
                return _round(exact, dtype)
        return a * b + c  # a zero, an infinity or NaN, which no rounding went into

    return _map(fused, dtype, *operands)


def _block(position: int, draw: int, key: int) -> int:
    """A Philox block as one number, with its first half in the upper 64 bits."""
    (b, a), (d, c), (second_key, first_key) = (divmod(pair, 1 << 32) for pair in (position, draw, key))
    for number in range(philox.ROUNDS):
        high_a, low_a = divmod(a * philox.MULTIPLIERS[0], 1 << 32)
        high_c, low_c = divmod(c * philox.MULTIPLIERS[1], 1 << 32)
        a = (high_c ^ b ^ (first_key + number * philox.KEY_STEPS[0])) & philox.WORD
        c = (high_a ^ d ^ (second_key + number * philox.KEY_STEPS[1])) & philox.WORD
        b, d = low_c, low_a
    return b << 96 | a << 64 | d << 32 | c


def _of_block(function: Callable[..., Any], dtype: DType) -> Callable[..., NDArray[Any]]:
    def element(position: int, draw: int, key: int, *parameters: int) -> Any:
        return function(_block(position, draw, key), *parameters)

    return lambda *operands: np.asarray(np.frompyfunc(element, len(operands), 1)(*operands), dtype)


def _normal(block: int) -> float:
    radial, angular = (((half >> 13) + 0.5) / 2**51 for half in divmod(block, 1 << 64))
    return math.sqrt(-2 * math.log(radial)) * math.sin(math.pi * (angular - 0.5))


philox_bits = _of_block(lambda block: block >> 64, U64)
philox_below = _of_block(lambda block, count: block * count >> 128, U64)
philox_normal = _of_block(_normal, F64)
