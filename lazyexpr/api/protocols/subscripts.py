"""The subscripts of `einsum`, in either of their spellings, as a label for each axis."""

import collections
import functools
import operator
import re
import string
from collections.abc import Sequence
from typing import Any

# A letter is its place in this string. The axes of an ellipsis count back from -1.
LETTERS = string.ascii_uppercase + string.ascii_lowercase
_SUBSCRIPTS = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")

Labels = tuple[int, ...]


def _spelled(sublist: Sequence[Any]) -> str:
    if not all(label is ... or 0 <= operator.index(label) < len(LETTERS) for label in sublist):
        raise ValueError(f"subscript is not within the valid range [0, {len(LETTERS)})")
    return "".join("..." if label is ... else LETTERS[label] for label in sublist)


def equation_of(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts and the operands, also if each operand is followed by a list of numbers."""
    if isinstance(arguments[0], str):
        return arguments[0], arguments[1:]
    inputs = ",".join(map(_spelled, arguments[1::2]))
    if len(arguments) % 2:
        return f"{inputs}->{_spelled(arguments[-1])}", arguments[:-1:2]
    return inputs, arguments[::2]


def _labels(text: str, ndim: int | None, unnamed: int = 0) -> Labels:
    """Those of an operand of `ndim` axes, or else of a result whose ellipsis stands for `unnamed` axes."""
    if not (match := _SUBSCRIPTS.fullmatch(text)):
        raise ValueError(f"invalid subscripts {text!r} for einsum: there may be letters and one ellipsis")
    before, ellipsis, after = match.groups()
    unnamed = unnamed if ndim is None else ndim - len(before + after)
    if unnamed < 0 or (unnamed and not ellipsis):
        raise ValueError(
            f"the einsum subscripts {text!r} do not fit {len(before + after) + unnamed} dimensions"
        )
    return (*map(LETTERS.index, before), *range(-unnamed, 0), *map(LETTERS.index, after))


@functools.lru_cache(maxsize=256)
def parsed(equation: str, ndims: tuple[int, ...]) -> tuple[list[Labels], Labels]:
    left, arrow, right = equation.partition("->")
    texts = left.replace(" ", "").split(",")
    if len(texts) != len(ndims):
        raise ValueError(f"einsum has subscripts for {len(texts)} operands, but was given {len(ndims)}")
    inputs = list(map(_labels, texts, ndims))
    counts = collections.Counter(label for labels in inputs for label in labels)
    if not arrow:
        return inputs, tuple(sorted(label for label, count in counts.items() if label < 0 or count == 1))
    output = _labels(right.replace(" ", ""), None, sum(label < 0 for label in counts))
    if len(set(output)) < len(output) or not set(output) <= set(counts):
        raise ValueError(f"each of einsum's output subscripts {right!r} must be new, and appear in an input")
    return inputs, output
