"""Derive every polynomial and constant of the maths library: `python -m scripts.derive_coefficients`.

Each polynomial is a weighted minimax fit. Its coefficients are rounded one at a time, lowest
first, and the rest are fitted again each time, so that they make up for the rounding.
"""

import functools
import itertools
import textwrap
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import mpmath as mp
import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

TARGET = Path(__file__).parent.parent / "lazyexpr" / "compiler" / "maths" / "coefficients.py"
PRECISION = {32: 24, 64: 53}
GRID_POINTS = 300
LAWSON_STEPS = 60
INVERSE_PI_WORDS = 20

mp.mp.prec = 256
Function = Callable[[mp.mpf], mp.mpf]


class Fit(NamedTuple):
    """`weight` turns an error in the polynomial into the relative error of the function it serves."""

    name: str
    meaning: str
    function: Function
    weight: Function
    interval: tuple[float, float]
    terms: dict[int, int]  # by the width of the float type
    double_words: int = 0  # how many coefficients have a low word. Those words come first in the table


def rounded(number: mp.mpf, bits: int, rounding: str = "n") -> float:
    return float(mp.fadd(number, 0, prec=PRECISION[bits], rounding=rounding))


def lawson(points: np.ndarray, values: np.ndarray, weights: np.ndarray, terms: int) -> np.ndarray:
    """Least squares, leaning ever harder on the worst points, converges on the minimax polynomial."""
    emphasis, attempts = np.ones_like(points), []
    for _ in range(LAWSON_STEPS):
        series = Chebyshev.fit(points, values, terms - 1, w=weights * np.sqrt(emphasis), full=True)[0]
        errors = abs(series(points) - values) * weights
        attempts.append((errors.max(), series))
        emphasis *= errors
        emphasis = emphasis / emphasis.max() + 1e-12
    # Where the weights span many powers of ten, a late step may go astray.
    least = min(error for error, _ in attempts)
    series = next(series for error, series in reversed(attempts) if error <= 2 * least)
    return series.convert(kind=Polynomial).coef


def minimax(fit: Fit, bits: int) -> tuple[list[float], float]:
    """The coefficients, and the largest weighted error that they leave."""
    terms, (low, high) = fit.terms[bits], fit.interval
    points = low + (high - low) * (1 + np.polynomial.chebyshev.chebpts1(GRID_POINTS)) / 2
    exact = [fit.function(mp.mpf(x)) for x in points]
    weights = np.array([float(abs(fit.weight(mp.mpf(x)))) for x in points])
    coefficients = [mp.mpf(0)] * terms

    def residual() -> np.ndarray:
        fitted = (mp.fdot(coefficients, row) for row in powers)
        return np.array([float(y - p) for y, p in zip(exact, fitted, strict=True)])

    def refit(first: int) -> None:
        # Only the residual needs many digits: a small correction can be fitted in float64.
        factor = points**first
        correction = lawson(points, residual() / factor, weights * abs(factor), terms - first)
        for k, change in enumerate(correction, first):
            coefficients[k] += change

    powers = [[mp.mpf(x) ** k for k in range(terms)] for x in points]
    refit(0)
    low_words = []
    for k in range(terms):
        refit(k)
        high = rounded(coefficients[k], bits)
        if k < fit.double_words:
            low_words.append(rounded(coefficients[k] - high, bits))
        coefficients[k] = mp.fsum([high, *low_words[k:]])
    return low_words + [rounded(c, bits) for c in coefficients], max(abs(residual()) * weights)


def of_root(function: Function) -> Function:
    """An even function of x as a function of z = x²."""
    return lambda z: function(mp.sqrt(z))


def odd_fit(name: str, function: Function, limit: float, terms: dict[int, int]) -> Fit:
    return Fit(
        name.upper(),
        f"{name}(x) = x + x^3 P(x^2)",
        of_root(lambda x: (function(x) - x) / x**3),
        of_root(lambda x: x**3 / function(x)),
        (0, limit**2),
        terms,
    )


def cotangent_fit(name: str, function: Function, limit: float, terms: dict[int, int]) -> Fit:
    return Fit(
        name.upper(),
        f"x {name}(x) = 1 + x^2 P(x^2)",
        of_root(lambda x: (x * function(x) - 1) / x**2),
        of_root(lambda x: x / function(x)),
        (0, limit**2),
        terms,
    )


def exp_fit(name: str, function: Function, terms: dict[int, int]) -> Fit:
    meaning = f"exp(x) = 1 + x + x^2 P(x), for the least relative error in {name}"
    return Fit(
        name.upper(),
        meaning,
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: x**2 / function(x),
        (-0.3467, 0.3467),
        terms,
    )


def erfc_fit(bits: int, end: int, terms: int) -> Fit:
    floor = mp.mpf(2) ** (5 - PRECISION[bits])  # keeps the fit close even where erfc hardly counts
    return Fit(
        "LOG2_ERFC",
        "erfc(1 + x) = 2^P(x)",
        lambda x: mp.log(mp.erfc(1 + x), 2),
        lambda x: mp.ln2 * (mp.erfc(1 + x) + floor),
        (0, end - 1),
        {bits: terms},
    )


def relative_fit(
    name: str, meaning: str, function: Function, interval: tuple[float, float], terms: int
) -> Fit:
    """For `double_word.precise_polynomial`, in float64."""
    function = functools.cache(function)
    return Fit(name, meaning, function, lambda x: 1 / function(x), interval, {64: terms}, double_words=2)


def flattened_erfc(q: mp.mpf) -> mp.mpf:
    x = 4 * (1 + q) / (1 - q)
    return (x + 0.5) * mp.exp(x * x) * mp.erfc(x)


def erfc_tail_fit(bits: int, end: int, terms: int) -> Fit:
    return Fit(
        "ERFC",
        "(x + 1/2) exp(x^2) erfc(x) = 1/2 + P(q), for q = (x - 4) / (x + 4)",
        lambda q: flattened_erfc(q) - 0.5,
        lambda q: 1 / flattened_erfc(q),
        (-1, (end - 4) / (end + 4)),
        {bits: terms},
    )


def central_quantile(u: mp.mpf) -> mp.mpf:
    y = mp.sqrt(-mp.expm1(-(u + 3.125)))
    return mp.sqrt(8) * mp.erfinv(y) / y


def tail_quantile(u: mp.mpf) -> mp.mpf:
    w = mp.exp(u + 4.25)
    return mp.findroot(lambda x: mp.log(mp.ncdf(-x)) + w, mp.sqrt(2 * w - mp.log(12 * w))) / mp.sqrt(w)


def stirling_remainder(x: mp.mpf) -> mp.mpf:
    return mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2


LOG_INTERVAL = (0, 0.1716**2)  # s = (m - 1) / (m + 1) for m between sqrt(1/2) and sqrt(2)
FITS = [
    exp_fit("exp", mp.exp, {32: 5, 64: 10}),
    exp_fit("expm1", mp.expm1, {32: 6, 64: 11}),
    Fit(
        "EXP2", "2^x = 1 + x P(x)", lambda x: (2**x - 1) / x, lambda x: x / 2**x, (-0.5, 0.5), {32: 6, 64: 11}
    ),
    Fit(
        "LOG",
        "2 atanh(s) = 2 s + s^3 P(s^2)",
        of_root(lambda s: 2 * (mp.atanh(s) - s) / s**3),
        lambda z: z / 2,
        LOG_INTERVAL,
        {32: 3, 64: 7},
    ),
    Fit(
        "LOG2_FOR_FLOAT32_POWER",
        "2 atanh(s) / log(2) = s P(s^2)",
        of_root(lambda s: 2 * mp.atanh(s) / s / mp.ln2),
        lambda z: mp.ln2 / 2,
        LOG_INTERVAL,
        {64: 5},
    ),
    Fit(
        "LOG_FOR_FLOAT64_POWER",
        "2 atanh(s) = 2 s + 2/3 s^3 + s^5 P(s^2)",
        of_root(lambda s: 2 * (mp.atanh(s) - s - s**3 / 3) / s**5),
        lambda z: z**2 / 2,
        LOG_INTERVAL,
        {64: 7},
    ),
    Fit(
        "CBRT",
        "cbrt(1 + x) = P(x), as a first guess",
        lambda x: mp.cbrt(1 + x),
        lambda x: 1 / mp.cbrt(1 + x),
        (-0.293, 0.4143),
        {32: 3, 64: 7},
    ),
    odd_fit("sin", mp.sin, 1.59, {32: 4, 64: 8}),
    cotangent_fit("cot", mp.cot, 0.8, {32: 4, 64: 9}),
    odd_fit("asin", mp.asin, 0.5, {32: 5, 64: 12}),
    odd_fit("atan", mp.atan, 0.5, {32: 5, 64: 12}),
    cotangent_fit("coth", mp.coth, 0.5625, {32: 3, 64: 8}),
    Fit(
        "ERF",
        "erf(x) = x + x P(x^2)",
        of_root(lambda x: mp.erf(x) / x - 1),
        of_root(lambda x: x / mp.erf(x)),
        (0, 1),
        {32: 7, 64: 12},
    ),
    erfc_fit(32, end=4, terms=7),
    erfc_fit(64, end=6, terms=19),
    erfc_tail_fit(32, end=11, terms=12),
    erfc_tail_fit(64, end=28, terms=23),
    Fit(
        "ERFC_SLOPE",
        "the derivative of that polynomial, roughly",
        lambda q: mp.diff(flattened_erfc, q),
        lambda q: 1,
        (-1, 0.75),
        {32: 4, 64: 4},
    ),
    relative_fit(
        "CENTRAL_QUANTILE",
        "ndtri(p) = (p - 1/2) P(w - 3.125), for w = -log(4 p (1 - p))",
        central_quantile,
        (-3.125, 3.125),
        25,
    ),
    relative_fit(
        "TAIL_QUANTILE",
        "ndtri(p) = -sqrt(w) P(log(w) - 4.25), for w = -log(p)",
        tail_quantile,
        (-2.23, 2.37),
        22,
    ),
    relative_fit(
        "LOG_GAMMA", "log(gamma(2 + t)) = t P(t)", lambda t: mp.loggamma(2 + t) / t, (-0.5, 0.5), 19
    ),
    Fit(
        "STIRLING",
        "log(gamma(x)) = (x - 1/2) log(x) - x + log(2 pi) / 2 + P(1 / x^2) / x",
        of_root(lambda r: stirling_remainder(1 / r) / r),
        mp.sqrt,
        (0, 1 / 7.5**2),
        {64: 7},
    ),
]

# Each is split into floats that add up to it. The pieces are rounded down, and so all positive:
# multiplied by an infinity or a signed zero, they then agree on its sign.
CONSTANTS = {
    "PI": (mp.pi, 3),
    "LN_2": (mp.ln2, 3),
    "LOG2_E": (1 / mp.ln2, 2),
    "LOG10_2": (mp.log10(2), 2),
    "LOG10_E": (1 / mp.ln10, 2),
    "TWO_THIRDS": (mp.mpf(2) / 3, 2),
    "SQRT_HALF": (mp.sqrt(0.5), 2),
    "STIRLING_OFFSET": ((mp.log(2 * mp.pi) - 1) / 2, 2),
}


def pieces(number: mp.mpf, count: int, bits: int) -> list[float]:
    found: list[float] = []
    for _ in range(count):
        found.append(rounded(number - mp.fsum(found), bits, "d"))
    return found


def wrapped(items: Sequence[str], indent: int) -> str:
    margin = " " * indent
    return textwrap.fill(", ".join(items) + ",", 108, initial_indent=margin, subsequent_indent=margin)


def lines() -> Iterator[str]:
    yield '"""Polynomials and constants, by the width of the float type.\n'
    yield "Written by scripts/derive_coefficients.py: change that, not this. Coefficients run from the"
    yield 'constant term up, and a constant is the sum of its pieces.\n"""\n'
    yield "Table = dict[int, tuple[float, ...]]\n\n# fmt: off"
    for (name, meaning), fits in itertools.groupby(FITS, lambda fit: (fit.name, fit.meaning)):
        yield f"# {meaning}\n{name}: Table = {{"
        for fit, bits in [(each, bits) for each in fits for bits in each.terms]:
            coefficients, error = minimax(fit, bits)
            yield f"    {bits}: (  # error 2^{np.log2(error):.1f}"
            yield wrapped([repr(c) for c in coefficients], 8) + "\n    ),"
        yield "}\n"
    for name, (number, count) in CONSTANTS.items():
        yield f"{name}: Table = {{"
        yield from (f"    {bits}: {tuple(pieces(number, count, bits))}," for bits in PRECISION)
        yield "}"
    with mp.workprec(64 * INVERSE_PI_WORDS + 64):
        words = [int(mp.ldexp(1 / mp.pi, 64 * k)) % 2**64 for k in range(INVERSE_PI_WORDS)]
    yield "\n# 1/pi in base 2^64, starting with its whole part\nINVERSE_PI_WORDS = ("
    yield wrapped([f"0x{word:016X}" for word in words], 4) + "\n)\n# fmt: on\n"


if __name__ == "__main__":
    TARGET.write_text("\n".join(lines()))
