"""The float32 and float64 operations that have one right answer, which is NumPy's to the bit."""

import math

from lazyexpr.compiler.maths.primitives import bits_of, copysign, layout, patched
from lazyexpr.compiler.ssa import Value, Variable, fma, select


def signed_zero(sign: Value) -> Value:
    return copysign(sign.like(0), sign)


def signed_one(sign: Value) -> Value:
    return copysign(sign.like(1), sign)


def is_finite(x: Value) -> Value:
    return abs(x) < math.inf


def is_infinite(x: Value) -> Value:
    return abs(x).eq(math.inf)


def unordered(a: Value, b: Value) -> Value:
    return a.is_nan() | b.is_nan()


def floor(x: Value) -> Value:
    return x.intrinsic("floor")


def ceil(x: Value) -> Value:
    return x.intrinsic("ceil")


def trunc(x: Value) -> Value:
    return x.intrinsic("trunc")


def rint(x: Value) -> Value:
    return x.intrinsic("roundeven")


def sign(x: Value) -> Value:
    return select(x.eq(0), 0, select(x.is_nan(), x, signed_one(x)))


# Between zeros of opposite sign, a comparison gives the second, as NumPy's vector loops do on x86.


def _larger(a: Value, b: Value) -> Value:
    return select(a.is_nan(), a, a.max(b), rare=True)


def _smaller(a: Value, b: Value) -> Value:
    return select(a.is_nan(), a, a.min(b), rare=True)


def maximum(a: Value, b: Value) -> Value:
    return a.intrinsic("maximum", b) if a.builder.module.features.nan_extrema else _larger(a, b)


def minimum(a: Value, b: Value) -> Value:
    return a.intrinsic("minimum", b) if a.builder.module.features.nan_extrema else _smaller(a, b)


def fmax(a: Value, b: Value) -> Value:
    return select(b.is_nan(), a, a.max(b))


def fmin(a: Value, b: Value) -> Value:
    return select(b.is_nan(), a, a.min(b))


def clip(x: Value, low: Value, high: Value) -> Value:
    """A zero that equals a bound keeps its own sign, as it does in NumPy between scalar bounds."""
    return _smaller(high, _larger(low, x))


def step_bits(bits: Value, x: Value, toward: Value) -> Value:
    """The encoding next to `bits`, which encodes `x`, in the direction of a different number."""
    outward = (x < toward).eq(x > 0)
    from_zero = (toward < 0).to(bits.dtype) << (bits.bits - 1) | 1
    return select(x.eq(0), from_zero, select(outward, bits + 1, bits - 1))


def nextafter(x: Value, toward: Value) -> Value:
    stepped = step_bits(bits_of(x), x, toward).view(x.dtype)
    return select(x.eq(toward), toward, select(unordered(x, toward), math.nan, stepped))


def _quotient_limit(x: Value) -> float:
    """Below this, a rounded quotient truncates to the true whole quotient or to one more."""
    return 2.0 ** layout(x).fraction_bits


def _exceeds_limit(a: Value, b: Value) -> Value:
    return (a / b >= _quotient_limit(a)) & (a < math.inf) & (b > 0)


def _reduce(a: Value, b: Value) -> Value:
    """a mod b for magnitudes whose quotient is within the limit. No step of it rounds."""
    rest = fma(-trunc(a / b), b, a)
    return select(a < b, a, select(rest < 0, rest + b, rest))


def _long_division(a: Value, b: Value) -> list[Value]:
    """a mod b for any magnitudes, a whole significand of the quotient at a time."""
    builder, radix = a.builder, _quotient_limit(a)
    rest, divisor = Variable(a), Variable(b)
    with builder.loop(lambda: _exceeds_limit(a, divisor.get()).any()):
        current = divisor.get()
        divisor.set(select(_exceeds_limit(a, current), current * radix, current))
    with builder.loop(lambda: (divisor.get() > b).any()):
        current = divisor.get()
        rest.set(_reduce(rest.get(), current))
        divisor.set(select(current > b, current / radix, current))
    return [_reduce(rest.get(), b)]


def fmod(x: Value, y: Value) -> Value:
    """The exact remainder, with the dividend's sign."""
    a, b = abs(x), abs(y)
    (rest,) = patched([_reduce(a, b)], _exceeds_limit(a, b), lambda: x.builder.outline(_long_division, a, b))
    return copysign(rest, x)


def opposes(rest: Value, divisor: Value) -> Value:
    """Whether a truncated division left a remainder on the wrong side of zero for a floored one."""
    return rest.ne(0) & (rest < 0).ne(divisor < 0)


def remainder(x: Value, y: Value) -> Value:
    """The remainder with the divisor's sign."""
    rest = fmod(x, y)
    return copysign(select(opposes(rest, y), rest + y, rest), y)


def floor_divide(x: Value, y: Value) -> Value:
    """The quotient that goes with `remainder`. It is not floor(x / y): 1 // 0.1 is 9."""
    rest, ratio = fmod(x, y), x / y
    nearly_whole = (x - rest) / y
    nearly_whole = select(opposes(rest, y), nearly_whole - 1, nearly_whole)
    below = floor(nearly_whole)
    whole = select(nearly_whole - below > 0.5, below + 1, below)
    return select(y.eq(0), ratio, copysign(whole, ratio))
