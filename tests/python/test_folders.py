"""The check of the folder rules that `make lint` runs."""

import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
violations = runpy.run_path(str(ROOT / "tools/check_folders.py"))["violations"]


def test_the_rules_hold():
    assert list(violations(ROOT)) == []


@pytest.mark.parametrize(
    ("file", "line", "complaint"),
    [
        ("src/runtime/a.h", '#include "dist/wait.h"', "a.h:2: src/runtime may not include dist/"),
        ("src/runtime/a.h", '#include "cuda/gpu.h"', "may not include cuda/gpu.h"),
        ("src/runtime/a.h", '#include "tileops/loops.h"', "may not include tileops/loops.h"),
        ("src/runtime/a.h", '#include "tileops/library.h"', None),
        ("src/passes/a.cpp", '#include "ir/../cpu/backend.h"', "may not include"),
        ("src/cpu/a.cpp", '#include "cuda/gpu.h"', "src/cpu may not include"),
        ("src/cuda/compile/a.cpp", '#include "cuda/gpu.h"', None),
        ("src/os/a.cpp", '#include "tilestitch/errors.h"', "src/os may not include"),
        ("src/os/a.cpp", "#include <unistd.h>", None),
        ("src/ir/a.cpp", "#include <sys/mman.h>", "only src/os may include <sys/mman.h>"),
        ("src/ir/a.cpp", "#include <vector>", None),
        ("src/ir/a.cpp", 'read("/proc/cpuinfo");', 'only src/os may name "/proc/cpuinfo"'),
        ("python/bindings/a.cpp", '#include "ir/expr.h"', "may not include ir/expr.h"),
        ("src/new/a.cpp", "", "src/new has no rule"),
    ],
)
def test_a_line(file, line, complaint, tmp_path):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f"// The first line.\n{line}\n")
    found = list(violations(tmp_path))
    assert len(found) == (complaint is not None)
    assert all(complaint in text for text in found)
