"""The machine's measured peaks, and the share of them that a workload's time amounts to."""

import ctypes
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .. import timing


class Amounts(NamedTuple):
    """Float32 operations, of which one in float64 counts as two, and bytes moved."""

    flops: float = 0
    bytes: float = 0


def best_rate(probe, make_array, count):
    """The probe's units of work a second, on every core at once."""
    probe.argtypes = np.ctypeslib.ndpointer(np.float32), ctypes.c_long
    probe.restype = ctypes.c_long
    arrays, rates = [make_array() for _ in range(timing.THREADS)], []
    with ThreadPoolExecutor(timing.THREADS) as pool:
        for _ in range(10):
            start = time.perf_counter()
            work = sum(pool.map(lambda array: probe(array, count), arrays))
            rates.append(work / (time.perf_counter() - start))
    return max(rates)


def measure_peaks(folder):
    """Amounts a second."""
    source, library = Path(__file__).with_name("probes.cpp"), f"{folder}/probes.so"
    flags = ["-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
    subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", library], check=True)
    probes = ctypes.CDLL(library)
    floats = 2**28 // timing.THREADS  # A gigabyte, which no cache holds.
    return Amounts(
        best_rate(probes.multiply_add, lambda: np.full(16, 1e-3, np.float32), 5_000_000),
        best_rate(probes.read_memory, lambda: np.ones(floats, np.float32), floats),
    )


def causal_pairs(starts):
    lengths = np.diff(starts).astype(np.int64)
    return (lengths * (lengths + 1) // 2).sum()


#: What each workload must do as it is written, from its arguments. The others do an amount that
#: depends on the data, or are bound by neither limit.
WORK = {
    "add_rmsnorm": lambda x, *_: Amounts(bytes=3 * x.nbytes),
    "softmax": lambda x: Amounts(bytes=2 * x.nbytes),
    "linear": lambda x, w: Amounts(2 * len(x) * w.size),
    "swiglu": lambda x, gate, *_: Amounts(6 * len(x) * gate.size),
    "paged_decode": lambda q, keys, *_: Amounts(bytes=2 * keys.nbytes),
    "ragged_prefill": lambda q, k, v, starts: Amounts(4 * q[0].size * causal_pairs(starts)),
    "moe": lambda x, router, gate, *_: Amounts(12 * len(x) * gate[0].size, 3 * gate.nbytes),
    "delta_rule": lambda q, *_: Amounts(7 * q.size * q.shape[2]),
    "heat": lambda a, b, steps: Amounts(bytes=2 * a.nbytes * steps),
    "cholesky": lambda a: Amounts(2 * len(a) ** 3 / 3),
}


def share_of_peak(name, args, seconds, peaks):
    """Of the nearer limit. Data that stays in cache can pass 100% of the memory's bandwidth."""
    if name not in WORK:
        return ""
    shares = np.divide(WORK[name](*args), peaks) / seconds
    return f"{shares.max():.0%} {('FMA', 'memory')[shares.argmax()]}"
