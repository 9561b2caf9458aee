"""The lists and dicts among a fused function's arguments, which keep their identity through a call."""

import operator
from collections.abc import Callable
from typing import Any

from lazyexpr.api.core.trees import is_branch, map_items, subtrees
from lazyexpr.transforms.tracing.trace import Container


def containers_in(tree: Any) -> list[Any]:
    return [each for each in subtrees(tree) if is_branch(each) and not isinstance(each, tuple)]


class Loan:
    """A tree as the function sees it. A list or dict is copied only if a leaf in it must be replaced."""

    def __init__(self, tree: Any, substitute: Callable[[Any], Any]) -> None:
        self._substitute = substitute
        self._copies: dict[int, Any] = {}  # by the original's identity
        self.tree = self._lent(tree)
        self._originals, self._containers = containers_in(tree), containers_in(self.tree)
        self._places = {id(container): place for place, container in enumerate(self._containers)}
        self._before = list(map(_members, self._containers))

    def _lent(self, tree: Any) -> Any:
        if not is_branch(tree):
            return self._substitute(tree)
        copy = map_items(self._lent, tree)
        return tree if _holds(copy, _members(tree)) else self._copies.setdefault(id(tree), copy)

    def changed(self) -> list[int]:
        """The places of the containers that the function changed."""
        places = self._places.values()
        return [place for place in places if not _holds(self._containers[place], self._before[place])]

    def originals(self) -> dict[int, Any]:
        """The caller's own containers, by the identities of those that were lent."""
        return {identity: self._originals[place] for identity, place in self._places.items()}

    def write_back(self, replace: Callable[[Any], Any]) -> None:
        for place in self.changed():
            original, contents = self._originals[place], replace(self._containers[place].copy())
            original.clear()
            (original.update if isinstance(original, dict) else original.extend)(contents)

    def marked(self, tree: Any) -> Any:
        """With a leaf that names its place for each container that was lent."""
        if id(tree) in self._places:
            return Container(self._places[id(tree)])
        return map_items(self.marked, tree) if is_branch(tree) else tree


def with_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """As `map_leaves`, but a branch in which no leaf changes is the same object."""
    if not is_branch(tree):
        return function(tree)
    copy = map_items(lambda item: with_leaves(function, item), tree)
    return tree if _holds(copy, _members(tree)) else copy


def _members(branch: Any) -> list[Any]:
    return [*branch, *branch.values()] if isinstance(branch, dict) else list(branch)


def _holds(branch: Any, members: list[Any]) -> bool:
    now = _members(branch)
    return len(now) == len(members) and all(map(operator.is_, now, members))
