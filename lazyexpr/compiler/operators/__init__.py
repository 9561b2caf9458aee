"""The elementwise operators. Each is declared once, in `table`."""

from lazyexpr.compiler.operators.operator import Operator, apply
from lazyexpr.compiler.operators.table import OPERATORS

__all__ = ["OPERATORS", "Operator", "apply"]
