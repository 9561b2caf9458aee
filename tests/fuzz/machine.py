"""The state machine. Its state is a program so far, and each rule adds a statement or a function to it."""

import collections
import contextlib

import hypothesis
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from tests.fuzz import grammar
from tests.fuzz.functions import Functions
from tests.fuzz.program import Program
from tests.fuzz.writer import Dice

_STEPS = 20


def _choices(count):
    """All of a rule's choices are one value, since Hypothesis cannot delete a step that makes many draws."""
    return st.binary(min_size=count, max_size=count)


class Tally:
    """What a search has compared. Hypothesis often repeats a program's opening, which counts once."""

    def __init__(self):
        self.counts = collections.Counter()
        self.failures = []  # programs, from the first one found to the shortest
        self._openings = set()

    def add(self, statements, replays):
        opening = None
        for statement in statements:
            opening = hash((opening, statement))
            self.counts["statements"] += opening not in self._openings
            self._openings.add(opening)
        self.counts.update(programs=1, replays=replays)


class Programs(RuleBasedStateMachine):
    def __init__(self, comparison, most_elements, tally):
        super().__init__()
        self.comparison, self.most_elements, self.tally = comparison, most_elements, tally
        self.dice = Dice()
        self.is_between_rules = False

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

    @initialize(choices=_choices(64))
    def begin(self, choices):
        with self.step(choices):
            self.program = Program(self.comparison, self.dice, self.most_elements)
            self.functions = Functions(self.program)

    @precondition(lambda self: len(self.program.variables) > 1)
    @rule(choices=_choices(64))
    def drop(self, choices):
        with self.step(choices):
            self.program.drop()

    @rule(choices=_choices(384))
    def fuse(self, choices):
        with self.step(choices):
            self.functions.fuse()

    @precondition(lambda self: self.functions.fused)
    @rule(choices=_choices(64))
    def call_again(self, choices):
        with self.step(choices):
            self.functions.call_again()

    @rule(choices=_choices(256))
    def differentiate(self, choices):
        with self.step(choices):
            self.functions.differentiate()

    def teardown(self):
        with self.comparison:
            if self.is_between_rules:
                with self.step():
                    self.program.finish()
                self.tally.add(self.comparison.statements, self.functions.replays)


def _add_rule(name, family):
    """The other rules are the grammar's families."""

    def add(self, choices):
        with self.step(choices):
            self.program.add_from(family)

    add.__name__ = name
    is_possible = precondition(lambda self: any(map(family.suits, self.program.variables.values())))
    setattr(Programs, name, is_possible(rule(choices=_choices(64))(add)))


for _name, _family in grammar.FAMILIES.items():
    _add_rule(_name, _family)
for _name in ("arithmetic", "operators", "compositions", "slices", "views"):  # rules are equally likely
    _add_rule(f"more_{_name}", grammar.FAMILIES[_name])


def search(comparison, programs, most_elements, seed=0, shrinks=True, tally=None):
    """Run programs, each on a new `comparison()`. A difference is raised, with its program as a note."""
    tally = tally or Tally()
    settings = hypothesis.settings(
        hypothesis.settings.get_profile("default"),  # left to itself, it takes another where CI is set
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
