"""Why a function is called, and not replayed."""

import itertools
import traceback

from lazyexpr.callers import Line, is_users, users_line


class TracingError(Exception):
    """A function under `fuse(f, strict=True)` cannot be replayed. The message says where and why."""

    __module__ = "lazyexpr"


class Refusal(BaseException):
    """Ends a trace. It is no `Exception`, which the function might take for an error of its own.

    One that is not final may go away if fewer of the function's own arrays have stand-ins.
    """

    def __init__(self, reason: str, line: Line | None = None, *, is_final: bool = True) -> None:
        self.reason = reason
        self.line = line or users_line()
        self.is_final = is_final

    def without_frames(self) -> "Refusal":
        """For keeping, as a traceback would keep the call's arguments alive."""
        return type(self)(self.reason, self.line, is_final=self.is_final)


class UnwatchableError(Exception):
    """A value holds state, or has effects, that a replay would miss. The message says which."""


def line_of(error: BaseException, default: Line) -> Line:
    """The innermost line of the user's that an error passed through."""
    frames = traceback.walk_tb(error.__traceback__)
    return [default, *(Line(frame.f_code.co_filename, line) for frame, line in frames if is_users(frame))][-1]


def functions_called() -> list[str]:
    """The names of the functions that are running within the user's innermost line."""
    frames = (frame for frame, _ in traceback.walk_stack(None))
    return [frame.f_code.co_name for frame in itertools.takewhile(lambda frame: not is_users(frame), frames)]
