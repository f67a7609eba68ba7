"""The examples check their own results."""

import runpy
from pathlib import Path

import pytest

import tilestitch as ts

EXAMPLES = Path(__file__).parents[3] / "examples" / "ranks"


@pytest.mark.parametrize("name", ["mlp", "moe", "heat"])
def test_example(name, group, new_group, monkeypatch, capsys):
    monkeypatch.setattr(ts.dist, "Group", new_group)
    with ts.options(threads=1 + group.rank % 2):
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert ("agrees with NumPy" in capsys.readouterr().out) == (group.rank == 0)
