"""Objects, dicts and lists as arguments: a replay reads their items, and repeats assignments to them."""

import copy
import dataclasses
import types
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyexpr as lx
from lazyexpr.expression import layout
from tests.checks import ramp


@dataclasses.dataclass
class Wave:
    u: np.ndarray
    old: np.ndarray
    time: float = 0.0
    steps: int = 0

    def advance(self, dt):
        self.u, self.old = 2 * self.u - self.old + dt * np.roll(self.u, 1), self.u
        self.time += dt
        self.steps += 1
        if self.steps % 3 == 0:
            self.peak = float(self.u.max())
        return self


def wave():
    return Wave(ramp(5), ramp(5) * 2)


def described(x, seen):
    """Values, types, and which objects are one."""
    if isinstance(x, np.generic | int | float | str | None):
        return type(x), x
    if id(x) in seen:
        return seen[id(x)][0]
    seen[id(x)] = len(seen), x
    if isinstance(x, np.ndarray | lx.Tensor):
        return type(x), x.dtype, x.tolist()
    items = enumerate(x) if isinstance(x, list | tuple) else (x if isinstance(x, dict) else vars(x)).items()
    return type(x), [(key, described(item, seen)) for key, item in items]


def compare(function, make, strict=True, calls=12):
    """Returns the number of traces."""
    fused, traces = lx.fuse(function, strict=strict), lx.stats().traces
    ours, theirs = make(), make()
    with warnings.catch_warnings(action="ignore"):
        for _ in range(calls):
            assert described((fused(*ours), ours), {}) == described((function(*theirs), theirs), {})
    return lx.stats().traces - traces


def test_a_method_that_assigns_attributes_is_replayed():
    assert compare(Wave.advance, lambda: (wave(), 0.5)) == 4  # each branch, before and after `peak` appears


def test_a_bound_method_is_replayed_and_explained():
    ours, theirs = wave(), wave()
    advance = lx.fuse(ours.advance, strict=True)
    assert advance.explain(0.5).kernels and ours.steps == 0
    for dt in (0.5, 0.25, 2.0, 1.0):
        assert advance(dt) is ours
        theirs.advance(dt)
    assert described(ours, {}) == described(theirs, {})


def test_attributes_may_be_tensors(xp):
    def decay(state):
        state.u = state.u * 0.5

    assert compare(decay, lambda: (types.SimpleNamespace(u=xp.asarray(ramp(4))),)) == 1


def test_one_trace_serves_new_objects_and_new_attributes():
    fused = lx.fuse(lambda w: Wave(w.u + w.time, w.u, w.time + 1), strict=True)
    state, traces = wave(), lx.stats().traces
    for _ in range(6):
        state = fused(state)
        state.time *= 2
    assert_array_equal(state.u, ramp(5) + 2 + 6 + 14 + 30 + 62)
    assert lx.stats().traces == traces + 1


def descend(weights, history):
    for name in weights:
        weights[name] = weights[name] * 0.5
    history[0], history[1] = history[1], weights["w"].sum()


def swap(a, b):
    a.u, b.u = b.u + 1, a.u
    a.partner = b


def in_a_cycle():
    a, b = wave(), wave()
    a.partner, b.partner = b, a
    return a, b


def with_one_dict():
    a, b = wave(), wave()
    b.__dict__ = a.__dict__
    return a, b


@pytest.mark.parametrize(
    ("function", "make"),
    [
        (descend, lambda: ({"w": ramp(3), 7: ramp(2)}, [0.0, 0.0])),
        (swap, lambda: (wave(), wave())),
        (swap, lambda: (wave(),) * 2),
        (swap, in_a_cycle),
        (swap, with_one_dict),
    ],
)
def test_assignments_to_containers_are_replayed(function, make):
    assert compare(function, make) <= 3


def test_objects_that_are_one_in_only_some_calls():
    fused = lx.fuse(swap, strict=True)
    for make in [lambda: (wave(), wave())] * 4 + [lambda: (wave(),) * 2, with_one_dict]:
        ours, theirs = make(), make()
        fused(*ours), swap(*theirs)
        assert described(ours, {}) == described(theirs, {})


def delete(w):
    w.extra = 1
    del w.extra
    w.old, w.u = w.u, w.u + 1
    if w.steps:
        del w.old
    w.steps = 1


def reorder(w):
    w.table["a"] = w.table.pop("a") + 1


def append(w):
    w.log.append(w.u.sum())


def assign_among_tensors(w):
    w.u, w.tensor = w.u + 1, w.tensor + 1


def assign_a_tensor(w):
    w.old = lx.exp(w.u * 0)


def change_class(w):
    w.__class__ = Subwave


class Subwave(Wave):
    pass


@pytest.mark.parametrize(
    "function", [delete, reorder, append, assign_among_tensors, assign_a_tensor, change_class]
)
def test_a_change_that_no_replay_makes_is_not_lost(function):
    def make():
        state = wave()
        state.table, state.log = {"a": ramp(2), "b": ramp(2)}, []
        state.tensor = lx.ones(2) if function is assign_among_tensors else None
        return (state,)

    compare(function, make, strict=False, calls=4)


def test_an_object_that_is_also_captured_is_one_object():
    captured = wave()

    def step(w):
        w.time += 1
        return w.u * captured.time

    fused, other = lx.fuse(step), wave()
    for _ in range(4):
        assert_array_equal(fused(other), ramp(5) * 0)
    with pytest.warns(RuntimeWarning, match="changes Python objects"):
        for time in (1, 2):
            assert_array_equal(fused(captured), ramp(5) * time)


@pytest.mark.parametrize("writes_first", [False, True])
def test_an_error_in_the_data_leaves_the_assignments_before_it(writes_first):
    def look_up(w, index):
        w.steps += 1
        if writes_first:
            w.u += 1
        w.old = w.u[index]
        w.time += 1

    fused, ours, theirs = lx.fuse(look_up), wave(), wave()
    for index in ([0, 1], [2, 3], [1, 2], [4, 9], [1, 1]):
        for function, state in ((fused, ours), (look_up, theirs)):
            with warnings.catch_warnings(action="ignore"):
                try:
                    function(state, np.array(index))
                except IndexError:
                    assert 9 in index
        assert described(ours, {}) == described(theirs, {})


def test_an_object_whose_table_python_reads_is_still_replayed():
    def pick(w, x):
        return x * 2 if w.u[0] > 5 else x

    fused, state = lx.fuse(pick, strict=True), wave()
    for first in (0, 9, 9, 0):
        state.u[0] = first
        assert_array_equal(fused(state, ramp(3)), pick(copy.copy(state), ramp(3)))


def test_a_list_may_hold_itself():
    arrays = [ramp(3)]
    arrays.append(arrays)
    assert_array_equal(lx.fuse(lambda x: x[1][1][0] + 1, strict=True)(arrays), ramp(3) + 1)


def test_a_layout_that_has_left_the_cache_costs_no_new_trace():
    double, x = lx.fuse(lambda x: x * 2), lx.ones(7)
    double(x)
    layout.strided.cache_clear()
    layout.dense.cache_clear()
    traces = lx.stats().traces
    assert double(lx.ones(7)).tolist() == [2] * 7 and lx.stats().traces == traces
