"""Building a composition again without its checks, its promotion and its arithmetic on shapes."""

import functools
from collections.abc import Callable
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


def templated(build: _Build, rereads: bool = False) -> _Build:
    """For a function of a node and of settings, which looks only at the node's layout and gives no warning.

    Its result must be more than a map. `rereads` is as for `growth.came_round`.
    """

    @functools.lru_cache(maxsize=1024, typed=True)
    def steps_for(layout: Layout, *settings: Any) -> list[_Step]:
        places, steps = {(stand_in := Node(IOTA, (), layout)): 0}, []

        def place_of(node: Node) -> int:
            if node not in places:
                inputs = node.data if node.op is SCALAR else tuple(map(place_of, node.inputs))
                steps.append((node.op, node.layout, inputs))
                places[node] = len(steps)
            return places[node]

        place_of(build(stand_in, *settings))
        return steps

    @functools.wraps(build)
    def built(x: Node, *settings: Any) -> Node:
        if x.layout.shape and (_PLAIN.issuperset(map(type, settings)) or all(map(_is_plain, settings))):
            nodes = [x]
            for op, layout, inputs in steps_for(x.layout, *settings):
                if op is SCALAR:
                    nodes.append(scalar(layout, inputs))
                elif type(op) is Reindex:
                    nodes.append(view_node(nodes[inputs[0]], layout, op.offset))
                elif len(inputs) == 1:
                    nodes.append(Node(op, (nodes[inputs[0]],), layout))
                else:
                    nodes.append(Node(op, tuple([nodes[place] for place in inputs]), layout))
            node = nodes[-1]
        else:
            node = build(x, *settings)
        if x.inputs and node.weight > growth.LIGHTEST_TURN:
            growth.came_round(node, (x,), rereads)
        return node

    return cast(_Build, built)


def _is_plain(setting: Any) -> bool:
    return type(setting) in _PLAIN or (type(setting) is tuple and all(type(n) is int for n in setting))
