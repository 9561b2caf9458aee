"""The quick way to a replay, for a call whose arguments are like those of an earlier one."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazyexpr.api.core.operands import address_of
from lazyexpr.api.tensor import Tensor
from lazyexpr.engine.numbers import WEAK
from lazyexpr.expression.operations import LOAD
from lazyexpr.runtime import memory, threads
from lazyexpr.transforms.tracing import labels
from lazyexpr.transforms.tracing.aliasing import Span, stretches
from lazyexpr.transforms.tracing.arguments import Arguments
from lazyexpr.transforms.tracing.bindings import CALL, Binding
from lazyexpr.transforms.tracing.refusals import Refusal
from lazyexpr.transforms.tracing.repeats import repeater
from lazyexpr.transforms.tracing.state import State
from lazyexpr.transforms.tracing.tracer import Variant

_MOST_BINDINGS = 8
_HITS_BETWEEN_OFFERS = 61  # a prime, so that each of the calls that take turns in a loop gets one
_ndarray = np.ndarray

# By the identities of a call's leaves and containers, and its structure if it has any.
Repeats = dict[tuple[Any, ...], Callable[[Sequence[Any]], Any]]


def fingerprint(given: Sequence[Any]) -> tuple[list[Any], list[Any], Sequence[Any]] | None:
    """The arguments' kinds; their addresses and numbers; and what must stay alive for those to hold."""
    kinds: list[Any] = [threads.count]
    values: list[Any] = []
    scalars = []
    for x in given:
        kind = type(x)
        if kind is _ndarray:
            kinds += (kind, x.shape, x.strides, x.dtype, x.flags.num)
            values.append(address_of(x))
        elif kind is float or kind is int:
            kinds.append(kind)
            values.append(x or repr(x))  # -0.0 equals 0.0
        elif isinstance(x, Tensor):
            if (node := x._node).op is not LOAD:
                return None
            kinds += (kind, node.layout, x._access)
            values.append(node.address)
        elif x is None or kind is bool or kind is str:
            kinds += (kind, x)
        elif isinstance(x, np.number | np.bool_):
            scalars.append(np.array(x))
            kinds.append(kind)
            values.append(address_of(scalars[-1]))
        elif isinstance(x, _ndarray) or labels.is_labelled(x):
            return None
        else:
            kinds += (object, id(x))
    return kinds, values, scalars


class Shortcut:
    """For calls with the structure and the kinds of these arguments."""

    def __init__(self, state: State, variants: list[Variant], arguments: Arguments) -> None:
        self.state = state
        self._variants = variants
        holders = set(map(id, arguments.holders))
        self._positions = [position for position, x in enumerate(arguments.leaves) if id(x) in holders]
        self._leaf_count = len(arguments.leaves)
        self._has_only_arrays = len(self._positions) == self._leaf_count and not arguments.containers
        self._has_records = arguments.parts.has_records
        valued = [x for x in arguments.leaves if id(x) in holders or type(x) in (int, float)]
        self._address_places = [place for place, x in enumerate(valued) if id(x) in holders]
        layouts = [tensor._node.layout for tensor in arguments.tensors]
        self._extents = [(layout.device, layout.low, layout.high) for layout in layouts]
        self._captured = [tensor._node.address for tensor in arguments.tensors[len(self._positions) :]]
        self._tensors = [(x, x._node, x._access) for x in state.arrays if isinstance(x, Tensor)]
        self._aliasing = self._aliasing_at([tensor._node.address for tensor in arguments.tensors])[1]
        self._hits = 0
        self._bindings: dict[tuple[Any, ...], tuple[Variant, Binding | None]] = {}

    def run(self, given: Sequence[Any], values: list[Any], repeats: Repeats, identities: Any) -> Any:
        """The results, a `Refusal`, CALL, or NotImplemented if the call must take the long way.

        `given` are its leaves and then its containers, and `identities` its key among the repeats.
        """
        containers = given[self._leaf_count :]
        if containers and not self.state.containers.isdisjoint(map(id, containers)):
            return NotImplemented
        if not self.state.snapshot.is_unchanged():
            return NotImplemented
        for tensor, node, access in self._tensors:
            if tensor._node is not node or tensor._access is not access:
                return NotImplemented
        arrays = given if self._has_only_arrays else [given[position] for position in self._positions]
        if self._captured:
            arrays = [*arrays, *self.state.arrays]
        known = self._bindings.get(key := tuple(values))
        if known is None or (known[0].frozen and not known[0].suits(_numbers(given), arrays)):
            if (known := self._bound(given, arrays, values)) is None:
                return NotImplemented
            if len(self._bindings) >= _MOST_BINDINGS:
                self._bindings = {}
            self._bindings[key] = known
        else:
            self._hits += 1
            if self._hits.bit_count() == 1 or self._hits % _HITS_BETWEEN_OFFERS == 0:
                self._offer(repeats, identities, *known, given, arrays)
        variant, binding = known
        if binding:
            return binding.run(given, arrays)
        return variant.outcome if isinstance(variant.outcome, Refusal) else CALL

    def _offer(
        self,
        repeats: Repeats,
        key: Any,
        variant: Variant,
        binding: Binding | None,
        given: Sequence[Any],
        arrays: Sequence[Any],
    ) -> None:
        """Only now and then, since the same addresses may well belong to new objects each time."""
        may_fail = not binding or any(step.may_fail for step in binding.trace.steps)
        if binding and not (
            may_fail
            or variant.frozen
            or any(isinstance(x, np.generic) for x in arrays)
            or sum(map(_may_be_mapped, arrays)) > 1
        ):
            if len(repeats) >= _MOST_BINDINGS:
                repeats.clear()
            repeats[key] = repeater(
                binding,
                self.state.snapshot,
                arrays,
                given[: self._leaf_count],
                self.state.arrays,
                lambda _: repeats.pop(key, None),
            )

    def _bound(
        self, given: Any, arrays: Sequence[Any], values: list[Any]
    ) -> tuple[Variant, Binding | None] | None:
        addresses = [values[place] for place in self._address_places] + self._captured
        spans, aliasing = self._aliasing_at(addresses)
        if aliasing != self._aliasing or sum(map(_may_be_mapped, arrays)) > 1:
            return None
        numbers = _numbers(given)
        for variant in self._variants:
            if variant.suits(numbers, arrays):
                if isinstance(variant.outcome, Refusal):
                    return None if self._has_records else (variant, None)  # closed ones may be replayed
                return variant, Binding.of(*variant.outcome, spans, addresses, numbers)
        return None

    def _aliasing_at(self, addresses: list[int]) -> tuple[list[Span], Any]:
        spans = [
            (device, at + low, at + high)
            for (device, low, high), at in zip(self._extents, addresses, strict=True)
        ]
        groups = stretches(spans)
        if len(groups) == len(spans):
            return spans, None
        return spans, {
            (place, group[0], addresses[place] - addresses[group[0]])
            for group in groups
            if len(group) > 1
            for place in group
        }


def _numbers(given: Sequence[Any]) -> list[Any]:
    return [x for x in given if type(x) in WEAK]


def _may_be_mapped(x: Any) -> bool:
    """Two maps of a file share memory at different addresses."""
    if type(x) is _ndarray and x.base is None and x.flags.owndata:
        return False
    if isinstance(x, Tensor):
        return x._node.storage.map is not None
    base = memory.base_of(x)
    if isinstance(base, np.generic | _ndarray):
        return not base.flags.owndata
    if isinstance(base, memory.Gift):
        return False
    return (storage := getattr(base, "storage", None)) is None or storage.is_borrowed  # or we allocated it
