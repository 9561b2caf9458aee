"""Joining more pieces than one plan takes."""

import numpy as np
import pytest

import lazyexpr as lx
from tests.checks import assert_same, counting, noise, thread_count


def owned(arrays):
    return [lx.asarray(x, copy=True) for x in arrays]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("threads", [1, 3])
def test_pieces_in_memory_are_copied_once_with_no_plan(order, axis, threads):
    extents = np.random.default_rng(0).integers(order == "F", 40, 100)  # an empty piece votes for C
    shapes = [np.insert([7, 13], axis, extent) for extent in extents]
    pieces = [noise(shape, seed=seed).copy(order) for seed, shape in enumerate(shapes)]
    tensors, expected = owned(pieces), np.concatenate(pieces, axis)
    with thread_count(threads), counting() as moved:
        result = lx.concat(tensors, axis)
    assert (moved.launches, moved.plans) == (1, 0)
    tensors[1][...] = 0
    assert_same(result, expected)
    assert result.strides == expected.strides


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_stacking_many(xp, axis):
    pieces = [noise((3, 5), seed=seed) for seed in range(40)]
    assert_same(lx.stack([xp.asarray(x) for x in pieces], axis), np.stack(pieces, axis))


@pytest.mark.parametrize("odd", [lambda x: x[::2], lambda x: x * 2, lambda x: x.astype(np.int8).copy()])
def test_one_piece_that_is_no_block_of_such_elements(odd):
    pieces = [noise(6, seed=seed) for seed in range(40)]
    tensors = owned(pieces)
    assert_same(lx.concat([*tensors, odd(tensors[0])]), np.concatenate([*pieces, odd(pieces[0])]))


def test_transforms_see_the_join():
    def rejoined(x):
        return lx.concat([x[k : k + 1] for k in reversed(range(40))])

    fused = lx.fuse(rejoined)
    for seed in range(3):
        assert_same(fused(x := noise(40, seed=seed)), x[::-1])
    assert_same(lx.grad(lambda y: (rejoined(y) * x).sum())(lx.ones(40)), x[::-1])
