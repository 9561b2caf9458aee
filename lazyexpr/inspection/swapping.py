"""Loads a program's own files with `lazyexpr.numpy` in place of NumPy. Libraries keep the real one."""

import ast
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any

from lazyexpr.inspection.lines import is_installed

_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}


class SwappingLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Never through `__pycache__`, which plain Python shares."""
        return self.source_to_code(self.get_data(self.path), self.path)

    def source_to_code(self, data: Any, path: Any) -> CodeType:  # type: ignore[override]
        tree: Any = compile(data, path, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
        imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
        # A file that imports this library has chosen already what it wants from each.
        if not any(_is_in(name, "lazyexpr") for node in imports for name in _modules(node)):
            for node in imports:
                _swap(node)
        module: ast.Module = ast.fix_missing_locations(tree)
        return compile(module, path, "exec", dont_inherit=True)


class _Finder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = None if _is_in(name, "lazyexpr") else PathFinder.find_spec(name, path, target)
        if not (spec and spec.origin and type(spec.loader) is SourceFileLoader) or is_installed(spec.origin):
            return None
        file = Path(spec.origin).absolute()
        if not file.is_relative_to(self._folder) or _PACKAGE_FOLDERS & set(
            file.relative_to(self._folder).parts
        ):
            return None
        spec.loader = SwappingLoader(name, spec.origin)
        return spec


def swap_under(folder: Path) -> None:
    """For the modules that are imported from now on."""
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder(folder))


def _is_in(module: str, package: str) -> bool:
    return module.partition(".")[0] == package


def _modules(node: ast.Import | ast.ImportFrom) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    return [node.module] if node.module and not node.level else []


def _swap(node: ast.Import | ast.ImportFrom) -> None:
    if isinstance(node, ast.ImportFrom):
        if any(_is_in(name, "numpy") for name in _modules(node)):
            node.module = f"lazyexpr.{node.module}"
        return
    aliases = []
    for alias in node.names:
        if not _is_in(alias.name, "numpy"):
            aliases.append(alias)
            continue
        aliases.append(ast.alias(f"lazyexpr.{alias.name}", alias.asname or "numpy"))
        if not alias.asname:  # `import numpy.linalg` binds the package
            aliases.append(ast.alias("lazyexpr.numpy", "numpy"))
    node.names = aliases
