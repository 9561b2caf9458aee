"""`python -m lx_gpu_check`, on the stand-in."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from lx_gpu_check import cases, peers, timing, worker
from lx_gpu_check.awkward import AWKWARD
from lx_gpu_check.report import Report
from lx_gpu_check.worker import NOT_RUN, Outcome, Worker
from lx_gpu_check.workloads import WORKLOADS
from tests.support import has_real_gpu

ROOT = Path(__file__).parents[1]
# As much of CuPy as a workload needs, in lazyexpr.
PEER = """
import functools, types, lazyexpr as lx
asarray, arcsin = functools.partial(lx.asarray, device="cuda"), lx.asin
asnumpy = lambda x: x.to_device("cpu").__array__()
cuda = types.SimpleNamespace(Device=lambda: lx)
"""


@pytest.mark.parametrize("name", cases.CASES)
def test_each_case_passes(gpu, name):
    cases.check(name, 600)


@pytest.mark.parametrize("ulps", [0, 8])
def test_a_wrong_result_fails_its_case(gpu, monkeypatch, ulps):
    def off(xp, put, rng, size):
        return [put(np.ones(size)) + (xp is not np) * (ulps + 1) * 2.0**-52]

    monkeypatch.setitem(cases.CASES, "off", (off, ulps))
    with pytest.raises(AssertionError, match="result 1"):
        cases.check("off", 10)


@pytest.mark.parametrize("workload", AWKWARD, ids=lambda workload: workload.name)
def test_the_awkward_workloads_can_be_reduced(workload):
    arrays = timing.reduced(workload).inputs(np.random.default_rng(0))
    assert max(result.size for result in workload.run(np, *arrays)) <= 20_003


def test_a_nan_fails_its_workload():
    with pytest.raises(AssertionError, match="off by nan"):
        timing.check(WORKLOADS[1], [np.ones(2, np.float32)], [np.full(2, np.nan, np.float32)])


def test_the_command_writes_a_report(driver, tmp_path):
    (tmp_path / "cupy.py").write_text(PEER)
    for folder, version in [("first", "1.0"), ("shadowed", "2.0")]:
        (record := tmp_path / folder / f"cupy_cuda12x-{version}.dist-info").mkdir(parents=True)
        (record / "METADATA").write_text(f"Name: cupy-cuda12x\nVersion: {version}\n")
    paths = ROOT / "tests/standin/startup", ROOT, "first", "shadowed", os.environ.get("PYTHONPATH", "")
    done = subprocess.run(
        [sys.executable, "-m", "lx_gpu_check", "--reduced", "a bad index", "arithmetic", "gelu"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    report = (tmp_path / "gpu-check.md").read_text()
    assert "Passed: 3 right, 0 failed, 0 not run" in report and "Stand-in sm_90" in report
    assert "cupy-cuda12x 1.0," in report
    arithmetic, gelu = (line.split("|")[2:-1] for line in report.splitlines() if "% |" in line)
    assert all(float(cell.strip(" %")) >= 0 for cell in arithmetic[:7] + arithmetic[-1:])
    assert gelu[6] == " failed " and "has no attribute 'tanh'" in report


@pytest.mark.skipif(has_real_gpu() or os.path.exists("/dev/nvidiactl"), reason="this machine has a driver")
def test_without_a_driver_the_command_says_so(driver, tmp_path):
    report = tmp_path / "gpu-check.md"
    done = subprocess.run(
        [sys.executable, "-m", "lx_gpu_check", "--output", report], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 1 and not report.exists()
    assert done.stderr == "no GPU can be used: no NVIDIA driver was found: libcuda cannot be loaded\n"


def test_a_crash_or_a_hang_costs_only_its_own_job(monkeypatch):
    with Worker(time.monotonic() + 600) as jobs:
        assert "BrokenProcessPool" in jobs.run(os._exit, 1).error
        with monkeypatch.context() as patch:
            patch.setattr(worker, "LONGEST_JOB", 0.1)
            assert "still running" in jobs.run(time.sleep, 600).error
        assert jobs.run(abs, -2) == Outcome(2)
    assert Worker(time.monotonic()).run(abs, -2) == NOT_RUN


@pytest.mark.parametrize("outcome", [NOT_RUN, Outcome(error="AssertionError: off")])
def test_whatever_is_not_known_to_be_right_fails_the_check(outcome):
    report = Report(cases={"good": Outcome()}, workloads={"doubtful": outcome})
    assert not report.passed and "FAILED: 1 right" in str(report)


def test_memory_that_is_borrowed_wrongly_fails_the_check(gpu, monkeypatch):
    liar = timing.Contender(lambda: [gpu.ones(3)], None, lambda _: np.zeros(3))
    monkeypatch.setitem(peers.PEERS, "liar", lambda *_: liar)
    with pytest.raises(peers.BorrowingError) as caught:
        peers.measure("liar", timing.reduced(WORKLOADS[0]), 1)
    assert not Report(peers={"liar": {"arithmetic": Outcome(None, "", caught.type)}}).passed
