"""What a user of the wheel does first. `run.sh` starts it."""

import importlib.util
import shutil
import subprocess
import sys
import time

import numpy as np

import tilestitch as ts

AT_THE_PROMPT = """
import numpy as np, tilestitch as ts
def double(x):
    return x * 2

print("sum", ts.jit(lambda x: double(x).sum())(np.arange(4)))
"""


def program(x, w):
    y = np.tanh(x @ w)
    kept = [row.sum() for row in y if row[0] > 0]
    return np.sort(y[y > 0.5]), np.array(kept), abs(np.fft.fft(x)), np.linalg.solve(w, x.T)


assert not shutil.which("c++")
assert not importlib.util.find_spec("tilestitch._mpi")
rng = np.random.default_rng(0)
arguments = rng.standard_normal((300, 70)), rng.standard_normal((70, 70))
start = time.perf_counter()
assert ts.jit(lambda x: x + 1)(np.arange(2)).tolist() == [1, 2]
print(f"The first compilation took {time.perf_counter() - start:.1f} s.")
for got, want in zip(ts.jit(program, dynamic=True)(*arguments), program(*arguments), strict=True):
    np.testing.assert_allclose(got, want, atol=1e-9)
if sys.version_info >= (3, 13):
    typed = subprocess.run(
        [sys.executable, "-i"], input=AT_THE_PROMPT, text=True, capture_output=True, check=True
    )
    assert "sum 12" in typed.stdout, typed.stderr
