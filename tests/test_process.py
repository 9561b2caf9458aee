"""The engine among threads, forks, signals and environment variables."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lazyexpr as lx
from tests.checks import assert_same, counting, ramp, run_python, thread_count


@pytest.mark.parametrize(("threads", "size", "threaded"), [(1, 1_000_000, 0), (3, 1_000_000, 1), (3, 100, 0)])
def test_only_large_kernels_are_shared_among_threads(threads, size, threaded):
    x = lx.asarray(ramp(size))
    with thread_count(threads), counting() as work:
        assert_same(x * x, ramp(size) ** 2)
    assert work.threaded_launches == threaded


def test_python_threads_share_inputs_and_pending_results():
    shared = lx.asarray(ramp(100_000)) * 2

    def work(k):
        own = lx.zeros(100_000)
        for _ in range(20):
            before = own + 0
            own += shared[::-1] + k
        return np.asarray(own - before)

    with ThreadPoolExecutor(4) as pool:
        for k, result in enumerate(pool.map(work, range(8))):
            assert_same(result, ramp(100_000)[::-1] * 2 + k)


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


def test_an_endless_kernel_lets_python_run_and_can_be_interrupted():
    printed = run_python(
        """
        import _thread, threading, time
        def interrupt():
            while lx.stats().launches == launches:
                time.sleep(0.01)
            _thread.interrupt_main()
        row = lx.asarray(np.ones(1 << 22))
        launches = lx.stats().launches
        threading.Thread(target=interrupt).start()
        try:
            lx.evaluate(lx.sin(row[:, None] + row).sum(axis=1))
        except KeyboardInterrupt:
            print(float(row.sum()))
        """
    )
    assert float(printed) == 1 << 22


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
