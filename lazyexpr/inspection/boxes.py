"""What a picture's boxes say. Each is a formula, with its constants and views written in.

A composition is one box. In a large graph, so is a run of maps whose values have no names.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from lazyexpr.compiler.operators import Operator
from lazyexpr.engine.evaluation import COPY
from lazyexpr.expression import operations as ops
from lazyexpr.inspection.formulas import ATOM, UNARY, Formula, applied, called, loop
from lazyexpr.inspection.sketch import Item
from lazyexpr.inspection.source import HOLE

_MOST_SEPARATE_OPERATIONS = 8
_WIDEST_FORMULA = 44  # characters, for one that is made of several maps

_COMMUTING = {"+", "*", "&", "|", "^", "==", "!="}


class Box(NamedTuple):
    item: Item
    formula: str
    note: str
    kind: str  # one of `operations.kind`, or "composition"
    operands: dict[int, str]  # their positions, with the marks that the formula gives them if it must
    siblings: tuple[int, ...] = ()  # the other results of a loop


def name_of(item: Item) -> str:
    return (item.memory.name or "input") if item.memory else item.name


def boxes(
    items: Sequence[Item], chosen: Iterable[int], stored: Collection[int], expand: bool
) -> dict[int, Box]:
    """The boxes of the chosen items, by the position of each one's result. A stored item ends a box."""
    return _Writer(items, sorted(chosen), stored, expand).boxes()


class _Writer:
    def __init__(
        self, items: Sequence[Item], chosen: list[int], stored: Collection[int], expand: bool
    ) -> None:
        self._items, self._stored, self._expand = items, stored, expand
        self._chosen = dict.fromkeys(p for p in chosen if items[p].op is not ops.LOAD)
        self._inline: dict[int, Formula] = {}
        self._arrays: dict[object, int] = {}  # the first load of each, which stands for its other views
        self._calls: dict[int, set[int]] = {}  # the items in the box of each, by the position of its result
        self._hidden: dict[int, int] = {}  # the reverse
        for position in () if expand else self._chosen:
            if (not items[position].is_inner or position in stored) and items[position].source:
                members = self._members(position)
                if self._is_call(position, members):
                    self._calls[position] = members
                    self._hidden |= dict.fromkeys(members - {position}, position)

    def boxes(self) -> dict[int, Box]:
        items, shown = self._items, [p for p in self._chosen if p not in self._hidden]
        is_large = sum(not self._is_silent(p) for p in shown) > _MOST_SEPARATE_OPERATIONS
        uses = Counter(operand for p in self._chosen for operand in items[p].inputs)
        boxes: dict[int, Box] = {}
        for position in shown:
            item, is_call = items[position], position in self._calls
            if isinstance(item.op, ops.Loop):
                boxes |= self._loop(position, item.op, shown)
                continue
            formula = self._call(position) if is_call else self._operation(item)
            joins_its_user = self._is_silent(position) or (
                not self._expand
                and (is_large or (item.is_backward and item.is_inner))
                and isinstance(item.op, Operator)
                and uses[position] == 1
                and not item.name
                and len(self._resolved(formula)[0]) <= _WIDEST_FORMULA
            )
            if joins_its_user and not is_call and position not in self._stored:
                self._inline[position] = formula
                continue
            is_copy = item.op is COPY and not is_call and formula == self._operand(item.inputs[0])
            copied = item.inputs[0] if is_copy else position
            if (
                copied in boxes
                and uses[copied] == 1
                and copied not in self._stored
                and not items[copied].name
                and not isinstance(items[copied].op, ops.Loop)
            ):
                box = boxes.pop(copied)
            else:
                box = self._box(position, called("copy", [formula]) if is_copy else formula)
            boxes[position] = box._replace(formula=f"{item.name} = {box.formula}") if item.name else box
        return boxes

    def _loop(self, position: int, op: ops.Loop, shown: Sequence[int]) -> dict[int, Box]:
        """One box serves all the components of its state, and the first of them has it."""
        items, item = self._items, self._items[position]
        components = {
            other.component: p
            for p in shown
            if type(other := items[p].op) is type(op) and isinstance(other, ops.Loop)
            if replace(other, component=op.component) == op and items[p].inputs == item.inputs
        }
        first, *siblings = components.values()
        if position != first:
            return {}
        operands = list(map(self._operand, item.inputs))
        count = len(op.routine.results)
        state = item.source.state if item.source and not item.is_backward else ()
        read = {name_of(items[p]) for x in operands[count:] for p in x.parts if isinstance(p, int)}
        if len(state) != count or read & set(state):
            state = tuple(f"s{number + 1}" for number in range(count))
        for component, p in components.items():
            if count > 1:  # or its readers could not say which they take
                items[p].name = items[p].name or state[component]
        results = [items[components[k]].name if k in components else "_" for k in range(count)]
        box = self._box(position, loop(op, operands, state))
        title = f"{', '.join(results)} = " if any(results) else ""
        return {position: box._replace(formula=title + box.formula, siblings=tuple(siblings))}

    def _is_silent(self, position: int) -> bool:
        """Whether it needs no box: it is a leaf, a view, a plain copy or a conversion that nobody wrote."""
        item = self._items[position]
        if item.op is COPY:
            operand = self._items[item.inputs[0]]
            is_copy = (operand.layout.shape, operand.layout.dtype) == (item.layout.shape, item.layout.dtype)
            return is_copy or item.is_inner or operand.op is ops.SCALAR
        return isinstance(item.op, ops.Reindex) or item.op is ops.LOAD or item.op is ops.SCALAR

    def _members(self, position: int) -> set[int]:
        """The item, and what its call computes for it here. Other kernels may have the rest."""
        found, item = [position], self._items[position]
        results = item.within if item.is_inner else {position}
        for member in found:
            found += [
                x
                for x in dict.fromkeys(self._items[member].inputs)
                if x in self._chosen and x not in self._stored and x not in found
                if self._items[x].within & results
            ]
        return set(found)

    def _is_call(self, position: int, members: set[int]) -> bool:
        item, work = self._items[position], [p for p in members if not self._is_silent(p)]
        if isinstance(item.op, ops.Loop):  # whose own formula says more
            return False
        if isinstance(item.op, ops.Compact) and item.source and not item.source.callee:
            return False  # maps that were written after `x[mask]` are done before it
        if item.is_backward:  # that of a map reads best as a formula
            reads_hidden = any(x in self._hidden for p in members for x in self._items[p].inputs)
            is_maps = all(isinstance(self._items[p].op, Operator) for p in work)
            return reads_hidden or (len(work) > 1 and not is_maps)
        has_no_formula = isinstance(item.op, ops.Concat | ops.Gather | ops.Scatter) or item.op is ops.IOTA
        return has_no_formula or any(p != position for p in work)

    def _operand(self, position: int) -> Formula:
        item = self._items[position]
        if item.op is ops.SCALAR:
            return Formula([item.text], UNARY if item.text.startswith("-") else ATOM)
        if item.memory:
            return Formula([self._arrays.setdefault(item.memory.identity, position), item.text])
        return self._inline.get(position) or Formula([self._hidden.get(position, position)])

    def _operation(self, item: Item) -> Formula:
        operands = list(map(self._operand, item.inputs))
        if item.op is ops.SCALAR:
            return Formula([item.text])
        if isinstance(item.op, ops.Reindex):
            if item.text.startswith(".broadcast_to") and (item.is_inner or item.is_backward):
                return operands[0]
            return operands[0].followed_by(item.text)
        if item.op is COPY:
            before = self._items[item.inputs[0]]
            if item.is_inner or before.op is ops.SCALAR or before.layout.dtype == item.layout.dtype:
                return operands[0]
        return applied(item.op, operands, item.layout.dtype)

    def _call(self, position: int) -> Formula:
        item, inside = self._items[position], self._calls[position]
        assert item.source
        given = dict.fromkeys(x for p in sorted(inside) for x in self._items[p].inputs if x not in inside)
        operands = []
        for operand in given:
            formula = self._operand(operand)
            if self._items[operand].op is ops.LOAD and self._items[operand].is_inner:
                formula = Formula(formula.parts[:1])  # the call itself took the view
            if self._items[operand].op is not ops.SCALAR and formula not in operands:
                operands.append(formula)
        return called(item.source.callee or ops.name(item.op), operands)

    def _box(self, position: int, formula: Formula) -> Box:
        item, source = self._items[position], self._items[position].source
        text, operands = self._resolved(formula)
        is_call, note = position in self._calls, ""
        if source and item.is_backward:
            note = f"gradient of {source.outline or source.callee or 'an operator'}"
            if is_call:
                text, note, operands = note, "", dict.fromkeys(operands, "")
        elif source and is_call:
            given = {x for p in self._calls[position] for x in self._items[p].inputs}
            # A map that was written into an operand is not in the call's source.
            if source.outline and all(self._is_silent(x) for x in given if x in self._inline):
                text, operands = source.outline, dict.fromkeys(operands, "")
            is_part = item.is_inner or any(self._is_left_out(x, position) for x in given)
            note = "(part of it)" if is_part else ""
        elif source and (
            item.is_inner or any(position in self._items[x].within for x in self._work_in(item))
        ):
            note = source.callee and f"in {source.callee}"
        kind = "composition" if is_call else "mapper" if item.op is ops.SCALAR else ops.kind(item.op)
        return Box(item, text, note, kind, operands)

    def _is_left_out(self, operand: int, position: int) -> bool:
        item = self._items[operand]
        return position in item.within and bool(item.inputs) and operand not in self._calls[position]

    def _work_in(self, item: Item) -> list[int]:
        return [x for x in item.inputs if not self._is_silent(x)]

    def _resolved(self, formula: Formula) -> tuple[str, dict[int, str]]:
        """Operands go by their names. Those that names do not tell apart are numbered, as are their edges."""
        names = {p: name_of(self._items[p]) for p in formula.parts if isinstance(p, int)}
        counts = Counter(names.values())
        signs = {part.strip() for part in formula.parts if isinstance(part, str)} - {""}
        commutes = len(signs) == 1 and signs <= _COMMUTING
        unclear = [] if commutes else [p for p, name in names.items() if counts[name] > 1]
        marks = dict.fromkeys(names, "") | {p: _mark(number) for number, p in enumerate(unclear)}
        words = (x if isinstance(x, str) else names[x] + marks[x] or HOLE for x in formula.parts)
        return "".join(words), marks


def _mark(number: int) -> str:
    return chr(ord("①") + number) if number < 20 else f"#{number + 1}"
