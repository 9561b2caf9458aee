"""Where the user's program is: for errors that come late, and to tell one expression from the next."""

import dis
import functools
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import Any, NamedTuple

Instruction = tuple[CodeType, int]
Site = tuple[object, ...]
# The user's instruction that built a node, and a number that tells apart the nodes which one call builds.
# That is negative for the nodes of a gradient, whose instruction is the one that they differentiate.
Origin = tuple[CodeType, int, int]

# Finding an origin takes a twentieth of a small statement's time, so a long loop of those goes without.
keeps_origins = True
backward_origin: ContextVar[Origin | None] = ContextVar("backward_origin", default=None)
_users_files: dict[str, bool] = {}  # looking here is quicker than asking a frame for its module


class Line(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.number}"


class Position(NamedTuple):
    line: Line
    within: tuple[Instruction, ...]  # from this library up to the user's instruction, which is the last
    callers: tuple[Instruction, ...]  # of the function that holds that

    def continues(self, earlier: "Position") -> bool:
        """Whether the program can have come here from there without finishing a statement."""
        (code, offset), (earlier_code, earlier_offset) = self.within[-1], earlier.within[-1]
        if code is not earlier_code or self.callers != earlier.callers or offset < earlier_offset:
            return False
        return not any(earlier_offset < end < offset for end in _statement_ends(code))


NOWHERE = Position(Line("<unknown>", 0), (), ())


@functools.lru_cache(maxsize=64)
def _statement_ends(code: CodeType) -> list[int]:
    """Where a value is stored or dropped, or control may go elsewhere."""
    marks = ("STORE", "POP", "DELETE", "JUMP", "YIELD", "RETURN", "FOR_ITER", "WITH")
    return [each.offset for each in dis.get_instructions(code) if any(mark in each.opname for mark in marks)]


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(2)
    while frame:
        yield frame
        frame = frame.f_back


def is_users(frame: FrameType) -> bool:
    names = frame.f_globals  # the spec comes first, as this package's own command is named `__main__`
    module = getattr(names.get("__spec__"), "name", None) or names.get("__name__") or ""
    return module.partition(".")[0] not in ("lazyexpr", "numpy")


def users_line() -> Line:
    """The innermost line that is neither ours nor NumPy's."""
    for frame in filter(is_users, _frames()):
        return Line(frame.f_code.co_filename, frame.f_lineno)
    return NOWHERE.line


def users_globals() -> dict[str, Any]:
    return next((frame.f_globals for frame in _frames() if is_users(frame)), {})


def origin() -> Origin | None:
    """For the function that makes a node's tensor, which the user never calls directly."""
    if backward := backward_origin.get():
        return backward
    try:
        frame: Any = sys._getframe(3)
        route = 0
        while True:
            code = frame.f_code
            try:
                if _users_files[code.co_filename]:
                    return code, frame.f_lasti, route
                route += frame.f_lasti
                frame = frame.f_back
            except KeyError:
                _users_files[code.co_filename] = is_users(frame)
    except (ValueError, AttributeError):  # the stack has run out, as on a thread that began in this library
        return None


def is_part_of(inner: Origin | None, outer: Origin | None) -> bool:
    """Whether an operand was built on the way to its user, by one call and not a turn earlier."""
    if inner is None or outer is None:
        return outer is not None
    if inner[0] is not outer[0] or inner[1] != outer[1]:
        return False
    return inner[2] == outer[2] if min(inner[2], outer[2]) < 0 else inner[2] != outer[2]


def site() -> Site:
    """The same at each turn of a loop. It is empty in a backward pass, which has a loop of its own."""
    path: list[object] = []
    frame: FrameType | None = sys._getframe(2)
    while frame:
        module = frame.f_globals.get("__name__", "")
        path += (id(frame.f_code), frame.f_lasti)
        if module.startswith("lazyexpr.transforms.autodiff"):
            return ()
        frame = frame.f_back
        if not module.startswith(("lazyexpr.", "numpy.")):
            break
    # One more tells apart the two calls in `blur(blur(x))`.
    return (*path, frame.f_lasti if frame else 0)


def position() -> Position:
    # No frame is kept, since this function's own would make a cycle that held every caller's variables.
    stack = [(is_users(frame), (frame.f_code, frame.f_lasti)) for frame in _frames()]
    depth = next((place for place, (is_theirs, _) in enumerate(stack, 1) if is_theirs), len(stack))
    instructions = [instruction for _, instruction in stack]
    return Position(users_line(), tuple(instructions[:depth]), tuple(instructions[depth:]))
