"""Exponentials: x = n log(2) + r with r small, so exp(x) is a polynomial in r times 2**n.

2**n alone cannot reach the subnormal results. So the polynomial's coefficients are scaled down
and the power of two is scaled up to match: the one final multiplication then underflows
correctly, with no test for it. Only results near overflow need a branch.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from lazyexpr.compiler.maths.coefficients import EXP, EXP2, EXPM1, LN_2
from lazyexpr.compiler.maths.double_word import DoubleWord, exact_sum, ordered_sum, product, split, times
from lazyexpr.compiler.maths.primitives import (
    at_least,
    at_most,
    copysign,
    layout,
    low_bits_as_exponent,
    patched,
    polynomial,
)
from lazyexpr.compiler.ssa import Value, fma, select

LOG_2 = math.log(2)
# expm1(r) / r to 106 bits. Past the first thirteen, the terms are too small to need a second word.
_TAYLOR = [split(Fraction(1, math.factorial(k))) for k in range(1, 23)]
_TERMS_OF_TWO_WORDS = 13


class Steps(NamedTuple):
    """A whole number n, as a float and as the low bits of `encoded`."""

    number: Value
    encoded: Value

    def power_of_two(self) -> Value:
        """2**(n + lift), for the `lift` that n was encoded with."""
        return low_bits_as_exponent(self.encoded)


def nearest_steps(x: Value, step: float, lift: int = 0) -> Steps:
    """The whole number nearest to `x / step`."""
    rounder = layout(x).rounder + layout(x).bias + lift
    encoded = x + rounder if step == 1 else fma(x, 1 / step, rounder)
    return Steps(encoded - rounder, encoded)


def remainder(x: Value, steps: Steps) -> DoubleWord:
    """x - n log(2). The high word is exact."""
    high, low, _ = LN_2[x.bits]
    return DoubleWord(fma(steps.number, -high, x), steps.number * -low)


def _lift(x: Value) -> int:
    """Enough that the lowest exponent, which encodes zero, is for results that round to zero."""
    return layout(x).fraction_bits + 2


def _floored(x: Value, step: float) -> tuple[Value, Steps]:
    """x, raised to where its power of two is exactly zero, and its lifted steps."""
    x = at_least(x, -(layout(x).bias + _lift(x)) * step)
    return x, nearest_steps(x, step, _lift(x))


def _lowered_polynomial(r: Value, coefficients: Sequence[float], doublings: int = 0) -> Value:
    return polynomial(r, [math.ldexp(c, doublings - _lift(r)) for c in coefficients])


def _scaled(lowered: Value, steps: Steps, x: Value, step: float) -> Value:
    """`lowered` times the lifted power of two, also where that power itself would overflow."""
    bias, spare = layout(x).bias, 2 * _lift(x)

    def in_two_factors() -> list[Value]:
        large = lowered * low_bits_as_exponent(steps.encoded - spare) * 2.0**spare
        return [select(x > (bias + 3) * step, math.inf, large)]

    return patched([lowered * steps.power_of_two()], x > (bias - _lift(x)) * step, in_two_factors)[0]


def _lowered_exp(x: Value, doublings: int = 0) -> tuple[Value, Steps]:
    x, steps = _floored(x, LOG_2)
    r = fma(steps.number, -LN_2[x.bits][1], remainder(x, steps).high)
    return _lowered_polynomial(r, (1, 1, *EXP[x.bits]), doublings), steps


def exp(x: Value) -> Value:
    return _scaled(*_lowered_exp(x), x, LOG_2)


def half_exp(x: Value) -> Value:
    """exp(x) / 2, which is finite for a little longer than exp(x)."""
    return _scaled(*_lowered_exp(x, doublings=-1), x, LOG_2)


def exp_of_negative(x: Value) -> Value:
    """exp(x) for x <= 0, with no branch."""
    lowered, steps = _lowered_exp(x)
    return lowered * steps.power_of_two()


def exp2(x: Value) -> Value:
    floored, steps = _floored(x, 1)
    return _scaled(_lowered_polynomial(floored - steps.number, (1, *EXP2[x.bits])), steps, x, 1)


def exp2_in_range(x: Value, accuracy: int) -> Value:
    """2**x where that is a normal number, as accurate as the float type of `accuracy` bits."""
    steps = nearest_steps(x, 1)
    return polynomial(x - steps.number, (1, *EXP2[accuracy])) * steps.power_of_two()


def _beyond_linear(r: DoubleWord) -> Value:
    """exp(r) - 1 - r.high."""
    whole = r.high + r.low
    return fma(whole * whole, polynomial(whole, EXPM1[whole.bits]), r.low)


def exp_of_double_word(x: DoubleWord) -> Value:
    """Rounded only once to speak of, so that a result that is representable comes out exact."""
    near_one, steps = _unrounded_exp(x)
    return _scaled(near_one.rounded() * 2.0 ** -_lift(x.high), steps, x.high, LOG_2)


def times_exp_of_negative(factor: DoubleWord, x: DoubleWord) -> Value:
    """factor * exp(x) for x <= 0, likewise, and with no branch."""
    near_one, steps = _unrounded_exp(x)
    scaled = times(factor, *ordered_sum(*near_one)).rounded()
    return scaled * 2.0 ** -_lift(x.high) * steps.power_of_two()


def _unrounded_exp(x: DoubleWord) -> tuple[DoubleWord, Steps]:
    floored, steps = _floored(x.high, LOG_2)
    # Where the high word is out of range the low word may be anything, NaN included.
    r = remainder(floored, steps).plus_small(x.low.min(2.0**-10).max(-(2.0**-10)))
    return ordered_sum(1, r.high).plus_small(_beyond_linear(r)), steps


def expm1(x: Value) -> Value:
    bias = layout(x).bias
    bounded = at_most(at_least(x, -(_lift(x) + 1) * LOG_2), (bias + 2) * LOG_2)
    steps = nearest_steps(bounded, LOG_2)
    r = remainder(bounded, steps)
    beyond, scale = _beyond_linear(r), steps.power_of_two()
    usual = fma(scale, beyond, fma(scale, r.high, scale - 1))

    def near_overflow() -> list[Value]:
        return [((r.high + beyond) + 1) * low_bits_as_exponent(steps.encoded - 2) * 4]

    return copysign(patched([usual], x > bias * LOG_2, near_overflow)[0], x)


def _double_word_series(x: Value, steps: Steps) -> DoubleWord:
    """expm1(x - n log(2)) for a float64, to about 104 bits."""
    first, second, third = (-piece for piece in LN_2[64])
    middle = product(steps.number, second)
    r = exact_sum(fma(steps.number, first, x), middle.high).plus_small(fma(steps.number, third, middle.low))
    high, low = polynomial(r.high, [word for word, _ in _TAYLOR[_TERMS_OF_TWO_WORDS:]]), x.like(0)
    for coefficient, its_low_word in reversed(_TAYLOR[:_TERMS_OF_TWO_WORDS]):
        total = fma(high, r.high, coefficient)
        lost = fma(high, r.high, coefficient - total)  # the two are close, so their difference is exact
        high, low = total, fma(low, r.high, lost + its_low_word)
    series = times(DoubleWord(high, low), r.high)
    return series.plus_small(fma(r.low, series.high, r.low))


def double_word_exp(x: Value) -> DoubleWord:
    """For a float64 that is far from overflow."""
    x, steps = _floored(x, LOG_2)
    return _double_word_series(x, steps).plus(x.like(1)).scaled(2.0 ** -_lift(x)).scaled(steps.power_of_two())


def double_word_expm1(x: Value) -> DoubleWord:
    """For a float64 between -36 and 36, where 2**n - 1 is exact."""
    steps = nearest_steps(x, LOG_2)
    scale = steps.power_of_two()
    return _double_word_series(x, steps).scaled(scale).plus(scale - 1)
