"""Putting real values wherever a traced call left stand-ins: in what it returned, and in what it changed."""

import functools
import operator
import types
from collections import deque
from collections.abc import Callable
from typing import Any

from lazyexpr.api.tensor import Tensor
from lazyexpr.engine.numbers import is_traced
from lazyexpr.transforms.tracing.library import Transparent, is_immutable, slots_of
from lazyexpr.transforms.tracing.snapshot import MISSING, contents_of, slot_value


class Replacer:
    """Gives the real value for a stand-in. Any other object is mended in place, or else rebuilt."""

    def __init__(self, restore: Callable[[Any], Any], originals: dict[int, Any]) -> None:
        self._restore = restore
        self._done = dict(originals)  # by identity, which starts with the containers that were lent
        self._kept: list[Any] = []  # so that no identity comes twice

    def __call__(self, value: Any) -> Any:
        if id(value) not in self._done:
            self._kept.append(value)
            self._done[id(value)] = value  # it may lead back to itself
            self._done[id(value)] = self._replaced(value)
        return self._done[id(value)]

    def _replaced(self, value: Any) -> Any:
        if isinstance(value, Tensor) or is_traced(value):
            return self._restore(value)
        if is_immutable(value) or isinstance(value, type | types.ModuleType | Transparent):
            return value
        if isinstance(value, tuple | frozenset):
            if (items := self._changed(list(value))) is not None:
                base: Any = tuple if isinstance(value, tuple) else frozenset
                rebuilt = base.__new__(type(value), items)
                getattr(rebuilt, "__dict__", {}).update(getattr(value, "__dict__", {}))
                value = rebuilt
        elif isinstance(value, slice):
            return slice(*items) if (items := self._changed([value.start, value.stop, value.step])) else value
        elif isinstance(value, functools.partial):
            state = self(value.func), self(value.args), self(value.keywords), vars(value)
            value.__setstate__(state)  # type: ignore[attr-defined]
        else:
            self._mend_contents(value)
        self(getattr(value, "__dict__", None))
        for slot in slots_of(type(value)):
            if (held := slot_value(value, slot)) is not MISSING:
                slot.__set__(value, self(held))
        return value

    def _mend_contents(self, value: Any) -> None:
        if isinstance(value, dict):
            if items := self._changed([*value, *value.values()]):
                value.clear()
                for key, item in zip(items, items[len(items) // 2 :], strict=False):
                    value[key] = item
        elif isinstance(value, list | deque | set):
            if items := self._changed(list(value)):
                value.clear()
                (value.update if isinstance(value, set) else value.extend)(items)
        elif isinstance(value, types.CellType):
            if (held := contents_of(value)) is not MISSING and (real := self(held)) is not held:
                value.cell_contents = real
        elif isinstance(value, types.MethodType):
            self._changed([value.__func__, value.__self__])
        elif isinstance(value, types.FunctionType):
            value.__defaults__ = self(value.__defaults__)
            self._changed([value.__kwdefaults__, *(value.__closure__ or ())])

    def _changed(self, items: list[Any]) -> list[Any] | None:
        """The items replaced, unless that changes none of them."""
        replaced = list(map(self, items))
        return None if all(map(operator.is_, replaced, items)) else replaced
