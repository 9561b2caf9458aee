"""Runs the examples of docs/fusion.md, and writes the plan that the page quotes and its pictures.

python -m scripts.draw_pictures
"""

import contextlib
import hashlib
import io
import re
import tempfile
from pathlib import Path
from unittest import mock

from graphviz import Digraph

import lazyexpr as lx
from lazyexpr.compiler.plan.processor import Cpu

PAGE = Path(__file__).parents[1] / "docs" / "fusion.md"
_AVX2_WITH_TWO_THREADS = Cpu(vector_bytes=32, threads=2)


def rerun() -> tuple[str, dict[Path, Digraph]]:
    """The page as it should be, and its pictures. The machine is the one that the page names."""
    text, names = PAGE.read_text(), {}
    with (
        mock.patch("lazyexpr.runtime.cpu.hardware", return_value=_AVX2_WITH_TWO_THREADS),
        contextlib.redirect_stdout(io.StringIO()) as printed,
        tempfile.TemporaryDirectory() as folder,
        lx.profile(),  # in which lines are recorded, whatever loops ran before
    ):
        # Each example is a file of its own, so that the pictures count lines from its top.
        for number, example in enumerate(re.findall(r"```python\n(.*?)```", text, re.DOTALL)):
            path = Path(folder, str(number), "example.py")
            path.parent.mkdir()
            path.write_text(example)
            exec(compile(example, path, "exec"), names)
    page = re.sub(r"(?<=```text\n).*?(?=```)", lambda _: printed.getvalue(), text, count=1, flags=re.DOTALL)
    return page, {PAGE.with_name(f"{name}.svg"): picture for name, picture in names["pictures"].items()}


def stamp(picture: Digraph) -> str:
    """What an SVG was drawn from. The drawing itself differs between versions of Graphviz."""
    return f"<!-- DOT source {hashlib.sha256(picture.source.encode()).hexdigest()} -->\n"


if __name__ == "__main__":
    page, pictures = rerun()
    PAGE.write_text(page)
    for path, picture in pictures.items():
        path.write_text(picture.pipe(format="svg", encoding="utf-8") + stamp(picture))
