"""Many small tests as one function. Each call makes them all, and a loop would cost more than they do."""

import builtins
import functools
import types
from collections.abc import Callable
from typing import Any


class Conditions:
    def __init__(self, first: "Conditions | None" = None) -> None:
        self._terms: list[str] = first._terms.copy() if first else []
        self._values: dict[str, Any] = first._values.copy() if first else {"__builtins__": builtins}

    def require(self, template: str, *values: Any) -> None:
        """Add an expression with a pair of braces for each value. Values are never written out as text."""
        names = [f"value{len(self._values) + k}" for k in range(len(values))]
        self._values.update(zip(names, values, strict=True))
        self._terms.append(f"({template.format(*names)})")

    def as_function(self) -> Callable[[], bool]:
        """What tests them in order. A ValueError counts as false, as it is what an empty cell gives."""
        return types.FunctionType(_compiled(" and ".join(self._terms) or "True"), dict(self._values))


@functools.lru_cache(maxsize=256)
def _compiled(expression: str) -> types.CodeType:
    source = f"def holds():\n try:\n  return {expression}\n except ValueError:\n  return False"
    exec(source, namespace := dict[str, Any]())
    return namespace["holds"].__code__  # type: ignore[no-any-return]
