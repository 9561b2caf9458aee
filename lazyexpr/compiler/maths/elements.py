"""How each dtype is held in registers.

Booleans, integers, float32 and float64 are plain values. A float16 or bfloat16 is a float32 value
that is rounded after each operation, which is how NumPy and ml_dtypes compute. A complex number
is a pair of real values.
"""

from typing import NamedTuple, TypeAlias

from lazyexpr.compiler.ssa import Value
from lazyexpr.dtypes import F32, DType, is_half, real_part


class Complex(NamedTuple):
    real: Value
    imag: Value


Element: TypeAlias = Value | Complex


def register_type(dtype: DType) -> DType:
    """The type of each of an element's parts."""
    return F32 if is_half(dtype) else real_part(dtype)


def parts(element: Element) -> tuple[Value, ...]:
    return element if isinstance(element, Complex) else (element,)


def from_parts(*values: Value) -> Element:
    return values[0] if len(values) == 1 else Complex(*values)
