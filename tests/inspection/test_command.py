"""`python -m lazyexpr`, with plain Python for its oracle."""

import json
import os
import re
import subprocess
import sys
import textwrap

import pytest

from scripts.write_reference import ROOT

TABLE = re.compile(r"^\S+ m?s in all: .*", re.MULTILINE | re.DOTALL)


@pytest.fixture
def python(tmp_path):
    """Writes files, and runs Python beside them. The folder `libraries` is on its path."""

    def run(*arguments, **files):
        for name, text in files.items():
            path = tmp_path / f"{name.replace('__', '/')}.py"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(text))
        settings = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(tmp_path / "libraries")])}
        command = [sys.executable, *arguments]
        return subprocess.run(
            command, cwd=tmp_path, env=settings, capture_output=True, text=True, input="typed"
        )

    return run


SURROUNDINGS = """
    "Its docstring."
    import atexit, pickle, sys, __main__
    class Own: pass
    atexit.register(print, "goodbye")
    print(sys.argv, sys.path[0], __name__, __file__, __doc__, __spec__, __package__)
    print(vars(__main__) is globals())
    print(input(), type(pickle.loads(pickle.dumps(Own()))), type(__builtins__))
    sys.exit(3)
"""


@pytest.mark.parametrize(
    "script",
    [
        SURROUNDINGS,
        "import sys; sys.exit('a message')",
        "import numpy\ndef f():\n    import helper\nf()",
        "import broken",
        "x = (",
        "raise KeyboardInterrupt",
    ],
    ids=["surroundings", "message", "traceback", "broken module", "syntax", "interrupt"],
)
def test_a_script_behaves_as_under_python(python, script):
    command = ["app/main.py", "--rows", "-h", "--", "two words"]
    theirs = python(*command, app__main=script, app__helper="1 / 0", app__broken="def")
    ours = python("-m", "lazyexpr", *command)
    assert (ours.returncode, ours.stdout) == (theirs.returncode, theirs.stdout) and ours.returncode
    assert TABLE.search(ours.stderr) and TABLE.sub("", ours.stderr) == theirs.stderr


def test_only_the_program_s_own_imports_are_swapped(python):
    main = """
        import os, numpy.linalg, numpy as np
        from numpy.random import default_rng
        import chosen, helper, library
        print(*(x.__name__ for x in (numpy, np, helper.np, chosen.np, library.np)))
        print(default_rng is np.random.default_rng)
    """
    line = "import numpy as np"
    files = {"app__helper": line, "app__chosen": f"import lazyexpr\n{line}", "libraries__library": line}
    ours = python("-m", "lazyexpr", "app/main.py", app__main=main, **files)
    assert ours.stdout.split() == [*["lazyexpr.numpy"] * 3, "numpy", "numpy", "True"], ours.stderr
    assert python("-m", "lazyexpr", "--no-swap", "app/main.py").stdout.split()[:5] == ["numpy"] * 5


def test_compare_runs_both_ways_and_profiles_threads(python, tmp_path):
    main = """\
        import threading, numpy as np
        def work():
            print(np.__name__, (np.ones(100_000) * 2 + 1).sum())
        threading.Thread(target=work).start()
    """
    done = python("-m", "lazyexpr", "--compare", "--trace", "trace.json", "main.py", main=main)
    assert (done.returncode, done.stdout) == (0, "numpy 300000.0\nlazyexpr.numpy 300000.0\n")
    assert re.search(r"== NumPy \S+ m?s, lazyexpr \S+ m?s: \d", done.stderr.splitlines()[-1])
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert "\nmain.py:3 " in done.stderr and "kernel main.py:3" in {event["name"] for event in events}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "name a script"), (["no.py"], "can't open file"), (["--trace", "no/t", "main.py"], "cannot write")],
)
def test_a_bad_command_runs_nothing(python, arguments, message):
    done = python("-m", "lazyexpr", *arguments, main="print('ran')")
    assert (done.returncode, done.stdout) == (2, "") and message in done.stderr


@pytest.mark.parametrize("options", [[], ["--compare"]])
def test_two_dashes_end_the_options(python, options):
    done = python("-m", "lazyexpr", *options, "--", "-x.py", "--", **{"-x": "import sys; print(sys.argv)"})
    assert done.stdout.splitlines() == ["['-x.py', '--']"] * (1 + len(options)), done.stderr


@pytest.mark.parametrize("start", [b"# coding: latin-1\ns = '\xe9'", "\ufeffs = 'é'".encode()])
def test_a_script_may_have_any_encoding(python, tmp_path, start):
    (tmp_path / "main.py").write_bytes(start + b"\r\nimport numpy; print(ascii(s), numpy.__name__)\r\n")
    assert python("-m", "lazyexpr", "main.py").stdout == "'\\xe9' lazyexpr.numpy\n"


@pytest.mark.parametrize("script", ["sys.stdout = None", "sys.stdout.close()"])
def test_the_table_comes_whatever_became_of_stdout(python, script):
    done = python("-m", "lazyexpr", "main.py", main=f"import sys; {script}")
    assert not done.returncode and TABLE.fullmatch(done.stderr)
