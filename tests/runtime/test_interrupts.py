"""Signals and MemoryError: what stops, and what every tensor holds afterwards."""

import contextlib
import faulthandler
import itertools
import os
import signal
import sys
import tempfile
import threading
import time

import numpy as np
import pytest

import lazyexpr as lx
from lazyexpr.engine.statements import forget
from lazyexpr.runtime import disk_cache, interrupts, memory, pool
from tests.checks import assert_same, ramp, thread_count
from tests.isolation import isolated
from tests.support import IS_WINDOWS, host, not_on_windows

# Windows has no alarm, and no signals for a program's own use. Any others serve, in the same order.
ALARM = signal.SIGBREAK if IS_WINDOWS else signal.SIGALRM
EARLIER, LATER = (signal.SIGTERM, signal.SIGBREAK) if IS_WINDOWS else (signal.SIGHUP, signal.SIGUSR2)


def send_to_process(number):
    if IS_WINDOWS:  # where `kill` would end it, and a handler runs on whichever thread the signal came by
        signal.raise_signal(number)
    else:
        os.kill(os.getpid(), number)


def expire(*_):
    raise TimeoutError


RAISERS = {
    "SIGINT": (signal.default_int_handler, KeyboardInterrupt),
    ALARM.name: (expire, TimeoutError),
}


@contextlib.contextmanager
def handling(number, handler):
    previous = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)


@contextlib.contextmanager
def interrupted(is_under_way, name="SIGINT"):
    """The block gets the signal once the condition holds, and must answer. Prints how long that took."""
    sent = []

    def send():
        while not is_under_way():
            time.sleep(0.005)
        time.sleep(0.02)
        sent.append(time.perf_counter())
        send_to_process(signal.Signals[name])

    handler, exception = RAISERS[name]
    signal.signal(signal.Signals[name], handler)  # a background job inherits SIGINT ignored
    threading.Thread(target=send, daemon=True).start()
    with pytest.raises(exception):
        yield
    print(f"answered in {time.perf_counter() - sent[0]:.3f} s")


def assert_usable():
    assert_same(lx.cumsum(lx.arange(1 << 20)), np.arange(1 << 20).cumsum())


# Each would take many minutes, so that the test ends only if the interrupt is answered in mid-kernel.
ENDLESS = {
    "many rows": lambda v: lx.sin(v[:, None] + v[: 1 << 18]).sum(axis=1),
    "few rows": lambda v: lx.sin(v[:16, None, None] + v[:, None] + v).max(axis=(1, 2)),
    "one fold": lambda v: lx.sin(v[:, None] + v).sum(),
    "one scan": lambda v: lx.cumsum(lx.sin(v[:, None] + v).sum(axis=1)),
    "ordered scan": lambda v: lx.cumsum(lx.sin(lx.arange(1 << 44) * 0.5), ordered=True).max(),
    "scatter": lambda v: lx.add_at(lx.zeros((1, 1)), np.ix_(*np.zeros((2, 1 << 20), int)), 1.0),
}


@pytest.mark.parametrize(("threads", "sent"), [(1, "SIGINT"), (3, "SIGINT"), (3, ALARM.name)])
@isolated()
def test_a_signal_stops_any_kernel_and_leaves_no_thread_at_work(threads, sent):
    lx.set_num_threads(threads)
    vector = lx.ones(1 << 22)
    for name, endless in ENDLESS.items():
        print(name, end=" ")
        launches = lx.stats().launches
        with interrupted(lambda launches=launches: lx.stats().launches > launches, sent):
            lx.evaluate(endless(vector))
        for thread in set(threading.enumerate()) - {threading.current_thread()}:
            thread.join()
        assert_usable()


def slow(x):
    for _ in range(48):
        x = lx.sin(x)
    return x


@pytest.mark.parametrize("how", ["map", "scan", "replay"])
@isolated(LAZYEXPR_NUM_THREADS="1")
def test_an_interrupted_destination_holds_old_and_new_values(how):
    def statement(out, x):
        out[...] = lx.cummax(slow(x)) if how == "scan" else slow(x)

    array = np.zeros(1 << 22)
    out, x = lx.asarray(array), lx.ones(array.size)
    if how == "replay":
        statement = lx.fuse(statement)
        statement(out, x)
        out[...] = 0
    traces = lx.stats().traces
    with interrupted(lambda: array[0] != 0):
        statement(out, x)
    assert lx.stats().traces == traces
    assert (array[0], array[-1]) == (float(slow(lx.ones(1))[0]), 0)
    assert ((array == array[0]) | (array == 0)).all()
    assert_usable()


@isolated(LAZYEXPR_NUM_THREADS="1")
def test_a_reader_outlasts_a_long_write_that_is_interrupted():
    array = np.ones(1 << 22)
    x = lx.asarray(array, copy=False)
    reader = x * 2
    with interrupted(lambda: array[0] != 1):
        x[...] = slow(lx.ones(1 << 22))
    assert array[-1] == 1 and (np.asarray(reader) == 2).all()
    assert any("in case it is interrupted" in reason for reason in lx.stats().reasons)


def test_tasks_too_long_to_wait_for_give_the_same_bits(monkeypatch):
    def results():
        forget()
        x, table = lx.asarray(np.sin(ramp(300_001))), lx.zeros(7)
        lx.add_at(table, lx.arange(x.size) % 7, x)
        with pytest.raises(IndexError):
            lx.evaluate(x[lx.arange(x.size) + 1])
        return [host(y) for y in (table, x.sum(), x.cumsum(), x[1:].reshape(300, -1).cumsum(axis=0))]

    with thread_count(3):
        expected = results()
        monkeypatch.setattr("lazyexpr.runtime.cpu._UNINTERRUPTED_WORK", 1)
        actual = results()
    forget()
    for got, wanted in zip(actual, expected, strict=True):
        assert_same(got, wanted)


# Each takes two square tensors, and gives an action and the other tensors that must come through it.
def update_with_readers(xp, a, b):
    return lambda: a.__iadd__(b), [a * 2, a.sum(axis=0)]


def named_value(xp, a, b):
    value = a * 2 + b
    return lambda: a.__setitem__(..., value), [value]


def named_selection(xp, a, b):
    mask = b > 5
    selection = a[mask] * 2 + 1
    return lambda: a.__setitem__(mask, selection), [selection, a - b]


def snapshot(xp, a, b):
    return lambda: a.__setitem__(..., b), [a + 1, a.T * b, a[::-1] - a, (a * 3)[1:]]


def transposed_in_place(xp, a, b):
    return lambda: a.__setitem__(..., a.T + b), [a - b]


def through_temporaries(xp, a, b):
    return lambda: a.__setitem__(..., (b + 1) @ (b * 2) / b.sum(axis=0)), [b * b]


def scatter(xp, a, b):
    return lambda: a.__setitem__([2, 0], b[:2] * 2), [a + b]


def swap(xp, a, b):
    return lambda: lx.assign((a, b.T), (b, a.T)) if xp is not np else _swap(a, b), [a * b]


def _swap(a, b):
    a[...], b[...] = b.T.copy(), a.T.copy()


def pending_with_views(xp, a, b):
    base = a * b
    return lambda: host(base), [base, base[1:], base.T[::2] + 1, base + 1]


def step(a, b):
    a += b / b.max()


fused_step = lx.fuse(step)


def replay(xp, a, b):
    return lambda: (step if xp is np else fused_step)(a, b), [a * 2]


ACTIONS = [update_with_readers, named_value, snapshot, transposed_in_place, through_temporaries]
ACTIONS += [named_selection, scatter, swap, pending_with_views, replay]


def attempts(xp, scenario, attempt):
    """Strike at each point in turn. Gives each operand as it is, as it was, and as it would have been."""
    before = ramp(4, 4), ramp(4, 4).T * 3
    done = [x.copy() for x in before]
    action, expected = scenario(np, *done)
    action()
    for point in itertools.count(-2):  # twice without a fault, so that later attempts find all compiled
        operands = [xp.asarray(x, copy=True) for x in before]
        action, others = scenario(xp, *operands)
        has_struck = attempt(action, point)
        after = [host(x * 1) for x in operands]
        for x in operands:
            x[...] = -1  # which shows if the engine has lost track of a reader
        for other, wanted in zip(others, expected, strict=True):
            assert_same(other, wanted, rtol=1e-15)
        if has_struck:
            yield from zip(after, before, done, strict=True)
        elif point >= 0:
            assert point > 0 and np.allclose(after, done)
            return


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # Python drops it in __del__
@pytest.mark.parametrize("scenario", ACTIONS)
@pytest.mark.parametrize("name", RAISERS)
def test_a_signal_at_any_call_changes_no_other_tensor(scenario, name):
    number, (handler, exception) = signal.Signals[name], RAISERS[name]

    def attempt(action, point):
        events = itertools.count()

        def strike(frame, event, _):
            if event != "c_call" and next(events) == point:
                signal.raise_signal(number)

        with contextlib.suppress(exception):
            try:
                sys.setprofile(strike)
                action()
            finally:
                sys.setprofile(None)
        assert signal.getsignal(number) is handler
        return 0 <= point < next(events)

    with handling(number, handler):
        for after, before, done in attempts(lx, scenario, attempt):
            assert ((after == before) | np.isclose(after, done)).all()


def test_every_held_signal_is_delivered_even_if_an_earlier_handler_raises():
    seen = []
    with handling(EARLIER, expire), handling(LATER, lambda number, _: seen.append(number)):
        with pytest.raises(TimeoutError), interrupts.Deferred():
            signal.raise_signal(LATER)
            signal.raise_signal(EARLIER)
            seen.append("the block ended")
        assert signal.getsignal(EARLIER) is expire
    assert seen == ["the block ended", LATER]


def test_a_holder_that_was_left_in_place_passes_signals_on_and_is_then_removed():
    with handling(ALARM, expire):
        with interrupts.Deferred():
            holder = signal.getsignal(ALARM)
        signal.signal(ALARM, holder)
        with pytest.raises(TimeoutError):
            signal.raise_signal(ALARM)
        with interrupts.Deferred():
            pass
        assert signal.getsignal(ALARM) is expire


def test_two_timeouts_on_the_way_into_a_block_do_not_leave_ctrl_c_held():
    def second(frame, event, _):
        if event == "call":
            raise TimeoutError

    def first(*_):
        sys.settrace(second)
        raise TimeoutError

    def strike(*_):
        if isinstance(signal.getsignal(signal.SIGINT), interrupts.Deferred):
            signal.raise_signal(ALARM)

    tracer = sys.gettrace()
    with handling(signal.SIGINT, signal.default_int_handler), handling(ALARM, first):
        with pytest.raises(TimeoutError):
            sys.setprofile(strike)
            interrupts.Deferred().__enter__()
        sys.settrace(tracer)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


def test_a_handler_that_returns_lets_long_work_go_on_and_may_set_another():
    has_run, stops = threading.Event(), []

    def once(number, _):
        signal.signal(number, signal.SIG_IGN)
        has_run.set()

    def work(stop):
        send_to_process(LATER)
        stops.append((has_run.wait(60), stop.value))

    with handling(LATER, once):
        interrupts.run_stoppably([work])
        assert signal.getsignal(LATER) == signal.SIG_IGN
    assert stops == [(True, 0)]


def test_a_second_signal_waits_until_long_work_has_stopped():
    ended = []

    def work(stop):
        send_to_process(ALARM)
        while not stop.value:
            time.sleep(0.001)
        send_to_process(ALARM)
        time.sleep(0.05)
        ended.append(True)

    with handling(ALARM, expire), pytest.raises(TimeoutError):
        interrupts.run_stoppably([work])
    assert ended


@pytest.mark.parametrize("step", ["_read", "_write"])
def test_the_disk_cache_does_not_take_a_timeout_for_a_fault_of_its_own(monkeypatch, step):
    monkeypatch.setattr(disk_cache, step, lambda *_: signal.raise_signal(ALARM))
    with handling(ALARM, expire), pytest.raises(TimeoutError):
        disk_cache.cached("no kernel has this key", bytes)


def test_threads_claim_each_long_task_once_even_without_the_gil(monkeypatch):
    def unguarded(items):
        """Like a free-threaded build's iterator, it lets another thread in between its two steps."""
        taken = 0

        def take():
            nonlocal taken
            place = taken
            time.sleep(0.001)
            taken = place + 1
            return items[place] if place < len(items) else None

        return iter(take, None)

    counts = lx.zeros(1 << 20)
    monkeypatch.setattr("lazyexpr.runtime.cpu._UNINTERRUPTED_WORK", 1)
    monkeypatch.setattr("lazyexpr.runtime.cpu.iter", unguarded, raising=False)
    forget()
    with thread_count(3):
        lx.assign((counts, counts + 1), (lx.zeros(counts.shape), counts * 2))
    forget()
    assert (host(counts) == 1).all()


@pytest.mark.parametrize("scenario", [each for each in ACTIONS if each is not named_value])  # it needs none
def test_memory_error_at_any_allocation_changes_nothing(xp, scenario, monkeypatch):
    def attempt(action, point):
        calls, allocate = itertools.count(), memory.allocate

        def scarce(*arguments):
            if next(calls) == point:
                raise MemoryError
            return allocate(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(memory, "allocate", scarce)
            try:
                action()
            except MemoryError:
                return True
        return False

    for after, before, _ in attempts(xp, scenario, attempt):
        assert_same(after, before)


@not_on_windows("has no faulthandler.register")
@isolated()
def test_a_signal_handler_from_c_outlasts_a_write_that_holds_ctrl_c_back():
    signal.signal(signal.SIGINT, lambda *_: None)
    with tempfile.TemporaryFile() as log:
        faulthandler.register(signal.SIGINT, log)
        a = lx.ones(3)
        reader = a * 2
        a += 1
        signal.raise_signal(signal.SIGINT)
        assert log.tell() and reader.tolist() == [2, 2, 2]


def test_a_later_kernel_s_control_block_is_allocated_before_anything_is_written(monkeypatch):
    def scarce(*_):
        raise MemoryError

    first, second, long = lx.zeros(5), lx.zeros(1 << 20), lx.ones(1 << 20)
    for pairs in itertools.permutations([(first, long[:5] + 1), (second, long.cumsum())]):
        with monkeypatch.context() as patch, pytest.raises(MemoryError):
            patch.setattr(np, "zeros", scarce)
            lx.assign(*pairs)
        assert not first.any() and not second.any()


def test_a_temporary_that_no_machine_could_hold_raises_memory_error():
    v, out = lx.ones(1 << 23), lx.zeros(1 << 23)
    reader = out + 1
    with pytest.raises(MemoryError):
        out[...] = ((v[:, None] * v) @ (v[:, None] + v)).sum(axis=0)
    assert not out.any() and bool((reader == 1).all())
    assert_usable()


def test_freeing_a_small_pooled_buffer_runs_no_python_in_which_ctrl_c_would_be_dropped():
    lx.release_memory()
    held, events = [memory.allocate(100_000)], []
    sys.setprofile(lambda frame, event, _: events.append(event))
    del held
    sys.setprofile(None)
    assert "call" not in events and pool.idle_bytes() == 100_000
