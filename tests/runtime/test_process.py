"""The engine among threads, child processes, the end of the process and environment variables."""

import functools
import itertools
import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import lazyexpr as lx
from lazyexpr.engine.statements import forget
from lazyexpr.runtime import compiler
from tests.checks import assert_same, counting, ramp, run_python, thread_count
from tests.isolation import isolated
from tests.support import needs_fork


@pytest.mark.parametrize(("threads", "size", "threaded"), [(1, 1_000_000, 0), (3, 1_000_000, 1), (3, 100, 0)])
def test_only_large_kernels_are_shared_among_threads(threads, size, threaded):
    x = lx.asarray(ramp(size))
    with thread_count(threads), counting() as work:
        assert_same(x * x, ramp(size) ** 2)
    assert work.threaded_launches == threaded


def step(x, scale):
    return x * scale + x[::-1]


def mixed_work(k, shared, pending, fused):
    """Builds, compiles, writes and evaluates beside other threads, with operands that they use too."""
    values, own, array = ramp(shared.size), lx.zeros(shared.size), np.zeros(shared.size)
    function = "abs ceil floor negative rint sign square trunc".split()[k]  # noqa: SIM905
    for turn in range(len(pending)):
        before = own + 0
        own += pending[turn][::-1] + k
        assert_same(own - before, values[::-1] * turn + k)
        assert_same(getattr(lx, function)(shared).max(), getattr(np, function)(values).max())
        assert_same(fused(shared, turn), step(values, turn))
        assert type(fused(values, 2)) is np.ndarray
        assert_same(lx.grad(lambda x: (x * x * shared).sum())(shared), 2 * values * values)
        reader = lx.asarray(array) + 1
        lx.asarray(array[1:])[...] = turn + 1
        assert_same(reader[1:], np.full(array.size - 1, turn + 1.0))
        assert len(lx.explain(own * 2).kernels) == 1


@pytest.mark.parametrize("size", [50, 100_000])
@isolated(LAZYEXPR_CACHE_DIR=os.devnull)
def test_eight_threads_start_cold_and_share_operands_and_functions(size):
    sys.setswitchinterval(1e-5)
    shared = lx.asarray(ramp(size))
    pending = [shared * turn for turn in range(40 if size < 100 else 8)]
    work = functools.partial(mixed_work, shared=shared, pending=pending, fused=lx.fuse(step))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert lx.stats().compiles > 8


@isolated()
def test_a_fused_function_may_wait_for_another_thread():
    def total(x):
        return submit(lambda: float(x.sum())).result() * x

    with ThreadPoolExecutor(1) as pool:
        submit, fused = pool.submit, lx.fuse(total)
        for size in (1.0, 2.0, 3.0):
            assert_same(fused(lx.full(4, size)), np.full(4, 4 * size * size))


def keep_busy(is_done=lambda: False):
    """Compiles, discards compiled code, runs threaded kernels and wraps arrays, until told to stop."""
    x = lx.ones(1 << 19)
    for k in itertools.count():
        if is_done():
            return
        y = x
        for bit in f"{k:b}":
            y = y + 1 if bit == "1" else y * lx.asarray(np.ones(1))
        assert float(y.max()) == 1 + k.bit_count()
        forget()
        compiler.compiled.cache_clear()


def use_everything(x):
    before = lx.stats()
    assert_same(lx.cumsum(x * 3 - lx.asarray(np.ones(x.size))), 5 * ramp(x.size))
    assert lx.stats().threaded_launches > before.threaded_launches


@pytest.mark.parametrize(
    ("method", "children"),
    [
        pytest.param("fork", 6, marks=needs_fork),
        ("spawn", 1),
        pytest.param("forkserver", 1, marks=needs_fork),
    ],
)
@isolated(LAZYEXPR_NUM_THREADS="3", LAZYEXPR_CACHE_DIR=os.devnull)
def test_children_start_during_use_and_after_it(method, children):
    def start_child():
        child = multiprocessing.get_context(method).Process(
            target=use_everything, args=(lx.ones(1 << 19) * 2,)
        )
        child.start()
        child.join()
        assert child.exitcode == 0

    done = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(keep_busy, done.is_set)
        try:
            for _ in range(children):
                start_child()
        finally:
            done.set()
    busy.result()
    start_child()
    use_everything(lx.full(1 << 19, 2.0))


DAEMONS = {
    "nothing": "lx.evaluate(v + 1)",
    "compiles": "keep_busy()",
    "batches": "lx.evaluate(lx.sin(v[:, None] + v[: 1 << 18]).sum(axis=1))",
    "long tasks": "lx.evaluate(lx.sin(v[:, None] + v).sum())",
}


@pytest.mark.parametrize("name", DAEMONS)
def test_exit_with_work_pending_and_a_daemon_thread_at_work(name):
    """The finaliser runs after Python has halted the thread, and must not wait for it."""
    printed = run_python(
        f"""
        import gc, os, threading, time
        from tests.runtime.test_process import keep_busy
        class Finaliser:
            def __del__(self, write=os.write):
                write(1, b"%d" % int(self.pending))
        v = lx.ones(1 << 22)
        never_computed = [v.cumsum(), lx.fuse(lambda x: x + 1), (v * 2)[1:]]
        float(v.sum())
        gc.set_threshold(0)
        cycle = Finaliser()
        cycle.pending, cycle.itself = v.sum(), cycle
        del cycle
        launches = lx.stats().launches
        threading.Thread(target=lambda: {DAEMONS[name]}, daemon=True).start()
        while lx.stats().launches == launches:
            time.sleep(0.01)
        """,
        PYTHONPATH=str(Path(__file__).parents[2]),
    )
    assert printed == str(1 << 22)


def test_an_exit_handler_may_wait_for_a_thread_that_computes():
    code = """if True:
        import atexit, threading
        go = threading.Event()
        thread = threading.Thread(target=lambda: go.wait() and print(float(lx.ones(5).sum())), daemon=True)
        thread.start()
        atexit.register(lambda: (go.set(), thread.join()))  # before the import, so it runs after ours
        import lazyexpr as lx
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True, timeout=120) == "5.0\n"


@needs_fork
def test_a_forked_child_starts_workers_of_its_own():
    printed = run_python(
        """
        import os
        x = lx.ones(1_000_000)
        pending = x.cumsum()
        float(x.sum())
        if not os.fork():
            before = lx.stats().threaded_launches
            print(np.asarray(pending)[-1], lx.stats().threaded_launches - before, flush=True)
            os._exit(0)
        print(os.wait()[1], float(x.sum()))
        """,
        LAZYEXPR_NUM_THREADS="3",
    )
    assert printed.split() == ["1000000.0", "1", "0", "1000000.0"]


def test_the_thread_count_comes_from_the_environment():
    assert run_python("print(lx.get_num_threads())", LAZYEXPR_NUM_THREADS="5") == "5"
    with pytest.raises(AssertionError, match="LAZYEXPR_NUM_THREADS must be"):
        run_python("", LAZYEXPR_NUM_THREADS="many")


def test_eager_mode_computes_at_once_in_numpy():
    printed = run_python(
        """
        x = lx.ones(3)
        print((x + 1).kind, x.sum().kind, lx.stats().launches, lx.stats().fallbacks > 0)
        """,
        LAZYEXPR_EAGER="1",
    )
    assert printed == "container container 0 True"


def test_threaded_kernels_leave_the_caller_s_cpus_alone(monkeypatch):
    allowed = getattr(os, "sched_getaffinity", lambda _: None)
    before, launches = allowed(0), lx.stats().threaded_launches
    monkeypatch.setattr("lazyexpr.runtime.threads.count", 3)
    assert float(lx.sum(lx.ones(1 << 20) * 2)) == 1 << 21
    assert lx.stats().threaded_launches > launches
    assert allowed(0) == before
