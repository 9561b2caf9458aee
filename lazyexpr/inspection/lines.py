"""What one line of the user's cost, and which line is running."""

import os
import site
import sysconfig
from collections import Counter
from dataclasses import dataclass, field
from types import CodeType, FrameType

from lazyexpr import callers
from lazyexpr.callers import Line
from lazyexpr.inspection import source, words

NEW_PLAN = "new plan: "
NOT_REPLAYED = "fuse "

_LONGEST_SOURCE = 200
_GENERATED = ("<string>", "<plan>")  # the files of named tuples, dataclasses and our own templates
_INSTALLED = (
    *(os.path.join(folder, "") for folder in (sysconfig.get_path("stdlib"), *site.getsitepackages())),
    os.path.join(site.getusersitepackages(), ""),
    "<frozen ",
)


def is_installed(file: str) -> bool:
    """Whether a file belongs to Python or to a package, and so not to the program."""
    return file.startswith(_INSTALLED)


@dataclass(eq=False)
class LineProfile:
    """A row of a profile. Each second is under one heading only."""

    file: str
    number: int
    kernel_seconds: float = 0.0  # in kernels and library calls
    numpy_seconds: float = 0.0  # in fallbacks
    planning_seconds: float = 0.0
    compiling_seconds: float = 0.0  # or loading kernels from the disk
    python_seconds: float = 0.0  # all the rest, which is sampled
    launches: int = 0
    bytes_moved: int = 0
    compiles: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    took_in: set[Line] = field(default_factory=set)  # the other lines whose operations its kernels did
    _inherited_cause: str = ""  # why the fused function that holds it was not replayed

    @property
    def source(self) -> str:
        return source.text_of(Line(self.file, self.number), _LONGEST_SOURCE)

    @property
    def seconds(self) -> float:
        preparing = self.planning_seconds + self.compiling_seconds
        return self.kernel_seconds + self.numpy_seconds + preparing + self.python_seconds

    @property
    def bandwidth(self) -> float:
        """In bytes a second, while its kernels ran."""
        return self.bytes_moved / self.kernel_seconds if self.kernel_seconds else 0.0

    @property
    def fallbacks(self) -> int:
        return sum(count for reason, count in self.reasons.items() if reason.startswith("fallback: "))

    @property
    def cause(self) -> str:
        """What lies behind the largest part of its time. Empty if that is just the work that it asks for."""
        preparing = self.planning_seconds + self.compiling_seconds
        if preparing > max(self.numpy_seconds, self.kernel_seconds, self.python_seconds / 2):
            work = (
                f"compiled {words.counted(self.compiles, 'kernel')}" if self.compiles else "planned or loaded"
            )
            return f"{work}: {self._commonest(NEW_PLAN).removeprefix(NEW_PLAN) or 'first run'}"
        headings = [NOT_REPLAYED, "copy: ", "forced: ", "cut: ", "fallback: "]
        if self.reasons[self._commonest(NEW_PLAN)] > 1 and preparing > self.kernel_seconds:
            headings.insert(0, NEW_PLAN)
        if self.numpy_seconds > self.kernel_seconds:
            headings.insert(0, "fallback: ")
        return next(filter(None, map(self._commonest, headings)), self._inherited_cause)

    def _commonest(self, heading: str) -> str:
        return next((reason for reason, _ in self.reasons.most_common() if reason.startswith(heading)), "")


class Rows:
    """The row for each stack: its innermost line that is the program's own, and not a library's."""

    def __init__(self, home: str) -> None:
        """Files beside `home` count as the program's even if they are installed."""
        self.by_line: dict[Line, LineProfile] = {}
        self._home = os.path.dirname(home)
        self._foreign: set[str] = set()  # files
        self._known: dict[tuple[int, int], tuple[LineProfile, CodeType]] = {}  # the code keeps its id in use

    def at(self, frame: FrameType | None) -> LineProfile:
        foreign = self._foreign
        while frame:
            if frame.f_code.co_filename not in foreign:
                code = frame.f_code
                if known := self._known.get(key := (id(code), frame.f_lasti)):
                    return known[0]
                if self._is_own(frame):
                    row = self.of(Line(code.co_filename, frame.f_lineno or code.co_firstlineno))
                    self._known[key] = row, code
                    return row
            frame = frame.f_back
        return self.of(callers.NOWHERE.line)

    def _is_own(self, frame: FrameType) -> bool:
        if (file := frame.f_code.co_filename) in _GENERATED:
            return frame.f_globals.get("__name__") == "__main__"  # as for `python -c`
        if callers.is_users(frame) and (os.path.dirname(file) == self._home or not is_installed(file)):
            return True
        self._foreign.add(file)
        return False

    def of(self, line: Line) -> LineProfile:
        return self.by_line.get(line) or self.by_line.setdefault(line, LineProfile(*line))
