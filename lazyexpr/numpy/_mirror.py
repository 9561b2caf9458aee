"""Modules that mirror NumPy's, with each function adapted."""

from __future__ import annotations

import functools
import importlib
import importlib.machinery
import importlib.util
import sys
import types
from typing import Any

import numpy as np

from lazyexpr.numpy import _adapters

_OURS = "lazyexpr."
# The other submodules, such as ma and polynomial, work on ndarrays and are NumPy's very own.
_MIRRORED = {
    "numpy.fft",
    "numpy.lib",
    "numpy.lib.scimath",
    "numpy.lib.stride_tricks",
    "numpy.linalg",
    "numpy.random",
    "numpy.testing",
}


def fill(namespace: dict[str, Any], source_name: str) -> None:
    """Make a module's namespace mirror that of one of NumPy's."""
    source = importlib.import_module(source_name)

    def __getattr__(name: str) -> Any:
        if name.startswith("__") and name not in ("__version__", "__array_api_version__"):
            raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
        namespace[name] = adapted = _adapted(f"{source_name}.{name}", getattr(source, name))
        return adapted

    public = [name for name in getattr(source, "__all__", dir(source)) if not name.startswith("_")]
    namespace.update(__getattr__=__getattr__, __dir__=lambda: dir(source), __all__=public)


def _adapted(name: str, original: Any) -> Any:
    if isinstance(original, types.ModuleType):
        is_mirrored = original.__name__ in _MIRRORED
        return importlib.import_module(_OURS + original.__name__) if is_mirrored else original
    if isinstance(original, np.ufunc):
        return _adapters.Ufunc(name, original)
    home = (
        importlib.import_module("lazyexpr.numpy._random") if name.startswith("numpy.random.") else _adapters
    )
    if name in home.STAND_INS:
        return home.STAND_INS[name]
    if isinstance(original, type) or not callable(original):
        return original
    adapted = functools.wraps(original)(_adapters.function(name, original))
    adapted.__module__, _, adapted.__qualname__ = (_OURS + name).rpartition(".")  # where pickle finds it
    return adapted


class _Importer:
    """Serves `import lazyexpr.numpy.linalg`, and the same for any other of NumPy's submodules."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name.startswith(f"{_OURS}numpy.") and importlib.util.find_spec(name.removeprefix(_OURS)):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        name = module.__name__.removeprefix(_OURS)
        if name in _MIRRORED:
            fill(vars(module), name)
        else:
            sys.modules[module.__name__] = importlib.import_module(name)


sys.meta_path.insert(0, _Importer())
