"""One side of a comparison, and what every judge of two sides has in common."""

import contextlib
import os
import re
import warnings

import numpy as np

from lazyexpr.numpy import _sizes
from tests.fuzz import thresholds
from tests.fuzz.comparison import journal_of, same_values
from tests.fuzz.exactness import require
from tests.fuzz.outside import values

VARIABLE = re.compile(r"\b[av]\d+\b")
_HEADING = 'from {0.__module__} import {0.__name__}\n\n{0.__name__}.repeat("""\n'


class Side:
    """`np` is always NumPy itself, and `xp` is the library."""

    def __init__(self, xp, **helpers):
        self.seen = []
        self.names = {"np": np, "xp": xp, "numbers": values.numbers, "look": self._look}
        self.names |= {"lower": lambda *names: None, "evaluate": lambda *arrays: None, **helpers}

    def _look(self, *results):
        self.seen += [(type(x), np.array(x)) for x in results]

    @property
    def variables(self):
        return {name: x for name, x in self.names.items() if VARIABLE.fullmatch(name)}

    def run(self, code):
        """The error that the code raised, if any."""
        self.seen = []
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            try:
                exec(code, self.names)
            except Exception as error:
                return error.with_traceback(None)  # which would keep exports alive
        return None


class OracleSide(Side):
    def __init__(self):
        super().__init__(np)

    def run(self, statement):
        error = super().run(statement)
        require(not isinstance(error, NameError | MemoryError))
        mentioned = [self.names[name] for name in set(VARIABLE.findall(statement)) & self.names.keys()]
        require(all(map(values.is_tame, mentioned)))
        return error

    def replay(self, statement):
        super().run(statement)


class Judge(contextlib.ExitStack):
    """Runs a program on both sides. A difference raises AssertionError, whose first word is its kind."""

    # Groups of templates, one on each line, and each group's weight. The first makes arrays from nothing.
    TEMPLATES: tuple[tuple[str, int], ...]
    REAL_SIZES: tuple[int, ...]  # in elements: the thresholds, as they are and as they are brought down
    LOW_SIZES: tuple[int, ...]

    def __init__(self, xp, **helpers):
        super().__init__()
        self.theirs = OracleSide()
        self.ours = Side(xp, lower=lambda *names: self.enter_context(thresholds.lowered(*names)), **helpers)
        self._journal = journal_of(os.getpid())
        self.callback(self._journal.unlink, missing_ok=True)
        _sizes.forget_shapes()

    @classmethod
    def script(cls, statements):
        return _HEADING.format(cls) + "".join(f"{each}\n" for each in statements) + '""")\n'

    @classmethod
    def repeat(cls, program):
        """Run a program that a search printed."""
        cls.run(program.strip().splitlines())

    @classmethod
    def run(cls, statements):
        """Equal statements share their code, so that to the engine they are the turns of a loop."""
        with cls() as judge:
            judge._journal.write_text(cls.script(statements))
            code = {}
            for line, statement in enumerate(statements, _HEADING.count("\n")):
                if statement not in code:
                    code[statement] = compile("\n" * line + statement, judge._journal, "exec")
                judge.step(statement, code[statement])
            for name in reversed(judge.theirs.variables):
                judge.step(f"look({name})", f"look({name})")
            judge.compare_sharing()

    def step(self, statement, code):
        raise NotImplementedError

    def comparable_variables(self):
        return [name for name, x in self.theirs.variables.items() if isinstance(x, np.ndarray)]

    def compare(self, statement, expected_error, error):
        # Some of NumPy's classes are private, so the nearest built-in one is what a program can catch.
        is_same = isinstance(
            error, next(x for x in type(expected_error).__mro__ if x.__module__ == "builtins")
        )
        assert is_same, f"error: {error!r} from `{statement}`, but NumPy has {expected_error!r}"
        for (_, expected), (_, actual) in zip(self.theirs.seen, self.ours.seen, strict=True):
            forms = [(x.shape, x.dtype) for x in (actual, expected)]
            assert forms[0] == forms[1], f"layout: {forms[0]} in `{statement}`, but NumPy has {forms[1]}"
            same_values(expected, actual)

    def compare_sharing(self):
        names = self.comparable_variables()
        theirs, ours = ([np.asarray(side.names[name]) for name in names] for side in (self.theirs, self.ours))
        for second, name in enumerate(names):
            for first in range(second):
                expected, actual = (np.shares_memory(side[first], side[second]) for side in (theirs, ours))
                assert expected == actual, f"sharing: {actual} for {names[first]} and {name}, unlike NumPy"
