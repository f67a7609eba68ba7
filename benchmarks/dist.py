"""Times the tensor-parallel MLP against the same kernels followed by a blocking MPI_Allreduce.

It runs under `mpirun`, with one thread a rank. With `--link` it starts two ranks itself, in network
namespaces, which needs root.
"""

import argparse
import statistics
import sys
import time

import numpy as np

import tilestitch as ts
from benchmarks.timing import parse_arguments, print_heading, print_row, speed_up
from examples.ranks.mlp import mlp, swiglu
from tests.dist.launching import ANYWHERE
from tests.dist.network import network

#: Tokens, hidden units, and inner units of all ranks together.
SIZES = {
    f"{tokens}x{hidden}x{inner}": (tokens, hidden, inner)
    for hidden, inner in [(576, 1536), (2048, 1024)]
    for tokens in (1, 16, 128, 1024)
}
TURN_SECONDS = 0.05


def rivals_for(group, has_barrier, tokens, hidden, inner):
    from mpi4py import MPI

    rng = np.random.default_rng(group.rank)
    x = group.broadcast(rng.standard_normal((tokens, hidden), np.float32))
    own = inner // group.size
    shapes = [(own, hidden), (own, hidden), (hidden, own)]
    weights = [ts.constant(rng.standard_normal(s, np.float32) * s[1] ** -0.5) for s in shapes]
    kernels = ts.jit(swiglu, dynamic={"x": 0})
    together = ts.jit(mlp.__wrapped__, dynamic={"x": 0})
    world, out = MPI.COMM_WORLD, np.empty_like(x)

    def allreduce(source, target):
        world.Allreduce(source, target)
        if has_barrier and tokens == 1:
            world.Barrier()

    def in_place():
        y = kernels(x, *weights)
        allreduce(MPI.IN_PLACE, y)
        return y

    def into_kept_array():
        allreduce(kernels(x, *weights), out)
        return out

    rivals = {"ours": lambda: together(group, x, *weights), "in place": in_place}
    rivals["into a kept array"] = into_kept_array
    for rival in rivals.values():
        np.testing.assert_allclose(rival(), rivals["ours"](), atol=1e-4)
    return rivals | {"no sum": lambda: kernels(x, *weights)}


def seconds_a_call(group, call, repeats):
    """Of the slowest rank, which all ranks learn. The first call brings them into step."""
    group.all_reduce(0)
    call()
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return group.all_reduce(time.perf_counter() - start, "max") / repeats


def race(group, rivals, rounds):
    repeats = max(2, round(TURN_SECONDS / seconds_a_call(group, rivals["ours"], 3)))
    times = {name: [] for name in rivals}
    for turn in range(rounds):
        for name in list(rivals)[:: -1 if turn % 2 else 1]:
            times[name].append(seconds_a_call(group, rivals[name], repeats))
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks-per-node", type=int, help="1 forces the path between nodes")
    parser.add_argument("--barrier", action="store_true", help="at 1 token, the peer ends with one")
    parser.add_argument("--link", type=float, metavar="MBIT/S", help="between the two namespaces")
    parser.add_argument(
        "--delay", type=float, default=0.1, help="ms one way (default: %(default)s)"
    )
    args = parse_arguments(parser, SIZES, [], rounds=31)
    if args.link:
        line = [sys.executable, "-m", "benchmarks.dist", *args.names, "--rounds", args.rounds]
        with network(2, args.link, args.delay / 1e3) as hosts:
            sys.exit(hosts.start(*line, environment=ANYWHERE).wait())
    group = ts.dist.Group(ranks_per_node=args.ranks_per_node)
    if group.rank == 0:
        print_heading(
            "Tokens x hidden x inner", "No sum", "Then `MPI_Allreduce`", "`all_reduce`", "Speed-up"
        )
    for name in args.names:
        with ts.options(threads=1):
            times = race(group, rivals_for(group, args.barrier, *SIZES[name]), args.rounds)
        peer = min(times["in place"], times["into a kept array"], key=statistics.median)
        figures = [statistics.median(t) * 1e3 for t in (times["no sum"], peer, times["ours"])]
        if group.rank == 0:
            cells = (f"{figure:.3g} ms" for figure in figures)
            print_row([name.replace("x", " x "), *cells, f"{speed_up(times['ours'], peer):.2f}"])


if __name__ == "__main__":
    main()
