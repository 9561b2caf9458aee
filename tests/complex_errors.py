"""The hard operands of each complex function, and its errors on them, in ulps of the modulus.

The tests take one seed's worth, and scripts/sample_errors.py many.
"""

import operator

import mpmath
import numpy as np

import lazyexpr as lx
from tests.ulp import LONG_DOUBLE_IS_WIDER, exact_ulp_error

UNARY = {
    "abs": abs,
    "sign": mpmath.sign,
    "square": lambda z: z * z,
    "reciprocal": lambda z: 1 / z,
    "exp2": lambda z: mpmath.exp(z * mpmath.ln2),
    "log2": lambda z: mpmath.log(z) / mpmath.ln2,
    "log1p": lambda z: mpmath.log(1 + z),
    "expm1": lambda z: mpmath.exp(z) - 1,
    **{name: getattr(mpmath, name) for name in ("sqrt", "exp", "log", "log10", "sin", "cos", "tan")},
    **{name: getattr(mpmath, name) for name in ("sinh", "cosh", "tanh", "asin", "acos", "atan")},
    **{name: getattr(mpmath, name) for name in ("asinh", "acosh", "atanh")},
}
BINARY = {"multiply": operator.mul, "divide": operator.truediv, "pow": mpmath.power}
# The part that each function exponentiates. Far past overflow it only costs mpmath time.
GROWS_WITH = {
    **dict.fromkeys(["exp", "exp2", "expm1", "sinh", "cosh", "tanh"], np.real),
    **dict.fromkeys(["sin", "cos", "tan"], np.imag),
}
DENSE_SAMPLES = 50_000


def bound(name):
    return 4


def join(real, imag, dtype):
    return np.stack([real, imag], axis=-1).astype(np.finfo(dtype).dtype).view(dtype).ravel()


def whole_range(dtype, count, seed):
    """Ordinary numbers, every magnitude, the ends of the range, and the hard places near |z| = 1."""
    rng, info = np.random.default_rng(seed), np.finfo(dtype)

    def sized(low, high):
        return rng.choice([-1, 1], count) * 2 ** rng.uniform(low, high, count)

    least, edge = info.minexp - info.nmant, np.log2(np.log(float(info.max)))
    ranges = [
        (-2, 2),
        (-8, 5),
        (least, info.maxexp),
        (least, info.minexp + 3),
        (info.maxexp - 2, info.maxexp),
    ]
    groups = [(sized(*span), sized(*span)) for span in ranges]
    angle = rng.uniform(-np.pi, np.pi, count)
    groups += [(np.cos(angle), np.sin(angle)), (np.cos(angle) - 1, np.sin(angle))]
    for pair in [
        (np.sign(angle) + sized(-info.nmant - 8, 0), sized(-60, 0)),
        (np.sign(angle), sized(least, 0)),
        (sized(-2, 2), sized(least, 0)),
        (sized(edge - 0.005, edge + 0.005), sized(-3, 3)),
    ]:
        groups += [pair, pair[::-1]]
    return np.concatenate([join(*pair, dtype) for pair in groups])[1:]


def domain(name, z):
    if name in GROWS_WITH:
        z = z[abs(GROWS_WITH[name](z)) < 3000]
    if name == "exp2":
        z = z[abs(z.imag) < 2.0**48]  # y * log(2) is carried to 106 bits
    if name == "square":
        z = z[abs(z) < np.sqrt(np.finfo(z.dtype).max)]
    return z


def powers(dtype, seed):
    """Small and whole exponents for any base, then large ones for bases near the unit circle."""
    rng, info = np.random.default_rng(seed), np.finfo(dtype)
    z = np.tile(whole_range(dtype, 8, seed), 4)
    w = join(*rng.normal(size=(2, z.size)) * 2 ** rng.uniform(-8, 8, (2, z.size)), dtype)
    w[::4], w[1::4] = rng.integers(-120, 120, w[::4].size), rng.integers(-3, 4, w[1::4].size)
    large = 2 ** rng.uniform(8, min(info.nmant, 44), 60)
    z = np.concatenate([z, np.exp(1j * rng.uniform(-3, 3, 60) + rng.normal(size=60) / large).astype(dtype)])
    w = np.concatenate([w, join(large, rng.normal(size=60), dtype)])
    representable = (w * np.log(z.astype(complex))).real < np.log(info.max)
    return z[representable], w[representable]


def samples(name, dtype, seed=0):
    """Yields sets of operands."""
    a, b = whole_range(dtype, 40, (seed, 1)), whole_range(dtype, 40, (seed, 2))
    if name == "multiply":
        yield domain("square", a)[:301], domain("square", b)[:301]
    elif name == "divide":
        yield from ((a, b), (a, np.random.default_rng(seed).permutation(b)))
    elif name == "pow":
        yield powers(dtype, seed)
    else:
        yield (domain(name, whole_range(dtype, 16, seed)),)


def errors(name, *operands):
    """The errors, and the operands that they belong to."""
    function, found = (UNARY | BINARY)[name], []
    results = np.asarray(getattr(lx, name)(*map(lx.asarray, operands)))
    for got, *point in zip(results, *operands, strict=True):
        # Parts of very different sizes, or far from 1, cancel over as many bits.
        spread = max(abs(np.frexp(part)[1]) for z in point for part in (z.real, z.imag))
        with mpmath.workprec(120 + 2 * int(spread)):
            found.append(exact_ulp_error(got, function(*(mpmath.mpc(complex(z)) for z in point))))
    return np.array(found), operands


def dense_errors(name, dtype, seed):
    """Many ordinary operands, against NumPy in a wider type, for the rare ones whose roundings line up."""
    rng, wide = np.random.default_rng(seed), np.clongdouble if dtype == np.complex128 else np.complex128
    operands = [join(*rng.normal(0, 1.2, (2, DENSE_SAMPLES)), dtype) for _ in range(1 + (name in BINARY))]
    got = np.asarray(getattr(lx, name)(*map(lx.asarray, operands)))
    true = getattr(np, name)(*(z.astype(wide) for z in operands))
    return np.ldexp(abs(got - true), np.finfo(dtype).nmant + 1 - np.frexp(abs(true))[1]), operands


def measurements(name, dtype, seed=0):
    """Yields errors with their operands."""
    yield from (errors(name, *operands) for operands in samples(name, dtype, seed))
    if dtype == np.complex64 or LONG_DOUBLE_IS_WIDER:
        yield dense_errors(name, dtype, seed)
