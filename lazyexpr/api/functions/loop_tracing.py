"""From the functions of a user's loop to a routine, with dtypes for the state that a turn keeps to.

They are the dtypes in which the same loop would settle if NumPy ran it. Finding them may take a few traces.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from lazyexpr.api.core import callbacks
from lazyexpr.api.core.handle import CAST, VALUE, WRITABLE, wrap
from lazyexpr.api.core.operands import as_type, node_of, number_node, scalar_layout
from lazyexpr.compiler.ir.scalars import Routine
from lazyexpr.compiler.operators import OPERATORS
from lazyexpr.dtypes import BOOL, U64, DType, kind_of, native
from lazyexpr.engine.numbers import WEAK
from lazyexpr.expression.layout import DeviceMismatchError, Shape, broadcast_shapes, common_device, dense
from lazyexpr.expression.node import Node
from lazyexpr.expression.operations import SCALAR

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor

Callback = Callable[[Sequence["Tensor"]], Any]  # takes the state's components, and then the operands

_MOST_COMPONENTS = 32  # LLVM's time grows with the square of their number
_NUMBER_OF_KIND = {"i": int, "u": int, "f": float, "c": complex}


class Traced(NamedTuple):
    routine: Routine
    state: list[Node]  # the first one
    captured: list[Node]  # the last of the routine's parameters


def traced(
    who: str,
    turn: Callback,
    condition: Callback | None,
    state: Any,
    operands: Sequence[Node] = (),
    shape: Shape = (),
) -> Traced:
    """`state` is one value or a tuple, as `turn` returns. The functions see the `operands` in `shape`."""
    return _Tracer(who, turn, condition, state, operands, shape).settled()


class _Tracer:
    def __init__(
        self,
        who: str,
        turn: Callback,
        condition: Callback | None,
        state: Any,
        operands: Sequence[Node],
        shape: Shape,
    ) -> None:
        self.who, self.turn, self.condition = who, turn, condition
        self.is_tuple = isinstance(state, tuple)
        self.state = [_operand(value) for value in (state if self.is_tuple else [state])]
        if not 0 < len(self.state) <= _MOST_COMPONENTS:
            raise ValueError(f"a loop's state has from 1 to {_MOST_COMPONENTS} values, not {len(self.state)}")
        if any(isinstance(value, tuple) for value in (state if self.is_tuple else ())):
            raise TypeError("a loop's state is a flat tuple: it cannot hold tuples")
        self.weak = [k for k, value in enumerate(self.state) if type(value) is not Node]
        self.operands = [node.layout for node in operands]
        arrays = [value.layout for value in self.state if type(value) is Node]
        # Never no axes, or the functions would follow NumPy's rules for scalars.
        self.shape = broadcast_shapes(shape, *(layout.shape for layout in arrays)) or (1,)
        self.given = [*arrays, *self.operands]
        self.device = common_device(self.given)

    def settled(self) -> Traced:
        dtypes = [self._first_guess(value) for value in self.state]
        try:
            code, results = self._trace(dtypes)
        except DeviceMismatchError as error:
            if any(layout.device for layout in self.given):
                raise
            self.device = max(error.devices)  # only what the functions capture has one
            code, results = self._trace(dtypes)
        narrowed = [self._adapted(k, code, results) if k in self.weak else x for k, x in enumerate(dtypes)]
        if narrowed != dtypes:
            with contextlib.suppress(OverflowError):  # a number in the function needs the wide integer
                (code, results), dtypes = self._trace(narrowed), narrowed
        while (wider := [code.dtypes[code.names[x]] for x in results[: len(dtypes)]]) != dtypes:
            (code, results), dtypes = self._trace(wider), wider
        names = [code.names[node] for node in results]
        routine = Routine(
            tuple(code.dtypes[: len(code.dtypes) - len(code.steps)]),
            tuple(code.steps),
            tuple(names[: len(dtypes)]),
            names[-1] if self.condition else None,
            tuple(name for node, name in code.names.items() if node in callbacks.stops_gradient),
        )
        return Traced(routine, list(map(_in_dtype, self.state, dtypes)), code.captured)

    def _first_guess(self, value: Any) -> DType:
        if type(value) is Node:
            return native(value.layout.dtype)
        if value.__class__ is int and any(native(layout.dtype) == U64 for layout in self.given):
            return U64  # which has no integer in common with int64
        return _promoted(value.__class__)

    def _trace(self, dtypes: Sequence[DType]) -> tuple[callbacks.Code, list[Node]]:
        """The results are the next state, in no narrower dtypes, and then any condition."""
        kinds = [*dtypes, *(native(layout.dtype) for layout in self.operands)]
        with callbacks.placeholders(dense(self.shape, dtype, self.device) for dtype in kinds) as parameters:
            return self._run(parameters, dtypes)

    def _run(self, parameters: list[Node], dtypes: Sequence[DType]) -> tuple[callbacks.Code, list[Node]]:
        tested = [node_of(self._call(self.condition, parameters))] if self.condition else []
        if tested and tested[0].layout.dtype != BOOL:
            raise TypeError(f"cond must return a boolean mask, not {tested[0].layout.dtype}")
        returned = self._call(self.turn, parameters)
        if self.is_tuple and not (isinstance(returned, tuple | list) and len(returned) == len(dtypes)):
            raise TypeError(f"{self.who} must return a tuple of {len(dtypes)} values, like the state")
        returned = returned if self.is_tuple else [returned]
        if any(value is None or isinstance(value, tuple) for value in returned):
            raise TypeError(f"{self.who} must return one array or number for each value of the state")
        results = [
            _in_dtype(value, _promoted(dtype, value.layout.dtype if type(value) is Node else value.__class__))
            for value, dtype in zip(map(_operand, returned), dtypes, strict=True)
        ]
        code = callbacks.Code("a loop", parameters, tested + results, lambda x: not callbacks.is_symbolic(x))
        return code, results + tested

    def _call(self, function: Callback, parameters: Sequence[Node]) -> Any:
        # As on a Python number, `+=` on a weak value makes a new one, of any dtype.
        arguments = [wrap(node, VALUE if k in self.weak else WRITABLE) for k, node in enumerate(parameters)]
        try:
            return function(arguments)
        except ValueError as error:
            if "truth value" in str(error):
                error.add_note("A loop's functions are traced: use where() to choose, and & or | to combine.")
            raise

    def _adapted(self, component: int, code: callbacks.Code, results: Sequence[Node]) -> DType:
        """A Python number takes on the dtype of the arrays of its kind that flow into it, if any do."""
        nodes = {name: node for node, name in reversed(code.names.items())}
        steps = {step.name: step for step in code.steps}
        queue, met = [code.names[results[component]]], []
        number = _NUMBER_OF_KIND[kind_of(code.dtypes[queue[0]])]
        for name in queue:
            if name in steps or name in self.weak:
                sources = steps[name].operands if name in steps else [code.names[results[name]]]
                queue += {x for x in sources if x not in queue and code.dtypes[x] != BOOL}
                continue
            node = nodes[name].inputs[0] if nodes[name].op is CAST else nodes[name]
            if node.op is not SCALAR:
                met.append(node.layout.dtype)
        floats = [dtype for dtype in met if kind_of(dtype) in "fc"]
        integers = [dtype for dtype in met if kind_of(dtype) in "iu"]
        if number is int:
            return _promoted(int, *integers)
        longs = [dtype for dtype in integers if dtype.itemsize == 8]
        if longs and not floats and self.state[component].__class__ is int:
            return _promoted(int, *longs)  # a float may have come only of guessing the wrong sign
        return _promoted(number, *floats)


def _operand(value: Any) -> Any:
    """A node, or a Python number."""
    return value if value.__class__ in WEAK else node_of(value)


def _in_dtype(value: Any, dtype: DType) -> Node:
    if type(value) is not Node:
        return number_node(value, dtype)
    if value.op is SCALAR and native(value.layout.dtype) != dtype:  # a cast would tie it to the CPU
        return Node(CAST, (value,), scalar_layout(dtype))
    return as_type(value, dtype)


def _promoted(first: DType | type, *others: DType | type) -> DType:
    add = OPERATORS["add"].types
    for other in others or [first]:
        dtype = first = add((first, other if isinstance(other, type) else native(other)))[-1]
    return dtype
