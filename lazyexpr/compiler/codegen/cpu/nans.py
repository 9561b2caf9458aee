"""Making NaNs repeat.

The sign and payload of a computed NaN depend on which operand LLVM puts first and where it moves a negation,
so they differ between builds and between two copies of a loop. Wherever they could show, such a NaN is
replaced by the standard one. A NaN that is only moved keeps its bits.
"""

import math

from lazyexpr.compiler.codegen.cpu.target import CpuTarget
from lazyexpr.compiler.ir import kernel as ir
from lazyexpr.compiler.maths.elements import Element, from_parts, parts
from lazyexpr.compiler.ssa import Value, Variable, select
from lazyexpr.dtypes import DType, kind_of

_MOVES = {"where", "positive", "negative", "abs", "fabs", "copysign", "conj", "real", "imag", "cast"}
_READS_SIGN = {"signbit", "copysign"}


class Nans:
    """Which of a kernel's values may hold a NaN whose bits are not settled."""

    def __init__(self, target: CpuTarget) -> None:
        self._target = target
        self._unsettled: set[int] = set()
        self._in_loops: set[int] = set()

    def enter(self, loop: ir.Recurrence | ir.While) -> None:
        """Each turn of a user's loop waits for the last, so no NaN is settled there only to be moved."""
        self._in_loops.update(step.name for step in loop.steps)
        for name, dtype in zip((*loop.names, *loop.previous), loop.dtypes * 2, strict=True):
            self.computed(name, dtype)

    def computed(self, name: int, dtype: DType) -> None:
        if kind_of(dtype) in "fc":
            self._unsettled.add(name)

    def settled(self, name: int, element: Element) -> Element:
        if name not in self._unsettled:
            return element
        return from_parts(*map(self._standard, parts(element)))

    def _standard(self, x: Value) -> Value:
        if self._target.is_quick or x.lanes * x.dtype.itemsize <= self._target.instructions.vector_bytes:
            return select(x.is_nan(), math.nan, x)
        # One comparison looks at two registers, and the store need not wait for it.
        result, half = Variable(x), x.lanes // 2
        with x.builder.when(
            x.shuffle(range(half)).unordered(x.shuffle(range(half, x.lanes))).any(), rare=True
        ):
            result.set(select(x.is_nan(), math.nan, x))
        return result.get()

    def operands(self, step: ir.Apply, elements: list[Element], dtypes: list[DType]) -> list[Element]:
        """As `step` must see them. This also takes note of its result."""
        name = step.operator.name
        converts = name in ("cast", "abs") and dtypes[0] != step.dtype
        floats = [x for x, dtype in zip(step.operands, dtypes, strict=True) if kind_of(dtype) in "fc"]
        moves = name in _MOVES and not converts and step.name not in self._in_loops
        only_moves = moves and not self._unsettled.issuperset(floats)
        if not only_moves:
            self.computed(step.name, step.dtype)
        if only_moves or name in _READS_SIGN:
            return list(map(self.settled, step.operands, elements))
        return elements
