"""What a backend makes of a plan's step: a function of *slots*, each a scalar's bytes or an address."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable

Run = Callable[[list[bytes]], None]


class Runner:
    """A step that is ready to run.

    Callers that will repeat it say how in advance. A subclass whose step is so short that the Python
    around it counts overrides `bound` and `rearranged`, to do at once whatever need not be done each time.
    """

    def __init__(self, run: Run) -> None:
        self.run = run

    def prepared(self) -> Run:
        """`run` for one use, with any memory of its own allocated now."""
        return self.run

    def bound(self, slots: list[bytes]) -> Callable[[], None]:
        """`run` on these very slots."""
        return functools.partial(self.run, slots)

    def rearranged(self, order: list[int]) -> Run:
        """`run` for a caller whose list holds the slots at the places in `order`."""
        run = self.run
        return lambda items: run([items[place] for place in order])


class PreparingRunner(Runner, ABC):
    """A step that needs memory or threads of its own for each use."""

    def __init__(self) -> None:
        super().__init__(lambda slots: self.prepared()(slots))

    @abstractmethod
    def prepared(self) -> Run: ...
