"""Times the workloads and a decode step on a GPU against PyTorch, and prints a Markdown table."""

import argparse
import statistics
import sys
from functools import partial

import torch

import tilestitch as ts
from tests.acceptance.workloads import WORKLOADS

from .. import timing
from .decode import Decode
from .measure import MODES, measure_bandwidth, race
from .product import Product
from .workloads import Workload

CASES = {
    "decode": Decode,
    "decode_bfloat16": partial(Decode, activations="bfloat16"),
    "bfloat16_few_rows": partial(Product, 16),
    "bfloat16_product": partial(Product, 512),
    **{name: partial(Workload, name) for name in WORKLOADS},
}
OURS, IN_STREAM_ORDER = "Tilestitch", "persistent=False"


def under(options, call):
    def run():
        with ts.options(**options):
            return call()

    return run


def working_peers(case, modes):
    """Each way that PyTorch has in those modes. One that fails is named, and left out."""
    for mode in modes:
        for name, make in case.peers(mode).items():
            try:
                call = make()
                case.check(call)
            except Exception as error:
                print(f"{name} in {mode} is left out: {error!r:.300}", file=sys.stderr)
            else:
                yield (mode, name), call


def compare(name, args, bandwidth):
    case = CASES[name](args.small)
    rivals = {OURS: case.ours, IN_STREAM_ORDER: under({"persistent": False}, case.ours)}
    for call in rivals.values():
        case.check(call)
    rivals |= working_peers(case, args.peers)
    times = race(rivals, case.reset, args.rounds)
    median = {rival: statistics.median(each) for rival, each in times.items()}

    def cell(candidates):
        if not candidates:
            return ""
        best = min(candidates, key=median.get)
        return f"{median[best] * 1e3:.3f} ({timing.speed_up(times[OURS], times[best]):.2f}x)"

    timing.print_row(
        [
            f"`{name}`",
            f"{median[OURS] * 1e3:.3f}",
            f"{case.least_bytes / median[OURS] / bandwidth:.0%}",
            cell([IN_STREAM_ORDER]),
            *(cell([rival for rival in times if rival[0] == mode]) for mode in args.peers),
        ]
    )


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--small", action="store_true", help="quick sizes, to try the benchmark")
    parser.add_argument("--grain", type=int, help="in place of Tilestitch's default")
    args = timing.parse_arguments(parser, CASES, MODES, rounds=21)
    if not torch.cuda.is_available():
        raise SystemExit("This needs a GPU that PyTorch can use.")
    bandwidth = measure_bandwidth()
    print(f"{torch.cuda.get_device_name()}: a copy moves {bandwidth / 1e9:.0f} GB/s.")
    print("Median ms a call from a cold cache, and Tilestitch's speed-up.\n")
    columns = [MODES[mode] for mode in args.peers]
    timing.print_heading("Program", OURS, "Share of bandwidth", IN_STREAM_ORDER, *columns)
    with torch.no_grad(), ts.options(**({"grain": args.grain} if args.grain else {})):
        for name in args.names:
            compare(name, args, bandwidth)


if __name__ == "__main__":
    main()
