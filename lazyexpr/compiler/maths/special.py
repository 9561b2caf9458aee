"""The error function and the normal distribution, the logistic function, and weighted logarithms.

`ndtri` needs a logarithm of more than the usual digits, so it works in float64 whatever its operand.
"""

import math

from lazyexpr.compiler.maths.coefficients import (
    CENTRAL_QUANTILE,
    ERF,
    ERFC,
    ERFC_SLOPE,
    LOG2_ERFC,
    SQRT_HALF,
    TAIL_QUANTILE,
)
from lazyexpr.compiler.maths.double_word import (
    DoubleWord,
    ordered_sum,
    precise_polynomial,
    product,
    quotient,
    square_root,
    times,
)
from lazyexpr.compiler.maths.exponential import exp2_in_range, exp_of_negative, times_exp_of_negative
from lazyexpr.compiler.maths.logarithm import log_of_double_word, unrounded_log, unrounded_log1p
from lazyexpr.compiler.maths.power import double_word_log
from lazyexpr.compiler.maths.primitives import at_most, copysign, patched, polynomial
from lazyexpr.compiler.ssa import Value, fma, select
from lazyexpr.dtypes import F64

_ERF_ROUNDS_TO_ONE = {32: 4, 64: 6}
_ERFC_ROUNDS_TO_ZERO = {32: 11, 64: 28}
_CENTRAL_WIDTH = 6.25  # of the quantiles that one polynomial serves, in -log(4 p (1 - p))
_TAIL_CENTRE = 4.25


def erf(x: Value) -> Value:
    """A polynomial below 1, and 1 - erfc above, where log(erfc) is close to a parabola."""
    size = at_most(abs(x), _ERF_ROUNDS_TO_ONE[x.bits])
    inner = fma(size, polynomial(size * size, ERF[x.bits]), size)
    complement = exp2_in_range(polynomial(size - 1, LOG2_ERFC[x.bits]), accuracy=x.bits)
    return copysign(select(size < 1, inner, 1 - complement), x)


def _upper_tail(x: DoubleWord, square: DoubleWord, scale: float) -> Value:
    """scale * erfc(x), for x >= 0. Without exp(-x**2) and 1 / (x + 1/2), what is left is nearly flat."""
    like, bits = x.high.like, x.high.bits
    share = quotient(DoubleWord(like(8), like(0)), x.plus(like(4)))
    q = ordered_sum(1, -share.high).plus_small(-share.low)
    flat = ordered_sum(0.5, polynomial(q.high, ERFC[bits]))
    flat = flat.plus_small(q.low * polynomial(q.high, ERFC_SLOPE[bits]))
    return times_exp_of_negative(quotient(flat, x.plus(like(0.5))).scaled(scale), square.negated())


def erfc(x: Value) -> Value:
    size = at_most(abs(x), _ERFC_ROUNDS_TO_ZERO[x.bits])
    tail = _upper_tail(DoubleWord(size, x.like(0)), product(size, size), 1)
    return select(x < 0, 2 - tail, tail)


def ndtr(x: Value) -> Value:
    """erfc(-x / sqrt(2)) / 2. Rounding that argument would cost as many ulps as x**2."""
    size = at_most(abs(x), _ERFC_ROUNDS_TO_ZERO[x.bits] * 1.4)
    high, low = SQRT_HALF[x.bits]
    tail = _upper_tail(product(size, high).plus_small(size * low), product(size, size * 0.5), 0.5)
    return select(x > 0, 1 - tail, tail)


def precise_log(x: DoubleWord) -> DoubleWord:
    """For a finite, positive float64."""
    return ordered_sum(*double_word_log(x.high).plus_small(x.low / x.high))


def _tail_quantile(p: Value) -> list[Value]:
    w = precise_log(DoubleWord(p, p.like(0))).negated()
    shape = precise_polynomial(precise_log(w).plus(p.like(-_TAIL_CENTRE)), TAIL_QUANTILE[64])
    return [
        select(p > 0, times(shape, *square_root(w)).rounded(), select(p.eq(0), math.inf, p.like(math.nan)))
    ]


def ndtri(probability: Value) -> Value:
    """A polynomial in the logarithm of the variance p (1 - p), and another for one p in a thousand."""
    p = probability.to(F64)
    lesser = select(p > 0.5, 1 - p, p)  # exact
    w = precise_log(times(ordered_sum(1, -lesser), lesser * 4)).negated()
    shape = precise_polynomial(w.plus(p.like(-_CENTRAL_WIDTH / 2)), CENTRAL_QUANTILE[64])
    central = times(shape, *ordered_sum(0.5, -lesser)).rounded()
    is_tail = ~(w.high < _CENTRAL_WIDTH)
    (size,) = patched([central], is_tail, lambda: p.builder.outline(_tail_quantile, lesser))
    return copysign(size, p - 0.5).to(probability.dtype)


def logit(p: Value) -> Value:
    return log_of_double_word(quotient(DoubleWord(p, p.like(0)), ordered_sum(1, -p)))


def _weighted(x: Value, y: Value, logarithm: DoubleWord) -> Value:
    """Rounding the logarithm first could cost more than 2 ulp in all."""
    plain = x * logarithm.high
    is_ordinary = plain.ne(0) & (abs(plain) < math.inf)
    value = select(is_ordinary, fma(x, logarithm.high, x * logarithm.low), plain)
    return select(x.eq(0) & ~y.is_nan(), 0, value)


def xlogy(x: Value, y: Value) -> Value:
    return _weighted(x, y, unrounded_log(y))


def xlog1py(x: Value, y: Value) -> Value:
    return _weighted(x, y, unrounded_log1p(y))


def sigmoid(x: Value) -> Value:
    """1 / (1 + e) or e / (1 + e), for e = exp(-|x|), which cannot overflow."""
    e = exp_of_negative(-abs(x))
    numerator, inverse = select(x < 0, e, 1), 1 / (e + 1)
    estimate = numerator * inverse
    # The remainder does not go through 1 + e, so it takes back that rounding as well.
    return fma(fma(-estimate, e, numerator - estimate), inverse, estimate)
