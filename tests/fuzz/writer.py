"""Fills in the grammar's templates, looking at the oracle's variables to make the pieces fit.

Every choice is arranged so that zero means the simplest thing, which is what Hypothesis shrinks towards.
"""

import math
import re

import numpy as np

import lazyexpr as lx
from lazyexpr.compiler.operators import OPERATORS
from lazyexpr.dtypes import SUPPORTED, is_bfloat16, kind_of
from tests.fuzz import thresholds
from tests.fuzz.exactness import require
from tests.fuzz.grammar import PHRASES

DTYPES = ["int64", "float64", "float32", "int32"] * 2 + [dtype.name for dtype in SUPPORTED] + ["bfloat16"]
# On both sides of each width of vector, warp and tile.
_EXTENTS = [
    2,
    3,
    1,
    2,
    3,
    4,
    5,
    7,
    8,
    9,
    15,
    16,
    17,
    31,
    32,
    33,
    40,
    63,
    64,
    65,
    100,
    129,
    257,
    300,
    600,
    1030,
]
_ORDINARY_SIZE = 40_000
_NUMBERS = ["2", "-1", "3", "2.0", "True", "300", "np.float32(2)", "np.int8(3)"]
_SLICES = [":", ":", ":", "::-1", "1:", ":-1", "1:-1", "::2", "1::3", "-2::-2", ":1"]

_PUBLIC_OPERATORS = [operator for operator in OPERATORS.values() if operator.public]
_CORRECTLY_ROUNDED = {"add", "subtract", "multiply", "divide", "floor_divide", "remainder", "fma", "square"}
_CORRECTLY_ROUNDED |= {"reciprocal", "sqrt"}
_SEES_THE_SIGN_OF_ZERO = {"divide", "floor_divide", "reciprocal", "signbit", "copysign", "atan2", "pow"}
_SEES_THE_SIGN_OF_ZERO |= {"float_power"}


class Dice:
    """Choices, each read from one byte. When the bytes run out, every choice is the first."""

    def __init__(self):
        self._bytes = iter(())

    def load(self, choices):
        self._bytes = iter(choices)

    def below(self, count):
        return next(self._bytes, 0) % max(count, 1)

    def pick(self, choices):
        return choices[self.below(len(choices))]

    def chance(self, probability):
        return self.below(256) >= 256 * (1 - probability)

    def permutation(self, count):
        rest = list(range(count))
        return [rest.pop(self.below(len(rest))) for _ in range(count)]


class Setting:
    """What a program keeps to: few extents and dtypes, so that its operands fit each other in many ways."""

    def __init__(self, dice, device, most_elements):
        self.dice = dice
        self.is_on_host = device == "cpu"
        self.dtypes = [dice.pick(DTYPES), dice.pick(DTYPES)]
        self.is_large = dice.chance(0.08) and most_elements >= thresholds.REAL[0]
        self.shape = self._at_a_threshold(most_elements) if self.is_large else self._ordinary(most_elements)
        self.most_elements = 2 * max(math.prod(self.shape), min(most_elements, _ORDINARY_SIZE))

    def _ordinary(self, most_elements):
        shape, room = [], min(most_elements, _ORDINARY_SIZE)
        for _ in range(self.dice.pick([1, 2, 2, 2, 3, 3, 4])):
            extents = shape if shape and self.dice.chance(0.3) else _EXTENTS
            shape.append(self.dice.pick([n for n in extents if n <= room] or [1]))
            room //= shape[-1]
        if self.dice.chance(0.02):
            shape[self.dice.below(len(shape))] = 0
        return tuple(shape)

    def _at_a_threshold(self, most_elements):
        """Either the whole array or one axis of it is just short of a threshold, at it or just past it."""
        size = self.dice.pick([size for size in thresholds.REAL if size <= most_elements])
        others = [self.dice.pick([2, 3, 17, 130, 515, 1025]) for _ in range(self.dice.pick([0, 1, 1, 1, 2]))]
        others = others if math.prod(others) * 64 < size else others[:1]
        if size * math.prod(others) > most_elements or self.dice.chance(0.5):
            size //= math.prod(others)
        others.insert(self.dice.below(len(others) + 1), size + self.dice.pick([0, 1, -1, 37]))
        return tuple(others)

    def array(self, shape, function="tensor"):
        dice, dtype = self.dice, np.dtype(self.dice.pick(self.dtypes))
        is_swapped = dice.chance(0.06) and not is_bfloat16(dtype)
        options = {
            "kind": (0.35, lambda: dice.pick(["signs", "wild", "wild", "fractions"])),
            "order": (0.35, lambda: dice.permutation(len(shape))),
            "steps": (0.25, lambda: [dice.pick([1, 1, 1, -1, -1, 2, -3, 0]) for _ in shape]),
            "padding": (0.15, lambda: dice.pick([1, 3])),
            "skew": (0.08, lambda: dice.pick([1, 2, 4])),
            "at_end": (0.4, lambda: False),
            "copy": (0.3 * (function == "tensor"), lambda: True),
        }
        chosen = "".join(f", {name}={value()!r}" for name, (p, value) in options.items() if dice.chance(p))
        spelling = dtype.newbyteorder().str if is_swapped else dtype.name
        return f"{function}({dice.below(100)}, {tuple(shape)}, {spelling!r}{chosen})"


def fits(shape, target):
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(have in (1, wanted) for have, wanted in pairs)


class Blanks:
    """The blanks of one statement. Each public method gives the text for the `$name` that it has."""

    def __init__(self, setting, side, new, suits, numbers=(), may_make_arrays=True, hidden=()):
        self._setting, self._dice, self._side = setting, setting.dice, side
        self._variables = [(name, x) for name, x in side.variables.items() if name not in hidden]
        self._suits, self._numbers, self._may_make_arrays = suits, numbers, may_make_arrays
        self._name, self._x = self._variable(suits)
        self._filled = {"x": self._name, "new": new}

    def fill(self, template):
        template = re.sub(r"\{(.*?)\}", lambda choice: self._dice.pick(choice[1].split("|")), template)
        return re.sub(r"\$([a-z_]+)\d?", lambda blank: self._blank(blank[0][1:], blank[1]), template)

    def _blank(self, name, kind):
        if name not in self._filled:
            self._filled[name] = self.fill(PHRASES[kind]) if kind in PHRASES else str(getattr(self, kind)())
        return self._filled[name]

    def _value(self, template):
        value = self._side.value(self.fill(template))
        require(value is not None)
        return value

    # Operands

    def _variable(self, suits=lambda x: True):
        """Mostly the latest, so that expressions grow deep."""
        items = [(name, x) for name, x in reversed(self._variables) if suits(x)]
        require(len(items))
        return self._dice.pick(items) if self._dice.chance(0.5) else items[0]

    def _tensor(self, shape):
        """Something that broadcasts to `shape`: if it can be, an old variable seen another way."""
        for _ in range(3):
            name, x = self._dice.pick(self._variables)
            if fits(x.shape, shape) and not self._dice.chance(0.5):
                return name
            if x.ndim and (text := self._refitted(name, x, shape)):
                return text
        shape = tuple(1 if self._dice.chance(0.2) else n for n in shape)[self._dice.chance(0.25) :]
        return self._fresh(shape)

    def _fresh(self, shape):
        if self._may_make_arrays:
            return self._setting.array(shape)
        return f"(xp.arange({math.prod(shape)}, device=device).reshape({shape}) % 5)"

    def _operand(self, shape):
        if self._dice.chance(0.4 if self._numbers else 0.15):
            return self._dice.pick(self._numbers or _NUMBERS)
        if self._setting.is_on_host and self._may_make_arrays and self._dice.chance(0.04):
            return self._setting.array(shape, "array")
        return self._tensor(shape)

    def _refitted(self, name, x, shape):
        dice, extents = self._dice, x.shape
        if x.size == math.prod(shape) and x.shape != shape and dice.chance(0.4):
            return f"{name}.reshape({shape})"
        if x.ndim > 1 and dice.chance(0.3):
            order = dice.permutation(x.ndim)
            name, extents = f"{name}.transpose({order})", [extents[axis] for axis in order]
        more, fewer = max(len(shape), x.ndim), min(len(shape), x.ndim)
        places = dice.permutation(more)[:fewer] if more > fewer else range(more)
        if x.ndim > len(shape):
            require(x.size)
            wanted = iter(shape)
            key = [self._span(n, next(wanted)) if a in places else "-1" for a, n in enumerate(extents)]
        else:
            have = iter(extents)
            key = [self._span(next(have), n) if a in places else "None" for a, n in enumerate(shape)]
        return None if None in key else name if set(key) == {":"} else f"{name}[{', '.join(key)}]"

    def _span(self, have, wanted):
        dice = self._dice
        if have == 1 or (have == wanted and not dice.chance(0.2)):
            return ":"
        if have < wanted or not wanted:
            return None
        step = dice.pick([1, 1, 1, max((have - 1) // max(wanted - 1, 1), 1)])
        span = (wanted - 1) * step + 1
        start = dice.pick([0, have - span, (have - span) // 2, min(1, have - span)])
        if have == wanted or dice.chance(0.15):
            return f"{start + span - 1}:{start - 1 if start else ''}:{-step}"
        return f"{start}:{start + span}:{step}"

    def x(self):
        return self._variable(self._suits)[0]

    def y(self):
        return self._operand(self._x.shape)

    def t(self):
        return self._tensor(self._x.shape)

    def like(self):
        text = self.t()
        return (
            text if self._value(text).shape == self._x.shape else f"xp.broadcast_to({text}, {self._x.shape})"
        )

    def sibling(self):
        """A variable that `$x` broadcasts to, such as the one that it is a reduction of."""
        return self._variable(lambda other: fits(self._x.shape, other.shape))[0]

    def factor(self):
        inner = self._x.shape[-1]
        shape = self._dice.pick([(inner,), (inner, 3), (inner, inner)])
        return f"xp.broadcast_to({self._tensor(shape)}, {shape})"

    def input(self):
        return self._fresh(self._setting.shape)

    def operation(self):
        """Any public operator of the table, under any of its names."""
        operator = self._dice.pick(_PUBLIC_OPERATORS)
        operands = [self.y() for _ in range(operator.arity - 1)]
        operands.insert(self._dice.below(operator.arity), self._name)
        is_complex = any(np.iscomplexobj(self._value(operand)) for operand in operands)
        if is_complex or operator.name in _SEES_THE_SIGN_OF_ZERO:  # which sums and maxima leave open
            operands = [f"{operand} + False" for operand in operands]
        names = [name for name in (operator.name, *operator.aliases) if name in lx.__all__]
        call = f"xp.{self._dice.pick(names)}({', '.join(operands)})"
        is_exact = not is_complex and (not operator.rounds or operator.name in _CORRECTLY_ROUNDED)
        return call if is_exact else f"settled({call})"

    # Destinations, and what is written to them

    def target(self):
        return self.fill("$x[{...|$key}]")

    def window(self):
        """The target as a view, even where it is one element."""
        target = self.fill("$target")
        return target if "..." in target else f"{target[:-1]}, ...]"

    def part(self):
        return self._operand(self._value("$target").shape)

    def _assignable(self, text):
        """Where NumPy's own cast would leave the result open, ours is asked for by name."""
        source, dtype = np.asarray(self._value(text)).dtype, self._x.dtype
        is_open = is_bfloat16(dtype) or (kind_of(source) in "fc" and dtype.kind in "iu")
        if source == dtype or not is_open:
            return text
        return f"xp.astype(xp.asarray({text}, device=device), {dtype.name!r})"

    def value(self):
        return self._assignable(self.part())

    def named(self):
        shape = self._value("$target").shape
        return self._assignable(self._variable(lambda x: fits(x.shape, shape))[0])

    def mixture(self):
        return self._assignable(self.fill("{$target|$part2} $sign $part"))

    # Shapes, axes and indices

    def shape(self):
        return self._x.shape

    def size(self):
        return self._x.size

    def extent(self):
        return self._dice.pick(self._setting.shape)

    def few(self):
        return self._dice.pick([2, 3, 17])

    def wider(self):
        return (self._dice.pick([1, 2, 5]), *(n + 3 * (n == 1) for n in self._x.shape))

    def factors(self):
        factors, rest = [], self._x.size
        for _ in range(self._dice.below(4)):
            factors.append(
                self._dice.pick([n for n in (*range(1, 18), *self._x.shape) if n and rest % n == 0])
            )
            rest //= factors[-1]
        factors.insert(self._dice.below(len(factors) + 1), -1)
        return factors

    def widths(self):
        return [(self._dice.pick([0, 1, 2]), self._dice.pick([1, 0, 5])) for _ in self._x.shape]

    def permutation(self):
        return self._dice.permutation(self._x.ndim)

    def along(self):
        """The axis that `$before` leads up to and `$positions` lie on."""
        return self._dice.below(self._x.ndim)

    def before(self):
        return ":," * int(self.fill("$along"))

    def axis(self):
        ndim = self._x.ndim
        return ndim + 1 if self._dice.chance(0.02) else self.along() - ndim * self._dice.chance(0.3)

    def axes(self):
        kind = self._dice.pick(["one", "one", "one", "all", "several"])
        if kind == "several":
            return tuple(self.permutation()[: 1 + self.along()])
        return self.axis() if kind == "one" else None

    def key(self):
        dice = self._dice
        items = [
            str(dice.pick([0, -1, n // 2, -n, n]))
            if dice.chance(0.15)
            else dice.pick([*_SLICES, f":{n // 2}"])
            for n in self._x.shape
        ]
        if dice.chance(0.15):
            items.insert(dice.below(len(items) + 1), dice.pick(["None", "..."]))
        return ", ".join(items)

    def element(self):
        return ", ".join(str(self._dice.pick([0, -1, n // 2])) for n in self._x.shape)

    def _indices(self, extent, count):
        if self._may_make_arrays and self._dice.chance(0.6):
            return f"(tensor({self.seed()}, {count}, 'int64', 'wild') % {extent})"
        return f"(xp.arange({count}, device=device) ** 2 % {extent}{self._dice.pick(['', f' - {extent}'])})"

    def positions(self):
        extent = self._x.shape[int(self.fill("$along"))]
        return self._indices(extent, self._dice.pick([3, 1, extent]))

    def shuffle(self):
        """Positions for the whole length of the axis."""
        extent = self._x.shape[int(self.fill("$along"))]
        return self._indices(extent, extent)

    def first_positions(self):
        return self._indices(len(self._x), self._dice.pick([3, len(self._x)]))

    def points(self):
        """Index arrays for several axes, with or without slices between them."""
        count = self.few()
        items = [":" if self._dice.chance(0.3) else self._indices(n, count) for n in self._x.shape]
        return ", ".join(items)

    # Words

    def dtype(self):
        return repr(self._dice.pick(DTYPES))

    def own_dtype(self):
        return repr(self._x.dtype.name)

    def bitwise(self):
        return self._dice.pick(["&", "|", "^", "<<", ">>"])

    def seed(self):
        return self._dice.below(100)
