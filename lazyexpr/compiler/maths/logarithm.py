"""Logarithms: x = 2**e (1 + f) with f small, and log(1 + f) = 2 atanh(s) for s = f / (2 + f)."""

import math
from typing import NamedTuple

import numpy as np

from lazyexpr.compiler.maths.coefficients import LN_2, LOG, LOG2_E, LOG10_2, LOG10_E, Table
from lazyexpr.compiler.maths.double_word import DoubleWord
from lazyexpr.compiler.maths.primitives import bits_of, copysign, layout, patched, polynomial
from lazyexpr.compiler.ssa import Value, fma, select


class Decomposed(NamedTuple):
    """2**exponent * (1 + fraction), with 1 + fraction between sqrt(1/2) and sqrt(2)."""

    exponent: Value
    fraction: Value


def _decompose_normal(x: Value) -> Decomposed:
    fraction_bits, bias, unsigned = layout(x)
    lowest = np.array(math.sqrt(0.5), x.dtype).view(unsigned).item()
    # The addition carries into the exponent just when the significand reaches sqrt(2).
    moved = bits_of(x) + ((bias << fraction_bits) - lowest)
    significand = ((moved & ((1 << fraction_bits) - 1)) + lowest).view(x.dtype)
    rounder = layout(x).rounder
    exponent = ((moved >> fraction_bits) | bits_of(x.like(rounder))).view(x.dtype) - (rounder + bias)
    return Decomposed(exponent, significand - 1)


def decompose(x: Value) -> Decomposed:
    """The fraction is always finite. Where the logarithm is not, the exponent is that logarithm."""
    fraction_bits = layout(x).fraction_bits

    def unusual() -> Decomposed:
        exponent, fraction = _decompose_normal(x * 2.0**fraction_bits)
        not_positive = select(x.eq(0), -math.inf, x.like(math.nan))
        positive = select(x < 1, exponent - fraction_bits, x)
        return Decomposed(select(x > 0, positive, not_positive), fraction)

    normal = (x >= layout(x).smallest_normal) & (x < math.inf)
    return Decomposed(*patched(_decompose_normal(x), ~normal, unusual))


def _beyond_linear(f: Value, small: Value) -> Value:
    """log(1 + f) - f + small. As 2 s = f - s f, the rounding of s touches only this lesser term."""
    s = f / (f + 2)
    square = s * s
    return fma(s, fma(square, polynomial(square, LOG[f.bits]), -f), small)


def _natural(e: Value, f: Value, small: Value) -> Value:
    return fma(e, LN_2[f.bits][0], f + _beyond_linear(f, small))


def _log(e: Value, f: Value) -> Value:
    return _natural(e, f, e * LN_2[f.bits][1])


def log(x: Value) -> Value:
    return _log(*decompose(x))


def log_of_normal(x: Value) -> Value:
    """log(x) for a positive number that is neither subnormal nor infinite, with no branch."""
    return _log(*_decompose_normal(x))


def log_of_double_word(x: DoubleWord, doublings: Value | None = None) -> Value:
    """log(x * 2**doublings)."""
    e, f = decompose(x.high)
    if doublings is not None:
        e += doublings
    # The ratio is not finite only where the logarithm is not either, and must not spoil it.
    ratio = (x.low / x.high).min(1).max(-1)
    return _natural(e, f, fma(e, LN_2[f.bits][1], ratio))


def _rebased(f: Value, log_of_e: Table, small: Value) -> Value:
    """log(1 + f) in another base, plus `small`."""
    high, low = log_of_e[f.bits]
    nothing = f.like(-0.0)  # the one addend that changes no number, so LLVM drops the addition
    return fma(f, high, fma(_beyond_linear(f, nothing), high + low, fma(f, low, small)))


def log2(x: Value) -> Value:
    e, f = decompose(x)
    return e + _rebased(f, LOG2_E, f.like(0))


def log10(x: Value) -> Value:
    e, f = decompose(x)
    high, low = LOG10_2[x.bits]
    return fma(e, high, _rebased(f, LOG10_E, e * low))


def log1p(x: Value) -> Value:
    high = x + 1
    return copysign(log_of_double_word(DoubleWord(high, x - (high - 1))), x)


def log1p_of_double_word(x: DoubleWord) -> Value:
    """For a finite x that is well above -1. Near zero it is its own fraction, and loses no bit to the 1."""
    whole = x.high + 1
    e, f = _decompose_normal(whole)
    f = select(e.eq(0), x.high, f)
    lost = select(e.eq(0), 0, x.high - (whole - 1))
    return _natural(e, f, fma(e, LN_2[f.bits][1], (lost + x.low) / whole))


def _unrounded(e: Value, f: Value, small: Value) -> DoubleWord:
    """`_natural`, and what its last two roundings lost, if it is finite."""
    rest = _beyond_linear(f, fma(e, LN_2[f.bits][1], small))
    high = fma(e, LN_2[f.bits][0], f + rest)
    return DoubleWord(high, (fma(e, LN_2[f.bits][0], -high) + f) + rest)


def unrounded_log(x: Value) -> DoubleWord:
    return _unrounded(*decompose(x), x.like(0))


def unrounded_log1p(x: Value) -> DoubleWord:
    whole = x + 1
    e, f = decompose(whole)
    lost = ((x - (whole - 1)) / whole).min(1).max(-1)
    high, low = _unrounded(e, select(e.eq(0), x, f), select(e.eq(0), 0, lost))
    return DoubleWord(copysign(high, x), low)
