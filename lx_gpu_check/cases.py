"""Programs whose results on a GPU must be NumPy's, and the same bits each time.

Each takes a namespace, a function that puts an ndarray on its device, a generator and a rough size.
"""

import functools
import itertools

import numpy as np

import lazyexpr as lx
from lx_gpu_check.timing import DEVICE, fetched

CASES = {}
_SPECIAL = [0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 1e-40, 3e-310, 1e4, -1e30]
_EXACT = "add subtract multiply maximum minimum less equal negative abs sign square floor_divide remainder"
_ROUNDED = "divide sqrt floor rint copysign signbit fmod nextafter"
_MATHS = "exp expm1 log log1p sin cos tan asin atan sinh tanh cbrt atan2 hypot pow"


def case(ulps=0, name=None):
    """A result may be off by `ulps` in each element."""

    def register(program):
        CASES[name or program.__name__.replace("_", " ")] = program, ulps
        return program

    return register


def check(name, size):
    program, ulps = CASES[name]
    with np.errstate(all="ignore"):
        expected = program(np, np.array, np.random.default_rng(0), size)
    put = functools.partial(lx.asarray, device=DEVICE)
    first, second = ([fetched(x) for x in program(lx, put, np.random.default_rng(0), size)] for _ in range(2))
    for number, (wanted, result, again) in enumerate(zip(expected, first, second, strict=True), 1):
        if ulps and result.dtype.kind in "fc":
            info = np.finfo(result.dtype)
            margins = {"rtol": ulps * float(info.eps), "atol": ulps * float(info.smallest_subnormal)}
            np.testing.assert_allclose(result, wanted, **margins, err_msg=f"result {number}", strict=True)
        else:
            np.testing.assert_array_equal(result, wanted, err_msg=f"result {number}", strict=True)
        if result.tobytes() != again.tobytes():
            raise AssertionError(f"result {number} differs between two runs")


def _operators(names, dtype, xp, put, rng, size):
    a, b = rng.uniform(-9, 9, (2, size))
    if np.dtype(dtype).kind == "f":
        a[: len(_SPECIAL) ** 2], b[: len(_SPECIAL) ** 2] = zip(
            *itertools.product(_SPECIAL, repeat=2), strict=True
        )
    with np.errstate(over="ignore"):
        operands = put(a.astype(dtype)), put(b.astype(dtype))
    return [getattr(xp, name)(*operands[: getattr(np, name).nin]) for name in names.split()]


for _dtype in ("int8", "int64", "float16", "float32", "float64"):
    _names = f"{_EXACT} {_ROUNDED if 'float' in _dtype else 'bitwise_xor'}"
    case(name=f"{_dtype} arithmetic")(functools.partial(_operators, _names, _dtype))
    if "float" in _dtype:  # NumPy's own functions may be off by 4
        case(8, f"{_dtype} maths")(functools.partial(_operators, _MATHS, _dtype))


@case()
def signs_of_nans(xp, put, rng, size):
    arrays = (put(np.array([np.nan, -np.nan], dtype)) for dtype in ("float16", "float32", "float64"))
    return [xp.signbit(y) for x in arrays for y in (x, -x, abs(x))]


@case(8)
def complex_numbers(xp, put, rng, size):
    z = put((rng.uniform(2, 3, size) + 1j * rng.uniform(-3, 3, size)).astype(np.complex64))
    return z * z, 1 / z, xp.exp(z), xp.log(z), xp.sqrt(z), abs(z)


@case()
def views_and_overlap(xp, put, rng, size):
    side = int(size**0.5) | 1
    x = put(rng.random((side, side), np.float32))
    before = x + x.T
    x[1:] += x[:-1, ::-1]
    return before, x, x[1::3, 1:] * 2, x.astype("float16"), (x * 100).astype("int16")


@case()
def integer_folds_and_scans(xp, put, rng, size):
    x = put(rng.integers(-99, 99, (size // 4, 37)))
    return [f(x, axis=axis) for f in (xp.sum, xp.argmax, xp.cumsum) for axis in (None, 0, 1)]


@case(64)
def floating_folds_and_scans(xp, put, rng, size):
    x = put(rng.random(32 * size, np.float32))
    wide = x.astype("float64") if xp is np else x  # NumPy's running sum would be the less accurate
    return [y.astype("float32") for y in (wide.sum(), wide.cumsum(), wide.reshape(-1, 32).sum(0), x.max())]


@case()
def gathers_and_scatters(xp, put, rng, size):
    add_at, results = np.add.at if xp is np else lx.add_at, []
    for shape in [(7,), (size,), (300, 5)]:
        key, values = put(rng.integers(0, shape[0], size)), put(rng.standard_normal((size, *shape[1:])))
        last, total = put(np.zeros(shape)), put(np.zeros(shape))
        last[key] = values
        add_at(total, key, values)
        results += [last, total, total[key]]
    return results


@case()
def a_bad_index(xp, put, rng, size):
    x = put(np.zeros(size))
    try:
        x[put(np.arange(size + 1))] = 1
    except IndexError:
        return [x]
    raise AssertionError("no IndexError was raised")


@case()
def matrix_products(xp, put, rng, size):
    """Small whole numbers are exact in every dtype, in cuBLAS and out of it, which takes no reversed axis."""
    side = min(int(size**0.5), 300)
    a, b = rng.integers(-2, 3, (2, side, side + 3))
    pairs = ((put(a.astype(dtype)), put(b.astype(dtype))) for dtype in ("int32", "f2", "f4", "f8", "c8"))
    return [product for x, y in pairs for product in (x @ y.T, x[::-1].T @ y, x @ y[0])]


@case(16)
def float32_products_keep_their_precision(xp, put, rng, size):
    a = rng.uniform(0.5, 1, (64, 64)).astype(np.float32)
    x = put(a.astype(np.float64) if xp is np else a)
    return [(x @ x).astype("float32")]


@case()
def while_loop(xp, put, rng, size):
    def collatz(n, steps):
        return xp.where(n % 2 == 0, n // 2, 3 * n + 1), steps + 1

    state = put(rng.integers(1, 27, size)), put(np.zeros(size, np.int64))
    if xp is lx:
        return lx.while_loop(lambda n, _: n > 1, collatz, state)
    while (going := state[0] > 1).any():
        state = [np.where(going, new, old) for new, old in zip(collatz(*state), state, strict=True)]
    return state


@case()
def recurrence(xp, put, rng, size):
    def step(level, x):
        return xp.maximum(0.5 * level + x, 0)

    xs = put(rng.standard_normal((40, size // 40)))
    if xp is lx:
        return [lx.recurrence(step, 0.0, xs, 0), lx.recurrence(step, 0.0, xs.T.copy("C"), 1).T]
    return [np.array([*itertools.accumulate(xs, step, initial=0.0)][1:])] * 2


@case()
def histograms(xp, put, rng, size):
    bins, x = put(rng.integers(0, 9, size)), put(rng.integers(-99, 99, size) / 4)
    counts, _ = np.histogram(x, 20, (-20, 20))
    return np.bincount(bins), np.bincount(bins, x), np.bincount(put(rng.integers(0, size, size))), counts


@case()
def masks_and_searches(xp, put, rng, size):
    x, table = put(rng.standard_normal(size)), put(np.linspace(-2, 2, 77))
    return (x * 2)[x > 0.5], *xp.nonzero(x < 0), xp.searchsorted(table, x)


@case(4)
def fuse_and_grad(xp, put, rng, size):
    x = put(rng.random(size))
    if xp is np:
        return 2 * x + 1, 3 * x * x
    return lx.fuse(lambda x: 2 * x + 1)(x), lx.grad(lambda x: (x * x * x).sum())(x)


@case()
def random_numbers_are_the_cpus(xp, put, rng, size):
    device = "cpu" if xp is np else DEVICE
    draws = lx.random.Generator(1).uniform(size=size, device=device)
    return [np.asarray(draws) if xp is np else draws]
