"""The syntax tree of a user's file, for what its bytecode does not say."""

import ast
import functools
import linecache
import warnings
from collections import defaultdict
from collections.abc import Iterator

Span = tuple[int | None, ...]  # the first and last lines and columns, in the order of `dis.Positions`


class Syntax:
    def __init__(self, text: str) -> None:
        self._rows = [row.encode(errors="replace") for row in text.split("\n")]  # columns count bytes
        self.expressions: dict[Span, ast.expr] = {}
        self.targets: dict[ast.expr, ast.expr] = {}  # what each expression is assigned to
        self.imported: set[str] = set()
        self._parameters: dict[str, set[tuple[str, ...]]] = defaultdict(set)
        for node in ast.walk(_parsed(text)):
            match node:
                case ast.expr():
                    span = node.lineno, node.end_lineno, node.col_offset, node.end_col_offset
                    self.expressions[span] = node
                case ast.Assign(targets=[target, *_], value=value):
                    self.targets.update(_paired(value, target))
                case ast.FunctionDef(name=name, args=arguments):
                    self._parameters[name].add(_names(arguments))
                case ast.alias(name=name, asname=alias):
                    self.imported.add(alias or name.partition(".")[0])

    def text_of(self, node: ast.expr) -> str:
        rows = self._rows[node.lineno - 1 : node.end_lineno]
        rows[-1] = rows[-1][: node.end_col_offset]
        return b"\n".join(rows)[node.col_offset :].decode(errors="replace")

    def copy_of(self, node: ast.expr) -> ast.expr | None:
        """By parsing, since `deepcopy` would run out of stack on a long sum."""
        match _parsed(f"({self.text_of(node)})").body:
            case [ast.Expr(value)]:
                return value
        return None

    def parameters(self, function: ast.expr) -> tuple[str, ...]:
        """Of a lambda, or of a function whose name leaves no doubt."""
        if isinstance(function, ast.Lambda):
            return _names(function.args)
        known = self._parameters.get(function.id, ()) if isinstance(function, ast.Name) else ()
        return next(iter(known)) if len(known) == 1 else ()


def of(file: str) -> Syntax:
    return _of_text("".join(linecache.getlines(file)))


_of_text = functools.lru_cache(maxsize=16)(Syntax)


def items(node: ast.expr | None) -> list[ast.expr]:
    """Of a tuple in which each has a fixed place."""
    is_fixed = isinstance(node, ast.Tuple) and not any(isinstance(each, ast.Starred) for each in node.elts)
    return node.elts if isinstance(node, ast.Tuple) and is_fixed else []


def _parsed(text: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):  # Python gave them when it loaded the file
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):  # it is not Python throughout, or has changed
        return ast.Module([], [])


def _names(arguments: ast.arguments) -> tuple[str, ...]:
    return tuple(each.arg for each in (*arguments.posonlyargs, *arguments.args))


def _paired(value: ast.expr, target: ast.expr) -> Iterator[tuple[ast.expr, ast.expr]]:
    yield value, target
    for pair in zip(items(value), items(target), strict=False):
        yield from _paired(*pair)
