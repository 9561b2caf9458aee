"""Ctrl-C stops a `while_loop` that never ends."""

import numpy as np

import lazyexpr as lx
from tests.checks import assert_same
from tests.isolation import isolated
from tests.runtime.test_interrupts import assert_usable, interrupted


def countdown(x):
    """It misses zero from an odd number."""
    return lx.while_loop(lambda n: n != 0, lambda n: n - 2, x)


def overwrite(x):
    x[...] = countdown(x)


def in_its_kernel():
    launches = lx.stats().launches
    return interrupted(lambda: lx.stats().launches > launches)


@isolated(LAZYEXPR_NUM_THREADS="3")
def test_the_destination_its_readers_and_the_loop_itself_survive():
    start = np.arange(1, 1001) * 2
    start[700] = 7
    fused = lx.fuse(overwrite)
    fused(start * 2)
    for write, wrap in [(overwrite, lx.asarray), (fused, np.asarray)]:
        x = wrap(start.copy())
        with in_its_kernel():
            write(x)
        assert np.all((np.asarray(x) == 0) | (np.asarray(x) == start)) and x[700] == 7
        assert_usable()

    # So small a write would be carried through, for the sake of its reader, if it were sure to end.
    x = lx.evaluate(lx.asarray(start) + 0)[0]
    reader = x + 1
    with in_its_kernel():
        overwrite(x)
    assert_same(reader, start + 1)

    pending = countdown(lx.asarray(start))
    for _ in range(2):
        with in_its_kernel():
            int(pending.max())
    assert_same(countdown(start * 2), start * 0)
