"""Conversions between dtypes.

They give NumPy's result wherever C defines one. Beyond that, on every target, a float goes into an
8- or 16-bit integer by way of int32 and wraps, as NumPy's does; what int32 cannot hold gives 0. A wider
integer saturates. NaN becomes 0.
"""

import numpy as np

from lazyexpr.compiler.maths import floating, half
from lazyexpr.compiler.maths.elements import Complex, Element, parts
from lazyexpr.compiler.maths.primitives import bits_of, layout
from lazyexpr.compiler.ssa import Value, fma, select
from lazyexpr.dtypes import BOOL, F64, I32, I64, U64, DType, is_half, real_part

SMALL_INTEGER = 2**51  # the magnitude below which the two conversions that follow hold in float64


def small_to_integer(whole: Value) -> Value:
    """A whole float, under a quarter of 2**precision in magnitude, as the integer of its width."""
    rounder, integer = whole.like(layout(whole).rounder), np.dtype(f"i{whole.dtype.itemsize}")
    return (whole + rounder).view(integer) - rounder.view(integer)


def small_to_float64(x: Value) -> Value:
    """The inverse, for an int64. AVX2 has no instruction for either direction."""
    rounder = x.builder.constant(layout(x.view(F64)).rounder, F64, x.lanes)
    return (x + rounder.view(I64)).view(F64) - rounder


def to_float64(x: Value) -> Value:
    """Any real number. An int64 goes by halves that convert exactly, so that only their sum rounds."""
    if x.dtype != I64 or x.lanes == 1:
        return x.to(F64)
    high, low = (x.view(U64) ^ 1 << 63) >> 32, x.view(U64) & 0xFFFFFFFF
    upper, lower = (bits_of(x.view(F64).like(2.0**power)) for power in (84, 52))
    return ((high | upper).view(F64) - (2.0**84 + 2.0**63 + 2.0**52)) + (low | lower).view(F64)


def truncate(x: Value, dtype: DType) -> Value:
    """A float that is in range as an integer, by a route that stays in vector registers."""
    if dtype.itemsize == 4 or x.lanes == 1:
        return x.to(dtype)
    whole = floating.trunc(x).to(F64)
    high = floating.floor(whole * 2.0**-32)
    low = fma(high, -(2.0**32), whole)
    return (small_to_integer(high) << 32 | small_to_integer(low)).view(dtype)


def _saturate(x: Value, dtype: DType) -> Value:
    limits = np.iinfo(dtype)
    beyond = limits.max + 1  # a power of two, so unlike the maximum it is a float
    in_range = select(x < beyond, x.max(limits.min), 0)
    return select(x >= beyond, limits.max, truncate(in_range, dtype))


def _wrap(x: Value, dtype: DType) -> Value:
    return select(abs(x) < 2.0**31, x, 0).to(I32).to(dtype)


def truth(x: Element) -> Value:
    """Whether the element is not zero."""
    return x.real.to(BOOL) | x.imag.to(BOOL) if isinstance(x, Complex) else x.to(BOOL)


def cast(x: Element, dtype: DType) -> Element:
    if dtype == BOOL:
        return truth(x)
    real = parts(x)[0]
    if dtype.kind == "c":
        part = real_part(dtype)
        imag = x.imag.to(part) if isinstance(x, Complex) else real.builder.constant(0, part, real.lanes)
        return Complex(real.to(part), imag)
    if is_half(dtype):
        return half.nearest(real, dtype)
    if real.dtype.kind == "f" and dtype.kind != "f":
        return _wrap(real, dtype) if dtype.itemsize < 4 else _saturate(real, dtype)
    return to_float64(real) if dtype == F64 else real.to(dtype)
