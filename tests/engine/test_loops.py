"""A loop settles on a few plans within its first turns, and a named value that is read again is stored."""

import numpy as np
import pytest

import lazyexpr as lx
from lazyexpr.engine.statements import forget
from tests.checks import assert_same, counting, noise


def life(xp, state):
    (alive,) = state
    cells = (alive > 1).astype(np.uint8)
    count = sum(xp.roll(cells, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1)) - cells
    return (((count == 3) | ((alive > 1) & (count == 2))) * 2.0,)


def shortest_paths(xp, state):
    (d,) = state
    return (xp.minimum(d, d[:, 3, None] + d[3]),)


def power_iteration(xp, state):
    m, v = state
    v = m @ v
    return m, v / v.max()


def standardise(xp, state):
    (x,) = state
    y = xp.sqrt(x * x + 1)
    return ((y - y.mean(axis=0)) / y.max() + 2,)


def oscillate(xp, state):
    x, v = state
    v = v - 0.01 * x
    return x + 0.01 * v, v


def until_settled(xp, state):
    x, v = state
    x = x + 0.5 * (v - x)
    assert float(abs(x).max()) > 0
    return x, v


def escape(xp, state):
    z, count = state
    z = xp.minimum(z * z * 0.3 + 0.4, 9)
    return z, count + (z < 1)


@pytest.mark.parametrize(
    ("turn", "arrays", "most_plans"),
    [
        (life, 1, 6),
        (shortest_paths, 1, 4),
        (power_iteration, 2, 4),
        (standardise, 1, 5),
        (oscillate, 2, 5),
        (until_settled, 2, 4),
        (escape, 2, 5),
    ],
)
def test_a_loop_settles(turn, arrays, most_plans):
    theirs = tuple(noise((24, 24), seed=seed) for seed in range(arrays))
    ours = tuple(lx.asarray(x, copy=True) for x in theirs)
    forget()
    with counting() as work:
        for _ in range(300):
            ours = turn(lx, ours)
    for _ in range(300):
        theirs = turn(np, theirs)
    assert work.plans <= most_plans and work.launches <= 4 * 300
    for got, wanted in zip(ours, theirs, strict=True):
        assert_same(got, wanted, rtol=1e-11)


def test_a_helper_that_is_called_twice_is_no_loop():
    def blur(x):
        return (x[1:] + x[:-1]) * 0.5

    with counting() as work:
        y = blur(blur(lx.exp(lx.asarray(noise(100), copy=True) * 2) + 1))
    assert work.launches == 0 and y.kind == "mapper"


@pytest.mark.parametrize(
    ("source", "readings"),
    [("lx.exp(x)", 2), ("x * y + z", 2), ("lx.pad(x, 1)", 2), ("x * 2", 4)],
)
def test_a_named_value_is_stored_once_that_is_cheaper(source, readings):
    x, y, z = (lx.asarray(noise(100, seed=seed), copy=True) for seed in range(3))
    named = eval(source, {"lx": lx, "x": x, "y": y, "z": z})
    for _ in range(readings):
        assert named.kind == "mapper"
        float(named.sum())
    assert named.kind == "container"


def test_a_named_operand_of_a_product_is_stored_when_it_is_read_again():
    p = lx.asarray(noise(1500), copy=True)
    kernel = lx.exp(-((p[:, None] - p) ** 2))
    lx.evaluate(kernel @ p)
    assert kernel.kind == "mapper"
    lx.evaluate(kernel @ p)
    assert kernel.kind == "container"


def test_a_result_that_was_never_meant_to_fit_is_not_stored():
    p = lx.asarray(noise(3000), copy=True)
    differences = p[:, None] - p
    for _ in range(6):
        float(differences.max())
    assert differences.kind == "mapper"
