"""A small language for writing LLVM IR: typed values with Python's operators.

A value is one number or an explicit vector of lanes, and the same Python code emits either.
The IR is built as text, which is several times quicker than `llvmlite.ir` and can say
everything that LLVM can.
"""

from lazyexpr.compiler.ssa.builder import Builder, Features, Module, Variable
from lazyexpr.compiler.ssa.value import POINTER, Operand, Value, fma, llvm_type, select

__all__ = [
    "POINTER",
    "Builder",
    "Features",
    "Module",
    "Operand",
    "Value",
    "Variable",
    "fma",
    "llvm_type",
    "select",
]
