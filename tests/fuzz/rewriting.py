"""Rewrites the oracle's statements, so that NumPy follows its own rules where its shortcuts would not."""

import ast

import numpy as np

from tests.fuzz.exactness import require_castable


def _assigned(value, dtype):
    """A copy, since along one axis NumPy may read what the same assignment has just written."""
    if not isinstance(value, np.ndarray):
        return value
    require_castable(value, dtype)
    return value.copy("K")


def _borrowed(operand):
    """A view, since an operator may put its result in a large temporary, whatever layout that has."""
    return operand.view() if isinstance(operand, np.ndarray) else operand


HELPERS = {helper.__name__: helper for helper in (_assigned, _borrowed)}


def _call(helper, *arguments):
    return ast.Call(ast.Name(helper.__name__, ast.Load()), list(arguments), [])


def without_shortcuts(statement):
    """Code that calls `HELPERS`. They judge values as it runs, since a function's arguments may change."""
    tree = ast.parse(statement)
    for node in ast.walk(tree):
        match node:
            case ast.Assign([ast.Subscript(x)], value):
                node.value = _call(_assigned, value, ast.Attribute(x, "dtype", ast.Load()))
            case ast.BinOp(left, _, right):
                node.left, node.right = _call(_borrowed, left), _call(_borrowed, right)
    return compile(ast.fix_missing_locations(tree), "<oracle>", "exec")
