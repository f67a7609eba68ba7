"""Times the workloads and the model's step from 1 thread up to all, beside their peers."""

import argparse
import statistics
from collections import defaultdict
from functools import partial

import numba
import torch
from threadpoolctl import threadpool_limits

import tilestitch as ts
from tests.acceptance.workloads import WORKLOADS

from . import timing, torch_build
from .random_model import STEPS, step_call
from .workloads.rivals import OURS, PEERS, checked_rivals

#: The peers that can change their number of threads without compiling again.
ADJUSTABLE = ("torch", "onednn", "numba", "lapack")
BARRIERS = "Tilestitch, with barriers"
#: A turn takes about as long on any number of threads, so five counts bound the time.
COUNTS = sorted({round(timing.THREADS ** (step / 4)) for step in range(5)})


def race_on(threads, measures):
    """One round."""
    with threadpool_limits(threads, "blas"), ts.options(threads=threads):
        torch.set_num_threads(threads)
        numba.set_num_threads(threads)
        return timing.race(measures, 1)


def with_barriers(measure):
    with ts.options(barriers=True):
        return measure()


def compare(name, args):
    if name in STEPS:
        measures = {OURS: partial(timing.seconds, step_call(name))}
        measures[OURS]()
    else:
        measures = {peer: each.measure for peer, each in checked_rivals(name, args.peers).items()}
    measures[BARRIERS] = partial(with_barriers, measures[OURS])
    times = defaultdict(list)
    for _ in range(args.rounds):
        for threads in args.threads:
            for rival, seconds in race_on(threads, measures).items():
                times[rival, threads] += seconds

    def cell(rival, threads):
        own = times[rival, threads]
        ours = times[OURS, args.threads[0]] if rival == OURS else times[OURS, threads]
        ratio = timing.speed_up(own, ours) if rival == OURS else timing.speed_up(ours, own)
        return f"{statistics.median(own) * 1e3:.3g} ({ratio:.2f}x)"

    for rival in measures:
        cells = (cell(rival, threads) for threads in args.threads)
        timing.print_row([f"`{name}`", {**PEERS, OURS: "Tilestitch"}.get(rival, rival), *cells])


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.cores", description=__doc__)
    parser.add_argument("--threads", nargs="+", type=int, default=COUNTS)
    args = timing.parse_arguments(parser, [*WORKLOADS, *STEPS], ADJUSTABLE, rounds=3)
    if not 1 <= min(args.threads) <= max(args.threads) <= timing.THREADS:
        parser.error(f"--threads must be from 1 to {timing.THREADS}")
    timing.keep_freed_memory()
    torch_build.choose()
    print(f"{timing.processor()}. Median ms a call. In brackets, Tilestitch's speed-up over")
    print("its own first column, or over the peer on as many threads.\n")
    timing.print_heading("Program", "Engine", *map(str, args.threads))
    for name in args.names:
        compare(name, args)


if __name__ == "__main__":
    main()
