"""Integer operations with NumPy's answers where LLVM's instructions would trap or give poison.

No vector unit divides integers, but they all divide floats. A quotient that is not whole lies
at least 1/divisor from a whole number, so rounding cannot carry it there while the dividend
fits in the significand. Division therefore goes through floats whenever the operands fit, and in
two steps if only the divisor does.
"""

from collections.abc import Callable

import numpy as np

from lazyexpr.compiler.maths import casts, floating
from lazyexpr.compiler.ssa import Value, Variable, select
from lazyexpr.dtypes import F32, F64, I16, I32, I64, U16, U32, U64


def _unsigned(x: Value) -> Value:
    return x.view(np.dtype(f"u{x.dtype.itemsize}"))


def sign(x: Value) -> Value:
    return (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


def shift_left(x: Value, count: Value) -> Value:
    """Zero for a count that is negative or at least the width."""
    return select(_unsigned(count) < x.bits, x << (count & (x.bits - 1)), 0)


def shift_right(x: Value, count: Value) -> Value:
    """Only the sign is left by a count that is negative or at least the width."""
    shifted = x >> _unsigned(count).min(x.bits - 1).view(x.dtype)
    return shifted if x.dtype.kind == "i" else select(count < x.bits, shifted, 0)


def upper_product(a: Value, b: Value) -> Value:
    """The upper word of the 128-bit product of two uint64."""
    half = (1 << 32) - 1
    a_high, a_low, b_high, b_low = a >> 32, a & half, b >> 32, b & half
    cross = a_high * b_low + ((a_low * b_low) >> 32)
    other_cross = a_low * b_high + (cross & half)
    return a_high * b_high + (cross >> 32) + (other_cross >> 32)


def _hardware_quotient(a: Value, b: Value, floored: bool) -> Value:
    if a.dtype.kind == "u":
        return a // b.max(1)
    negates = b.eq(-1)  # the least integer over -1 traps
    quotient = select(negates, -a, a // select(negates | b.eq(0), 1, b))
    return quotient - floating.opposes(a - quotient * b, b).to(a.dtype) if floored else quotient


def _fits_float64(x: Value) -> Value:
    """Whether a 64-bit integer, and its negation, are in the range of the casts' fast conversions."""
    limit = casts.SMALL_INTEGER // 2
    return x < limit if x.dtype.kind == "u" else (x + limit).view(U64) < 2 * limit


def _small_to_float64(x: Value) -> Value:
    return casts.small_to_float64(x.view(I64))


def _bytes_by_one_divisor(a: Value, divisor: Value) -> Value:
    """The floored quotient, by a reciprocal of 16 bits: a quarter of the work that floats take.

    The reciprocal is rounded down, and adding one to the dividend more than makes up for that.
    """
    wide = select(divisor < 0, -a.to(I16), a.to(I16)) if a.dtype.kind == "i" else a.to(I16)
    flips = wide >> 15  # floor(n / d) is ~(~n / d) for a negative n
    size = abs(divisor.to(I32)).max(1)
    reciprocal = (size.like(0xFFFF) // size).to(U16).spread(a.lanes)
    product = ((wide ^ flips) + 1).view(U16).to(U32) * reciprocal.to(U32)
    return ((product >> 16).to(I16) ^ flips).to(a.dtype)


def _quotient(a: Value, b: Value, floored: bool) -> Value:
    """a / b, floored or truncated; anything at all where b is zero."""

    def through(to_float: Callable[[Value], Value], dividend: Value = a) -> Value:
        ratio = to_float(dividend) / to_float(b)
        return casts.small_to_integer(floating.floor(ratio) if floored else floating.trunc(ratio)).to(a.dtype)

    if a.lanes == 1:
        return _hardware_quotient(a, b, floored)
    quotient = Variable(a)
    if a.bits == 8 and floored:
        a.builder.either(
            b.ne(b.lane(0)).any(),
            lambda: quotient.set(through(lambda x: x.to(I32).to(F32))),
            lambda: quotient.set(_bytes_by_one_divisor(a, b.lane(0))),
        )
        return quotient.get()
    if a.bits <= 16:
        return through(lambda x: x.to(I32).to(F32))
    if a.bits == 32:
        return through(lambda x: x.to(F64))

    def through_float64() -> None:
        estimate, rest = Variable(a.like(0)), Variable(a)
        with a.builder.when((~_fits_float64(a)).any()):
            # It falls just short, so it is in range, and the rest is small and has the dividend's sign.
            ratio = casts.to_float64(a) / _small_to_float64(b)
            estimate.set(casts.truncate(ratio * (1 - 2.0**-50), a.dtype))
            rest.set(a - estimate.get() * b)
        quotient.set(estimate.get() + through(_small_to_float64, rest.get()))

    a.builder.either(
        (~_fits_float64(b)).any(), lambda: quotient.set(_hardware_quotient(a, b, floored)), through_float64
    )
    return quotient.get()


def _dividing_by(b: Value, by_bits: Callable[[Value], Value], in_general: Callable[[], Value]) -> Value:
    """Long division is slow, and LLVM cannot see that an argument is a power of two, as it often is."""
    if b.bits < 64:
        return in_general()
    result, first = Variable(b), b.lane(0)
    low_bits = first - 1
    is_other = b.ne(first).any() | (first & low_bits).ne(0) | (first <= 0)
    b.builder.either(is_other, lambda: result.set(in_general()), lambda: result.set(by_bits(low_bits)))
    return result.get()


def floor_divide(a: Value, b: Value) -> Value:
    return _dividing_by(
        b,
        lambda low_bits: a >> low_bits.intrinsic("ctpop"),
        lambda: select(b.eq(0), 0, _quotient(a, b, floored=True)),
    )


def remainder(a: Value, b: Value) -> Value:
    return _dividing_by(
        b, lambda low_bits: a & low_bits, lambda: select(b.eq(0), 0, a - _quotient(a, b, floored=True) * b)
    )


def fmod(a: Value, b: Value) -> Value:
    return select(b.eq(0), 0, a - _quotient(a, b, floored=False) * b)


def reciprocal(x: Value) -> Value:
    """1 / x, truncated. At zero NumPy casts an infinity, with a result that depends on its build."""
    with np.errstate(all="ignore"):
        at_zero = int(np.reciprocal(x.dtype.type(0)))
    return select(x.eq(0), at_zero, select(abs(x).eq(1), x, 0))


def power(base: Value, exponent: Value) -> Value:
    """Square and multiply, wrapping. A negative exponent counts as a large one, so the loop ends."""
    result, square, rest = Variable(base.like(1)), Variable(base), Variable(_unsigned(exponent))
    with base.builder.loop(lambda: rest.get().ne(0).any()):
        factor, bits = square.get(), rest.get()
        result.set(result.get() * select((bits & 1).ne(0), factor, 1))
        square.set(factor * factor)
        rest.set(bits >> 1)
    return result.get()


def comparison(compare: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    """`compare`, extended to an int64 and a uint64, which no integer type holds together."""

    def lower(a: Value, b: Value) -> Value:
        if a.dtype == b.dtype:
            return compare(a, b)
        a_natural, b_natural = a >= 0, b >= 0
        return select(a_natural & b_natural, compare(a.view(U64), b.view(U64)), compare(a_natural, b_natural))

    return lower
