"""The tracer of users' functions of single elements, for `scan`, `reduce`, `while_loop` and `recurrence`.

Such a function is called on placeholders, and the graph that it builds is read as straight-line code.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn
from weakref import WeakSet

from lazyexpr import locks
from lazyexpr.compiler.ir.scalars import Apply
from lazyexpr.compiler.operators import OPERATORS, Operator
from lazyexpr.dtypes import native
from lazyexpr.expression import observers, views
from lazyexpr.expression import operations as ops
from lazyexpr.expression.layout import Layout
from lazyexpr.expression.node import Node

_WEIGHTLESS = -(1 << 62)  # so that no limit on growth asks for a placeholder's value

stops_gradient: WeakSet[Node] = WeakSet()  # no tape hears of the nodes that become code


class _NoValueError(TypeError, ValueError):
    """A ValueError too, since the engine passes over those when it computes a result unasked."""


def _no_value(*_: Any, **__: Any) -> NoReturn:
    raise _NoValueError(
        "the function is traced, so it cannot look at its arguments' values, nor pass them to "
        "a function that runs in Python or NumPy: use where() to choose"
    )


_PLACEHOLDER = ops.Extern(_no_value)


@contextmanager
def placeholders(layouts: Iterable[Layout]) -> Iterator[list[Node]]:
    """Afterwards, what was built on them reads nothing, or a write to that would have it computed."""
    nodes = [Node(_PLACEHOLDER, (), layout) for layout in layouts]
    for node in nodes:
        node.weight = _WEIGHTLESS
    try:
        yield nodes
    finally:
        stack = nodes[:]
        while stack:
            for user in stack.pop().live_users():
                user.op, user.inputs = _PLACEHOLDER, ()
                stack.append(user)


def is_symbolic(node: Node) -> bool:
    """Whether it follows from a placeholder, and so has no value."""
    return node.weight < 0


def stop_gradient(node: Node) -> None:
    """Have a new, pending node count as a constant, in any code that it becomes and on every tape."""
    if is_symbolic(node):
        stops_gradient.add(node)
    with locks.engine:
        for observer in observers.active:
            observer.ignore(node)


class Code:
    """The graph from some parameters to some results, as steps over numbered values.

    The nodes for which `is_given` holds are `captured` unopened, and numbered after the parameters.
    """

    def __init__(
        self, who: str, parameters: Sequence[Node], results: Sequence[Node], is_given: Callable[[Node], bool]
    ) -> None:
        self._who = who
        self._known: dict[tuple[Any, ...], int] = {}
        nodes = _in_order(results, lambda node: node in parameters or is_given(node))
        self.captured = [node for node in nodes if node not in parameters and is_given(node)]
        self.names = {node: name for name, node in enumerate([*parameters, *self.captured])}
        self.dtypes = [native(node.layout.dtype) for node in self.names]
        self.steps: list[Apply] = []
        for node in nodes:
            if node not in self.names:
                self.names[node] = self._name(node)

    def _name(self, node: Node) -> int:
        """Copies vanish, and equal work is done once."""
        operator, dtype = self._operator(node), native(node.layout.dtype)
        operands = tuple(self.names[operand] for operand in node.inputs)
        is_marked = node in stops_gradient
        if operator.name == "cast" and self.dtypes[operands[0]] == dtype and not is_marked:
            return operands[0]
        name = self._known.setdefault((operator, dtype, operands, is_marked), len(self.dtypes))
        if name == len(self.dtypes):
            self.dtypes.append(dtype)
            self.steps.append(Apply(name, dtype, operator, operands))
        return name

    def _operator(self, node: Node) -> Operator:
        op = node.op
        if isinstance(op, Operator):
            return op
        if isinstance(op, ops.Reindex):
            whole, part = node.inputs[0].layout, node.layout
            if (part.shape, part.strides) == (whole.shape, whole.strides):
                if part.dtype == whole.dtype:
                    return OPERATORS["cast"]
                if whole.dtype.kind == "c" and part.dtype == views.complex_part(whole).dtype:
                    return OPERATORS["imag" if op.offset else "real"]
        if op is _PLACEHOLDER:
            raise TypeError(
                f"{self._who} uses an argument of another traced function: these cannot be nested"
            )
        what = "an index or an exponent that needs a check" if isinstance(op, ops.Require) else ops.name(op)
        raise TypeError(
            f"{self._who} may use only elementwise functions that cannot fail, not {what}: "
            "compute that beforehand"
        )


def _in_order(roots: Iterable[Node], is_leaf: Callable[[Node], bool]) -> dict[Node, None]:
    """Operands first, and all that one root needs before anything that only a later one does."""
    found: dict[Node, None] = {}
    stack = list(roots)[::-1]
    while stack:
        node = stack.pop()
        if (
            node not in found
            and not is_leaf(node)
            and (missing := [x for x in node.inputs if x not in found])
        ):
            stack += [node, *missing[::-1]]
        else:
            found[node] = None
    return found
