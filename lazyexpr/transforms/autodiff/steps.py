"""The record of a computation: immutable steps, with the values that their adjoints will need."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from weakref import ref

from lazyexpr.api.core.handle import CAST, READ_ONLY, VALUE, wrap
from lazyexpr.api.tensor import Tensor
from lazyexpr.callers import Origin
from lazyexpr.engine import guards
from lazyexpr.expression.layout import Layout, copy_order, dense
from lazyexpr.expression.node import Node
from lazyexpr.expression.operations import SCALAR, Operation

RESULT = -1  # among the places of a step's operands, its own value


@dataclass(frozen=True)
class Argument:
    """What the gradient is taken with respect to."""


@dataclass(frozen=True)
class Overwrite:
    """The first parent, with the second written to a view of it."""

    view: Layout
    offset: int


@dataclass(frozen=True)
class Transfer:
    """The parent, on another device."""


@dataclass(frozen=True)
class Opaque:
    """Something that depends on the arguments and has no derivative. It fails if a gradient reaches it."""

    name: str


class Saved:
    """A value that outlasts any write to its memory.

    It is the handle of a pending copy, so the engine protects it as it does a user's expression, and
    the copy is made only if such a write happens.
    """

    __slots__ = ("__weakref__", "_copy", "_original")

    def __init__(self, node: Node) -> None:
        self._original = self._copy = node
        if node.op is not SCALAR:
            like = node.layout
            self._copy = Node(CAST, (node,), dense(like.shape, like.dtype, like.device, copy_order(like)))
            self._copy.handle = ref(self)
            if self._copy.is_unguarded:
                guards.guard(self._copy)

    def tensor(self) -> Tensor:
        node = self._original if self._copy.inputs == (self._original,) else self._copy
        handle, origin = node.handle, node.origin
        borrowed = wrap(node, READ_ONLY if node.layout.shape else VALUE)
        node.handle, node.origin = handle, origin
        return borrowed


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Step:
    """A value that depends on the arguments. An operand that does not has None for its parent."""

    op: Operation | Argument | Overwrite | Transfer | Opaque
    layout: Layout
    parents: tuple[Step | None, ...] = ()
    saved: Mapping[int, Saved] = field(default_factory=dict)
    operands: tuple[Layout, ...] = ()
    origin: Origin | None = None
    number: int = field(default_factory=itertools.count().__next__)  # above those of its parents

    def value(self, place: int) -> Tensor:
        return self.saved[place].tensor()
