"""The state machine. Its state is a program so far, and each rule adds a statement to it."""

import collections
import contextlib
import textwrap

import hypothesis
import numpy as np
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

import lazyexpr as lx
from tests.fuzz import grammar, thresholds
from tests.fuzz.comparison import VARIABLE
from tests.fuzz.exactness import Unspecified, approximately, require
from tests.fuzz.writer import Blanks, Dice, Setting

_STEPS = 20
_WEIGHTED_SUM = "xp.sum(xp.ravel({0}) * (xp.arange(1, {0}.size + 1, device=device) % 5))"
_FUSIBLE = [family for name, family in grammar.FAMILIES.items() if name not in ("observations", "parts")]
_FUSIBLE += [grammar.WRITES, grammar.UPDATES, grammar.ARITHMETIC] * 2
_DIFFERENTIABLE = [family for family in _FUSIBLE if family not in (grammar.BITS, grammar.OPERATORS)]
_DIFFERENTIABLE += [grammar.CURVES] * 4


def _choices(count):
    """All of a rule's choices are one value, since Hypothesis cannot delete a step that makes many draws."""
    return st.binary(min_size=count, max_size=count)


class Tally:
    """What a search has compared. Hypothesis often repeats a program's opening, which counts once."""

    def __init__(self):
        self.counts = collections.Counter()
        self.failures = []  # programs, from the first one found to the shortest
        self._openings = set()

    def add(self, statements):
        opening = None
        for statement in statements:
            opening = hash((opening, statement))
            self.counts["statements"] += opening not in self._openings
            self._openings.add(opening)
        self.counts["programs"] += 1


class Programs(RuleBasedStateMachine):
    def __init__(self, comparison, most_elements, tally):
        super().__init__()
        self.comparison, self.most_elements, self.tally = comparison, most_elements, tally
        self.dice = Dice()
        self.is_between_rules = False
        self.count = 0  # of the names that have been given out
        self.functions = []  # each one's name, its parameters' shapes and how many results it has

    @property
    def variables(self):
        return self.comparison.theirs.variables

    @contextlib.contextmanager
    def step(self, choices=b""):
        self.dice.load(choices)
        self.is_between_rules = False
        try:
            yield
        except Exception as error:
            self.tally.failures.append(str(self.comparison))
            error.add_note(f"\n{self.comparison}")
            raise
        self.is_between_rules = True

    def name(self, letter="v"):
        self.count += 1
        return f"{letter}{self.count - 1}"

    @initialize(choices=_choices(64))
    def begin(self, choices):
        with self.step(choices):
            dice = self.dice
            self.setting = Setting(dice, self.comparison.device, self.most_elements)
            self.keeps_intermediates, self.ends_together = dice.chance(0.3), dice.chance(0.5)
            lowers = not self.setting.is_large and dice.chance(0.7)
            if names := [name for name in thresholds.LOW if lowers and dice.chance(0.5)]:
                self.comparison.run(f"lower({', '.join(map(repr, names))})")
            self.comparison.run(f"{self.name()} = {self.setting.array(self.setting.shape)}")

    def written(self, family, on_the_host, **options):
        blanks = Blanks(self.setting, self.comparison.theirs, self.name(), family.suits, **options)
        templates = [*family.templates, *(family.on_the_host if on_the_host else ())]
        require(len(templates))
        return blanks.fill(self.dice.pick(templates))

    def tried(self, statement, may_fail):
        """Run a statement on the oracle. Its error, or Unspecified if it should not be used."""
        error = self.comparison.theirs.run(statement)
        require(error is None or (may_fail and ";" not in statement and self.dice.chance(0.2)))
        require([x.size <= self.setting.most_elements for x in self.variables.values()])
        return error

    def add(self, write, has_effects, may_fail=True, attempts=3):
        """Add the first statement from `write` that the oracle accepts, if one comes soon."""
        for _ in range(attempts):
            theirs, statement = self.comparison.theirs, None
            names, memories = dict(theirs.names), list(theirs.memories)
            try:
                statement = write()
                error = self.tried(statement, may_fail)
            except Unspecified:
                if has_effects and statement:
                    self.comparison.rewind()
                else:
                    theirs.names.clear()
                    theirs.names.update(names)
                    theirs.memories = memories
                    theirs.forget()
            else:
                return self.comparison.follow(statement, error)

    def add_from(self, family):
        self.add(lambda: self.written(family, self.setting.is_on_host), family.has_effects)

    @precondition(lambda self: len(self.variables) > 1)
    @rule(choices=_choices(1))
    def drop(self, choices):
        with self.step(choices):
            self.comparison.run(f"del {self.dice.pick(list(self.variables)[:-1])}")

    def body(self, families, opening, suits, **options):
        """Statements for a function, whose new variables must all suit. The caller rewinds the oracle."""
        outer, lines = self.variables, []
        on_the_host = self.setting.is_on_host and self.dice.chance(0.4)
        self.comparison.theirs.run(opening)
        for _ in range(1 + self.dice.below(8)):
            try:
                line = self.written(self.dice.pick(families), on_the_host, may_make_arrays=False, **options)
                require("drawn" not in line)  # a function that draws is never replayed
                self.tried(line, may_fail=False)
                require([suits(x) for name, x in self.variables.items() if name not in outer])
            except Unspecified:
                self.comparison.rewind()
                self.comparison.theirs.run("\n".join([opening, *lines]))
            else:
                lines.append(line)
        return lines

    @rule(choices=_choices(384))
    def fuse(self, choices):
        """A function of some variables and a number. Any other variable that it uses is a global."""
        with self.step(choices):
            if self.dice.chance(0.5):  # two arguments of one layout can change places, and alias
                latest = list(self.variables)[-1]
                self.add(lambda: f"{self.name()} = {latest}.copy('K')", has_effects=False)
            outer = self.variables
            lines = self.body(_FUSIBLE, "k = 2", lambda x: True, numbers=["k", "(k + 1)", "3"])
            made = [name for name in self.variables if name not in outer]
            self.comparison.rewind()
            used = dict.fromkeys(VARIABLE.findall("\n".join(lines)))
            parameters = [name for name in used if name in outer and not self.dice.chance(0.15)]
            results = [name for name in made[:-1] + parameters if self.dice.chance(0.25)] + made[-1:]
            name, body = self.name("f"), "\n".join([*lines, f"return [{', '.join(results)}]"])
            heading = f"@xp.fuse\ndef {name}({', '.join([*parameters, 'k'])}):\n"
            self.comparison.run(heading + textwrap.indent(body, "    "))
            self.functions.append((name, {each: outer[each].shape for each in parameters}, len(results)))
            self.call(*self.functions[-1])

    @precondition(lambda self: self.functions)
    @rule(choices=_choices(64))
    def call_again(self, choices):
        with self.step(choices):
            self.call(*self.dice.pick(self.functions))

    def call(self, function, parameters, result_count):
        """Several calls, with the arguments' values changed between them, so that a replay can be stale."""
        arguments = []
        for name, shape in parameters.items():
            alike = [other for other, x in self.variables.items() if x.shape == shape]
            if not alike:
                return
            arguments.append(name if name in alike and not self.dice.chance(0.2) else self.dice.pick(alike))

        passes_ndarrays = self.setting.is_on_host and self.dice.chance(0.2)

        def write():
            results = ", ".join(self.name() for _ in range(result_count))
            number = self.dice.pick(["2", "2", "3", "0", "2.0"])
            if passes_ndarrays:
                given = ", ".join([*(f"np.asarray({each})" for each in arguments), number])
                return f"[{results}] = map(xp.asarray, {function}({given}))"
            return f"[{results}] = {function}({', '.join([*arguments, number])})"

        for turn in range(self.dice.pick([2, 3, 1])):
            if turn and arguments:
                self.renew(arguments, self.dice.below(len(arguments)))
            if arguments and self.dice.chance(0.4):  # a pending reader, which a replay must protect
                self.add(lambda: f"{self.name()} = {self.dice.pick(arguments)} + 1", has_effects=False)
            before, length = lx.stats(), len(self.comparison.statements)
            self.add(write, has_effects=True, may_fail=False)
            if len(self.comparison.statements) > length:
                after = lx.stats()
                was_called = any("fuse called" in reason for reason in after.reasons - before.reasons)
                self.tally.counts["replays"] += after.traces == before.traces and not was_called

    def renew(self, arguments, place):
        """Give an argument other values: in the same memory, in new memory or in another argument's."""
        name = arguments[place]
        x = self.variables[name]
        values = f"tensor({self.dice.below(100)}, {x.shape}, {x.dtype.name!r})"
        twins = [other for other in arguments if other != name and _are_alike(self.variables[other], x)]
        if twins and self.dice.chance(0.6):
            arguments[place] = self.dice.pick(twins)
        elif x.ndim and x.flags.writeable and not self.dice.chance(0.3):
            self.add(lambda: f"{name}[...] = {values}", has_effects=True)
        else:
            arguments[place] = self.name()
            self.comparison.run(f"{arguments[place]} = {values}{'' if x.ndim else '[()]'}")

    @rule(choices=_choices(256))
    def differentiate(self, choices):
        """A function of one small array, which sees no other variable."""
        with self.step(choices):
            shape = tuple(self.dice.pick([3, 2, 4, 1]) for _ in range(self.dice.pick([1, 2, 2, 3])))
            points = [f"point({self.dice.below(100)}, {shape})" for _ in range(3)]
            outer, parameter = self.variables, self.name()
            with approximately():
                lines = self.body(_DIFFERENTIABLE, f"{parameter} = {points[0]}", _is_smooth, hidden=outer)
            inner = [name for name in self.variables if name not in outer]
            self.comparison.rewind()
            terms = [_WEIGHTED_SUM.format(name) for name in dict.fromkeys([parameter, *inner[-2:]])]
            function, gradient = self.name("f"), self.name("f")
            body = textwrap.indent("\n".join([*lines, f"return {' + '.join(terms)}"]), "    ")
            self.comparison.run(f"def {function}({parameter}):\n{body}")
            self.comparison.run(f"{gradient} = {self.dice.pick(grammar.GRADIENTS).replace('$f', function)}")
            for point in points[: self.dice.pick([1, 2, 3])]:
                statement = f"near({gradient}({point}))"
                self.add(lambda text=statement: text, has_effects=False, may_fail=False, attempts=1)

    def teardown(self):
        with self.comparison:
            if self.is_between_rules:
                with self.step():
                    self.finish()
                self.tally.add(self.comparison.statements)

    def finish(self):
        """Look at every value that nothing else was made from. Dropping the others lets them fuse."""
        mentions = collections.Counter(VARIABLE.findall("\n".join(self.comparison.statements)))
        last_uses = {name: each for each in self.comparison.statements for name in VARIABLE.findall(each)}
        spent = [
            name for name in self.variables if mentions[name] > 1 and _feeds_another(name, last_uses[name])
        ]
        if spent and len(spent) < len(self.variables) and not self.keeps_intermediates:
            self.comparison.run(f"del {', '.join(spent)}")
        names = ", ".join(reversed(self.variables))
        self.comparison.run(f"look(*xp.evaluate({names}))" if self.ends_together else f"look({names})")
        self.comparison.compare_memory()


def _are_alike(x, y):
    return (x.shape, x.dtype) == (y.shape, y.dtype)


def _is_smooth(x):
    """Whether differences can be taken through it."""
    return x.dtype == np.float64 and x.size < 1000 and np.isfinite(x).all()


def _feeds_another(name, statement):
    made, is_definition, _ = statement.partition(" = ")
    return is_definition and VARIABLE.fullmatch(made) and made != name


def _add_rule(name, family):
    def add(self, choices):
        with self.step(choices):
            self.add_from(family)

    add.__name__ = name
    is_possible = precondition(lambda self: any(map(family.suits, self.variables.values())))
    setattr(Programs, name, is_possible(rule(choices=_choices(64))(add)))


for _name, _family in grammar.FAMILIES.items():
    _add_rule(_name, _family)
for _name in ("arithmetic", "operators", "compositions", "slices", "views"):  # rules are equally likely
    _add_rule(f"more_{_name}", grammar.FAMILIES[_name])


def search(comparison, programs, most_elements, seed=0, shrinks=True, tally=None):
    """Run programs, each on a new `comparison()`. A difference is raised, with its program as a note."""
    tally = tally or Tally()
    settings = hypothesis.settings(
        max_examples=programs,
        stateful_step_count=_STEPS,
        phases=[hypothesis.Phase.generate, *[hypothesis.Phase.shrink] * shrinks],
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,  # the program says more than a list of draws would
    )
    factory = hypothesis.seed(seed)(lambda: Programs(comparison(), most_elements, tally))
    hypothesis.stateful.run_state_machine_as_test(factory, settings=settings)
    return tally
