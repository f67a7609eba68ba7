"""Times the workloads against NumPy and expert-written peers, and prints a Markdown table."""

import argparse
import os
import statistics
import tempfile

import tilestitch as ts

from .. import timing, torch_build
from . import limits
from .everyday import EVERYDAY
from .new_lengths import NEW_LENGTHS
from .rivals import ON_TENSORS, OURS, PEERS, PROGRAMS, checked_rivals


def compare(name, peers, rounds, peaks):
    """Prints the workload's row, and returns our speed-up over each peer."""
    rivals = checked_rivals(name, peers)
    times = timing.race({peer: rival.measure for peer, rival in rivals.items()}, rounds)
    ms = {peer: f"{statistics.median(each) * 1e3:.2f}" for peer, each in times.items()}
    ratios = {peer: timing.speed_up(times[OURS], times[peer]) for peer in times if peer != OURS}
    first_calls = [rivals[peer].first_call for peer in (OURS, "compile") if peer in rivals]
    timing.print_row(
        [
            f"`{name}`",
            ms[OURS],
            limits.share_of_peak(name, rivals[OURS].args, statistics.median(times[OURS]), peaks),
            *(f"{ms[peer]} ({ratios[peer]:.2f}x)" if peer in ms else "" for peer in peers),
            timing.verdict(times[OURS], times[min(ratios, key=ratios.get)]) if ratios else "",
            " / ".join(f"{value:.1f}" for value in first_calls),
        ]
    )
    return ratios


def print_heading(peers, peaks):
    print(timing.processor())
    print(
        f"Median ms a call on {timing.THREADS} threads, and Tilestitch's speed-up over each peer."
    )
    print(f"Peaks: {peaks.flops / 1e9:.0f} GFLOP/s of FMA, {peaks.bytes / 1e9:.0f} GB/s read.\n")
    timing.print_heading(
        "Workload",
        "Tilestitch",
        "Share of peak",
        *(PEERS[peer] for peer in peers),
        "Over the best",
        "First call, s" + " (ours / torch.compile)" * ("compile" in peers),
    )


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.workloads", description=__doc__)
    parser.add_argument("--chart", metavar="FILE", help="also draw the speed-ups, as PNG or SVG")
    args = timing.parse_arguments(parser, [*PROGRAMS, *NEW_LENGTHS], PEERS, rounds=5)
    timing.keep_freed_memory()
    if any(peer in ON_TENSORS for peer in args.peers):
        torch_build.choose()
    with tempfile.TemporaryDirectory() as empty, ts.options(threads=timing.THREADS):
        # First calls compile from nothing, unless the user has chosen a cache.
        os.environ.setdefault("TILESTITCH_CACHE_DIR", f"{empty}/tilestitch")
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", f"{empty}/inductor")
        peaks = limits.measure_peaks(empty)
        print_heading(args.peers, peaks)
        ratios = {name: compare(name, args.peers, args.rounds, peaks) for name in args.names}
    if "numpy" in args.peers and EVERYDAY.keys() <= ratios.keys():
        mean = statistics.geometric_mean(ratios[name]["numpy"] for name in EVERYDAY)
        print(f"\nThe five everyday programs over NumPy, in geometric mean: {mean:.2f}x")
    if args.chart:
        from .chart import draw

        draw(ratios, PEERS, args.chart)


if __name__ == "__main__":
    main()
