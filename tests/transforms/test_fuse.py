"""`fuse(f)` equals `f`, whatever changes between calls."""

import dataclasses
import enum
import functools
import importlib
import math
import operator
import pickle
import time
import types
import weakref
from collections import OrderedDict, namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyexpr as lx
import lazyexpr.numpy as lazy_numpy
from tests.support import host

SCALE = 2.0
TABLE = np.arange(9.0)


def ramp(*shape, dtype=np.float64):
    return np.arange(1, math.prod(shape) + 1).astype(dtype).reshape(shape)


class Counting:
    """The change in lazyexpr's counters since this was made."""

    def __init__(self):
        self._before = lx.stats()

    def __getattr__(self, name):
        return getattr(lx.stats(), name) - getattr(self._before, name)


def test_traces_once_and_replays_on_new_data(xp):
    fused = lx.fuse(lambda a, b: (a * b + 1, lx.sum(a - b, axis=0)))
    counted = Counting()
    for k in range(4):
        a, b = ramp(5, 7) + k, ramp(5, 7) * k
        product, total = fused(xp.asarray(a), xp.asarray(b))
        assert product.kind == total.kind == "container"
        assert_array_equal(host(product), a * b + 1)
        assert_array_equal(host(total), (a - b).sum(axis=0))
    assert counted.traces == 1


def test_each_call_returns_memory_of_its_own():
    fused, x = lx.fuse(lambda a, k: (a * k, lx.zeros(3))), lx.asarray(ramp(9))
    results = [fused(x, k) for k in (1.0, 2.0, 2.0, 2.0)]
    for number, (scaled, zeros) in enumerate(results):
        assert_array_equal(zeros, 0)
        scaled += number
        zeros += 1
    assert [float(scaled[0]) for scaled, _ in results] == [1, 3, 4, 5]


def test_returns_the_kind_that_it_was_given():
    fused = lx.fuse(lambda a: (a + 1, a.sum()))
    for _ in range(3):
        array, total = fused(ramp(9))
        assert type(array) is np.ndarray and type(total) is np.float64 and total == 45
        assert all(type(result) is lx.Tensor for result in fused(lx.asarray(ramp(9))))


def test_numbers_are_run_time_arguments():
    def step(x, rate, steps):
        return x * (1 - rate / 2) ** steps + rate, steps + 1

    fused, x = lx.fuse(step), ramp(33, dtype=np.float32)
    fused(x, 0.5, 3)
    counted = Counting()
    for rate, steps in [(0.25, 1), (1.0, 1), (0.0, 2), (-0.0, 7), (0.5, 3), (math.inf, 2)]:
        (got, count), (want, _) = fused(x, rate, steps), step(x, rate, steps)
        assert_array_equal(got, want, strict=True)
        assert type(count) is int and count == steps + 1
    assert counted.traces == counted.compiles == 0


def test_numbers_that_were_equal_when_traced_stay_apart():
    fused, x = lx.fuse(lambda x, p, q: (x + p) * (x + q) * (x + 1.0)), ramp(9)
    for p, q in [(1.0, 1.0), (2.0, 3.0)]:
        assert_array_equal(fused(x, p, q), (x + p) * (x + q) * (x + 1))


def test_the_sign_of_a_zero_argument_is_kept():
    fused, x = lx.fuse(lambda x, k: x * k), lx.asarray(ramp(9))
    assert [bool(lx.signbit(fused(x, k))[0]) for k in (0.0, 0.0, 0.0, -0.0)] == [False, False, False, True]


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: x + 1 if n > 1 else x - 1,
        lambda x, n: x.sum(axis=n),
        lambda x, n: x[n] * 2,
        lambda x, n: x[:, n:] * 2,
        lambda x, n: x * math.sqrt(n),
        lambda x, n: x * np.sqrt(n),
        lambda x, n: x**n,
        lambda x, n: x * [3, 4, 5][n],
        lambda x, n: x * {0: 3, 1: 4, 2: 5}[n],
        lambda x, n: sum(x * k for k in range(n + 1)),
        lambda x, n: x * max(n, 1) * len(f"{n * 7}"),
        lambda x, n: x * isinstance(n, int) + n.bit_length(),
        lambda x, n: x * 2 ** (n - 1),
        lambda x, n: (x.astype(np.uint8) < n * 150) * 1,
    ],
)
def test_a_number_that_python_uses_joins_the_key(function):
    fused, x = lx.fuse(function), ramp(3, 4, 5)
    for n in (0, 1, 2, 1, 0, 2):
        assert_array_equal(fused(x, n), function(x, n), strict=True)


def test_errors_in_numbers_are_raised_on_replay_too():
    fused, x = lx.fuse(lambda x, n: x + 60 // n * 5), ramp(9, dtype=np.uint8)
    assert_array_equal(fused(x, 30), x + 10)
    with pytest.raises(ZeroDivisionError):
        fused(x, 0)
    with pytest.raises(OverflowError):
        fused(x, 1)


def test_new_sizes_need_no_new_compile():
    fused = lx.fuse(lambda x: lx.exp(x) * x)
    fused(ramp(101) / 100)
    counted = Counting()
    for size in (2, 9, 77, 1000, 20_001, 1_000_003):
        x = ramp(size) / size
        assert_allclose(fused(x), np.exp(x) * x, rtol=1e-15)
    assert counted.compiles == 0


def test_layouts_and_dtypes_may_change():
    fused = lx.fuse(lambda x: x.cumsum(axis=0) + x[0])
    for x in (ramp(6, 6), ramp(6, 6).T, ramp(6, 12)[::-1, ::2], ramp(6, 6, dtype=np.int32), ramp(6, 6)):
        assert_array_equal(fused(x), x.cumsum(axis=0) + x[0], strict=True)


def smooth(u, v):
    u[1:-1] = 0.5 * (v[:-2] + v[2:])
    u[0] = v[1]
    v *= 2
    return u - v


@pytest.mark.parametrize("wrap", [np.asarray, lx.asarray])
def test_writes_to_arguments_as_aliasing_changes(wrap):
    fused = lx.fuse(smooth)
    cuts = [(0, 50), (0, 0), (0, 1), (3, 0), (50, 0), (0, 39), (0, 40), (0, 50), (0, 1), (1, 2)]
    for first, second in cuts * 2:
        got, want = ramp(100) ** 2, ramp(100) ** 2
        memory = wrap(got)
        result = fused(memory[first : first + 40], memory[second : second + 40])
        assert_array_equal(result, smooth(want[first : first + 40], want[second : second + 40]))
        assert_array_equal(got, want)


@pytest.mark.parametrize("as_tensor", [False, True])
def test_a_replay_protects_pending_readers(as_tensor):
    @lx.fuse
    def double(x):
        x *= 2

    array = ramp(9)
    tensor, readers = lx.asarray(array), []
    for _ in range(5):
        readers.append(tensor + 1)
        double(tensor if as_tensor else array)
    assert [float(reader[0]) for reader in readers] == [2, 3, 5, 9, 17]


def test_a_replay_protects_readers_of_an_argument_that_interleaves_with_another():
    @lx.fuse
    def relax(even, odd):
        odd[...] = even[:-1] + even[1:]

    for _ in range(3):
        u = lx.asarray(np.arange(5.0), copy=True)
        old = u[1::2] * 1
        relax(u[::2], u[1::2])
        assert (old.tolist(), u.tolist()) == ([1, 3], [0, 2, 2, 6, 4])


def test_a_number_that_one_call_stores_is_a_constant_to_another():
    model = types.SimpleNamespace()

    @lx.fuse
    def start(x, dt):
        model.dt = dt
        return x * dt

    step = lx.fuse(lambda x, k: (x * model.dt + k, model.dt))
    start(ramp(3), 0.5)
    for _ in range(3):
        moved, dt = step(ramp(3), 10.0)
        assert (moved.tolist(), dt) == ([10.5, 11, 11.5], 0.5)


def loss(data, w):
    return ((data * w) ** 2).sum() * SCALE


def test_gradients_are_replayed_and_notice_changes(monkeypatch):
    fused = lx.fuse(lx.grad(functools.partial(loss, lx.asarray(ramp(3)))))
    for scale in (2.0, 5.0):
        monkeypatch.setitem(globals(), "SCALE", scale)
        counted = Counting()
        for k in (1, 2, 3):
            assert_array_equal(fused(ramp(3) * k), 2 * scale * k * ramp(3) ** 3)
        assert counted.traces == 1


def test_a_gradient_passes_through_a_fused_closure():
    gradient = lx.grad(lambda w: (lx.fuse(lambda a: a * w)(np.array([3.0, 4.0])) * w).sum())
    assert gradient(lx.asarray([1.0, 2.0])).tolist() == [6, 16]


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_subclass_of_ndarray_keeps_its_own_operators():
    matrix = np.matrix(ramp(2, 2))
    assert_array_equal(lx.fuse(lambda x: x * x)(matrix), ramp(2, 2) @ ramp(2, 2))


def test_a_pending_result_that_escapes_keeps_its_value():
    x = np.ones(2)
    returned = lx.fuse(lambda a: types.SimpleNamespace(doubled=a * 2))(x)
    x[:] = 5
    assert returned.doubled.tolist() == [2, 2]


def test_an_ndarray_may_be_both_an_argument_and_a_global():
    shared = np.ones(2)

    @lx.fuse
    def add_then_read(target, step):
        target += step
        return target + shared

    assert add_then_read(shared, np.zeros(2)).tolist() == [2, 2]
    assert add_then_read(shared, np.ones(2)).tolist() == [4, 4]


def test_arrays_that_tensors_cannot_hold_pass_through():
    assert lx.fuse(lambda names: names[::-1])(np.array(["a", "b"])).tolist() == ["b", "a"]


def test_a_bound_beyond_the_dtype_clips_nothing():
    assert lx.fuse(lambda x, n: lx.clip(x, -n, n))(np.int8([-5, 7]), 300).tolist() == [-5, 7]


def test_a_read_only_argument_is_refused_after_a_writable_one():
    fused, array = lx.fuse(lambda x: x.__imul__(2)), ramp(9)
    for _ in range(3):
        assert fused(array) is array
    array.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        fused(array)
    assert_array_equal(array, ramp(9) * 8)


def test_a_returned_view_shares_its_argument():
    fused = lx.fuse(lambda x: x[2:].T)
    for _ in range(3):
        x = ramp(5, 3)
        assert np.shares_memory(fused(x), x)
        assert_array_equal(fused(x), x[2:].T)


def test_memory_made_inside_starts_afresh():
    @lx.fuse
    def padded_sum(x):
        total, border = lx.zeros(11), lx.ones(11)
        total[1:-1] += x
        border[0] = x[3]
        return total + border + np.arange(11.0)

    for k in range(4):
        want = np.pad(ramp(9) * k, 1) + np.r_[4.0 * k, np.ones(10)] + np.arange(11.0)
        assert_array_equal(padded_sum(ramp(9) * k), want)


def test_a_long_loop_inside_is_replayed():
    def iterate(x):
        for _ in range(300):
            x = x * 0.999 + 0.01
        return x

    fused, counted = lx.fuse(iterate), Counting()
    for k in range(3):
        assert_array_equal(fused(ramp(9) + k), iterate(ramp(9) + k))
    assert counted.traces == 1


def scaled(x):
    return x * SCALE


def test_a_changed_global_is_noticed_through_other_functions(monkeypatch):
    fused, x = lx.fuse(lambda x: scaled(x) + TABLE * TABLE.sum()), lx.asarray(ramp(9))
    monkeypatch.setitem(globals(), "TABLE", np.arange(9.0))
    for scale in (2.0, 3.0):
        monkeypatch.setitem(globals(), "SCALE", scale)
        for _ in range(2):
            TABLE[4] += 1
            for _ in range(3):
                assert_array_equal(fused(x), ramp(9) * scale + TABLE * TABLE.sum())


@dataclasses.dataclass
class Settings:
    gain: float

    @lx.fuse
    def apply(self, x):
        return x * self.gain


def test_changes_in_closures_containers_objects_and_modules_are_noticed():
    offset, weights, table = 1.0, [1.0], {"k": [1.0]}
    settings, module = Settings(1.0), types.ModuleType("constants")
    module.value = 1.0

    def function(x):
        return (((x + offset) * weights[-1] + table["k"][0]) * settings.gain) + module.value

    fused, x = lx.fuse(function), ramp(9)

    def check():
        counted = Counting()
        for _ in range(3):
            assert_array_equal(fused(x), function(x))
        assert counted.traces == 1

    check()
    offset = 2.0
    check()
    weights.append(3.0)
    check()
    table["k"][0] = 4.0
    check()
    settings.gain = 5.0
    check()
    module.value = 6.0
    check()


def test_methods_see_their_own_instance():
    first, second, x = Settings(2.0), Settings(3.0), ramp(9)
    for gain in (2.0, 2.0, 7.0):
        first.gain = gain
        assert_array_equal(first.apply(x), x * gain)
        assert_array_equal(second.apply(x), x * 3)


def test_a_fused_method_lets_its_instance_and_what_that_holds_go():
    instance, x = Settings(lx.asarray(ramp(9))), lx.asarray(ramp(9))
    counts = Counting()
    for _ in range(2):
        assert_array_equal(instance.apply(x), ramp(9) ** 2)
    assert counts.traces == 1
    watched = [weakref.ref(instance), weakref.ref(instance.gain)]
    del instance
    assert [each() for each in watched] == [None, None]


def test_a_new_instance_at_an_old_address_gets_its_own_trace():
    for gain in range(20):
        assert_array_equal(Settings(gain).apply(ramp(9)), ramp(9) * gain)


def test_a_gradient_on_another_thread_does_not_change_the_kind_of_result():
    double, kinds = lx.fuse(lambda a: a * 2), []

    def function(t):
        with ThreadPoolExecutor(1) as other:
            kinds.append(type(other.submit(double, ramp(3)).result()))
        return t

    lx.grad(function)(1.0)
    assert kinds == [np.ndarray]


def test_rows_of_one_array_are_arguments_like_any_others():
    def shift(rows):
        for row, following in zip(rows.values(), list(rows.values())[1:], strict=False):
            row[1:] += following[:-1]

    fused, counts = lx.fuse(shift), Counting()
    for order in ([0, 1, 2], [2, 0, 1], [1, 1, 0], [0, 0, 2], [2, 1, 0]):
        got, want = ramp(3, 5), ramp(3, 5)
        fused(OrderedDict(enumerate(got[row] for row in order)))
        shift(OrderedDict(enumerate(want[row] for row in order)))
        assert_array_equal(got, want)
    assert counts.traces == 2  # one for separate rows, and one for a first row that comes twice


def test_captured_tensors_are_read_and_written_as_they_stand():
    weights, total = lx.asarray(ramp(9)) * 1, lx.zeros(9)

    @lx.fuse
    def accumulate(x):
        total[...] += x * weights

    counted = Counting()
    for _ in range(3):
        accumulate(lx.ones(9))
        weights *= 2
    assert_array_equal(total, ramp(9) * 7)
    assert counted.traces == 1


@pytest.mark.parametrize(
    "make_impure",
    [
        lambda: functools.partial(lambda generator, x: x + generator.random(), np.random.default_rng()),
        lambda: lambda x: x + np.random.rand(),
        lambda: lambda x: x + lazy_numpy.random.rand(),
        lambda: lambda x: x + lazy_numpy.random.default_rng().normal(),
        lambda: lambda x: x + lx.random.Generator().uniform(size=1),
        lambda: lambda x: x + np.matlib.rand(1).item(),
        lambda: lambda x: x + time.perf_counter_ns(),
        lambda: lambda x, calls=[]: (calls.append(1), x + len(calls))[1],
        lambda: functools.partial(lambda draws, x: x + draws.uniform(0, 1, 9), lx.random.Generator(1)),
    ],
)
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_an_impure_function_is_called_every_time(make_impure):
    importlib.import_module("numpy.matlib")
    fused, x = lx.fuse(make_impure()), ramp(9)
    assert len({fused(x)[0] for _ in range(4)}) == 4


def test_reading_a_value_in_python_is_right_and_is_reported():
    fused, counted = lx.fuse(lambda x: x / float(x.sum())), Counting()
    for k in (1, 2, 3):
        assert_array_equal(fused(ramp(9) + k), (ramp(9) + k) / (45 + 9 * k))
    assert any("computes with an array's value" in reason for reason in counted.reasons)


@pytest.mark.parametrize("condition", [lambda x: x.sum() > 0, lambda x: x[0] > 0])
def test_a_function_that_branches_on_an_array_is_called(condition):
    fused = lx.fuse(lambda x: x if condition(x) else -x)
    for sign in (1, -1, 1):
        assert_array_equal(fused(ramp(9) * sign), ramp(9))
    assert lx.asarray(ramp(9)).sum() > 0  # and it leaves no tracing behind


def test_numpy_scalars_and_values_are_arguments_too():
    fused, x = lx.fuse(lambda x, k: (x * k, k + 1)), ramp(9, dtype=np.float32)
    for k in (np.float64(2), np.float64(3), lx.asarray([4.0])[0], lx.asarray([5.0])[0], np.float64(6)):
        product, following = fused(x, k)
        assert_array_equal(host(product), x * np.float64(k), strict=True)
        assert following == k + 1


def test_nested_arguments_keywords_and_results():
    Pair = namedtuple("Pair", "left right")

    @lx.fuse
    def layer(parameters, x, *, negate=False):
        y = x @ parameters["w"] + parameters["b"][0]
        return {"y": -y if negate else y, "pair": Pair(y.max(), "label")}

    for k, negate in enumerate([False, True, False, True]):
        w, b, x = ramp(3, 2) + k, ramp(2), ramp(4, 3)
        got = layer({"w": w, "b": [b]}, x, negate=negate)
        assert_array_equal(got["y"], (x @ w + b) * (-1) ** negate)
        assert got["pair"] == Pair((x @ w + b).max(), "label")


def test_a_list_argument_that_is_changed_stays_changed():
    @lx.fuse
    def advance(state):
        state[0] = state[0] + 1

    state = [ramp(9)]
    for _ in range(3):
        advance(state)
    assert_array_equal(state[0], ramp(9) + 3)


def test_fused_functions_nest():
    inner = lx.fuse(lambda x, k: x * k)
    outer = lx.fuse(lambda x, k: inner(x, k + 1) + 1)
    for k in (1.0, 2.0, 2.0):
        assert_array_equal(inner(ramp(9), k + 1), ramp(9) * (k + 1))
        assert_array_equal(outer(ramp(9), k), ramp(9) * (k + 1) + 1)


def test_an_error_in_the_data_is_raised_on_replay():
    fused, base = lx.fuse(lambda a, b: a**b), np.array([2, 3])
    assert_array_equal(fused(base, np.array([2, 2])), [4, 9])
    with pytest.raises(ValueError, match="negative"):
        fused(base, np.array([2, -2]))


@lx.fuse
def squared(x):
    return x * x


def test_fused_functions_pickle():
    assert pickle.loads(pickle.dumps(squared)) is squared
    assert_array_equal(pickle.loads(pickle.dumps(lx.fuse(scaled)))(ramp(9)), ramp(9) * SCALE)


def test_assign_reads_all_the_old_values_in_one_pass(xp):
    a, b = xp.asarray(ramp(67)), xp.asarray(ramp(67) * 10)
    counted = Counting()
    lx.assign((a, b * 2), (b, a + b))
    assert counted.launches == 1 and counted.copies == 0
    assert_array_equal(host(a), ramp(67) * 20)
    assert_array_equal(host(b), ramp(67) * 11)


def test_assign_swaps_and_lets_the_later_of_overlapping_destinations_win(xp):
    a, b = xp.asarray(ramp(9)), xp.asarray(-ramp(9))
    doubled = a * 2
    lx.assign((a, b), (b, xp.flip(a)))
    lx.assign((a[:6], b[:6] * 1), (a[3:], 0))
    assert host(a).tolist() == [9, 8, 7, 0, 0, 0, 0, 0, 0]
    assert_array_equal(host(b), ramp(9)[::-1])
    assert_array_equal(host(doubled), ramp(9) * 2)


def test_assign_keeps_a_live_value_that_is_also_read_by_another(xp):
    a, b = xp.asarray(ramp(9), copy=True), xp.asarray(ramp(9), copy=True)
    total = a + b
    lx.assign((a, total), (b, total * 2))
    a += 1
    assert_array_equal(host(total), ramp(9) * 2)
    assert_array_equal(host(b), ramp(9) * 4)


def test_assign_checks_everything_before_it_writes(xp):
    a, b = xp.asarray(ramp(9)), xp.asarray(ramp(4))
    with pytest.raises(ValueError, match="broadcast"):
        lx.assign((a, a * 2), (b, a))
    assert_array_equal(host(a), ramp(9))


def times_scale(function):
    @functools.wraps(function)
    def wrapper(x):
        return function(x) * SCALE

    return wrapper


class TimesScale:
    def __init__(self, function):
        functools.update_wrapper(self, function, updated=())

    def __call__(self, x):
        return x * SCALE


@functools.singledispatch
def dispatched(x):
    return x * SCALE


class Scaling:
    def apply(self, x):
        return x * SCALE


class Mode(Scaling, enum.Enum):
    FAST = 1


class Level(Scaling, enum.IntFlag):
    LOW = 1


class Gain(Scaling, float):
    pass


class Pair(Scaling, namedtuple("Pair", "a b")):
    pass


class FusedCall:
    @lx.fuse
    def __call__(self, x):
        return x * SCALE


class StaticCall:
    __call__ = staticmethod(scaled)


class ScalingClass(type):
    def apply(cls, x):
        return x * SCALE


class Instance(metaclass=ScalingClass):
    def __call__(self, x):
        return self.__class__.apply(x)


class ScalingModule(Scaling, types.ModuleType):
    pass


LAZY_MODULE = types.ModuleType("lazy")
LAZY_MODULE.__getattr__ = lambda name: scaled

READERS_OF_A_GLOBAL = {
    "fused __call__": (FusedCall(), True),
    "static __call__": (StaticCall(), True),
    "metaclass": (Instance(), True),
    "module subclass": (ScalingModule("scaling"), True),
    "module __getattr__": (LAZY_MODULE, True),
    "wrapped ufunc": (times_scale(np.square), True),
    "wrapped function of ours": (times_scale(lx.exp), True),
    "wrapping object": (TimesScale(lx.exp), True),
    "singledispatch": (dispatched, False),
    "frompyfunc": (lambda x, times=np.frompyfunc(lambda k: k * SCALE, 1, 1): x * times(1), False),  # noqa: B008
    "enum": (Mode.FAST, True),
    "flag": (Level.LOW, True),
    "float subclass": (Gain(1), True),
    "named tuple": (Pair(1, 2), True),
}


@pytest.mark.parametrize("is_argument", [False, True])
@pytest.mark.parametrize("name", READERS_OF_A_GLOBAL)
def test_a_global_is_noticed_behind_wrappers_and_subclasses(monkeypatch, name, is_argument):
    (reader, is_replayed), x = READERS_OF_A_GLOBAL[name], lx.asarray(ramp(4))

    def function(x, given):
        chosen = given if is_argument else captured
        return chosen(x) if callable(chosen) else chosen.apply(x)

    given, captured = (reader, None) if is_argument else (None, reader)
    fused, traces = lx.fuse(function), 0
    for scale in (2.0, 2.0, 5.0, 5.0):
        monkeypatch.setitem(globals(), "SCALE", scale)
        wanted, counts = function(x, given), Counting()
        assert_array_equal(fused(x, given), wanted)
        traces += counts.traces
    assert traces == 2 * is_replayed


@pytest.mark.parametrize(
    "make",
    [
        lambda: lambda: 0,
        lambda: functools.partial(abs),
        lambda: lx.fuse(abs),
        lambda: Gain(1),
        lambda: Pair(1, 2),
    ],
    ids=["function", "partial", "fused", "float subclass", "named tuple"],
)
def test_an_attribute_of_any_argument_is_noticed(make):
    holder, fused = make(), lx.fuse(lambda x, c: x * c.k)
    for holder.k in (2.0, 2.0, 5.0):
        assert_array_equal(fused(ramp(4), holder), ramp(4) * holder.k)


def test_replaced_defaults_attributes_and_classes_are_noticed():
    class Shift:
        def apply(self, x):
            return x + self.k

    class Stretch:
        def apply(self, x):
            return x * self.k

    def function(x, a=1, *, b=1):
        return holder.apply(x) * a + b

    holder, fused = Shift(), lx.fuse(function)
    for target, name, value in [
        (holder, "k", 2),
        (function, "__defaults__", (3,)),
        (function, "__kwdefaults__", {"b": 4}),
        (holder, "__dict__", {"k": 5}),
        (holder, "__class__", Stretch),
    ]:
        setattr(target, name, value)
        for _ in range(3):
            assert_array_equal(fused(ramp(4)), function(ramp(4)))


@pytest.mark.parametrize(
    "look_up",
    [
        lambda module: hasattr(module, "added"),
        lambda module: module.__dict__["gain"],
        lambda module, getter=operator.attrgetter: getter("gain")(module),
    ],
)
def test_a_modules_name_may_be_looked_up_by_a_string(look_up):
    module = types.ModuleType("settings")
    module.gain = 2.0
    fused = lx.fuse(lambda x: x * look_up(module))
    fused(ramp(4))
    module.gain = module.added = 3.0
    assert_array_equal(fused(ramp(4)), ramp(4) * look_up(module))


def test_a_classes_special_and_renamed_attributes_are_noticed():
    class Constants:
        __scale__, old = 2.0, 1.0

    fused = lx.fuse(lambda x: x * Constants.__scale__ + hasattr(Constants, "old"))
    assert fused(ramp(1)) == 3
    Constants.__scale__ = 5.0
    assert fused(ramp(1)) == 6
    Constants.new = Constants.old
    del Constants.old
    assert fused(ramp(1)) == 5
