"""Sizes, times, counts and users' text, as plans, pictures and profiles print them."""

from collections.abc import Iterable
from itertools import groupby
from os.path import basename

from lazyexpr.callers import Line

NOT_MATHS = "tex2jax_ignore mathjax_ignore"  # classes that keep a notebook from reading `$` as mathematics


def printable(text: str, longest: int = 1000) -> str:
    """One line, with nothing in it that a terminal would obey or XML would refuse."""
    text = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text[: longest + 1])
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def size(nbytes: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if nbytes < 999.5:  # or three digits would round it to 1e+03
            return f"{nbytes:.3g} {unit}"
        nbytes /= 1024
    return f"{nbytes:.3g} TiB"


def duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-4 else f"{seconds * 1e3:.2f} ms"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def places(lines: Iterable[Line]) -> str:
    """Such as `heat.py:3-5,9 grid.py:12`."""
    files = []
    for file, group in groupby(sorted(set(lines)), lambda line: line.file):
        numbered = enumerate(line.number for line in group)
        runs = [[number for _, number in run] for _, run in groupby(numbered, lambda pair: pair[1] - pair[0])]
        spans = (f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
        files.append(f"{printable(basename(file))}:{','.join(spans)}")
    return " ".join(files)
