"""Building a composition again without its checks, its promotion and its arithmetic on shapes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from lazyexpr.api.core.handle import view_node
from lazyexpr.engine import growth
from lazyexpr.expression.layout import Layout
from lazyexpr.expression.node import Node, scalar
from lazyexpr.expression.operations import IOTA, SCALAR, Operation, Reindex

_Build = TypeVar("_Build", bound=Callable[..., Node])
_Step = tuple[Operation, Layout, Any]  # with a scalar's value, or else the places of the inputs

_PLAIN = frozenset({int, bool, float, str, type(None), *(type(np.dtype(code)) for code in "?bhilBHILefdFD")})


def _recorded(build: Callable[..., Node], layouts: Sequence[Layout]) -> list[_Step]:
    stand_ins = [Node(IOTA, (), layout) for layout in layouts]
    places = {node: place for place, node in enumerate(stand_ins)}
    steps: list[_Step] = []

    def place_of(node: Node) -> int:
        if node not in places:
            inputs = node.data if node.op is SCALAR else tuple(map(place_of, node.inputs))
            steps.append((node.op, node.layout, inputs))
            places[node] = len(places)
        return places[node]

    place_of(build(*stand_ins))
    return steps


def _replayed(steps: list[_Step], nodes: list[Node]) -> Node:
    for op, layout, inputs in steps:
        if op is SCALAR:
            nodes.append(scalar(layout, inputs))
        elif type(op) is Reindex:
            nodes.append(view_node(nodes[inputs[0]], layout, op.offset))
        elif len(inputs) == 1:
            nodes.append(Node(op, (nodes[inputs[0]],), layout))
        else:
            nodes.append(Node(op, tuple([nodes[place] for place in inputs]), layout))
    return nodes[-1]


def templated(build: _Build, rereads: bool = False) -> _Build:
    """For a function of a node and of settings, which looks only at the node's layout and gives no warning.

    Its result must be more than a map. `rereads` is as for `growth.came_round`.
    """

    @functools.lru_cache(maxsize=1024, typed=True)
    def steps_for(layout: Layout, *settings: Any) -> list[_Step]:
        return _recorded(lambda x: build(x, *settings), [layout])

    @functools.wraps(build)
    def built(x: Node, *settings: Any) -> Node:
        if x.layout.shape and (_PLAIN.issuperset(map(type, settings)) or all(map(_is_plain, settings))):
            node = _replayed(steps_for(x.layout, *settings), [x])
        else:
            node = build(x, *settings)
        if x.inputs and node.weight > growth.LIGHTEST_TURN:
            growth.came_round(node, (x,), rereads)
        return node

    return cast(_Build, built)


def templated_on_several(build: _Build) -> _Build:
    """The same for a function of a sequence of nodes, which it may reread, and of hashable settings."""

    @functools.lru_cache(maxsize=256)
    def steps_for(layouts: tuple[Layout, ...], *settings: Any) -> list[_Step]:
        return _recorded(lambda *nodes: build(nodes, *settings), layouts)

    @functools.wraps(build)
    def built(nodes: Sequence[Node], *settings: Any) -> Node:
        node = _replayed(steps_for(tuple([x.layout for x in nodes]), *settings), list(nodes))
        growth.came_round(node, nodes, rereads=True)
        return node

    return cast(_Build, built)


def _is_plain(setting: Any) -> bool:
    return type(setting) in _PLAIN or (type(setting) is tuple and all(type(n) is int for n in setting))
