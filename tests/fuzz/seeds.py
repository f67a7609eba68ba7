"""Saves small programs in a folder, for the fuzzer of the reader to start from."""

import sys
from pathlib import Path

import numpy as np

import tilestitch as ts
from tests.acceptance.workloads import WORKLOADS

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
table = np.ones((3, 2), np.int32).T
gather = ts.jit(lambda i, n: table[i] * n, dynamic=True)
gather.compile(np.arange(2), 3).save(folder / "native.tsp", {"key": "value"})
with ts.options(interpret=True):
    for name in ("softmax", "linear", "heat", "conjugate_gradient"):
        workload = WORKLOADS[name]
        compiled = ts.jit(workload.function, dynamic=workload.dynamic)
        compiled.compile(*workload.inputs(np.random.default_rng(0), True)).save(folder / name)
