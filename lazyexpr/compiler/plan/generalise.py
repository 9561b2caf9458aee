"""Making a template: the planner runs on symbols, and its record and its result become one function."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from lazyexpr.compiler.ir.encoding import decoded, encoded
from lazyexpr.compiler.ir.kernel import Failure, Kernel
from lazyexpr.compiler.plan import planner
from lazyexpr.compiler.plan.schedule import Hardware
from lazyexpr.compiler.plan.steps import BareLayout
from lazyexpr.compiler.plan.symbols import Record, Symbol
from lazyexpr.compiler.plan.templates import Sized, Structure, Template, combine
from lazyexpr.expression.program import Entry


def template(structure: Structure, given: Sized, hardware: Hardware) -> Template | None:
    """For these sizes and all that the planner would treat alike, unless it cannot be traced."""
    record = Record(given.sizes)
    sized, outputs = combine(structure, given.failures, record.sizes)
    try:
        steps = planner.plan(sized.program, outputs, hardware)
    except TypeError:  # a use of a size that no symbol can record
        return None

    writer = _Writer(sized)
    entries = f"[*map(as_entry, program), *{writer.source(steps.entries[len(sized.program) :])}]"
    result = writer.source(dataclasses.replace(steps, entries=_Source(entries)))  # type: ignore[arg-type]
    constants = decoded(encoded(writer.constants))  # which pins any symbol in them, as in a kernel
    body = [f"[{', '.join(record.parameters)}] = sizes", *record.lines(writer.names), f"return {result}"]
    source = "\n    ".join([f"def steps({', '.join(Sized._fields)}):", *body])
    return Template(compile(source, "<plan>", "exec"), constants)


class _Source(str):
    """A part of the result that is written already."""


class _Writer:
    """Writes an expression that builds a value again. Parts that hold no symbol become constants."""

    def __init__(self, sized: Sized) -> None:
        self.constants: list[Any] = []
        self.names: list[str] = []  # of the symbols that it has met
        self._given: dict[object, str] = {
            value: f"{field}[{number}]"
            for field in ("layouts", "failures")
            for number, value in enumerate(getattr(sized, field))
        }

    def source(self, value: Any) -> str:
        return self._varying(value) or self._constant(value)

    def _constant(self, value: Any) -> str:
        self.constants.append(value)
        return f"c{len(self.constants) - 1}"

    def _varying(self, value: Any) -> str | None:
        match value:
            case _Source():
                return value
            case Symbol():
                self.names.append(value.name)
                return value.name
            case BareLayout() | Failure() if value in self._given:
                return self._given[value]
            case BareLayout():
                return self._call(BareLayout, [value.shape, value.dtype, value.strides, value.device])
            case Entry():
                return self._call(Entry, value)
            case dict():
                pairs = self._varying(list(value.items()))
                return pairs and f"dict({pairs})"
        if type(value) in (tuple, list):
            items = self._items(value)
            return items and (f"({items},)" if type(value) is tuple else f"[{items}]")
        if dataclasses.is_dataclass(value) and not isinstance(value, Kernel | type):
            fields = [getattr(value, field.name) for field in dataclasses.fields(value)]
            return self._call(type(value), fields)
        return None

    def _call(self, kind: type, arguments: Iterable[Any]) -> str | None:
        items = self._items(arguments)
        return items and f"{self._constant(kind)}({items})"

    def _items(self, values: Iterable[Any]) -> str | None:
        parts = [(self._varying(value), value) for value in values]
        if not any(source for source, _ in parts):
            return None
        return ", ".join(source or self._constant(value) for source, value in parts)
