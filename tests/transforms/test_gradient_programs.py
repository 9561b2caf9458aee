"""Random programs that mix maths, views, writes and evaluation, differentiated against differences."""

import numpy as np
import pytest

import lazyexpr as lx
from tests.differences import check, sample

VIEWS = [np.s_[...], np.s_[::-1], np.s_[:, ::-1], np.s_[1:2], np.s_[:, :1]]
PARTS = [np.s_[...], np.s_[1:], np.s_[::2, ::-1], np.s_[0], np.s_[2, 1], np.s_[np.array([2, 0, 2])]]


def program(m, seed, x):
    """A few 3x3 arrays, some of them constants at first, go through the statements that `seed` picks."""
    generator = np.random.default_rng(seed)

    def pick(choices):
        return choices[generator.integers(len(choices))]

    arrays = [x, m.ones((3, 3)), m.asarray(sample(3, 3, seed=1), copy=True), x * 0.5]
    for _ in range(10):
        a, b, target = pick(arrays), pick(arrays)[pick(VIEWS)], generator.integers(len(arrays))
        forms = [lambda a, b: a * b, lambda a, b: m.sin(a + b), lambda a, b: a.T - b.mean(0), np.add]
        value = pick([*forms, lambda a, b: m.tanh(a @ a.T) * b, lambda a, _: a.T])(a, b)
        action, part = generator.integers(6), pick(PARTS)
        if action < 2:
            arrays[target] = value
        elif action == 2:
            arrays[target][part] = value[part]
        elif action == 3:
            arrays[target] *= m.cos(value)
        elif action == 4:
            arrays[target][...] = arrays[pick(range(len(arrays)))] = value
        else:
            str(arrays[target])
    return sum(array * (k + 1) for k, array in enumerate(arrays))


@pytest.mark.parametrize("seed", range(12))
def test_random_program(seed):
    check(lx, lambda x: program(lx, seed, x), lambda x: program(np, seed, x), sample(3, 3))
