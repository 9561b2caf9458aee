"""The logarithm of the gamma function, in double words of float64.

Both of its formulas are `base + weight * (log(argument) + offset)`, so one logarithm serves all lanes.
A large x takes Stirling's series. A small one steps by whole numbers to within a half of 2, where there
is a polynomial, and the argument is the product of those steps.
"""

import math

from lazyexpr.compiler.maths.coefficients import LOG_GAMMA, STIRLING, STIRLING_OFFSET
from lazyexpr.compiler.maths.double_word import DoubleWord, ordered_sum, precise_polynomial, times, total
from lazyexpr.compiler.maths.floating import rint
from lazyexpr.compiler.maths.primitives import patched, polynomial
from lazyexpr.compiler.maths.special import precise_log
from lazyexpr.compiler.ssa import Value, select
from lazyexpr.dtypes import F64

_MOST_STEPS = 5
_STIRLING_FROM = 2.5 + _MOST_STEPS


def _exact(x: Value) -> DoubleWord:
    return DoubleWord(x, x.like(0))


def _near_two(t: Value) -> DoubleWord:
    """log(gamma(2 + t))."""
    return times(precise_polynomial(_exact(t), LOG_GAMMA[64]), t)


def _stepped(x: Value) -> list[Value]:
    """The base, the weight and the argument for a small x."""
    whole = rint(x)
    following = ordered_sum(1, select(whole.eq(0), x, 0))
    steps = times(following, select(whole < 2, x, 1))
    for step in range(1, _MOST_STEPS + 1):
        steps = times(steps, select(whole >= 2 + step, x - step, 1))
    return [*_near_two(x - whole), *_exact(select(whole < 2, -1, x.like(1))), *steps]


def _of_positive(x: Value) -> DoubleWord:
    inverse, is_small = 1 / x, x < _STIRLING_FROM
    offset, offset_low = STIRLING_OFFSET[64]
    series = ordered_sum(offset, inverse * polynomial(inverse * inverse, STIRLING[64]))
    stirling = [series.high, series.low + offset_low, *ordered_sum(x, x.like(-0.5)), *_exact(x)]
    words = patched(stirling, is_small, lambda: _stepped(x))
    base, weight, argument = (DoubleWord(*words[first : first + 2]) for first in (0, 2, 4))
    term = times(precise_log(argument).plus(select(is_small, 0, x.like(-1))), *weight)
    high, low = total(term, base)
    return DoubleWord(high, select(high < math.inf, low, 0))


def _of_the_rest(x: Value) -> list[Value]:
    """By reflection, as pi t / sin(pi t) is gamma(1 + t) gamma(1 - t)."""
    size = abs(x)
    t = abs(size - rint(size))
    factors = times(times(ordered_sum(1, t), *ordered_sum(1, -t)), t)
    divisor = total(total(precise_log(factors), precise_log(_exact(size))), _of_positive(size))
    value = total(total(_near_two(t), _near_two(-t)), divisor.negated()).rounded()
    return [select(size < math.inf, select(t.eq(0), math.inf, value), x)]  # SciPy keeps an infinity's sign


def gammaln(operand: Value) -> Value:
    x = operand.to(F64)
    is_ordinary = (x > 0) & (x < math.inf)
    (value,) = patched([_of_positive(x).rounded()], ~is_ordinary, lambda: x.builder.outline(_of_the_rest, x))
    return value.to(operand.dtype)
