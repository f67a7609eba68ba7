"""The workloads that are loops rather than large products, as parallel loops in Numba.

Every inner loop runs over contiguous float32 or float64 from index 0, which LLVM vectorises.
"""

import numba
import numpy as np
from numba import float32, prange

parallel = numba.njit(parallel=True, fastmath=True, error_model="numpy")
inline = numba.njit(fastmath=True, error_model="numpy", inline="always")


@inline
def dot(x, y):
    total = x.dtype.type(0)
    for i in range(len(x)):
        total += x[i] * y[i]
    return total


@inline
def add_scaled(y, scale, x):
    for i in range(len(y)):
        y[i] += scale * x[i]


@parallel
def add_rmsnorm(x, residual, weight):
    out = np.empty_like(x)
    for row in prange(len(x)):
        h = out[row]
        for i in range(len(h)):
            h[i] = x[row, i] + residual[row, i]
        scale = float32(1 / np.sqrt(dot(h, h) / len(h) + 1e-6))
        for i in range(len(h)):
            h[i] *= scale * weight[i]
    return out


@numba.njit(fastmath=True, error_model="numpy")
def attend_to_pages(q, keys, values, pages, head, length, out):
    group, dim = q.shape
    page = keys.shape[2]
    scores = np.empty((group, length), np.float32)
    for t in range(length):
        key = keys[pages[t // page], head, t % page]
        for g in range(group):
            scores[g, t] = dot(q[g], key) * float32(dim**-0.5)
    for g in range(group):
        weights = np.exp(scores[g] - scores[g].max())
        scores[g] = weights / weights.sum()
    out[:] = 0
    for t in range(length):
        value = values[pages[t // page], head, t % page]
        for g in range(group):
            add_scaled(out[g], scores[g, t], value)


@parallel
def paged_decode(q, keys, values, table, lengths):
    batch, heads = q.shape[:2]
    out = np.empty_like(q)
    # Heads are the outer index, so that equal shares of the loop are equal shares of the work.
    for job in prange(heads * batch):
        h, b = np.int64(job) // batch, np.int64(job) % batch
        attend_to_pages(q[b, h], keys, values, table[b], h, lengths[b], out[b, h])
    return out


@parallel
def delta_rule(q, k, v, decay, beta):
    tokens, heads, dim = q.shape
    out = np.zeros_like(v)
    for h in prange(heads):
        state = np.zeros((dim, dim), np.float32)
        change = np.empty(dim, np.float32)
        for t in range(tokens):
            fade, answer = decay[t, h], out[t, h]
            for j in range(dim):
                change[j] = v[t, h, j] * beta[t, h]
            for i in range(dim):
                add_scaled(change, -k[t, h, i] * fade * beta[t, h], state[i])
            for i in range(dim):
                row, key, query = state[i], k[t, h, i], q[t, h, i]
                for j in range(dim):
                    row[j] = row[j] * fade + key * change[j]
                    answer[j] += query * row[j]
    return out


@parallel
def heat_step(a, b):
    for i in prange(len(a) - 2):
        above, row, below, out = a[i], a[i + 1], a[i + 2], b[i + 1]
        for j in range(len(row) - 2):
            out[j + 1] = float32(0.25) * (above[j + 1] + below[j + 1] + row[j] + row[j + 2])


def heat(a, b, steps):
    for _ in range(steps):
        heat_step(a, b)
        a, b = b, a


@parallel
def conjugate_gradient(a, b):
    x, r, p, ap = np.zeros_like(b), b.copy(), b.copy(), np.empty_like(b)
    error = dot(r, r)
    while error > 1e-20:
        for i in prange(len(a)):
            ap[i] = dot(a[i], p)
        step = error / dot(p, ap)
        add_scaled(x, step, p)
        add_scaled(r, -step, ap)
        last, error = error, dot(r, r)
        for i in range(len(p)):
            p[i] = r[i] + error / last * p[i]
    return x
