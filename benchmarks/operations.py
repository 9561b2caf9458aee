"""Single operations on a million elements against NumPy, by dtype, layout and axis.

With nothing to fuse, this is where a poor schedule shows. A case is named by words, such as
`reduce argmax float32 tall axis=0`, and `--only "argmax tall,gather"` runs those that have both of the first
two words, or the third. Each runs on tensors, and through lazyexpr.numpy.
"""

import functools
import itertools
import statistics
from typing import NamedTuple
from unittest import mock

import numpy as np

import lazyexpr as lx
import lazyexpr.numpy
from benchmarks.timing import seconds, table
from lazyexpr.runtime import compiler

SIZE = 10**6
CLIFF = 0.8  # of NumPy's speed
RETRIES = 3

INTEGERS = "int8 uint8 int16 int32 int64"
FLOATS = "float16 float32 float64"
REALS = f"bool {INTEGERS} {FLOATS}"
NUMBERS = f"{INTEGERS} {FLOATS} complex64 complex128"
EVERY = f"bool {NUMBERS}"
WIDTHS = "uint8 int16 float32 float64 complex128"  # for what only moves elements

# The shape in memory, and the view of it.
LAYOUTS = {
    "flat": ((SIZE,), "a"),
    "strided": ((2 * SIZE,), "a[::2]"),
    "reversed": ((SIZE,), "a[::-1]"),
    "square": ((1000, 1000), "a"),
    "transposed": ((1000, 1000), "a.T"),
    "window": ((1000, 1100), "a[:, 50:-50]"),
    "stepped": ((2000, 1000), "a[::2, ::-1]"),
    "pixels": ((SIZE // 3, 3), "a"),
    "tall": ((SIZE // 10, 10), "a"),
    "narrow": ((SIZE // 100, 100), "a"),
    "wide": ((10, SIZE // 10), "a"),
}
VECTORS = "flat strided reversed"
MATRICES = "square pixels tall narrow wide"

# What an expression may name besides `x` and `y`, which have the case's dtype and layout.
OPERANDS = {
    "mask": lambda rng, x, axis: rng.random(x.shape) < 0.5,
    "i": lambda rng, x, axis: rng.integers(0, x.shape[axis or 0], x.shape[axis or 0]),
    "j": lambda rng, x, axis: rng.integers(0, min(x.shape), SIZE),
    "each": lambda rng, x, axis: rng.integers(0, x.shape[axis], x.shape),
    "zeros": lambda rng, x, axis: np.zeros_like(x),
    "ones": lambda rng, x, axis: np.ones_like(x),
    "rising": lambda rng, x, axis: np.sort(x, axis=None).reshape(x.shape),
    "pieces": lambda rng, x, axis: np.split(x, 1000),
    "ragged": lambda rng, x, axis: np.split(x, np.sort(rng.integers(0, len(x), 999))),
    "tenths": lambda rng, x, axis: np.split(x, 10),
}


def along(layouts, *axes):
    return [(layout, axis) for layout in layouts.split() for axis in axes]


WHOLE = along(f"{VECTORS} transposed window stepped", None)
AXES = along(MATRICES, 0, 1)

# For each family: its operations, each with an expression and dtypes, and the layouts and axes for them all.
FAMILIES = [
    ("map", {
        "add": ("x + y", EVERY),
        "multiply": ("x * 3", NUMBERS),
        "divide": ("x / y", "uint8 int32 float32 float64 complex128"),
        "floor_divide": ("x // 7", f"{INTEGERS} float64"),
        "large_quotient": ("(x << 43) // 10**9", "int64"),
        "remainder": ("x % 7", "uint8 int32 int64 float64"),
        "quotient": ("x // y", "uint8 int32 int64 float32"),
        "square": ("x ** 2", "int32 float32 complex128"),
        "power": ("x ** (y % 4)", "uint8 int64 float32 float64"),
        "product": ("x * y", "float16 complex64 complex128"),
        "exp": ("xp.exp(x)", f"{FLOATS} complex128"),
        "round": ("xp.round(x, 2)", FLOATS),
        "clip": ("xp.clip(x, 1, 9)", "uint8 int64 float32"),
        "less": ("x < y", REALS),
        "maximum": ("xp.maximum(x, y)", REALS),
        "abs": ("abs(x)", NUMBERS),
        "invert": ("~x", "bool uint8 int64"),
        "shift": ("x >> 2", INTEGERS),
        "isnan": ("xp.isnan(x)", FLOATS),
        "sqrt": ("xp.sqrt(x)", FLOATS),
        "where": ("xp.where(mask, x, y)", WIDTHS),
        "to_float32": ("x.astype('float32')", REALS),
        "to_int32": ("x.astype('int32')", REALS),
        "to_bool": ("x.astype('bool')", "uint8 int64 float64 complex128"),
        "to_uint8": ("x.astype('uint8')", "bool int64 float32"),
        "to_int64": ("x.astype('int64')", "uint8 int32 float64"),
        "to_float16": ("x.astype('float16')", "uint8 float32 float64"),
        "to_complex128": ("x.astype('complex128')", "float64 complex64"),
        "copy": ("x.copy()", WIDTHS),
        "update": ("x.__iadd__(zeros)", WIDTHS),
        "fill": ("assign(x, ..., 1)", WIDTHS),
    }, WHOLE),
    ("broadcast", {"subtract": ("x - (y[:, :1] if axis else y[:1])", WIDTHS)}, AXES),
    ("reduce", {
        "sum": ("x.sum(axis)", EVERY),
        "prod": ("ones.prod(axis)", "int32 float32 float64"),
        "mean": ("x.mean(axis)", "bool uint8 int32 float32 float64"),
        "var": ("x.var(axis)", "uint8 float32 float64"),
        "max": ("x.max(axis)", REALS),
        "argmax": ("x.argmax(axis)", REALS),
        "argmin": ("x.argmin(axis)", "uint8 int32 float32 float64"),
        "argmax_rising": ("rising.argmax(axis)", "bool int32 float32 float64"),
        "count_nonzero": ("xp.count_nonzero(x, axis=axis)", "bool uint8 int32 float32 float64"),
        "any": ("x.any(axis)", "bool uint8 float64"),
        "any_of_none": ("zeros.any(axis)", "bool uint8 float64"),
        "all": ("x.all(axis)", "bool"),
        "all_of_all": ("ones.all(axis)", "bool"),
    }, WHOLE + AXES),
    ("scan", {
        "cumsum": ("x.cumsum(axis)", "bool uint8 int64 float32 float64 complex128"),
        "cumprod": ("ones.cumprod(axis)", "int64 float64"),
        "running_max": ("np.maximum.accumulate(x, axis)", "uint8 int64 float64"),
    }, along(VECTORS, 0) + AXES),
    ("order", {
        "sort": ("xp.sort(x, axis=axis)", "int32 float64"),
        "argsort": ("xp.argsort(x, axis=axis, stable=True)", "uint8"),
    }, along("flat", 0) + along("square tall", 0, 1)),
    ("gather", {
        "index": ("x[:, i] if axis else x[i]", WIDTHS),
        "take": ("xp.take(x, i, axis)", WIDTHS),
        "take_along_axis": ("xp.take_along_axis(x, each, axis)", WIDTHS),
    }, along("flat", 0) + AXES),
    ("gather", {
        "pairs": ("x[j, j]", WIDTHS),
        "diagonal": ("x[i, i]", WIDTHS),
    }, along("square transposed", 0)),
    ("scatter", {
        "index": ("assign(x, (slice(None), i) if axis else i, y)", WIDTHS),
        "number": ("assign(x, (slice(None), i) if axis else i, 1)", WIDTHS),
    }, along("flat", 0) + AXES),
    ("mask", {
        "select": ("x[mask]", WIDTHS),
        "number": ("assign(x, mask, 1)", WIDTHS),
        "nonzero": ("xp.nonzero(x)[0]", "bool float64"),
    }, along("flat square transposed", None)),
    ("move", {
        "concatenate": ("xp.concatenate([x, y], axis)", WIDTHS),
        "stack": ("xp.stack([x, y], axis + 1)", WIDTHS),
        "roll": ("xp.roll(x, 3, axis)", WIDTHS),
        "repeat": ("xp.repeat(x, 2, axis)", WIDTHS),
        "flip": ("xp.flip(x, axis).copy()", WIDTHS),
        "diff": ("xp.diff(x, axis=axis)", WIDTHS),
    }, along("flat", 0) + AXES),
    ("move", {
        "pad": ("xp.pad(x, 1)", WIDTHS),
        "tile": ("xp.tile(x, 2)", WIDTHS),
        "transpose": ("x.T.copy()", WIDTHS),
        "tril": ("xp.tril(x)", WIDTHS),
    }, along(MATRICES, None)),
    ("join", {
        "tenths": ("xp.concatenate(tenths)", WIDTHS),
        "pieces": ("xp.concatenate(pieces)", WIDTHS),
        "ragged": ("xp.concatenate(ragged)", WIDTHS),
        "stacked": ("xp.stack(pieces)", WIDTHS),
    }, along("flat narrow", None)),
]  # fmt: skip


class Case(NamedTuple):
    family: str
    operation: str
    dtype: str
    layout: str
    axis: int | None
    expression: str

    @property
    def name(self):
        return " ".join(self[:4]) + f" axis={self.axis}" * (self.axis is not None)


def cases(only=None):
    wanted = [set(words.split()) for words in (only or "").split(",")]
    for family, operations, places in FAMILIES:
        for operation, (expression, dtypes) in operations.items():
            for dtype, (layout, axis) in itertools.product(dtypes.split(), places):
                case = Case(family, operation, dtype, layout, axis, expression)
                if any(words <= set(case.name.split()) for words in wanted):
                    yield case


@functools.lru_cache(maxsize=4)
def noise(dtype, count, seed):
    numbers = np.random.default_rng(seed).random(count, np.float32)
    if dtype.kind in "fc":
        return (numbers / 16 + 2**-10).astype(dtype)  # so that a sum of halves stays in range
    return (
        numbers < 0.5 if dtype.kind == "b" else (1 + numbers * min(np.iinfo(dtype).max, 10**6)).astype(dtype)
    )


def assign(x, key, value):
    x[key] = value
    return x


# For each contender: its namespace, how it gets an array in memory of its own, and how it finishes a result.
CONTENDERS = {
    "NumPy": (np, np.array, lambda result: result),
    "Tensors": (lx, functools.partial(lx.asarray, copy=True), lx.evaluate),
    "lazyexpr.numpy": (
        lazyexpr.numpy,
        lazyexpr.numpy.array,
        lambda x: isinstance(x, lx.Tensor) and lx.evaluate(x),
    ),
}


def operands(case):
    """For each that the expression names: its memory, or a list of pieces, and the view to take."""
    (shape, view), rng = LAYOUTS[case.layout], np.random.default_rng(0)
    x, y = (noise(np.dtype(case.dtype), np.prod(shape), seed).reshape(shape) for seed in range(2))
    for name in sorted({"x", "y", *OPERANDS}.intersection(compile(case.expression, "", "eval").co_names)):
        if name in ("x", "y"):
            yield name, x if name == "x" else y, view
        elif name in ("zeros", "ones", "rising"):
            yield name, OPERANDS[name](rng, x, case.axis), view
        else:
            yield name, OPERANDS[name](rng, eval(view, {"a": x}), case.axis), "a"


def builder(case, given, xp, own):
    names = {"np": np, "xp": xp, "axis": case.axis, "assign": assign}
    for name, memory, view in given:
        names[name] = list(map(own, memory)) if isinstance(memory, list) else eval(view, {"a": own(memory)})
    return eval(f"lambda: {case.expression}", names)


def check(case, expected, found):
    expected, found = np.asarray(expected), np.asarray(found)
    if expected.dtype == found.dtype and np.array_equal(expected, found):
        return  # the assertions take ten times as long
    if expected.dtype.kind not in "fc" or case.family not in ("reduce", "scan", "map"):
        np.testing.assert_array_equal(found, expected, case.name, strict=True)
    elif (case.operation, case.dtype, case.axis) == ("sum", "float16", 0):
        assert (found >= expected * 0.98).all(), case.name  # NumPy's running total stalls; ours is a float32
    else:  # NumPy adds down a column in order, and loses half of the digits
        tolerance = 8 * np.finfo(expected.dtype).eps ** (1 if case.family == "map" else 0.5)
        np.testing.assert_allclose(found, expected, tolerance, err_msg=case.name, strict=True)


def measure(case):
    """The seconds of each contender, which include building the expression."""
    given, calls, expected = list(operands(case)), {}, None
    for name, (xp, own, finish) in CONTENDERS.items():
        build = builder(case, given, xp, own)
        if expected is None:
            expected = build()
        else:
            check(case, expected, build())
        calls[name] = lambda build=build, finish=finish: finish(build())
    times = np.array(list(map(least_in_a_row, calls.values())))
    for _ in range(RETRIES):  # on a noisy machine, many losses do not survive another look
        if times[0] < CLIFF * times.max():
            times = np.minimum(times, list(map(least_in_a_row, calls.values())))
    return times.tolist()


def least_in_a_row(call):
    """The first calls find another contender's arrays in the cache, and its threads still spinning."""
    times = [seconds(call) for _ in range(3)]
    while sum(times) < 3e-3 and len(times) < 20:
        times.append(seconds(call))
    return min(times)


def summary(ratios):
    return (
        f"{statistics.geometric_mean(ratios):.2f}x, {sum(ratio < CLIFF for ratio in ratios)} under {CLIFF}x"
    )


def run(only=None):
    """Every case that was asked for; or of them all, those that lose."""
    families, ours = {}, list(CONTENDERS)[1:]

    def rows():
        for case in cases(only):
            theirs, *others = measure(case)
            families.setdefault(case.family, []).append(ratios := [theirs / time for time in others])
            if only or min(ratios) < CLIFF:
                yield [case.name, f"{1e6 * theirs:.0f}", *(f"{ratio:.2f}x" for ratio in ratios)]

    with mock.patch.object(compiler, "forced", "tuned"):  # as in a program that has run for a while
        table(["Case", "NumPy, µs", *ours], rows())
    families["all"] = list(itertools.chain(*families.values()))
    table(
        ["Family", "Cases", *(f"{name}: geometric mean" for name in ours)],
        (
            [family, str(len(each)), *map(summary, zip(*each, strict=True))]
            for family, each in families.items()
        ),
    )
