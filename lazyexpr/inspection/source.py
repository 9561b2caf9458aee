"""What the user wrote at one instruction. Names come from the bytecode, so they need no source file."""

import ast
import bisect
import dis
import functools
import linecache
from types import CodeType
from typing import Any

from lazyexpr.callers import Line
from lazyexpr.inspection.words import printable

HOLE = "□"  # stands for an operand that has no name

_LONGEST_CALL = 60
_STORES_OF_NAMES = ("STORE_FAST", "STORE_NAME", "STORE_GLOBAL", "STORE_DEREF")


def text_of(line: Line, longest: int) -> str:
    return printable(linecache.getline(*line).strip(), longest)


@functools.lru_cache(maxsize=64)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]


class Source:
    def __init__(self, code: CodeType, offset: int) -> None:
        self._all = _instructions(code)
        self._place = bisect.bisect_right(self._all, offset, key=lambda each: each.offset) - 1
        self._span = self._all[self._place].positions or dis.Positions()
        self.line = Line(code.co_filename, self._span.lineno or code.co_firstlineno)

    @property
    def variable(self) -> str:
        """The name that the result is assigned to, if there is one."""
        for each in self._all[self._place + 1 :]:
            if each.opname.startswith(_STORES_OF_NAMES):
                return printable(
                    each.argval if isinstance(each.argval, str) else each.argval[0], _LONGEST_CALL
                )
            if each.positions != self._span:
                break
        return ""

    @property
    def callee(self) -> str:
        """The name of the function or method that is called, or of the attribute that is taken."""
        if not any(word in self._all[self._place].opname for word in ("CALL", "ATTR")):
            return ""
        for each in reversed(self._all[: self._place + 1]):
            span = each.positions
            is_name = each.opname.startswith("LOAD_") and "CONST" not in each.opname
            if (
                span
                and is_name
                and (span.lineno, span.col_offset) == (self._span.lineno, self._span.col_offset)
            ):
                return printable(each.argval, _LONGEST_CALL) if isinstance(each.argval, str) else ""
        return ""

    @property
    def outline(self) -> str:
        """The expression, with a hole for each operand that is computed in it. Empty if it is unknown."""
        tree = self._parsed()
        return printable(ast.unparse(_Holes().generic_visit(tree)), _LONGEST_CALL) if tree else ""

    @property
    def subscript(self) -> tuple[tuple[Any, ...], str] | None:
        """The key and its text, if this is indexing by literal numbers and slices."""
        tree = self._parsed()
        if not isinstance(tree, ast.Subscript):
            return None
        items = tree.slice.elts if isinstance(tree.slice, ast.Tuple) else [tree.slice]
        try:
            return tuple(map(_literal, items)), ", ".join(map(ast.unparse, items))
        except (ValueError, TypeError):
            return None

    def _parsed(self) -> ast.expr | None:
        first, last, start, stop = self._span
        if not first or not last or start is None:
            return None
        rows = [row.encode(errors="replace") for row in linecache.getlines(self.line.file)[first - 1 : last]]
        if not rows:
            return None
        rows[-1] = rows[-1][:stop]
        try:
            return ast.parse(b"(" + b"".join(rows)[start:] + b")", mode="eval").body
        except (SyntaxError, ValueError):  # it is a statement, or the file has changed
            return None


class _Holes(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.BinOp | ast.Call | ast.Compare | ast.ListComp | ast.GeneratorExp):
            return ast.Name(HOLE)
        return ast.Name("λ") if isinstance(node, ast.Lambda) else self.generic_visit(node)


def _literal(node: ast.expr | None) -> Any:
    if isinstance(node, ast.Slice):
        return slice(*map(_literal, (node.lower, node.upper, node.step)))
    return node and ast.literal_eval(node)
