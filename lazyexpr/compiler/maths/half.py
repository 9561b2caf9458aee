"""float16 and bfloat16: their bits in memory, and their values in float32 registers.

Where the target has no conversion instructions LLVM would call a runtime library that the JIT
does not have, so the conversions are also written out here. A bfloat16 is the upper half of a float32.
"""

import math

import numpy as np

from lazyexpr.compiler.maths import floating
from lazyexpr.compiler.maths.primitives import bits_of, copysign, layout
from lazyexpr.compiler.ssa import Value, select
from lazyexpr.dtypes import F16, F32, F64, U16, U32, DType

_HALF = np.finfo(np.float16)
_SMALLEST_NORMAL = float(_HALF.smallest_normal)
_SIGN, _INFINITY, _NAN = 0x8000, 0x7C00, 0x7E00
_EXTRA_BITS = 23 - 10  # of float32's fraction
_REBIAS = (127 - 15) << 23
# In [0.5, 1) float32 is spaced as subnormal halves are, so there its fraction is their encoding.
_SUBNORMAL_BASE, _SUBNORMAL_BASE_BITS = 0.5, 0x3F000000
_BFLOAT_FRACTION_BITS = 7


def _is_native(x: Value) -> bool:
    return x.builder.module.features.half_conversions


def widen(bits: Value, dtype: DType = F16) -> Value:
    """The float32 that these uint16 bits stand for."""
    if dtype != F16:
        return (bits.to(U32) << 16).view(F32)
    if _is_native(bits):
        return bits.view(F16).to(F32)
    word = bits.to(U32)
    magnitude = word & (_SIGN - 1)
    # Twice the difference of the biases takes the all-ones exponent to float32's own.
    rebias = select(magnitude >= _INFINITY, word.like(2 * _REBIAS), _REBIAS)
    normal = (magnitude << _EXTRA_BITS) + rebias
    subnormal = ((magnitude | _SUBNORMAL_BASE_BITS).view(F32) - _SUBNORMAL_BASE).view(U32)
    unsigned = select(magnitude < 1 << _HALF.nmant, subnormal, normal)
    return (unsigned | (word & _SIGN) << 16).view(F32)


def narrow(x: Value, dtype: DType = F16) -> Value:
    """The uint16 bits of the half nearest to a float32, with ties to even."""
    if dtype != F16:
        return (_nearest_bfloat16(x).view(U32) >> 16).to(U16)
    if _is_native(x):
        # Unfenced, LLVM moves the conversion up through copysign, where it can meet a float64.
        return x.intrinsic("arithmetic.fence").to(F16).view(U16)
    size = abs(nearest(x))
    normal = ((size.view(U32) - _REBIAS) >> _EXTRA_BITS).min(_INFINITY)
    subnormal = (size + _SUBNORMAL_BASE).view(U32) - _SUBNORMAL_BASE_BITS
    magnitude = select(x.is_nan(), _NAN, select(size < _SMALLEST_NORMAL, subnormal, normal))
    return (magnitude | (x.view(U32) >> 16) & _SIGN).to(U16)


def nearest(x: Value, dtype: DType = F16) -> Value:
    """A real number of any type rounded once to a half, as a float32."""
    if dtype != F16:
        return _nearest_bfloat16(x)
    if x.dtype.kind != "f":
        x = x.to(F32)  # an integer that this rounds overflows a float16 anyway
    if x.dtype == F32 and _is_native(x):
        return widen(narrow(x))
    return _rounded(x, _HALF.nmant, _HALF.maxexp)


def _rounded(x: Value, fraction_bits: int, overflow_exponent: int) -> Value:
    size, beyond = abs(x), 2.0**overflow_exponent
    binade = (bits_of(x) & bits_of(x.like(math.inf))).view(x.dtype)
    # Adding a number whose last place is the half's last place makes the hardware round there.
    shifter = binade.max(4 / beyond).min(beyond) * 2.0 ** (layout(x).fraction_bits - fraction_bits)
    rounded = (size + shifter) - shifter
    return copysign(select(rounded >= beyond, math.inf, rounded), x).to(F32)


def _nearest_bfloat16(x: Value) -> Value:
    if x.dtype == F32:
        word = x.view(U32)
        return select(x.is_nan(), math.nan, ((word + 0x7FFF + ((word >> 16) & 1)) & 0xFFFF0000).view(F32))
    if x.dtype.kind != "f" and x.bits == 64:
        # The bits that float64 would round away only break ties, so one of them can stand for all.
        sticky = (x | ((x & 0x7FF) + 0x7FF)) & ~0x7FF
        x = select(abs(x.to(F64)) < 2.0**53, x, sticky)
    return _rounded(x.to(F64), _BFLOAT_FRACTION_BITS, np.finfo(F32).maxexp)


def fma(a: Value, b: Value, c: Value) -> Value:
    """a * b + c as a float64 that rounds to the same half as the exact result does.

    The product is exact. The sum loses something only to a term that is far smaller than the other,
    and that must still break a tie, so it is raised to where it shows.
    """
    product, addend = a.to(F64) * b.to(F64), c.to(F64)

    def visible(term: Value, other: Value) -> Value:
        least = abs(other) * 2.0**-40
        return select((abs(term) < least) & term.ne(0) & (least < math.inf), copysign(least, term), term)

    return visible(product, addend) + visible(addend, product)


def nextafter(x: Value, toward: Value) -> Value:
    """The neighbouring float16. Between two zeros NumPy gives the first until 2.4, and then the second."""
    tie = toward if np.signbit(np.nextafter(np.float16(0.0), np.float16(-0.0))) else x
    stepped = widen(floating.step_bits(narrow(x), x, toward))
    return select(x.eq(toward), tie, select(floating.unordered(x, toward), math.nan, stepped))


def bfloat16_nextafter(x: Value, toward: Value) -> Value:
    stepped = floating.step_bits((x.view(U32) >> 16).to(U16), x, toward).to(U32) << 16
    return select(x.eq(toward), toward, select(floating.unordered(x, toward), math.nan, stepped.view(F32)))
