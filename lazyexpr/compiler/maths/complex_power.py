"""Complex powers.

As in NumPy, a small whole exponent multiplies, so that 1j**2 is exactly -1, and any other takes
exp(w * log(z)). Both ways magnify rounding errors by the size of the exponent, so both are
compensated.
"""

import math
from fractions import Fraction

from lazyexpr.compiler.maths import casts, floating
from lazyexpr.compiler.maths import complex_arithmetic as cx
from lazyexpr.compiler.maths.coefficients import LN_2
from lazyexpr.compiler.maths.complex_exponential import compensated_exp
from lazyexpr.compiler.maths.complex_logarithm import log
from lazyexpr.compiler.maths.complex_precision import Compensated, in_float64
from lazyexpr.compiler.maths.double_word import split
from lazyexpr.compiler.maths.elements import Complex
from lazyexpr.compiler.maths.primitives import layout, low_bits_as_exponent, patched
from lazyexpr.compiler.ssa import Value, Variable, select
from lazyexpr.dtypes import F64, I64

_MULTIPLY_BELOW = 100  # NumPy's bound on a whole exponent
_SQUARINGS, _DEGREE = 6, 15  # pi / 2**6 leaves a Taylor remainder under 2**-110


class _Accumulator:
    """A compensated number that a loop may replace."""

    def __init__(self, initial: Compensated) -> None:
        self._parts = [Variable(part) for z in initial for part in z]

    def get(self) -> Compensated:
        parts = [part.get() for part in self._parts]
        return Compensated(Complex(*parts[:2]), Complex(*parts[2:]))

    def set(self, number: Compensated, where: Value | None = None) -> None:
        for variable, part in zip(self._parts, (*number.value, *number.error), strict=True):
            variable.set(part if where is None else select(where, part, variable.get()))


def _small_exp(z: Complex) -> Compensated:
    """exp(z) for |z| up to about pi. The Taylor series is scaled to have whole coefficients."""
    builder, one = z.real.builder, z.real.builder.constant(1, F64)
    step = Compensated.exact(cx.scale(z, 2.0**-_SQUARINGS))
    total, coefficient = _Accumulator(Compensated.exact(cx.constant(1, z))), Variable(z.real.like(1))
    with builder.count(one, _DEGREE + 1) as term:
        coefficient.set(coefficient.get() * (_DEGREE + 1 - term))
        total.set(total.get().times(step).plus(Compensated.exact(Complex(coefficient.get(), z.real.like(0)))))
    total.set(total.get().times(Compensated.constant(split(Fraction(1, math.factorial(_DEGREE))), z)))
    with builder.count(one, _SQUARINGS + 1):
        total.set(total.get().times(total.get()))
    return total.get()


def _exponent(x: Value) -> Value:
    return (x.view(I64) >> layout(x).fraction_bits) - layout(x).bias


def _compensated_log(z: Complex) -> Compensated:
    """log(z) by one step of Newton's method from the float64 result, after taking out a power of two."""
    factor = cx.headroom(z)
    lifted = cx.scale(z, factor)
    exponent = _exponent(cx.extent(lifted) * math.sqrt(2))
    near_one = cx.scale(lifted, low_bits_as_exponent((layout(factor).bias - exponent).view(F64)))
    guess = log(near_one)
    ratio = Compensated.exact(near_one).times(_small_exp(cx.negative(guess)))
    step = cx.add(cx.subtract(ratio.value, cx.constant(1, z)), ratio.error)
    doublings = Complex(casts.small_to_float64(exponent - _exponent(factor)), z.real.like(0))
    of_doublings = Compensated.exact(doublings).times(Compensated.constant(LN_2[64], z))
    value, error = Compensated(guess, step).plus(of_doublings)
    return Compensated(cx.choose(cx.is_finite(z), Complex(value.real, guess.imag), log(z)), error)


def _infinite_product(a: Complex, b: Complex) -> Complex:
    """C's second try at a product that came out NaN in both parts: an infinity keeps its direction."""

    def direction(z: Complex) -> Complex:
        infinite = cx.is_infinite(z)
        finite = Complex(*(select(infinite | part.is_nan(), 0, part) for part in z))
        return Complex(*map(select, map(floating.is_infinite, z), map(floating.sign, z), finite))

    retried = cx.scale(cx.multiply(direction(a), direction(b)), math.inf)
    undefined = cx.constant(complex(math.nan, math.nan), a)
    return cx.choose(cx.is_infinite(a) | cx.is_infinite(b), retried, undefined)


def _by_logarithm(z: Complex, w: Complex) -> Complex:
    logarithm = _compensated_log(z)
    value, error = logarithm.times(Compensated.exact(w))
    lost = value.real.is_nan() & value.imag.is_nan()
    return compensated_exp(Compensated(cx.choose(lost, _infinite_product(logarithm.value, w), value), error))


def _by_multiplying(z: Complex, count: Value) -> Complex:
    """z**count for a small count, by squaring."""
    # NumPy spells out the first three powers, which spares their infinities a product with 1 + 0j.
    unstarted = Variable((count > 0) & (count <= 3))
    product, square = _Accumulator(Compensated.exact(cx.constant(1, z))), _Accumulator(Compensated.exact(z))
    rest = Variable(abs(count))
    with count.builder.loop(lambda: (rest.get() > 0).any()):
        halved, factor = floating.floor(rest.get() * 0.5), square.get()
        odd = rest.get().ne(halved + halved)
        product.set(product.get().times(factor), where=odd)
        product.set(factor, where=odd & unstarted.get())
        unstarted.set(unstarted.get() & ~odd)
        square.set(factor.times(factor))
        rest.set(halved)
    return product.get().normalised().value


@in_float64
def power(z: Complex, w: Complex) -> Complex:
    whole = w.imag.eq(0) & (abs(w.real) < _MULTIPLY_BELOW) & floating.floor(w.real).eq(w.real)
    count, one = select(whole, w.real, 0), cx.constant(1, z)
    product = _by_multiplying(z, count)
    result = patched(product, count < 0, lambda: cx.divide(one, product))
    # A product that left the range says nothing about its reciprocal.
    is_normal = cx.is_finite(product) & (cx.extent(product) >= layout(count).smallest_normal)
    out_of_range = cx.is_finite(z) & ~is_normal
    result = patched(result, ~whole | (count < 0) & out_of_range, lambda: _by_logarithm(z, w))
    of_zero = select(w.real > 0, w.real.like(0), math.nan)
    general = cx.choose(cx.is_zero(z), Complex(of_zero, of_zero), Complex(*result))
    return cx.choose(cx.is_zero(w), one, general)
