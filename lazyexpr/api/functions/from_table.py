"""The functions that are made from the operator table, each under its names.

Editors and type checkers cannot follow this, so they read the stub beside it, which
`scripts/write_reference.py` writes from the same table.
"""

from lazyexpr.api.functions.elementwise import FUNCTIONS

globals().update(FUNCTIONS)
__all__ = list(FUNCTIONS)
