"""Errors in the data, which a kernel reports by number alone, made to name their cause and their line."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import NamedTuple
from weakref import WeakKeyDictionary

from lazyexpr.callers import Line
from lazyexpr.expression.node import Node
from lazyexpr.expression.operations import Require


class Origin(NamedTuple):
    line: Line
    # Given the check's condition, the message if that holds anywhere, and otherwise None.
    diagnose: Callable[[Node], str | None]


origins: WeakKeyDictionary[Node, Origin] = WeakKeyDictionary()  # of each `Require`


Checker = Callable[[Node], None]  # raises a new node's error now, where otherwise it would wait

process_checker: Checker | None = None
_checker: ContextVar[Checker | None] = ContextVar("checker", default=None)


def checker() -> Checker | None:
    return _checker.get() or process_checker


@contextlib.contextmanager
def checked_by(check: Checker) -> Iterator[None]:
    token = _checker.set(check)
    try:
        yield
    finally:
        _checker.reset(token)


def explain(error: Exception, graph: Iterable[Node]) -> None:
    """Rewrite the message of an error that one of the graph's checks raised. They come inputs first."""
    for node in graph:
        if isinstance(node.op, Require) and error.args == (node.op.failure.message,) and node in origins:
            line, diagnose = origins[node]
            if message := diagnose(node.inputs[1]):
                error.args = (f"{message} (in the expression built at {line})",)
                return
