"""From a user's `combine` function to a monoid, by calling it once on placeholders."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazyexpr.api.core.callbacks import Code, placeholders, stops_gradient
from lazyexpr.api.core.handle import VALUE, wrap
from lazyexpr.api.core.operands import as_type, node_of, number_node
from lazyexpr.compiler.ir.scalars import Apply, Constant, Monoid, Patch
from lazyexpr.dtypes import DType, kind_of, native
from lazyexpr.engine.eager import leaf_array
from lazyexpr.engine.numbers import WEAK
from lazyexpr.expression import operations as ops
from lazyexpr.expression.layout import dense
from lazyexpr.expression.node import Node
from lazyexpr.expression.observers import is_followed, no_derivative

Combine = Callable[[Any, Any], Any]

_LONGEST_NAME = 80


def traced(
    combine: Combine,
    dtypes: Sequence[DType],
    identity: Sequence[Any],
    is_tuple: bool,
    commutes: bool,
    patch: Combine | None = None,
) -> Monoid:
    """`combine` takes two tuples of values with these dtypes, or two bare values if not `is_tuple`.

    `patch` takes the same tuples, and returns a rare condition followed by the results for that case.
    """
    count = len(dtypes)
    with placeholders(dense((), dtype, "") for dtype in (*dtypes, *dtypes)) as arguments:
        values = tuple(wrap(argument, VALUE) for argument in arguments)
        returned = combine(values[:count], values[count:]) if is_tuple else (combine(*values),)
        is_nested = isinstance(returned, tuple | list) and any(isinstance(x, tuple | list) for x in returned)
        if not isinstance(returned, tuple | list) or is_nested or len(returned) != count:
            raise TypeError(
                f"combine must return {f'a tuple of {count} values' if is_tuple else 'one value'}"
            )
        results = [_result(value, dtype) for value, dtype in zip(returned, dtypes, strict=True)]
        if is_followed(*results):
            raise no_derivative("a value that combine captures, which is compiled in (make it an operand)")
        rare = [node_of(value) for value in patch(values[:count], values[count:])] if patch else []
        code = Code("combine", arguments, results + rare, lambda node: node.op in (ops.SCALAR, ops.LOAD))
    names, constants = code.names, [_constant(code.names[node], node) for node in code.captured]
    last_usual = max(names[node] for node in results + rare[:1])
    steps: tuple[Apply | Constant, ...] = (
        *constants,
        *(step for step in code.steps if step.name <= last_usual),
    )
    rare_steps = tuple(step for step in code.steps if step.name > last_usual)
    return Monoid(
        f"{_name_of(combine)} (traced)",
        tuple(dtypes),
        tuple(_bytes(value, dtype) for value, dtype in zip(identity, dtypes, strict=True)),
        steps,
        tuple(names[result] for result in results),
        commutes,
        patch=Patch(names[rare[0]], rare_steps, tuple(names[node] for node in rare[1:])) if rare else None,
        stops_gradient=tuple(name for node, name in names.items() if node in stops_gradient),
    )


def _name_of(combine: Combine) -> str:
    """As one short line of printable text, since it goes into plans, kernel listings and pictures."""
    name = str(getattr(combine, "__name__", "combine"))[:_LONGEST_NAME]
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)


def _result(value: Any, dtype: DType) -> Node:
    node = number_node(value, np.result_type(value, dtype)) if value.__class__ in WEAK else node_of(value)
    if not np.can_cast(node.layout.dtype, dtype, "same_kind"):
        raise TypeError(f"combine returns {node.layout.dtype} for operands of {dtype}: pass a wider dtype")
    return as_type(node, dtype)


def _bytes(value: Any, dtype: DType) -> bytes:
    given = np.asarray(value)
    if given.ndim:
        raise ValueError(f"an identity is one number for each operand, not an array of shape {given.shape}")
    is_number = kind_of(given.dtype) in ("biufc" if dtype.kind == "c" else "biuf")
    if not is_number or (dtype.kind in "biu" and given.astype(dtype) != given):
        raise ValueError(f"the identity {given} is not a value of {dtype}")
    return given.astype(dtype).tobytes()


def _constant(name: int, node: Node) -> Constant:
    if node.layout.shape:
        raise TypeError(f"combine works on single values, but it uses an array of shape {node.layout.shape}")
    dtype = native(node.layout.dtype)
    return Constant(name, dtype, leaf_array(node).astype(dtype).tobytes())
