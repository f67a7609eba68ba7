"""The workloads on four times as many threads as cores."""

import copy
from functools import partial

import numpy as np

import tilestitch as ts
from benchmarks import timing
from benchmarks.workloads.rivals import Rival
from tests.acceptance.workloads import WORKLOADS


def measure(rival, threads):
    with ts.options(threads=threads):
        return rival.measure()


def main():
    timing.keep_freed_memory()
    few, many = timing.THREADS, 4 * timing.THREADS
    timing.print_heading("Workload", f"Time on {many} threads over that on {few}")
    for name, workload in WORKLOADS.items():
        originals = workload.inputs(np.random.default_rng(0), False)
        compiled = ts.jit(workload.function, dynamic=workload.dynamic)
        rival = Rival(compiled, copy.deepcopy(originals), originals)
        rival.outcome()
        times = timing.race({n: partial(measure, rival, n) for n in (few, many)}, rounds=7)
        timing.print_row([f"`{name}`", f"{timing.speed_up(times[few], times[many]):.2f}x"])


if __name__ == "__main__":
    main()
