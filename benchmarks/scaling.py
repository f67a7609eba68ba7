"""What tracing costs, how well the simulator predicts real runs, and what it predicts beyond."""

import argparse
import copy
import os
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import tilestitch as ts
from tests.acceptance.workloads import WORKLOADS
from tilestitch import _core
from tilestitch._profile.run import read
from tilestitch._profile.simulator import simulate

from . import timing
from .random_model import STEPS, step_call

CORES = (2, 8, 16, 64)
MOST_PAIRS, PAIR_SECONDS = 50, 0.2


def workload(name):
    """Gives a function that makes one call, and returns its seconds."""
    originals = WORKLOADS[name].inputs(np.random.default_rng(0), False)
    compiled = ts.jit(WORKLOADS[name].function, dynamic=WORKLOADS[name].dynamic)
    args = copy.deepcopy(originals)
    in_place = compiled(*args) is None

    def measure():
        for arg, original in zip(args, originals, strict=True):
            if in_place and isinstance(arg, np.ndarray):
                np.copyto(arg, original)
        return timing.seconds(partial(compiled, *args))

    return measure


def model_step(name):
    return partial(timing.seconds, step_call(name))


def others_seconds():
    """The processor time that other processes, and other guests of the host, have taken."""
    ticks = [int(field) for field in Path("/proc/stat").read_text().split()[1:9]]
    idle = ticks[3] + ticks[4]
    return (sum(ticks) - idle) / os.sysconf("SC_CLK_TCK") - time.process_time()


def undisturbed(work):
    """The result of the first attempt during which the machine had little else to do."""
    for _ in range(50):
        before, start = others_seconds(), time.perf_counter()
        result = work()
        if others_seconds() - before <= 0.02 + 0.05 * (time.perf_counter() - start):
            return result
        time.sleep(0.5)
    raise SystemExit("The machine is too busy to measure.")


def turn(measure, trace=None, **options):
    """The median seconds of a burst of calls. Writing the trace is not timed."""
    with ts.options(**options):
        if trace is None:
            return timing.take_turn(measure)
        with ts.trace(trace):
            return timing.take_turn(measure)


def simulated(path):
    """A function of the cores: the simulated seconds of the trace's median call."""
    calls = sorted(read(path).calls, key=lambda call: call.duration)
    return lambda cores, **model: simulate(calls[len(calls) // 2], cores, **model) / 1e9


def overhead(measure, path, rounds):
    """Traced and untraced calls alternate, since the cost is less than the machine's drift."""

    def under(settings):
        _core.set_settings(settings)
        return measure()

    def alternate(replay):
        with ts.options(replay=replay):
            off, pairs = _core.get_settings(), []
            with ts.trace(path):
                on = _core.get_settings()
                while len(pairs) < MOST_PAIRS and sum(map(sum, pairs)) < PAIR_SECONDS:
                    pairs.append((under(off), under(on)))
        return pairs

    cells = []
    for replay in (True, False):
        pairs = [pair for _ in range(rounds) for pair in undisturbed(partial(alternate, replay))]
        cells.append(f"{timing.speed_up(*zip(*pairs, strict=True)) - 1:+.1%}")
    return [f"{statistics.median(off for off, _ in pairs) * 1e3:.3g} ms", *cells]


def accuracy(measure, path, rounds):
    predicted, real = [], []
    for _ in range(rounds):
        undisturbed(partial(turn, measure, path, threads=1))
        real.append(undisturbed(partial(turn, measure)))
        predicted.append(simulated(path)(timing.THREADS))
    times = (f"{statistics.median(each) * 1e3:.3g} ms" for each in (predicted, real))
    return [*times, f"{timing.speed_up(real, predicted) - 1:+.0%}"]


def scaling(measure, path, rounds, bandwidth=None):
    """Each figure is the median over the traces, of a ratio within one."""
    traces = []
    for _ in range(rounds):
        undisturbed(partial(turn, measure, path, threads=1))
        seconds = partial(simulated(path), bandwidth=bandwidth)
        alone = seconds(1)
        ratios = [alone / seconds(n, barriers=each) for n in CORES for each in (False, True)]
        traces.append([alone, *ratios])
    alone, *ratios = np.median(traces, axis=0)
    cells = (f"{free:.1f}x ({held:.1f}x)" for free, held in np.reshape(ratios, (-1, 2)))
    return [f"{alone * 1e3:.3g} ms", *cells]


SECTIONS = {
    "overhead": (overhead, ["Cost of tracing", "Call", "Replayed", "Stitched"]),
    "accuracy": (accuracy, [f"On {timing.THREADS} threads", "Simulated", "Measured", "Error"]),
    "scaling": (scaling, ["Simulated (with barriers)", "1 core", *(f"{n} cores" for n in CORES)]),
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("--sections", nargs="*", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--bandwidth", type=float, metavar="GB/S", help="default: no limit")
    args = timing.parse_arguments(parser, [*WORKLOADS, *STEPS], (), rounds=7)
    timing.keep_freed_memory()
    measures = {name: (model_step if name in STEPS else workload)(name) for name in args.names}
    with tempfile.TemporaryDirectory() as folder:
        for section in args.sections:
            cells, heading = SECTIONS[section]
            if section == "scaling":
                cells = partial(cells, bandwidth=args.bandwidth)
            print()
            timing.print_heading(*heading)
            for name, measure in measures.items():
                for _ in range(2):  # From the third call on, it is replayed.
                    measure()
                timing.print_row([name, *cells(measure, Path(folder, "run.json"), args.rounds)])


if __name__ == "__main__":
    main()
