"""`x[mask]`, `nonzero` and their kin."""

import numpy as np
import pytest

import lazyexpr as lx
from tests.checks import DTYPES, assert_like_numpy, assert_same, counting, noise, thread_count
from tests.differences import check, sample
from tests.fusing import is_replayed


@pytest.mark.parametrize("dtype", [*DTYPES, ">i4"])
def test_every_dtype(dtype):
    x, mask = (noise(203) * 90 - 45).astype(dtype), noise(203, seed=1) > 1
    assert_same(lx.asarray(x)[lx.asarray(mask)], x[mask].astype(np.dtype(dtype).newbyteorder("=")))


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.999, 1])
def test_a_long_vector_is_shared_out(xp, share):
    x, y = noise(size := xp.size(300_001, 20_001), "f4"), noise(size, seed=1) - 0.5
    with thread_count(3), counting() as moved:
        assert_like_numpy(xp, lambda _, x, y: ((x * 2)[y < share], np.flatnonzero(y < share)), x, y)
    assert not moved.fallbacks


def test_the_maps_before_it_are_not_stored():
    x = lx.asarray(noise(1000), copy=True)
    (kernel,) = lx.explain(lx.exp(x * 2)[x > 1]).kernels
    assert "exp" in kernel.ir


@pytest.mark.parametrize("shape", [(0,), (1,), (2, 0, 3), (4, 5, 6)])
def test_the_kin_of_nonzero(xp, shape):
    def program(_, x):
        mask = x > 1
        return (
            *np.nonzero(np.where(mask, np.nan, -0.0)),
            *np.where(mask.T),
            np.argwhere(mask),
            x.T[mask.T],
            np.extract(mask * 2, x),
            np.compress(mask.ravel()[:3], x),
            x.compress(mask.any(tuple(range(x.ndim - 1))), axis=-1),
            x[..., mask.any(tuple(range(x.ndim - 1)))],
            np.argwhere(x.sum()),
        )

    with counting() as moved:
        assert_like_numpy(xp, program, noise(shape))
    assert not moved.fallbacks


def test_a_selection_keeps_its_values_and_may_go_anywhere(xp):
    def program(_, x, wide):
        mask = x > 1
        chosen = x[mask]
        count = len(chosen)
        mask[...] = True
        wide[: 2 * count : 2] = x[x > 1]
        x[:count] = x[::-1][x > 1]
        return chosen

    assert_like_numpy(xp, program, noise(70), np.zeros(140))


def test_a_mask_that_changes_behind_the_engines_back_overruns_nothing():
    mask = np.arange(100) < 3
    positions = np.flatnonzero(lx.asarray(mask, copy=False))
    mask[:] = True
    assert positions.tolist() == [0, 1, 2]


def test_errors():
    for x in (np.ones(3), lx.ones(3)):
        with pytest.raises(ValueError, match="0d"):
            np.nonzero(x.sum())
        with pytest.raises(ValueError, match="1-d"):
            np.compress([[True]], x)
        with pytest.raises(IndexError):
            np.compress([False] * 3 + [True], x)


@pytest.mark.filterwarnings("ignore:fuse cannot replay")
def test_fuse_replays_a_known_mask_but_no_other():
    mask, x = np.arange(9) % 3 > 0, sample(9)
    known, unknown = lx.fuse(lambda x: (x * 2)[mask]), lx.fuse(lambda x: x[x > 0] + 1)
    assert is_replayed(known, x)
    for y in (x, x, x, -x):
        assert_same(known(y), y[mask] * 2)
        assert_same(unknown(y), y[y > 0] + 1)


def test_the_gradient(xp):
    def function(x):
        return (x * x)[x > 0] * np.extract(x > 0, x)

    check(xp, function, function, sample(4, 5))
