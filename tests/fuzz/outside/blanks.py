"""Fills in templates, looking at the oracle's variables to make the pieces fit.

A blank names a method of `Blanks`, and keeps its text throughout a template. With a digit after the name it
is another of the same kind. `{v}` or `{a}` is the subject, which the other blanks are made to suit.
"""

import math
import string

import numpy as np

from tests.fuzz.exactness import require
from tests.fuzz.outside import values

_DTYPES = ["float64"] * 6 + ["float32", "int64", "int32", "complex128"]
_SLICES = [":", ":", "1:", ":-1", "1:-1", "::-1", "::2", "1::3", "::9", ":3", "2:4", "-2:"]
_ELIDED_BYTES = 1 << 18  # from here on NumPy reuses a temporary, whose order of axes the result then has


class Setting:
    """What a program keeps to, so that its arrays fit each other."""

    def __init__(self, random, thresholds):
        self.random = random
        threshold = random.choice(thresholds)
        size = random.choice([threshold - 1, threshold, threshold + 1, 2 * threshold, 4 * threshold])
        rows = random.choice([2, 4, 8, math.isqrt(size), size // 4])
        self.shape = random.choice([(size,), (rows, size // rows), (rows, size // rows), (2, 2, size // 4)])
        self.dtypes = [random.choice(_DTYPES)] * 3 + [random.choice(_DTYPES)]
        self.names_given = 0


class Blanks(dict):
    def __init__(self, setting, variables):
        self._setting, self._variables, self._random = setting, variables, setting.random
        self._subject = None

    def fill(self, template):
        fields = [field for _, field, _, _ in string.Formatter().parse(template)]
        implied = "v" if "mask" in fields else None  # a mask is made of the subject
        if subject := next((field for field in fields if field in ("v", "a", "summable")), implied):
            self._subject = self._variables[self[subject]]
        return template.format_map(self)

    def __missing__(self, blank):
        text = self[blank] = str(getattr(self, blank.rstrip(string.digits))())
        return text

    def _variable(self, letters, suits=lambda x: True):
        """Recent ones are the likeliest, as chains of pending work are what is wanted."""
        arrays = {name: x for name, x in self._variables.items() if isinstance(x, np.ndarray) and x.ndim}
        names = [name for name, x in arrays.items() if name[0] in letters and x.size and suits(x)]
        require(len(names))
        return self._random.choices(names, range(2, len(names) + 2))[0]

    def _name(self, letter):
        self._setting.names_given += 1
        return f"{letter}{self._setting.names_given}"

    def _fits(self, x):
        """Whether it broadcasts to the subject, and NumPy takes none of its shortcuts for the two."""
        subject = self._subject
        pairs = zip(x.shape[::-1], subject.shape[::-1], strict=False)
        if x.ndim > subject.ndim or any(extent not in (1, wanted) for extent, wanted in pairs):
            return False
        if subject.ndim == 1:  # it may read what it has just written
            return x.strides == subject.strides or not np.may_share_memory(x, subject)
        is_small = max(subject.itemsize, x.itemsize, 8) * subject.size < _ELIDED_BYTES
        return is_small or x.ndim == 1 or _order(x) == _order(subject)

    def new(self):
        return self._name("v")

    def new_a(self):
        return self._name("a")

    def v(self):
        return self._variable("v")

    def a(self):
        return self._variable("a")

    def summable(self):
        return self._variable("v", values.sums_exactly)

    def any(self):
        require(len(self._variables) > 1)
        return self._random.choice(list(self._variables))

    def w(self):
        return self._variable("v", self._fits)

    def b(self):
        return self._variable("a", self._fits)

    def peer(self):
        return self._variable("av", lambda x: x.shape == self._subject.shape and self._fits(x))

    def operand(self):
        return self._variable("av", self._fits) if self._random.random() < 0.7 else self.number()

    def number(self):
        return self._random.choice(["1", "2", "3", "-1", "-2", "0"])

    def operator(self):
        return self._random.choice("++--*")

    def dtype(self):
        return repr(self._random.choice(self._setting.dtypes))

    def shape(self):
        return self._setting.shape

    def data(self):
        return f"numbers({self._random.randrange(100)}, {self.shape()}, {self.dtype()})"

    def refill(self):
        return f"numbers({self._random.randrange(100)}, {self._subject.shape}, 'int8')"

    def axis(self):
        return self._random.randrange(-1, self._subject.ndim)

    def row(self):
        return self._random.randrange(-1, len(self._subject))

    def element(self):
        """Often at an end, where a checksum has its remainder."""
        return ", ".join(str(self._random.choice([0, -1, *self._some(n, 2)])) for n in self._subject.shape)

    def key(self):
        items = [self._random.choice(_SLICES) for _ in self._subject.shape]
        if len(items) > 1 and self._random.random() < 0.4:
            axis = self._random.randrange(len(items))
            items[axis] = str(self._random.randrange(self._subject.shape[axis]))
        return ", ".join(items)

    def rows(self):
        """Distinct, as NumPy does not say which of two writes to one place wins."""
        count = len(self._subject)
        return self._random.choice([self._some(count, 3), f"xp.arange({count})[::-1]", f"np.arange({count})"])

    def mask(self):
        subject = self.get("v") or self.get("summable") or self["a"]
        first_column = f"{subject}[:{', 0' * (self._subject.ndim - 1)}]"
        if self._random.random() < 0.4 and (masks := self._masks()):
            return self._random.choice(masks)
        operand = self._random.choice([subject, subject, self.peer(), first_column])
        return f"{operand}.real {self._random.choice(['> 0', '!= 1', '> 4', '< 3'])}"

    def _masks(self):
        arrays = {name: x for name, x in self._variables.items() if isinstance(x, np.ndarray) and x.ndim}
        shape = self._subject.shape
        return [name for name, x in arrays.items() if x.dtype == bool and x.shape == shape[: x.ndim]]

    def _some(self, count, most):
        return self._random.sample(range(count), min(count, most))


def _order(x):
    return [axis for axis in np.argsort(np.abs(x.strides)) if x.shape[axis] > 1]
