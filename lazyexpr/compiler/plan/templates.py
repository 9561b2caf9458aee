"""Plans that hold for many sizes. A program is a *structure* and a list of sizes, and a template is a
function from those sizes to the steps that the planner would give. Using one needs no planner.
"""

import marshal
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any, NamedTuple

from lazyexpr.compiler.ir.scalars import Failure
from lazyexpr.compiler.plan import symbols
from lazyexpr.compiler.plan.steps import BareLayout, Output, Steps
from lazyexpr.dtypes import DType
from lazyexpr.expression.layout import Layout
from lazyexpr.expression.operations import Reindex, Require
from lazyexpr.expression.program import Entry

Program = Sequence[tuple[Any, ...]]


class Structure(NamedTuple):
    """A program without its sizes. Layouts are numbered.

    A view's operation is None, and a check's is the number of its failure, whose message may name a size.
    """

    entries: tuple[tuple[Any, int, tuple[int, ...]], ...]
    outputs: tuple[tuple[int, int], ...]
    layouts: tuple[tuple[DType, str, int], ...]  # with the device and the number of axes


class Sized(NamedTuple):
    """What the structure leaves out."""

    program: Program
    layouts: list[Layout]
    failures: list[Failure]
    sizes: list[int]  # the views' offsets, and then each layout's shape and strides


def separate(program: Program, outputs: Sequence[Output]) -> tuple[Structure, Sized]:
    numbers: dict[Layout, int] = {}
    failures: dict[Failure, int] = {}
    entries, kinds, sizes = [], [], []
    for op, layout, inputs in program:
        if type(op) is Reindex:
            sizes.append(op.offset)
            op = None
        elif type(op) is Require:
            op = failures.setdefault(op.failure, len(failures))
        entries.append((op, numbers.setdefault(layout, len(numbers)), inputs))
    homes = [(position, numbers.setdefault(layout, len(numbers))) for position, layout in outputs]
    for layout in numbers:
        kinds.append((layout.dtype, layout.device, len(layout.shape)))
        sizes += layout.shape + layout.strides
    structure = Structure(tuple(entries), tuple(homes), tuple(kinds))
    return structure, Sized(program, list(numbers), list(failures), sizes)


def combine(
    structure: Structure, failures: list[Failure], sizes: Sequence[Any]
) -> tuple[Sized, list[Output]]:
    """The reverse of `separate`, for any sizes."""
    remaining = iter(sizes)
    operations = [
        Reindex(next(remaining)) if op is None else Require(failures[op]) if type(op) is int else op
        for op, _, _ in structure.entries
    ]
    layouts: list[Layout] = []
    for dtype, device, ndim in structure.layouts:
        shape, strides = (tuple(next(remaining) for _ in range(ndim)) for _ in range(2))
        layouts.append(BareLayout(shape, dtype, strides, device))
    program = [
        (op, layouts[number], inputs)
        for op, (_, number, inputs) in zip(operations, structure.entries, strict=True)
    ]
    outputs = [(position, layouts[number]) for position, number in structure.outputs]
    return Sized(program, layouts, failures, list(sizes)), outputs


class Template:
    """`code` defines `steps`, which takes the fields of a `Sized` and gives None where a guard fails."""

    def __init__(self, code: CodeType, constants: list[Any]) -> None:
        self._state = code, constants
        names = symbols.FUNCTIONS | {f"c{number}": value for number, value in enumerate(constants)}
        names["as_entry"] = Entry._make
        exec(code, names)
        self.steps: Callable[..., Steps | None] = names.pop("steps")

    def __reduce__(self) -> tuple[Any, ...]:
        code, constants = self._state
        return _restored, (marshal.dumps(code), constants)


def _restored(code: bytes, constants: list[Any]) -> Template:
    return Template(marshal.loads(code), constants)
