"""Powers and roots.

x**y is exp(y log(x)), where the exponential magnifies the logarithm's error several hundred
times. So float32 works in float64, and float64 in double words.
"""

import math

from lazyexpr.compiler.maths.coefficients import (
    CBRT,
    LN_2,
    LOG2_FOR_FLOAT32_POWER,
    LOG_FOR_FLOAT64_POWER,
    TWO_THIRDS,
)
from lazyexpr.compiler.maths.double_word import DoubleWord, ordered_sum, product, times
from lazyexpr.compiler.maths.exponential import exp2_in_range, exp_of_double_word, nearest_steps
from lazyexpr.compiler.maths.logarithm import decompose
from lazyexpr.compiler.maths.primitives import at_least, at_most, copysign, layout, patched, polynomial, sqrt
from lazyexpr.compiler.ssa import Value, fma, select
from lazyexpr.dtypes import F32, F64

# Each multiplication may add an ulp, and the division of a negative power half of one.
_LONGEST_CHAIN = 4


def _float32_power(x: Value, y: Value) -> Value:
    e, f = (part.to(F64) for part in decompose(x))
    s = f / (f + 2)
    logarithm = fma(s, polynomial(s * s, LOG2_FOR_FLOAT32_POWER[64]), e)
    beyond_float32 = 2 * layout(x).bias
    exponent = at_most(at_least(logarithm * y.to(F64), -beyond_float32), beyond_float32)
    return exp2_in_range(exponent, accuracy=32).to(F32)


def double_word_log(x: Value) -> DoubleWord:
    """log(x) to about 63 bits: 2 s + s**3 (2/3 + ...), as in the logarithm module."""
    e, f = decompose(x)
    inverse = 1 / (f + 2)
    s = f * inverse
    s_error = fma(-s, f, fma(s, -2, f)) * inverse
    square = product(s, s)
    z = square.high
    two_thirds, two_thirds_low = TWO_THIRDS[64]
    factor = ordered_sum(two_thirds, z * polynomial(z, LOG_FOR_FLOAT64_POWER[64]))
    cubic = times(times(square, s), factor.high, factor.low + two_thirds_low)
    slope = polynomial(z, (2, 2, 2))  # of 2 atanh(s), which is 2 / (1 - z)
    series = ordered_sum(s + s, cubic.high).plus_small(fma(s_error, slope, cubic.low))
    whole = product(e, LN_2[64][0])
    return ordered_sum(whole.high, series.high).plus_small(fma(e, LN_2[64][1], whole.low + series.low))


def _is_whole(x: Value) -> Value:
    return x.intrinsic("trunc").eq(x)


def _general_power(x: Value, y: Value) -> list[Value]:
    base = abs(x)
    if x.dtype == F32:
        magnitude = _float32_power(base, y)
    else:
        magnitude = exp_of_double_word(times(double_word_log(base), y))
    magnitude = select(base.eq(1), 1, magnitude)  # even for an infinite or NaN exponent
    whole = _is_whole(y)
    signed = select(whole & ~_is_whole(y * 0.5), copysign(magnitude, x), magnitude)
    return [select((x < 0) & (x > -math.inf) & ~whole, math.nan, signed)]


def _is_normal(x: Value, headroom: float = 1) -> Value:
    return (x >= layout(x).smallest_normal * headroom) & (x < math.inf)


def power(x: Value, y: Value) -> Value:
    """Small whole exponents multiply; the rest of the work is skipped if no lane needs it."""
    count, square = abs(y), x * x
    odd_factor = select(count.eq(1) | count.eq(3), x, 1)
    chain = select(count >= 2, square, 1) * select(count.eq(4), square, odd_factor)
    short = _is_whole(y) & (count <= _LONGEST_CHAIN)

    def inverted() -> list[Value]:
        # A product that overflowed or lost digits to underflow may still have a good reciprocal.
        return [1 / chain, ~_is_normal(abs(chain))]

    result, general = patched([chain, ~short], short & (y < 0), inverted)
    return patched([result], general, lambda: x.builder.outline(_general_power, x, y))[0]


def hypot(x: Value, y: Value) -> Value:
    squares = fma(x, x, y * y)

    def rescaled() -> list[Value]:
        far = 2.0 ** (layout(x).bias * 3 // 4)
        scale = select(squares > 1, 1 / far, x.like(far))
        a, b = x * scale, y * scale
        infinite = abs(x).eq(math.inf) | abs(y).eq(math.inf)  # even if the other is NaN
        return [select(infinite, math.inf, sqrt(fma(a, a, b * b)) / scale)]

    return patched([sqrt(squares)], ~_is_normal(squares, 2.0 ** layout(x).fraction_bits), rescaled)[0]


def cbrt(x: Value) -> Value:
    """A polynomial guess, then one step of Halley's method, which triples its digits."""
    e, f = decompose(abs(x))
    thirds = nearest_steps(e, 3)
    left_over = fma(thirds.number, -3, e)

    def two_to_the(share: float) -> Value:
        return select(left_over < 0, 2**-share, select(left_over > 0, 2**share, x.like(1)))

    reduced = (f + 1) * two_to_the(1)
    guess = polynomial(f, CBRT[x.bits]) * two_to_the(1 / 3)
    shortfall = fma(guess * guess, -guess, reduced)
    root = fma(guess, shortfall / fma(shortfall, -2, reduced * 3), guess)
    return select(abs(e) < math.inf, copysign(root * thirds.power_of_two(), x), x)
