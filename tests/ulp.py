"""Errors in units of the last place of the true value, against a reference with more digits."""

import ml_dtypes
import mpmath
import numpy as np

LONG_DOUBLE_IS_WIDER = np.finfo(np.longdouble).nmant > np.finfo(np.float64).nmant


def ulp_error(got, true):
    """For arrays of real numbers, where `true` has a wider type.

    Infinity counts as the number after the largest finite one. A NaN on one side only is
    infinitely wrong.
    """
    info = ml_dtypes.finfo(got.dtype)

    def split(values):
        fraction, exponent = np.frexp(values)
        beyond = np.isinf(values) | (exponent > info.maxexp)
        fraction[beyond], exponent[beyond] = np.copysign(0.5, values[beyond]), info.maxexp + 1
        return fraction, exponent

    (fraction, exponent), (true_fraction, true_exponent) = split(got.astype(true.dtype)), split(true)
    binade = np.where(true == 0, info.minexp, true_exponent - 1)
    place = np.clip(binade, info.minexp, info.maxexp - 1) - info.nmant
    error = abs(np.ldexp(fraction, exponent - place) - np.ldexp(true_fraction, true_exponent - place))
    return np.where(np.isnan(got) & np.isnan(true), 0, np.where(np.isnan(error), np.inf, error))


def exact_ulp_error(got, true):
    """For one number and its mpmath value. A complex error is in ulps of the modulus.

    A part that overflows must be the right infinity.
    """
    info, error = np.finfo(got.dtype), mpmath.mpf(0)
    for ours, theirs in ((got.real, true.real), (got.imag, true.imag)):
        if np.isfinite(ours):
            error = mpmath.hypot(error, float(ours) - theirs)
        elif not (abs(theirs) > float(info.max) and ours == np.inf * int(mpmath.sign(theirs))):
            return np.inf
    exponent = mpmath.frexp(max(abs(true), float(info.smallest_normal)))[1]
    return float(mpmath.ldexp(error, info.nmant + 1 - exponent))


def worst(errors, operands):
    """The largest error, and the operands that gave it."""
    place = np.argmax(errors)
    return float(errors[place]), [operand[place] for operand in operands]


def assert_within(bound, errors, operands):
    error, where = worst(errors, operands)
    assert error <= bound, f"{error} ulp at {where}"
