"""Angles brought near zero: x = (n + offset) * period + r, for a period of pi or pi/2.

Ordinary angles subtract three pieces of the period (Cody and Waite). Huge ones are multiplied,
as integers, by just those bits of 1/pi that decide n's parity and r (Payne and Hanek).
"""

import math
from typing import NamedTuple

from lazyexpr.compiler.maths.coefficients import INVERSE_PI_WORDS, PI
from lazyexpr.compiler.maths.double_word import DoubleWord, ordered_sum, product, times
from lazyexpr.compiler.maths.integer import upper_product
from lazyexpr.compiler.maths.primitives import bits_of, layout, patched
from lazyexpr.compiler.ssa import Value, Variable, fma, select
from lazyexpr.dtypes import F64, I32, I64, U64

# Up to here three pieces leave an error of little more than one rounding.
_ORDINARY_LIMIT = {32: 2.0**17, 64: 2.0**28}


class Reduced(NamedTuple):
    high: Value
    low: Value  # what rounding took from `high`
    parity: Value  # an integer with only its top bit set if n is odd, and zero if not


def by_half_turns(x: Value, offset: float = 0) -> tuple[Value, Value]:
    """r and the parity, for a period of pi and an offset of 0 or -1/2."""
    rounder = layout(x).rounder
    encoded = fma(x, 1 / math.pi, -offset) + rounder if offset else fma(x, 1 / math.pi, rounder)
    periods = encoded - rounder + offset if offset else encoded - rounder
    r = x
    for piece in PI[x.bits]:
        r = fma(periods, -piece, r)
    r, _, parity = _unless_huge(Reduced(r, x.like(0), _parity(encoded)), x, 0, offset)
    return r, parity


def by_quarter_turns(x: Value) -> Reduced:
    """For a period of pi/2 and no offset, with r as a double word."""
    first, second, third = (-piece / 2 for piece in PI[x.bits])
    encoded = fma(x, 2 / math.pi, layout(x).rounder)
    periods = encoded - layout(x).rounder
    middle = product(periods, second)
    # Exact whichever is larger, because the first has no bits below the second's last place.
    coarse = ordered_sum(fma(periods, first, x), middle.high)
    r = ordered_sum(coarse.high, coarse.low + fma(periods, third, middle.low))
    return _unless_huge(Reduced(*r, _parity(encoded)), x, 1, 0)


def _parity(encoded: Value) -> Value:
    return bits_of(encoded) << (encoded.bits - 1)


def _unless_huge(usual: Reduced, x: Value, halvings: int, offset: float) -> Reduced:
    """The period and offset are run-time arguments, so that all callers share one function."""
    builder = x.builder
    arguments = x, builder.constant(halvings, U64), builder.constant(int(-offset * 2**63), U64)
    return Reduced(*patched(usual, _is_huge(x), lambda: builder.outline(_reduce_huge_lanes, *arguments)))


def _is_huge(x: Value) -> Value:
    return abs(x) > _ORDINARY_LIMIT[x.bits]


def _reduce_huge_lanes(x: Value, halvings: Value, start: Value) -> Reduced:
    """One lane at a time, in a loop, since this code is long and seldom runs."""
    builder = x.builder
    results = [Variable(zero) for zero in (x.like(0), x.like(0), bits_of(x).like(0))]
    with builder.count(builder.constant(0, I32), x.lanes) as lane:
        angle = x.lane(lane)
        with builder.when(_is_huge(angle)):
            r, parity = _reduce_huge(angle.to(F64), halvings, start)
            high = (r.high + r.low).to(x.dtype)
            low = ((r.high - high.to(F64)) + r.low).to(x.dtype)
            nan_if_infinite = angle - angle
            parts = high + nan_if_infinite, low, parity.to(layout(x).unsigned) << (x.bits - 1)
            for result, part in zip(results, parts, strict=True):
                result.set(result.get().with_lane(lane, part))
    return Reduced(*(result.get() for result in results))


def _reduce_huge(x: Value, halvings: Value, start: Value) -> tuple[DoubleWord, Value]:
    """r, and the lowest bit of n."""
    upper, lower = _periods_modulo_two(x, halvings)
    negation = select(x < 0, -1, upper.like(0))  # off by one in the last of 128 bits
    upper, lower = (upper ^ negation) + start, lower ^ negation
    parity = (upper + (1 << 62)) >> 63
    # The signed fraction, as three floats that each hold their share of it exactly.
    leading = ((upper << 1).view(I64) >> 12).to(F64) * 2.0**-52
    middle = (((upper & 0x7FF) << 42) | (lower >> 22)).view(I64).to(F64) * 2.0**-105
    trailing = (lower & 0x3FFFFF).view(I64).to(F64) * 2.0**-127
    scale = select(halvings.eq(0), 1, x.like(0.5))
    fraction = ordered_sum(leading, middle).plus_small(trailing)
    return times(fraction, scale * PI[64][0], scale * PI[64][1]), parity


def _periods_modulo_two(x: Value, halvings: Value) -> tuple[Value, Value]:
    """|x| / period, as two words with one bit before the point.

    No float64 comes closer than about 2**-62 to a multiple of pi/2, so 127 bits are enough.
    """
    fraction_bits, bias, _ = layout(x)
    bits = bits_of(abs(x))
    significand = (bits & ((1 << fraction_bits) - 1)) | (1 << fraction_bits)
    # Bits of 1/pi before this one add only even whole numbers to the product.
    position = (bits >> fraction_bits) + halvings + (63 - bias - fraction_bits)
    index, shift = position >> 6, position & 63
    words = [x.builder.lookup("inverse_pi", INVERSE_PI_WORDS, U64, index + k) for k in range(4)]
    first, second, third = ((words[k] << shift) | (words[k + 1] >> 1 >> (63 - shift)) for k in range(3))
    partial = significand * second
    lower = partial + upper_product(significand, third)
    carry = (lower < partial).to(U64)
    return significand * first + upper_product(significand, second) + carry, lower
