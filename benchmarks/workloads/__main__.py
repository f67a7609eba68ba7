"""Times the workloads against NumPy and expert-written peers, and prints a Markdown table."""

import argparse
import copy
import importlib
import os
import statistics
import tempfile
from functools import partial

import numpy as np

import tilestitch as ts
from tests.acceptance.workloads import WORKLOADS

from .. import timing, torch_build
from . import limits
from .everyday import EVERYDAY
from .rival import Rival

PROGRAMS = WORKLOADS | EVERYDAY
PEERS = {
    "numpy": "NumPy",
    "torch": "PyTorch",
    "onednn": "PyTorch, oneDNN",
    "compile": "torch.compile",
    "numba": "Numba",
    "lapack": "LAPACK",
}
ON_TENSORS = ("torch", "onednn", "compile")
OURS = "tilestitch"
TOLERANCE = 1e-3


def checked_rivals(name, peers):
    """Ours and each peer that has this workload, all shown to agree with the plain function."""
    workload = PROGRAMS[name]
    originals = workload.inputs(np.random.default_rng(0), False)
    rival = partial(Rival, args=copy.deepcopy(originals), originals=originals)
    plain = rival(workload.function)
    rivals = {OURS: rival(ts.jit(workload.function, dynamic=workload.dynamic))}
    for peer in peers:
        if peer != "numpy":
            module = importlib.import_module(f".peer_{peer}", __package__)
            if hasattr(module, name):
                rivals[peer] = rival(getattr(module, name), tensors=peer in ON_TENSORS)
    # A factorisation defines its lower triangle alone.
    defined = np.tril if name == "cholesky" else np.asarray
    want = defined(plain.outcome())
    for peer, each in rivals.items():
        timing.wait_until_idle()
        if not np.allclose(defined(each.outcome()), want, TOLERANCE, TOLERANCE):
            raise SystemExit(f"{name}: the result of {peer} differs from NumPy's")
    return rivals | ({"numpy": plain} if "numpy" in peers else {})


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
            f"**{min(ratios.values()):.2f}x**" if ratios else "",
            " / ".join(f"{value:.1f}" for value in first_calls),
        ]
    )
    return ratios


def print_heading(peers, peaks):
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
    args = timing.parse_arguments(parser, PROGRAMS, PEERS, rounds=5)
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
