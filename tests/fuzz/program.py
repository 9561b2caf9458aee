"""A program as it grows: each statement is tried on the oracle, and only then run on our side."""

import collections

from tests.fuzz import thresholds
from tests.fuzz.comparison import VARIABLE
from tests.fuzz.exactness import Unspecified, require
from tests.fuzz.writer import Blanks, Setting


class Program:
    def __init__(self, comparison, dice, most_elements):
        self.comparison, self.dice = comparison, dice
        self.setting = Setting(dice, comparison.device, most_elements)
        self._count = 0  # of the names that have been given out
        self._keeps_intermediates, self._ends_together = dice.chance(0.3), dice.chance(0.5)
        lowers = not self.setting.is_large and dice.chance(0.7)
        if names := [name for name in thresholds.LOW if lowers and dice.chance(0.5)]:
            comparison.run(f"lower({', '.join(map(repr, names))})")
        comparison.run(f"{self.name()} = {self.setting.array(self.setting.shape)}")

    @property
    def variables(self):
        return self.comparison.theirs.variables

    def name(self, letter="v"):
        self._count += 1
        return f"{letter}{self._count - 1}"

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

    def drop(self):
        self.comparison.run(f"del {self.dice.pick(list(self.variables)[:-1])}")

    def finish(self):
        """Look at every value that nothing else was made from. Dropping the others lets them fuse."""
        mentions = collections.Counter(VARIABLE.findall("\n".join(self.comparison.statements)))
        last_uses = {name: each for each in self.comparison.statements for name in VARIABLE.findall(each)}
        spent = [
            name for name in self.variables if mentions[name] > 1 and _feeds_another(name, last_uses[name])
        ]
        if spent and len(spent) < len(self.variables) and not self._keeps_intermediates:
            self.comparison.run(f"del {', '.join(spent)}")
        names = ", ".join(reversed(self.variables))
        self.comparison.run(f"look(*xp.evaluate({names}))" if self._ends_together else f"look({names})")
        self.comparison.compare_memory()


def _feeds_another(name, statement):
    made, is_definition, _ = statement.partition(" = ")
    return is_definition and VARIABLE.fullmatch(made) and made != name
