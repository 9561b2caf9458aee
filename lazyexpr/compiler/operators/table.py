"""Every elementwise operator: its names, NumPy counterpart, summary, lowerings, cost and derivatives.

See `declaration` and `slopes` for the notation.
"""

import math
import operator as op
from collections.abc import Callable

import numpy as np

from lazyexpr.compiler.maths import (
    casts,
    complex_exponential,
    complex_logarithm,
    complex_power,
    exponential,
    floating,
    half,
    hyperbolic,
    integer,
    inverse_trigonometric,
    log_sum,
    logarithm,
    philox,
    power,
    primitives,
    trigonometric,
)
from lazyexpr.compiler.maths import complex_arithmetic as cx
from lazyexpr.compiler.maths.elements import Element, parts
from lazyexpr.compiler.operators import promotion, references, slopes
from lazyexpr.compiler.operators.declaration import declare
from lazyexpr.compiler.operators.operator import Lowering, Operator
from lazyexpr.compiler.operators.slopes import same
from lazyexpr.compiler.operators.special_functions import SPECIAL_FUNCTIONS
from lazyexpr.compiler.ssa import Value, fma, select
from lazyexpr.dtypes import BOOL, F32, F64, U64


def _unchanged(x: Element) -> Element:
    return x


def _always(answer: bool) -> Lowering:
    return lambda x: x.builder.constant(answer, BOOL, x.lanes)


def _rescaled(numerator: float, denominator: float) -> Lowering:
    """NumPy divides the two in the operand's precision."""
    return lambda x: x * float(np.divide(numerator, denominator, dtype=x.dtype))


def _on_truth(connective: Lowering) -> dict[str, Lowering]:
    return {"biufc": lambda *operands: connective(*map(casts.truth, operands))}


def _ordering(compare: Callable[[Value, Value], Value]) -> dict[str, Lowering]:
    return {"bf": compare, "iu": integer.comparison(compare), "c": cx.ordering(compare)}


def _equality(compare: Callable[[Value, Value], Value], of_complex: Lowering) -> dict[str, Lowering]:
    return {**_ordering(compare), "c": of_complex}


def _extremum(of_integers: Lowering, of_floats: Lowering, of_complex: Lowering) -> dict[str, Lowering]:
    """Between zeros of opposite sign NumPy's float16 loops pick the other one."""
    return {"biu": of_integers, "f": of_floats, "h": lambda a, b: of_floats(b, a), "c": of_complex}


# fmt: off
_ARITHMETIC = [
    declare("add", np.add, "x1 + x2.",
            {"b": op.or_, "iuf": op.add, "c": cx.add}, cost={"c": 2}, slopes=(same, same)),
    declare("subtract", np.subtract, "x1 - x2.",
            {"iuf": op.sub, "c": cx.subtract}, cost={"c": 2}, slopes=(same, lambda g: -g)),
    declare("multiply", np.multiply, "x1 * x2.",
            {"b": op.and_, "iuf": op.mul, "c": cx.multiply}, cost={"c": 4},
            slopes=(lambda g, x2: g * x2, lambda g, x1: g * x1)),
    declare("divide", np.divide, "x1 / x2, in floating point.",
            {"f": op.truediv, "c": cx.divide}, cost={"f": 4, "c": 50},
            slopes=(lambda g, x2: g / x2, lambda g, x2, y: -g * y / x2)),
    declare("floor_divide", np.floor_divide, "x1 // x2. An integer divided by zero gives 0.",
            {"iu": integer.floor_divide, "f": floating.floor_divide}, cost={"iu": 14, "f": 35},
            slopes=(None, None)),
    declare("remainder", np.remainder, "x1 % x2, which has the sign of x2.",
            {"iu": integer.remainder, "f": floating.remainder}, cost={"iu": 16, "f": 25},
            slopes=(same, lambda g, x1, x2: -g * (x1 // x2))),
    declare("fmod", np.fmod, "The remainder of x1 / x2 that has the sign of x1.",
            {"iu": integer.fmod, "f": floating.fmod}, cost=18, rounds=False,
            slopes=(same, lambda m, g, x1, x2, y: g * m.rint((y - x1) / x2))),
    declare("fma", references.fma, "x1 * x2 + x3, rounded once.",
            {"b": lambda a, b, c: a & b | c, "iu": lambda a, b, c: a * b + c, "f": fma, "hV": half.fma},
            arity=3, types=promotion.real_only("fma", promotion.common),
            slopes=(lambda g, x2: g * x2, lambda g, x1: g * x1, same)),
    declare("negative", np.negative, "-x.",
            {"iuf": op.neg, "c": cx.negative}, rounds=False, slopes=(lambda g: -g,)),
    declare("positive", np.positive, "+x.",
            {"iufc": _unchanged}, cost=0, rounds=False, slopes=(same,)),
    declare("square", np.square, "x * x.",
            {"iuf": lambda x: x * x, "c": cx.square}, cost={"c": 4}, slopes=(lambda g, x: g * (x + x),)),
    declare("reciprocal", np.reciprocal, "1 / x, in the dtype of x.",
            {"iu": integer.reciprocal, "f": lambda x: 1 / x, "c": cx.reciprocal}, cost={"iuf": 4, "c": 30},
            slopes=(lambda g, y: -g * y * y,)),
]

_SIGNS_AND_PARTS = [
    declare("abs absolute", np.absolute, "The absolute value, or the modulus of a complex number.",
            {"bu": _unchanged, "if": abs, "c": complex_logarithm.modulus}, cost={"c": 25}, rounds=False,
            slopes=(lambda m, g, x: g * m.sign(x),)),
    declare("fabs", np.fabs, "The absolute value, in floating point.",
            {"f": abs}, rounds=False, slopes=(lambda m, g, x: g * m.sign(x),)),
    declare("sign", np.sign, "-1, 0 or 1, or x / abs(x) for a complex number.",
            {"iu": integer.sign, "f": floating.sign, "c": complex_logarithm.sign},
            cost={"iuf": 4, "c": 50}, rounds=False, slopes=(None,)),
    declare("signbit", np.signbit, "Whether the sign bit is set, as it is in -0.0.",
            {"f": primitives.has_sign_bit}),
    declare("copysign", np.copysign, "The magnitude of x1 with the sign of x2.",
            {"f": primitives.copysign}, cost=2, rounds=False,
            slopes=(lambda m, g, x1, y: g * m.sign(x1) * m.sign(y), None)),
    declare("nextafter", np.nextafter, "The float next to x1 in the direction of x2.",
            {"f": floating.nextafter, "h": half.nextafter, "V": half.bfloat16_nextafter},
            cost=12, rounds=False, slopes=(same, None)),
    declare("conj conjugate", np.conjugate, "The complex conjugate.",
            {"iuf": _unchanged, "c": cx.conjugate}, rounds=False, slopes=(same,)),
    declare("real", lambda x: np.array(np.real(x)), "The real part.",
            {"biufc": lambda x: parts(x)[0]},
            cost=0, arity=1, types=promotion.part, public=False, rounds=False, slopes=(same,)),
    declare("imag", lambda x: np.array(np.imag(x)), "The imaginary part.",
            {"biuf": lambda x: x.like(0), "c": lambda z: z.imag},
            cost=0, arity=1, types=promotion.part, public=False, rounds=False, slopes=(None,)),
]

_ROUNDING = [
    declare("floor", np.floor, "The largest whole number that is at most x.",
            {"biu": _unchanged, "f": floating.floor}, rounds=False, slopes=(None,)),
    declare("ceil", np.ceil, "The smallest whole number that is at least x.",
            {"biu": _unchanged, "f": floating.ceil}, rounds=False, slopes=(None,)),
    declare("trunc", np.trunc, "x without its fractional part.",
            {"biu": _unchanged, "f": floating.trunc}, rounds=False, slopes=(None,)),
    declare("rint", np.rint, "The nearest whole number, with ties to even, in floating point.",
            {"f": floating.rint, "c": cx.rint}, rounds=False, slopes=(None,)),
    declare("round", np.round, "The nearest whole number, with ties to even.",
            {"iu": _unchanged, "f": floating.rint, "c": cx.rint},
            arity=1, types=promotion.whole, public=False, rounds=False, slopes=(None,)),
    declare("cast", np.asarray, "x in another dtype.",
            {"biufc": casts.cast}, arity=1, types=promotion.common, public=False, slopes=(same,)),
]

_COMPARISONS = [
    declare("equal", np.equal, "x1 == x2.", _equality(Value.eq, cx.equal)),
    declare("not_equal", np.not_equal, "x1 != x2.", _equality(Value.ne, cx.not_equal)),
    declare("less", np.less, "x1 < x2.", _ordering(op.lt)),
    declare("less_equal", np.less_equal, "x1 <= x2.", _ordering(op.le)),
    declare("greater", np.greater, "x1 > x2.", _ordering(op.gt)),
    declare("greater_equal", np.greater_equal, "x1 >= x2.", _ordering(op.ge)),
    declare("isnan", np.isnan, "Whether x is NaN.",
            {"biu": _always(False), "f": Value.is_nan, "c": cx.is_nan}),
    declare("isinf", np.isinf, "Whether x is infinite.",
            {"biu": _always(False), "f": floating.is_infinite, "c": cx.is_infinite}),
    declare("isfinite", np.isfinite, "Whether x is neither infinite nor NaN.",
            {"biu": _always(True), "f": floating.is_finite, "c": cx.is_finite}),
]

_CHOICES = [
    declare("maximum", np.maximum, "The larger of x1 and x2, or NaN if either is NaN.",
            _extremum(Value.max, floating.maximum, cx.maximum) | {"b": op.or_}, cost={"f": 3, "c": 10},
            rounds=False, slopes=slopes.of_extremum(op.gt, nan_wins=True)),
    declare("minimum", np.minimum, "The smaller of x1 and x2, or NaN if either is NaN.",
            _extremum(Value.min, floating.minimum, cx.minimum) | {"b": op.and_}, cost={"f": 3, "c": 10},
            rounds=False, slopes=slopes.of_extremum(op.lt, nan_wins=True)),
    declare("fmax", np.fmax, "The larger of x1 and x2, ignoring a NaN.",
            _extremum(Value.max, floating.fmax, cx.fmax), cost={"f": 3, "c": 10}, rounds=False,
            slopes=slopes.of_extremum(op.gt, nan_wins=False)),
    declare("fmin", np.fmin, "The smaller of x1 and x2, ignoring a NaN.",
            _extremum(Value.min, floating.fmin, cx.fmin), cost={"f": 3, "c": 10}, rounds=False,
            slopes=slopes.of_extremum(op.lt, nan_wins=False)),
    declare("clip", np.clip, "x1 raised to at least x2 and then lowered to at most x3.",
            {"biu": lambda x, low, high: x.max(low).min(high), "f": floating.clip, "c": cx.clip},
            cost={"biu": 2, "f": 6, "c": 16}, arity=3, types=promotion.common, public=False, rounds=False,
            slopes=slopes.OF_CLIP),
    declare("where", np.where, "x2 where x1 is true and x3 elsewhere.",
            {"biuf": select, "c": cx.choose}, arity=3, types=promotion.where, public=False, rounds=False,
            slopes=(None, lambda m, g, x1: m.where(x1, g, 0), lambda m, g, x1: m.where(x1, 0, g))),
]

_BITS_AND_LOGIC = [
    declare("bitwise_and", np.bitwise_and, "x1 & x2.", {"biu": op.and_}),
    declare("bitwise_or", np.bitwise_or, "x1 | x2.", {"biu": op.or_}),
    declare("bitwise_xor", np.bitwise_xor, "x1 ^ x2.", {"biu": op.xor}),
    declare("bitwise_invert invert", np.invert, "~x.", {"biu": op.invert}),
    declare("bitwise_left_shift left_shift", np.left_shift, "x1 << x2.", {"iu": integer.shift_left}, cost=3),
    declare("bitwise_right_shift right_shift", np.right_shift, "x1 >> x2.",
            {"iu": integer.shift_right}, cost=3),
    declare("logical_and", np.logical_and, "Whether both x1 and x2 are nonzero.", _on_truth(op.and_)),
    declare("logical_or", np.logical_or, "Whether x1 or x2 is nonzero.", _on_truth(op.or_)),
    declare("logical_xor", np.logical_xor, "Whether just one of x1 and x2 is nonzero.", _on_truth(op.xor)),
    declare("logical_not", np.logical_not, "Whether x is zero.", _on_truth(op.invert)),
]

_POWERS_AND_LOGARITHMS = [
    declare("sqrt", np.sqrt, "The square root.",
            {"f": primitives.sqrt, "c": complex_logarithm.sqrt}, cost={"f": 5, "c": 70},
            slopes=(lambda g, y: g / (y + y),)),
    declare("cbrt", np.cbrt, "The cube root.",
            {"f": power.cbrt}, cost=35, slopes=(lambda g, y: g / (3 * y * y),)),
    declare("hypot", np.hypot, "sqrt(x1**2 + x2**2), without overflow on the way.",
            {"f": power.hypot}, cost=25,
            slopes=(lambda m, g, x1, y: g * slopes.cosine(m, x1, y),
                    lambda m, g, x2, y: g * slopes.cosine(m, x2, y))),
    declare("pow power", np.power, "x1 ** x2.",
            {"iu": integer.power, "f": power.power, "c": complex_power.power},
            cost={"iu": 30, "f": 80, "c": 1200}, slopes=slopes.OF_POWER),
    declare("float_power", np.float_power, "x1 ** x2, in double precision.",
            {"f": power.power, "c": complex_power.power}, cost={"f": 80, "c": 1200}, slopes=slopes.OF_POWER),
    declare("exp", np.exp, "e ** x.",
            {"f": exponential.exp, "c": complex_exponential.exp}, cost={"f": 18, "c": 100},
            slopes=(lambda g, y: g * y,)),
    declare("exp2", np.exp2, "2 ** x.",
            {"f": exponential.exp2, "c": complex_exponential.exp2}, cost={"f": 16, "c": 200},
            slopes=(lambda g, y: g * y * math.log(2),)),
    declare("expm1", np.expm1, "exp(x) - 1, accurate near zero.",
            {"f": exponential.expm1, "c": complex_exponential.expm1}, cost={"f": 25, "c": 140},
            slopes=(lambda m, g, x: g * m.exp(x),)),
    declare("log", np.log, "The natural logarithm.",
            {"f": logarithm.log, "c": complex_logarithm.log}, cost={"f": 25, "c": 120},
            slopes=(lambda g, x: g / x,)),
    declare("log2", np.log2, "The logarithm to base 2.",
            {"f": logarithm.log2, "c": complex_logarithm.log2}, cost={"f": 28, "c": 120},
            slopes=(lambda g, x: g / (x * math.log(2)),)),
    declare("log10", np.log10, "The logarithm to base 10.",
            {"f": logarithm.log10, "c": complex_logarithm.log10}, cost={"f": 28, "c": 120},
            slopes=(lambda g, x: g / x / math.log(10),)),
    declare("log1p", np.log1p, "log(1 + x), accurate near zero.",
            {"f": logarithm.log1p, "c": complex_logarithm.log1p}, cost={"f": 32, "c": 130},
            slopes=(lambda g, x: g / (1 + x),)),
    declare("logaddexp", np.logaddexp, "log(exp(x1) + exp(x2)), without overflow on the way.",
            {"f": log_sum.logaddexp}, cost=70,
            slopes=(slopes.of_logaddexp, lambda m, g, x1, x2: slopes.of_logaddexp(m, g, x2, x1))),
]

_TRIGONOMETRY = [
    declare("deg2rad radians", np.deg2rad, "An angle in degrees, in radians.",
            {"f": _rescaled(math.pi, 180)}, slopes=(lambda g: g * (math.pi / 180),)),
    declare("rad2deg degrees", np.rad2deg, "An angle in radians, in degrees.",
            {"f": _rescaled(180, math.pi)}, slopes=(lambda g: g * (180 / math.pi),)),
    declare("sin", np.sin, "The sine of an angle in radians.",
            {"f": trigonometric.sin, "c": complex_exponential.sin}, cost={"f": 30, "c": 150},
            slopes=(lambda m, g, x: g * m.cos(x),)),
    declare("cos", np.cos, "The cosine of an angle in radians.",
            {"f": trigonometric.cos, "c": complex_exponential.cos}, cost={"f": 30, "c": 150},
            slopes=(lambda m, g, x: -g * m.sin(x),)),
    declare("tan", np.tan, "The tangent of an angle in radians.",
            {"f": trigonometric.tan, "c": complex_exponential.tan}, cost={"f": 40, "c": 150},
            slopes=(lambda g, y: g * (1 + y * y),)),
    declare("asin arcsin", np.arcsin, "The inverse sine.",
            {"f": inverse_trigonometric.asin, "c": complex_logarithm.asin}, cost={"f": 30, "c": 250},
            slopes=(lambda m, g, x: g / m.sqrt((1 - x) * (1 + x)),)),
    declare("acos arccos", np.arccos, "The inverse cosine.",
            {"f": inverse_trigonometric.acos, "c": complex_logarithm.acos}, cost={"f": 30, "c": 250},
            slopes=(lambda m, g, x: -g / m.sqrt((1 - x) * (1 + x)),)),
    declare("atan arctan", np.arctan, "The inverse tangent.",
            {"f": inverse_trigonometric.atan, "c": complex_logarithm.atan}, cost={"f": 30, "c": 200},
            slopes=(lambda g, x: g / (1 + x * x),)),
    declare("atan2 arctan2", np.arctan2, "The angle of the point (x2, x1), from -pi to pi.",
            {"f": inverse_trigonometric.atan2}, cost=45,
            slopes=(slopes.of_atan2, lambda m, g, x1, x2: -slopes.of_atan2(m, g, x2, x1))),
    declare("sinh", np.sinh, "The hyperbolic sine.",
            {"f": hyperbolic.sinh, "c": complex_exponential.sinh}, cost={"f": 35, "c": 150},
            slopes=(lambda m, g, x: g * m.cosh(x),)),
    declare("cosh", np.cosh, "The hyperbolic cosine.",
            {"f": hyperbolic.cosh, "c": complex_exponential.cosh}, cost={"f": 30, "c": 150},
            slopes=(lambda m, g, x: g * m.sinh(x),)),
    declare("tanh", np.tanh, "The hyperbolic tangent.",
            {"f": hyperbolic.tanh, "c": complex_exponential.tanh}, cost={"f": 30, "c": 150},
            slopes=(lambda g, y: g * (1 - y) * (1 + y),)),
    declare("asinh arcsinh", np.arcsinh, "The inverse hyperbolic sine.",
            {"f": hyperbolic.asinh, "c": complex_logarithm.asinh}, cost={"f": 55, "c": 250},
            slopes=(lambda m, g, x: g / m.hypot(x, 1),)),
    declare("acosh arccosh", np.arccosh, "The inverse hyperbolic cosine.",
            {"f": hyperbolic.acosh, "c": complex_logarithm.acosh}, cost={"f": 55, "c": 250},
            slopes=(lambda m, g, x: g / (m.sqrt(x - 1) * m.sqrt(x + 1)),)),
    declare("atanh arctanh", np.arctanh, "The inverse hyperbolic tangent.",
            {"f": hyperbolic.atanh, "c": complex_logarithm.atanh}, cost={"f": 45, "c": 200},
            slopes=(lambda g, x: g / ((1 - x) * (1 + x)),)),
]

# Their operands are an element's position, the number of the draw and the key.
_RANDOM = [
    declare("philox", references.philox_bits, "64 random bits.",
            {"u": philox.bits}, cost=80, arity=3, types=promotion.fixed(U64, U64, U64, U64), public=False),
    declare("philox_below", references.philox_below, "A random integer below the fourth operand.",
            {"u": philox.below}, cost=120, arity=4, types=promotion.fixed(*[U64] * 5), public=False),
    declare("philox_normal32", references.philox_normal, "A standard normal float32.",
            {"u": philox.normal32}, cost=120, arity=3, types=promotion.fixed(U64, U64, U64, F32),
            public=False),
    declare("philox_normal64", references.philox_normal, "A standard normal float64.",
            {"u": philox.normal64}, cost=140, arity=3, types=promotion.fixed(U64, U64, U64, F64),
            public=False),
]
# fmt: on

OPERATORS: dict[str, Operator] = {
    entry.name: entry
    for entry in (
        *_ARITHMETIC,
        *_SIGNS_AND_PARTS,
        *_ROUNDING,
        *_COMPARISONS,
        *_CHOICES,
        *_BITS_AND_LOGIC,
        *_POWERS_AND_LOGARITHMS,
        *_TRIGONOMETRY,
        *SPECIAL_FUNCTIONS,
        *_RANDOM,
    )
}
