"""Everyday algorithms, written as for NumPy alone."""

import math

import numpy as np
import pytest
from conformance import agree, sample

CASES = []
RNG = np.random.default_rng(0)
POINTS = RNG.standard_normal((20, 3))
SPD = POINTS[:5] @ POINTS[:5].T + np.eye(5)
INDPTR, INDICES = np.array([0, 2, 3, 3, 5, 6]), np.array([1, 3, 2, 0, 4, 4])
DIGITS = np.array([3, 1, 4, 1, 5, 9, 2, 6, 5, 3])


def on(*args, unrolls=False):
    """A function that unrolls a loop over an array needs constant shapes."""
    dynamic = [False] if unrolls else [False, True]
    return lambda f: CASES.append(pytest.param(f, args, dynamic, id=f.__name__))


@on(DIGITS, DIGITS[::-2])
def edit_distance(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), dtype=int)
    table[:, 0] = np.arange(len(a) + 1)
    table[0] = np.arange(len(b) + 1)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            cost = 0 if a[i - 1] == b[j - 1] else 1
            table[i][j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + cost)
    return table[-1, -1]


@on(DIGITS, DIGITS[::-1] * 1.5, 17, unrolls=True)
def knapsack(weights, values, capacity):
    best = np.zeros(capacity + 1)
    for weight, value in zip(weights, values, strict=True):
        best[weight:] = np.maximum(best[weight:], best[:-weight] + value)
    return best


@on(POINTS, 3)
def k_means(x, k):
    centres = x[:k].copy()
    for _ in range(10):
        labels = ((x[:, None] - centres[None]) ** 2).sum(-1).argmin(1)
        moved = np.empty_like(centres)
        for c in range(k):
            members = x[labels == c]
            moved[c] = members.mean(axis=0) if len(members) else centres[c]
        if np.abs(moved - centres).max() < 1e-9:
            break
        centres = moved
    return centres, labels


@on(POINTS, POINTS[::-1] * 0.1, 0.01)
def n_body(position, velocity, dt):
    for _ in range(3):
        d = position[None, :, :] - position[:, None, :]
        velocity += dt * np.einsum("ijk,ij->ik", d, ((d * d).sum(axis=2) + 0.1) ** -1.5)
        position += dt * velocity
    return 0.5 * np.sum(velocity**2)


@on(INDPTR, INDICES, 0)
def search_with_a_queue(indptr, indices, source):
    distance = np.full(len(indptr) - 1, -1)
    queue = np.empty_like(distance)
    queue[0], distance[source] = source, 0
    head, tail = 0, 1
    while head < tail:
        u = queue[head]
        head += 1
        for v in indices[indptr[u] : indptr[u + 1]]:
            if distance[v] < 0:
                distance[v] = distance[u] + 1
                queue[tail] = v
                tail += 1
    return distance


@on(sample(9, 9) > 2)
def search_by_frontiers(adjacent):
    level = np.full(len(adjacent), -1)
    frontier = np.zeros(len(adjacent), bool)
    frontier[0] = True
    depth = 0
    while frontier.any():
        level[frontier] = depth
        frontier = adjacent[frontier].any(axis=0) & (level < 0)
        depth += 1
    return level, depth


@on(RNG.standard_normal((6, 6)), 3, 4)
def beam_search(scores, width, steps):
    totals = np.full(width, -np.inf)
    totals[0] = 0.0
    paths = np.zeros((width, steps + 1), np.int64)
    for t in range(steps):
        candidates = (totals[:, None] + scores[paths[:, t]]).ravel()
        best = np.argsort(-candidates)[:width]
        beam, token = divmod(best, scores.shape[1])
        paths = paths[beam]
        paths[:, t + 1] = token
        totals = candidates[best]
    return paths[totals.argmax()]


@on(INDPTR, INDICES, POINTS[:6, 0], POINTS[:5], unrolls=True)
def sparse_product(indptr, indices, data, x):
    y = np.zeros((len(indptr) - 1, x.shape[1]))
    for row, (start, stop) in enumerate(zip(indptr[:-1], indptr[1:], strict=True)):  # noqa: RUF007
        y[row] = data[start:stop] @ x[indices[start:stop]]
    return y


@on(np.sort(DIGITS), 5)
def binary_search(a, wanted):
    low, high = 0, len(a) - 1
    while low <= high:
        middle = (low + high) // 2
        if a[middle] == wanted:
            return middle
        low, high = (middle + 1, high) if a[middle] < wanted else (low, middle - 1)
    return -1


@on(SPD, POINTS[:5, 0])
def conjugate_gradients(a, b, tolerance=1e-10):
    x = np.zeros_like(b)
    r = b - a @ x
    p = r
    size = r @ r
    while math.sqrt(size) > tolerance:
        step = size / p.dot(a @ p)
        x, r = x + step * p, r - step * (a @ p)
        size, before = r @ r, size
        p = r + size / before * p
    return x


@on(POINTS[:3], POINTS[3])
def gaussian_elimination(a, b):
    n = len(b)
    m = np.hstack([a, b.reshape(-1, 1)])
    for k in range(n):
        pivot = k + np.argmax(np.abs(m[k:, k]))
        m[[k, pivot]] = m[[pivot, k]]
        m[k + 1 :] -= np.outer(m[k + 1 :, k] / m[k, k], m[k])
    x = np.zeros(n)
    for k in reversed(range(n)):
        x[k] = (m[k, -1] - m[k, k + 1 : n] @ x[k + 1 :]) / m[k, k]
    return x


@on(DIGITS)
def insertion_sort(a):
    for i in range(1, a.size):
        j = i
        while j > 0 and a[j - 1] > a[j]:
            a[j - 1], a[j] = a[j], a[j - 1]
            j -= 1


@on(60)
def sieve(n):
    prime = np.ones(n + 1, dtype=bool)
    prime[:2] = False
    for p in range(2, int(n**0.5) + 1):
        if prime[p]:
            prime[p * p :: p] = False
    return np.flatnonzero(prime)


@on(np.array([[0, 1], [2, 3], [1, 3], [5, 6]]), 7)
def union_find(edges, n):
    parent = np.arange(n)

    def find(v):
        while parent[v] != v:
            parent[v] = parent[parent[v]]
            v = parent[v]
        return v

    for a, b in edges:
        parent[find(a)] = find(b)
    return np.sum(parent == np.arange(n))


@on(np.abs(POINTS[:3]), np.abs(POINTS[3:13]).T, DIGITS, unrolls=True)
def viterbi(transition, emission, seen):
    score = np.log(emission[:, seen[0]])
    back = np.zeros((len(seen), len(score)), dtype=np.int32)
    for t, symbol in enumerate(seen[1:], start=1):
        options = score[:, None] + np.log(transition)
        back[t] = options.argmax(axis=0)
        score = options.max(axis=0) + np.log(emission[:, symbol])
    path = np.empty(len(seen), dtype=np.int32)
    path[-1] = score.argmax()
    for t in range(len(seen) - 1, 0, -1):
        path[t - 1] = back[t, path[t]]
    return path


@on(sample(6, 7) > 0, 3)
def game_of_life(board, steps):
    rows, columns = board.shape
    for _ in range(steps):
        padded = np.pad(board.astype(np.uint8), 1)
        count = sum(padded[i : i + rows, j : j + columns] for i in range(3) for j in range(3))
        board = (count == 3) | (board & (count == 4))
    return board


@on(np.abs(SPD), 0, unrolls=True)
def dijkstra(weights, source):
    distance, done = np.full(len(weights), np.inf), np.zeros(len(weights), bool)
    distance[source] = 0
    while not done.all():
        nearest, least = -1, float("inf")
        for v, d in enumerate(distance):
            if not done[v] and d < least:
                nearest, least = v, d
        done[nearest] = True
        np.minimum(distance, least + weights[nearest], out=distance)
    return distance


@on(np.abs(POINTS[:, :2]), POINTS[:, 2])
def suppress_neighbours(points, scores):
    alive = np.ones(len(scores), bool)
    keep = np.zeros(len(scores), np.int64)
    count = 0
    for i in scores.argsort()[::-1]:
        if alive[i]:
            keep[count] = i
            count += 1
            alive &= np.abs(points - points[i]).sum(axis=1) > 0.7
    return keep[:count]


@on(POINTS[:16, 0].copy())
def pairwise_sum(x):
    n = len(x)
    while n > 1:
        x[: n // 2] = x[:n:2] + x[1:n:2]
        n //= 2
    return x[0]


@on(POINTS[:, 0])
def online_variance(x):
    n = mean = squares = 0
    for value in x:
        n += 1
        delta = value - mean
        mean += delta / n
        squares += delta * (value - mean)
    return mean, squares / (n - 1)


@on(POINTS)
def nearest_to_origin(x):
    best = x[0]
    for row in x[1:]:
        if row @ row < best @ best:
            best = row
    return best.copy()


@on(27)
def collatz(n):
    steps = 0
    while n != 1:
        n = 3 * n + 1 if n % 2 else n // 2
        steps += 1
    return steps


@pytest.mark.parametrize(("function", "args", "dynamic"), CASES)
def test_agrees_with_numpy(function, args, dynamic):
    agree(function, *args, ulps=10**6, dynamic=dynamic)
