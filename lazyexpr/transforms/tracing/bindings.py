"""A trace made ready for one call, and for any other on the same memory and numbers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyexpr.api.core.operands import shared_node
from lazyexpr.engine import writes
from lazyexpr.engine.evaluation import lock
from lazyexpr.runtime import memory
from lazyexpr.transforms.tracing.aliasing import Span
from lazyexpr.transforms.tracing.results import Maker
from lazyexpr.transforms.tracing.trace import Replay, Trace

_ERRORS_IN_DATA = (ArithmeticError, IndexError, ValueError)

CALL = object()  # in place of results: nothing has changed, and the function must be called


class Binding(NamedTuple):
    trace: Trace
    replay: Replay
    make_results: Maker
    numbers: list[Any]
    written: list[tuple[int, int, int]]  # a place among the arrays, and its range of addresses

    @classmethod
    def of(
        cls, trace: Trace, make: Maker, spans: list[Span], addresses: list[int], given: list[Any]
    ) -> "Binding | None":
        """None if the numbers do not suit the trace, as when one is divided by zero."""
        try:
            numbers = trace.formulas.redo(given)
            replay = trace.bind(addresses, numbers)
        except (ArithmeticError, ValueError, TypeError):
            return None
        return cls(trace, replay, make, numbers, [(place, *spans[place][1:]) for place in trace.written])

    def protect_readers(self, arrays: Sequence[Any]) -> bool:
        """Of the arrays that it writes. Returns whether any tensor may lie in an ndarray among those."""
        is_exposed = False
        for place, start, stop in self.written:
            if isinstance(x := arrays[place], np.ndarray):
                if memory.is_exposed(start, stop):
                    is_exposed = True
                    writes.protect(shared_node(x))
            elif x._node.storage.extent.watched:
                writes.protect(x._node)
        return is_exposed

    def run(self, given: Sequence[Any], arrays: Sequence[Any]) -> Any:
        trace, replay, make_results, numbers, _ = self
        with lock:
            self.protect_readers(arrays)
            try:
                new = replay()
            except _ERRORS_IN_DATA:
                if trace.fails_after_writing:
                    raise
                return CALL  # the function may catch it
        return make_results(given, arrays, numbers, new)
