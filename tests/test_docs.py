"""The documentation's examples run, and its links lead somewhere."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.checks import run_python

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [p for p in PAGES if EXAMPLE.search(p.read_text())], ids=lambda p: p.name)
def test_examples_run_in_order(page, request, tmp_path, monkeypatch):
    text, names = page.read_text(), {"__name__": "example"}
    monkeypatch.chdir(tmp_path)
    if "os.environ" in text:  # a setting that libraries read as they are imported
        run_python("\n".join(EXAMPLE.findall(text)))
        return
    for example in EXAMPLE.finditer(text):
        if "cuda" in example[1]:
            request.getfixturevalue("gpu")
        padding = "\n" * text.count("\n", 0, example.start(1))  # so that a traceback names the page's line
        exec(compile(padding + example[1], str(page), "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.skipif(not shutil.which("make"), reason="it needs make")
def test_every_target_of_make_that_is_named_exists():
    text = "\n".join(page.read_text() for page in PAGES)
    named = set(re.findall(r"(?:`|^)make ([a-z-]+)(?=`|$| +#| [A-Z]+=)", text, re.MULTILINE))
    assert "test" in named
    subprocess.run(["make", "--dry-run", *named], cwd=ROOT, stdout=subprocess.DEVNULL, check=True)


def test_the_readme_lists_every_page():
    readme, *others = PAGES
    assert [page.name for page in others if f"(docs/{page.name})" not in readme.read_text()] == []
