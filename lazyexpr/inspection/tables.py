"""A profile as text, as HTML and as a trace for Chrome or Perfetto."""

import html
import os
from collections.abc import Callable, Sequence
from typing import Any

from lazyexpr.callers import Line
from lazyexpr.compiler.plan.steps import Call, Launch
from lazyexpr.inspection import words
from lazyexpr.inspection.lines import LineProfile

# A row, its field that took the time, a plan's step, the thread, and the start and length in seconds.
Event = tuple[LineProfile, str, Launch | Call | None, int, float, float]

_MOST_REASONS = 6  # for each line
_LONGEST_REASON = 300
_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "time": ("seconds", words.duration),
    "kernels": ("kernel_seconds", words.duration),
    "launches": ("launches", str),
    "moved": ("bytes_moved", words.size),
    "GB/s": ("bandwidth", lambda rate: f"{rate / 1e9:.1f}"),
    "NumPy": ("numpy_seconds", words.duration),
    "planning": ("planning_seconds", words.duration),
    "compiling": ("compiling_seconds", words.duration),
    "Python": ("python_seconds", words.duration),
}
_HEADINGS = ["line", *_COLUMNS, "cause"]


def as_text(seconds: float, lines: Sequence[LineProfile], most: int | None) -> str:
    shown = lines[:most]
    grid = [_HEADINGS, *map(_cells, shown)]
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    text = [_summary(seconds, lines)]
    for (place, *figures, cause), notes in zip(grid, [[], *map(_notes, shown)], strict=True):
        cells = [place.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), cause]
        text += ["  ".join(cells).rstrip(), *(f"    {note}" for note in notes)]
    return "\n".join([*text, *_remainder(lines[len(shown) :])])


def as_html(seconds: float, lines: Sequence[LineProfile], most: int) -> str:
    def tag(name: str, text: str, attributes: str = "") -> str:
        return f"<{name}{attributes}>{html.escape(text)}</{name}>"

    rows = ["".join(tag("th", heading) for heading in _HEADINGS)]
    for line in lines[:most]:
        rows.append("".join(tag("td", cell) for cell in _cells(line)))
        notes = tag("pre", "\n".join(_notes(line)), ' style="margin:0"')
        rows.append(f'<td></td><td colspan="{len(_HEADINGS) - 1}" style="text-align:left">{notes}</td>')
    caption = tag("caption", " ".join([_summary(seconds, lines), *_remainder(lines[most:])]))
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<table class="{words.NOT_MATHS}">{caption}{body}</table>'


def as_trace(events: Sequence[Event], dropped: int) -> dict[str, Any]:
    start = min((event[4] for event in events), default=0.0)
    about: dict[LineProfile, tuple[str, dict[str, Any]]] = {
        line: (_place(line), {"source": line.source, "cause": line.cause}) for line in {e[0] for e in events}
    }
    written = []
    for line, heading, step, thread, began, spent in events:
        (place, details), kind = about[line], heading.removesuffix("_seconds")
        if step:
            kind, account = "library call" if isinstance(step, Call) else kind, step.account
            details = details | {
                "bytes": account.bytes_read + account.bytes_written,
                "schedule": account.schedule,
            }
        timing = {
            "ph": "X",
            "ts": (began - start) * 1e6,
            "dur": spent * 1e6,
            "pid": os.getpid(),
            "tid": thread,
        }
        written.append({"name": f"{kind} {place}", "cat": kind, "args": details} | timing)
    return {"traceEvents": written, "otherData": {"events left out": dropped}}


def _place(line: LineProfile) -> str:
    return words.places([Line(line.file, line.number)]) if line.number else "elsewhere"


def _cells(line: LineProfile) -> list[str]:
    figures = [show(value) if (value := getattr(line, name)) else "-" for name, show in _COLUMNS.values()]
    return [_place(line), *figures, words.printable(line.cause, _LONGEST_REASON)]


def _notes(line: LineProfile) -> list[str]:
    notes = [f"| {line.source}"] if line.source else []
    if line.took_in:
        notes.append(f"took in {words.places(line.took_in)}")
    for reason, count in line.reasons.most_common(_MOST_REASONS):
        notes.append(f"{count} x {words.printable(reason, _LONGEST_REASON)}")
    if (others := len(line.reasons) - _MOST_REASONS) > 0:
        notes.append(f"and {words.counted(others, 'other reason')}")
    return notes


def _summary(seconds: float, lines: Sequence[LineProfile]) -> str:
    def total(name: str) -> Any:
        return sum(getattr(line, name) for line in lines)

    times = [(heading, total(name)) for heading, (name, _) in _COLUMNS.items() if name.endswith("_seconds")]
    shares = ", ".join(f"{heading} {words.duration(spent)}" for heading, spent in times if spent)
    counts = [f"{name} {total(name)}" for name in ("launches", "compiles", "fallbacks")]
    return f"{words.duration(seconds)} in all: {shares}; {', '.join(counts)}"


def _remainder(lines: Sequence[LineProfile]) -> list[str]:
    spent = words.duration(sum(line.seconds for line in lines))
    return [f"and {spent} on {words.counted(len(lines), 'other line')}"] if lines else []
