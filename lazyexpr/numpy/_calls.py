"""Who does a piece of work that involves an `Array`: the engine if it can gain, and otherwise NumPy."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lazyexpr.api.core.handle import Handle, is_for_numpy, on_host
from lazyexpr.api.core.numpy_calls import Function
from lazyexpr.api.core.operands import shared_tensor
from lazyexpr.api.protocols.registry import Work
from lazyexpr.api.shortcuts.masking import Masked
from lazyexpr.api.tensor import Tensor
from lazyexpr.counters import count_fallback, timed, totals
from lazyexpr.dtypes import is_supported
from lazyexpr.engine import recording
from lazyexpr.engine.eager import is_checking_floats
from lazyexpr.engine.evaluation import evaluate
from lazyexpr.engine.numbers import WEAK
from lazyexpr.expression import observers
from lazyexpr.expression.operations import LOAD
from lazyexpr.numpy import _sizes
from lazyexpr.numpy._array import Array, adopted, may_wait, present, stays_lazy

_SETTINGS = (*WEAK, bool, np.number, np.bool_, str, slice, range, type, np.dtype, type(None), type(...))
_UNSET: Any = np._NoValue
# Nothing has been written if the engine raises one of these, and whether it is right to is for NumPy to say.
REFUSALS = ArithmeticError, IndexError, TypeError, ValueError
_MOST_FUSED_OPERANDS = 32
_NO_OPTIONS: Mapping[str, Any] = {}


_ONLY_READING = (Work.ELEMENTWISE, Work.COMPUTES, Work.MULTIPLIES, Work.REDUCES, Work.SWEEPS)
_COPY_WHAT_IS_READ_ONLY = (
    ".argmax",
    ".argmin",
    ".repeat",
    ".tile",
    ".take",
    ".bincount",
    ".interp",
    ".convolve",
    ".correlate",
)
_ELEMENTWISE = (Work.ELEMENTWISE, Work.UPDATES)
_WITH_SELECTIONS = (Work.ASSIGNS, Work.REDUCES, Work.SWEEPS)  # these may not need the elements picked out


def is_transformed() -> bool:
    """Whether this thread is inside `fuse` or `grad`."""
    return recording.recorder() is not None or observers.is_inside.get()


class Call:
    """The arguments of one call, and what they hold."""

    __slots__ = ("arguments", "arrays", "has_tensors", "is_plain", "ndarrays", "options")

    def __init__(self, arguments: Sequence[Any], options: Mapping[str, Any] = _NO_OPTIONS) -> None:
        self.arguments, self.options = arguments, options
        self.arrays: list[Array] = []
        self.ndarrays: list[Any] = []
        self.has_tensors = False  # whether the user asked for the manner of `lazyexpr` itself
        self.is_plain = True  # whether there is nothing but arrays of numbers, and settings
        self._survey(arguments)
        if options:
            self._survey(options.values())

    def _survey(self, values: Any) -> None:
        for x in values:
            kind = type(x)
            if kind is Array:
                self.arrays.append(x)
            elif kind is np.ndarray and is_supported(x.dtype):
                self.ndarrays.append(x)
            elif kind is tuple or kind is list:
                self._survey(x)
            elif not isinstance(x, _SETTINGS) and x is not _UNSET:
                self.has_tensors |= isinstance(x, Handle)
                self.is_plain = False

    @property
    def axis(self) -> Any:
        """As a reduction takes it."""
        return self.options.get("axis", self.arguments[1] if len(self.arguments) > 1 else None)

    def run(self, name: str, ours: Function | None, theirs: Function, work: Work) -> Any:
        """`ours` takes tensors, and `theirs` ndarrays. Without `ours`, tensors go to `theirs` as well."""
        if self.has_tensors or is_transformed():
            return self.on_tensors(ours or theirs)
        if self.options.get("out") is not None:
            work = Work.WRITES
        if ours is None or not self.is_plain or is_checking_floats():
            return self.in_numpy(name, theirs, work)
        if len(self.arrays) + len(self.ndarrays) > _MOST_FUSED_OPERANDS:
            return self.in_numpy(name, theirs, work)
        gains = any(array._is_pending() for array in self.arrays) or self._reduces_many_rows(work)
        if gains or not self._is_for_numpy_alone(work):
            with contextlib.suppress(*REFUSALS):
                result = self._in_engine(ours, work)
                if gains or not self._is_lone_operation(result):
                    return self._presented(result)
                del result  # or it would be computed too, before NumPy may have what it reads
        return self.in_numpy(name, theirs, work)

    def _reduces_many_rows(self, work: Work) -> bool:
        """As in `points.sum(axis=1)`, where NumPy starts its loop again for every few elements."""
        if work is not Work.REDUCES or type(x := self.arguments[0] if self.arguments else None) is not Array:
            return False
        return type(axis := self.axis) is int and _sizes.has_many_rows(x._picked_out()._node.layout, axis)

    def _is_lone_operation(self, result: Any) -> bool:
        """Whether it is yet to be computed but cannot wait, so that nothing would fuse with it."""
        if type(result) is not Tensor or result._node.op is LOAD or self._is_huge(result):
            return False
        return not (stays_lazy(result) and may_wait(result))

    def _is_for_numpy_alone(self, work: Work) -> bool:
        """The plain cases of work on arrays in memory, which are not worth building an expression for."""
        if work is Work.SWEEPS:
            return True
        if work is Work.ANYTHING or self._is_huge():
            return False
        if work in (Work.REDUCES, Work.UPDATES, Work.ASSIGNS, Work.WRITES):
            return True
        return any(x.size >= _sizes.SMALLEST_LAZY for x in self.ndarrays)

    def _is_huge(self, *results: Tensor) -> bool:
        return any(x.size >= _sizes.SMALLEST_ALONE for x in (*self.arrays, *self.ndarrays, *results))

    def on_tensors(self, function: Function) -> Any:
        tensors = {id(array): array._as_tensor() for array in self.arrays}
        return self._restored(self._applied(function, tensors), tensors)

    def _in_engine(self, ours: Function, work: Work) -> Any:
        tensors: dict[int, Any] = {id(x): shared_tensor(x) for x in self.ndarrays}
        keeps_selections = work in _WITH_SELECTIONS or (
            work in _ELEMENTWISE and not tensors and all(type(x._inner) is Masked for x in self.arrays)
        )
        for array in self.arrays:
            array._lent = array._readable = None
            tensors[id(array)] = array._inner if keeps_selections else array._as_tensor()
        token = is_for_numpy.set(True)
        try:
            return self._restored(self._applied(ours, tensors), tensors)
        finally:
            is_for_numpy.reset(token)

    def in_numpy(self, name: str, theirs: Function, work: Work = Work.ANYTHING) -> Any:
        if self.arrays and work is Work.MULTIPLIES:
            totals.library_calls += 1
        elif self.arrays:
            count_fallback(name)
        if pending := [array._picked_out()._node for array in self.arrays if array._is_pending()]:
            evaluate(pending)
        if not self.is_plain or work not in _ONLY_READING:
            lend: Function = Array._ndarray
        else:
            lend = _seemingly_writable if name.endswith(_COPY_WHAT_IS_READ_ONLY) else Array._for_reading
        ndarrays = {id(array): lend(array) for array in self.arrays}
        result = self._restored(self._applied(timed("numpy", theirs), ndarrays), ndarrays)
        return adopted(result, [*self.arguments, *self.options.values()])

    def _applied(self, function: Function, stand_ins: dict[int, Any]) -> Any:
        options = (
            {key: _replaced(x, stand_ins) for key, x in self.options.items()} if self.options else _NO_OPTIONS
        )
        return function(*[_replaced(x, stand_ins) for x in self.arguments], **options)

    def _restored(self, result: Any, stand_ins: dict[int, Any]) -> Any:
        """An argument that comes back, as `out` does, is the user's own object."""
        if type(result) is tuple:
            return tuple([self._restored(x, stand_ins) for x in result])
        for x in (*self.arrays, *self.ndarrays):
            if stand_ins.get(id(x), _UNSET) is result:
                return x
        return result

    def _presented(self, result: Any) -> Any:
        if isinstance(result, list | tuple):
            items = list(map(self._presented, result))
            return getattr(result, "_make", type(result))(items)
        if not isinstance(result, Tensor) or type(result) is Array:
            return result
        base = result._base
        parents = (x for x in self.arrays if base is x._inner or base is x._inner._base)
        return present(result, None if base is None else next(parents, None))


def _seemingly_writable(array: Array) -> Any:
    """For a function that neither writes its argument nor returns a view of it."""
    return on_host(array._picked_out())


def _replaced(x: Any, stand_ins: dict[int, Any]) -> Any:
    """A list that holds no array stays the same list, as it may be about to be shuffled."""
    if type(x) is not list and type(x) is not tuple:
        return stand_ins.get(id(x), x)
    items = [_replaced(item, stand_ins) for item in x]
    return x if all(map(operator.is_, items, x)) else type(x)(items)
