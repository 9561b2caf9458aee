"""Folds in their cheaper forms: searches that stop, narrow sums, and rankings without positions."""

import numpy as np
import pytest

import lazyexpr as lx
from tests.checks import assert_same, thread_count
from tests.fuzz.thresholds import lowered
from tests.runtime.test_builds import BUILDS, build

LENGTHS = 70, 2111, 9001  # a ragged step, the most that one block takes, and several blocks
ENDLESS = 1 << 50


def ir(result):
    return "\n".join(kernel.ir for kernel in lx.explain(result).kernels)


@pytest.fixture(params=BUILDS)
def either_build(request):
    with build(request.param):
        yield


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint8, np.int16, np.uint16])
def test_narrow_sums_do_not_overflow(either_build, dtype):
    ends = (False, True) if dtype is np.bool_ else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for length in LENGTHS:
        x = np.repeat(np.array(ends, dtype)[:, None], length, axis=1)
        assert "widening fold" in ir(lx.asarray(x).sum(1))
        assert_same(lx.asarray(x).sum(1), x.sum(1))
    assert_same(lx.asarray(x).mean(1), x.mean(1))
    assert_same(lx.count_nonzero(lx.asarray(x), axis=1), np.count_nonzero(x, axis=1))


def contested(dtype, length, name):
    """Rows of the worst value, in which the best comes twice or never. Among floats, NaN beats it."""
    kind = np.dtype(dtype).kind
    ends = (False, True) if kind == "b" else (-np.inf, np.inf) if kind == "f" else (np.iinfo(dtype).min, 127)
    worst, best = ends if name == "argmax" else ends[::-1]
    rng = np.random.default_rng(length)
    x = np.full((40, length), worst, dtype)
    x[1, -1] = best
    for row in x[2:]:
        row[rng.integers(0, length, 2)] = best
    if kind == "f":
        for row in x[20:]:
            row[rng.integers(0, length, 2)] = np.nan
    return x


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("argmax", t) for t in (np.bool_, np.int8, np.uint16, np.float32)]
    + [("argmin", t) for t in (np.bool_, np.uint8, np.int64, np.float64)],
)
def test_the_first_of_the_best_wins(either_build, name, dtype):
    for length in LENGTHS:
        x = contested(dtype, length, name)
        assert_same(getattr(lx, name)(lx.asarray(x), 1), getattr(np, name)(x, 1))
    assert "first best fold" in ir(getattr(lx, name)(lx.asarray(x), 1))


@pytest.mark.parametrize("dtype", [np.bool_, np.float32])
@pytest.mark.parametrize("view", [np.ravel, np.transpose, np.flip, lambda x: x[:, 1:]])
def test_positions_count_in_c_order_whatever_the_loops_do(dtype, view):
    x = contested(dtype, 3000, "argmax")
    with lowered("splits", "threads"):
        assert_same(view(lx.asarray(x)).argmax(), view(x).argmax())


@pytest.mark.parametrize("threads", [1, 3])
def test_a_search_ends_with_what_it_finds(threads):
    """It would take days to look at every element."""
    positions = lx.arange(ENDLESS)
    with thread_count(threads):
        assert (positions == 100_000).any()
        assert not (positions != 100_000).all()
        assert (positions >= 100_000).argmax() == 100_000


def test_each_row_has_its_own_race(either_build):
    x = contested(np.bool_, 50_000, "argmax")[:12]
    with lowered("splits", "threads"):
        for _ in range(20):
            assert_same(lx.asarray(x).argmax(1), x.argmax(1))
            assert_same(lx.asarray(x).any(1), x.any(1))


def test_a_search_goes_on_for_whatever_shares_its_loop():
    x = np.arange(300_000)
    found = lx.asarray(x) > 3
    also_stored, also_counted, another = found.any(), (lx.asarray(x) > 3).any(), (lx.asarray(x) > 3).any()
    total, late = (lx.asarray(x) > 3).sum(), (lx.asarray(x) == x[-1]).argmax()
    for together in ((also_stored, found), (also_counted, total), (another, late)):
        assert lx.evaluate(*together)[0]
    assert_same(found, x > 3)
    assert (total, late) == ((x > 3).sum(), x[-1])


@pytest.mark.parametrize("search", [lx.any, lx.argmax])
def test_an_error_behind_the_first_find_is_still_raised(search):
    indices = np.zeros(300_000, np.int64)
    indices[-1] = 7
    with pytest.raises(IndexError, match="index 7 is out of bounds"):
        lx.evaluate(search(lx.ones(2, bool)[lx.asarray(indices)]))
