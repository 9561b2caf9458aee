"""What each system must do alike. `make windows` and `make arm` run these elsewhere."""

import ctypes
import mmap
import os
import re
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import lazyexpr as lx
from lazyexpr import system
from lazyexpr.runtime import disk_cache, jit, workers
from tests.checks import assert_like_numpy, assert_same, counting, ramp, thread_count
from tests.isolation import isolated
from tests.support import Namespace, let_others_write


def test_nothing_else_asks_which_system_it_is_on():
    package = Path(lx.__file__).parent
    particular = re.compile(
        r"sys\.platform|os\.name\b|DLL\(None|pthread_|/proc/|"
        r"os\.(sched_|sysconf|register_at_fork|gete?uid|fch(mod|own)|pread|pwrite|\w+xattr)"
    )
    found = {path.parent for path in package.rglob("*.py") if particular.search(path.read_text("utf-8"))}
    assert found - {package / "runtime" / "cuda"} == {package / "system"}  # NVIDIA names its own libraries


def test_workers_wake_from_sleep_and_share_the_tasks():
    """Each task waits for the others to begin, so a worker that slept on would hang the launch."""
    source = """
        declare void @system_yield()
        define void @kernel(ptr %arguments, ptr %share) nounwind {
          %count = load ptr, ptr %arguments
          atomicrmw add ptr %count, i64 1 seq_cst
          br label %wait
        wait:
          call void @system_yield()
          %begun = load atomic i64, ptr %count seq_cst, align 8
          %all = icmp eq i64 %begun, 4
          br i1 %all, label %end, label %wait
        end:
          ret void
        }"""
    kernel = workers.compiler.Build.of(jit.Library(jit.object_code(source)))
    for _ in range(3):
        count = ctypes.c_int64()
        workers.shared_pool().run(kernel, ctypes.addressof(count).to_bytes(8, "little"), 0, 4, 4)
        assert count.value == 4
        time.sleep(0.02)


@isolated()
def test_a_new_thread_can_use_the_far_end_of_a_large_frame_first():
    """Four megabytes: more than macOS gives a thread, and far beyond the page that Windows has ready."""
    source = """
        define void @deep(ptr %result) nounwind {
          %frame = alloca [524288 x i64]
          store volatile i64 7, ptr %frame
          %seven = load volatile i64, ptr %frame
          store atomic i64 %seven, ptr %result seq_cst, align 8
          ret void
        }"""
    library, result = jit.Library(jit.object_code(source, is_quick=True)), ctypes.c_int64()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))  # the thread has yet to return from it
    system.start_thread(library.address("deep"), ctypes.addressof(result), workers._STACK_BYTES)
    while not result.value:
        time.sleep(0.01)
    assert result.value == 7


def test_a_thread_that_cannot_start_is_an_error_that_says_what_to_do(monkeypatch):
    monkeypatch.setattr(workers, "_STACK_BYTES", 1 << 60)
    with pytest.raises(OSError, match="set_num_threads"):
        workers._Pool().hire(1)


@pytest.mark.parametrize("code", "ilqILQ")
def test_each_c_integer_type_is_the_dtype_of_its_size(code):
    """Two of them have one size, and which two depends on the system."""

    def program(xp, a, b):
        a[a > 4] = b[0]
        a[1] = np.dtype(code).type(3)
        return a + b, a.sum(), xp.cumsum(a), b[a % 3], a << np.dtype(code).type(1), xp.where(a > 2, a, b)

    values = ramp(6, dtype=code)
    assert_like_numpy(Namespace("cpu"), program, values, values.astype(values.dtype.name))


def test_numbers_and_positions_beyond_32_bits():
    far = (1 << 40) + 5
    assert_same(lx.asarray([far]) + far, [2 * far])
    assert_same(lx.arange(far)[-3:] * 2, np.arange(far - 3, far) * 2)
    assert_same(lx.full(3, 1 << 30, lx.int32).sum(), np.full(3, 1 << 30, np.int32).sum())
    with thread_count(3), counting() as work:
        assert_same(lx.arange(far, far + (1 << 20)).argmax(), np.intp((1 << 20) - 1))
    assert work.threaded_launches


def test_the_cache_lies_where_the_system_keeps_caches(tmp_path, monkeypatch):
    monkeypatch.delenv("LAZYEXPR_CACHE_DIR")
    monkeypatch.setenv("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME", str(tmp_path))
    assert disk_cache.directory() == tmp_path / "lazyexpr"


def test_a_file_is_private_until_others_may_write_it(tmp_path):
    (path := tmp_path / "file").touch(0o600)
    with open(path, "rb") as file:
        assert system.is_private(file.fileno())
        let_others_write(path)
        assert not system.is_private(file.fileno())


def test_an_edit_counts_as_a_change(tmp_path):
    (path := tmp_path / "file").touch()
    made = system.changed_at(path.stat())
    time.sleep(0.05)  # for the file system's clock to tick
    path.write_text("more")
    assert system.changed_at(path.stat()) > made


def test_memory_that_lies_in_no_file_can_be_flushed():
    x = lx.asarray(np.frombuffer(mmap.mmap(-1, 1 << 16))[3:])
    x += 1
    x.flush()
    assert_same(x, np.ones(x.size))


@isolated()
def test_a_handler_in_c_is_put_back():
    heard = []
    handler = ctypes.CFUNCTYPE(None, ctypes.c_int)(heard.append)
    ctypes.pythonapi.PyOS_setsig(int(signal.SIGINT), handler)
    action = system.signal_action(signal.SIGINT)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    system.restore_signal_action(signal.SIGINT, action)
    signal.raise_signal(signal.SIGINT)
    assert heard == [signal.SIGINT]


def test_the_machine_is_measured():
    assert 1 <= system.cpu_count() <= os.cpu_count()
    assert 1 << 27 < system.memory_bytes() < 1 << 48
