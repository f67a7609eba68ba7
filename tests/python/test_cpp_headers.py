"""The public C++ headers, as a user's compiler sees them."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# These only describe, and throw nothing.
PLAIN = {"dtype.h", "exchange.h", "signature.h", "options.h", "source_line.h"}
HEADERS = sorted({path.name for path in (ROOT / "include/tilestitch").iterdir()} - {"group.h"})


def build(source, *arguments, compiler="c++"):
    command = [compiler, "-std=c++20", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/include"]
    done = subprocess.run(
        [*command, *arguments, "-xc++", "-"], input=source, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("header", HEADERS)
def test_a_header_stands_alone(header):
    use = "" if header in PLAIN else "static_assert(sizeof(tilestitch::Error) > 0);"
    build(f"#include <tilestitch/{header}>\n{use}", "-fsyntax-only")


@pytest.mark.skipif(not shutil.which("clang++"), reason="Clang is not installed")
def test_clang_gives_the_callers_line(tmp_path):
    """Version 14 has no `std::source_location`."""
    source = """#include <tilestitch/source_line.h>
        struct Number {};
        unsigned operator-(tilestitch::builder::At<Number> x) { return x.line.number; }
        int main() { return -Number() == 4 ? 0 : 1; }"""
    build(source, "-o", tmp_path / "line", compiler="clang++")
    assert subprocess.run([tmp_path / "line"]).returncode == 0


def test_the_manual_bounds_its_build():
    """Without a number, Make starts every compiler at once."""
    (line,) = re.findall(r"cmake --build .*", (ROOT / "docs/cpp.md").read_text())
    assert re.search(r"--parallel \S", line)
