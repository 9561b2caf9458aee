"""The arguments that a traced function gets, and its assignments to the containers among them."""

import operator
import types
from typing import Any, NamedTuple

from lazyexpr.api.core.trees import is_branch
from lazyexpr.engine.numbers import WEAK, Formulas
from lazyexpr.transforms.tracing.arguments import Arguments
from lazyexpr.transforms.tracing.mirror import Mirror
from lazyexpr.transforms.tracing.parts import attributes_of
from lazyexpr.transforms.tracing.snapshot import MISSING


class Change(NamedTuple):
    place: int  # among the call's containers
    key: Any
    value: Any


class Loan:
    """As the mirror would give the arguments, but with traced numbers unless it `pins` those."""

    def __init__(self, arguments: Arguments, mirror: Mirror, formulas: Formulas, pins: bool) -> None:
        self._mirror, self._formulas, self._pins = mirror, formulas, pins
        self._containers = arguments.containers
        self._may_store_arrays = arguments.has_one_kind
        self._places = {id(x): place for place, x in enumerate(self._containers)}
        self._as_lent: list[tuple[int, Any, list[Any], list[Any]]] = []  # a place, a twin, its keys and items
        args, kwargs = arguments.tree
        self.args = list(map(self._lent, args))
        self.kwargs = {name: self._lent(x) for name, x in kwargs.items()}

    def changes(self) -> list[Change] | None:
        """None if a replay cannot make them: it only replaces items, and adds those that have names."""
        found = []
        for place, twin, old_keys, old_items in self._as_lent:
            keys, items = _keys(twin), _items(twin)
            added = keys[len(old_keys) :]
            is_in_order = operator.is_ if isinstance(twin, dict) else operator.eq
            if len(keys) < len(old_keys) or not all(map(is_in_order, keys, old_keys)):
                return None
            if any(type(key) is not str for key in added):
                return None
            pairs = zip(keys, items, old_items + [MISSING] * len(added), strict=True)
            found += [
                Change(place, self._mirror.original(k, k), new) for k, new, old in pairs if new is not old
            ]
        return found if self._may_store_arrays or not found else None

    def _lent(self, x: Any) -> Any:
        if type(x) in WEAK:
            number = self._formulas.argument(x)
            return number.pin() if self._pins else number
        if isinstance(x, tuple) and is_branch(x):
            return tuple.__new__(self._mirror(type(x)), list(map(self._lent, x)))
        if id(x) not in self._places or self._mirror.has_twin(x):
            return self._mirror(x)
        return self._filled(type(x)(), x) if is_branch(x) else self._record(x)

    def _filled(self, twin: Any, container: Any) -> Any:
        self._mirror.pair(container, twin)
        if isinstance(container, dict):
            twin.update([(self._mirror(key), self._lent(item)) for key, item in container.items()])
        else:
            twin.extend(map(self._lent, container))
        self._as_lent.append((self._places[id(container)], twin, _keys(twin), _items(twin)))
        return twin

    def _record(self, record: Any) -> Any:
        base: Any = types.SimpleNamespace if type(record) is types.SimpleNamespace else object
        twin = self._mirror.pair(record, base.__new__(self._mirror(type(record))))
        if self._mirror.has_twin(attributes := attributes_of(record)):  # they are shared
            object.__setattr__(twin, "__dict__", self._mirror(attributes))
        else:
            self._filled(attributes_of(twin), attributes)
        self._mirror.watch_instance(twin, [])
        return twin


def _keys(container: Any) -> list[Any]:
    return list(container if isinstance(container, dict) else range(len(container)))


def _items(container: Any) -> list[Any]:
    return list(container.values() if isinstance(container, dict) else container)
