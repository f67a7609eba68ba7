"""The report as one HTML page that needs no other file and no network."""

import dataclasses
import json
import string
from collections.abc import Iterator
from importlib import resources
from typing import Any

from tilestitch._profile import export, summary
from tilestitch._profile.run import Call, Graph, Run, Stage
from tilestitch._profile.tables import Table

MOST_DRAWN = 300_000
"""Tasks and edges. The tables count every call, but only the last that fit are drawn."""

_SCRIPTS = ("common.js", "timeline.js", "graph.js", "main.js")


def write(run: Run, title: str, path: str) -> None:
    drawn = _drawn_calls(run)
    graphs = {graph: n for n, graph in enumerate(dict.fromkeys(c.graph for c in drawn.values()))}
    warnings = summary.warnings(run)
    if len(drawn) < len(run.calls):
        warnings.append(
            f"Only the last {len(drawn):,} calls are drawn; choose another with --call."
        )
    data = {
        "title": title,
        "headline": summary.headline(run),
        "warnings": warnings,
        "tables": [_table(table) for table in summary.tables(run)],
        "source": run.source,
        "edgeColours": export.EDGE_COLOURS,
        "graphs": [_graph(graph) for graph in graphs],
        "calls": [_call(call, number, graphs[call.graph]) for number, call in drawn.items()],
    }
    assets = resources.files(__package__) / "assets"
    page = string.Template((assets / "page.html").read_text("utf-8")).substitute(
        style=(assets / "page.css").read_text("utf-8"),
        script="\n".join((assets / name).read_text("utf-8") for name in _SCRIPTS),
        # With no "<", the user's text cannot end its element. The script shows it only as text.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )
    with open(path, "w", encoding="utf-8") as file:
        file.write(page)


def _drawn_calls(run: Run) -> dict[int, Call]:
    drawn: dict[int, Call] = {}
    total = 0
    for number, call in reversed(list(enumerate(run.calls, 1))):
        total += len(call.graph) + len(call.graph.edges) + len(call.stages)
        if drawn and total > MOST_DRAWN:
            break
        drawn[number] = call
    return dict(reversed(drawn.items()))


def _table(table: Table) -> dict[str, Any]:
    return dataclasses.asdict(table) | {"numeric": list(table.numeric)}


def _graph(graph: Graph) -> dict[str, Any]:
    grids = {
        grid: {"line": origin.title, "kernel": origin.label, "fuses": origin.brief}
        for grid, origin in dict(zip(graph.grid, graph.origin, strict=True)).items()
        if origin
    }
    return {
        "program": graph.program,
        "grids": grids,
        "grid": graph.grid,
        "tile": graph.tile,
        "order": graph.order,
        "edges": [
            [e.producer, e.consumer, e.reason, graph.buffer_name(e), e.box] for e in graph.edges
        ],
        "slots": _table(export.slot_table(graph)),
    }


def _call(call: Call, number: int, graph: int) -> dict[str, Any]:
    start = call.whole.begin

    def flattened(outer: Stage, depth: int) -> Iterator[tuple[str, int, int, int, int]]:
        for stage in outer.inner:
            yield (
                stage.name,
                stage.begin - start,
                stage.end - start,
                depth,
                stage.next - stage.first,
            )
            yield from flattened(stage, depth + 1)

    return {
        "number": number,
        "graph": graph,
        "duration": call.duration,
        "threads": call.threads,
        "replayed": call.replayed_tasks > 0,
        "worker": call.worker,
        "begin": [max(begin - start, 0) for begin in call.begin],
        "time": call.durations,
        "stages": list(flattened(call.whole, 0)),
        "memory": [(time - start, count) for time, count in call.memory],
        "critical": call.critical_path,
    }
