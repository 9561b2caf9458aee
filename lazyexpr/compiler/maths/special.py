"""The error function and the logistic sigmoid."""

from lazyexpr.compiler.maths.coefficients import ERF, LOG2_ERFC
from lazyexpr.compiler.maths.exponential import exp2_in_range, exp_of_negative
from lazyexpr.compiler.maths.primitives import at_most, copysign, polynomial
from lazyexpr.compiler.ssa import Value, fma, select

_ERF_ROUNDS_TO_ONE = {32: 4, 64: 6}


def erf(x: Value) -> Value:
    """A polynomial below 1, and 1 - erfc above, where log(erfc) is close to a parabola."""
    size = at_most(abs(x), _ERF_ROUNDS_TO_ONE[x.bits])
    inner = fma(size, polynomial(size * size, ERF[x.bits]), size)
    complement = exp2_in_range(polynomial(size - 1, LOG2_ERFC[x.bits]), accuracy=x.bits)
    return copysign(select(size < 1, inner, 1 - complement), x)


def sigmoid(x: Value) -> Value:
    """1 / (1 + e) or e / (1 + e), for e = exp(-|x|), which cannot overflow."""
    e = exp_of_negative(-abs(x))
    numerator, inverse = select(x < 0, e, 1), 1 / (e + 1)
    estimate = numerator * inverse
    # The remainder does not go through 1 + e, so it takes back that rounding as well.
    return fma(fma(-estimate, e, numerator - estimate), inverse, estimate)
