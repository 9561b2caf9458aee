"""Complex arithmetic and ordering.

The formulas are the ones NumPy uses, so infinities, NaNs and signed zeros come out as they do
there. Division also rescales its operands, which NumPy's does not, so it overflows only when
the quotient does.
"""

import math
from collections.abc import Callable

import numpy as np

from lazyexpr.compiler.maths import floating
from lazyexpr.compiler.maths.elements import Complex
from lazyexpr.compiler.ssa import Value, fma, select


def choose(condition: Value, if_true: Complex, if_false: Complex) -> Complex:
    return Complex(*(select(condition, yes, no) for yes, no in zip(if_true, if_false, strict=True)))


def constant(number: complex, like: Complex) -> Complex:
    return Complex(like.real.like(number.real), like.real.like(number.imag))


def is_nan(z: Complex) -> Value:
    return floating.unordered(*z)


def is_infinite(z: Complex) -> Value:
    return floating.is_infinite(z.real) | floating.is_infinite(z.imag)


def is_finite(z: Complex) -> Value:
    return floating.is_finite(z.real) & floating.is_finite(z.imag)


def is_zero(z: Complex) -> Value:
    return z.real.eq(0) & z.imag.eq(0)


def extent(z: Complex) -> Value:
    """The larger part's magnitude: the modulus to within a factor of sqrt(2)."""
    return abs(z.real).max(abs(z.imag))


def add(a: Complex, b: Complex) -> Complex:
    return Complex(a.real + b.real, a.imag + b.imag)


def subtract(a: Complex, b: Complex) -> Complex:
    return Complex(a.real - b.real, a.imag - b.imag)


def negative(z: Complex) -> Complex:
    return Complex(-z.real, -z.imag)


def conjugate(z: Complex) -> Complex:
    return Complex(z.real, -z.imag)


def mirrored(function: Callable[[Complex], Complex]) -> Callable[[Complex], Complex]:
    """-i f(iz), for an odd function that is real on the real axis: it is f with the axes exchanged."""
    return lambda z: Complex(*reversed(function(Complex(z.imag, z.real))))


def rint(z: Complex) -> Complex:
    return Complex(floating.rint(z.real), floating.rint(z.imag))


def scale(z: Complex, factor: Value | float) -> Complex:
    return Complex(z.real * factor, z.imag * factor)


def multiply(a: Complex, b: Complex) -> Complex:
    """Fused as NumPy's vector loop is, so the two agree to the bit on processors that have fma."""
    return Complex(fma(a.real, b.real, -(a.imag * b.imag)), fma(a.real, b.imag, a.imag * b.real))


def square(z: Complex) -> Complex:
    return multiply(z, z)


def headroom(z: Complex) -> Value:
    """A power of four that moves `z` clear of overflow and of the subnormals; 1 if it is clear."""
    info, size = np.finfo(z.real.dtype), extent(z)
    lift = select(size < float(info.smallest_normal / info.eps), size.like(4.0**info.nmant), 1)
    return select(size > float(info.max) / 16, 1 / 16, lift)


def _smith(z: Complex) -> tuple[Value, Value, Value]:
    """Whether the real part is the larger, the smaller over the larger, and |z|**2 over the larger."""
    wide = abs(z.real) >= abs(z.imag)
    larger, smaller = select(wide, z.real, z.imag), select(wide, z.imag, z.real)
    ratio = smaller / larger
    return wide, ratio, larger + smaller * ratio


def divide(a: Complex, b: Complex) -> Complex:
    a_factor, b_factor = headroom(a), headroom(b)
    x, y = scale(a, a_factor)
    wide, ratio, norm = _smith(scale(b, b_factor))
    x_ratio, y_ratio = x * ratio, y * ratio
    turned = choose(wide, Complex(x + y_ratio, y - x_ratio), Complex(x_ratio + y, y_ratio - x))
    quotient = scale(scale(turned, 1 / norm), b_factor / a_factor)
    return choose(is_zero(b), scale(a, math.inf), quotient)


def reciprocal(z: Complex) -> Complex:
    factor = headroom(z)
    wide, ratio, norm = _smith(scale(z, factor))
    return scale(Complex(select(wide, 1, ratio) / norm, -select(wide, ratio, 1) / norm), factor)


def equal(a: Complex, b: Complex) -> Value:
    return a.real.eq(b.real) & a.imag.eq(b.imag)


def not_equal(a: Complex, b: Complex) -> Value:
    return ~equal(a, b)


def _lexicographic(compare: Callable[[Value, Value], Value], a: Complex, b: Complex) -> Value:
    return select(a.real.eq(b.real), compare(a.imag, b.imag), compare(a.real, b.real))


def ordering(compare: Callable[[Value, Value], Value]) -> Callable[[Complex, Complex], Value]:
    """`compare` by real part and then by imaginary part; false if any part is NaN."""
    return lambda a, b: _lexicographic(compare, a, b) & ~floating.unordered(a.imag, b.imag)


_at_least, _at_most = ordering(Value.__ge__), ordering(Value.__le__)


def maximum(a: Complex, b: Complex) -> Complex:
    return choose(is_nan(a) | _at_least(a, b), a, b)


def minimum(a: Complex, b: Complex) -> Complex:
    return choose(is_nan(a) | _at_most(a, b), a, b)


def fmax(a: Complex, b: Complex) -> Complex:
    return choose(is_nan(b) | _at_least(a, b), a, b)


def fmin(a: Complex, b: Complex) -> Complex:
    return choose(is_nan(b) | _at_most(a, b), a, b)


def clip(z: Complex, low: Complex, high: Complex) -> Complex:
    """Unlike `maximum`, NumPy's clip overlooks a bound's imaginary NaN when the real parts decide."""
    z = choose(is_nan(z) | _lexicographic(Value.__gt__, z, low), z, low)
    return choose(is_nan(z) | _lexicographic(Value.__lt__, z, high), z, high)
