import itertools

import numpy as np
import pytest

import lazyexpr as lx
from tests.checks import DTYPES, assert_like_numpy, assert_same, counting, noise, ramp
from tests.fuzz.inputs import small_numbers
from tests.fuzz.oracle import Oracle
from tests.support import host

SCANS = ["cumsum", "cumprod", "cummax", "cummin"]


def assert_scans_match(xp, arrays, *arguments, **options):
    """`arrays` holds the operand of each scan, by name."""
    results = [getattr(lx, name)(xp.asarray(array), *arguments, **options) for name, array in arrays.items()]
    for (name, array), result in zip(arrays.items(), lx.evaluate(*results), strict=True):
        assert_same(result, getattr(Oracle, name)(array, *arguments, **options))


def exact_operands(shape, dtype):
    kinds = {name: "signs" if name == "cumprod" else "wild" for name in SCANS}
    return {name: small_numbers(0, shape, dtype, kind).astype(dtype) for name, kind in kinds.items()}


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_scan_of_every_dtype(xp, dtype):
    with counting() as work:
        for axis in xp.size((0, 1), (1,)):
            assert_scans_match(xp, exact_operands((21, 37), dtype), axis)
    assert work.fallbacks == 0


def test_the_options_mean_what_they_say(xp):
    x = xp.asarray(np.array([3, 1, 4, 2]))
    assert_same(lx.cumsum(x, exclusive=True), [0, 3, 4, 8])
    assert_same(lx.cumprod(x, reverse=True), [24, 8, 8, 2])
    assert_same(lx.cummax(x * 1.0, exclusive=True, reverse=True), [4, 4, 2, -np.inf])
    assert_same(lx.cummin(x.reshape(2, 2).T, axis=(0, 1)), [[3, 3], [1, 1]])


@pytest.mark.parametrize(
    ("exclusive", "reverse", "ordered"), list(itertools.product([False, True], repeat=3))
)
def test_options_along_and_across_lanes(xp, exclusive, reverse, ordered):
    for axis in (0, 1):
        arrays = exact_operands((21, 37), "float32")
        assert_scans_match(xp, arrays, axis, exclusive=exclusive, reverse=reverse, ordered=ordered)


@pytest.mark.parametrize("axis", [None, -1, (0, 1), (2, 0), (0, 1, 2)], ids=str)
def test_several_axes_are_scanned_in_c_order(xp, axis):
    array = np.asfortranarray(ramp(3, 4, 5, dtype="i4"))
    assert_scans_match(xp, {"cumsum": array}, axis)
    assert_scans_match(xp, {"cumsum": array}, axis, reverse=True, exclusive=True)


@pytest.mark.parametrize(
    ("shape", "axis"), [((400_003,), 0), ((3, 200_003), 1), ((200_003, 3), 0), ((301, 2051), 0)], ids=str
)
def test_long_scans_carry_from_tile_to_tile(xp, shape, axis):
    shape = tuple(min(extent, xp.size(extent, 3001 if a == axis else 3)) for a, extent in enumerate(shape))
    arrays = {name: exact_operands(shape, "int64")[name] for name in ("cumsum", "cummax")}
    assert_scans_match(xp, arrays, axis)
    assert_scans_match(xp, arrays, axis, reverse=True, exclusive=True)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_ordered_gives_numpy_s_very_bits(xp, dtype):
    array = (noise((2, xp.size(150_001, 301))) * 0.01 + 0.99).astype(dtype)
    for name in ("cumsum", "cumprod"):
        result = getattr(lx, name)(xp.asarray(array), 1, ordered=True)
        assert host(result).tobytes() == getattr(np, name)(array, 1).tobytes()


@pytest.mark.parametrize(("source", "dtype"), [("f8", "i4"), ("i8", "i1"), ("u1", "f4"), ("i4", "bool")])
def test_dtype_casts_first(xp, source, dtype):
    array = (small_numbers(2, 70, source) * 20.25).astype(source)
    assert_scans_match(xp, {"cumsum": array, "cummax": array}, 0, dtype)


@pytest.mark.parametrize("shape", [(4, 35), (4, 1), (4, 0)], ids=str)
def test_include_initial(xp, shape):
    def program(xp, x):
        return (
            xp.cumulative_sum(x, axis=1, include_initial=True),
            xp.cumulative_prod(x + 1, axis=0, include_initial=True),
        )

    assert_like_numpy(xp, program, ramp(*shape, dtype="i2"))


# Left to right, no step of these overflows or underflows. In other groupings some do.
TRAPS = [
    ("cumprod", [0, 1, 1e30, 1e30]),
    ("cumprod", [1e-30, 1e30, 1e30, 1e-30]),
    ("cumprod", [1e30, 1e-30, 1e-30, 1e30]),
    ("cumprod", [1e30, 1e-22, 1e-22, 1e14]),
    ("cumprod", [np.inf, 1, 1e-30, 1e-30]),
    ("cumsum", [-3e38, 3e38, 3e38, -3e38]),
    ("cumsum", [-np.inf, 1, 3e38, 3e38]),
]


@pytest.mark.parametrize(("name", "values"), TRAPS, ids=str)
def test_a_scan_invents_no_nan_or_infinity(xp, name, values):
    """The four values are put in one vector, in one lane, and in tiles of their own."""
    long = xp.size(300_000, 3000)
    placings = [(70, [1, 2, 3, 4]), (70, [14, 15, 16, 17]), (long, [5, *(long // 2 + np.array([0, 64, 65]))])]
    placings += [(long, [5, *(long // 2 + np.array([0, 1, 2]))]), (long, np.arange(4) * (long // 4))]
    for (length, places), columns in itertools.product(placings, xp.size((1, 2), (1,))):
        array = np.full((length, columns), name == "cumprod", np.float32)
        array[places, 0] = values
        assert_same(getattr(lx, name)(xp.asarray(array), 0), getattr(np, name)(array, 0), rtol=1e-6)


def test_a_running_sum_keeps_negative_zero(xp):
    assert np.signbit(host(xp.asarray(np.full(70, -0.0)).cumsum())).all()


def test_a_long_running_sum_is_at_least_as_accurate_as_numpy_s(xp):
    array = noise(xp.size(1_000_003, 5003), np.float32)
    exact = array.cumsum(dtype=np.float64)
    assert abs(host(xp.asarray(array).cumsum()) - exact).max() <= abs(array.cumsum() - exact).max()
