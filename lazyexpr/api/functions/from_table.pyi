# Written by `python -m scripts.write_reference` from the operator table: edit that.

from typing import Any

from lazyexpr.api.tensor import Tensor

__all__ = [  # noqa: RUF022
    "add",
    "subtract",
    "multiply",
    "divide",
    "floor_divide",
    "remainder",
    "fmod",
    "fma",
    "negative",
    "positive",
    "square",
    "reciprocal",
    "abs",
    "absolute",
    "fabs",
    "sign",
    "signbit",
    "copysign",
    "nextafter",
    "conj",
    "conjugate",
    "floor",
    "ceil",
    "trunc",
    "rint",
    "equal",
    "not_equal",
    "less",
    "less_equal",
    "greater",
    "greater_equal",
    "isnan",
    "isinf",
    "isfinite",
    "maximum",
    "minimum",
    "fmax",
    "fmin",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "bitwise_invert",
    "invert",
    "bitwise_left_shift",
    "left_shift",
    "bitwise_right_shift",
    "right_shift",
    "logical_and",
    "logical_or",
    "logical_xor",
    "logical_not",
    "sqrt",
    "cbrt",
    "hypot",
    "pow",
    "power",
    "float_power",
    "exp",
    "exp2",
    "expm1",
    "log",
    "log2",
    "log10",
    "log1p",
    "logaddexp",
    "deg2rad",
    "radians",
    "rad2deg",
    "degrees",
    "sin",
    "cos",
    "tan",
    "asin",
    "arcsin",
    "acos",
    "arccos",
    "atan",
    "arctan",
    "atan2",
    "arctan2",
    "sinh",
    "cosh",
    "tanh",
    "asinh",
    "arcsinh",
    "acosh",
    "arccosh",
    "atanh",
    "arctanh",
    "erf",
    "erfc",
    "ndtr",
    "ndtri",
    "sigmoid",
    "expit",
    "logit",
    "gammaln",
    "xlogy",
    "xlog1py",
]

def add(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """x1 + x2."""

def subtract(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """x1 - x2."""

def multiply(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """x1 * x2."""

def divide(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """x1 / x2, in floating point."""

def floor_divide(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """x1 // x2. An integer divided by zero gives 0."""

def remainder(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """x1 % x2, which has the sign of x2."""

def fmod(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """The remainder of x1 / x2 that has the sign of x1."""

def fma(x1: Any, x2: Any, x3: Any, /, out: Any = None) -> Tensor:
    """x1 * x2 + x3, rounded once."""

def negative(x: Any, /, out: Any = None) -> Tensor:
    """-x."""

def positive(x: Any, /, out: Any = None) -> Tensor:
    """+x."""

def square(x: Any, /, out: Any = None) -> Tensor:
    """x * x."""

def reciprocal(x: Any, /, out: Any = None) -> Tensor:
    """1 / x, in the dtype of x."""

def abs(x: Any, /, out: Any = None) -> Tensor:
    """The absolute value, or the modulus of a complex number."""

def absolute(x: Any, /, out: Any = None) -> Tensor:
    """The absolute value, or the modulus of a complex number."""

def fabs(x: Any, /, out: Any = None) -> Tensor:
    """The absolute value, in floating point."""

def sign(x: Any, /, out: Any = None) -> Tensor:
    """-1, 0 or 1, or x / abs(x) for a complex number."""

def signbit(x: Any, /, out: Any = None) -> Tensor:
    """Whether the sign bit is set, as it is in -0.0."""

def copysign(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """The magnitude of x1 with the sign of x2."""

def nextafter(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """The float next to x1 in the direction of x2."""

def conj(x: Any, /, out: Any = None) -> Tensor:
    """The complex conjugate."""

def conjugate(x: Any, /, out: Any = None) -> Tensor:
    """The complex conjugate."""

def floor(x: Any, /, out: Any = None) -> Tensor:
    """The largest whole number that is at most x."""

def ceil(x: Any, /, out: Any = None) -> Tensor:
    """The smallest whole number that is at least x."""

def trunc(x: Any, /, out: Any = None) -> Tensor:
    """x without its fractional part."""

def rint(x: Any, /, out: Any = None) -> Tensor:
    """The nearest whole number, with ties to even, in floating point."""

def equal(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """x1 == x2."""

def not_equal(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """x1 != x2."""

def less(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """x1 < x2."""

def less_equal(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """x1 <= x2."""

def greater(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """x1 > x2."""

def greater_equal(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """x1 >= x2."""

def isnan(x: Any, /, out: Any = None) -> Tensor:
    """Whether x is NaN."""

def isinf(x: Any, /, out: Any = None) -> Tensor:
    """Whether x is infinite."""

def isfinite(x: Any, /, out: Any = None) -> Tensor:
    """Whether x is neither infinite nor NaN."""

def maximum(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """The larger of x1 and x2, or NaN if either is NaN."""

def minimum(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """The smaller of x1 and x2, or NaN if either is NaN."""

def fmax(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """The larger of x1 and x2, ignoring a NaN."""

def fmin(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """The smaller of x1 and x2, ignoring a NaN."""

def bitwise_and(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """x1 & x2."""

def bitwise_or(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """x1 | x2."""

def bitwise_xor(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """x1 ^ x2."""

def bitwise_invert(x: Any, /, out: Any = None) -> Tensor:
    """~x."""

def invert(x: Any, /, out: Any = None) -> Tensor:
    """~x."""

def bitwise_left_shift(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """x1 << x2."""

def left_shift(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """x1 << x2."""

def bitwise_right_shift(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """x1 >> x2."""

def right_shift(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """x1 >> x2."""

def logical_and(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """Whether both x1 and x2 are nonzero."""

def logical_or(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """Whether x1 or x2 is nonzero."""

def logical_xor(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """Whether just one of x1 and x2 is nonzero."""

def logical_not(x: Any, /, out: Any = None) -> Tensor:
    """Whether x is zero."""

def sqrt(x: Any, /, out: Any = None) -> Tensor:
    """The square root."""

def cbrt(x: Any, /, out: Any = None) -> Tensor:
    """The cube root."""

def hypot(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """sqrt(x1**2 + x2**2), without overflow on the way."""

def pow(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """x1 ** x2."""

def power(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """x1 ** x2."""

def float_power(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """x1 ** x2, in double precision."""

def exp(x: Any, /, out: Any = None) -> Tensor:
    """e ** x."""

def exp2(x: Any, /, out: Any = None) -> Tensor:
    """2 ** x."""

def expm1(x: Any, /, out: Any = None) -> Tensor:
    """exp(x) - 1, accurate near zero."""

def log(x: Any, /, out: Any = None) -> Tensor:
    """The natural logarithm."""

def log2(x: Any, /, out: Any = None) -> Tensor:
    """The logarithm to base 2."""

def log10(x: Any, /, out: Any = None) -> Tensor:
    """The logarithm to base 10."""

def log1p(x: Any, /, out: Any = None) -> Tensor:
    """log(1 + x), accurate near zero."""

def logaddexp(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """log(exp(x1) + exp(x2)), without overflow on the way."""

def deg2rad(x: Any, /, out: Any = None) -> Tensor:
    """An angle in degrees, in radians."""

def radians(x: Any, /, out: Any = None) -> Tensor:
    """An angle in degrees, in radians."""

def rad2deg(x: Any, /, out: Any = None) -> Tensor:
    """An angle in radians, in degrees."""

def degrees(x: Any, /, out: Any = None) -> Tensor:
    """An angle in radians, in degrees."""

def sin(x: Any, /, out: Any = None) -> Tensor:
    """The sine of an angle in radians."""

def cos(x: Any, /, out: Any = None) -> Tensor:
    """The cosine of an angle in radians."""

def tan(x: Any, /, out: Any = None) -> Tensor:
    """The tangent of an angle in radians."""

def asin(x: Any, /, out: Any = None) -> Tensor:
    """The inverse sine."""

def arcsin(x: Any, /, out: Any = None) -> Tensor:
    """The inverse sine."""

def acos(x: Any, /, out: Any = None) -> Tensor:
    """The inverse cosine."""

def arccos(x: Any, /, out: Any = None) -> Tensor:
    """The inverse cosine."""

def atan(x: Any, /, out: Any = None) -> Tensor:
    """The inverse tangent."""

def arctan(x: Any, /, out: Any = None) -> Tensor:
    """The inverse tangent."""

def atan2(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """The angle of the point (x2, x1), from -pi to pi."""

def arctan2(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """The angle of the point (x2, x1), from -pi to pi."""

def sinh(x: Any, /, out: Any = None) -> Tensor:
    """The hyperbolic sine."""

def cosh(x: Any, /, out: Any = None) -> Tensor:
    """The hyperbolic cosine."""

def tanh(x: Any, /, out: Any = None) -> Tensor:
    """The hyperbolic tangent."""

def asinh(x: Any, /, out: Any = None) -> Tensor:
    """The inverse hyperbolic sine."""

def arcsinh(x: Any, /, out: Any = None) -> Tensor:
    """The inverse hyperbolic sine."""

def acosh(x: Any, /, out: Any = None) -> Tensor:
    """The inverse hyperbolic cosine."""

def arccosh(x: Any, /, out: Any = None) -> Tensor:
    """The inverse hyperbolic cosine."""

def atanh(x: Any, /, out: Any = None) -> Tensor:
    """The inverse hyperbolic tangent."""

def arctanh(x: Any, /, out: Any = None) -> Tensor:
    """The inverse hyperbolic tangent."""

def erf(x: Any, /, out: Any = None) -> Tensor:
    """The error function."""

def erfc(x: Any, /, out: Any = None) -> Tensor:
    """1 - erf(x), accurate for large x."""

def ndtr(x: Any, /, out: Any = None) -> Tensor:
    """The standard normal distribution function."""

def ndtri(x: Any, /, out: Any = None) -> Tensor:
    """The inverse of `ndtr`."""

def sigmoid(x: Any, /, out: Any = None) -> Tensor:
    """The logistic function, 1 / (1 + exp(-x))."""

def expit(x: Any, /, out: Any = None) -> Tensor:
    """The logistic function, 1 / (1 + exp(-x))."""

def logit(x: Any, /, out: Any = None) -> Tensor:
    """log(x / (1 - x)), the inverse of `sigmoid`."""

def gammaln(x: Any, /, out: Any = None) -> Tensor:
    """The logarithm of the gamma function's absolute value."""

def xlogy(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """x1 * log(x2), and 0 where x1 is 0."""

def xlog1py(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    """x1 * log1p(x2), and 0 where x1 is 0."""
