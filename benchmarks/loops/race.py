"""Checks programs against their peers, and times them side by side.

    python race.py loops.py [name ...]

A module lists its programs in `CASES`. None writes its arguments. The engines take turns.
Tilestitch is timed with constant shapes and with dynamic ones, and the worse counts.
"""

import copy
import importlib
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import tilestitch as ts


@dataclass
class Case:
    program: Callable
    arguments: Callable[..., tuple]  # Of a generator and a size `n`, whose default is the race's.
    target: float  # Least speed-up over the fastest peer, on 2 threads.
    peers: dict[str, Callable] = field(default_factory=dict)
    tolerance: float = 1e-6
    dynamic: bool | dict = True
    work: Callable[[int], float] = float  # What the time should be proportional to, at size `n`.
    table: Callable[[int], int] = int  # Its largest array's elements, if that is its own.


def timed(function, arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def check(engine, got, want, tolerance):
    pairs = zip(got, want, strict=True) if isinstance(want, tuple) else [(got, want)]
    for a, b in pairs:
        a, b = (np.asarray(v.double() if hasattr(v, "double") else v, complex) for v in (a, b))
        assert a.shape == b.shape, (a.shape, b.shape)
        error = np.linalg.norm(a - b) / (np.linalg.norm(b) or 1)
        assert error <= tolerance, f"{engine} differs from the first peer by {error:.1e}"


def fresh(arguments):
    """So that each engine draws the same random numbers."""
    return [copy.deepcopy(a) if isinstance(a, np.random.Generator) else a for a in arguments]


def race(case, rounds=7):
    arguments = case.arguments(np.random.default_rng(0))
    ours = {"constant": ts.jit(case.program), "dynamic": ts.jit(case.program, dynamic=case.dynamic)}
    results = {}
    for name, peer in case.peers.items():
        try:
            results[name] = peer(*fresh(arguments))
        except RuntimeError as error:  # Such as a kernel that this processor lacks.
            print(f"  without {name}: {str(error)[:80]}")
    peers = {name: case.peers[name] for name in results}
    want = next(iter(results.values()))
    for name, engine in ours.items():
        check(name, engine(*fresh(arguments)), want, case.tolerance)
    engines = peers | ours
    times = {name: [] for name in engines}
    for _ in range(rounds):
        for name, engine in engines.items():
            if times[name] and times[name][0] > 1:
                continue
            time.sleep(0.15)  # Other engines' threads stop spinning.
            seconds = timed(engine, arguments)
            times[name].append(min(seconds, timed(engine, arguments)) if seconds < 1 else seconds)
    medians = {name: statistics.median(values) for name, values in times.items()}
    return min(medians[name] for name in peers) / max(medians[name] for name in ours), medians


def main(path, *names):
    sys.path.insert(0, str(Path(path).parent))
    ratios, short = [], []
    for case in importlib.import_module(Path(path).stem).CASES:
        name = case.program.__name__
        if names and name not in names:
            continue
        try:
            ratio, medians = race(case)
        except (AssertionError, AttributeError, ts.CompileError, TypeError, ValueError) as error:
            print(f"{name:24} failed: {str(error)[:110]}", flush=True)
            short.append(f"{name} failed")
            continue
        cells = ", ".join(f"{engine} {1e3 * seconds:.1f}" for engine, seconds in medians.items())
        print(f"{name:24} {ratio:6.2f}x (target {case.target:g})   ms: {cells}", flush=True)
        ratios.append(ratio)
        if ratio < case.target:
            short.append(f"{name} {ratio:.2f}")
    mean = statistics.geometric_mean(ratios) if ratios else 0
    print(f"{mean:.2f}x the best peer in geometric mean; {len(short)} short:", ", ".join(short))
    return int(bool(short))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
