"""Python numbers that `fuse` passes to a function, which stay arguments of its kernels.

Arithmetic on one is remembered, to be redone for other values, and a comparison must come out the same
again. Any other use, such as an index, *pins* the arguments that it came from, so that the trace serves only
their values. They are not subclasses of float and int, whose values C code could read unnoticed.
"""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from lazyexpr.dtypes import F64, DType

WEAK = (int, float, complex)  # Python's own numbers, which take on the other operand's dtype


class Formulas:
    """The numbers of one call: its arguments, and then each one that was derived from them."""

    def __init__(self) -> None:
        self.steps: list[tuple[Callable[..., Any], tuple[Any, ...], type]] = []
        self.pinned: set[int] = set()
        self._arguments: list[Any] = []
        self._decisions: dict[int, bool] = {}  # by place
        self._count = 0

    def argument(self, value: Any) -> TracedNumber:
        self._arguments.append(value)
        return self._new(value, frozenset([self._count]))

    def derive(self, function: Callable[..., Any], operands: tuple[Any, ...]) -> TracedNumber:
        sources = frozenset[int]().union(*(x.sources for x in operands if type(x) in _CLASSES))
        with self.pinned_by_errors(sources):
            value = function(*(x.value if type(x) in _CLASSES else x for x in operands))
        self.steps.append((function, operands, type(value)))
        return self._new(value, sources)

    def decide(self, test: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
        """The real answer. The trace then serves the numbers that give the same."""
        answer = self.derive(test, operands)
        self._decisions[answer.place] = answer.value
        return answer.value

    @contextlib.contextmanager
    def pinned_by_errors(self, sources: frozenset[int]) -> Iterator[None]:
        """Whatever catches one depends on the values."""
        try:
            yield
        except (ArithmeticError, ValueError):
            self.pinned |= sources
            raise

    def suit(self, arguments: Sequence[Any]) -> bool:
        """Whether the function would go the same way with these, until it ends or its arithmetic fails."""
        if self.pinned and any(
            repr(arguments[place]) != repr(self._arguments[place]) for place in self.pinned
        ):
            return False
        if self._decisions:
            with contextlib.suppress(ArithmeticError, ValueError, TypeError):
                redone = enumerate(self._derived(list(arguments)), len(arguments))
                return all(value == self._decisions[k] for k, value in redone if k in self._decisions)
        return True

    def _new(self, value: Any, sources: frozenset[int]) -> TracedNumber:
        self._count += 1
        return (TracedInteger if type(value) is int else TracedNumber)(self, self._count - 1, value, sources)

    def redo(self, arguments: Sequence[Any]) -> list[Any]:
        return [*arguments, *self._derived(list(arguments))] if self.steps else list(arguments)

    def _derived(self, values: list[Any]) -> Iterator[Any]:
        for function, operands, kind in self.steps:
            values.append(function(*[values[x.place] if type(x) in _CLASSES else x for x in operands]))
            if type(values[-1]) is not kind:
                raise ArithmeticError("a power changed its type")
            yield values[-1]


class TracedNumber:
    def __init__(self, formulas: Formulas, place: int, value: Any, sources: frozenset[int]) -> None:
        self.formulas = formulas
        self.place = place
        self.value = value
        self.sources = sources

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.value)

    def pin(self) -> Any:
        self.formulas.pinned |= self.sources
        return self.value

    def __getattr__(self, name: str) -> Any:
        return getattr(self.pin(), name)

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> Any:
        return np.array(self.pin(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and not options and all(map(is_number, inputs)):
            kinds = tuple(x.__class__ if x.__class__ in WEAK else F64 for x in inputs)
            if ufunc.nout == 1 and not ufunc.signature and ufunc.resolve_dtypes((*kinds, None))[-1] == F64:
                return self.formulas.derive(ufunc, inputs)
        return getattr(ufunc, method)(*map(plain, inputs), **options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        """Only a real Python number takes on an ndarray's dtype. Tensors take this one as it is."""
        if not all(issubclass(kind, np.ndarray | TracedNumber) for kind in types):
            return NotImplemented
        return function._implementation(*_all_plain(arguments), **_all_plain(options))

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return type(self.value), (self.pin(),)


class TracedInteger(TracedNumber):
    def __index__(self) -> int:
        return operator.index(self.pin())


_CLASSES = (TracedNumber, TracedInteger)


def is_traced(value: Any) -> bool:
    return type(value) in _CLASSES


def is_number(value: Any) -> bool:
    """Whether arithmetic on it can be redone. It may be traced."""
    return value.__class__ in WEAK or value.__class__ is np.float64


def plain(value: Any) -> Any:
    return value.pin() if is_traced(value) else value


def _all_plain(value: Any) -> Any:
    if type(value) is dict:
        return {key: _all_plain(item) for key, item in value.items()}
    return type(value)(map(_all_plain, value)) if type(value) in (list, tuple) else plain(value)


class TracedBytes(bytes):
    """A scalar node's data that will differ from call to call, and so equals no other."""

    number: TracedNumber
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        return self is other


def _is_tensor(value: Any) -> bool:
    """By its methods, since the class belongs to a higher layer."""
    return hasattr(type(value), "to_device") and not isinstance(value, np.ndarray | np.generic)


def _operator(
    function: Callable[..., Any], reflected: bool = False, is_test: bool = False
) -> Callable[..., Any]:
    def method(self: TracedNumber, *others: Any) -> Any:
        operands = (*others, self) if reflected else (self, *others)
        if all(map(is_number, others)):
            return (self.formulas.decide if is_test else self.formulas.derive)(function, operands)
        if any(map(_is_tensor, others)):
            return NotImplemented  # it takes the number as it is
        return function(*map(plain, operands))

    return method


def _pinning(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: function(*map(plain, operands))


for _name in ("neg", "pos", "abs", "invert"):
    setattr(TracedNumber, f"__{_name}__", _operator(getattr(operator, _name)))
for _name in "add sub mul truediv floordiv mod pow and or xor lshift rshift".split():  # noqa: SIM905
    _function = pow if _name == "pow" else getattr(operator, f"__{_name}__")
    setattr(TracedNumber, f"__{_name}__", _operator(_function))
    setattr(TracedNumber, f"__r{_name}__", _operator(_function, reflected=True))
for _function in (bool, operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne):
    setattr(TracedNumber, f"__{_function.__name__}__", _operator(_function, is_test=True))
for _function in (
    *(int, float, complex, str, repr, format, hash, round, divmod),
    *(math.floor, math.ceil, math.trunc),
):
    setattr(TracedNumber, f"__{_function.__name__}__", _pinning(_function))
TracedNumber.__rdivmod__ = _pinning(lambda right, left: divmod(left, right))  # type: ignore[attr-defined]
