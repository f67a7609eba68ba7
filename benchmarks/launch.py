"""What a warm call costs: softmax on one short row. Run `python -m benchmarks.launch`."""

import argparse
import functools
import statistics
import timeit

import numpy as np
import torch

import tilestitch as ts
from benchmarks import timing, torch_build

CALLS = 1000


def softmax(x):
    e = np.exp(x - np.max(x, axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def eager_softmax(x):
    return torch.softmax(x, -1)


def main():
    torch_build.choose()
    row = np.random.default_rng(0).standard_normal((1, 64), np.float32)
    tensor = torch.from_numpy(row)
    jitted = ts.jit(softmax, dynamic={"x": 0})
    calls = {
        "tilestitch": functools.partial(jitted, row),
        "tilestitch-on-tensors": functools.partial(ts.jit(softmax, dynamic={"x": 0}), tensor),
        "torch.softmax": functools.partial(torch.softmax, tensor, -1),
        "torch.compile": functools.partial(torch.compile(eager_softmax, dynamic=True), tensor),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skip", nargs="*", choices=list(calls), default=[])
    skipped = parser.parse_args().skip
    rivals = {}
    for name, call in calls.items():
        if name not in skipped:
            np.testing.assert_allclose(call(), softmax(row), rtol=1e-5)
            rivals[name] = functools.partial(timeit.timeit, call, number=CALLS)
    times = timing.race(rivals, rounds=7)
    timing.print_heading("Softmax of 1 x 64", *times)
    micros = (statistics.median(each) / CALLS * 1e6 for each in times.values())
    timing.print_row(["µs a call", *(f"{value:.2f}" for value in micros)])


if __name__ == "__main__":
    main()
