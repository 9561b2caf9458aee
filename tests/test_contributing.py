"""The contributor guide's new operator works, in a copy of the package that differs by that one entry."""

import re
import shutil
from pathlib import Path

import pytest

import lazyexpr
from tests.checks import run_python

ROOT = Path(__file__).parent.parent
GUIDE = (ROOT / "docs/contributing.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", GUIDE, re.MULTILINE | re.DOTALL)


@pytest.fixture
def run_patched(tmp_path, monkeypatch):
    assert "heaviside" not in lazyexpr.__all__
    shutil.copytree(ROOT / "lazyexpr", tmp_path / "lazyexpr")
    table, (patch,) = tmp_path / "lazyexpr/compiler/operators/table.py", blocks("diff")
    before, after = re.sub(r"(?m)^(\+.*\n| )", "", patch), re.sub(r"(?m)^.", "", patch)
    table.write_text(table.read_text().replace(before, after))
    monkeypatch.chdir(tmp_path)  # which puts the copy first on a new interpreter's path

    def run(session, setup="", **environment):
        source = f"""
            import doctest
            {setup}
            session = {session!r}
            doctest.run_docstring_examples(session, {{}}, optionflags=doctest.ELLIPSIS)
            print(lx.stats().launches)
        """
        *failures, launches = run_python(source, PYTHONPATH=str(ROOT), **environment).splitlines()
        assert not failures, "\n".join(failures)
        return int(launches)

    return run


def test_the_new_operator_in_eager_mode(run_patched):
    assert run_patched(blocks("pycon")[0], LAZYEXPR_EAGER="1") == 0


def test_the_new_operator_compiled_for_both_devices(run_patched, gpu):
    setup = "from tests import standin; standin.install()" if gpu.is_simulated else ""
    assert run_patched("".join(blocks("pycon")), setup) > 2
