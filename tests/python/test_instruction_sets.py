"""TILESTITCH_ISA, which caps the instructions of the tile library and of generated code."""

import os
import subprocess
import sys

PROGRAM = """
import numpy as np
import tilestitch as ts

def clipped_product(a, b):
    return np.maximum(np.matmul(a, b, dtype=np.int32), 0)

a, b = np.random.default_rng(0).integers(-128, 128, (2, 70, 70), np.int8)
compiled = ts.jit(clipped_product)
assert (compiled(a, b) == clipped_product(a, b)).all()
print(compiled.compile(a, b).explain())
"""


def run_with(cap, tmp_path):
    script = tmp_path / "program.py"
    script.write_text(PROGRAM)
    environment = os.environ | {"TILESTITCH_ISA": cap}
    return subprocess.run(
        [sys.executable, script], env=environment, capture_output=True, text=True, check=False
    )


def test_the_baseline_has_vectors_of_16_bytes(tmp_path):
    result = run_with("baseline", tmp_path)
    assert result.returncode == 0, result.stderr
    assert "in 4 lanes" in result.stdout


def test_an_unknown_name_is_refused(tmp_path):
    error = run_with("avx9000", tmp_path).stderr
    assert 'ValueError: TILESTITCH_ISA is "avx9000", but must be one of baseline' in error
