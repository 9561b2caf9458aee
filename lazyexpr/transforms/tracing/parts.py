"""A call's arguments as a flat list, and the structure that held them.

A *record* is an instance that consists of its `__dict__`. One that is *opened* counts as a container, so its
arrays and numbers are arguments: a trace then serves any record like it, and may assign to its attributes.
"""

import types
import weakref
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

import numpy as np

from lazyexpr.api.core.trees import is_branch
from lazyexpr.api.tensor import Tensor
from lazyexpr.transforms.tracing import library
from lazyexpr.transforms.tracing.library import is_immutable

COMMON_LEAVES = frozenset({np.ndarray, Tensor, float, int, bool, str, types.NoneType, np.float64})
_MOST_PARTS = 256  # with records among them: each call looks at all, though the function may use few

_are_records: weakref.WeakKeyDictionary[type, bool] = weakref.WeakKeyDictionary()


class _TooLarge(Exception):
    pass


class Parts:
    __slots__ = ("_opens_records", "_places", "containers", "has_records", "leaves", "objects", "structure")

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any], opens_records: bool) -> None:
        self.structure: list[Any] = [len(args), *kwargs]  # hashable, and holding no object of the user's
        self.leaves: list[Any] = []
        self.containers: list[Any] = []  # the lists, dicts and opened records, each once
        self.objects: list[Any] = []  # that the structure knows by identity: classes and keys
        self.has_records = False
        self._opens_records = opens_records
        self._places: dict[int, int] = {}
        try:
            self._add_all((*args, *kwargs.values()))
        except _TooLarge:
            Parts.__init__(self, args, kwargs, opens_records=False)

    def _add_all(self, items: Iterable[Any]) -> None:
        for x in items:
            kind = type(x)
            if kind in COMMON_LEAVES:
                self.leaves.append(x)
            elif id(x) in self._places:
                self.structure += (len(self.leaves), "again", self._places[id(x)])
            elif self._opens_records and is_record(kind):
                self.has_records = True
                self._open(x, [attributes_of(x)])
            elif is_branch(x):
                self._open(x, x.values() if isinstance(x, dict) else x)
            else:
                self.leaves.append(x)

    def _open(self, branch: Any, items: Any) -> None:
        kind = type(branch)
        if self.has_records and len(self.containers) + len(self.leaves) + len(items) > _MOST_PARTS:
            raise _TooLarge
        self.structure += (len(self.leaves), id(kind))
        if not isinstance(branch, tuple):
            self._places[id(branch)] = len(self.containers)
            self.containers.append(branch)
        if kind is dict or kind is OrderedDict:
            self.structure.append((*[key if type(key) is str else self._name(key) for key in branch],))
        elif kind is not tuple and kind is not list:
            self.objects.append(kind)
        self._add_all(items)
        self.structure += (len(self.leaves), "end")

    def _name(self, key: Any) -> Any:
        if is_immutable(key):
            return type(key), repr(key)
        self.objects.append(key)
        return id(key)


def is_record(kind: type) -> bool:
    if (answer := _are_records.get(kind)) is None:
        is_plain = all(map(library.is_users_class, kind.__mro__[:-1]))
        has_only_a_dict = is_plain and bool(kind.__dictoffset__) and not library.slots_of(kind)
        _are_records[kind] = answer = has_only_a_dict or kind is types.SimpleNamespace
    return answer


def attributes_of(record: Any) -> dict[str, Any]:
    return object.__getattribute__(record, "__dict__")  # type: ignore[no-any-return]
