"""Sizes that record what the planner does with them, so that it can be done again for other sizes.

Arithmetic on a symbol gives another. A comparison gives a plain bool, and leaves a *guard*: the record
holds for the sizes that answer every comparison alike. A symbol is no subclass of int, so nothing can
read its value unseen: as an index, or as text, it is *pinned* to that value, and any other use raises.
"""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])

FUNCTIONS: dict[str, Callable[..., Any]] = {}  # that the lines of a record call


class _Line(NamedTuple):
    text: str
    defines: str | None  # None for a guard
    uses: tuple[str, ...]


class Record:
    """What was computed from some sizes and asked of them, in order, as lines of Python."""

    def __init__(self, sizes: Iterable[int]) -> None:
        self.sizes = [Symbol(self, f"s{number}", size) for number, size in enumerate(sizes)]
        self.parameters = [size.name for size in self.sizes]
        self._lines: list[_Line] = []
        self._values: dict[str, Symbol] = {}
        self._guards: set[str] = set()

    def define(self, form: str, value: Any, *operands: Any) -> Any:
        """`value`, which is what `form` makes of the operands."""
        if not any(map(_is_open, operands)):
            return value
        names = tuple(map(_name, operands))
        text = form.format(*names)
        if (symbol := self._values.get(text)) is None:
            symbol = self._values[text] = Symbol(self, f"v{len(self._values)}", value)
            self._lines.append(_Line(f"{symbol.name} = {text}", symbol.name, names))
        return symbol

    def require(self, left: Symbol, relation: str, right: Any) -> None:
        names = left.name, _name(right)
        text = f"{names[0]} {relation} {names[1]}"
        if text in self._guards or names[0] == names[1] or not (left.is_open or _is_open(right)):
            return
        self._guards.add(text)
        self._lines.append(_Line(f"if not {text}: return None", None, names))
        if relation == "==" and type(left.value) is type(_value(right)):
            # From here on one stands for both, which spares most later guards.
            kept, dropped = sorted((left, right), key=_seniority)
            dropped.name, dropped.is_open = _name(kept), _is_open(kept)

    def lines(self, results: Iterable[str]) -> list[str]:
        """Every guard, and the arithmetic that they and the symbols named in `results` need."""
        needed, kept = set(results), []
        for text, defines, uses in reversed(self._lines):
            if defines is None or defines in needed:
                needed.update(uses)
                kept.append(text)
        return kept[::-1]


def _arithmetic(
    sign: str, function: Callable[[Any, Any], Any], neutral: int | None = None
) -> Iterator[Callable[[Symbol, Any], Any]]:
    """An operator's method, and then its reflection."""
    form, commutes = f"{{}} {sign} {{}}", sign in ("+", "*")

    def forward(left: Symbol, right: Any) -> Any:
        if type(right) not in _NUMBERS:
            return NotImplemented
        if type(right) is int and right == neutral and type(left.value) is int:
            return left
        return left.record.define(form, function(left.value, _value(right)), left, right)

    def reflected(right: Symbol, left: Any) -> Any:
        if type(left) not in _NUMBERS:
            return NotImplemented
        return right.record.define(form, function(left, right.value), left, right)

    yield forward
    yield forward if commutes else reflected


def _comparison(function: Callable[[Any, Any], bool], if_true: str, if_false: str) -> Any:
    def compare(left: Symbol, right: Any) -> Any:
        if type(right) not in _NUMBERS:
            return NotImplemented
        answer = function(left.value, _value(right))
        left.record.require(left, if_true if answer else if_false, right)
        return answer

    return compare


class Symbol:
    """A number that depends on the sizes. It has no hash, so it cannot stray into a cache."""

    __slots__ = ("is_open", "name", "record", "value")

    def __init__(self, record: Record, name: str, value: Any) -> None:
        self.record = record
        self.name = name
        self.value = value
        self.is_open = True  # until a guard fixes its value

    __add__, __radd__ = _arithmetic("+", operator.add, neutral=0)
    __sub__, __rsub__ = _arithmetic("-", operator.sub, neutral=0)
    __mul__, __rmul__ = _arithmetic("*", operator.mul, neutral=1)
    __floordiv__, __rfloordiv__ = _arithmetic("//", operator.floordiv, neutral=1)
    __truediv__, __rtruediv__ = _arithmetic("/", operator.truediv)
    __mod__, __rmod__ = _arithmetic("%", operator.mod)
    __lshift__, __rlshift__ = _arithmetic("<<", operator.lshift)

    __eq__ = _comparison(operator.eq, "==", "!=")
    __ne__ = _comparison(operator.ne, "!=", "==")
    __lt__ = _comparison(operator.lt, "<", ">=")
    __le__ = _comparison(operator.le, "<=", ">")
    __gt__ = _comparison(operator.gt, ">", "<=")
    __ge__ = _comparison(operator.ge, ">=", "<")

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __neg__(self) -> Any:
        return self.record.define("-{}", -self.value, self)

    def __abs__(self) -> Any:
        return self.record.define("abs({})", abs(self.value), self)

    def __divmod__(self, divisor: Any) -> tuple[Any, Any]:
        return self // divisor, self % divisor

    def bit_length(self) -> Any:
        return self.record.define("{}.bit_length()", self.value.bit_length(), self)

    def pinned(self) -> Any:
        self.record.require(self, "==", self.value)
        return self.value

    def __index__(self) -> int:
        return operator.index(self.pinned())

    def __repr__(self) -> str:
        return repr(self.pinned())

    def __reduce__(self) -> tuple[type, tuple[Any]]:
        return type(self.value), (self.pinned(),)


_NUMBERS = {Symbol, int, float, bool}


def _is_open(operand: Any) -> bool:
    return type(operand) is Symbol and operand.is_open


def _value(operand: Any) -> Any:
    return operand.value if type(operand) is Symbol else operand


def _name(operand: Any) -> str:
    return operand.name if type(operand) is Symbol else f"({operand!r})"


def _seniority(operand: Any) -> tuple[bool, int, str]:
    return _is_open(operand), len(_name(operand)), _name(operand)


def _recorded(function: _Function) -> _Function:
    """A function whose calls go into the record whole, so that what it does inside leaves no guard."""
    FUNCTIONS[function.__name__] = function

    def call(*operands: Any) -> Any:
        for operand in operands:
            if type(operand) is Symbol:
                form = f"{function.__name__}({', '.join(['{}'] * len(operands))})"
                return operand.record.define(form, function(*map(_value, operands)), *operands)
        return function(*operands)

    return cast(_Function, call)


# For integers that go on into more arithmetic, where the built-ins would guard on which one wins.
least = _recorded(min)
most = _recorded(max)
gcd = _recorded(math.gcd)


@_recorded
def words(*numbers: int) -> bytes:
    return struct.pack(f"{len(numbers)}q", *numbers)


@_recorded
def text(form: str, *values: object) -> str:
    return form.format(*values)


@_recorded
def plural(noun: str, count: int) -> str:
    return f"{count} {noun}{'s' * (count > 1)}"
