"""The hard operands of each real maths function, and its errors on them.

The tests take one seed's worth, and scripts/sample_errors.py many.
"""

import functools
import math
from fractions import Fraction

import mpmath
import numpy as np
import scipy.special

import lazyexpr as lx
from lazyexpr.compiler.operators import OPERATORS
from tests.ulp import LONG_DOUBLE_IS_WIDER, exact_ulp_error, ulp_error

SAMPLES = 20_000
MPMATH_SAMPLES = 6_000


def _ndtri(p):
    lesser = min(p, 1 - p)
    start = scipy.special.ndtri(float(lesser))
    for _ in range(2):
        start -= (mpmath.ncdf(start) - lesser) / mpmath.npdf(start)
    return start if p < 0.5 else -start


def _gammaln(x):
    """SciPy's overflows on subnormal numbers, and loses digits close to its zeros."""
    values = scipy.special.gammaln(x)
    is_doubtful = (abs(values) < np.where(x < 0, 0.1, 1e-3)) | np.isinf(values)
    for place in np.flatnonzero(is_doubtful & (x != np.rint(x)) & ~np.isnan(x)):
        with mpmath.workprec(100):
            values[place] = MPMATH["gammaln"](x[place])
    return values


MPMATH = {
    **{name: getattr(mpmath, name) for name in ("exp", "expm1", "log", "log10", "log1p", "hypot")},
    **{name: getattr(mpmath, name) for name in ("sin", "cos", "tan", "asin", "acos", "atan", "atan2")},
    **{name: getattr(mpmath, name) for name in ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh")},
    "exp2": lambda x: 2**x,
    "log2": lambda x: mpmath.log(x, 2),
    "pow": mpmath.power,
    "cbrt": lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)),
    "erf": lambda x: mpmath.erf(x) if abs(x) < 10 else mpmath.sign(x),
    "erfc": lambda x: mpmath.erfc(max(min(x, 40), -40)),
    "ndtr": lambda x: mpmath.ncdf(max(min(x, 60), -60)),
    "ndtri": _ndtri,
    "sigmoid": mpmath.sigmoid,
    "logit": lambda p: mpmath.log(p / (1 - p)),
    "gammaln": lambda x: mpmath.loggamma(x).real,
    "xlogy": lambda x, y: x * mpmath.log(y),
    "xlog1py": lambda x, y: x * mpmath.log1p(y),
    "logaddexp": lambda x, y: max(x, y) + mpmath.log1p(mpmath.exp(-min(abs(x - y), 2000))),
}
NO_WIDER_THAN_FLOAT64 = ["erf", "erfc", "ndtr", "ndtri", "gammaln"]
NOT_IN_NUMPY = {
    "erf": lambda x: np.array([math.erf(number) for number in x.tolist()]),
    "erfc": lambda x: np.array([math.erfc(number) for number in x.tolist()]),
    "ndtr": lambda x: OPERATORS["ndtr"].reference(x.astype(float)),  # SciPy's loses x**2 ulps
    "ndtri": lambda x: scipy.special.ndtri(x.astype(float)),
    "gammaln": lambda x: _gammaln(x.astype(float)),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "logit": lambda p: np.where(p > 0.25, 2 * np.arctanh(2 * p - 1), np.log(p / (1 - p))),
    "xlogy": lambda x, y: np.where((x == 0) & (y == y), 0, x * np.log(y)),
    "xlog1py": lambda x, y: np.where((x == 0) & (y == y), 0, x * np.log1p(y)),
}
BINARY = ["pow", "hypot", "atan2", "logaddexp", "xlogy", "xlog1py"]
UNARY = [name for name in MPMATH if name not in BINARY]


def bound(name):
    return 4 if name == "pow" else 2


def computed(name, *operands):
    result = np.asarray(getattr(lx, name)(*map(lx.asarray, operands)))
    assert result.dtype == operands[0].dtype
    return result


def by_numpy(name, *operands):
    """The true values, from NumPy's function in a wider type."""
    wide = np.longdouble if operands[0].dtype == np.float64 else np.float64
    return (NOT_IN_NUMPY.get(name) or getattr(np, name))(*(operand.astype(wide) for operand in operands))


def errors(name, *operands):
    """The errors in ulps, and the operands that they belong to: all, or some if it takes mpmath."""
    is_wider = operands[0].dtype == np.float32 or (LONG_DOUBLE_IS_WIDER and name not in NO_WIDER_THAN_FLOAT64)
    if is_wider and name != "logaddexp":  # NumPy's formula for which cancels in any type
        return ulp_error(computed(name, *operands), by_numpy(name, *operands)), operands
    # mpmath is slow, and has neither signed zeros nor C's rules for infinities and domains.
    ordinary = [np.isfinite(x) & (x != 0) for x in operands] + [np.isfinite(by_numpy(name, *operands))]
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(np.all(ordinary, axis=0)))[:MPMATH_SAMPLES]
    operands = [operand[chosen] for operand in operands]
    with mpmath.workprec(200):
        points = zip(*(map(mpmath.mpf, operand.tolist()) for operand in operands), strict=True)
        true = [MPMATH[name](*point) for point in points]
        return np.array(list(map(exact_ulp_error, computed(name, *operands), true))), operands


def whole_range(dtype, seed=0):
    """Random bit patterns, then the ranges in which some function does its real work."""
    rng, info = np.random.default_rng(seed), np.finfo(dtype)
    patterns = np.frombuffer(rng.bytes(SAMPLES * info.dtype.itemsize), dtype)
    signs = rng.choice([-1, 1], SAMPLES)
    samples = [
        patterns[~np.isnan(patterns)][: SAMPLES * 9 // 10],
        *(rng.uniform(-limit, limit, SAMPLES) for limit in (1.1, 4, 30, 1.25 * info.maxexp)),
        signs * 2 ** rng.uniform(-60, 32, SAMPLES),
        1 + signs * 2 ** rng.uniform(-info.nmant, 0, SAMPLES),
        signs * info.smallest_normal * 2 ** rng.uniform(-info.nmant, 2, SAMPLES),
    ]
    return np.concatenate(samples).astype(dtype)


def around(centres, dtype, reach=40):
    """The floats on both sides of each centre, and their negatives."""
    bits = np.array(centres, dtype).view(f"i{np.dtype(dtype).itemsize}")
    near = (bits[:, None] + np.arange(-reach, reach + 1, dtype=bits.dtype)).view(dtype).ravel()
    near = near[np.isfinite(near)]
    return np.concatenate([near, -near])


def boundaries(dtype):
    """Where a function changes its method, overflows or underflows."""
    info = np.finfo(dtype)
    exponents = np.concatenate([np.arange(0.5, 64, 0.5), info.maxexp + np.arange(-60, 60, 0.5)])
    ordinary = [0.5625, math.sqrt(0.5), math.sqrt(2), math.sqrt(2) - 1, 6]
    extreme = [info.max, np.sqrt(info.max), info.smallest_normal]
    return around(
        [*exponents, *exponents * math.log(2), *2.0 ** np.arange(-30, 31), *ordinary, *extreme], dtype
    )


@functools.cache
def near_quarter_turns(dtype):
    """Angles whose reduction cancels, with the worst of every binade."""
    info, hardest = np.finfo(dtype), []
    with mpmath.workprec(info.maxexp + 200):
        for exponent in range(-info.nmant, info.maxexp - info.nmant - 1):
            # The best fraction's denominator is the significand that comes closest in this binade.
            turns = mpmath.frac(mpmath.ldexp(2 / mpmath.pi, exponent))
            best = Fraction(int(mpmath.ldexp(turns, 190)), 2**190).limit_denominator(2 ** (info.nmant + 1))
            hardest.append(math.ldexp(best.denominator, exponent))
    multiples = np.concatenate([np.arange(1, 2000), np.geomspace(2000, 2**30, 4000).round()]) * (np.pi / 2)
    return around([*hardest, *multiples], dtype, reach=1)


def powers(dtype, seed):
    """Over the whole range of results, and then small whole exponents up to where they leave it."""
    rng, info, x = np.random.default_rng(seed), np.finfo(dtype), whole_range(dtype, seed)
    result_exponent = rng.uniform(info.minexp - info.nmant - 3, info.maxexp + 3, x.size)
    yield abs(x), (result_exponent / np.log2(abs(x))).astype(dtype)
    limits = np.array([info.max, info.smallest_normal, info.smallest_subnormal], np.float64)
    for exponent in [*range(-6, 0), *range(1, 7)]:
        base = np.concatenate([x[::4], around(limits ** (1 / exponent), dtype)])
        yield base, np.full_like(base, exponent)


def log_probabilities(dtype, seed, closest):
    """Logarithms of p and about 1 - p, where the total misses 1 by at least `closest` of p."""
    rng, info, count = np.random.default_rng(seed), np.finfo(dtype), MPMATH_SAMPLES
    p = np.concatenate([rng.uniform(0, 1, count), 2 ** rng.uniform(info.minexp - info.nmant, 0, count)])
    miss = rng.choice([-1, 1], p.size) * closest ** rng.uniform(0, 1, p.size) ** 2
    return np.log1p(-p).astype(dtype), np.log(p * (1 + miss)).astype(dtype)


def samples(name, dtype, seed=0):
    """Yields sets of operands."""
    rng, x = np.random.default_rng(seed), whole_range(dtype, seed)
    if name in UNARY:
        x = np.concatenate([x, boundaries(dtype)])
        if name == "gammaln" and dtype == np.float64:  # its zeros there have a bound of their own
            x = x[(x > -2) | (abs(by_numpy(name, x)) > 2.0**-4)]
        yield (x,)
    else:
        y = whole_range(dtype, seed=(seed, 1))
        yield from ((x, y), (x, rng.permutation(y)), (x, x * rng.uniform(-3, 3, x.size).astype(dtype)))
    if name in ("sin", "cos", "tan"):
        yield (near_quarter_turns(dtype),)
    elif name in ("ndtri", "logit"):
        middle = around([0.25, 0.5, 4.83e-4, 1 - 4.83e-4], dtype, reach=200)
        yield (np.concatenate([rng.random(4000), 2 ** rng.uniform(-40, 0, 2000), middle]).astype(dtype),)
    elif name == "pow":
        yield from powers(dtype, seed)
    elif name == "logaddexp":
        yield log_probabilities(dtype, seed, closest=2.0**-44)


def measurements(name, dtype, seed=0):
    """Yields errors with their operands."""
    return (errors(name, *operands) for operands in samples(name, dtype, seed))
