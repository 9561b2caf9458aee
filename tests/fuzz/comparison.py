"""Runs statements on NumPy and on lazyexpr in step, and compares all that either could observe."""

import ast
import contextlib
import itertools
import os
import re
import tempfile
import warnings
from pathlib import Path

import numpy as np

import lazyexpr as lx
from tests import standin
from tests.fuzz import differences, everyday, exactness, oracle, rewriting, thresholds
from tests.fuzz.exactness import Unspecified
from tests.fuzz.inputs import guarded_results, laid_out, small_numbers
from tests.fuzz.oracle import Oracle
from tests.replanning import checked_plans
from tests.support import has_real_gpu, host

VARIABLE = re.compile(r"\bv\d+\b")
_ERRORS = (np.exceptions.AxisError, IndexError, OverflowError, TypeError, ValueError, BufferError)
_HEADING = 'from tests.fuzz.comparison import run\n\nrun("""\n'


class Side:
    """One side's names. A program's variables are v0, v1 and so on, and `xp` is the library."""

    def __init__(self, device):
        self.device = device
        self.memories = []
        self.seen = []
        self.approximations = []
        self.names = {
            "np": np,
            "device": device,
            "array": self._array,
            "look": self._look,
            "near": self._near,
            "point": self._point,
        }

    def _array(self, seed, shape, dtype, kind="small", **layout):
        array, memory = laid_out(small_numbers(seed, shape, dtype, kind), dtype, **layout)
        self.memories.append(memory)
        return array

    def _look(self, *values):
        self.seen += [(host(x), _layout(x)) for x in values]

    def _point(self, seed, shape):
        """Where a gradient is taken: fractions, which meet no kink."""
        values = small_numbers(seed, shape, float, "fractions")
        return self.names["xp"].asarray(values, device=self.names["device"])

    def _near(self, x):
        self.approximations.append(host(x))

    @property
    def variables(self):
        return {name: x for name, x in self.names.items() if VARIABLE.fullmatch(name)}

    def forget(self):
        self.seen, self.approximations = [], []

    def run(self, code):
        """The error that the code raised, if it is one that bad input may raise."""
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            try:
                exec(code, self.names)
            except _ERRORS as error:
                return error.with_traceback(None)  # which would keep tensors alive
        return None


def _settled(y):
    return exactness.settled(lx, y)


class LazySide(Side):
    def __init__(self, device, xp):
        super().__init__(device)
        self.names |= {"xp": xp, "tensor": self._tensor, "settled": _settled, "drawn": self._drawn}
        self.names["everyday"] = np

    def _tensor(self, *arguments, copy=False, **options):
        return lx.asarray(self._array(*arguments, **options), device=self.device, copy=copy or None)

    def _drawn(self, seed, method, *arguments, **options):
        return getattr(lx.random.Generator(seed), method)(*arguments, **options, device=self.device)


class OracleSide(Side):
    def __init__(self, device, history=()):
        super().__init__(device)
        self.names |= {
            "xp": Oracle(),
            "tensor": self._tensor,
            "settled": self._settled,
            "drawn": oracle.drawn,
            "everyday": everyday.Guarded(),
            **rewriting.HELPERS,
        }
        self.names |= {"device": "cpu", "lower": lambda *_: None}
        for statement in history:
            if not statement.startswith("near("):  # which is slow, and changes nothing
                Side.run(self, rewriting.without_shortcuts(statement))
        self.forget()

    def _tensor(self, *arguments, copy=False, **options):
        array = self._array(*arguments, **options)
        return array.copy("K") if copy or self.device != "cpu" else array

    def _settled(self, y):
        exactness.require_no_ties(y)
        return exactness.settled(self.names["xp"], y)

    def run(self, statement):
        try:
            error = super().run(rewriting.without_shortcuts(statement))
        except NameError:  # a function has outlived a variable that it uses
            raise Unspecified from None
        except MemoryError:  # a result can be far larger than its operands
            raise Unspecified from None
        exactness.require("negative integer powers" not in str(error))  # we may raise that later
        for x in self.variables.values():
            exactness.require_exact_products(x)
        return error

    def value(self, expression):
        """An expression's value, with no trace left of it. None if it has none."""
        count = len(self.memories)
        Side.run(self, f"_ = {expression}")
        del self.memories[count:]
        return self.names.pop("_", None)


def journal_of(process):
    """Where a process keeps the program that it is running, so that a crash leaves it behind."""
    return Path(tempfile.gettempdir(), f"lazyexpr-fuzz-{process}.py")


class Comparison(contextlib.ExitStack):
    """A program so far, and its state on both sides. A difference raises AssertionError."""

    def __init__(self, device, xp=lx):
        super().__init__()
        self.device = device
        self.statements = []
        self.theirs, self.ours = OracleSide(device), LazySide(device, xp)
        self.ours.names["lower"] = lambda *names: self.enter_context(thresholds.lowered(*names))
        self.enter_context(guarded_results())
        self.enter_context(checked_plans())
        self._journal = journal_of(os.getpid())
        self.callback(self._journal.unlink, missing_ok=True)

    def __str__(self):
        return _HEADING + "".join(f"{each}\n" for each in self.statements) + f'""", "{self.device}")\n'

    def rewind(self):
        """Undo what the oracle has run of statements that were not followed."""
        self.theirs = OracleSide(self.device, self.statements)

    def run(self, statement):
        self.follow(statement, self.theirs.run(statement))

    def follow(self, statement, expected_error):
        """Run on our side what the oracle has just run."""
        lines_before = _HEADING.count("\n") + sum(each.count("\n") + 1 for each in self.statements)
        self.statements.append(statement)
        self._journal.write_text(str(self))
        # With the journal as the code's file, the traceback of a fatal signal names it and the line.
        error = self.ours.run(compile("\n" * lines_before + statement, self._journal, "exec"))
        if "cannot differentiate" in str(error):  # a gradient must be right, or else say so
            self.theirs.forget()
        else:
            _same_error(expected_error, error)
        for name, expected in self.theirs.variables.items():
            if type(actual := self.ours.names[name]) is lx.Tensor:  # asking would end a shortcut
                _same_layout(_layout(expected), _layout(actual), name)
        for expected, actual in zip(self.theirs.seen, self.ours.seen, strict=True):
            _same_layout(expected[1], actual[1], "what was looked at")
            same_values(expected[0], actual[0])
        for expected, actual in zip(self.theirs.approximations, self.ours.approximations, strict=True):
            margin = differences.TOLERANCE * max(abs(expected).max(), 1)
            np.testing.assert_allclose(actual, expected, 0, margin, err_msg="gradient", strict=True)
        self.theirs.forget()
        self.ours.forget()

    def compare_memory(self):
        _same_sharing(self.theirs.variables, self.ours.variables)
        for expected, actual in zip(self.theirs.memories, self.ours.memories, strict=True):
            assert (actual[expected == 0xA5] == 0xA5).all(), "gaps: a byte between the elements was written"


def open_device(device):
    if device != "cpu" and not has_real_gpu():
        standin.install()


def run(program, device="cpu", xp=lx):
    """Repeat a program that the machine printed."""
    open_device(device)
    with Comparison(device, xp) as comparison:
        for statement in ast.parse(program).body:
            comparison.run(ast.unparse(statement))
        comparison.compare_memory()


def _layout(x):
    """Byte order is left out: our results are native, where some of NumPy's keep their operand's."""
    return x.shape, x.dtype.name, [s for s, n in zip(x.strides, x.shape, strict=True) if n > 1 and x.size]


def _same_error(expected, actual):
    kinds = [next((kind for kind in _ERRORS if isinstance(e, kind)), None) for e in (expected, actual)]
    assert kinds[0] is kinds[1], f"error: {actual!r}, but NumPy has {expected!r}"


def _same_layout(expected, actual, name):
    assert expected == actual, f"layout: {actual} for {name}, but NumPy has {expected}"


def same_values(expected, actual):
    with np.errstate(all="ignore"):
        differs = (expected != actual) & ((expected == expected) | (actual == actual))
    assert not differs.any(), (
        f"values: {actual[differs][:4]}, but NumPy has {expected[differs][:4]}, "
        f"at {differs.sum()} of {differs.size} places from {np.argwhere(differs)[0]}"
    )


def _same_sharing(theirs, ours):
    ours = {name: np.asarray(x) for name, x in ours.items() if x.device == "cpu" and x.ndim}
    for first, second in itertools.combinations(ours, 2):
        expected, actual = (np.shares_memory(side[first], side[second]) for side in (theirs, ours))
        assert expected == actual, f"sharing: {actual} for {first} and {second}, but NumPy has {expected}"
