"""Where the user's program is, for errors that come later than the line that caused them."""

import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import NamedTuple

Instruction = tuple[CodeType, int]


class Line(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.number}"


class Position(NamedTuple):
    line: Line
    callers: list[Instruction]  # of the function that holds the line
    within: tuple[Instruction, ...]  # from the line down into this library


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(2)
    while frame:
        yield frame
        frame = frame.f_back


def _is_users(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] not in ("lazyexpr", "numpy")


def users_line() -> Line:
    """The innermost line that is neither ours nor NumPy's."""
    for frame in filter(_is_users, _frames()):
        return Line(frame.f_code.co_filename, frame.f_lineno)
    return Line("<unknown>", 0)


def position() -> Position:
    # No frame is kept, since this function's own would make a cycle that held every caller's variables.
    stack = [(_is_users(frame), (frame.f_code, frame.f_lasti)) for frame in _frames()]
    depth = next((place for place, (is_users, _) in enumerate(stack, 1) if is_users), len(stack))
    instructions = [instruction for _, instruction in stack]
    return Position(users_line(), instructions[depth:], tuple(instructions[:depth]))
