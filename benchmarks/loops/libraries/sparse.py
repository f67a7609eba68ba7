"""Sparse matrices, in compressed rows."""

import math

import numpy as np
from loops import loop, outer

from .graphs import small_world


def sparse_times_dense(indptr, indices, data, dense):
    """A sparse matrix times a few dense columns."""
    out = np.zeros((len(indptr) - 1, dense.shape[1]), dense.dtype)
    for row in outer(len(indptr) - 1):
        for k in range(indptr[row], indptr[row + 1]):
            column = indices[k]
            value = data[k]
            for j in range(dense.shape[1]):
                out[row, j] += value * dense[column, j]
    return out


def to_columns(indptr, indices, data, n_columns):
    """The same matrix in compressed columns, by a counting sort."""
    starts = np.zeros(n_columns + 1, indptr.dtype)
    for k in range(len(indices)):
        starts[indices[k] + 1] += 1
    for column in range(n_columns):
        starts[column + 1] += starts[column]
    rows = np.empty_like(indices)
    values = np.empty_like(data)
    following = starts[:-1].copy()
    for row in range(len(indptr) - 1):
        for k in range(indptr[row], indptr[row + 1]):
            place = following[indices[k]]
            rows[place] = row
            values[place] = data[k]
            following[indices[k]] += 1
    return starts, rows, values


def gauss_seidel(indptr, indices, data, b, sweeps):
    """A smoother, as multigrid uses."""
    x = np.zeros_like(b)
    for _ in range(sweeps):
        for i in range(len(b)):
            others = 0.0
            diagonal = 0.0
            for k in range(indptr[i], indptr[i + 1]):
                j = indices[k]
                if j == i:
                    diagonal = data[k]
                else:
                    others += data[k] * x[j]
            if diagonal != 0.0:
                x[i] = (b[i] - others) / diagonal
    return x


def gene_moments(indptr, indices, counts, n_genes, depth):
    """Normalises each cell's counts, and gives each gene's mean and variance on a log scale."""
    n_cells = len(indptr) - 1
    sums = np.zeros(n_genes)
    squares = np.zeros(n_genes)
    for cell in range(n_cells):
        start, stop = indptr[cell], indptr[cell + 1]
        total = counts[start:stop].sum()
        if total == 0:
            continue
        for k in range(start, stop):
            value = math.log1p(counts[k] * depth / total)
            sums[indices[k]] += value
            squares[indices[k]] += value * value
    means = sums / n_cells
    return means, (squares / n_cells - means**2) * n_cells / (n_cells - 1)


def matrix(r, n, dtype=np.float64):
    indptr, indices = small_world(r, n)
    return indptr, indices, r.random(len(indices), dtype)


def poisson_problem(r, n=300):
    """The five-point Laplacian on a square of side `n`."""
    y, x = np.divmod(np.arange(n * n), n)
    present = np.stack([y > 0, x > 0, x >= 0, x < n - 1, y < n - 1], axis=1)
    indices = (np.arange(n * n)[:, None] + [-n, -1, 0, 1, n])[present].astype(np.int32)
    data = np.broadcast_to([-1.0, -1.0, 4.0, -1.0, -1.0], present.shape)[present]
    indptr = np.concatenate([[0], present.sum(axis=1).cumsum()]).astype(np.int32)
    return indptr, indices, data, r.random(n * n), 10


def cells(r, n=5000):
    genes = 2000
    lengths = r.integers(1, min(n, 300), n)
    indptr = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    place = np.arange(indptr[-1]) - np.repeat(indptr[:-1], lengths)
    gap = np.repeat(genes // lengths, lengths)
    indices = (place * gap + r.integers(0, gap)).astype(np.int32)
    return indptr, indices, (1 + r.poisson(1.5, len(indices))).astype(np.float32), genes, 1e4


def matrix_and_columns(r, n=50_000):
    return *matrix(r, n, np.float32), r.random((n, 32), np.float32)


CASES = [
    loop(sparse_times_dense, matrix_and_columns, 0.9, tolerance=1e-5),
    loop(to_columns, lambda r, n=150_000: (*matrix(r, n), n), 0.9, parallel=False),
    loop(gauss_seidel, poisson_problem, 0.9, parallel=False, work=lambda n: n * n),
    loop(gene_moments, cells, 0.9, False, 1e-5, work=lambda n: n * min(n, 300)),
]
