"""The task graph of one call, for other tools."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Sequence

from tilestitch._profile.run import Buffer, Call, Graph
from tilestitch._profile.tables import Table, duration, size, visible

EDGE_COLOURS = {
    "read-after-write": "#2a78d6",
    "write-after-read": "#d9730d",
    "write-after-write": "#d03b3b",
    "reuse": "#8a5cd6",
    "join": "#8a8f98",
}


def _title(graph: Graph, task: int) -> str:
    origin = graph.origin[task]
    return origin.title if origin else "join"


def _quoted(*lines: str) -> str:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(visible(line).translate(escapes) for line in lines if line) + '"'


def write_dot(call: Call, path: str) -> None:
    graph = call.graph
    lines = [f"digraph {_quoted(graph.program)} {{", "  node [shape=box];"]
    for task, origin in enumerate(graph.origin):
        if origin is None:
            lines.append(f'  {task} [shape=ellipse, label="join"];')
        else:
            time = "cancelled" if call.worker[task] is None else duration(call.durations[task])
            label = _quoted(origin.title, f"tile {graph.tile[task]}, {time}")
            lines.append(f"  {task} [label={label}];")
    for edge in graph.edges:
        label = _quoted(edge.reason, graph.buffer_name(edge) + edge.box)
        colour = EDGE_COLOURS.get(edge.reason, "black")
        lines.append(f'  {edge.producer} -> {edge.consumer} [label={label}, color="{colour}"];')
    with open(path, "w", encoding="utf-8") as file:
        file.write("\n".join([*lines, "}\n"]))


def _write_csv(path: str, header: str, rows: Iterable[Sequence[object]]) -> None:
    def cell(value: object) -> str:
        """A spreadsheet would take some names for formulas."""
        text = visible(str(value))
        return "'" + text if text.startswith(("=", "+", "-", "@")) else text

    with open(path, "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header.split(), *(map(cell, row) for row in rows)])


def write_edges(graph: Graph, path: str) -> None:
    def end(task: int) -> tuple[object, ...]:
        return task, _title(graph, task), graph.tile[task] if graph.origin[task] else ""

    _write_csv(
        path,
        "producer producer_line producer_tile "
        "consumer consumer_line consumer_tile reason buffer box",
        (
            (
                *end(edge.producer),
                *end(edge.consumer),
                edge.reason,
                graph.buffer_name(edge),
                edge.box,
            )
            for edge in graph.edges
        ),
    )


def _slot_rows(graph: Graph) -> list[tuple[int, str, str, str, str, str, int, int, int]]:
    """A slot that took several buffers shows the largest. A carried one takes none of its own."""
    held: dict[int, list[Buffer]] = defaultdict(list)
    for buffer in graph.buffers:
        held[buffer.slot].append(buffer)
    rows = []
    for number, slot in enumerate(graph.slots):
        buffers = held[number]
        largest = max(buffers, key=lambda buffer: buffer.bytes, default=None)
        place, shape, count = (
            (largest.place, str(largest.shape), largest.bytes) if largest else ("", "", 0)
        )
        counts = len(buffers), len({buffer.block for buffer in buffers})
        rows.append((number, slot.name, slot.kind, place, slot.dtype, shape, count, *counts))
    return rows


def write_slots(graph: Graph, path: str) -> None:
    _write_csv(path, "slot name kind line dtype shape bytes buffers blocks", _slot_rows(graph))


def slot_table(graph: Graph) -> Table:
    return Table(
        "Slots",
        "The control program's variables. Buffers beyond the number of blocks reused memory.",
        ["Slot", "Name", "Kind", "Line", "Type", "Largest shape", "Size", "Buffers", "Blocks"],
        range(6, 9),
        [[*map(str, row[:6]), size(row[6]), *map(str, row[7:])] for row in _slot_rows(graph)],
    )
