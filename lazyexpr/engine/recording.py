"""The hook through which `fuse` sees what the engine does in its context."""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Protocol

from lazyexpr.expression.node import Node
from lazyexpr.runtime.executable import Executable
from lazyexpr.runtime.memory import Storage


class Recorder(Protocol):
    refusal: str | None  # set to why the run must not be replayed

    def will_run(
        self,
        plan: Executable,
        leaves: Sequence[Node],
        destinations: Sequence[Node],
        results: Sequence[Storage],
    ) -> None: ...

    def will_compute(self, values: Sequence[Node]) -> None:
        """These are about to be written."""

    def saw_value(self, node: Node) -> None:
        """Python has read this leaf, so what it does next may depend on the data."""

    def will_branch(self, node: Node) -> None:
        """Python is about to take this node's truth value."""


current: ContextVar[Recorder | None] = ContextVar("recorder", default=None)
recorder = current.get


class _State:
    recorder = property(lambda self: current.get())


state = _State()
