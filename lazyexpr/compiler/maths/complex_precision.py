"""Extra precision for the complex functions.

They are written for float64 parts alone, which is ample for complex64. Where complex128 needs
more than float64 has, a number travels with the rounding error that it has gathered.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from lazyexpr.compiler.maths import complex_arithmetic as cx
from lazyexpr.compiler.maths import floating
from lazyexpr.compiler.maths.double_word import DoubleWord, exact_sum, product
from lazyexpr.compiler.maths.elements import Complex
from lazyexpr.compiler.ssa import Value, select
from lazyexpr.dtypes import F64


def in_float64(function: Callable[..., Complex]) -> Callable[..., Complex]:
    """Run `function` on float64 parts, out of line so that a kernel compiles it only once."""

    def body(*values: Value) -> Complex:
        return function(*map(Complex, values[::2], values[1::2]))

    body.__name__ = f"complex_{function.__name__}"

    @functools.wraps(function)
    def call(*operands: Complex) -> Complex:
        like = operands[0].real
        real, imag = like.builder.outline(body, *(part.to(F64) for z in operands for part in z))
        return Complex(real.to(like.dtype), imag.to(like.dtype))

    return call


def dot(a: Value, b: Value, c: Value, d: Value) -> DoubleWord:
    """a * b + c * d as plain arithmetic rounds it, and what that lost."""
    left, right = product(a, b), product(c, d)
    return exact_sum(left.high, right.high).plus_small(left.low + right.low)


class Compensated(NamedTuple):
    """`value + error`, to about 100 bits of the modulus.

    `value` is what plain arithmetic gives, infinities and signed zeros included.
    """

    value: Complex
    error: Complex

    @staticmethod
    def exact(z: Complex) -> Compensated:
        return Compensated(z, cx.constant(0, z))

    @staticmethod
    def constant(words: Sequence[float], like: Complex) -> Compensated:
        """A real number, from the first two of the floats that add up to it."""
        return Compensated(cx.constant(words[0], like), cx.constant(words[1], like))

    @staticmethod
    def from_parts(real: DoubleWord, imag: DoubleWord) -> Compensated:
        return Compensated(Complex(real.high, imag.high), Complex(real.low, imag.low))

    def plus(self, other: Compensated) -> Compensated:
        total, lost = Compensated.from_parts(*map(exact_sum, self.value, other.value))
        return Compensated(total, cx.add(lost, cx.add(self.error, other.error)))

    def times(self, other: Compensated) -> Compensated:
        (a, b), (c, d) = self.value, other.value
        rounded, lost = Compensated.from_parts(dot(a, c, -b, d), dot(a, d, b, c))
        carried = cx.add(cx.multiply(self.value, other.error), cx.multiply(self.error, other.value))
        return Compensated(rounded, cx.add(lost, carried))

    def normalised(self) -> Compensated:
        """The same sum with `value` as near to it as can be. An error that overflowed is dropped."""

        def fold(value: Value, error: Value) -> DoubleWord:
            total, lost = exact_sum(value, error)
            counts = floating.is_finite(lost) & error.ne(0)
            return DoubleWord(select(counts, total, value), select(counts, lost, 0))

        return Compensated.from_parts(*map(fold, self.value, self.error))
