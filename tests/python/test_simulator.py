"""The scheduler's model, on graphs whose times can be worked out by hand."""

import numpy as np
import pytest

import tilestitch as ts
from tilestitch._profile.run import Call, Edge, Graph, Origin, Stage, read
from tilestitch._profile.simulator import simulate
from tilestitch.cli import main


def traced(grids, edges=(), stitch=0, read_after=None):
    """A call on one thread. `grids` lists the times of the tasks of each grid."""
    times = [time for grid in grids for time in grid]
    count = len(times)
    graph = Graph(
        *("test", [], [], []),
        grid=[number for number, grid in enumerate(grids) for _ in grid],
        tile=[0] * count,
        priority=[0] * count,
        origin=[Origin("test.py:1", 0, [])] * count,
        edges=[Edge(*ends, "read-after-write", None, "") for ends in edges],
    )
    stages, first = [], 0
    for grid in grids:
        last = first + len(grid)
        stages.append(Stage("stitch", first * stitch, last * stitch, first, last, 0))
        if read_after == last - 1:
            stages.append(
                Stage("wait for a value", last * stitch, last * stitch, last, last, last - 1)
            )
        first = last
    ends = (count * stitch + np.cumsum(times)).tolist()
    stages.append(Stage("wait for the end", count * stitch, ends[-1], count, count, None))
    whole = Stage("call", 0, ends[-1], 0, count, None, stages)
    begins = [end - time for end, time in zip(ends, times, strict=True)]
    return Call(graph, 0, 1, 256, 0, 0, None, whole, stages, [0] * count, begins, ends, [])


def test_independent_tasks_share_the_cores():
    call = traced([[100] * 16])
    assert [simulate(call, cores) for cores in (1, 2, 8, 64)] == [1600, 800, 200, 100]


def test_barriers_stop_uneven_chains_from_overlapping():
    call = traced([[100, 10], [10, 100]], edges=[(0, 2), (1, 3)])
    assert simulate(call, 2) == 110
    assert simulate(call, 2, barriers=True) == 200
    assert sum(call.durations[task] for task in call.critical_path) == 110


@pytest.mark.parametrize("count", [640, 20_000])
def test_the_stitcher_limits_short_tasks(count):
    call = traced([[10] * count], stitch=5)
    assert simulate(call, 1) == pytest.approx(15 * count)
    assert simulate(call, 1000) == pytest.approx(5 * count + 10)


def test_control_waits_for_a_value_that_it_reads():
    assert simulate(traced([[100], [100]]), 2) == 100
    assert simulate(traced([[100], [100]], read_after=0), 2) == 200


def test_the_command_says_that_it_simulates_and_what_it_leaves_out(tmp_path, capsys):
    with ts.options(threads=1), ts.trace(tmp_path / "run.json"):
        ts.jit(lambda x: x * 2)(np.ones(1 << 20))
    assert main(["simulate", str(tmp_path / "run.json"), "--cores", "3,64"]) == 0
    table, _, omissions = capsys.readouterr().out.partition("The model leaves out:\n")
    assert "Simulated, not measured" in table
    assert [row.split()[0] for row in table.splitlines() if row.rstrip().endswith("x")] == [
        "3",
        "64",
    ]
    assert omissions.startswith("- memory bandwidth")


def test_tasks_share_the_bandwidth():
    call = traced([[100] * 16])
    call.graph.grid_bytes.append(16 * 500)
    assert [simulate(call, cores, bandwidth=20) for cores in (1, 2, 64)] == [1600, 800, 400]
    assert simulate(call, 64, bandwidth=1000) == 100
    with pytest.raises(ValueError, match="too old"):
        simulate(traced([[100]]), 2, bandwidth=20)


def test_a_trace_estimates_what_each_grid_moves(tmp_path, capsys):
    path, stack = str(tmp_path / "run.json"), np.ones((5, 1000, 500), np.float32)
    with ts.options(threads=1), ts.trace(path):
        ts.jit(lambda x, stack, layer: stack[layer] @ x)(stack[0, 0], stack, 3)
    assert sum(read(path).calls[0].graph.grid_bytes) == stack[0].nbytes + 2000
    assert main(["simulate", path, "--bandwidth", "0.5"]) == 0
    assert "it is estimated" in capsys.readouterr().out
    with pytest.raises(SystemExit):
        main(["simulate", path, "--bandwidth", "nan"])
