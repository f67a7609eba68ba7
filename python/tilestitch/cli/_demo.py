"""`tilestitch demo`: compiles each program once, then checks and times it on varied batches."""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

import tilestitch as ts

from ._demo_programs import PROGRAMS, Program

TOLERANCE = 2e-4


def run(_: argparse.Namespace) -> None:
    console = Console(highlight=False)
    for program in PROGRAMS:
        with console.status(program.title):
            table = measure(program)
        console.print(table, "")


def measure(program: Program) -> Table:
    compiled = ts.jit(program.function, dynamic=program.dynamic)
    table = Table("Batch", title=program.title, box=box.SIMPLE_HEAD, title_justify="left")
    for heading in ("Tasks", "NumPy", "Tilestitch", "Speed-up", "Error"):
        table.add_column(heading, justify="right")
    batches = list(program.batches(np.random.default_rng(0)))
    start = time.perf_counter()
    compiled.compile(*batches[0][1])
    compile_seconds = time.perf_counter() - start
    # Every compiled call comes first: BLAS threads spin after NumPy's calls, taking our cores.
    ours = [(compiled(*args), compiled.stats.tasks, seconds(compiled, args)) for _, args in batches]
    for (label, args), (result, tasks, fast) in zip(batches, ours, strict=True):
        error = np.abs(result - program.function(*args)).max()
        if not error <= TOLERANCE:
            raise ValueError(f"{program.title}, {label}: differs from NumPy by {error}")
        slow = seconds(program.function, args)
        times = (f"{value * 1e3:.2f} ms" for value in (slow, fast))
        table.add_row(label, str(tasks), *times, f"[bold]{slow / fast:.1f}x", f"{error:.0e}")
    table.caption = (
        f"Compilations: {compiled.stats.compilations}, in {compile_seconds:.1f} s. "
        "Every result agrees with NumPy."
    )
    return table


def seconds(function: Callable[..., Any], args: tuple[Any, ...]) -> float:
    """The median time of a call."""
    times = []
    for _ in range(5):
        start = time.perf_counter()
        function(*args)
        times.append(time.perf_counter() - start)
    return float(np.median(times))
