"""The programs of benchmarks/loops are right at a small size, and the sweep finds a cliff."""

import importlib
from pathlib import Path

import numpy as np
import pytest

import tilestitch as ts

pytest.importorskip("numba")
with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[2] / "benchmarks" / "loops")
    race, sweep, loops, libraries = map(
        importlib.import_module, ["race", "sweep", "loops", "libraries"]
    )
CASES = [*loops.CASES, *libraries.CASES]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.program.__name__)
def test_a_program_agrees_with_plain_python(case):
    arguments = case.arguments(np.random.default_rng(0), 37)
    dynamic = CASES.index(case) % 2 == 0
    with ts.options(grain=500):
        got = ts.jit(case.program, dynamic=dynamic or None)(*arguments)
    race.check("Tilestitch", got, case.program(*arguments), case.tolerance)


@pytest.mark.parametrize(("slowdown", "cliffs"), [(2.5, 0), (3.5, 1)])
def test_the_sweep_reports_a_step_that_more_than_triples(slowdown, cliffs, monkeypatch):
    def best_time(function, arguments, patience):
        size = arguments[0].size
        return 1e-9 * size * (slowdown if size > 5000 else 1)

    monkeypatch.setattr(sweep, "best_time", best_time)
    case = race.Case(loops.ranks, lambda r, n: (np.empty(n, np.uint8),), 1)
    points = list(sweep.sweep(case, dynamic=True, factor=3))
    assert points[0][0].elements <= 10
    assert points[-1][0].elements == 10_000_000
    steps = [before.size <= 5000 < point.size for point, before in points if before]
    assert steps == [True] * cliffs
