"""A traced model step is in the Trace Event format, and the report says where its time went."""

import inspect
import json
import os
import re
from collections import Counter, defaultdict

import pytest
from checkpoints import write_llama

import tilestitch as ts
from tilestitch.cli import main
from tilestitch.models import _layers, _llama_step
from tilestitch.models.llama import Llama


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traced")
    write_llama(folder)
    with ts.options(threads=2), ts.trace(folder / "run.json"):
        list(Llama(folder).generate([list(range(90)), [1, 2]], max_tokens=3, ignore_end=True))
    return folder / "run.json"


@pytest.fixture(scope="module")
def events(path):
    """By phase, with times in whole nanoseconds."""
    by_phase = defaultdict(list)
    for event in json.loads(path.read_text())["traceEvents"]:
        assert {"ph", "name", "pid", "tid", "ts"} <= event.keys()
        begin = round(event["ts"] * 1000)
        end = begin + round(event.get("dur", 0) * 1000)
        by_phase[event["ph"]].append(event | {"begin": begin, "end": end})
    return by_phase


def test_slices_nest_in_named_lanes(events):
    assert events.keys() == {"M", "X", "s", "f", "C"}
    names = {e["tid"]: e["args"]["name"] for e in events["M"] if e["name"] == "thread_name"}
    assert list(names.values()) == ["control program", "worker 0 (the caller)", "worker 1"]
    open_ends = {lane: [] for lane in names}
    for event in sorted(events["X"], key=lambda e: (e["begin"], -e["end"])):
        ends = open_ends[event["tid"]]
        while ends and ends[-1] <= event["begin"]:
            ends.pop()
        assert event["begin"] <= event["end"] <= min(ends, default=event["end"])
        assert not ends or event["cat"] != "task"
        ends.append(event["end"])
    assert {"step", "control", "window", "wait for the end"} <= {e["name"] for e in events["X"]}


def test_one_arrow_leads_to_each_task(events):
    def enclosing(point):
        same_lane = (e for e in events["X"] if e["tid"] == point["tid"])
        inside = [e for e in same_lane if e["begin"] <= point["begin"] <= e["end"]]
        return min(inside, key=lambda e: e["dur"])

    starts = {(e["cat"], e["id"], e["name"]): e for e in events["s"]}
    assert len(starts) == len(events["s"]) == len(events["f"])
    reached = []
    for finish in events["f"]:
        start = starts.pop((finish["cat"], finish["id"], finish["name"]))
        assert start["begin"] <= finish["begin"]
        assert finish["bp"] == "e"
        assert (enclosing(start)["cat"] == "task") == (start["name"] != "published")
        reached.append(id(enclosing(finish)))
    assert sorted(reached) == sorted(id(e) for e in events["X"] if e["cat"] == "task")
    assert "read-after-write" in {e["name"] for e in events["s"]}


def test_the_memory_counter_stays_within_the_peak(events):
    levels = [e["args"]["bytes"] for e in events["C"]]
    peak = max(e["args"]["peak_bytes"] for e in events["X"] if e["cat"] == "call")
    assert min(levels) == levels[-1] == 0
    assert 0 < max(levels) <= peak


def test_the_report_names_the_costliest_lines(path, events, capsys):
    times = Counter()
    for event in events["X"]:
        if event["cat"] == "task":
            times[event["name"]] += event["end"] - event["begin"]
    assert main(["report", str(path), "--top", "3"]) == 0
    table = capsys.readouterr().out.partition("Source lines")[2].partition("Kernels")[0]
    rows = [row.strip() for row in table.splitlines() if ".py:" in row]
    assert [row.split("  ")[0] for row in rows] == [place for place, _ in times.most_common(3)]

    files = {os.path.basename(m.__file__): inspect.getsource(m) for m in (_layers, _llama_step)}
    for row in rows:
        for place in row.split("  ")[0].split(" from "):
            file, line = place.split(":")
            assert files[file].splitlines()[int(line) - 1].strip() in row
    assert any(re.fullmatch(r"_layers.py:\d+ from _llama_step.py:\d+", name) for name in times)
