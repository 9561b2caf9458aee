"""Writes programs with the oracle's help, runs them before a judge, and shortens the first that fails."""

import collections
import random

from tests.fuzz.exactness import Unspecified, require
from tests.fuzz.outside.blanks import Blanks, Setting
from tests.fuzz.outside.sides import OracleSide

_TEMPLATES_IN_A_PROGRAM = 16
_SHARE_OF_ERRORS_KEPT = 0.2
_MOST_ELEMENTS = 1 << 22
_SOMETIMES_LOWERED = ["shapes", "pinning", "growth", "retention", "readers", "writes"]


def written(judge, seed, has_real_sizes):
    """A program that the oracle accepts."""
    generator = random.Random(seed)
    setting = Setting(generator, judge.REAL_SIZES if has_real_sizes else judge.LOW_SIZES)
    lowered = ["copies", "laziness", *(name for name in _SOMETIMES_LOWERED if generator.random() < 0.15)]
    statements = [] if has_real_sizes else [f"lower({', '.join(map(repr, lowered))})"]
    oracle = OracleSide()
    groups, weights = zip(*judge.TEMPLATES, strict=True)
    for group in [groups[0], *generator.choices(groups, weights, k=_TEMPLATES_IN_A_PROGRAM)]:
        template, new = generator.choice(group.strip().splitlines()), []
        try:
            new = Blanks(setting, oracle.variables).fill(template).split(" ;; ")
            *earlier, error = map(oracle.run, new)
            is_wanted = error is None or isinstance(error, FloatingPointError)
            require(not any(earlier) and (is_wanted or generator.random() < _SHARE_OF_ERRORS_KEPT))
            require(all(x.size <= _MOST_ELEMENTS for x in oracle.variables.values()))
        except Unspecified:
            oracle = _after(statements) if new else oracle
        else:
            statements += new
    return statements


def _after(statements):
    oracle = OracleSide()
    for statement in statements:
        oracle.replay(statement)
    return oracle


def _failure(judge, statements):
    try:
        judge.run(statements)
    except Unspecified:  # leaving a statement out has led the oracle astray
        return None
    except AssertionError as failure:
        return str(failure)
    except Exception as error:  # from the library, while the judge was looking at a result
        return f"{type(error).__name__}: {error}"
    return None


def _shortened(judge, statements, failure):
    """Leaves statements out, for as long as a failure of the same kind remains."""
    kind, length = failure.partition(":")[0], None
    while length != len(statements):
        length = len(statements)
        for place in reversed(range(length)):
            shorter = statements[:place] + statements[place + 1 :]
            if (other := _failure(judge, shorter)) and other.startswith(kind):
                statements, failure = shorter, other
    return statements, failure


def search(judge, programs, seed=0, has_real_sizes=False, shrinks=True, counts=None):
    """A difference is raised, with its program as a note."""
    counts = collections.Counter() if counts is None else counts
    for number in range(programs):
        statements = written(judge, f"{seed}.{number}", has_real_sizes)
        if failure := _failure(judge, statements):
            if shrinks:
                statements, failure = _shortened(judge, statements, failure)
            error = AssertionError(failure)
            error.add_note(f"\n{judge.script(statements)}")
            raise error
        counts.update(programs=1, statements=len(statements))
    return counts
