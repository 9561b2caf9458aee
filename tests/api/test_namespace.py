"""The public names and signatures, which can never be withdrawn, and who can see them."""

import inspect
import os
import pickle
import pickletools
import re
import subprocess
import sys

import pytest

import lazyexpr as lx
from lazyexpr.api.functions.elementwise import FUNCTIONS
from scripts.write_reference import FILES, ROOT, members, results, signature

MODULES = {"lx": lx, **{f"lx.{name}": getattr(lx, name) for name in ("nn", "random", "io", "linalg", "fft")}}
PUBLIC_FUNCTIONS = {
    f"{prefix}.{name}": value
    for prefix, module in MODULES.items()
    for name, value in members(module).items()
    if inspect.isfunction(value)
}


def surface():
    owners = MODULES | {"Tensor": lx.Tensor, "generator": lx.random.Generator(0), **results()}
    owners |= {"finfo": lx.finfo(lx.float32), "info": lx.__array_namespace_info__()}
    for prefix, owner in owners.items():
        for name, value in members(owner).items():
            is_called = inspect.isfunction(value) or inspect.ismethod(value) or value is lx.random.Generator
            yield f"{prefix}.{name}{signature(value, owner is lx.Tensor) if is_called else ''}"


def test_the_surface_is_what_was_promised():
    """Lines may be added to the file, and gain options at their end. Only a new operator needs none."""
    promised, found = set((ROOT / "tests/public_surface.txt").read_text().splitlines()), set(surface())
    assert promised - found == set()
    assert {line for line in found - promised if line.partition("(")[0][3:] not in FUNCTIONS} == set()


def test_dir_lists_the_public_names_once_and_no_others():
    assert [name for name in dir(lx) if not name.startswith("__")] == sorted(set(lx.__all__))


@pytest.mark.parametrize("path", FILES)
def test_generated_files_are_up_to_date(path):
    assert (ROOT / path).read_text() == FILES[path](), "run python -m scripts.write_reference"


def test_the_reference_mentions_every_name():
    mentioned = set(re.findall(r"`(?:\w+\.)?(\w+)[`(]", (ROOT / "docs/reference.md").read_text()))
    owners = *MODULES.values(), lx.Tensor, lx.random.Generator
    assert {name for owner in owners for name in members(owner)} - mentioned == set()


def test_pickles_of_functions_name_no_internal_module():
    for function in PUBLIC_FUNCTIONS.values():
        data = pickle.dumps(function, 3)
        (reference,) = (text for code, text, _ in pickletools.genops(data) if code.name == "GLOBAL")
        assert reference.split()[0].replace("lazyexpr", "lx") in MODULES
        assert pickle.loads(data) is function


PROGRAM = """
import lazyexpr as lx
import lazyexpr.numpy as np
from lazyexpr import arcsin, explain, nn

x = lx.asarray([[1.0, 2.0]], lx.float32)
y = lx.exp(x - x.max(axis=-1, keepdims=True)) @ x.T
x[...] = 2 * arcsin(x)
x[0] += lx.random.Generator(0).normal(size=2) < 1
assert_type(y, lx.Tensor)
assert_type(nn.softmax(-x).astype("f4").cumsum(0, exclusive=True)[0].real, lx.Tensor)
assert_type(lx.where(x > 0, x, 0), lx.Tensor)
assert_type(lx.linalg.inv(y) ** 2 == lx.fft.fft(y), lx.Tensor)
assert_type(explain(y).kernels[0].assembly, str)
assert_type(lx.stats().launches + len(x) + np.zeros(2).ndim, int)
lx.expp(x)  # wrong
lx.exp(x, x, x)  # wrong
x.sum(axes=1)  # wrong
x.shpe  # wrong
"""


def test_a_type_checker_sees_every_function_and_catches_mistakes(tmp_path):
    program = "\n".join(["from typing import assert_type", PROGRAM, *PUBLIC_FUNCTIONS])
    (tmp_path / "user.py").write_text(program)
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "user.py"],
        cwd=tmp_path,
        env=os.environ | {"MYPYPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    reported = {int(line) for line in re.findall(r"^user.py:(\d+): error", done.stdout, re.MULTILINE)}
    wrong = {number for number, line in enumerate(program.splitlines(), 1) if "# wrong" in line}
    assert reported == wrong, done.stdout + done.stderr
