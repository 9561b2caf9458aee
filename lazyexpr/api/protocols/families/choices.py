"""Elementwise functions that choose between values, and a few formulas."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyexpr.api.core.assignment import deliver
from lazyexpr.api.core.handle import CAST, result, wrap
from lazyexpr.api.core.maps import apply
from lazyexpr.api.core.operands import as_type, node_of, number_node, tensor_of
from lazyexpr.api.functions.creation import placed
from lazyexpr.api.protocols.registry import Work, serves
from lazyexpr.dtypes import DType, native
from lazyexpr.engine.numbers import WEAK
from lazyexpr.expression.layout import common_device, copy_order, dense
from lazyexpr.expression.node import Node


def _copied_to(dtype: DType, device: str, value: Any) -> Node:
    """As `copyto` would convert it."""
    node = node_of(value)
    if not np.can_cast(node.layout.dtype, dtype, "same_kind"):
        raise TypeError(f"Cannot cast from {node.layout.dtype} to {dtype} according to the rule 'same_kind'")
    return as_type(placed(node, device), dtype)


@serves(work=Work.COMPUTES)
def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError("select needs one or more conditions, and as many choices")
    conditions = [node_of(x) for x in condlist]
    if any(x.layout.dtype.kind != "b" for x in conditions):
        raise TypeError("the conditions of select must be boolean")
    choices: list[Any] = [x if x.__class__ in WEAK else tensor_of(x) for x in (*choicelist, default)]
    dtype = native(np.result_type(*(x.__class__() if x.__class__ in WEAK else x.dtype for x in choices)))
    device = common_device(x.layout for x in (*conditions, *map(node_of, choices)))
    chosen = as_type(placed(node_of(choices.pop()), device), dtype)
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        chosen = apply("where", condition, _copied_to(dtype, device, choice), chosen)
    layout = dense(chosen.layout.shape, dtype, device)
    return wrap(chosen if chosen.layout is layout else Node(CAST, (chosen,), layout))


def _made_finite(x: Any, nan: Any, posinf: Any, neginf: Any) -> Node:
    dtype, node = native(x.dtype), node_of(x)
    largest = np.finfo(dtype).max
    for is_odd, value in (
        (apply("isnan", x), nan),
        (apply("equal", x, math.inf), largest if posinf is None else posinf),
        (apply("equal", x, -math.inf), -largest if neginf is None else neginf),
    ):
        node = apply("where", is_odd, _copied_to(dtype, x.device, value), node)
    if node.layout.shape != x.shape:
        raise ValueError(f"nan_to_num cannot broadcast its replacements to the shape {x.shape}")
    return node


@serves()
def nan_to_num(
    x: Any, copy: bool | None = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    x = tensor_of(x)
    if x.dtype.kind == "V" or (not x.ndim and (x.dtype.kind == "c" or not copy)):
        return NotImplemented
    if copy:
        node = _made_finite(x, nan, posinf, neginf) if x.dtype.kind == "f" else x._node
        layout = dense(x.shape, x.dtype, x.device, copy_order(x._node.layout))
        x = result(node if node is not x._node and node.layout is layout else Node(CAST, (node,), layout))
    for part in (x.real, x.imag) if x.dtype.kind == "c" else [x] * (x.dtype.kind == "f" and not copy):
        part[...] = wrap(_made_finite(part, nan, posinf, neginf))
    return x


def _is_infinity(infinity: float, name: str) -> Any:
    def function(x: Any, out: Any = None) -> Any:
        return (
            NotImplemented
            if tensor_of(x).dtype.kind == "c"
            else deliver(apply("equal", x, infinity), out, name)
        )

    return function


serves(np.isposinf, work=Work.COMPUTES)(_is_infinity(math.inf, "isposinf"))
serves(np.isneginf, work=Work.COMPUTES)(_is_infinity(-math.inf, "isneginf"))


@serves(work=Work.COMPUTES)
def angle(z: Any, deg: bool = False) -> Any:
    z = tensor_of(z)
    parts = (apply("imag", z), apply("real", z)) if z.dtype.kind == "c" else (0, z)
    radians = apply("atan2", *parts)
    return result(apply("multiply", radians, 180 / math.pi) if deg else radians)


@serves(work=Work.COMPUTES)
def sinc(x: Any) -> Any:
    turned = apply("multiply", math.pi, tensor_of(x))
    dtype = turned.layout.dtype
    tiny = number_node(np.finfo(dtype).eps if dtype.kind == "f" else 1e-20, dtype)  # whose sine is itself
    turned = apply("where", apply("equal", turned, 0), tiny, turned)
    return result(apply("divide", apply("sin", turned), turned))
