"""Every operator on every dtype, against NumPy, on the values where implementations differ."""

import itertools

import mpmath
import numpy as np
import pytest
import scipy.special
from ml_dtypes import bfloat16

import lazyexpr as lx
from lazyexpr.compiler.operators import OPERATORS as TABLE
from lazyexpr.compiler.operators.special_functions import SPECIAL_FUNCTIONS
from lazyexpr.dtypes import SUPPORTED
from tests.real_errors import BINARY, MPMATH, UNARY, by_numpy
from tests.ulp import LONG_DOUBLE_IS_WIDER, assert_within, ulp_error

OPERATORS = {name: entry for name, entry in TABLE.items() if "philox" not in name}  # see test_random.py
APPROXIMATED = [*UNARY, *BINARY, "float_power"]
ROUNDED_EXACTLY = [name for name in OPERATORS if name not in ("cast", *APPROXIMATED)]
# The complex forms of these have no single right answer; see test_complex.py.
APPROXIMATED_IF_COMPLEX = {"multiply", "square", "divide", "reciprocal", "abs", "sign", "sqrt"}
# Which of two equal zeros NumPy returns depends on the processor and on the place in the array.
EITHER_ZERO = {"maximum", "minimum", "fmax", "fmin", "clip"}
INTEGERS = [dtype for dtype in SUPPORTED if dtype.kind in "iu"]
FLOATS = [dtype for dtype in SUPPORTED if dtype.kind == "f"]
ALL_HALVES = np.arange(2**16 + 1).astype(np.uint16).view(np.float16)


@pytest.fixture(autouse=True)
def compiled_and_quiet():
    """NumPy's warnings are off, and nothing under test may be handed to NumPy."""
    fallbacks = lx.stats().fallbacks
    with np.errstate(all="ignore"):
        yield
    assert lx.stats().fallbacks == fallbacks


def edge_values(dtype):
    """An odd number of values, so that a loop's tail sees some of them."""
    if dtype.kind == "b":
        return np.array([False, True, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        near = [0, 1, 2, 3, 7, 100, info.bits - 1, info.bits, info.bits + 1, info.max // 2, info.max - 1]
        wrapped = [n % 2**64 for n in (*near, *(-n for n in near[1:]), info.min, info.max)]
        return np.array(wrapped, np.uint64).astype(dtype)
    info = np.finfo(dtype)
    if dtype.kind == "c":
        parts = np.array([0.0, -0.0, 1, -1, 2.5, -0.5, np.inf, -np.inf, np.nan], info.dtype)
        return np.stack(combinations(parts, parts), axis=-1).view(dtype).ravel()
    sizes = [0, info.smallest_subnormal, info.smallest_normal, 0.1, 0.5, 1, 1 + info.eps, 1.5, 2.5, 3, 7]
    sizes = np.array([*sizes, 0.5 / info.eps + 0.5, 1 / info.eps + 1, info.max, np.inf], dtype)
    return np.concatenate([sizes, -sizes, np.array([np.nan], dtype)])


def combinations(*arrays):
    return [grid.ravel() for grid in np.meshgrid(*arrays, indexing="ij")]


def random_bits(dtype, count, seed):
    return np.random.default_rng(seed).integers(0, 256, count * dtype.itemsize, np.uint8).view(dtype)


def compute(calls):
    """The results of (name, operands) pairs, evaluated together to save on compiling."""
    tensors = {id(x): lx.asarray(x) for _, operands in calls for x in operands}
    results = [getattr(lx, name)(*(tensors[id(x)] for x in operands)) for name, operands in calls]
    return [np.asarray(result) for result in lx.evaluate(*results)]


def assert_identical(got, want, label, operands=(), signed_zeros=True):
    """Equal in dtype and in every bit, NaN payloads apart."""
    assert got.dtype == want.dtype, label
    same = np.ones(want.shape, bool)
    for ours, theirs in ((got.real, want.real), (got.imag, want.imag)):
        equal = ours == theirs
        if signed_zeros:
            equal &= np.signbit(ours) == np.signbit(theirs)
        same &= equal | np.isnan(ours) & np.isnan(theirs)
    assert same.all(), (label, [x[~same][:4] for x in (*operands, got, want)])


def check_exactly(calls):
    for (name, operands), got in zip(calls, compute(calls), strict=True):
        want = OPERATORS[name].reference(*operands)
        if name == "reciprocal" and want.dtype.kind in "iu":  # on ARM, NumPy's 1 / 0 depends on its place
            want = np.array([np.reciprocal(x) for x in operands[0]])
        assert_identical(got, want, name, operands, signed_zeros=name not in EITHER_ZERO)


def accepted_calls(names, dtype):
    """The calls on edge values that NumPy takes. We must refuse the others as it does."""
    values = edge_values(dtype)
    operands = {1: [values], 2: combinations(values, values), 3: combinations(*[values[::2]] * 3)}
    calls = []
    for name in names:
        operator = OPERATORS[name]
        arguments = operands[operator.arity]
        if name == "pow" and dtype.kind == "i":
            arguments = [arguments[0], arguments[1] & np.iinfo(dtype).max]
        try:
            operator.reference(*(x[:1] for x in arguments))
        except TypeError as refusal:
            with pytest.raises(type(refusal)):
                getattr(lx, name)(*map(lx.asarray, arguments))
        else:
            calls.append((name, arguments))
    return calls


@pytest.mark.parametrize("dtype", SUPPORTED, ids=str)
def test_exact_operators_match_numpy_to_the_bit(dtype):
    names = [name for name in ROUNDED_EXACTLY if dtype.kind != "c" or name not in APPROXIMATED_IF_COMPLEX]
    check_exactly(accepted_calls(names, dtype))


@pytest.mark.parametrize("dtype", [dtype for dtype in SUPPORTED if dtype.kind != "c"], ids=str)
def test_maths_functions_promote_as_numpy_does_and_agree_with_it(dtype):
    calls = accepted_calls(APPROXIMATED, dtype)
    for (name, operands), got in zip(calls, compute(calls), strict=True):
        want = OPERATORS[name].reference(*operands)
        assert got.dtype == want.dtype, name
        if want.dtype.kind == "f":
            true = by_numpy(name, *(x.astype(float) for x in operands))
            if name == "logaddexp" and not LONG_DOUBLE_IS_WIDER:  # NumPy's formula cancels near zero
                for place in np.flatnonzero((abs(true) < 1) & (true != 0)):
                    with mpmath.workprec(200):
                        true[place] = MPMATH[name](*(mpmath.mpf(float(x[place])) for x in operands))
            assert_within(4, ulp_error(got, true), [np.full(got.size, name), *operands])
        else:
            assert_identical(got, want, name, operands)


@pytest.mark.parametrize("dtype", [np.dtype("complex64"), np.dtype("complex128")], ids=str)
def test_real_functions_refuse_complex_numbers(dtype):
    refused = set(APPROXIMATED) - {name for name, _ in accepted_calls(APPROXIMATED, dtype)}
    assert refused == {"atan2", "cbrt", "hypot", "logaddexp", *(entry.name for entry in SPECIAL_FUNCTIONS)}


def test_every_float16_through_every_exact_unary_operator():
    unary = [name for name in ROUNDED_EXACTLY if OPERATORS[name].arity == 1 and "bitwise" not in name]
    check_exactly([(name, [ALL_HALVES]) for name in unary])


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_every_16_bit_float_through_every_unary_maths_function(dtype):
    """They are rounded from float32, so they are wrong only next to a tie."""
    x = ALL_HALVES.view(dtype)
    calls = [(name, [x]) for name in (*UNARY, "sqrt", "reciprocal")]
    for (name, _), got in zip(calls, compute(calls), strict=True):
        true = by_numpy(name, x)
        assert got.dtype == dtype, name
        assert_within(0.5003, ulp_error(got, true), [np.full(x.size, name), x])
        wide, nearest = got.astype(float), true.astype(dtype).astype(float)
        assert (np.isinf(wide) == np.isinf(nearest)).all(), name
        assert (np.isnan(true) | (np.signbit(wide) == np.signbit(true))).all(), name


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_float_division_is_exact_for_any_quotient(dtype):
    x, wild = random_bits(dtype, 20_001, seed=1), random_bits(dtype, 20_001, seed=2)
    whole = np.floor(2 ** np.random.default_rng(3).uniform(0, np.finfo(dtype).nmant + 3, x.size))
    operands = [np.concatenate([x, x, x]), np.concatenate([wild, (x / whole).astype(dtype), x * 0.3])]
    check_exactly([(name, operands) for name in ("fmod", "remainder", "floor_divide", "divide", "nextafter")])


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_division_at_every_magnitude(dtype):
    """Sorted by size, so that whole vectors fall on each side of the limit of float division."""
    bits = 8 * dtype.itemsize
    shifts = np.repeat(np.arange(bits), 301).astype(dtype)
    a = random_bits(dtype, shifts.size, seed=4) >> shifts
    b = random_bits(dtype, shifts.size, seed=5) >> np.maximum(
        shifts, np.resize(np.arange(bits), a.size).astype(dtype)
    )
    multiple = a // b * b
    operands = [np.concatenate([a, multiple, multiple - 1])[1:], np.tile(b, 3)[1:]]
    check_exactly([(name, operands) for name in ("floor_divide", "remainder", "fmod")])


def test_signed_and_unsigned_64_bit_integers_compare_exactly():
    signed, unsigned = combinations(edge_values(np.dtype("int64")), edge_values(np.dtype("uint64")))
    names = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
    check_exactly([(name, pair) for name in names for pair in ((signed, unsigned), (unsigned, signed))])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_fma_rounds_once(dtype):
    # 3 * b lies midway between two floats, so an addend far below it decides the rounding.
    info = np.finfo(dtype)
    b = np.array([1 + info.eps, 1 + 3 * info.eps, 1 + info.eps], dtype) * 1024
    c = np.array([-1, 1, 1], dtype) * info.smallest_subnormal
    got = np.asarray(lx.fma(lx.asarray(np.full(3, 3, dtype)), lx.asarray(b), lx.asarray(c)))
    np.testing.assert_array_equal(got, 1024 * (3 + np.array([2, 10, 4], dtype) * info.eps))
    check_exactly([("fma", [random_bits(dtype, 1001, seed) for seed in range(3)])])


def test_the_reference_for_fma_rounds_bfloat16_once():
    # It serves known scalars and eager mode. 3 * 129 lies midway between 386 and 388.
    assert [float(lx.fma(*map(bfloat16, (3, 129, c)))) for c in (-1e-30, 1e-30)] == [386, 388]


def test_clip_between_numbers_keeps_the_sign_of_zero():
    x = np.array([-0.0, 0.0, -1.0])
    assert_identical(np.asarray(lx.clip(lx.asarray(x), 0.0, 1.0)), np.array([-0.0, 0.0, 0.0]), "clip")


@pytest.mark.parametrize("name", sorted(set(OPERATORS) - {"cast"}))
def test_type_rules_give_the_dtype_of_numpys_result(name):
    operator = OPERATORS[name]
    kinds = [*SUPPORTED, int, float, complex]
    for operands in itertools.product(kinds if operator.arity < 3 else kinds[::2], repeat=operator.arity):
        if name == "clip" and isinstance(operands[0], type):
            continue  # np.clip makes an array of its first operand, which is then not weak
        samples = [kind(1) if isinstance(kind, type) else np.ones(1, kind) for kind in operands]
        try:
            want = np.asarray(operator.reference(*samples)).dtype
        except TypeError as refusal:
            with pytest.raises(type(refusal)):
                operator.types(operands)
        else:
            assert operator.types(operands)[-1] == want, operands


def test_aliases_are_numpys_names_for_the_same_function():
    for operator in OPERATORS.values():
        for alias in operator.aliases:
            theirs = getattr(np, alias, None) or getattr(scipy.special, alias)
            if theirs is not operator.reference:  # radians and deg2rad are two ufuncs
                x = np.linspace(-3, 3, 7)
                np.testing.assert_allclose(theirs(x), operator.reference(x), rtol=1e-15)
            assert getattr(lx, alias) is getattr(lx, operator.name)
