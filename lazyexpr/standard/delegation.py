"""NumPy's functions as functions of tensors."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

from lazyexpr.api.core.fallback import fall_back


def delegated(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` with its own signature and docstring, giving tensors and counted as a fallback."""
    name = f"{function.__module__}.{function.__name__}"

    @functools.wraps(function)
    def on_tensors(*args: Any, **kwargs: Any) -> Any:
        return fall_back(name, function, args, kwargs)

    return on_tensors


# xarray looks for these in an array's namespace, although the standard has none of them.
_EXPECTED_BY_LIBRARIES = {"cross", "einsum", "gradient", "isin", "lib", "median", "quantile"}


def numpy_name(name: str) -> Any:
    """The package's `__getattr__`, which lends it a few names from `lazyexpr.numpy`."""
    if name not in _EXPECTED_BY_LIBRARIES:
        raise AttributeError(f"module 'lazyexpr' has no attribute {name!r}")
    return getattr(importlib.import_module("lazyexpr.numpy"), name)
