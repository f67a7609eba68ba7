"""`ts.trace`, and the graphs and the report that are made from a trace."""

import csv
import json
import shutil
import subprocess
import threading

import numpy as np
import pytest

import tilestitch as ts
from tilestitch._profile.run import read
from tilestitch.cli import main


@ts.jit
def hazards(a, b, flag):
    b[:] = a[::-1] * 2
    a[:] = 1
    a[1:] = 3
    total = b[::-1].sum()
    if total > 0:
        for _ in range(3):
            gathered = b[a.astype(np.int32) % 7]
            b[:] = gathered[::-1] + b
    assert flag, "the flag is down"


def call(flag=1, **options):
    with ts.options(grain=512, **options):
        hazards(np.ones(4096, np.float32), np.zeros(4096, np.float32), flag)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Four calls: stitched, recorded, partly replayed, and short of memory."""
    path = tmp_path_factory.mktemp("trace") / "run.json"
    with ts.trace(path):
        for _ in range(3):
            call(threads=2)
        call(threads=2, memory_limit=40_000)
    return path


def rows(file):
    with open(file, newline="", encoding="utf-8") as lines:
        return list(csv.DictReader(lines))


def test_every_task_is_timed_and_follows_its_producers(path):
    calls = read(path).calls
    assert [c.replayed_tasks > 0 for c in calls] == [False, False, True, False]
    assert len({sum(worker is not None for worker in c.worker) for c in calls}) == 1
    for traced in calls:
        graph, ready = traced.graph, [0] * len(traced.graph)
        for task in graph.order:
            assert (traced.worker[task] is None) == (graph.origin[task] is None)
            assert traced.worker[task] is None or traced.begin[task] >= ready[task]
            for consumer in graph.consumers[task]:
                ready[consumer] = max(ready[consumer], ready[task], traced.end[task])
        assert "wait for a value" in {stage.name for stage in traced.stages}


def test_each_edge_has_its_reason_buffer_and_box(path, tmp_path):
    edges, slots, dot = (str(tmp_path / name) for name in ("e.csv", "s.csv", "g.dot"))
    assert main(["report", str(path), "--csv", edges, "--slots", slots, "--dot", dot]) == 0
    first = hazards.__wrapped__.__code__.co_firstlineno + 1

    def line(row, end):
        return row[end] == "join" or int(row[end].partition(":")[2]) - first

    found = {
        (row["reason"], line(row, "producer_line"), line(row, "consumer_line"), row["buffer"])
        for row in rows(edges)
    }
    assert {("write-after-read", 1, 2, "a"), ("write-after-write", 2, 3, "a")} <= found
    assert ("read-after-write", 1, 4, "b") in found
    assert {"reuse", "join"} <= {reason for reason, *_ in found}
    assert all(row["buffer"] and row["box"] for row in rows(edges))

    by_name = {row["name"]: row for row in rows(slots)}
    assert (by_name["a"]["kind"], by_name["a"]["shape"]) == ("argument", "[4096]")
    text = (tmp_path / "g.dot").read_text()
    assert text.count(" -> ") == len(rows(edges))
    if shutil.which("dot"):
        subprocess.run(["dot", "-Tcanon", dot], check=True, capture_output=True)


def test_a_failed_call_is_traced(tmp_path, capsys):
    with pytest.raises(AssertionError), ts.trace(tmp_path / "run.json"):
        call(flag=0)
    assert main(["report", str(tmp_path / "run.json")]) == 0
    assert "the flag is down" in capsys.readouterr().out


def test_a_trace_is_scoped_to_its_block_and_its_thread(tmp_path):
    with ts.trace(tmp_path / "outer.json"):
        with ts.trace(tmp_path / "inner.json"):
            other = threading.Thread(target=call)
            other.start()
            other.join()
        call()
    assert len(read(tmp_path / "outer.json").calls) == 1
    with pytest.raises(ValueError, match="holds no calls"):
        read(tmp_path / "inner.json")
    with pytest.raises(FileNotFoundError, match="nowhere"), ts.trace(tmp_path / "nowhere/run.json"):
        pytest.fail("the work began")


def test_a_call_too_large_for_the_trace_runs_and_is_left_out(tmp_path, capsys):
    @ts.jit(dynamic=True)
    def increment(x):
        x += 1

    x = np.zeros(20_000_000, np.int8)
    with ts.options(grain=1), ts.trace(tmp_path / "run.json"):
        increment(x)
        assert increment.stats.tasks > 500_000
        increment(x[:5])
    assert x.sum() == len(x) + 5
    assert main(["report", str(tmp_path / "run.json")]) == 0
    assert "lacks 1 call." in capsys.readouterr().out


def changed(change):
    def apply(text):
        document = json.loads(text)
        change(document["tilestitch"])
        return json.dumps(document)

    return apply


@pytest.mark.parametrize("command", ["report", "simulate"])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "", "is empty"),
        (lambda text: text[:-100], "cut short"),
        (lambda text: '{"traceEvents": []}', "no Tilestitch tables"),
        (changed(lambda t: t.update(version=2)), "of version 2"),
        (changed(lambda t: t.pop("graphs")), "'graphs' is missing"),
        (changed(lambda t: t["calls"][0].update(graph=-1)), "graph cannot be -1"),
        (changed(lambda t: t["calls"][0]["tasks"]["end"].pop()), "different numbers of tasks"),
        (changed(lambda t: (e := t["graphs"][0]["edges"]).update(producer=e["consumer"])), "cycle"),
    ],
)
def test_a_bad_trace_is_named_with_its_fault(path, tmp_path, capsys, command, damage, message):
    (tmp_path / "bad.json").write_text(damage(path.read_text()))
    assert main([command, str(tmp_path / "bad.json")]) == 1
    error = capsys.readouterr().err
    assert "bad.json" in error
    assert message in error


def test_the_report_does_not_write_over_its_trace(path, capsys):
    assert main(["report", str(path), "--html", str(path)]) == 1
    assert main(["report", str(path), "--call", "5"]) == 1
    assert "holds 4 calls" in capsys.readouterr().err
