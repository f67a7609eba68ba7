"""Graphs, as sorted lists of neighbours in compressed rows."""

import numpy as np
from loops import loop, outer


def breadth_first(indptr, indices, source):
    """The number of edges from the source to each node, or -1."""
    n = len(indptr) - 1
    distance = np.full(n, -1, np.int32)
    queue = np.empty(n, np.int32)
    distance[source] = 0
    queue[0] = source
    head, tail = 0, 1
    while head < tail:
        node = queue[head]
        head += 1
        for neighbour in indices[indptr[node] : indptr[node + 1]]:
            if distance[neighbour] < 0:
                distance[neighbour] = distance[node] + 1
                queue[tail] = neighbour
                tail += 1
    return distance


def pagerank(indptr, indices, damping, iterations):
    """Power iteration, in which each node pulls from its neighbours."""
    n = len(indptr) - 1
    degree = indptr[1:] - indptr[:-1]
    rank = np.full(n, 1.0 / n)
    share = np.empty(n)
    for _ in range(iterations):
        dangling = 0.0
        for node in outer(n):
            if degree[node] == 0:
                dangling += rank[node]
            else:
                share[node] = rank[node] / degree[node]
        for node in outer(n):
            incoming = 0.0
            for edge in range(indptr[node], indptr[node + 1]):
                incoming += share[indices[edge]]
            rank[node] = (1 - damping) / n + damping * (incoming + dangling / n)
    return rank


def connected_components(sources, targets, n):
    """Union by size, with path halving."""
    parent = np.arange(n)
    size = np.ones(n, np.int64)
    for edge in range(len(sources)):
        a, b = sources[edge], targets[edge]
        while parent[a] != a:
            parent[a] = parent[parent[a]]
            a = parent[a]
        while parent[b] != b:
            parent[b] = parent[parent[b]]
            b = parent[b]
        if a == b:
            continue
        if size[a] < size[b]:
            a, b = b, a
        parent[b] = a
        size[a] += size[b]
    labels = np.full(n, -1, np.int64)
    count = 0
    for node in range(n):
        root = node
        while parent[root] != root:
            root = parent[root]
        if labels[root] < 0:
            labels[root] = count
            count += 1
        labels[node] = labels[root]
    return count, labels


def clustering_coefficients(indptr, indices):
    """Counts each node's triangles, by merging its list with those of its neighbours."""
    n = len(indptr) - 1
    coefficients = np.zeros(n)
    for u in outer(n):
        mine = indices[indptr[u] : indptr[u + 1]]
        degree = len(mine)
        if degree < 2:
            continue
        shared = 0
        for v in mine:
            theirs = indices[indptr[v] : indptr[v + 1]]
            i = j = 0
            while i < degree and j < len(theirs):
                if mine[i] == theirs[j]:
                    shared += 1
                    i += 1
                    j += 1
                elif mine[i] < theirs[j]:
                    i += 1
                else:
                    j += 1
        coefficients[u] = shared / (degree * (degree - 1))
    return coefficients


def small_world(r, n, degree=10):
    """Most edges join near nodes, and a tenth of them go anywhere."""
    sources = r.integers(0, n, n * degree // 2)
    near = (sources + r.integers(1, 20, len(sources))) % n
    targets = np.where(r.random(len(sources)) < 0.1, r.integers(0, n, len(sources)), near)
    pairs = np.unique(np.concatenate([sources * n + targets, targets * n + sources]))
    rows, columns = np.divmod(pairs[pairs // n != pairs % n], n)
    return np.searchsorted(rows, np.arange(n + 1)).astype(np.int32), columns.astype(np.int32)


CASES = [
    loop(breadth_first, lambda r, n=200_000: (*small_world(r, n), 0), 0.9, parallel=False),
    loop(pagerank, lambda r, n=50_000: (*small_world(r, n), 0.85, 15), 0.9),
    loop(connected_components, lambda r, n=200_000: (*r.integers(0, n, (2, n)), n), 0.9, False),
    loop(clustering_coefficients, lambda r, n=20_000: small_world(r, n), 0.9),
]
