"""The hook through which `fuse` takes over the statements of its context. While it does, no kernel runs."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

if TYPE_CHECKING:
    from lazyexpr.engine.statements import Statement
    from lazyexpr.expression.layout import Layout
    from lazyexpr.expression.node import Node
    from lazyexpr.runtime.memory import Storage


class Recorder(Protocol):
    def record(self, statement: Statement) -> list[Storage]:
        """In place of running it. Returns the memory of its results, which holds nothing."""

    def allocate(self, layout: Layout) -> Storage:
        """Memory that only statements will fill."""

    def fall_back(
        self, name: str, function: Callable[..., Any], arguments: Sequence[Any], options: Mapping[str, Any]
    ) -> Any:
        """In place of a call of NumPy's that writes to no argument. It may return NotImplemented."""

    def saw_value(self, node: Node) -> None:
        """Python is about to read this leaf. That ends the trace unless it is a known number."""

    def refuse(self, reason: str, *, is_final: bool = True) -> NoReturn:
        """End the trace. Unless that is final, another may be tried with fewer stand-ins."""


_current: ContextVar[Recorder | None] = ContextVar("recorder", default=None)
recorder = _current.get


@contextlib.contextmanager
def recorded_by(new: Recorder) -> Iterator[None]:
    token = _current.set(new)
    try:
        yield
    finally:
        _current.reset(token)


def refuse(reason: str, *, is_final: bool = True) -> NoReturn:
    """For a stand-in, which exists only within a trace."""
    active = recorder()
    assert active, "a stand-in outlived its trace"
    active.refuse(reason, is_final=is_final)
