"""Looks for cliffs: steps in size at which the time for a unit of work more than triples.

    python sweep.py loops.py [name ...]

Each program runs from about 10 elements to 10 million, or until a call takes a second, with
constant shapes and with dynamic ones. A step out of a cache can show as a cliff too.
"""

import argparse
import importlib
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from race import timed

import tilestitch as ts

SMALLEST = 3
MOST_ELEMENTS = 10_000_000
MOST_SECONDS = 1.0
CLIFF = 3.0


@dataclass
class Point:
    size: int
    elements: int
    seconds: float
    work: float

    @property
    def nanoseconds_a_unit(self):
        return 1e9 * self.seconds / self.work


def best_time(function, arguments, patience):
    """The first call compiles, and the second is recorded for replay."""
    function(*arguments)
    end, times = time.perf_counter() + patience, []
    while not times or (
        min(times) < MOST_SECONDS and (len(times) < 4 or time.perf_counter() < end)
    ):
        times.append(timed(function, arguments))
    return min(times)


def measure(case, function, size, patience):
    arguments = case.arguments(np.random.default_rng(0), size)
    elements = max(case.table(size), *map(np.size, arguments))
    return Point(size, elements, best_time(function, arguments, patience), case.work(size))


def next_size(case, point, factor):
    """It has `factor` times the work, but not many more than the most elements."""
    size = point.size + 1
    most = case.work(point.size) * factor
    while case.work(size) < most:
        size += size // 50 + 1
    return min(size, max(point.size + 1, -(-point.size * MOST_ELEMENTS // point.elements)))


def is_cliff(before, after):
    return after.nanoseconds_a_unit > CLIFF * before.nanoseconds_a_unit


def sweep(case, dynamic, factor):
    """Gives each point, and the one before it if there is a cliff between them."""
    for_any_size = ts.jit(case.program, dynamic=case.dynamic)
    size, before = SMALLEST, None
    while True:
        # One function would make an axis dynamic as soon as it saw it change.
        function = for_any_size if dynamic else ts.jit(case.program)
        point = measure(case, function, size, patience=0.02)
        if before and is_cliff(before, point):  # It may have been disturbed.
            point = measure(case, function, size, patience=0.5)
        yield point, before if before and is_cliff(before, point) else None
        if point.elements >= MOST_ELEMENTS or point.seconds >= MOST_SECONDS:
            return
        size, before = next_size(case, point, factor), point


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("path", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument(
        "--factor", type=float, default=3, help="of work, from one size to the next"
    )
    parser.add_argument("--shapes", choices=["constant", "dynamic"], help="only these")
    args = parser.parse_args()
    sys.path.insert(0, str(args.path.parent))
    cliffs = []
    print("Nanoseconds for a unit of work, at each number of elements. ! marks a cliff.")
    for case in importlib.import_module(args.path.stem).CASES:
        name = case.program.__name__
        if args.names and name not in args.names:
            continue
        for shapes in [args.shapes] if args.shapes else ["constant", "dynamic"]:
            print(f"{name:24} {shapes:8}", end="")
            for point, before in sweep(case, shapes == "dynamic", args.factor):
                mark = "!" if before else ""
                print(f"  {point.elements:.2g}: {point.nanoseconds_a_unit:.3g}{mark}", end="")
                if before:
                    ratio = point.nanoseconds_a_unit / before.nanoseconds_a_unit
                    cliffs.append(
                        f"{name}, {shapes}: {ratio:.1f}x from {before.elements:,} to "
                        f"{point.elements:,} elements (n = {before.size} to {point.size})"
                    )
            print(flush=True)
    print(f"Cliffs: {len(cliffs)}", *cliffs, sep="\n  ")
    return int(bool(cliffs))


if __name__ == "__main__":
    sys.exit(main())
