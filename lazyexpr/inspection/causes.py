"""Why a statement ran when it did, and why it needed a new plan. Both are read off what the engine leaves."""

import functools
import inspect
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any

from lazyexpr.callers import Line, is_users
from lazyexpr.expression.program import Entry, Program

# By the innermost of these modules or functions on the stack. Work that the user asked for has no reason.
_FORCERS = {
    "engine.growth.limit": "the pending graph grew too large",
    "engine.growth.came_round": "a loop carries it to its next turn",
    "engine.pinning": "it kept too much memory alive",
    "engine.guards": "it reads memory that others can write",
    "engine.readers": "memory that it reads is about to be written",
    "engine.writes.protect": "memory that it reads is about to be written",
    "engine.writes": "",
    "engine.transfers": "it is copied to another device",
    "api.core.assignment": "",
    "api.core.fallback": "NumPy needs its values",
    "api.core.maps.checked": "its indices or exponents are checked at once",
    "numpy._array._as_numpys": "lazyexpr.numpy computes a small result at once",
    "numpy._array.present": "it reads an ndarray, which may change",
    "numpy._calls.in_numpy": "NumPy needs its values",
    "transforms": "",
}
# Or else by the function that the user called.
_ASKERS = {
    **{f"__{name}__": f"{name}() needs its value" for name in ("float", "int", "complex", "round", "hash")},
    **dict.fromkeys(["__repr__", "__str__", "__format__"], "printing needs its values"),
    **dict.fromkeys(["__array__", "__array_interface__", "__dlpack__"], "another library needs its values"),
    "__bool__": "a condition needs its value",
    "__index__": "an index needs its value",
    "__getitem__": "indexing needs its values",
    "getitem": "indexing needs its values",
    "item": "item() needs its value",
    "tolist": "tolist() needs its values",
    "evaluate": "",
}
# The first of these in which two programs differ is the one that is reported.
_ASPECTS: dict[str, Callable[[Entry], Any]] = {
    "its operations differ": lambda entry: (
        (entry.op, entry.inputs) if not hasattr(entry.op, "offset") else ()
    ),
    "its dtypes differ": lambda entry: entry.layout.dtype,
    "its shapes differ": lambda entry: entry.layout.shape,
    "its views differ": lambda entry: (entry.layout.strides, entry.op),
}


def why_evaluated(frame: FrameType | None) -> str:
    """Empty if the user asked for it."""
    function = ""
    while frame and not is_users(frame):
        function = frame.f_code.co_name
        if (reason := _forcer(frame.f_globals["__name__"], function)) is not None:
            return reason
        frame = frame.f_back
    return _ASKERS.get(function, "the call needs its values")


@functools.lru_cache(maxsize=1024)
def _forcer(module: str, function: str) -> str | None:
    module = module.removeprefix("lazyexpr.")
    keys = (f"{module}.{function}", module, module.partition(".")[0])
    return next((_FORCERS[key] for key in keys if key in _FORCERS), None)


def lines_of_fused(frame: FrameType | None) -> list[Line]:
    """Those of the fused function that is being called, if any. A replay has no time to say so."""
    while frame and not is_users(frame):
        if frame.f_code.co_qualname == "Fused.__call__":
            code = getattr(inspect.unwrap(frame.f_locals["self"]), "__code__", None)
            if not code:
                return []
            numbers = {number for *_, number in code.co_lines() if number}
            return [Line(code.co_filename, x) for x in numbers - {code.co_firstlineno} or numbers]
        frame = frame.f_back
    return []


def difference(earlier: Program, later: Program) -> str:
    def aspect_of(program: Program, aspect: Callable[[Entry], Any]) -> Iterable[Any]:
        return [aspect(Entry(*entry)) for entry in program.entries]

    for name, aspect in _ASPECTS.items():
        if aspect_of(earlier, aspect) != aspect_of(later, aspect):
            return name
    return "" if earlier.stores == later.stores else "what it stores differs"
