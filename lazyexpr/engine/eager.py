"""LAZYEXPR_EAGER=1: each operation runs at once, in NumPy, to tell our faults from a program's own."""

import contextvars
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazyexpr.compiler.ir.scalars import Apply, Constant, Monoid, Routine
from lazyexpr.compiler.operators import Operator
from lazyexpr.counters import count_fallback
from lazyexpr.dtypes import F64, I32, kind_of
from lazyexpr.engine import recording
from lazyexpr.expression import operations as ops
from lazyexpr.expression.layout import Layout
from lazyexpr.expression.node import Node
from lazyexpr.expression.program import Capture
from lazyexpr.runtime import memory

ENABLED = os.environ.get("LAZYEXPR_EAGER", "") not in ("", "0")

Array = NDArray[Any]

# Running in a copy of this context silences floating-point warnings at a tenth of `errstate`'s cost.
_quiet = contextvars.Context()
_quiet.run(np.seterr, all="ignore")
(_error_settings,) = _quiet  # the variable in which NumPy keeps them
_SILENT_MODES = frozenset({"ignore", "warn"})
_silent_settings = None  # the latest that were found to be


def is_checking_floats() -> bool:
    """Whether the user wants more than a warning of a floating-point error, which no kernel reports."""
    global _silent_settings
    if (settings := _error_settings.get()) is not _silent_settings:
        if not _SILENT_MODES.issuperset(np.geterr().values()):
            return True
        _silent_settings = settings
    return False


def run(capture: Capture, writes: Sequence[tuple[Node, Node]], results: list[Node]) -> list[memory.Storage]:
    """Perform the writes, and return memory that holds each result."""
    storages: dict[Node, memory.Storage] = {}
    arrays: dict[Node, Array] = {}
    for node in capture.positions:
        if isinstance(node.op, ops.Reindex):
            base = storages[node.inputs[0]]
            arrays[node] = memory.as_ndarray(node.layout, base, base.address + node.op.offset)
        elif node.op is ops.LOAD or node.op is ops.SCALAR:
            arrays[node] = leaf_array(node)
        else:
            count_fallback("eager mode")
            storage = storages[node] = memory.allocate(node.layout.nbytes)
            arrays[node] = memory.as_ndarray(node.layout, storage, storage.address)
            operands = [arrays[x] if x in arrays else leaf_array(x) for x in node.inputs]
            with np.errstate(all="ignore"):
                arrays[node][...] = compute(node.op, operands, node.layout)
    for destination, value in [
        (leaf_array(destination), arrays[value].copy()) for destination, value in writes
    ]:
        destination[...] = value
    return [storages[node] for node in results]


def leaf_array(node: Node) -> Array:
    """A load's own memory, or a scalar's value."""
    if recorder := recording.recorder():
        recorder.saw_value(node)
    if node.op is ops.SCALAR:
        return np.ndarray((), node.layout.dtype, node.data)
    return memory.as_ndarray(node.layout, node.storage, node.address)


def computed(operator: Operator, leaves: Sequence[Node], layout: Layout) -> Array:
    """A map of single numbers, which NumPy does sooner than a kernel could be launched."""
    return np.asarray(_quiet.copy().run(_apply, operator, list(map(leaf_array, leaves)), layout.dtype))


def compute(op: ops.Operation, operands: list[Array], layout: Layout) -> Any:
    match op:
        case Operator():
            return _apply(op, operands, layout.dtype)
        case ops.Require(failure):
            if operands[1].any():
                raise failure.exception(failure.message)
            return operands[0]
        case ops.Gather(axes):
            return operands[0][_places(operands[0], axes, operands[1:])]
        case ops.Scatter(axes, adds):
            result = operands[0].copy()
            *places, values = map(
                np.ravel, np.broadcast_arrays(*_places(result, axes, operands[2:]), operands[1])
            )
            if adds:
                np.add.at(result, tuple(places), values)
            else:
                result[tuple(places)] = values
            return result
        case ops.Search(after_equals):
            return np.searchsorted(operands[0], operands[1], "right" if after_equals else "left")
        case ops.Compact():
            return operands[0][operands[1]]
        case ops.Histogram(monoid) if ufunc := _ufunc(monoid):
            bins = np.frombuffer(monoid.identity[0], layout.dtype).repeat(layout.size + 1)
            ufunc.at(bins, operands[1], operands[0])
            return bins[:-1]
        case ops.Concat(axis):
            return np.concatenate(operands, axis)
        case ops.Extern(function):
            return function(*operands)
        case ops.Reduce(monoid, axes, component):
            if ufunc := _ufunc(monoid):
                return ufunc.reduce(operands[0], axes, monoid.dtypes[0]).reshape(layout.shape)
            rows = [np.moveaxis(x, axes, range(len(axes))).reshape(-1, *layout.shape) for x in operands]
            return _accumulate(monoid, rows)[component][-1]
        case ops.Scan(monoid, axis, exclusive, reverse, ordered, component):
            step = -1 if reverse else 1
            result = _accumulate(monoid, [np.moveaxis(x, axis, 0)[::step] for x in operands], ordered)[
                component
            ]
            if exclusive:
                result = np.roll(result, 1, axis=0)
                result[0] = np.frombuffer(monoid.identity[component], result.dtype)[0]
            return np.moveaxis(result[::step], 0, axis)
        case ops.While(routine, component):
            return _last_state(routine, operands)[component]
        case ops.Recurrence():
            return _every_state(op, [np.broadcast_to(operand, layout.shape) for operand in operands])
        case ops.Leaf.IOTA:
            return np.arange(layout.size).reshape(layout.shape)
    raise NotImplementedError(f"eager mode has no form of {ops.name(op)}")


def _places(array: Array, axes: Sequence[int], positions: Sequence[Array]) -> tuple[Array, ...]:
    """An index that takes `positions` along `axes`, and everything along the others."""
    given = dict(zip(axes, positions, strict=True))
    everything: Sequence[Array] = np.indices(array.shape, sparse=True)
    return tuple(given.get(axis, whole) for axis, whole in enumerate(everything))


def _apply(operator: Operator, operands: list[Array], dtype: np.dtype[Any]) -> Any:
    if operator.name != "cast":
        return operator.reference(*operands)
    (operand,) = operands
    if dtype.kind in "iu" and kind_of(operand.dtype) in "fc":
        return _as_integers(operand.real.astype(F64), dtype)
    return (operand if dtype.kind in "bc" else operand.real).astype(dtype)


def _as_integers(x: Array, dtype: np.dtype[Any]) -> Array:
    """As a kernel casts: NumPy leaves the result open for NaN and for what does not fit."""
    if dtype.itemsize < 4:
        return np.where(abs(x) < 2.0**31, x, 0).astype(I32).astype(dtype)
    limits = np.iinfo(dtype)
    is_high = x >= limits.max
    result = np.where(is_high | np.isnan(x), 0, np.maximum(x, limits.min)).astype(dtype)
    result[is_high] = limits.max
    return result


def _ufunc(monoid: Monoid) -> np.ufunc | None:
    step = monoid.combine[0] if len(monoid.combine) == 1 else None
    if step is None or isinstance(step, Constant) or step.operands != (0, 1):
        return None
    return step.operator.reference if isinstance(step.operator.reference, np.ufunc) else None


def _accumulate(monoid: Monoid, rows: list[Array], ordered: bool = False) -> list[Array]:
    """The inclusive scan down the first axis: a row at a time if `ordered`, or else by doubling."""
    if ufunc := _ufunc(monoid):
        return [ufunc.accumulate(rows[0], 0, monoid.dtypes[0])]
    rows, length = [row.astype(dtype) for row, dtype in zip(rows, monoid.dtypes, strict=True)], len(rows[0])
    if ordered:
        pairs = [(slice(k - 1, k), slice(k, k + 1)) for k in range(1, length)]
    else:
        pairs = [(slice(-(1 << k)), slice(1 << k, None)) for k in range((length - 1).bit_length())]
    for left, right in pairs:
        values = _after(monoid.combine, [row[left] for row in rows] + [row[right] for row in rows])
        for row, result in zip(rows, [values[name].copy() for name in monoid.results], strict=True):
            row[right] = result
    return rows


def _after(steps: Sequence[Apply | Constant], parameters: Sequence[Array]) -> dict[int, Array]:
    """Every value of some straight-line code, by name."""
    values = dict(enumerate(parameters))
    for step in steps:
        if isinstance(step, Constant):
            values[step.name] = np.frombuffer(step.value, step.dtype)
        else:
            value = _apply(step.operator, [values[name] for name in step.operands], step.dtype)
            values[step.name] = value.astype(step.dtype, copy=False)
    return values


def _last_state(routine: Routine, operands: list[Array]) -> list[Array]:
    assert routine.condition is not None
    parameters, count = list(np.broadcast_arrays(*map(np.atleast_1d, operands))), len(routine.results)
    while (running := (values := _after(routine.steps, parameters))[routine.condition]).any():
        parameters[:count] = [np.where(running, values[x], values[k]) for k, x in enumerate(routine.results)]
    return parameters[:count]


def _every_state(op: ops.Recurrence, operands: list[Array]) -> Array:
    order, count = np.s_[:: -1 if op.reverse else 1, None], len(op.routine.results)
    result = np.empty(operands[0].shape, op.routine.dtypes[op.component])
    states, *rows = (np.moveaxis(x, op.axis, 0)[order] for x in (result, *operands))
    state = [row[0] for row in rows[:count]]
    for turn in range(len(states)):
        values = _after(op.routine.steps, [*state, *(row[turn] for row in rows[count:])])
        state = [values[name] for name in op.routine.results]
        states[turn] = state[op.component]
    return result
