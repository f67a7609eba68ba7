"""Five programs in ordinary NumPy style, with no thought given to the compiler."""

import numpy as np

from tests.acceptance.workloads import F32, Workload, leading, log_uniform, normal


def embedding_bag(table, ids, weights, starts):
    """Gathers: the weighted mean of a ragged bag of rows."""
    out = np.empty((len(starts) - 1, table.shape[1]), F32)
    for bag in range(len(out)):
        lo, hi = starts[bag], starts[bag + 1]
        w = weights[lo:hi]
        out[bag] = (table[ids[lo:hi]] * w[:, None]).sum(axis=0) / w.sum()
    return out


def bollinger(prices):
    """Scans: how many deviations each price lies from its moving average."""
    window = 20
    sums = np.cumsum(prices, axis=1)
    squares = np.cumsum(prices * prices, axis=1)
    mean = (sums[:, window:] - sums[:, :-window]) / window
    variance = (squares[:, window:] - squares[:, :-window]) / window - mean * mean
    return (prices[:, window:] - mean) / np.sqrt(variance + 1e-3)


def gravity(x, y, z, mass):
    """Broadcast reductions: the pull of all bodies on each."""
    dx, dy, dz = x - x[:, None], y - y[:, None], z - z[:, None]
    squared = dx * dx + dy * dy + dz * dz + 0.01
    pull = mass / (squared * np.sqrt(squared))
    return np.stack([(dx * pull).sum(axis=1), (dy * pull).sum(axis=1), (dz * pull).sum(axis=1)])


def late_interaction(query, tokens, starts):
    """Ragged products: scores each document by its best match for every word of the query."""
    scores = np.empty(len(starts) - 1, F32)
    for d in range(len(scores)):
        document = tokens[starts[d] : starts[d + 1]]
        document = document / np.sqrt((document * document).sum(axis=1, keepdims=True))
        scores[d] = (document @ query.T).max(axis=0).sum()
    return scores


def viterbi(transitions, emissions):
    """Dynamic programming: the likeliest path of states of each sequence."""
    count, steps, states = emissions.shape
    paths = np.empty((count, steps), np.int64)
    for s in range(count):
        best = np.empty((steps, states), F32)
        best[0] = emissions[s, 0]
        for t in range(1, steps):
            best[t] = (best[t - 1][:, None] + transitions).max(axis=0) + emissions[s, t]
        paths[s, -1] = best[-1].argmax()
        for t in range(steps - 2, -1, -1):
            paths[s, t] = (best[t] + transitions[:, paths[s, t + 1]]).argmax()
    return paths


def ragged_starts(rng, shortest, longest, count):
    return np.concatenate([[0], np.cumsum(log_uniform(rng, shortest, longest, count))])


def bag_inputs(rng, small):
    rows, bags = (500, 9) if small else (100_000, 4096)
    starts = ragged_starts(rng, 1, 200, bags)
    weights = rng.uniform(0.1, 1, starts[-1]).astype(F32)
    return normal(rng, rows, 64), rng.integers(0, rows, starts[-1]), weights, starts


def price_inputs(rng, small):
    return (100 + rng.standard_normal((7, 45) if small else (1000, 2500)).cumsum(axis=1),)


def body_inputs(rng, small):
    bodies = 37 if small else 2048
    return *normal(rng, 3, bodies), rng.uniform(0, 2 / bodies, bodies).astype(F32)


def document_inputs(rng, small):
    starts = ragged_starts(rng, 8, 256, 5 if small else 1000)
    return normal(rng, 32, 128), normal(rng, starts[-1], 128), starts


def viterbi_inputs(rng, small):
    count, steps = (3, 11) if small else (32, 256)
    return normal(rng, 48, 48), normal(rng, count, steps, 48)


EVERYDAY = {
    w.function.__name__: w
    for w in [
        Workload(embedding_bag, bag_inputs, leading("ids", "weights", "starts")),
        Workload(bollinger, price_inputs, True),
        Workload(gravity, body_inputs, True),
        Workload(late_interaction, document_inputs, leading("tokens", "starts")),
        Workload(viterbi, viterbi_inputs, {"emissions": (0, 1)}),
    ]
}
