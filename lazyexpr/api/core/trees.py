"""Nested arguments and results: tuples, lists and dicts of anything else, which is a leaf.

Named tuples and ordered dicts count too. Any other subclass may have state or behaviour of its own,
which a rebuilt copy would lose, so it is a leaf.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any


def is_branch(tree: Any) -> bool:
    return type(tree) in (tuple, list, dict, OrderedDict) or (isinstance(tree, tuple) and _is_named(tree))


def _is_named(tree: Any) -> bool:
    return hasattr(tree, "_make") and not getattr(tree, "__dict__", None)


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """The tree rebuilt, with `function` applied to each leaf."""
    kind = type(tree)
    if kind is tuple or kind is list:  # first, since a fused function's results come this way on each call
        return kind([map_leaves(function, item) for item in tree])
    if kind is dict or kind is OrderedDict:
        return kind({key: map_leaves(function, item) for key, item in tree.items()})
    if isinstance(tree, tuple) and _is_named(tree):
        return kind._make([map_leaves(function, item) for item in tree])
    return function(tree)


def map_items(function: Callable[[Any], Any], branch: Any) -> Any:
    """One branch rebuilt, with `function` applied to each item, whether leaf or not."""
    kind = type(branch)
    if isinstance(branch, dict):
        return kind({key: function(item) for key, item in branch.items()})
    return getattr(kind, "_make", kind)(map(function, branch))


def subtrees(tree: Any) -> Iterator[Any]:
    """The tree and all that it holds, with the leaves in the order that `map_leaves` meets them."""
    yield tree
    if is_branch(tree):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from subtrees(item)


def leaves(tree: Any) -> list[Any]:
    return [each for each in subtrees(tree) if not is_branch(each)]
