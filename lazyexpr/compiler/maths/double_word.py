"""Numbers held as the unevaluated sum of two floats, for steps that need twice the precision."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from lazyexpr.compiler.maths.primitives import at_least, layout, polynomial, sqrt
from lazyexpr.compiler.ssa import Operand, Value, fma


class DoubleWord(NamedTuple):
    high: Value
    low: Value

    def plus(self, other: Value) -> "DoubleWord":
        return exact_sum(self.high, other).plus_small(self.low)

    def plus_small(self, small: Value) -> "DoubleWord":
        """Add a number no larger than a few of the high word's last places."""
        return DoubleWord(self.high, self.low + small)

    def scaled(self, power_of_two: Operand) -> "DoubleWord":
        return DoubleWord(self.high * power_of_two, self.low * power_of_two)

    def negated(self) -> "DoubleWord":
        return DoubleWord(-self.high, -self.low)

    def rounded(self) -> Value:
        return self.high + self.low


def split(number: Fraction) -> tuple[float, float]:
    """A constant as two float64 words."""
    high = float(number)
    return high, float(number - Fraction(high))


def exact_sum(a: Value, b: Value) -> DoubleWord:
    high = a + b
    b_taken = high - a
    return DoubleWord(high, (a - (high - b_taken)) + (b - b_taken))


def ordered_sum(larger: Operand, smaller: Value) -> DoubleWord:
    """The exact sum in half the steps, if `larger` is zero or has at least the exponent of `smaller`."""
    high = larger + smaller
    return DoubleWord(high, (larger - high) + smaller)


def total(a: DoubleWord, b: DoubleWord) -> DoubleWord:
    return a.plus(b.high).plus_small(b.low)


def product(a: Value, b: Operand) -> DoubleWord:
    """The exact product."""
    high = a * b
    return DoubleWord(high, fma(a, b, -high))


def times(a: DoubleWord, high: Operand, low: "Operand | None" = None) -> DoubleWord:
    """`a * (high + low)`."""
    leading = product(a.high, high)
    rest = fma(a.low, high, leading.low)
    return DoubleWord(leading.high, rest if low is None else fma(a.high, low, rest))


def quotient(a: DoubleWord, b: DoubleWord) -> DoubleWord:
    inverse = 1 / b.high
    high = a.high * inverse
    remainder = fma(-high, b.low, fma(-high, b.high, a.high) + a.low)
    return DoubleWord(high, remainder * inverse)


def precise_polynomial(x: DoubleWord, table: Sequence[float]) -> DoubleWord:
    """`polynomial`, whose first two terms are in double words. The table starts with their low words."""
    constant_low, linear_low, constant, linear, *rest = table
    slope = (
        product(polynomial(x.high, rest), x.high)
        .plus(x.high.like(linear))
        .plus_small(x.high.like(linear_low))
    )
    return times(slope, *x).plus(x.high.like(constant)).plus_small(x.high.like(constant_low))


def square_root(a: DoubleWord) -> DoubleWord:
    high = sqrt(a.high + a.low)
    remainder = fma(-high, high, a.high) + a.low
    return DoubleWord(high, remainder / at_least(high + high, layout(high).smallest_normal))
