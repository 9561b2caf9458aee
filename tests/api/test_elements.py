"""A tensor's elements, slices and masked selections."""

import copy
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import lazyexpr as lx
from lazyexpr.transforms.tracing.function import fuse
from tests.api.test_numpy_protocols import assert_same

A = np.random.default_rng(0).normal(size=(6, 5))


def work():
    stats = lx.stats()
    return stats.plans, stats.compiles, stats.launches


def run_on_both(source, make):
    spaces = [
        {"np": np, "copy": copy, "a": a, "b": b} for a, b in [(make(A), make(A * 2)), (A.copy(), A * 2)]
    ]
    with warnings.catch_warnings(action="error"):
        exec(source, spaces[0])
    with np.errstate(all="ignore"):
        exec(source, spaces[1])
    assert_same(*([space.get(name) for name in "abr"] for space in spaces))


STATEMENTS = """
r = a[1, 2] * 2 - a[-1, 0] / 0, -a[0, 0] < 1, abs(a[0, 0]) ** 0.5, np.sin(a[1][1]), 3 // a[2, 2]
r = a[0, 0]; s = r; s += 1; a[0, 0] = 5
r = a * 2; a[1, 1] = 9; a[1, 1] += 1
r = a[1] * a; a[1][1] = 9; a[1] += 1; a[2, 1:] = b[0, :4]
r = a[1]; s = a + 0; r *= 2; r[0] = 7; r[1:][0] = 8; r = r, s
r = a[1] + 1; s = r[1:]; s[0] = 3; t = r * a; r += 1; r = r, s, t
a[1, 1:] += a[1, :-1]; a[2, 1:] = a[2, :-1]; a[3] = 0; a[4] = a[5] / 0
r = a[0] @ b[1], np.dot(a[0, :0], b[0, :0]), a[:2].sum(0), a[:2].max(axis=1, keepdims=True)
r = np.outer(a[0], b[0]), np.where(a[0] > 0, a[1], 0), np.linalg.norm(a[0]), np.cross(a[0, :3], b[1, :3])
r = np.sum(a[:2], 0, None, b[0]), np.add(a[0], 1, out=a[1]), a[2].clip(0, 1, a[3]), np.dot(a[:5], a[0], b[2])
r = a[0]; r.shape = (5, 1); r[2] = 8
r = a[0].copy(); a[0] = 1
r = a[0].T; r[0] = 4; a[1].fill(2); a[2].sort()
i = np.argmax(a[0]); k = (a[:, 0] > 0).astype(int); r = a[i, k[1]], a[k[0] : k[1] + 2], a[k[1]], a[0, 0][...]
r = a[0][a[0, 0] > 0], a[a[0, 0] > 0, 1], a[[0, 1], 1], a[True], a[1, 1, ...], a[1, None, 1]
r = a[0] + np.ones(5, "f4"), np.ones(5) * a[0], a[0] * [1, 2, 3, 4, 5], a[0, 0] + a, a[0].astype("f4") * 2.5
r = copy.copy(a[0]), copy.deepcopy(a[0, 0]), a[0].base is a, len(a[0]), hash(a[0, 0]), a[0, 0].item()
"""


@pytest.mark.parametrize("make", [lambda x: lx.asarray(x, copy=True), lambda x: lx.asarray(x) * 1])
@pytest.mark.parametrize("source", STATEMENTS.strip().splitlines())
def test_elements_and_slices_act_as_numpys(source, make):
    run_on_both(source, make)


MASKED = """
m = a > 0; a[m] = a[m] ** 2 + b[m]; b[m] += 1; r = m
a[a > 0] = np.sqrt(a[a > 0]) * b[0, 0]
m = a > 0; r = a[m] * 2; a[m] = r; a += 1
m = a > 0; r = a[m]; a[...] = 0; m[...] = False
m = a > 0; r = a[m]; m[...] = m[::-1].copy(); b[m] = r; r = r + a[m]
m = (a > 0).copy(); r = a[m]; m[...] = m[::-1].copy(); s = a[m]; b[m] = r - s
m = a[:, 0] > 0; a[m] = -b[m] / a[m]; r = a[m] + b[0], a[m] * a[:, :1][m], a[m].mean(0)
m = a > 0; r = a[m]; s = r; s += 1; t = r[1:]; r *= 2; r = r, t
k = (a * 3).astype(int); m = k >= 0; r = k[m] ** k[m], 2 ** k[m]; k[m] = a[m] * 2; r = r, k
m = a > 9; a[m] = b[m] + 1; r = a[m], (a.T[m.T] > 0) & True
"""


@pytest.mark.parametrize("source", MASKED.strip().splitlines())
def test_masked_selections_act_as_numpys(source):
    run_on_both(source, lambda x: lx.asarray(x, copy=True))


def test_a_masked_update_is_one_kernel():
    z, c, inside = lx.asarray(A, copy=True), lx.asarray(A * 2), lx.asarray(A > 0)
    before = lx.stats()
    z[inside] = z[inside] ** 2 + c[inside]
    after = lx.stats()
    assert (after.launches - before.launches, after.fallbacks - before.fallbacks) == (1, 0)


def test_a_scalar_loop_plans_and_launches_nothing():
    a = lx.asarray(A, copy=True)
    largest = a.max()
    float(largest)
    before = work()
    for i in range(1, 6):
        a[i, 0] = np.exp(a[i - 1, 1]) / largest if a[i, 2] > 0 else largest
    assert work() == before


def test_threads_can_share_a_selection():
    data = np.random.default_rng(0).integers(0, 9, 200_000)
    x = lx.asarray(data)
    with ThreadPoolExecutor(4) as pool:
        for _ in range(20):
            totals = pool.map(lambda s: int(s.sum() + (s * 2).sum()), [x[x > 4]] * 4)
            assert list(totals) == [3 * data[data > 4].sum()] * 4


def test_elements_of_a_pending_result_do_not_cost_a_launch_each():
    squares = lx.arange(100) ** 2
    before = lx.stats().launches
    assert [int(squares[i]) for i in range(100)] == [i * i for i in range(100)]
    assert lx.stats().launches - before <= 2


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("a[6, 0]", IndexError),
        ("a[0, a[0, 0]]", IndexError),
        ("a[0, -6] = 1", IndexError),
        ("a[0, 0] = a[0, :1]", ValueError),
        ("a[0] + a[:, 0]", ValueError),
        ("a[a > 0] + a[a > 1]", ValueError),
        ("a[a.T > 0]", IndexError),
        ("a.setflags(write=False); a[0, 0] = 1", ValueError),
        ("a.setflags(write=False); a[0][0] = 1", ValueError),
        ("a.setflags(write=False); s = a[0]; s += 1", ValueError),
        ("a.astype('u1')[0, 0] = 300", OverflowError),
    ],
)
def test_errors_are_numpys(source, error):
    with pytest.raises(error):
        exec(source, {"a": lx.asarray(A, copy=True)})


def test_fuse_and_grad_see_elements_and_slices():
    def update(x, scale):
        x[0, 0] = x[1, 1] * scale
        x[2] += x[3] * x[0, 0]
        return (x[2] * x[0]).sum()

    fused, ours, theirs = fuse(update), lx.asarray(A, copy=True), A.copy()
    for row in range(3):
        assert_same(fused(ours, ours[4, row]), update(theirs, theirs[4, row]))
    assert_same(ours, theirs)
    gradient = lx.grad(lambda x: x[0] * (x[1:3] * ours[1, :2]).sum())(ours[5])
    assert_same(gradient[1:3], theirs[5, 0] * theirs[1, :2])


def test_compiled_code_that_takes_a_tensor_for_a_list_is_refused():
    rows, numbers, mix = lx.asarray(A, copy=True), lx.arange(3), np.random.default_rng(0).shuffle
    with warnings.catch_warnings(action="ignore"), pytest.raises(TypeError, match="repeat the rows"):
        mix(rows)
    assert_same(rows, A)
    with pytest.raises(TypeError, match="bytearray"):
        bytearray(numbers)
    with pytest.raises(TypeError, match="mask for positions"):
        pd.Series([5, 6, 7]).iloc[numbers > 1]
    rows.__setitem__(len(rows) - 1, rows[0])
    assert np.zeros(numbers + 1).shape == (1, 2, 3) and list(numbers) == [0, 1, 2]


def test_assigning_to_a_value_makes_it_an_array():
    for value in (lx.asarray([1.0, 2.0]).sum(), lx.asarray([3.0])[0]):
        reader, twin = value + 1, copy.copy(value)
        value[value > 0] = 5
        value[...] += 1
        assert (float(value), float(reader), float(twin)) == (6, 4, 3)
