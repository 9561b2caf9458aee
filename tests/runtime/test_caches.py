"""The kernel cache on disk, and the pool of buffers."""

import errno
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import lazyexpr as lx
from lazyexpr.runtime import compiler, disk_cache, jit, pool, sources
from tests.support import IS_WINDOWS, let_others_write

PROGRAM = """
import numpy as np, lazyexpr as lx
assert float(lx.sum(lx.asarray(np.arange(100.0)) * 2)) == 9900
print(lx.stats().compiles)
"""


def start(cache):
    environment = os.environ | {"LAZYEXPR_CACHE_DIR": str(cache)}
    return subprocess.Popen([sys.executable, "-c", PROGRAM], env=environment, stdout=subprocess.PIPE)


def compiles(process):
    output, _ = process.communicate()
    assert process.returncode == 0
    return int(output)


def entries(cache):
    return [path for path in cache.rglob("*") if path.is_file()]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LAZYEXPR_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_processes_share_the_cache_and_a_later_one_compiles_nothing(cache):
    assert sum(map(compiles, [start(cache) for _ in range(3)])) >= 1
    assert len(entries(cache)) == 2  # a plan and its kernel
    assert compiles(start(cache)) == 0
    if not IS_WINDOWS:  # where the modes mean nothing
        assert all(path.stat().st_mode & 0o077 == 0 for path in [cache, *cache.rglob("*")])


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-1]),
        lambda path: path.write_bytes(path.read_bytes().replace(b"good", b"evil")),
        let_others_write,
    ],
)
def test_a_damaged_or_shared_entry_is_made_again(cache, damage):
    disk_cache.cached("key", lambda: b"good code")
    damage(*entries(cache))
    assert disk_cache.cached("key", lambda: b"fresh code") == b"fresh code"
    assert disk_cache.cached("key", lambda: b"not needed") == b"fresh code"


def test_a_folder_that_cannot_be_written_costs_only_a_compile(tmp_path):
    (tmp_path / "file").touch()
    assert compiles(start(tmp_path / "file" / "cache")) == 1


def test_the_cache_is_bounded_and_keeps_the_newest(cache, monkeypatch):
    monkeypatch.setattr(disk_cache, "MOST_BYTES", 64_000)
    for number in range(300):
        disk_cache.cached(str(number), lambda: bytes(1000))
    assert 30_000 < sum(path.stat().st_size for path in entries(cache)) <= 64_000
    assert disk_cache.cached("299", lambda: b"") == bytes(1000)


def test_a_flood_of_plans_is_bounded_and_evicts_no_kernel(cache, monkeypatch):
    monkeypatch.setattr(disk_cache, "_MOST_ENTRIES", 2)
    disk_cache.cached("key", lambda: b"code")
    for number in range(500):
        disk_cache.write("plans", str(number), b"plan")
    assert len(entries(cache)) == 2 * disk_cache._FOLDERS + 1
    assert disk_cache.cached("key", lambda: b"not needed") == b"code"


def test_the_key_holds_the_name_the_build_the_package_the_compiler_and_the_machine(cache, monkeypatch):
    def load(name="f", is_quick=False):
        compiler.library(name, lambda: "define void @f() {\n ret void\n}", is_quick)

    host = jit.host()
    load()
    load(name="g")
    load(is_quick=True)
    monkeypatch.setattr(sources, "fingerprint", lambda: "another release")
    load()
    monkeypatch.setattr(jit, "version", lambda: "another LLVM")
    load()
    for machine in (host._replace(cpu="generic"), host._replace(features="")):
        monkeypatch.setattr(jit, "host", lambda machine=machine: machine)
        load()
    assert len(entries(cache)) == 7


def address(tensor):
    return np.asarray(tensor).ctypes.data


def test_a_buffer_is_reused_only_when_nothing_holds_it():
    lx.release_memory()
    x = lx.ones(100_000)
    exported, doubled = np.asarray(x * 2)[10:], lx.full(100_000, 3.0) * 2
    others = [lx.full(100_000, 9.0) for _ in range(4)]
    assert (exported == 2).all() and bool((doubled == 6).all())
    freed = address(others.pop())
    assert address(x + 1) == freed
    assert freed % 64 == 0


def test_the_pool_is_bounded_and_can_be_released(monkeypatch):
    monkeypatch.setattr(pool, "limit", 3_000_000)
    tensors = [lx.empty(100_000) for _ in range(10)]
    del tensors
    assert 0 < pool.idle_bytes() <= 3_000_000
    lx.release_memory()
    assert pool.idle_bytes() == 0


def fill(cache, first):
    """Makes, reads and evicts entries beside other processes."""
    os.environ["LAZYEXPR_CACHE_DIR"], disk_cache.MOST_BYTES = cache, 64_000
    for number in range(first, first + 600):
        code = b"%4d" % (number % 150) * 250
        assert disk_cache.cached(str(number % 150), lambda code=code: code) == code


def test_processes_that_evict_each_other_s_entries_read_only_whole_ones(cache):
    with ProcessPoolExecutor(4, multiprocessing.get_context("spawn")) as processes:
        list(processes.map(fill, [str(cache)] * 4, [0, 0, 40, 80]))
    assert 30_000 < sum(path.stat().st_size for path in entries(cache)) <= 64_000
    assert all(len(path.name) == 64 for path in entries(cache))


def test_a_write_that_fails_leaves_nothing_behind_and_is_tried_again(cache, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", full)
        assert disk_cache.cached("key", lambda: b"code") == b"code" and not entries(cache)
    disk_cache.cached("key", lambda: b"code")
    assert disk_cache.cached("key", lambda: b"not needed") == b"code"


def test_a_loop_over_several_sizes_keeps_a_buffer_for_each(monkeypatch):
    lx.release_memory()
    made, fresh = [], pool.fresh
    monkeypatch.setattr(pool, "fresh", lambda nbytes: made.append(nbytes) or fresh(nbytes))
    for size in [10_000, 20_000, 40_000] * 3:
        lx.empty(size)
    assert made == [80_000, 160_000, 320_000]


@pytest.mark.parametrize("size", [10, 100_000])
def test_a_replay_s_ndarray_keeps_its_memory_and_is_guarded_like_any_other(size):
    double, x = lx.fuse(lambda x: (x * 2)[::-1]), np.arange(float(size))
    increment = lx.fuse(lambda x: x.__iadd__(1))
    tails = [double(x + turn)[1:] for turn in range(4)]
    for turn, tail in enumerate(tails):
        expected = (x + turn)[-2::-1] * 2
        reader = lx.asarray(tail) + 0
        increment(tail)
        assert np.array_equal(reader, expected) and np.array_equal(tail, expected + 1)


def test_a_replay_s_ndarrays_may_be_empty_read_only_or_views_of_each_other():
    def views(x):
        y = x + 1
        return y, y[::-2], lx.broadcast_to(y, (2, 4)), x[:0] * 2, y.sum()

    fused = lx.fuse(views)
    for _ in range(3):
        whole, part, repeated, empty, total = fused(np.arange(4.0))
        whole[3] = 9
        assert part.tolist() == [9, 2] and repeated.tolist() == [[1, 2, 3, 9]] * 2
        assert not repeated.flags.writeable and empty.shape == (0,)
        assert total == 10 and type(total) is np.float64
