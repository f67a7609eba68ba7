"""The tables in a trace file, which `src/trace/trace.cpp` writes. Times are in nanoseconds."""

import functools
import itertools
import json
from collections.abc import Sized
from dataclasses import dataclass, field
from typing import Any

VERSION = 1


@dataclass(frozen=True)
class Origin:
    """Where a grid or an allocation comes from."""

    place: str
    kernel: int | None
    lines: list[str]
    caller: str = ""
    communication: str = ""
    """What its tasks do, if they are the runtime's and no kernel's."""

    @functools.cached_property
    def label(self) -> str:
        return self.communication or f"k{self.kernel}"

    @functools.cached_property
    def title(self) -> str:
        place = f"{self.place} from {self.caller}" if self.caller else self.place
        return f"{place} {self.communication}".strip() or self.label

    @functools.cached_property
    def brief(self) -> str:
        """The lines, as in "a.py:1, 2; b.py:7"."""
        by_file = itertools.groupby((line.rpartition(":") for line in self.lines), lambda p: p[:2])
        return "; ".join("".join(file) + ", ".join(p[2] for p in parts) for file, parts in by_file)


@dataclass(frozen=True)
class Slot:
    name: str
    kind: str
    dtype: str


@dataclass(frozen=True)
class Buffer:
    name: str
    place: str
    slot: int
    shape: list[int]
    bytes: int
    block: int


@dataclass(frozen=True, slots=True)
class Edge:
    producer: int
    consumer: int
    reason: str
    buffer: int | None
    box: str


@dataclass(frozen=True, eq=False)
class Graph:
    """Tasks and joins are numbered together, in program order."""

    program: str
    origins: list[Origin]
    slots: list[Slot]
    buffers: list[Buffer]
    grid: list[int]
    tile: list[int]
    priority: list[int]
    origin: list[Origin | None]
    """Of each task; None for a join."""
    edges: list[Edge]
    grid_bytes: list[int] = field(default_factory=list)
    """An estimate of each grid's memory traffic. Traces of the first release have none."""

    def __len__(self) -> int:
        return len(self.grid)

    @functools.cached_property
    def consumers(self) -> list[list[int]]:
        consumers: list[list[int]] = [[] for _ in self.grid]
        for edge in self.edges:
            consumers[edge.producer].append(edge.consumer)
        return consumers

    def producer_counts(self) -> list[int]:
        counts = [0] * len(self)
        for edge in self.edges:
            counts[edge.consumer] += 1
        return counts

    @functools.cached_property
    def order(self) -> list[int]:
        """Every task after its producers."""
        pending = self.producer_counts()
        order = [task for task, count in enumerate(pending) if not count]
        for task in order:
            for consumer in self.consumers[task]:
                pending[consumer] -= 1
                if not pending[consumer]:
                    order.append(consumer)
        return order

    def buffer_name(self, edge: Edge) -> str:
        return "" if edge.buffer is None else self.buffers[edge.buffer].name


@dataclass(slots=True)
class Stage:
    """A stretch of the calling thread's time, in which it stitched or published some tasks."""

    name: str
    begin: int
    end: int
    first: int
    next: int
    subject: int | None
    inner: list["Stage"] = field(default_factory=list)

    @property
    def is_wait(self) -> bool:
        return self.name.startswith("wait")

    @property
    def own_time(self) -> int:
        return self.end - self.begin - sum(stage.end - stage.begin for stage in self.inner)


@dataclass(frozen=True, eq=False)
class Call:
    graph: Graph
    caller: int
    threads: int
    window: int
    replayed_tasks: int
    peak_bytes: int
    error: str | None
    whole: Stage
    """The call itself, with the other stages inside it."""
    stages: list[Stage]
    worker: list[int | None]
    """Of each task; None for a join, and for a task that was cancelled."""
    begin: list[int]
    end: list[int]
    memory: list[tuple[int, int]]

    @property
    def duration(self) -> int:
        return self.whole.end - self.whole.begin

    @functools.cached_property
    def durations(self) -> list[int]:
        return [end - begin for begin, end in zip(self.begin, self.end, strict=True)]

    @functools.cached_property
    def critical_path(self) -> list[int]:
        """The chain of dependent tasks that took longest, without its joins."""
        start = [0] * len(self.graph)
        before: list[int | None] = [None] * len(self.graph)
        for task in self.graph.order:
            finish = start[task] + self.durations[task]
            for consumer in self.graph.consumers[task]:
                if finish > start[consumer]:
                    start[consumer], before[consumer] = finish, task
        path = []
        last = max(self.graph.order, key=lambda t: start[t] + self.durations[t], default=None)
        while last is not None:
            path.append(last)
            last = before[last]
        return [task for task in reversed(path) if self.worker[task] is not None]


@dataclass(frozen=True)
class Run:
    calls: list[Call]
    dropped_calls: int
    source: dict[str, str]
    """The source text for the title of each origin."""


def read(path: str) -> Run:
    """Raises ValueError, with the path, unless the file is a trace with at least one call."""
    with open(path, "rb") as file:
        text = file.read()
    if text.startswith(b"\x89TSP"):
        raise ValueError(f"{path} is a saved program, not a trace; try `tilestitch inspect`")
    try:
        document = json.loads(text, object_hook=_without_events)
    except (ValueError, RecursionError) as error:
        problem = f"is not JSON, or is cut short: {error}" if text.strip() else "is empty"
        raise ValueError(f"{path} {problem}") from None
    tables = document.get("tilestitch") if isinstance(document, dict) else None
    if not isinstance(tables, dict):
        raise ValueError(
            f"{path} is not a trace that `ts.trace` wrote: it has no Tilestitch tables"
        )
    if tables.get("version") != VERSION:
        raise ValueError(
            f"{path} is a trace of version {tables.get('version')!r}, but this release reads "
            f"version {VERSION}; trace the program again"
        )
    try:
        run = _run(tables)
    except KeyError as error:
        raise ValueError(f"{path} is damaged: {error} is missing") from None
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None
    if not run.calls:
        reason = (
            "each had more tasks than a trace holds; trace a smaller input, or raise `grain`"
            if run.dropped_calls
            else "only compiled calls on the thread that entered `ts.trace` are recorded"
        )
        raise ValueError(f"{path} holds no calls: {reason}")
    return run


def _without_events(item: dict[str, Any]) -> dict[str, Any] | None:
    """The viewers' events are most of the file, and are not needed here."""
    return None if "ph" in item and "pid" in item else item


def _column(table: Any, name: str, kind: Any = int, into: Sized | None = None) -> list[Any]:
    """A list whose items have that type and, unless they are None, are positions in `into`."""
    return [_checked(item, name, kind, into) for item in _checked(table[name], name, list)]


def _field(table: Any, name: str, kind: Any = int, into: Sized | None = None) -> Any:
    return _checked(table[name], name, kind, into)


def _checked(item: Any, name: str, kind: Any, into: Sized | None = None) -> Any:
    limit = 2**63 if into is None else len(into)
    if not isinstance(item, kind) or (isinstance(item, int) and not 0 <= item < limit):
        raise ValueError(f"{name} cannot be {item!r:.40}")
    return item


def _run(tables: dict[str, Any]) -> Run:
    programs = tables["programs"]
    graphs = [_graph(g, programs[_field(g, "program", into=programs)]) for g in tables["graphs"]]
    calls = [_call(c, graphs[_field(c, "graph", into=graphs)]) for c in tables["calls"]]
    texts = {place: _checked(text, place, str) for place, text in tables["source"].items()}
    source = {
        origin.title: "  <-  ".join(filter(None, map(texts.get, (origin.place, origin.caller))))
        for graph in graphs
        for origin in graph.origins
    }
    return Run(calls, _field(tables, "dropped_calls"), source)


def _graph(table: Any, program: Any) -> Graph:
    origins = [
        Origin(
            _field(o, "place", str),
            _field(o, "kernel", int | None),
            _column(o, "lines", str),
            _field(o, "caller", str),
            _field(o, "communication", str) if "communication" in o else "",
        )
        for o in program["origins"]
    ]
    slots = [Slot(*(_field(s, key, str) for key in Slot.__match_args__)) for s in program["slots"]]
    buffers = [
        Buffer(
            *(_field(b, "name", str), _field(b, "place", str), _field(b, "slot", into=slots)),
            *(_column(b, "shape"), _field(b, "bytes"), _field(b, "block")),
        )
        for b in table["buffers"]
    ]
    of_grid = _column(table, "grid_origins", int | None, origins)
    tasks, edges = table["tasks"], table["edges"]
    grid = _column(tasks, "grid", into=of_grid)
    edge_rows = zip(
        _column(edges, "producer", into=grid),
        _column(edges, "consumer", into=grid),
        _column(edges, "reason", str),
        _column(edges, "buffer", int | None, buffers),
        _column(edges, "box", str),
        strict=True,
    )
    graph = Graph(
        program=_field(program, "name", str),
        origins=origins,
        slots=slots,
        buffers=buffers,
        grid=grid,
        tile=_column(tasks, "tile"),
        priority=_column(tasks, "priority"),
        origin=[None if of_grid[g] is None else origins[of_grid[g]] for g in grid],
        edges=[Edge(*row) for row in edge_rows],
        grid_bytes=_column(table, "grid_bytes") if "grid_bytes" in table else [],
    )
    if len(graph.grid_bytes) not in (0, len(of_grid)):
        raise ValueError("a task graph has columns of different lengths")
    if not len(graph.order) == len(graph.tile) == len(graph.priority) == len(graph):
        raise ValueError("a task graph has a cycle, or columns of different lengths")
    return graph


def _call(table: Any, graph: Graph) -> Call:
    tasks, memory = table["tasks"], table["memory"]
    whole = Stage("call", _field(table, "begin"), _field(table, "end"), 0, len(graph), None)
    threads = _field(table, "threads", into=range(2**16))
    call = Call(
        graph=graph,
        caller=_field(table, "caller"),
        threads=threads,
        window=_field(table, "window"),
        replayed_tasks=_field(table, "replayed_tasks"),
        peak_bytes=_field(table, "peak_bytes"),
        error=_field(table, "error", str | None),
        whole=whole,
        stages=_stages(table["stages"], whole, graph),
        worker=_column(tasks, "worker", int | None, range(threads)),
        begin=_column(tasks, "begin"),
        end=_column(tasks, "end"),
        memory=list(zip(_column(memory, "time"), _column(memory, "bytes"), strict=True)),
    )
    if not len(call.worker) == len(call.begin) == len(call.end) == len(graph):
        raise ValueError("a call and its graph have different numbers of tasks")
    if call.duration <= 0 or min(call.durations, default=0) < 0:
        raise ValueError("a call or a task ends before it begins")
    return call


def _stages(table: Any, whole: Stage, graph: Graph) -> list[Stage]:
    """They are listed by their beginnings. Puts each inside the one that encloses it."""
    ends = range(len(graph) + 1)
    rows = zip(
        *(_column(table, "name", str), _column(table, "begin"), _column(table, "end")),
        *(_column(table, "first", into=ends), _column(table, "next", into=ends)),
        _column(table, "subject", int | None),
        strict=True,
    )
    stages, enclosing = [Stage(*row) for row in rows], [whole]
    for stage in stages:
        if stage.subject is not None:
            _checked(stage.subject, "subject", int, graph if stage.is_wait else graph.origins)
        while len(enclosing) > 1 and stage.begin >= enclosing[-1].end:
            enclosing.pop()
        if not enclosing[-1].begin <= stage.begin <= stage.end <= enclosing[-1].end:
            raise ValueError("the stages of a call are not nested")
        enclosing[-1].inner.append(stage)
        enclosing.append(stage)
    return stages
