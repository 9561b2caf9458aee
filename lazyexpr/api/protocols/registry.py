"""Which of NumPy's functions we have. Each family enters its own, from its module in `families`.

Ours takes its parameters in NumPy's order. If it returns NotImplemented, raises TypeError or lacks a
parameter, that call is left to NumPy.
"""

import enum
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from lazyexpr.api.core.numpy_calls import Function

_F = TypeVar("_F", bound=Function)


class Work(enum.Enum):
    """What a call does to its arguments. By this `lazyexpr.numpy` chooses between the engine and NumPy."""

    ELEMENTWISE = enum.auto()  # makes a new array; a selection under a mask may stay one
    COMPUTES = enum.auto()  # makes a new array, and only reads its arguments
    MULTIPLIES = enum.auto()  # the same, for a product of matrices, which a BLAS takes unless it fuses
    REDUCES = enum.auto()  # the same, and leaves nothing that could be fused into later work
    SWEEPS = enum.auto()  # the same, and NumPy is as quick at any size, unless there is pending work to fuse
    UPDATES = enum.auto()  # writes to its first argument, element by element
    ASSIGNS = enum.auto()  # `x[key] = value`, with pending work in it
    WRITES = enum.auto()  # to one of its arguments
    ANYTHING = enum.auto()  # such as returning a view


LAZY: dict[Function, Function] = {}  # ours for each of NumPy's
WORK: dict[str, Work] = {}  # by the name of a function or method; the others may do anything
SLOW_TO_BUILD: set[Function] = set()  # ours takes so much Python that it pays only on larger arrays


def serves(*theirs: Function, work: Work | None = None, is_slow: bool = False) -> Callable[[_F], _F]:
    """Enter a function as ours for these of NumPy's, or by default for its namesake."""

    def enter(ours: _F) -> _F:
        for function in theirs or [getattr(np, ours.__name__)]:
            LAZY[function] = ours
            if work:
                WORK[function.__name__] = work
            if is_slow:
                SLOW_TO_BUILD.add(function)
        return ours

    return enter
