"""What a warm call costs, on arrays that take no time. Run `python -m benchmarks.launch`."""

import argparse
import functools
import statistics
import timeit

import numba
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


def add(x, y):
    return x + y


def total(x):
    return x.sum()


def softmax_calls():
    row = np.random.default_rng(0).standard_normal((1, 64), np.float32)
    tensor = torch.from_numpy(row)
    return softmax(row), {
        "tilestitch": functools.partial(ts.jit(softmax, dynamic={"x": 0}), row),
        "tilestitch-on-tensors": functools.partial(ts.jit(softmax, dynamic={"x": 0}), tensor),
        "torch.softmax": functools.partial(torch.softmax, tensor, -1),
        "torch.compile": functools.partial(torch.compile(eager_softmax, dynamic=True), tensor),
    }


def calls_of(function, *arrays):
    tensors = [torch.from_numpy(array) for array in arrays]
    return function(*arrays), {
        "tilestitch": functools.partial(ts.jit(function, dynamic=True), *arrays),
        "tilestitch-on-tensors": functools.partial(ts.jit(function, dynamic=True), *tensors),
        "numba": functools.partial(numba.njit(function), *arrays),
    }


def main():
    torch_build.choose()
    races = {
        "Softmax of 1 x 64": softmax_calls(),
        "x + y of 16": calls_of(add, np.ones(16), np.ones(16)),
        "x.sum() of 16": calls_of(total, np.ones(16)),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    engines = sorted({name for _, calls in races.values() for name in calls})
    parser.add_argument("--skip", nargs="*", choices=engines, default=[])
    skipped = parser.parse_args().skip
    for title, (want, calls) in races.items():
        rivals = {}
        for name, call in calls.items():
            if name not in skipped:
                np.testing.assert_allclose(call(), want, rtol=1e-5)
                rivals[name] = functools.partial(timeit.timeit, call, number=CALLS)
        times = timing.race(rivals, rounds=7)
        timing.print_heading(title, *times)
        micros = (statistics.median(each) / CALLS * 1e6 for each in times.values())
        timing.print_row(["µs a call", *(f"{value:.2f}" for value in micros)])


if __name__ == "__main__":
    main()
