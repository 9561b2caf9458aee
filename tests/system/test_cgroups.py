"""A container's limits, read from folders that are laid out as the kernel's are."""

import os
import sys

import pytest

from lazyexpr import system
from lazyexpr.system import cgroups
from tests.checks import run_python

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the kernel's tables hold POSIX paths")

MIB = 1 << 20
UNLIMITED = 0x7FFFFFFFFFFFF000  # as version 1 spells it
VERSION_2 = [("/", "v2", "cgroup2", "rw,nsdelegate")]


def version_1(root):
    controllers = {"set": "cpuset", "cpu": "cpu,cpuacct", "memory": "memory"}
    return [(root, folder, "cgroup", f"rw,{names}") for folder, names in controllers.items()]


def quota(folder, microseconds):
    return {f"{folder}/cpu.cfs_quota_us": microseconds, f"{folder}/cpu.cfs_period_us": 100_000}


@pytest.fixture
def container(tmp_path, monkeypatch):
    top = tmp_path / "a folder"

    def make(memberships, mounts, files):
        escaped = str(top).replace(" ", r"\040")
        lines = [f"9 8 0:7 {a} {escaped}/{b} rw shared:4 - {c} cgroup {d}" for a, b, c, d in mounts]
        tables = {
            "cgroup": memberships,
            "mountinfo": "\n".join(["8 1 0:5 / / rw - overlay overlay rw", *lines]),
        }
        for name, text in (files | tables).items():
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).write_text(f"{text}\n")
        return str(top)

    monkeypatch.setattr(cgroups, "_PROCESS", str(top))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 1 << 20, "SC_PAGE_SIZE": 4096}.get)
    return make


CASES = {
    "v2, in its own namespace": (
        "0::/", VERSION_2, {"v2/cpu.max": "250000 100000", "v2/memory.max": 512 * MIB}, 3, 512,
    ),
    "v2, unlimited": (
        "0::/", VERSION_2, {"v2/cpu.max": "max 100000", "v2/memory.max": "max"}, 64, 4096,
    ),
    "v2, more than the host has": (
        "0::/", VERSION_2, {"v2/cpu.max": "100000 1000", "v2/memory.max": 8192 * MIB}, 64, 4096,
    ),
    "v2, a part of a CPU and a soft limit": (
        "0::/", VERSION_2,
        {"v2/cpu.max": "1000 100000", "v2/memory.max": 512 * MIB, "v2/memory.high": 100 * MIB}, 1, 100,
    ),
    "v2, tighter above and beside": (
        "0::/pod/a:b", VERSION_2,
        {"v2/pod/cpu.max": "200000 50000", "v2/pod/a:b/cpu.max": "800000 100000", "v2/pod/c/cpu.max": "1 1",
         "v2/pod/memory.max": 900 * MIB, "v2/pod/a:b/memory.max": 300 * MIB}, 4, 300,
    ),
    "v2, outside the namespace": (
        "0::/../other", VERSION_2, {"v2/cpu.max": "1 1", "other/cpu.max": "1 1"}, 64, 4096,
    ),
    "v1, only its own group mounted": (
        "5:cpuset:/docker/a\n4:cpu,cpuacct:/docker/a\n3:memory:/docker/a", version_1("/docker/a"),
        quota("cpu", 150_000) | quota("set", 1) | {"memory/memory.limit_in_bytes": 256 * MIB}, 2, 256,
    ),
    "v1, unlimited": (
        "4:cpu,cpuacct:/\n3:memory:/", version_1("/"),
        quota("cpu", -1) | {"memory/memory.limit_in_bytes": UNLIMITED}, 64, 4096,
    ),
    "v1, limited by a group out of sight": (
        "3:memory:/pod/a", version_1("/pod/a"),
        {"memory/memory.limit_in_bytes": UNLIMITED,
         "memory/memory.stat": f"cache 1\nhierarchical_memory_limit {700 * MIB}"}, 64, 700,
    ),
    "v1, another group mounted": (
        "4:cpu,cpuacct:/docker/ab", version_1("/docker/a"), quota("cpu", 1), 64, 4096,
    ),
    "both versions": (
        "4:cpu,cpuacct:/job\n1:name=systemd:/\n0::/job", VERSION_2 + version_1("/"),
        quota("cpu/job", 500_000) | {"v2/job/memory.max": 64 * MIB}, 5, 64,
    ),
    "no groups": ("", [], {}, 64, 4096),
    "files that make no sense": (
        "0::/", VERSION_2, {"v2/cpu.max": "1000 0", "v2/memory.max": "", "v2/memory.high": "0"}, 64, 4096,
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_the_tightest_limit_holds(container, name):
    *layout, cpus, mebibytes = CASES[name]
    container(*layout)
    assert (system.cpu_count(), system.memory_bytes()) == (cpus, mebibytes * MIB)


@pytest.mark.parametrize(("chosen", "threads"), [("", 1), ("7", 7)])
def test_the_threads_and_the_pool_keep_within_the_limits(container, chosen, threads):
    top = container("0::/", VERSION_2, {"v2/cpu.max": "50000 100000", "v2/memory.max": 160 * MIB})
    printed = run_python(
        f"""
        import importlib
        from lazyexpr.runtime import pool, threads
        lx.system.cgroups._PROCESS = {top!r}
        importlib.reload(pool), importlib.reload(threads)
        tensors = [lx.empty(1 << 20, "float32") for _ in range(8)]
        del tensors
        print(lx.get_num_threads(), pool.idle_bytes() >> 20)
        """,
        LAZYEXPR_NUM_THREADS=chosen,
        OMP_NUM_THREADS="",
    )
    assert printed == f"{threads} 8"  # two buffers fit in a sixteenth
