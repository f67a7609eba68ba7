"""The examples in the manual run, and what it points at exists."""

import importlib.util
import re
import runpy
import shlex
from pathlib import Path

import pytest

from tilestitch.cli import main

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
# The examples of the models need a download. `tests/dist` and `tests/cuda` run their own.
ELSEWHERE = ("models", "ranks", "gpu")
RUNNABLE = [p for p in PAGES if "```python" in p.read_text() and p.stem not in ELSEWHERE]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    """A page's Python is one script. Its commands then work on the files that the script wrote."""
    has_torch = importlib.util.find_spec("torch") is not None
    pieces = [piece for piece in blocks(page, "python") if has_torch or "torch" not in piece]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "example.py").write_text("\n".join(pieces))
    runpy.run_path(str(tmp_path / "example.py"))
    for line in "".join(blocks(page, "sh")).splitlines():
        if re.match("tilestitch (report|simulate|inspect) ", line):
            assert main(shlex.split(line, comments=True)[1:]) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_paths(page):
    text = re.sub("```.*?```", "", page.read_text(), flags=re.S)
    for path in re.findall(r"`((?:src|include|python|tests|examples)/[\w/.]*)`", text):
        assert (ROOT / path).exists()
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", re.sub("`.*?`", "", text)):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
