"""Where the peers are required, a test cannot skip for want of one."""

import os
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CONFTEST = ROOT / "tests/conftest.py"
HIDE = "import sys, pytest\nsys.modules.update(torch=None, scipy=None, cupy=None)\n"
IN_TESTS = """
@pytest.fixture
def special(): return pytest.importorskip("scipy.special")
def test_in_a_fixture(special): pass
def test_in_its_body(): pytest.importorskip("torch")
def test_of_no_peer(): pytest.importorskip("cupy")
def test_for_another_reason(): pytest.skip("torch has no GPU")
"""


@pytest.mark.parametrize(
    ("required", "summary"), [("", "5 skipped in"), ("1", "1 failed, 2 skipped, 2 errors in")]
)
def test_a_missing_peer(tmp_path, required, summary):
    (tmp_path / "conftest.py").write_text(CONFTEST.read_text())
    (tmp_path / "test_module.py").write_text(HIDE + "pytest.importorskip('torch')")
    (tmp_path / "test_tests.py").write_text(HIDE + IN_TESTS)
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--continue-on-collection-errors"],
        cwd=tmp_path,
        env=os.environ | {"TILESTITCH_REQUIRE_PEERS": required, "PYTEST_ADDOPTS": ""},
        capture_output=True,
        text=True,
    )
    assert result.stdout.splitlines()[-1].startswith(summary), result.stdout
    assert result.returncode == bool(required)


def test_the_extras():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    modules = [name.partition(">")[0].replace("-", "_") for name in extras["peers"]]
    assert modules == list(runpy.run_path(CONFTEST)["PEERS"])
    assert "jinja2>=3.1.6" in extras["models"]  # Templates can leave the sandbox of older ones.
