"""What is one object outside a fused function is one inside it, and afterwards."""

import numpy as np
import pytest

import lazyexpr as lx

KINDS = pytest.mark.parametrize("make", [np.array, lx.asarray])


@KINDS
def test_an_array_that_comes_twice_is_told_from_a_view_of_it(make):
    @lx.fuse
    def double(a, out):
        if out is a:
            a = a.copy()
        out[...] = 0
        out += 2 * a

    a = make([1.0, 1.0])
    for out, wanted in [(a[...], 0)] * 3 + [(a, 2)] * 3 + [(a[...], 0)]:
        a[...] = 1
        double(a, out)
        assert a.tolist() == [wanted] * 2


@KINDS
def test_changing_an_entry_keeps_the_containers_around_it(make):
    @lx.fuse
    def step(state):
        state["w"] = state["w"] * 2
        state["layers"][0] = state["layers"][0] + 1

    history, layers = [0.5], [make([1.0])]
    state = {"w": make([1.0]), "history": history, "layers": layers}
    for _ in range(3):
        step(state)
    assert state["history"] is history and state["layers"] is layers
    assert (state["w"].tolist(), layers[0].tolist(), type(history[0])) == ([8], [4], float)
    assert type(state["w"]) is type(layers[0]) is type(make([1.0]))


@KINDS
def test_a_returned_argument_is_the_callers_own_and_is_replayed(make):
    @lx.fuse
    def step(parameters):
        for each in parameters:
            each += 1
        return {"updated": parameters}

    traces = lx.stats().traces
    for _ in range(3):
        parameters = [make([1.0]), make([2.0])]
        assert step(parameters)["updated"] is parameters
        assert [each.tolist() for each in parameters] == [[2], [3]]
    assert lx.stats().traces == traces + 1


def test_a_list_that_comes_twice_is_told_from_two_lists():
    fused = lx.fuse(lambda x, first, second: x * first[0] + second[0] + 100 * (first is second))
    for _ in range(2):
        assert fused(np.ones(1), *[[2.0]] * 2) == 104
        assert fused(np.ones(1), [2.0], [3.0]) == 5


def test_changes_to_a_list_outlast_an_error():
    @lx.fuse
    def fail(x, log):
        log.append(log[0] + 1)
        raise KeyError

    with pytest.raises(KeyError):
        fail(np.ones(1), log := [1])
    assert log == [1, 2] and type(log[1]) is int


def test_a_list_may_be_both_an_argument_and_captured():
    log = []
    count = lx.fuse(lambda x, given: (given.append(1), x * len(log))[1])
    assert [count(np.ones(1), log)[0] for _ in range(3)] == [1, 2, 3]


def test_a_dict_of_tensors_is_not_copied():
    kept, settings = [], {"w": lx.ones(1), "mode": "fast"}
    lx.fuse(lambda given: kept.append(given))(settings)
    assert kept[0] is settings


def test_a_captured_tensor_may_share_memory_with_a_captured_ndarray():
    array = np.zeros(2)
    tensor = lx.asarray(array)

    @lx.fuse
    def accumulate(x):
        tensor[...] += x
        return x * 0 + array

    assert [accumulate(lx.full(2, k)).tolist() for k in (0.0, 1.0, 1.0)] == [[0, 0], [1, 1], [2, 2]]


@pytest.mark.parametrize("size", [6, 60_000])
@pytest.mark.parametrize("make", [np.copy, lx.fuse(lambda x: x + 0)])
def test_views_of_views_do_not_keep_each_other(make, size):
    turn, x = lx.fuse(lambda x: x.T[::-1], strict=True), make(np.arange(size).reshape(2, -1))
    first, wanted = x, x.copy()
    for _ in range(9):
        x, wanted = turn(x), wanted.T[::-1]
    assert np.array_equal(x, wanted) and np.shares_memory(x, first)
    bases = 0
    while isinstance(x, np.ndarray):
        x, bases = x.base, bases + 1
    assert bases <= 2 and not hasattr(x, "storage")


@pytest.mark.filterwarnings("ignore:fuse cannot replay")
def test_a_view_of_a_memmap_can_be_flushed(tmp_path):
    tail = lx.fuse(lambda x: x[1:])(np.memmap(tmp_path / "bytes", mode="w+", shape=3))
    tail[...] = 7
    tail.flush()
    assert (tmp_path / "bytes").read_bytes() == bytes([0, 7, 7])
