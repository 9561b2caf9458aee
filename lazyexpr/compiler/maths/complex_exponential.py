"""The complex exponential and its family: hyperbolic and trigonometric functions.

Special values follow Annex G of the C standard, whose functions NumPy calls. A trigonometric
function is the hyperbolic one with the real and imaginary axes exchanged.
"""

import math
from collections.abc import Callable
from decimal import Decimal

from lazyexpr.compiler.maths import complex_arithmetic as cx
from lazyexpr.compiler.maths import double_word, exponential, hyperbolic, trigonometric
from lazyexpr.compiler.maths.coefficients import LN_2
from lazyexpr.compiler.maths.complex_precision import Compensated, in_float64
from lazyexpr.compiler.maths.double_word import DoubleWord
from lazyexpr.compiler.maths.elements import Complex
from lazyexpr.compiler.maths.floating import is_finite, is_infinite, signed_one, signed_zero
from lazyexpr.compiler.maths.primitives import copysign
from lazyexpr.compiler.ssa import Value, fma, select

_NEAR_OVERFLOW = 709  # exp of this is finite
_SHIFT = 688  # its exponential is all but a float64, and past what it leaves sinh and cosh are exp / 2
_EXP_SHIFT = float(Decimal(_SHIFT).exp())


def _split(x: Value) -> tuple[Value, Callable[[Value], Value]]:
    """A smaller exponent, and a function that multiplies by the exponential of the difference.

    exp(x) * sin(y) can be finite long after exp(x) is not. Two shifts cover the smallest sine.
    """
    factors = []
    for _ in range(2):
        large = x > _NEAR_OVERFLOW
        x = select(large, x - _SHIFT, x)
        factors.append(select(large, x.like(_EXP_SHIFT), 1))
    return x, lambda part: part * factors[0] * factors[1]


def _cis(angle: Value) -> Complex:
    return Complex(trigonometric.cos(angle), trigonometric.sin(angle))


def _exp(z: Complex, direction: Complex) -> Complex:
    """exp(z), given the cosine and sine of its imaginary part."""
    x, y = z
    reduced, restore = _split(x)
    real, imag = cx.scale(Complex(*map(restore, direction)), exponential.exp(reduced))
    aimless = ~is_finite(y)
    vanishes = aimless & x.eq(-math.inf)
    real = select(vanishes, 0, select(aimless & x.eq(math.inf), x, real))
    return Complex(real, select(vanishes | y.eq(0), signed_zero(y), imag))


@in_float64
def exp(z: Complex) -> Complex:
    return _exp(z, _cis(z.imag))


def compensated_exp(exponent: Compensated) -> Complex:
    """An exponent's rounding error is a relative error in the result, so it must be applied too."""
    z, error = exponent.normalised()
    growth = select(abs(z.real) < 4 * _NEAR_OVERFLOW, error.real, 0)
    direction, (cosine, sine) = _cis(z.imag), _cis(error.imag)
    nudge = Complex(fma(cosine, growth, cosine - 1), fma(sine, growth, sine))  # exp(error) - 1
    return _exp(z, cx.add(direction, cx.multiply(direction, nudge)))


@in_float64
def exp2(z: Complex) -> Complex:
    ln2 = Compensated.constant(LN_2[64], z)
    # The parts are scaled apart, since a complex product would spread a NaN from one to the other.
    error = Compensated.exact(z).times(ln2).error
    return compensated_exp(Compensated(cx.scale(z, ln2.value.real), error))


@in_float64
def expm1(z: Complex) -> Complex:
    """C has no such function. By NumPy's formula, inf + 0j gives inf + nan j."""
    x, direction = z.real, _cis(z.imag)
    cosine, sine = direction
    versine = select(cosine > 0.5, sine * sine / (1 + cosine), 1 - cosine)
    power = _exp(z, direction)
    may_cancel = (x > -1) & (x < _NEAR_OVERFLOW)
    real = select(may_cancel, fma(exponential.expm1(x), cosine, -versine), power.real - 1)
    return cx.choose(is_finite(z.imag) & (x < math.inf), Complex(real, power.imag), cx.scale(direction, x))


def _hyperbolic_products(x: Value, of_sinh: Value, of_cosh: Value) -> tuple[Value, Value]:
    """sinh(x) * of_sinh and cosh(x) * of_cosh, without overflow on the way."""
    reduced, restore = _split(abs(x))
    odd, even = copysign(hyperbolic.sinh(reduced), x), hyperbolic.cosh(reduced)
    return odd * restore(of_sinh), even * restore(of_cosh)


@in_float64
def sinh(z: Complex) -> Complex:
    x, y = z
    real, imag = _hyperbolic_products(x, *_cis(y))
    unturned = ~is_finite(y) & (x.eq(0) | is_infinite(x))
    return Complex(select(unturned, abs(x), real), select(y.eq(0), y, imag))


@in_float64
def cosh(z: Complex) -> Complex:
    x, y = z
    cosine, sine = _cis(y)
    imag, real = _hyperbolic_products(x, sine, cosine)
    aimless = ~is_finite(y)
    imag = select(y.eq(0), y * signed_one(x), select(aimless & x.eq(0), 0, imag))
    return Complex(select(aimless & is_infinite(x), math.inf, real), imag)


@in_float64
def tanh(z: Complex) -> Complex:
    """(h + it) / (1 + iht), with h = tanh(x) and t = tan(y), which magnifies the error of neither."""
    x, y = z
    h, t = hyperbolic.tanh(x), trigonometric.tan(y)
    decay = exponential.exp(-2 * abs(x))
    sech_squared = select(abs(x) < 1, fma(-h, h, 1), 4 * decay / fma(decay, decay + 2, 1))
    ht = double_word.product(h, t)

    def over_norm(numerator: DoubleWord, sign: Value) -> Value:
        high, low = double_word.quotient(numerator, norm)
        return select(sign.eq(0), sign, copysign(high + low, sign))

    norm = double_word.times(ht, *ht).plus(h.like(1))
    real = over_norm(double_word.times(ht, t).plus(h), x)
    imag = over_norm(double_word.product(t, sech_squared), t)
    limit = Complex(signed_one(x), signed_zero(y))
    return cx.choose(is_infinite(x) & ~is_finite(y), limit, Complex(real, imag))


sin, tan = cx.mirrored(sinh), cx.mirrored(tanh)


def cos(z: Complex) -> Complex:
    return cosh(Complex(-z.imag, z.real))
