"""Where the time of a run went."""

import bisect
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tilestitch._profile.run import Call, Origin, Run
from tilestitch._profile.tables import Table, counted, duration, size

_STAGES = {
    "call": "set-up and results",
    "control": "control program",
    "stitch": "stitching",
    "window": "publishing windows",
    "replay": "starting replays",
}


@dataclass
class _Total:
    time: int = 0
    tasks: int = 0

    def add(self, time: int) -> None:
        self.time += time
        self.tasks += 1

    def cells(self, whole: int) -> list[str]:
        share, mean = self.time / max(whole, 1), self.time / self.tasks
        return [duration(self.time), f"{share:.1%}", f"{self.tasks:,}", duration(mean)]


def headline(run: Run) -> dict[str, str]:
    calls = run.calls
    wall, work = sum(c.duration for c in calls), sum(sum(c.durations) for c in calls)
    tasks = sum(origin is not None for call in calls for origin in call.graph.origin)
    return {
        "calls": f"{len(calls):,}",
        "time": duration(wall),
        "tasks": f"{tasks:,}",
        "replayed": f"{sum(call.replayed_tasks for call in calls) / max(tasks, 1):.0%}",
        "workers busy": f"{work / max(sum(c.duration * c.threads for c in calls), 1):.0%}",
        "parallelism": f"{work / max(_span(run), 1):.1f}x",
        "peak memory": size(max(call.peak_bytes for call in calls)),
    }


def warnings(run: Run) -> list[str]:
    failed = [(number, call) for number, call in enumerate(run.calls, 1) if call.error is not None]
    found = [f"Call {number} failed: {call.error}" for number, call in failed[:5]]
    if len(failed) > len(found):
        found.append(f"{counted(len(failed), 'call')} failed in all.")
    if run.dropped_calls:
        found.append(f"The trace was full, and lacks {counted(run.dropped_calls, 'call')}.")
    return found


def tables(run: Run) -> list[Table]:
    return [lines(run), kernels(run), workers(run), critical_path(run), stages(run)]


def _ran(call: Call, tasks: Iterable[int]) -> Iterator[tuple[Origin, int]]:
    for task in tasks:
        if (origin := call.graph.origin[task]) and call.worker[task] is not None:
            yield origin, call.durations[task]


def _by_line(title: str, note: str, run: Run, tasks: Iterable[tuple[Origin, int]]) -> Table:
    totals: dict[str, _Total] = defaultdict(_Total)
    for origin, time in tasks:
        totals[origin.title].add(time)
    whole = sum(total.time for total in totals.values())
    ranked = sorted(totals.items(), key=lambda item: -item[1].time)
    return Table(
        title,
        note,
        ["Line", "Time", "Share", "Tasks", "Each", "Source"],
        range(1, 5),
        [[place, *total.cells(whole), run.source.get(place, "")] for place, total in ranked],
        [total.time / max(whole, 1) for _, total in ranked],
    )


def lines(run: Run) -> Table:
    tasks = (task for call in run.calls for task in _ran(call, range(len(call.graph))))
    note = "A kernel's time goes to its loop, or to the costliest of the lines that it fuses."
    return _by_line("Source lines", note, run, tasks)


def _span(run: Run) -> int:
    return sum(call.durations[task] for call in run.calls for task in call.critical_path)


def critical_path(run: Run) -> Table:
    count = counted(sum(len(call.critical_path) for call in run.calls), "task")
    note = (
        f"The longest chain of each call: {count}, {duration(_span(run))} on any number of cores."
    )
    tasks = (task for call in run.calls for task in _ran(call, call.critical_path))
    return _by_line("Critical path", note, run, tasks)


def kernels(run: Run) -> Table:
    totals: dict[tuple[str, str, str], _Total] = defaultdict(_Total)
    for call in run.calls:
        for origin, time in _ran(call, range(len(call.graph))):
            totals[call.graph.program, origin.label, origin.brief].add(time)
    whole = sum(total.time for total in totals.values())
    ranked = sorted(totals.items(), key=lambda item: -item[1].time)
    return Table(
        "Kernels",
        "Numbered as in Program.explain(). Lines whose code is the same share a number.",
        ["Kernel", "Time", "Share", "Tasks", "Each", "Lines"],
        range(1, 5),
        [[f"{name} {k}", *total.cells(whole), fused] for (name, k, fused), total in ranked],
        [total.time / max(whole, 1) for _, total in ranked],
    )


def workers(run: Run) -> Table:
    busy: Counter[tuple[int, int]] = Counter()
    tasks: Counter[tuple[int, int]] = Counter()
    present: Counter[tuple[int, int]] = Counter()
    for call in run.calls:
        present.update({(call.caller, worker): call.duration for worker in range(call.threads)})
        for worker, time in zip(call.worker, call.durations, strict=True):
            if worker is not None:
                busy[call.caller, worker] += time
                tasks[call.caller, worker] += 1
    seats = sorted(present)
    several = len({caller for caller, _ in seats}) > 1
    shares = [busy[seat] / present[seat] for seat in seats]
    rows = [
        [
            f"{seat[1]} of caller {seat[0]}" if several else str(seat[1]),
            *(duration(busy[seat]), f"{share:.1%}", f"{tasks[seat]:,}"),
        ]
        for seat, share in zip(seats, shares, strict=True)
    ]
    note = "Worker 0 is the calling thread, which runs tasks whenever the control program waits."
    return Table("Workers", note, ["Worker", "In tasks", "Use", "Tasks"], range(1, 4), rows, shares)


def stages(run: Run) -> Table:
    times: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    for call in run.calls:
        own = sorted(
            (call.begin[t], call.durations[t]) for t, w in enumerate(call.worker) if w == 0
        )
        begins = [begin for begin, _ in own]
        before = [0, *itertools.accumulate(time for _, time in own)]
        for stage in (call.whole, *call.stages):
            name = _STAGES.get(stage.name, stage.name)
            first, end = (bisect.bisect_left(begins, time) for time in (stage.begin, stage.end))
            in_tasks = before[end] - before[first] if stage.is_wait else 0
            times.update({name: stage.own_time - in_tasks, "running tasks": in_tasks})
            counts.update({name: 1, "running tasks": end - first if stage.is_wait else 0})
    whole = sum(call.duration for call in run.calls)
    ranked = [(name, time) for name, time in times.most_common() if counts[name]]
    return Table(
        "Runtime stages",
        "The calling thread's time. A wait counts only while that thread had no task to run.",
        ["Stage", "Time", "Share", "Times"],
        range(1, 4),
        [[name, duration(t), f"{t / whole:.1%}", f"{counts[name]:,}"] for name, t in ranked],
        [time / whole for _, time in ranked],
    )
