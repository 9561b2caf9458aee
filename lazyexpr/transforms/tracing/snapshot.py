"""The places that a function can read, each with what it held when the function was traced."""

import functools
import operator
import types
import weakref
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazyexpr.api.core.operands import address_of

MISSING = object()
_PLAIN_FUNCTIONS = types.FunctionType, type(np.sum)  # which gain attributes only in their `__dict__`
_EQUAL_ONLY_IF_ALIKE = {types.FunctionType, property, staticmethod, classmethod, str, types.NoneType}
_EQUAL_ONLY_IF_ALIKE |= {types.GetSetDescriptorType, types.MemberDescriptorType}
_IMMUTABLE_TYPE = 1 << 8  # among the flags of a class


class Snapshot:
    """Each method that starts to watch a place returns what is there now."""

    def __init__(self) -> None:
        # The commonest places have lists of their own, which are checked without a call.
        self._entries: list[tuple[dict[str, Any], str, Any]] = []
        self._attributes: list[tuple[Callable[[], Any], str, Any]] = []
        self._absent: dict[Any, set[str]] = {}  # the attributes that a function lacks
        self._functions: list[tuple[types.FunctionType, types.CodeType, Any, Any]] = []
        self._cells: list[tuple[types.CellType, Any]] = []
        self._checks: list[Callable[[], bool]] = []
        self._watched_entries: set[tuple[int, str]] = set()

    def is_unchanged(self) -> bool:
        for namespace, name, value in self._entries:
            if namespace.get(name, MISSING) is not value:
                return False
        for holder, name, value in self._attributes:
            now = getattr(holder(), name, MISSING)  # C makes names anew, so strings need only be equal
            if now is not value and not (type(now) is type(value) is str and now == value):
                return False
        for function, names in self._absent.items():
            if not names.isdisjoint(function.__dict__):
                return False
        for function, code, defaults, keyword_defaults in self._functions:
            if function.__code__ is not code or function.__defaults__ is not defaults:
                return False
            if function.__kwdefaults__ is not keyword_defaults:
                return False
        try:
            for cell, value in self._cells:
                if cell.cell_contents is not value:
                    return False
        except ValueError:  # the variable has been deleted
            return False
        for check in self._checks:  # noqa: SIM110 (a generator would be slower, on every call)
            if not check():
                return False
        return True

    def entry(self, namespace: dict[str, Any], name: str) -> Any:
        value = namespace.get(name, MISSING)
        if (key := (id(namespace), name)) not in self._watched_entries:
            self._watched_entries.add(key)
            self._entries.append((namespace, name, value))
        return value

    def function(self, function: types.FunctionType) -> list[Any]:
        self._functions.append((function, function.__code__, function.__defaults__, function.__kwdefaults__))
        return [function.__defaults__, function.__kwdefaults__]

    def attribute(self, owner: Any, name: str) -> Any:
        holder, value = _weakly(owner), getattr(owner, name, MISSING)
        if value is MISSING and _takes_no_attributes(owner):
            return value
        if value is MISSING and type(owner) in _PLAIN_FUNCTIONS:
            self._absent.setdefault(owner, set()).add(name)
        else:
            self._attributes.append((holder, name, value))
        return value

    def cell(self, cell: types.CellType) -> Any:
        value = contents_of(cell)
        if value is MISSING:
            self._checks.append(lambda: contents_of(cell) is MISSING)
        else:
            self._cells.append((cell, value))
        return value

    def container(self, container: list[Any] | set[Any] | dict[Any, Any]) -> list[Any]:
        if isinstance(container, dict):
            return self._members(lambda: (*container, *container.values()))
        return self._members(lambda: container)

    def array(self, array: NDArray[Any]) -> None:
        """Its elements are free to change."""

        def describe() -> tuple[Any, ...]:
            return address_of(array), array.shape, array.strides, array.dtype, array.flags.num

        before = describe()
        self._checks.append(lambda: describe() == before)

    def class_(self, kind: type) -> None:
        """Most members are equal only to themselves, so one comparison of dicts does for those."""
        members, meta, bases = vars(kind), type(kind), kind.__bases__
        before = dict(members)
        others = [(name, x) for name, x in before.items() if type(x) not in _EQUAL_ONLY_IF_ALIKE]

        def is_unchanged() -> bool:
            for name, value in others:
                if members.get(name, MISSING) is not value:
                    return False
            try:
                return type(kind) is meta and kind.__bases__ is bases and members == before
            except Exception:  # from the `==` of a new member, such as an array
                return False

        self._checks.append(is_unchanged)

    def instance(self, instance: Any, slots: list[types.MemberDescriptorType]) -> list[Any]:
        """It is held weakly if it can be, so it is free to die."""
        holder, attributes = _weakly(instance), getattr(instance, "__dict__", None)
        self._checks.append(functools.partial(_is_still, holder, type(instance), attributes))
        held = self._members(lambda: [slot_value(holder(), slot) for slot in slots]) if slots else []
        return [attributes, *held]

    def _members(self, members: Callable[[], Collection[Any]]) -> list[Any]:
        before = list(members())

        def is_unchanged() -> bool:
            now = members()
            return len(now) == len(before) and all(map(operator.is_, now, before))

        self._checks.append(is_unchanged)
        return before


def contents_of(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def slot_value(instance: Any, slot: types.MemberDescriptorType) -> Any:
    try:
        return slot.__get__(instance, type(instance))
    except (AttributeError, TypeError):  # it is not set, or the instance has died
        return MISSING


def _takes_no_attributes(owner: Any) -> bool:
    if type(owner) is type:
        return all(kind.__flags__ & _IMMUTABLE_TYPE for kind in owner.__mro__)
    return type(owner) is types.BuiltinFunctionType


def _is_still(holder: Callable[[], Any], kind: type, attributes: Any) -> bool:
    instance = holder()
    return type(instance) is kind and (attributes is None or instance.__dict__ is attributes)


def _weakly(target: Any) -> Callable[[], Any]:
    return weakref.ref(target) if type(target).__weakrefoffset__ else lambda: target
