"""`tilestitch demo`: compiles each program once, then checks and times it on varied batches."""

import argparse
import functools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

import tilestitch as ts
from tilestitch._jit import Jitted
from tilestitch._profile import page
from tilestitch._profile.run import read

from ._demo_programs import PROGRAMS, Batch, Program

TOLERANCE = 2e-4
BLAS_SPIN_SECONDS = 0.3


def run(args: argparse.Namespace) -> None:
    console = Console(highlight=False)
    folder = Path(args.output or tempfile.mkdtemp(prefix="tilestitch-demo-")).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    calls = []
    for program in PROGRAMS:
        compiled = ts.jit(program.function, dynamic=program.dynamic)
        batches = list(program.batches(np.random.default_rng(0)))
        console.print(measure(program, compiled, batches), "")
        calls.append(functools.partial(compiled, *batches[-1][1]))

    time.sleep(BLAS_SPIN_SECONDS)
    for call in calls:
        call()
    trace, report = str(folder / "demo.json"), str(folder / "demo.html")
    with ts.trace(trace):
        for call in calls:
            call()
    page.write(read(trace), "tilestitch demo", report)
    print(f"A trace of the last batch of each is in {trace}\nIts HTML report is {report}")


def measure(program: Program, compiled: Jitted[..., Any], batches: list[Batch]) -> Table:
    table = Table("Batch", title=program.title, box=box.SIMPLE_HEAD, title_justify="left")
    for heading in ("Tasks", "NumPy", "Tilestitch", "Speed-up", "Error"):
        table.add_column(heading, justify="right")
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
