"""A second process finds its plans on disk, and never a stale one."""

import shutil
from pathlib import Path

import pytest

import lazyexpr as lx
from tests.checks import run_python

STATEMENTS = """
import sys
x = lx.asarray(np.sin(np.arange(200_000.0)), copy=True)
results = [float(((x[:n] - x[:n].mean()) ** 2).sum()) for n in (*range(100, 150), 200_000)]
m = x[:400].reshape(20, 20)
results += [float(lx.tanh(m @ m).max()), float(x[lx.argmax(m, axis=0)].cumsum()[-1])]
imported = {"lazyexpr.compiler.plan.planner", "lazyexpr.compiler.codegen.cpu.builds"} & sys.modules.keys()
print(lx.stats().plans, lx.stats().compiles, len(imported), results)
"""
SUM = """
total = float(lx.asarray(np.arange(4000, dtype=np.float32) / 7, copy=True).sum())
print(lx.stats().plans, lx.stats().compiles, total)
"""
LOWERED = """
from tests.fuzz.thresholds import lowered
constants = lowered("splits")
constants.__enter__()
"""


@pytest.fixture
def run(tmp_path):
    def run(source, **environment):
        settings = {"LAZYEXPR_CACHE_DIR": str(tmp_path / "cache"), "LAZYEXPR_NUM_THREADS": "2"} | environment
        return run_python(source, **settings).split()

    return run


def test_a_second_process_needs_neither_the_planner_nor_the_code_generator(run):
    first = run(STATEMENTS)
    assert "0" not in first[:2] and first[2] == "2"
    assert run(STATEMENTS) == ["0", "0", "0", *first[3:]]


@pytest.mark.parametrize(
    "damage",
    [lambda path: path.write_bytes(path.read_bytes()[:-1] + b"!"), lambda path: path.chmod(0o666)],
    ids=["changed", "shared"],
)
def test_a_plan_that_fails_the_checks_is_made_again(run, tmp_path, damage):
    _, _, total = run(SUM)
    damage(*tmp_path.glob("cache/plans-*/*"))
    assert run(SUM) == ["1", "0", total]


def test_other_hardware_gets_plans_and_kernels_of_its_own(run):
    run(SUM)
    assert run(SUM, LAZYEXPR_NUM_THREADS="3")[:2] == ["1", "0"]
    host = "from lazyexpr.runtime import jit\nhost = jit.host()\n"
    assert run(host + "jit.version = lambda: 'another LLVM'" + SUM)[:2] == ["0", "1"]
    narrow = "from lazyexpr.runtime import compiler\nreal = compiler.instructions()\n"
    narrow += "compiler.instructions = lambda: real._replace(vector_bytes=8)"
    assert run(narrow + SUM)[:2] == ["1", "1"]


def test_lowered_constants_neither_use_the_plans_on_disk_nor_add_to_them(run):
    plans, kernels, _ = run(LOWERED + SUM)
    assert plans == "1" and int(kernels) > 1
    assert run(SUM)[0] == "1"
    assert run(LOWERED + SUM)[0] == "1"


def test_nothing_outlives_a_change_to_the_source(run, tmp_path):
    package = shutil.copytree(Path(lx.__file__).parent, tmp_path / "copy" / "lazyexpr")
    environment = {"PYTHONPATH": str(package.parent), "PYTHONSAFEPATH": "1"}
    run(SUM, **environment)
    assert run(SUM, **environment)[:2] == ["0", "0"]
    # This process runs the code from before its edit, so the next must not take over what it makes.
    edit = (
        f"with open({str(package / 'compiler' / 'operators' / 'table.py')!r}, 'a') as file: file.write('#')"
    )
    assert run(edit + SUM, **environment)[:2] == ["1", "1"]
    assert run(SUM, **environment)[:2] == ["1", "1"]
    assert run(SUM, **environment)[:2] == ["0", "0"]
