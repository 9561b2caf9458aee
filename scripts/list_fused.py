"""The table in docs/numpy.md of what fuses, from the registries that dispatch itself consults."""

import contextlib
import re
from pathlib import Path

import numpy as np

import lazyexpr as lx
from lazyexpr.api.protocols.numpy_ufuncs import OPERATOR_OF, SCIPY_OPERATORS
from lazyexpr.api.protocols.registry import LAZY

PAGE = Path(__file__).parent.parent / "docs/numpy.md"
NOTICE = "<!-- `make reference` writes this table. -->"


def names_in(module, functions):
    """Under each name that they have there."""
    members = vars(module).items()
    return [name for name, value in members if name[0] != "_" and any(value is each for each in functions)]


def having(method):
    """The ufuncs for which it stays with us."""
    for ufunc in OPERATOR_OF:
        before = lx.stats().fallbacks
        with contextlib.suppress(TypeError, ValueError):  # NumPy has no such thing either
            getattr(ufunc, method)(lx.asarray([1, 1]))
            if lx.stats().fallbacks == before:
                yield ufunc


def table():
    ufuncs = [*OPERATOR_OF, *(each for each in LAZY if isinstance(each, np.ufunc))]
    functions = [each for each in LAZY if not isinstance(each, np.ufunc)]
    kinds = {
        "ufuncs": names_in(np, ufuncs),
        "their `reduce`": names_in(np, list(having("reduce"))),
        "their `accumulate`": names_in(np, list(having("accumulate"))),
        "functions": [*names_in(np, functions), *names_in(np.lib.stride_tricks, functions)],
        "`linalg`": names_in(np.linalg, functions),
        "`scipy.special`": [name for name in SCIPY_OPERATORS if name != "sigmoid"],
    }
    rows = (
        f"| {kind} | {' '.join(f'`{name}`' for name in sorted(set(names)))} |"
        for kind, names in kinds.items()
    )
    return "\n".join([NOTICE, "", "| Kind | Names |", "|---|---|", *rows, ""])


def page():
    return re.sub(rf"{NOTICE}\n\n(\|.*\n)+", lambda _: table(), PAGE.read_text())
