"""Type rules: NumPy's own wherever it has the ufunc, and the few that it does not."""

import functools

import numpy as np

from lazyexpr.compiler.operators.operator import OperandType, TypeRule
from lazyexpr.dtypes import BOOL, F16, I64, DType, native, real_part


def like(ufunc: np.ufunc) -> TypeRule:
    @functools.cache
    def rule(operands: tuple[OperandType, ...]) -> tuple[DType, ...]:
        loop = ufunc.resolve_dtypes((*operands, None))
        # NumPy compares two Python integers as objects.
        return tuple(I64 if dtype.kind == "O" else native(dtype) for dtype in loop)

    return rule


def _promote(*operands: OperandType) -> DType:
    return native(np.result_type(*(kind(0) if isinstance(kind, type) else kind for kind in operands)))


def common(operands: tuple[OperandType, ...]) -> tuple[DType, ...]:
    """One dtype for all the operands and the result."""
    return (_promote(*operands),) * (len(operands) + 1)


def where(operands: tuple[OperandType, ...]) -> tuple[DType, ...]:
    return (BOOL, *common(operands[1:]))


def part(operands: tuple[OperandType, ...]) -> tuple[DType, ...]:
    dtype = _promote(*operands)
    return dtype, real_part(dtype)


def whole(operands: tuple[OperandType, ...]) -> tuple[DType, ...]:
    """np.round leaves integers alone but hands booleans to np.rint."""
    dtype = _promote(*operands)
    return (F16, F16) if dtype == BOOL else (dtype, dtype)


def real_only(name: str, rule: TypeRule) -> TypeRule:
    def checked(operands: tuple[OperandType, ...]) -> tuple[DType, ...]:
        loop = rule(operands)
        if loop[-1].kind == "c":
            raise TypeError(f"{name} is not defined for complex numbers")
        return loop

    return checked


def fixed(*dtypes: DType) -> TypeRule:
    return lambda _: dtypes
