"""Hyperbolic functions, by the addition formulas for x = n log(2) + r, and their inverses."""

import math
from collections.abc import Callable

from lazyexpr.compiler.maths.coefficients import COTH, EXPM1, LN_2
from lazyexpr.compiler.maths.double_word import DoubleWord, ordered_sum, product, quotient, square_root
from lazyexpr.compiler.maths.exponential import LOG_2, half_exp, nearest_steps, remainder
from lazyexpr.compiler.maths.logarithm import log_of_double_word
from lazyexpr.compiler.maths.primitives import at_most, bits_of, copysign, layout, patched, polynomial
from lazyexpr.compiler.ssa import Value, fma, select

# The range that COTH is fitted on. From here tanh is above 1/2, and safe to take from 1.
_TANH_DIRECT_LIMIT = 0.5625


def _far_out(size: Value) -> list[Value]:
    return [half_exp(size)]


def _from_exponentials(size: Value, combine: Callable[[Value, Value, DoubleWord, Value], Value]) -> Value:
    """`combine(2**n / 2, 2**-n / 2, sinh(r), cosh(r) - 1)`, or exp(size) / 2 near overflow."""
    fraction_bits, bias, _ = layout(size)
    steps = nearest_steps(size, LOG_2, lift=-1)
    rising = steps.power_of_two()
    falling = (((2 * bias - 2) << fraction_bits) - bits_of(rising)).view(size.dtype)
    high, low = remainder(size, steps)
    r = high + low
    square, series = r * r, EXPM1[size.bits]
    odd = DoubleWord(high, fma(square * r, polynomial(square, series[1::2]), low))
    usual = combine(rising, falling, odd, square * polynomial(square, series[::2]))
    return patched([usual], size > (bias - 3) * LOG_2, lambda: size.builder.outline(_far_out, size))[0]


def sinh(x: Value) -> Value:
    def combine(rising: Value, falling: Value, odd: DoubleWord, even: Value) -> Value:
        difference, total = rising - falling, rising + falling
        return difference + fma(total, odd.high, fma(total, odd.low, difference * even))

    return copysign(_from_exponentials(abs(x), combine), x)


def cosh(x: Value) -> Value:
    def combine(rising: Value, falling: Value, odd: DoubleWord, even: Value) -> Value:
        difference, total = rising - falling, rising + falling
        return rising + fma(difference, odd.high, fma(difference, odd.low, fma(total, even, falling)))

    return _from_exponentials(abs(x), combine)


def tanh(x: Value) -> Value:
    """One short polynomial, c = r coth(r), and one division serve the whole range.

    For |x| = n log(2) / 2 + r and h = 2**n / 2, tanh|x| = 1 - (c - r) / ((h + 1/2) c + (h - 1/2) r).
    Small arguments take n = 0, and drop the 1 and the first c, which cancel. That leaves r / c.
    """
    size = at_most(abs(x), (layout(x).fraction_bits + 4) * LOG_2 / 2)
    large = size > _TANH_DIRECT_LIMIT
    steps = nearest_steps(select(large, size, 0), LOG_2 / 2, lift=-1)
    if x.bits == 32:  # log(2) happens to be within a thirtieth of an ulp of a float32
        r = fma(steps.number, -LOG_2 / 2, size)
    else:
        r = fma(steps.number, -LN_2[64][1] / 2, fma(steps.number, -LN_2[64][0] / 2, size))
    c, h = polynomial(r * r, (1, *COTH[x.bits])), steps.power_of_two()
    ratio = (select(large, c, 0) - r) / fma(h + 0.5, c, (h - 0.5) * r)
    return copysign(select(large, 1, x.like(0)) - ratio, x)


def _root_of_precision(x: Value) -> float:
    """A number whose square swallows 1 in a sum."""
    return 2.0 ** (layout(x).fraction_bits // 2 + 1)


def _log_unless_huge(size: Value, argument: DoubleWord) -> Value:
    """log(argument), where the argument tends to 2 size but overflows on the way."""
    huge = size > _root_of_precision(size)
    safe = DoubleWord(select(huge, size, argument.high), select(huge, 0, argument.low))
    return log_of_double_word(safe, doublings=huge.to(size.dtype))


def _odd_and_linear_near_zero(x: Value, magnitude: Value) -> Value:
    return select(abs(x) < 1 / _root_of_precision(x), x, copysign(magnitude, x))


def asinh(x: Value) -> Value:
    size, square = abs(x), product(x, x)
    root = square_root(ordered_sum(square.high.max(1), square.high.min(1)).plus_small(square.low))
    argument = ordered_sum(root.high, size).plus_small(root.low)
    return _odd_and_linear_near_zero(x, _log_unless_huge(size, argument))


def acosh(x: Value) -> Value:
    square = product(x, x)
    root = square_root(DoubleWord(square.high - 1, square.low))
    argument = ordered_sum(x, root.high).plus_small(root.low)
    return select(x < 1, math.nan, _log_unless_huge(x, argument))


def atanh(x: Value) -> Value:
    size = abs(x)
    ratio = quotient(ordered_sum(1, size), ordered_sum(1, -size))
    return _odd_and_linear_near_zero(x, log_of_double_word(ratio) * 0.5)
