"""Times value and gradient against the value alone, and against PyTorch and JAX."""

import argparse
import functools
import statistics

import numpy as np

import tilestitch as ts
from benchmarks import timing
from benchmarks.gradients.programs import PROGRAMS

PEERS = ["autograd", "torch.compile", "jax.jit"]
#: These write their arguments, so each call gets them afresh.
IN_PLACE = ("heat", "cholesky")


def peer_call(peer, name, args, real):
    if peer == "jax.jit":
        from benchmarks.gradients import peer_jax

        return peer_jax.prepare(name, args, real)
    from benchmarks.gradients import peer_torch

    return peer_torch.prepare(name, args, real, compiles=peer == "torch.compile")


def own_rival(function, name, args):
    def measure():
        own = [np.copy(x) if np.ndim(x) else x for x in args] if name in IN_PLACE else args
        return timing.seconds(lambda: function(*own))

    measure()
    return measure


def race(name, peers, rounds):
    program = PROGRAMS[name]
    args = program.inputs(np.random.default_rng(0))
    real = tuple(i for i, x in enumerate(args) if np.asarray(x).dtype.kind == "f")
    both = ts.jit(ts.value_and_grad(program.loss, real))
    rivals = {"value": own_rival(ts.jit(program.loss), name, args)}
    rivals["both"] = own_rival(both, name, args)
    for peer in peers if program.target else ():
        call = peer_call(peer, name, args, real)
        for ours, theirs in zip(both(*args)[1], call()[1], strict=True):
            np.testing.assert_allclose(ours, np.asarray(theirs), atol=2e-2 * np.abs(ours).max())
        rivals[peer] = functools.partial(timing.seconds, call)
    return timing.race(rivals, rounds)


def long_recurrence(rounds):
    @ts.jit
    @ts.grad
    def gradient(x, steps):
        for _ in range(steps):
            x = x + 1e-5 * np.tanh(x)
        return x @ x

    x = np.linspace(-1, 1, 8192)
    with ts.options(memory_limit=128 << 20):
        calls = {steps: functools.partial(gradient, x, steps) for steps in (1000, 100_000)}
        calls[1000]()
        times = timing.race({n: functools.partial(timing.seconds, calls[n]) for n in calls}, rounds)
    short, long = (statistics.median(times[n]) / n * 1e6 for n in calls)
    print(f"A state of 64 KB, in 128 MB: {short:.1f} µs a step of 1,000, {long:.1f} of 100,000")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    args = timing.parse_arguments(parser, [*PROGRAMS, "long_recurrence"], PEERS, rounds=5)
    timing.keep_freed_memory()
    print(timing.processor())
    timing.print_heading("ms", "Value", "And gradient", "Ratio", *args.peers, "Over the best peer")
    costs = []
    for name in filter(PROGRAMS.get, args.names):
        times = race(name, args.peers, args.rounds)
        ms = {rival: f"{statistics.median(own) * 1e3:.4g}" for rival, own in times.items()}
        costs.append(timing.speed_up(times["value"], times["both"]))
        peers = [times[peer] for peer in args.peers if peer in times]
        best = timing.verdict(times["both"], min(peers, key=statistics.median)) if peers else ""
        cells = (ms.get(peer, "") for peer in args.peers)
        timing.print_row([f"`{name}`", ms["value"], ms["both"], f"{costs[-1]:.1f}", *cells, best])
    if costs:
        print(f"The ratio is {statistics.geometric_mean(costs):.1f} in geometric mean.")
    if "long_recurrence" in args.names:
        long_recurrence(min(args.rounds, 3))


if __name__ == "__main__":
    main()
