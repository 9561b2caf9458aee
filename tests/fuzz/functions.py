"""Functions within a program: those that are fused and called, and those that are differentiated."""

import textwrap

import numpy as np

import lazyexpr as lx
from tests.fuzz import grammar
from tests.fuzz.comparison import VARIABLE
from tests.fuzz.exactness import Unspecified, approximately, require

_WEIGHTED_SUM = "xp.sum(xp.ravel({0}) * (xp.arange(1, {0}.size + 1, device=device) % 5))"
_FUSIBLE = [family for name, family in grammar.FAMILIES.items() if name not in ("observations", "parts")]
_FUSIBLE += [grammar.WRITES, grammar.UPDATES, grammar.ARITHMETIC] * 2
_WITHOUT_SLOPES = grammar.BITS, grammar.OPERATORS, grammar.WHILE_LOOPS
_DIFFERENTIABLE = [family for family in _FUSIBLE if family not in _WITHOUT_SLOPES]
_DIFFERENTIABLE += [grammar.CURVES] * 4


class Functions:
    def __init__(self, program):
        self.program, self.comparison, self.dice = program, program.comparison, program.dice
        self.fused = []  # each one's name, its parameters' shapes and how many results it has
        self.replays = 0

    def _body(self, families, opening, suits, **options):
        """Statements for a function, whose new variables must all suit. The caller rewinds the oracle."""
        outer, lines = self.program.variables, []
        on_the_host = self.program.setting.is_on_host and self.dice.chance(0.4)
        self.comparison.theirs.run(opening)
        for _ in range(1 + self.dice.below(8)):
            try:
                line = self.program.written(
                    self.dice.pick(families), on_the_host, may_make_arrays=False, **options
                )
                require("drawn" not in line)  # a function that draws is never replayed
                self.program.tried(line, may_fail=False)
                require([suits(x) for name, x in self.program.variables.items() if name not in outer])
            except Unspecified:
                self.comparison.rewind()
                self.comparison.theirs.run("\n".join([opening, *lines]))
            else:
                lines.append(line)
        return lines

    def fuse(self):
        """A function of some variables and a number. Any other variable that it uses is a global."""
        if self.dice.chance(0.5):  # two arguments of one layout can change places, and alias
            latest = list(self.program.variables)[-1]
            self.program.add(lambda: f"{self.program.name()} = {latest}.copy('K')", has_effects=False)
        outer = self.program.variables
        lines = self._body(_FUSIBLE, "k = 2", lambda x: True, numbers=["k", "(k + 1)", "3"])
        made = [name for name in self.program.variables if name not in outer]
        self.comparison.rewind()
        used = dict.fromkeys(VARIABLE.findall("\n".join(lines)))
        parameters = [name for name in used if name in outer and not self.dice.chance(0.15)]
        results = [name for name in made[:-1] + parameters if self.dice.chance(0.25)] + made[-1:]
        name, body = self.program.name("f"), "\n".join([*lines, f"return [{', '.join(results)}]"])
        heading = f"@xp.fuse\ndef {name}({', '.join([*parameters, 'k'])}):\n"
        self.comparison.run(heading + textwrap.indent(body, "    "))
        self.fused.append((name, {each: outer[each].shape for each in parameters}, len(results)))
        self._call(*self.fused[-1])

    def call_again(self):
        self._call(*self.dice.pick(self.fused))

    def _call(self, function, parameters, result_count):
        """Several calls, with the arguments' values changed between them, so that a replay can be stale."""
        arguments = []
        for name, shape in parameters.items():
            alike = [other for other, x in self.program.variables.items() if x.shape == shape]
            if not alike:
                return
            arguments.append(name if name in alike and not self.dice.chance(0.2) else self.dice.pick(alike))

        passes_ndarrays = self.program.setting.is_on_host and self.dice.chance(0.2)

        def write():
            results = ", ".join(self.program.name() for _ in range(result_count))
            number = self.dice.pick(["2", "2", "3", "0", "2.0"])
            if passes_ndarrays:
                given = ", ".join([*(f"np.asarray({each})" for each in arguments), number])
                return f"[{results}] = map(xp.asarray, {function}({given}))"
            return f"[{results}] = {function}({', '.join([*arguments, number])})"

        for turn in range(self.dice.pick([2, 3, 1])):
            if turn and arguments:
                self._renew(arguments, self.dice.below(len(arguments)))
            if arguments and self.dice.chance(0.4):  # a pending reader, which a replay must protect
                self.program.add(
                    lambda: f"{self.program.name()} = {self.dice.pick(arguments)} + 1", has_effects=False
                )
            before, length = lx.stats(), len(self.comparison.statements)
            self.program.add(write, has_effects=True, may_fail=False)
            if len(self.comparison.statements) > length:
                after = lx.stats()
                was_called = any("fuse called" in reason for reason in after.reasons - before.reasons)
                self.replays += after.traces == before.traces and not was_called

    def _renew(self, arguments, place):
        """Give an argument other values: in the same memory, in new memory or in another argument's."""
        name = arguments[place]
        x = self.program.variables[name]
        values = f"tensor({self.dice.below(100)}, {x.shape}, {x.dtype.name!r})"
        twins = [
            other for other in arguments if other != name and _are_alike(self.program.variables[other], x)
        ]
        if twins and self.dice.chance(0.6):
            arguments[place] = self.dice.pick(twins)
        elif x.ndim and x.flags.writeable and not self.dice.chance(0.3):
            self.program.add(lambda: f"{name}[...] = {values}", has_effects=True)
        else:
            arguments[place] = self.program.name()
            self.comparison.run(f"{arguments[place]} = {values}{'' if x.ndim else '[()]'}")

    def differentiate(self):
        """A function of one small array, which sees no other variable."""
        shape = tuple(self.dice.pick([3, 2, 4, 1]) for _ in range(self.dice.pick([1, 2, 2, 3])))
        points = [f"point({self.dice.below(100)}, {shape})" for _ in range(3)]
        outer, parameter = self.program.variables, self.program.name()
        with approximately():
            lines = self._body(_DIFFERENTIABLE, f"{parameter} = {points[0]}", _is_smooth, hidden=outer)
        inner = [name for name in self.program.variables if name not in outer]
        self.comparison.rewind()
        terms = [_WEIGHTED_SUM.format(name) for name in dict.fromkeys([parameter, *inner[-2:]])]
        function, gradient = self.program.name("f"), self.program.name("f")
        body = textwrap.indent("\n".join([*lines, f"return {' + '.join(terms)}"]), "    ")
        self.comparison.run(f"def {function}({parameter}):\n{body}")
        self.comparison.run(f"{gradient} = {self.dice.pick(grammar.GRADIENTS).replace('$f', function)}")
        for point in points[: self.dice.pick([1, 2, 3])]:
            statement = f"near({gradient}({point}))"
            self.program.add(lambda text=statement: text, has_effects=False, may_fail=False, attempts=1)


def _are_alike(x, y):
    return (x.shape, x.dtype) == (y.shape, y.dtype)


def _is_smooth(x):
    """Whether differences can be taken through it."""
    return x.dtype == np.float64 and x.size < 1000 and np.isfinite(x).all()
