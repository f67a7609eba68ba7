"""The examples check their own results."""

import re
import runpy
from pathlib import Path

import pytest

import tilestitch as ts

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize("name", ["mlp", "moe", "heat"])
def test_example(name, group, new_group, monkeypatch, capsys):
    monkeypatch.setattr(ts.dist, "Group", new_group)
    with ts.options(threads=1 + group.rank % 2):
        runpy.run_path(str(ROOT / f"examples/ranks/{name}.py"), run_name="__main__")
    assert ("agrees with NumPy" in capsys.readouterr().out) == (group.rank == 0)


def test_the_manual(group, new_group, monkeypatch, own_folder):
    monkeypatch.setattr(ts.dist, "Group", new_group)
    pieces = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/ranks.md").read_text(), re.S | re.M)
    (own_folder / "manual.py").write_text("\n".join(pieces))
    assert runpy.run_path(str(own_folder / "manual.py"))["got"][0] == group.rank + group.size
