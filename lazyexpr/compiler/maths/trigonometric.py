"""Sine, cosine and tangent.

Sine and cosine both measure the angle from their nearest zero, so one odd polynomial over half
a turn serves both, and no lane needs a second one.
"""

from lazyexpr.compiler.maths.angle_reduction import by_half_turns, by_quarter_turns
from lazyexpr.compiler.maths.coefficients import COT, SIN
from lazyexpr.compiler.maths.double_word import DoubleWord, ordered_sum, quotient
from lazyexpr.compiler.maths.primitives import at_least, at_most, bits_of, polynomial
from lazyexpr.compiler.ssa import Value, fma, select


def sin_near_zero(r: Value) -> Value:
    """sin(r) within a quarter turn of zero. Rounding may take it just past 1."""
    square = r * r
    cube = fma(r, square, 0.0)  # never -0, so that the sum below keeps the sign of a zero
    return fma(cube, polynomial(square, SIN[r.bits]), r)


def _sine(angle: Value, parity: Value) -> Value:
    return at_most(at_least(sin_near_zero((bits_of(angle) ^ parity).view(angle.dtype)), -1), 1)


def sin(x: Value) -> Value:
    return _sine(*by_half_turns(x))


def cos(x: Value) -> Value:
    return _sine(*by_half_turns(abs(x), offset=-0.5))


def tan(x: Value) -> Value:
    """With c = r cot(r), which is nearly flat, the tangent is r / c or, a quarter turn on, -c / r."""
    high, low, parity = by_quarter_turns(x)
    square = fma(high, high, (high + high) * low)
    c = ordered_sum(1, square * polynomial(square, COT[x.bits]))
    odd = parity.ne(0)
    numerator = DoubleWord(select(odd, c.high, high), select(odd, c.low, low))
    denominator = DoubleWord(select(odd, -high, c.high), select(odd, -low, c.low))
    ratio = quotient(numerator, denominator)
    return select(x.eq(0), x, ratio.high + ratio.low)
