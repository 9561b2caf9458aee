"""Tests that need a process of their own, and the sizes that only `make soak` runs."""

import functools
import os
from pathlib import Path

from tests.checks import run_python


def isolated(**environment):
    """Run the test's body in a fresh interpreter, which must exit cleanly. Its arguments go by `repr`."""

    def decorate(test):
        @functools.wraps(test)
        def run(**arguments):
            call = f"from {test.__module__} import {test.__name__} as test; test.__wrapped__(**{arguments!r})"
            print(
                run_python(call, soaked(3600, 120), PYTHONPATH=str(Path(__file__).parents[1]), **environment)
            )

        return run

    return decorate


def soaked(full, usual):
    return full if os.environ.get("LAZYEXPR_TEST_SOAK") else usual
