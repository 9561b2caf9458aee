"""What the engine needs to know about an elementwise operator, and how it emits one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from lazyexpr.compiler.maths import half
from lazyexpr.compiler.maths.elements import Element, from_parts, parts
from lazyexpr.compiler.operators.slopes import Slope
from lazyexpr.dtypes import DType, is_half

# An operand's dtype, or int, float or complex for a Python number, which adapts to the others.
OperandType = DType | type
# The dtypes that the operands are cast to, followed by the dtype of the result.
TypeRule = Callable[[tuple[OperandType, ...]], tuple[DType, ...]]
# Elements to an element; see lazyexpr.compiler.maths.elements.
Lowering = Callable[..., Any]


@dataclass(frozen=True, eq=False, repr=False)
class Operator:
    name: str
    arity: int
    types: TypeRule  # raises TypeError, as NumPy does, for operands that it does not take
    lower: Callable[[DType], Lowering]  # given the last operand's dtype
    reference: Callable[..., Any]  # the same on ndarrays, for eager mode and for known scalars
    cost: Callable[[DType], int]  # roughly its instructions, given the first operand's dtype
    summary: str  # the docstring of the public function
    aliases: tuple[str, ...] = ()  # NumPy's names, where they differ from the Array API's
    public: bool = True  # whether lazyexpr exports a function made straight from this entry
    slopes: tuple[Slope, ...] | None = None  # one for each real operand; None if it has no derivative
    rounds: bool = True  # whether 16-bit float operands can give a result that their dtype does not hold

    def __repr__(self) -> str:
        return self.name


def apply(
    operator: Operator, operands: Sequence[Element], operand_dtypes: Sequence[DType], result_dtype: DType
) -> Element:
    """Emit `operator` on operands that have the dtypes its type rule asked for."""
    lanes = max(part.lanes for operand in operands for part in parts(operand))
    spread = [from_parts(*(part.spread(lanes) for part in parts(operand))) for operand in operands]
    dtype = operand_dtypes[-1]
    lowering = operator.lower(dtype)
    result: Element
    if operator.name == "cast":  # the one operator whose result does not follow from its operands
        result = spread[0] if dtype == result_dtype else lowering(*spread, result_dtype)
    else:
        result = lowering(*spread)
        if is_half(result_dtype) and operator.rounds:
            result = half.nearest(parts(result)[0], result_dtype)
    return result
