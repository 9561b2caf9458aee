"""How a gradient's tape hears of what happens to the graph.

An observer hears from every thread, because any of them may compute or overwrite a node that it follows.
But the library acts otherwise only for the nodes that are followed, so other threads notice nothing.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Protocol

from lazyexpr import locks

if TYPE_CHECKING:
    from lazyexpr.expression.node import Node


class Observer(Protocol):
    """Its methods are called under the engine's lock."""

    def follows(self, node: Node) -> bool:
        """Whether the node's value must not be used out of the observer's sight."""

    def will_change(self, node: Node) -> None:
        """A pending node is about to be computed or repointed."""

    def will_write(self, assignments: Sequence[tuple[Node, Node]]) -> None:
        """Each is a destination and its value, which is the destination itself if NumPy will write."""

    def copied(self, source: Node, copy: Node) -> None:
        """Between devices."""

    def ignore(self, node: Node) -> None:
        """Do not follow this new, pending node."""


active: list[Observer] = []  # inner ones first: an outer one must see what they save
is_inside = ContextVar("is_inside", default=False)  # whether this context began one of them


@contextmanager
def observing(observer: Observer) -> Iterator[None]:
    with locks.engine:
        active.insert(0, observer)
    token = is_inside.set(True)
    try:
        yield
    finally:
        is_inside.reset(token)
        with locks.engine:
            active.remove(observer)


def is_followed(*nodes: Node) -> bool:
    if not active:  # or every `float(t)` would wait for the lock
        return False
    with locks.engine:
        return any(observer.follows(node) for observer in active for node in nodes)


def no_derivative(name: str) -> TypeError:
    return TypeError(f"cannot differentiate {name}; stop_gradient() makes a value a constant")
