"""Calls in NumPy's own spelling: ours serves if it can, and NumPy has the last word."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from lazyexpr.api.core.fallback import fall_back, is_on_gpu
from lazyexpr.api.core.operands import tensors_in

Function = Callable[..., Any]
_F = TypeVar("_F", bound=Function)

# Functions and methods that write to their first array: always, or if one of these options is true.
_WRITERS = {
    *("copyto", "put", "putmask", "place", "put_along_axis", "fill_diagonal", "shuffle", "at"),
    *("ndarray.sort", "ndarray.partition", "setfield", "nested_iters", "require"),
}
_WRITING_OPTIONS = ("overwrite_input", "inplace")
# Before 2.4, NumPy has no signatures for what is written in C: the parameter that these write by, and where.
_UNSIGNED = {
    "byteswap": ("inplace", 1),
    **dict.fromkeys(["all", "any", "argmax", "argmin", "choose", "concatenate", "dot"], ("out", 2)),
    **dict.fromkeys(["max", "min", "round"], ("out", 2)),
    **dict.fromkeys(["clip", "compress", "cumprod", "cumsum", "mean", "prod", "std", "sum"], ("out", 3)),
    **dict.fromkeys(["take", "var"], ("out", 3)),
    "trace": ("out", 5),
}
_READ_ONLY_VIEWS = {"diagonal", "diag", "broadcast_to", "sliding_window_view"}

_UNSET: Any = np._NoValue
_DEFAULTS = {"where": True, "casting": "same_kind", "like": None, "out": None, "dtype": None}
_OUR_NAMES = {"a_min": "min", "a_max": "max"}


def in_numpy(name: str, function: Function, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
    """Fall back to one of NumPy's functions or methods, knowing which of them write to what."""
    given = dict(zip(parameters_of(function), arguments, strict=False)) | dict(options)
    short = name.rpartition(".")[2]
    written = [given.get("out")]
    if (
        short in _WRITERS
        or name in _WRITERS
        or any(given.get(option) for option in _WRITING_OPTIONS)
        or (short == "nan_to_num" and not given.get("copy", True))
    ):
        written += arguments[:1] or options.values()
    elif any(callable(x) and not isinstance(x, type) for x in (*arguments, *options.values())):
        written += (*arguments, *options.values())  # the user's function may do anything with them
    is_read_only = not given.get("writeable", short not in _READ_ONLY_VIEWS)
    return fall_back(name, function, arguments, options, written=written, views_are_read_only=is_read_only)


@functools.lru_cache(maxsize=1024)
def parameters_of(function: Function) -> list[str]:
    """The names of the parameters that can be given by position."""
    if isinstance(function, np.ufunc):
        return []  # NumPy hands their outputs on by name
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        name, position = _UNSIGNED.get(inspect.unwrap(function).__name__, ("", 0))
        return [""] * position + [name]
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def ours_or_numpy(
    name: str, ours: Function, theirs: Function, arguments: Sequence[Any], options: Mapping[str, Any]
) -> Any:
    """`ours` declines by returning NotImplemented, or by the error for an option or dtype that it lacks."""
    try:
        result = _in_our_words(ours, arguments, options) if options else ours(*arguments)
        if result is not NotImplemented:
            return result
    except (TypeError, ValueError) as error:
        values = (*arguments, *options.values())
        # A ValueError is about shapes, unless it can be about a mode or an order that we lack.
        is_final = isinstance(error, ValueError) and not any(
            isinstance(x, str) or callable(x) for x in values
        )
        if is_final or any(map(is_on_gpu, tensors_in(values))):
            raise
    return in_numpy(name, theirs, arguments, options)


def _in_our_words(ours: Function, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
    """Call it without the options that ask for nothing. No subclass reaches us, so `subok` is one of them."""
    ours_by_name = {
        _OUR_NAMES.get(key, key): value
        for key, value in options.items()
        if value is not _UNSET and value is not _DEFAULTS.get(key, _UNSET) and key != "subok"
    }
    if not arguments and "a" in ours_by_name:  # our first parameter has no name
        arguments = [ours_by_name.pop("a")]
    return ours(*arguments, **ours_by_name)


def method(name: str, ours: _F) -> _F:
    """`ours` as a method of `Tensor`. The options that it lacks go to ndarray's method of this name."""
    label, theirs = f"ndarray.{name}", _ndarray_method(name)

    def call(*arguments: Any, **options: Any) -> Any:
        return ours_or_numpy(label, ours, theirs, arguments, options)

    return cast(_F, _named(name, functools.wraps(ours)(call)))


def numpy_method(name: str) -> Function:
    """A method of `Tensor` that always falls back to ndarray's."""
    label, theirs = f"ndarray.{name}", _ndarray_method(name)

    def call(x: Any, /, *arguments: Any, **options: Any) -> Any:
        return in_numpy(label, theirs, (x, *arguments), options)

    call.__doc__ = f"As `numpy.{label}`, which computes it."
    return _named(name, call)


def _ndarray_method(name: str) -> Function:
    theirs = getattr(np.ndarray, name)

    @functools.wraps(theirs, assigned=())
    def on_an_array(x: Any, *arguments: Any, **options: Any) -> Any:
        return theirs(np.asarray(x), *arguments, **options)  # a value is lent as a scalar

    return on_an_array


def _named(name: str, function: Function) -> Function:
    function.__module__, function.__name__, function.__qualname__ = "lazyexpr", name, f"Tensor.{name}"
    return function
