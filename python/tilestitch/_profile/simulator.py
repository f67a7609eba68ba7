"""Replays a traced call on any number of cores, through a model of the scheduler.

The calling thread spends the time that it did on control and stitching, publishes windows by the
runtime's rules, and runs tasks when it waits. Each task takes the time that it took, plus the usual
gap between two tasks. A thread that finishes a task goes on with a successor if it has made one
ready; all other ready tasks share one queue, the costliest first. With a bandwidth, memory serves
the tasks' bytes in the order in which they start, and no task ends before it has been served.
"""

import heapq
import itertools
from collections import Counter, defaultdict, deque
from collections.abc import Callable

from tilestitch._profile.run import Call, Stage

WITHOUT_BANDWIDTH = "memory bandwidth, so kernels that it limits will scale worse; give --bandwidth"
WITH_BANDWIDTH = "measured traffic: it is estimated, as if each grid fetched its arguments once"
LEFT_OUT = (
    "caches and NUMA: a task takes as long as it did, wherever it runs",
    "the cost of waking threads, of stealing work and of a barrier itself",
    "lower clock rates with many cores busy, and cores that share their units",
    "any change in memory reuse: its edges stay as they were traced",
)

# As in the runtime's `task.h` and `call.cpp`.
TASKS_IN_FLIGHT = 8192
TILES_BETWEEN_CHECKS = 64


def simulate(
    call: Call, cores: int, *, barriers: bool = False, bandwidth: float | None = None
) -> float:
    """The nanoseconds that the call would take.

    Barriers hold each grid until the last is done. `bandwidth` is that of all cores, in GB/s.
    """
    return _Caller(call, _Workers(call, cores, barriers, _memory_times(call, bandwidth))).run()


def _memory_times(call: Call, bandwidth: float | None) -> list[float]:
    """The nanoseconds for which each task has all of the memory's bandwidth."""
    graph = call.graph
    if bandwidth is None:
        return [0] * len(graph)
    if len(graph) and not graph.grid_bytes:
        raise ValueError("the trace is too old to say what its tasks move; trace the program again")
    tiles = Counter(graph.grid)
    return [graph.grid_bytes[grid] / tiles[grid] / bandwidth for grid in graph.grid]


def _usual_gap(call: Call) -> float:
    ran = sorted(
        (worker, begin, end)
        for worker, begin, end in zip(call.worker, call.begin, call.end, strict=True)
        if worker is not None
    )
    gaps = [b[1] - a[2] for a, b in itertools.pairwise(ran) if a[0] == b[0]]
    # The low quartile, since a longer gap is a wait for work, which the model makes for itself.
    return max(sorted(gaps)[len(gaps) // 4], 0) if gaps else 0


class _Workers:
    """The graph as it runs. The calling thread is one of the `cores`, but only while it waits."""

    def __init__(self, call: Call, cores: int, barriers: bool, memory_times: list[float]) -> None:
        self.now = 0.0
        self._memory_times, self._memory_free = memory_times, 0.0
        self.finished = [False] * len(call.graph)
        self._graph = call.graph
        gap = _usual_gap(call)
        self._times = [time + gap for time in call.durations]
        self._idle = cores - 1
        self._ready: list[tuple[int, int]] = []
        self._running: list[tuple[float, int, bool]] = []
        # Publication counts as a producer, and so does the barrier before a grid.
        self._pending = [count + 1 for count in call.graph.producer_counts()]
        grids = defaultdict(list)
        for task, origin in enumerate(call.graph.origin):
            if barriers and origin:
                grids[call.graph.grid[task]].append(task)
                self._pending[task] += 1
        self._held_grids = deque(grids.values())
        self._left_in_grid = 0
        self._open_next_grid()

    @property
    def starved(self) -> bool:
        return self._idle > 0

    def publish(self, tasks: range) -> None:
        for key in self._release(list(tasks)):
            heapq.heappush(self._ready, key)
        self._dispatch()

    def run_for(self, time: float) -> None:
        """While the calling thread is busy with something else."""
        until = self.now + time
        while self._running and self._running[0][0] <= until:
            self._finish_next(lambda: True)
        self.now = until

    def wait(self, is_over: Callable[[], bool]) -> None:
        """The calling thread runs tasks meanwhile, and finishes the one that it has begun."""
        has_task = False
        while has_task or not is_over():
            if not has_task and self._ready:
                self._start(heapq.heappop(self._ready)[1], by_caller=True)
                has_task = True
            if not self._running:
                raise ValueError("the trace is damaged: a call waits for a task that cannot run")
            has_task &= not self._finish_next(is_over)

    def _release(self, tasks: list[int]) -> list[tuple[int, int]]:
        """Takes one producer from each. Gives those that are now ready; joins pass at once."""
        ready = []
        for task in tasks:
            self._pending[task] -= 1
            if self._pending[task]:
                continue
            if self._graph.origin[task]:
                ready.append((-self._graph.priority[task], task))
            else:
                self.finished[task] = True
                tasks.extend(self._graph.consumers[task])
        return ready

    def _open_next_grid(self) -> list[tuple[int, int]]:
        grid = self._held_grids.popleft() if self._held_grids else []
        self._left_in_grid = len(grid)
        return self._release(grid)

    def _start(self, task: int, *, by_caller: bool) -> None:
        end = self.now + self._times[task]
        if self._memory_times[task]:
            self._memory_free = max(self._memory_free, self.now) + self._memory_times[task]
            end = max(end, self._memory_free)
        heapq.heappush(self._running, (end, task, by_caller))

    def _dispatch(self) -> None:
        while self._idle and self._ready:
            self._idle -= 1
            self._start(heapq.heappop(self._ready)[1], by_caller=False)

    def _finish_next(self, caller_leaves: Callable[[], bool]) -> bool:
        """Says whether this has left the calling thread without a task."""
        self.now, task, by_caller = heapq.heappop(self._running)
        self.finished[task] = True
        ready = self._release(list(self._graph.consumers[task]))
        self._left_in_grid -= 1
        if not self._left_in_grid:
            ready += self._open_next_grid()
        ready.sort(reverse=True)
        goes_on = bool(ready) and not (by_caller and caller_leaves())
        if goes_on:
            self._start(ready.pop()[1], by_caller=by_caller)
        elif not by_caller:
            self._idle += 1
        for key in ready:
            heapq.heappush(self._ready, key)
        self._dispatch()
        return by_caller and not goes_on


class _Caller:
    """The calling thread, going through the stages that it went through."""

    def __init__(self, call: Call, workers: _Workers) -> None:
        self._call = call
        self._workers = workers
        # Tasks below these have been stitched, have been published, and have all finished.
        self._stitched = self._published = self._retired = 0

    def run(self) -> float:
        self._follow(self._call.whole)
        return self._workers.now

    def _follow(self, outer: Stage) -> None:
        time = outer.begin
        for stage in outer.inner:
            self._workers.run_for(stage.begin - time)
            time = stage.end
            if stage.name == "control":
                self._follow(stage)
            elif stage.name == "stitch":
                self._stitch(stage)
            elif stage.name == "replay":
                self._workers.run_for(stage.own_time)
                self._stitched = stage.next
                self._publish()
            elif stage.is_wait and stage.name != "wait for room":
                self._wait(stage)
        self._workers.run_for(outer.end - time)

    def _stitch(self, stage: Stage) -> None:
        """When windows are published, and when there is no room, depends on the cores."""
        waited = sum(inner.end - inner.begin for inner in stage.inner if inner.is_wait)
        each = (stage.end - stage.begin - waited) / max(stage.next - stage.first, 1)
        for count, task in enumerate(range(stage.first, stage.next), 1):
            if task - self._retired > TASKS_IN_FLIGHT:
                self._retire_through(task - TASKS_IN_FLIGHT * 7 // 8)
            self._workers.run_for(each)
            self._stitched = task + 1
            checks = count % TILES_BETWEEN_CHECKS == 0 or self._stitched == stage.next
            is_full = self._stitched - self._published >= self._call.window
            if is_full or (checks and self._workers.starved):
                self._publish()

    def _wait(self, stage: Stage) -> None:
        self._stitched = max(self._stitched, stage.first)
        self._workers.run_for(sum(window.own_time for window in stage.inner))
        if (writer := stage.subject) is None:
            return self._retire_through(self._stitched - 1)
        self._publish()
        return self._workers.wait(lambda: self._workers.finished[writer])

    def _publish(self) -> None:
        self._workers.publish(range(self._published, self._stitched))
        self._published = max(self._published, self._stitched)

    def _retire_through(self, last: int) -> None:
        def has_retired() -> bool:
            while self._retired <= last and self._workers.finished[self._retired]:
                self._retired += 1
            return self._retired > last

        self._publish()
        self._workers.wait(has_retired)
