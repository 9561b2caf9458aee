"""What the transcendental functions share: the layout of a float, polynomials, and rare cases.

They are built from operations that every target rounds alike, so their results are the same
everywhere, and no lane's result depends on another lane.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from lazyexpr.compiler.ssa import Operand, Value, Variable, fma, select
from lazyexpr.dtypes import F32, F64, U32, U64, DType


class Layout(NamedTuple):
    fraction_bits: int
    bias: int
    unsigned: DType

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    @property
    def rounder(self) -> float:
        """Adding this rounds a small number to a whole one, and leaves it in the sum's low bits.

        It stands in for float-to-integer conversion, which AVX2 lacks for float64 and which
        is poison out of range.
        """
        return 1.5 * 2.0**self.fraction_bits


_LAYOUTS = {F32: Layout(23, 127, U32), F64: Layout(52, 1023, U64)}


def layout(x: Value) -> Layout:
    return _LAYOUTS[x.dtype]


def bits_of(x: Value) -> Value:
    return x.view(layout(x).unsigned)


def low_bits_as_exponent(x: Value) -> Value:
    """The power of two whose biased exponent is in the low bits of `x`."""
    return (bits_of(x) << layout(x).fraction_bits).view(x.dtype)


def sqrt(x: Value) -> Value:
    return x.intrinsic("sqrt")


def copysign(magnitude: Value, sign: Value) -> Value:
    return magnitude.intrinsic("copysign", sign)


def has_sign_bit(x: Value) -> Value:
    return bits_of(x) >= 1 << (x.bits - 1)


def at_most(x: Value, limit: float) -> Value:
    """The smaller of the two. NaN stays NaN."""
    return x.like(limit).min(x)


def at_least(x: Value, limit: float) -> Value:
    """The larger of the two. NaN stays NaN."""
    return x.like(limit).max(x)


def _horner(x: Value, coefficients: Sequence[Operand]) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The sum of `coefficients[k] * x**k`.

    A long one runs its even and odd terms as two chains, which halves the wait for each
    multiply-add. The first two terms decide the accuracy, and stay in Horner's order.
    """
    if len(coefficients) < 8:
        return _horner(x, coefficients)
    square = x * x
    even, odd = _horner(square, coefficients[2::2]), _horner(square, coefficients[3::2])
    return _horner(x, [*coefficients[:2], even, odd])


def patched(usual: Sequence[Value], rare: Value, instead: Callable[[], Sequence[Value]]) -> list[Value]:
    """`usual`, but `instead()` in the `rare` lanes. Its code runs only if there are any."""
    results = [Variable(value) for value in usual]
    with rare.builder.when(rare.any(), rare=True):
        for result, value, replacement in zip(results, usual, instead(), strict=True):
            result.set(select(rare, replacement, value))
    return [result.get() for result in results]
