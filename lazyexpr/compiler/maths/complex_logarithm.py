"""The complex functions that have a branch cut: logarithms, the square root and the inverse functions.

On a cut the sign of a zero picks the side. Special values follow Annex G of the C standard.
"""

import math

from lazyexpr.compiler.maths import complex_arithmetic as cx
from lazyexpr.compiler.maths import floating, hyperbolic, logarithm, primitives
from lazyexpr.compiler.maths.complex_precision import dot, in_float64
from lazyexpr.compiler.maths.double_word import exact_sum
from lazyexpr.compiler.maths.elements import Complex
from lazyexpr.compiler.maths.floating import is_infinite, signed_one
from lazyexpr.compiler.maths.inverse_trigonometric import atan2
from lazyexpr.compiler.maths.power import hypot
from lazyexpr.compiler.maths.primitives import copysign
from lazyexpr.compiler.ssa import Value, fma, select

_SQUARE_LIMIT = 2.0**450  # within this factor of 1, a square and its rounding error are normal numbers
_RESCALE = 700  # this many doublings or halvings bring any other number within it


def modulus(z: Complex) -> Value:
    return hypot(*z)


def sign(z: Complex) -> Complex:
    scaled = cx.scale(z, cx.headroom(z))
    size = modulus(scaled)
    infinite = Complex(*map(is_infinite, z))
    axis = Complex(*(select(along, signed_one(part), 0) for along, part in zip(infinite, z, strict=True)))
    unit = Complex(scaled.real / size, scaled.imag / size)
    direction = cx.choose(infinite.real ^ infinite.imag, axis, unit)
    return cx.choose(size.eq(0), cx.constant(0, z), direction)


@in_float64
def sqrt(z: Complex) -> Complex:
    x, y = z
    factor = cx.headroom(z)
    scaled = cx.scale(z, factor)
    larger = primitives.sqrt((abs(scaled.real) + modulus(scaled)) * 0.5) / primitives.sqrt(factor)
    smaller = select(larger.eq(0), 0, abs(y) / (larger + larger))
    root = cx.choose(x >= 0, Complex(larger, smaller), Complex(smaller, larger))
    real, imag = cx.choose(is_infinite(y), cx.constant(complex(math.inf, math.inf), z), root)
    return Complex(real, copysign(imag, y))


def _log(z: Complex, real_error: Value) -> Complex:
    """log(z + real_error). |z|**2 is kept to double length, since near 1 its low bits are the answer."""
    size = cx.extent(z)
    large, small = size > _SQUARE_LIMIT, size < 1 / _SQUARE_LIMIT
    factor = select(large, 2.0**-_RESCALE, select(small, size.like(2.0**_RESCALE), 1))
    halvings = select(large, _RESCALE, select(small, size.like(-_RESCALE), 0))
    x, y = cx.scale(z, factor)
    norm, lost = dot(x, x, y, y)
    error = real_error * factor
    correction = fma(x + x, error, fma(error, error, lost)) / norm
    log_norm = logarithm.log(norm) + select(floating.is_finite(correction), correction, 0)
    real = fma(halvings, math.log(2), 0.5 * log_norm)
    return Complex(select(cx.is_infinite(z), math.inf, real), atan2(z.imag, z.real))


@in_float64
def log(z: Complex) -> Complex:
    return _log(z, z.real.like(0))


@in_float64
def log1p(z: Complex) -> Complex:
    real, lost = exact_sum(z.real, z.real.like(1))
    return _log(Complex(real, z.imag), lost)


@in_float64
def log2(z: Complex) -> Complex:
    return cx.scale(log(z), math.log2(math.e))


@in_float64
def log10(z: Complex) -> Complex:
    return cx.scale(log(z), math.log10(math.e))


def _is_huge(z: Complex) -> Value:
    return cx.is_infinite(z) | (abs(z.real) + abs(z.imag) > _SQUARE_LIMIT)


@in_float64
def _elliptic(z: Complex) -> Complex:
    """The pair (sqrt(a**2 - x**2), acosh(a)), where a is the mean distance of `z` from -1 and 1.

    The first makes a right triangle with x whose angles are the real parts of asin and acos,
    and the second is the size of their imaginary parts. Both a - 1 and a - x would cancel, so
    they are written as sums of positive terms, after Hull, Fairgrieve and Tang (1997).
    """
    x, y = abs(z.real), abs(z.imag)
    huge = _is_huge(z)
    x, y = cx.scale(Complex(x, y), select(huge, x.like(0.5), 1))
    far, near = hypot(x + 1, y), hypot(x - 1, y)
    mean = 0.5 * (far + near)
    far_sum, near_sum = far + (x + 1), near + abs(x - 1)

    def root(weight: Value, has_gap: Value) -> Value:
        """sqrt(weight * (a - t)), for t = 1 or x. Without a gap y**2 is a factor, which may underflow."""
        twice = select(has_gap, y * y / far_sum + near_sum, 1 / far_sum + 1 / near_sum)
        return primitives.sqrt(0.5 * weight * twice) * select(has_gap, 1, y)

    side = select(x.eq(0) & y.is_nan(), 1, select(huge, abs(z.imag), root(mean + x, x <= 1)))
    height = hyperbolic.asinh(select(huge, far, root(mean + 1, x >= 1)))
    return Complex(side, select(huge, height + math.log(2), height))


@in_float64
def asin(z: Complex) -> Complex:
    side, height = _elliptic(z)
    return Complex(atan2(z.real, side), copysign(height, z.imag))


@in_float64
def acos(z: Complex) -> Complex:
    side, height = _elliptic(z)
    return Complex(atan2(side, z.real), -copysign(height, z.imag))


def acosh(z: Complex) -> Complex:
    angle, height = acos(z)
    return Complex(abs(height), copysign(angle, z.imag))


@in_float64
def atanh(z: Complex) -> Complex:
    x, y = abs(z.real), abs(z.imag)
    gap = 1 - x
    real = 0.25 * logarithm.log1p(4 * x / fma(gap, gap, y * y))
    imag = 0.5 * atan2(y + y, fma(-y, y, fma(-x, x, 1)))
    at_pole = x.eq(1) & (y < 1 / _SQUARE_LIMIT)
    real = select(at_pole, 0.5 * (math.log(2) - logarithm.log(y)), select(x.eq(0), x, real))
    huge = _is_huge(z)
    real = select(cx.is_infinite(z), 0, select(huge, cx.reciprocal(Complex(x, y)).real, real))
    imag = select(huge & ~y.is_nan(), math.pi / 2, imag)
    return Complex(copysign(real, z.real), copysign(imag, z.imag))


asinh, atan = cx.mirrored(asin), cx.mirrored(atanh)
