"""The profiler. Each planted fault is almost all of its program, so no test depends on a machine's speed."""

import contextvars
import json
import pprint
import runpy
import sys
import threading
import time
from html.parser import HTMLParser

import numpy as np
import pytest

import lazyexpr as lx
import lazyexpr.numpy as lnp
from lazyexpr.inspection import profiling
from tests.checks import assert_same, counting, noise


def tensor(*shape):
    return lx.asarray(noise(shape), copy=True)


def row_of(profile, text):
    (row,) = [row for row in profile.lines if text in row.source]
    return row


def assert_first_row(program, text, cause, warm=True):
    if warm:
        program()
    with lx.profile() as p:
        program()
    first = p.lines[0]
    assert first.file == __file__ and text in first.source and cause in first.cause
    printed = str(p).splitlines()[2]
    assert printed.startswith(f"test_profile.py:{first.number} ") and cause in printed
    return first


def test_a_fallback_in_a_loop_comes_first():
    x, total = tensor(300_000), lx.zeros(10)

    def program():
        for _ in range(30):
            total[...] *= 0.5
            ranked = lx.sort(x)
            total[...] += ranked[:10]

    row = assert_first_row(program, "lx.sort(x)", "fallback: numpy.sort")
    assert row.fallbacks == 30 and row.numpy_seconds > 0 == row.launches


def test_a_recompile_in_a_loop_comes_first():
    x, out = tensor(50), lx.zeros(50)

    def program():
        for degree in range(1, 7):
            polynomial = lx.cbrt(x)
            for _ in range(degree):
                polynomial = lx.fmin(polynomial * x, x)
            out[...] = polynomial

    row = assert_first_row(program, "out[...] = polynomial", "kernels: its operations differ", warm=False)
    assert row.compiles == 6 and row.reasons["new plan: its operations differ"] == 5


def test_a_fused_function_that_is_traced_in_a_loop_comes_first():
    x, head = np.ones(100), lx.fuse(lambda x, count: x[:count] * 2)

    def program():
        for count in range(2, 60):
            head(x, count)

    row = assert_first_row(program, "head(x, count)", "fuse traced the function", warm=False)
    assert row.reasons == {"new plan: fuse traced the function": 58}


def test_a_fused_function_that_is_not_replayed_comes_first():
    @lx.fuse
    def branching(x):
        if x[0] > 0:
            return np.sort(np.sin(x))

    x = np.arange(1.0, 300_000)
    with pytest.warns(RuntimeWarning, match="cannot replay"):
        branching(x)
    assert_first_row(lambda: [branching(x) for _ in range(20)], "np.sort", "instead of replaying it")


def test_a_forced_evaluation_comes_first():
    x = tensor(500_000)

    def program():
        for step in range(30):
            energy = (lx.sin(x * step) ** x).sum()
            if energy < -1:
                break

    row = assert_first_row(program, "if energy", "forced: a condition needs its value")
    assert row.reasons[row.cause] == 30 and {line.number for line in row.took_in} == {row.number - 1}


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda k: lx.ones((k + 37, 3)), "its shapes differ"),
        (lambda k: lx.ones((41, 3), ("f4", "f8", "f2")[k]), "its dtypes differ"),
        (lambda k: lx.ones((43, 9))[:, :: k + 1][:, :3], "its views differ"),
    ],
)
def test_a_new_plan_says_what_changed(make, reason):
    inputs = lx.evaluate(*map(make, range(3)))
    with lx.profile() as p:
        for x in inputs:
            lx.evaluate(lx.cosh(x) - x)
    assert row_of(p, "cosh").reasons == {f"new plan: {reason}": 2}


def grown(x):
    for _ in range(300):
        x = x + 1


def carried(x):
    for _ in range(8):
        x = lx.roll(x, 1) + x * 2 + x / 3 + x * x


def overwritten(x):
    kept = x * 2
    np.asarray(x)[0] = 1
    return kept


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        (lambda x: float(x.sum()), "forced: float() needs its value"),
        (lambda x: repr(x + 1), "forced: printing needs its values"),
        (lambda x: np.asarray(x + 1), "forced: another library needs its values"),
        (lambda x: lx.sort(x + 1), "forced: NumPy needs its values"),
        (grown, "forced: the pending graph grew too large"),
        (carried, "forced: a loop carries it to its next turn"),
        (overwritten, "forced: memory that it reads is about to be written"),
        (lambda x: (lnp.ones(1 << 16) * 2).sum(), "forced: lazyexpr.numpy computes a small result at once"),
        (lambda x: x + np.ones(8), "copy: an ndarray operand was captured; share it with asarray()"),
        (lambda x: lx.evaluate((x * 2) @ x), "cut: matmul needs its operands in memory"),
    ],
)
def test_each_reason_is_on_the_line_that_caused_it(program, reason):
    x = tensor(8)
    with lx.profile() as p:
        program(x)
    (row,) = [row for row in p.lines if reason in row.reasons]
    assert row.number in {number for *_, number in program.__code__.co_lines()} and reason in str(p)


def test_a_kernel_is_credited_to_the_line_that_ran_it(xp):
    a, out = xp.asarray(noise(1000), copy=True), xp.asarray(noise(1000), copy=True)
    with lx.profile() as p:
        for _ in range(3):
            scaled = a * 2
            shifted = scaled + 1
            out[...] = shifted
    row = row_of(p, "out[...]")
    assert (row.launches, row.bytes_moved, row.reasons) == (3, 3 * 16_000, {})
    assert sorted(line.number for line in row.took_in) == [row.number - 2, row.number - 1]
    assert row.bandwidth == row.bytes_moved / row.kernel_seconds
    assert_same(out, noise(1000) * 2 + 1)


def test_a_replay_is_credited_to_its_call_and_takes_in_the_function():
    @lx.fuse
    def double(x):
        x *= 2

    x = np.ones(100)
    double(x)
    with lx.profile() as p:
        for _ in range(40):
            double(x)
    row = row_of(p, "double(x)")
    assert (row.launches, row.bytes_moved, row.reasons) == (40, 40 * 1600, {})
    assert (__file__, row.number - 6) in row.took_in and x[0] == 2.0**41


def test_the_rows_add_up_to_the_counters_and_to_the_whole_time():
    with counting() as work, lx.profile() as p:
        x = tensor(700, 700)
        y = lx.sort(lx.tan(x / x.sum()) @ x)
        lx.evaluate(y.cumsum(axis=0)[lx.asarray([3, 1])])
    assert sum(row.launches for row in p.lines) == work.launches + work.library_calls
    assert sum(row.compiles for row in p.lines) == work.compiles
    assert sum(row.fallbacks for row in p.lines) == work.fallbacks == 1
    assert sum(row.seconds for row in p.lines) == pytest.approx(p.seconds, abs=0.1)


def test_time_in_python_goes_to_its_own_line():
    with lx.profile() as p:
        time.sleep(0.2)
    assert "sleep" in p.lines[0].source and p.lines[0].python_seconds == p.lines[0].seconds


def test_a_library_s_work_goes_to_the_line_that_called_it():
    x = tensor(8)
    with lx.profile() as p:
        pprint.pformat(x + 1)
    assert {row.file for row in p.lines} == {__file__} and row_of(p, "pformat").launches == 1


def test_a_profile_sees_only_its_own_context():
    x, interval, threads = tensor(8), sys.getswitchinterval(), set(threading.enumerate())
    with lx.profile() as outer:
        lx.evaluate(x + 1)
        with lx.profile() as inner:
            lx.evaluate(x + 2)
            outliving = contextvars.copy_context()
            other = threading.Thread(target=contextvars.Context().run, args=(lx.evaluate, x + 3))
            other.start()
            other.join()
    assert_same(outliving.run(lx.evaluate, x + 4)[0], noise(8) + 4)
    assert [sum(row.launches for row in p.lines) for p in (outer, inner)] == [2, 1]
    assert sys.getswitchinterval() == pytest.approx(interval) and set(threading.enumerate()) <= threads


def test_an_error_passes_through_and_ends_the_profile():
    x = tensor(8)
    with pytest.raises(IndexError), lx.profile() as p:
        lx.evaluate(x[lx.asarray([9]) * 1])
    before = str(p)
    lx.evaluate(x + 1)
    assert str(p) == before
    with p, pytest.raises(RuntimeError, match="running already"), p:
        pass


def test_the_trace_has_an_event_for_each_launch(tmp_path, monkeypatch):
    x = tensor(8)
    lx.evaluate(x * 2)
    monkeypatch.setattr(profiling, "_MOST_EVENTS", 4)
    with lx.profile() as p:
        for _ in range(5):
            lx.evaluate(x * 2)
    p.write_trace(tmp_path / "trace.json")
    trace = json.loads((tmp_path / "trace.json").read_text())
    events, name = trace["traceEvents"], f"kernel test_profile.py:{row_of(p, 'evaluate').number}"
    assert [(event["ph"], event["name"], event["args"]["bytes"]) for event in events] == [
        ("X", name, 128)
    ] * 4
    assert (
        events[0]["ts"] + events[0]["dur"] <= events[1]["ts"] and trace["otherData"]["events left out"] == 1
    )


def test_source_stays_text_in_a_notebook_and_a_terminal(tmp_path):
    line = r"""float((x + 1).sum())  # </pre><script>alert("&amp;{\n}")</script>"""
    script = tmp_path / "a&b'.py"
    script.write_text(line + "\x1b[2J\n")
    with lx.profile() as p:
        runpy.run_path(str(script), {"x": tensor(8)})
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(p._repr_html_())
    assert tags == {"table", "caption", "tr", "th", "td", "pre"}
    assert line + r"\x1b[2J" in "".join(texts) and "a&b'.py:1" in texts and "\x1b" not in str(p)
