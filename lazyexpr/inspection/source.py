"""What the user wrote at one instruction. Most names come from the bytecode, and need no source file."""

import ast
import bisect
import dis
import functools
import linecache
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

from lazyexpr.callers import Line
from lazyexpr.inspection import syntax
from lazyexpr.inspection.words import printable

HOLE = "□"  # stands for an operand that has no name

_LONGEST_CALL = 60
_VIEWING_ATTRIBUTES = ("T", "mT", "real", "imag")
_STORES_OF_NAMES = ("STORE_FAST", "STORE_NAME", "STORE_GLOBAL", "STORE_DEREF")


def text_of(line: Line, longest: int) -> str:
    return printable(linecache.getline(*line).strip(), longest)


@functools.lru_cache(maxsize=64)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]


class WrittenView(NamedTuple):
    """Such as `grid.T[1:]`."""

    base: str  # empty if it is computed on the spot
    keys: list[tuple[Any, ...] | None]  # None for a transposition
    text: str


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
        return _name(self._target)

    @property
    def variables(self) -> list[str]:
        """The names that the result is unpacked into."""
        return list(map(_name, syntax.items(self._target)))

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
    def text(self) -> str:
        """The expression. Like all that follows, it is empty if the source is unknown."""
        return (
            printable(" ".join(self._syntax.text_of(self._tree).split()), _LONGEST_CALL) if self._tree else ""
        )

    @property
    def outline(self) -> str:
        """The expression, with a hole for each operand that is computed in it."""
        tree = self._tree and self._syntax.copy_of(self._tree)
        return printable(ast.unparse(_Holes().generic_visit(tree)), _LONGEST_CALL) if tree else ""

    @property
    def operands(self) -> list[str]:
        """The names of an operator's operands or of a call's arguments, which start with a method's owner."""
        match self._tree:
            case ast.BinOp(left, _, right) | ast.Compare(left, _, [right]):
                return [_name(left), _name(right)]
            case ast.UnaryOp(_, operand):
                return [_name(operand)]
            case ast.Call(ast.Attribute(owner), arguments) if not self._is_imported(owner):
                return [] if arguments else [_name(owner)]  # with arguments, it may be a namespace
            case ast.Call(function, arguments) if self._is_imported(function):
                return list(map(_name, arguments))
        return []

    @property
    def state(self) -> tuple[str, ...]:
        """What the function of a loop calls the values that it carries."""
        match self.callee, self._tree:
            case "while_loop", ast.Call(args=[_, body, *_]):
                return self._syntax.parameters(body)
            case "recurrence", ast.Call(args=[step, *_]):
                return self._syntax.parameters(step)[:1]
        return ()

    def views(self) -> Iterator[WrittenView]:
        """The ways to read this as indexing by literals and transposing, from the shortest."""
        tree, keys, text = self._tree, list[tuple[Any, ...] | None](), ""
        while isinstance(tree, ast.Subscript) or (isinstance(tree, ast.Attribute) and tree.attr == "T"):
            if isinstance(tree, ast.Attribute):
                keys, text = [None, *keys], f".T{text}"
            else:
                items = tree.slice.elts if isinstance(tree.slice, ast.Tuple) else [tree.slice]
                try:
                    keys = [tuple(map(_literal, items)), *keys]
                except (ValueError, TypeError):
                    return
                text = f"[{', '.join(map(ast.unparse, items))}]{text}"
            tree = tree.value
            yield WrittenView(_name(tree), keys, text)

    @functools.cached_property
    def _syntax(self) -> syntax.Syntax:
        return syntax.of(self.line.file)

    @property
    def _tree(self) -> ast.expr | None:
        return self._syntax.expressions.get(tuple(self._span))

    @property
    def _target(self) -> ast.expr | None:
        return self._tree and self._syntax.targets.get(self._tree)

    def _is_imported(self, node: ast.expr) -> bool:
        return _name(node).partition(".")[0] in self._syntax.imported


def _name(node: ast.expr | None) -> str:
    """Of a variable, or of an attribute such as `self.weights`."""
    if isinstance(node, ast.Attribute) and node.attr not in _VIEWING_ATTRIBUTES and _name(node.value):
        return printable(f"{_name(node.value)}.{node.attr}", _LONGEST_CALL)
    return printable(node.id, _LONGEST_CALL) if isinstance(node, ast.Name) else ""


class _Holes(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.BinOp | ast.Call | ast.Compare | ast.ListComp | ast.GeneratorExp):
            return ast.Name(HOLE)
        return ast.Name("λ") if isinstance(node, ast.Lambda) else self.generic_visit(node)


def _literal(node: ast.expr | None) -> Any:
    if isinstance(node, ast.Slice):
        return slice(*map(_literal, (node.lower, node.upper, node.step)))
    return node and ast.literal_eval(node)
