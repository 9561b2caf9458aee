"""The machine's quick run, and proof that it reaches everything and notices faults."""

import inspect
import os
import random
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lazyexpr as lx
from lazyexpr.compiler.operators import OPERATORS
from tests.fuzz import grammar, writer
from tests.fuzz.comparison import Comparison, run
from tests.fuzz.exactness import Unspecified
from tests.fuzz.machine import Programs, Tally, search
from tests.support import Namespace

_ROOT = Path(__file__).parents[2]


class Unfollowed(Comparison):
    """Programs that only the oracle runs, which is quick."""

    def follow(self, statement, expected_error):
        self.statements += [] if expected_error else [statement]

    def compare_memory(self):
        pass


def test_random_programs_match_numpy(xp):
    programs = xp.size(24, 10)
    tally = search(lambda: Comparison(xp.device), programs, most_elements=xp.size(140_000, 1500))
    assert tally.counts["statements"] > 8 * programs


def test_random_programs_match_numpy_in_eager_mode():
    code = "from tests.fuzz.test_programs import *; search(lambda: Comparison('cpu'), 15, 2000)"
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"LAZYEXPR_EAGER": "1"}, cwd=_ROOT, check=True
    )


@pytest.mark.parametrize(
    ("fault", "flip"),
    [
        ("values", lambda x: lx.flip(x * 2)),
        ("layout", lambda x: lx.flip(x).copy("F")),
        ("sharing", lambda x: lx.flip(x.copy())),
        ("error", lambda x: lx.flip(x, 2)),
    ],
)
def test_each_kind_of_fault_is_noticed(fault, flip):
    faulty = Namespace("cpu")
    faulty.flip = flip
    with pytest.raises(AssertionError, match=f"^{fault}"):
        run("v0 = tensor(0, (3, 4), 'int32'); v1 = xp.flip(v0); look(v1)", xp=faulty)


def test_a_failure_is_reported_as_a_short_program_that_repeats_it():
    class FailsOnScans(Unfollowed):
        def follow(self, statement, expected_error):
            super().follow(statement, expected_error)
            assert "xp.cumsum" not in self.statements[-1]

    with pytest.raises(AssertionError) as failure:
        search(lambda: FailsOnScans("cpu"), 50, 100)
    (script,) = failure.value.__notes__
    assert re.search(r'run\("""\nv0 = tensor\(0, \(2,\), .*\n.*xp.cumsum\(v0.*\n""", "cpu"\)', script)
    exec(script, {})


_READS_TOO_FAR = """
from types import SimpleNamespace
import numpy as np
from tests.fuzz.comparison import run
faulty = SimpleNamespace(flip=lambda x: np.lib.stride_tricks.as_strided(x, (5,)).copy())
run("v0 = {}; xp.flip(v0)", xp=faulty)
"""


@pytest.mark.parametrize("memory", ["array(0, (4,), 'int8')", "np.asarray(tensor(0, (4,), 'int8') + 1)"])
def test_a_crash_leaves_its_program_behind(tmp_path, memory):
    child = subprocess.run(
        [sys.executable, "-X", "faulthandler", "-c", _READS_TOO_FAR.format(memory)],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        cwd=_ROOT,
        capture_output=True,
        text=True,
    )
    (journal,) = tmp_path.glob("*.py")
    assert -child.returncode in (signal.SIGSEGV, signal.SIGBUS)
    assert f"v0 = {memory}\nxp.flip(v0)" in journal.read_text() and f'"{journal}", line 5' in child.stderr


# Functions whose results are not arrays computed from arrays.
_NOT_ARRAY_FUNCTIONS = {"explain", "graph", "stats", "synchronize", "load", "save", "release_memory"}
_NOT_ARRAY_FUNCTIONS |= {"get_num_threads", "set_num_threads", "can_cast", "finfo", "iinfo", "isdtype"}
_NOT_ARRAY_FUNCTIONS |= {"result_type", "profile"}
# What a program says to reach an operator that has no function of its name.
_SPELLINGS = {
    "cast": r"xp\.astype\(",
    "philox": r"drawn\(\d+, 'uniform'",
    "philox_below": r"drawn\(\d+, 'integers'",
    "philox_normal32": r"drawn\(\d+, 'normal'.*float32",
    "philox_normal64": r"drawn\(\d+, 'normal'.*float64",
}


def test_the_machine_reaches_every_operator_function_and_dtype():
    functions = {name for name in lx.__all__ if inspect.isfunction(getattr(lx, name))} - _NOT_ARRAY_FUNCTIONS
    missing = {_SPELLINGS.get(name, rf"xp\.{name}\b") for name in functions | OPERATORS.keys()}
    missing |= {rf"tensor\(.*'{dtype}'" for dtype in writer.DTYPES}
    generator = random.Random(0)  # which spreads its choices more evenly than Hypothesis does
    for _ in range(1000):
        machine = Programs(Unfollowed("cpu"), 100, Tally())
        machine.begin(generator.randbytes(64))
        for name in generator.choices([*grammar.FAMILIES, *["operators"] * 8, "fuse", "differentiate"], k=16):
            getattr(machine, name)(generator.randbytes(256))
        machine.teardown()
        program = str(machine.comparison)
        if not (missing := {pattern for pattern in missing if not re.search(pattern, program)}):
            break
    assert not missing, "add templates for these to grammar.py"


def test_the_oracle_scans_a_lone_value_as_numpy_does():
    run("v0 = tensor(0, (2,), 'int64'); v1 = xp.cumsum(v0[0], 0); look(v1)")


def test_the_oracle_reads_old_values_when_a_function_s_arguments_overlap():
    run("def f(x, y): x[::2] = y[:4]\nv0 = xp.arange(7); f(v0, v0); look(v0)")


@pytest.mark.parametrize("write", ["v0[:1] = v1", "xp.max(v1, 0, out=v0[0, ...])"])
def test_the_oracle_refuses_a_write_whose_cast_numpy_leaves_open(write):
    # Where NumPy saturates, as on ARM, it differs from us in the narrow types; on x86, in the wide ones.
    dtype = "uint8" if np.array(1e10).astype("int32") > 0 else "int32"
    with pytest.raises(Unspecified):
        run(f"v0 = xp.zeros(2, '{dtype}'); v1 = xp.full(1, 1e10); {write}")


@pytest.mark.parametrize("expression", ["v0 * 2 + v1", "v1 + v0 * 2"])
def test_the_oracle_s_layouts_do_not_change_where_numpy_would_reuse_a_temporary(expression):
    operands = "v0 = tensor(0, (200, 200), 'float64', order=[1, 0]); v1 = tensor(1, (200, 200), 'float64')"
    run(f"{operands}; v2 = {expression}; look(v2)")


@pytest.mark.parametrize("greedy", ["xp.triu(xp.zeros(2001, bool), 0)", "xp.zeros(2**60, bool)"])
def test_the_oracle_refuses_a_result_that_is_too_large(greedy):
    with pytest.raises(Unspecified):
        run(f"v0 = {greedy}")
