"""Floating-point arithmetic, rounded to nearest, on single values and packed pairs."""

import numpy as np

from tests.standin.decoding import TYPES, instruction
from tests.standin.instructions.integers import COMPARISONS
from tests.standin.rounding import canonical, fma, number, rounded

FLOAT = r"(f32|f64|b?f16(?:x2)?)"
_ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "sqrt": np.sqrt,
    "rcp": np.reciprocal,
}
_COMPARISONS = {
    **{name: COMPARISONS[name] for name in ("eq", "lt", "le", "gt", "ge")},
    "ne": lambda a, b: (a < b) | (a > b),
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": np.not_equal,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: (a == a) & (b == b),
    "nan": lambda a, b: (a != a) | (b != b),
}


def _is_subnormal(a):
    return (a != 0) & (abs(a) < np.finfo(a.dtype).smallest_normal)


_CLASSES = {
    "finite": np.isfinite,
    "infinite": np.isinf,
    "number": lambda a: a == a,
    "notanumber": np.isnan,
    "normal": lambda a: np.isfinite(a) & ~_is_subnormal(a),  # PTX counts zeros as normal
    "subnormal": _is_subnormal,
}


def _halves(pair, t):
    return [number(half.astype(np.uint16).view(TYPES[t]), t) for half in (pair, pair >> 16)]


def pack(low, high):
    return high.view(np.uint16).astype(np.uint32) << 16 | low.view(np.uint16)


def _elementwise(site, function, t, arity):
    """The step for a function of numbers that returns a register's contents."""

    def paired(*pairs):
        return pack(*map(function, *(_halves(pair, t[:-2]) for pair in pairs)))

    def widened(*values):
        return function(*(number(value, t) for value in values))

    return site.compute(paired if t.endswith("x2") else widened if t == "bf16" else function, t, *[t] * arity)


@instruction(rf"(add|sub|mul)\.rn\.{FLOAT}")
@instruction(r"(div|sqrt|rcp)\.rn\.(f32|f64)")
def arithmetic(site, name, t):
    operation = _ARITHMETIC[name]
    # With more than twice the precision, float32 rounds for a bfloat16 result without harm.
    finish = (lambda value: rounded(value, "bf16")) if t.startswith("bf16") else canonical
    return _elementwise(site, lambda *values: finish(operation(*values)), t, operation.nin)


@instruction(rf"fma\.rn\.{FLOAT}")
def fused(site, t):
    element = t.removesuffix("x2")
    return _elementwise(site, lambda a, b, c: fma(a, b, c, element), t, 3)


@instruction(rf"(neg|abs)\.{FLOAT}")
def sign(site, name, t):
    """The ISA has a NaN pass unchanged through `abs.f64`, and come out of the others unspecified."""
    change, element = np.negative if name == "neg" else np.abs, t.removesuffix("x2")
    return _elementwise(site, lambda a: rounded(np.where(a == a, change(a), a), element), t, 1)


@instruction(r"copysign\.(f32|f64)")
def copy_sign(site, t):
    return site.compute(lambda sign, magnitude: np.copysign(magnitude, sign), t, t, t)


@instruction(rf"(min|max)(\.NaN)?\.{FLOAT}")
def extreme(site, name, keeps_nan, t):
    def choose(a, b):
        a_is_less = (a < b) | ((a == b) & np.signbit(a))
        a_wins = a_is_less if name == "min" else (a >= b) & ~a_is_less
        return rounded(np.where(a_wins | np.isnan(a if keeps_nan else b), a, b), t.removesuffix("x2"))

    return _elementwise(site, choose, t, 2)


@instruction(rf"setp\.({'|'.join(_COMPARISONS)})\.{FLOAT}")
def compare(site, name, t):
    holds = _COMPARISONS[name]
    if not t.endswith("x2"):
        return site.compute(lambda a, b: holds(number(a, t), number(b, t)), "pred", t, t)
    writers, a, b = site.with_predicate("pred"), site.source(1, t), site.source(2, t)

    def step(wave):
        for write, x, y in zip(writers, _halves(a(wave), t[:-2]), _halves(b(wave), t[:-2]), strict=True):
            write(wave, holds(x, y))

    return step


@instruction(rf"testp\.({'|'.join(_CLASSES)})\.(f32|f64)")
def classify(site, name, t):
    return site.compute(_CLASSES[name], "pred", t)
