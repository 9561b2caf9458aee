"""Inverse trigonometric functions: a multiple of pi/4 plus an odd polynomial of at most 1/2."""

import math
from collections.abc import Sequence

from lazyexpr.compiler.maths.coefficients import ASIN, ATAN, PI
from lazyexpr.compiler.maths.primitives import copysign, has_sign_bit, patched, polynomial, sqrt
from lazyexpr.compiler.ssa import Value, fma, select


def _odd_series(t: Value, square: Value, coefficients: Sequence[float], small: Value) -> Value:
    """t + t**3 P(t**2) + small, where `small` carries the low piece of the multiple of pi."""
    return t + fma(t * square, polynomial(square, coefficients), small)


def _folded(x: Value) -> tuple[Value, Value, Value]:
    """Whether |x| > 1/2, then t and t**2. There asin|x| = pi/2 - 2 asin(t); elsewhere t is |x|."""
    size = abs(x)
    outer = size > 0.5
    square = fma(size, -0.5, 0.5).min(x * x)
    return outer, select(outer, sqrt(square), size), square


def asin(x: Value) -> Value:
    pi, pi_low, _ = PI[x.bits]
    outer, t, square = _folded(x)
    angle = _odd_series(t, square, ASIN[x.bits], select(outer, -pi_low / 4, x.like(0)))
    return copysign(select(outer, fma(angle, -2, pi / 2), angle), x)


def acos(x: Value) -> Value:
    """pi/2 - asin(x) in the middle, 2 asin(t) towards 1, and pi - 2 asin(t) towards -1."""
    pi, pi_low, _ = PI[x.bits]
    outer, t, square = _folded(x)
    signed = copysign(t, x)
    right_angles = select(x > 0.5, 0, x.like(1))
    half_or_whole = _odd_series(select(outer, signed, -x), square, ASIN[x.bits], right_angles * (pi_low / 2))
    return fma(right_angles, pi / 2, half_or_whole) * select(outer, 2, x.like(1))


def _angle(rise: Value, run: Value, leftwards: Value | None = None) -> Value:
    """The direction of (run, rise), both positive, or of its mirror image where `leftwards`.

    It is measured from the nearest axis or diagonal. The diagonal takes the ratios from 1/2
    to 2, which are those for which `rise - run` is exact.
    """
    flat, steep = rise + rise < run, rise > run + run
    numerator = select(flat, rise, select(steep, -run, rise - run))
    t = numerator / select(flat, run, select(steep, rise, rise + run))
    half_turns = select(flat, 0, select(steep, 0.5, t.like(0.25)))
    if leftwards is not None:
        t, half_turns = select(leftwards, -t, t), select(leftwards, 1 - half_turns, half_turns)
    pi, pi_low, _ = PI[t.bits]
    return fma(half_turns, pi, _odd_series(t, t * t, ATAN[t.bits], half_turns * pi_low))


def atan(x: Value) -> Value:
    return copysign(_angle(abs(x), x.like(1)), x)


def atan2(y: Value, x: Value) -> Value:
    rise, run = abs(y), abs(x)
    total = rise + run

    def same_direction() -> list[Value]:
        """A point whose coordinates can be added and divided."""
        diagonal = rise.eq(run) & total.ne(0)
        return [select(diagonal, 1, rise * 0.5), select(rise.eq(run), 1, run * 0.5)]

    sides = patched([rise, run], total.eq(0) | total.eq(math.inf), same_direction)
    return copysign(_angle(sides[0], sides[1], has_sign_bit(x)), y)
