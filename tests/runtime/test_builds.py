"""A kernel's quick build and its tuned one: the same bits, and the change from one to the other."""

import contextlib
import os
import threading
from unittest import mock

import numpy as np
import pytest
from ml_dtypes import bfloat16

import lazyexpr as lx
from lazyexpr.dtypes import SUPPORTED
from lazyexpr.runtime import compiler, jit
from tests.checks import assert_same, counting, ramp, run_python, thread_count
from tests.compiler.test_operators import OPERATORS, accepted_calls, compute, edge_values, random_bits
from tests.fuzz import thresholds
from tests.fuzz.comparison import Comparison
from tests.fuzz.machine import search
from tests.isolation import isolated
from tests.support import host, needs_fork

BUILDS = "quick", "tuned"


@contextlib.contextmanager
def build(name):
    """With no name, the library chooses as it does for users."""
    with mock.patch.object(compiler, "forced", name):
        forget_kernels()
        try:
            yield
        finally:
            forget_kernels()


def forget_kernels():
    thresholds.forget()
    compiler.compiled.cache_clear()


def assert_builds_agree(results):
    """`results()` gives pairs of a label and an array."""
    outcomes = []
    for name in BUILDS:
        with build(name):
            outcomes.append([(label, host(x).tobytes()) for label, x in results()])
    assert outcomes[0]
    assert [label for (label, quick), (_, tuned) in zip(*outcomes, strict=True) if quick != tuned] == []


def wild(dtype, count, seed):
    """Any bits at all, and among floats many NaNs with signs and payloads of their own."""
    values = random_bits(dtype, count, seed)
    if dtype.kind == "b":
        return values.view(np.uint8) > 127
    if dtype.kind in "fcV":
        size = values.real.dtype.itemsize
        infinity = np.array(np.inf, values.real.dtype).view(f"u{size}")
        values.view(f"u{size}")[:: 2 + seed] |= infinity
    return values


@pytest.mark.parametrize("dtype", SUPPORTED, ids=str)
def test_every_operator(dtype):
    extra = [wild(dtype, 301, seed) for seed in range(3)]
    joined, calls = {}, []
    for name, operands in accepted_calls([name for name in OPERATORS if name != "cast"], dtype):
        more = [x if name != "pow" or dtype.kind != "i" else x & 127 for x in extra]
        pairs = zip(operands, more, strict=False)
        calls.append((name, [joined.setdefault((id(x), id(y)), (np.r_[x, y], x, y))[0] for x, y in pairs]))
    groups = [calls[first : first + 12] for first in range(0, len(calls), 12)]
    names = [name for name, _ in calls]
    assert_builds_agree(lambda: zip(names, [x for group in groups for x in compute(group)], strict=True))


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("dtype", [*SUPPORTED, np.dtype(bfloat16)], ids=str)
def test_every_cast(dtype):
    edges = edge_values(np.dtype("f4")).astype(dtype) if dtype == bfloat16 else edge_values(dtype)
    x = lx.asarray(np.concatenate([edges, wild(dtype, 301, 0)]), copy=True)
    targets = [*SUPPORTED, bfloat16]
    assert_builds_agree(lambda: zip(targets, lx.evaluate(*(x.astype(to) for to in targets)), strict=True))


UNARY = ["negative", "abs", "exp", "sin", "tanh", "sqrt", "log", "square", "floor"]
BINARY = ["add", "subtract", "multiply", "divide", "maximum", "copysign", "hypot"]
ALONG = ["sum", "prod", "max", "mean", "cumsum", "cumprod", "cummin"]


@pytest.mark.parametrize("seed", range(16))
def test_random_formulas_that_round_and_meet_nans(seed):
    def results():
        rng = np.random.default_rng(seed)
        shape = [(3, 1237), (1237, 3), (70, 70), (1, 140_003)][seed % 4]
        data = rng.normal(size=(3, *shape)).astype(rng.choice(["f2", "f4", "f8"]))
        data[rng.random(data.shape) < 0.5 / max(shape)] = rng.choice([np.nan, -np.nan, np.inf])
        values = [lx.asarray(x, copy=True) for x in (data[0], data[1][::-1], np.asfortranarray(data[2]))]
        for _ in range(9):
            kind, x, y = rng.random(), values[-1], values[rng.integers(len(values))]
            if kind < 0.2:
                name, axis = rng.choice(ALONG), int(rng.integers(2))
                values.append(y - getattr(lx, name)(x, axis, **{} if "cum" in name else {"keepdims": True}))
            elif kind < 0.5:
                values.append(getattr(lx, rng.choice(UNARY))(x))
            else:
                values.append(getattr(lx, rng.choice(BINARY))(x, y[:, ::-1] if kind < 0.6 else y))
        return enumerate(lx.evaluate(*values[-5:], lx.signbit(values[-1])))

    assert_builds_agree(results)


def test_the_fuzzer_s_programs():
    programs = []

    class Noted(Comparison):
        def __init__(self):
            super().__init__("cpu")
            programs.append(self.statements)

    def results():
        for statements in programs:
            with Comparison("cpu") as comparison:
                for statement in statements:
                    comparison.run(statement)
                    for name, x in comparison.ours.variables.items():
                        yield f"{name} after {statement}", host(x)

    with build("quick"):
        search(Noted, 8, most_elements=5000)
    assert_builds_agree(results)


@pytest.mark.parametrize("name", BUILDS)
def test_a_computed_nan_is_the_standard_one_and_a_moved_one_keeps_its_bits(name):
    marked = np.full(37, 0xFFF8_0000_0000_07A2, np.uint64).view(float)
    with build(name):
        x = lx.asarray(marked, copy=True)
        assert host(x * 2).tobytes() == np.full(37, np.nan).tobytes()
        assert host(lx.where(x > 0, x * 2, x)).tobytes() == marked.tobytes()
        assert host(-x).tobytes() == (-marked).tobytes()


@pytest.fixture
def cold(tmp_path, monkeypatch):
    monkeypatch.setenv("LAZYEXPR_CACHE_DIR", str(tmp_path))
    with build(""):
        yield
        finish_tuning()


def finish_tuning():
    for tuner in compiler._tuners:
        tuner.join()


@contextlib.contextmanager
def levels_compiled_here():
    """For each compile that the caller waits for, whether it is quick."""
    levels, compile_now = [], jit.object_code
    with mock.patch.object(jit, "object_code", lambda *a: levels.append(a[1]) or compile_now(*a)):
        yield levels


def test_a_hot_kernel_is_tuned_once_and_nobody_waits(cold, monkeypatch):
    x, ran = lx.asarray(ramp(80_000), copy=True), []
    for_launch = compiler.Compiled.for_launch
    monkeypatch.setattr(compiler.Compiled, "for_launch", lambda *a: ran.append(for_launch(*a)) or ran[-1])
    with counting() as work, levels_compiled_here() as levels:
        for turn in range(100):
            assert_same(x * turn + x, ramp(80_000) * (turn + 1))
            finish_tuning()
    assert (work.compiles, work.tunings, levels) == (1, 1, [True])
    assert 2 < len(ran) < 100 and ran[0] is ran[-2] is not ran[-1]


def test_a_kernel_that_runs_once_is_tuned_only_if_that_launch_is_long(cold, monkeypatch):
    monkeypatch.setattr("lazyexpr.runtime.threads.count", 1)
    short, long = (lx.asarray(ramp(size), copy=True) for size in (1 << 10, 1 << 13))
    with counting() as work, levels_compiled_here() as levels:
        lx.evaluate(lx.sin(short[:, None] - short).sum(axis=1))
        lx.evaluate(lx.sin(long[:, None] + long).sum(axis=1))
    assert (work.tunings, levels) == (0, [True, False])


def test_a_large_launch_that_repeats_waits_for_the_tuned_build(cold):
    x = lx.asarray(ramp(1 << 10), copy=True)
    with thread_count(1), counting() as work, levels_compiled_here() as levels:
        first, second, third = (np.asarray(lx.sin(x[:, None] - x).sum(axis=1)) for _ in range(3))
    assert (work.tunings, levels) == (1, [True, False])
    assert first.tobytes() == second.tobytes() == third.tobytes()


def test_a_system_with_no_thread_to_spare_tunes_in_the_caller(cold, monkeypatch):
    monkeypatch.setattr(threading.Thread, "start", mock.Mock(side_effect=RuntimeError))
    x = lx.asarray(ramp(80_000), copy=True)
    with counting() as work:
        for _ in range(100):
            assert_same(x * x, ramp(80_000) ** 2)
    assert work.tunings == 1
    compiler._tuners.clear()  # a thread that never started cannot be joined


def test_a_process_that_ends_while_tuning_leaves_the_next_nothing_to_compile(tmp_path):
    program = """
        x = lx.asarray(np.arange(1e5), copy=True)
        for _ in range(8):
            lx.evaluate(lx.sin(x), x[:5] + 1)
        print(lx.stats().compiles, lx.stats().tunings)
    """
    settings = {"LAZYEXPR_CACHE_DIR": str(tmp_path), "LAZYEXPR_BUILD": ""}
    assert [run_python(program, **settings) for _ in range(2)] == ["2 1", "0 0"]


@needs_fork
@isolated(LAZYEXPR_CACHE_DIR=os.devnull, LAZYEXPR_BUILD="")
def test_a_child_that_is_forked_while_a_tuner_waits_tunes_for_itself():
    x, go, emitter = lx.asarray(ramp(100_000), copy=True), threading.Event(), jit.emitter
    jit.emitter = lambda source: lambda emit=emitter(source): go.wait() and emit()  # noqa: B008
    expected = [host(lx.sin(x)) for _ in range(8)]
    assert lx.stats().tunings == 1
    if not os.fork():
        os._exit(not (np.array_equal(lx.sin(x), expected[0]) and lx.stats().tunings == 2))
    go.set()
    assert os.wait()[1] == 0


def test_the_setting_is_checked():
    with pytest.raises(AssertionError, match="LAZYEXPR_BUILD must be"):
        run_python("lx.evaluate(lx.arange(9) + 1)", LAZYEXPR_BUILD="fast")
