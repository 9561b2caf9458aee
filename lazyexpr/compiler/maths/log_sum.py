"""logaddexp: the larger operand plus a term between 0 and log(2).

The term's error is the result's, so the formula fails where the result is not much larger than the
term. Those lanes are done again with more digits: float32 in float64, and float64 in double words.
"""

from lazyexpr.compiler.maths.double_word import exact_sum
from lazyexpr.compiler.maths.exponential import double_word_exp, double_word_expm1, exp_of_negative
from lazyexpr.compiler.maths.logarithm import log1p, log1p_of_double_word
from lazyexpr.compiler.maths.primitives import patched
from lazyexpr.compiler.ssa import Value, select
from lazyexpr.dtypes import F32, F64

# Relative errors, in units of half an epsilon. An ulp is at least one of them.
_TERM_ERROR = 5  # from exp and log1p; rounding the gap between the operands adds the gap
_TOLERANCE = 1.5  # which leaves half an ulp for the final addition
_TOLERANCE_FOR_FLOAT32 = 2.0**29  # float64's further bits


def logaddexp(x: Value, y: Value) -> Value:
    return _within(_TOLERANCE, x, y)


def _within(tolerance: float, x: Value, y: Value) -> Value:
    gap = select(x.eq(y), 0, abs(x - y))  # equal infinities have no difference
    term = log1p(exp_of_negative(-gap))
    result = x.max(y) + term
    doubtful = term * (gap + _TERM_ERROR) > abs(result) * tolerance
    wider = _logaddexp_in_float64 if x.dtype == F32 else _logaddexp_in_double_words
    return patched([result], doubtful, lambda: x.builder.outline(wider, x, y))[0]


def _logaddexp_in_float64(x: Value, y: Value) -> list[Value]:
    return [_within(_TOLERANCE_FOR_FLOAT32, x.to(F64), y.to(F64)).to(F32)]


def _logaddexp_in_double_words(x: Value, y: Value) -> list[Value]:
    """log1p(expm1(larger) + exp(smaller)). What cancels is then a sum of two numbers known to 104 bits."""
    first, second = double_word_expm1(x.max(y)), double_word_exp(x.min(y))
    leading = exact_sum(first.high, second.high)
    return [log1p_of_double_word(exact_sum(leading.high, leading.low + (first.low + second.low)))]
