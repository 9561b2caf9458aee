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
from lazyexpr.transforms.tracing.conditions import Conditions

MISSING = object()
_PLAIN_FUNCTIONS = types.FunctionType, type(np.sum)  # which gain attributes only in their `__dict__`
_EQUAL_ONLY_IF_ALIKE = {types.FunctionType, property, staticmethod, classmethod, str, types.NoneType}
_EQUAL_ONLY_IF_ALIKE |= {types.GetSetDescriptorType, types.MemberDescriptorType}
_MOST_SPELT_OUT = 16  # entries of a dict
_IMMUTABLE_TYPE = 1 << 8  # among the flags of a class


class Snapshot:
    """Each method that starts to watch a place returns what is there now."""

    def __init__(self) -> None:
        self.conditions = Conditions()
        self._require = self.conditions.require
        self._absent: dict[Any, set[str]] = {}  # the attributes that a function lacks
        self._watched_entries: set[tuple[int, str]] = set()

    @functools.cached_property
    def is_unchanged(self) -> Callable[[], bool]:
        """Nothing can be added once this has been used."""
        return self.conditions.as_function()

    def entry(self, namespace: dict[str, Any], name: str) -> Any:
        value = namespace.get(name, MISSING)
        if (key := (id(namespace), name)) not in self._watched_entries:
            self._watched_entries.add(key)
            self._require("{}.get({}, {}) is {}", namespace, name, MISSING, value)
        return value

    def function(self, function: types.FunctionType) -> list[Any]:
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            self._require(f"{{}}.{name} is {{}}", function, getattr(function, name))
        return [function.__defaults__, function.__kwdefaults__]

    def attribute(self, owner: Any, name: str) -> Any:
        holder, value = _weakly(owner), getattr(owner, name, MISSING)
        if value is MISSING and _takes_no_attributes(owner):
            return value
        if value is MISSING and type(owner) in _PLAIN_FUNCTIONS:
            if owner not in self._absent:
                self._require("{}.isdisjoint({}.__dict__)", self._absent.setdefault(owner, set()), owner)
            self._absent[owner].add(name)
        elif type(value) is str:  # C makes names anew, so strings need only be equal
            self._require("type(now := getattr({}(), {}, None)) is str and now == {}", holder, name, value)
        else:
            self._require("getattr({}(), {}, {}) is {}", holder, name, MISSING, value)
        return value

    def cell(self, cell: types.CellType) -> Any:
        value = contents_of(cell)
        if value is MISSING:
            self._require("{}({}) is {}", contents_of, cell, MISSING)
        else:
            self._require("{}.cell_contents is {}", cell, value)
        return value

    def container(self, container: list[Any] | set[Any] | dict[Any, Any]) -> list[Any]:
        if (
            type(container) is dict
            and len(container) <= _MOST_SPELT_OUT
            and all(type(x) is str for x in container)
        ):
            self._require("[*{}] == {}", container, list(container))
            return [*container, *(self.entry(container, key) for key in container)]
        if isinstance(container, dict):
            return self._members(lambda: (*container, *container.values()))
        return self._members(lambda: container)

    def array(self, array: NDArray[Any]) -> None:
        """Its elements are free to change."""
        self._require("{}({}) == {}", _described, array, _described(array))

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

        self._require("{}()", is_unchanged)

    def instance(self, instance: Any, slots: list[types.MemberDescriptorType]) -> list[Any]:
        """It is held weakly if it can be, so it is free to die."""
        holder, attributes = _weakly(instance), getattr(instance, "__dict__", None)
        self._require("type({}()) is {}", holder, type(instance))
        if attributes is not None:
            self._require("getattr({}(), '__dict__', None) is {}", holder, attributes)
        held = self._members(lambda: [slot_value(holder(), slot) for slot in slots]) if slots else []
        return [attributes, *held]

    def _members(self, members: Callable[[], Collection[Any]]) -> list[Any]:
        before = list(members())

        def is_unchanged() -> bool:
            now = members()
            return len(now) == len(before) and all(map(operator.is_, now, before))

        self._require("{}()", is_unchanged)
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


def _described(array: NDArray[Any]) -> tuple[Any, ...]:
    return address_of(array), array.shape, array.strides, array.dtype, array.flags.num


def _weakly(target: Any) -> Callable[[], Any]:
    return weakref.ref(target) if type(target).__weakrefoffset__ else lambda: target
