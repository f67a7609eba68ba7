"""Statistics."""

import math

import numpy as np
from loops import loop, outer, square


def kendall_tau(x, y):
    """Tau-b, from all pairs."""
    concordant = discordant = tied_x = tied_y = 0
    for i in outer(len(x)):
        for j in range(i + 1, len(x)):
            dx, dy = x[i] - x[j], y[i] - y[j]
            if dx * dy > 0:
                concordant += 1
            elif dx * dy < 0:
                discordant += 1
            elif dx == 0 and dy != 0:
                tied_x += 1
            elif dy == 0 and dx != 0:
                tied_y += 1
    untied = concordant + discordant
    return (concordant - discordant) / math.sqrt(float(untied + tied_x) * (untied + tied_y))


def mixture_responsibilities(x, weights, means, variances):
    """The expectation step for a mixture of Gaussians with diagonal covariances."""
    n_samples, n_features = x.shape
    n_components = len(weights)
    log_norm = np.log(weights) - 0.5 * np.log(2 * np.pi * variances).sum(axis=1)
    responsibility = np.empty((n_samples, n_components))
    log_likelihood = 0.0
    for i in outer(n_samples):
        for k in range(n_components):
            distance = 0.0
            for d in range(n_features):
                distance += (x[i, d] - means[k, d]) ** 2 / variances[k, d]
            responsibility[i, k] = log_norm[k] - 0.5 * distance
        largest = responsibility[i].max()
        total = 0.0
        for k in range(n_components):
            responsibility[i, k] = math.exp(responsibility[i, k] - largest)
            total += responsibility[i, k]
        for k in range(n_components):
            responsibility[i, k] /= total
        log_likelihood += largest + math.log(total)
    return responsibility, log_likelihood / n_samples


def group_means(values, labels, n_groups):
    """Compensated means of each column by group. Missing values and negative labels are skipped."""
    n_rows, n_columns = values.shape
    sums = np.zeros((n_groups, n_columns))
    compensation = np.zeros((n_groups, n_columns))
    counts = np.zeros((n_groups, n_columns), np.int64)
    for i in range(n_rows):
        label = labels[i]
        if label < 0:
            continue
        for j in range(n_columns):
            value = values[i, j]
            if not np.isnan(value):
                counts[label, j] += 1
                corrected = value - compensation[label, j]
                total = sums[label, j] + corrected
                compensation[label, j] = total - sums[label, j] - corrected
                sums[label, j] = total
    return sums / np.maximum(counts, 1), counts


def isotonic_regression(y, weights):
    """Pools adjacent violators, on a stack of blocks."""
    n = len(y)
    level = np.empty(n)
    weight = np.empty(n)
    end = np.empty(n, np.int64)
    top = -1
    for i in range(n):
        top += 1
        level[top], weight[top], end[top] = y[i], weights[i], i + 1
        while top > 0 and level[top - 1] >= level[top]:
            pooled = weight[top - 1] + weight[top]
            level[top - 1] = (weight[top - 1] * level[top - 1] + weight[top] * level[top]) / pooled
            weight[top - 1] = pooled
            end[top - 1] = end[top]
            top -= 1
    fitted = np.empty(n)
    start = 0
    for block in range(top + 1):
        fitted[start : end[block]] = level[block]
        start = end[block]
    return fitted


def ratings(r, n=2500):
    x = r.standard_normal(n)
    return np.round(x, 1), np.round(x + r.standard_normal(n), 1)


def mixture(r, n=50_000):
    components, features = 8, 10
    means = 2 * r.standard_normal((components, features))
    x = means[r.integers(0, components, n)] + r.standard_normal((n, features))
    return x, r.dirichlet(np.ones(components)), means, 0.5 + r.random((components, features))


def table_with_gaps(r, n=500_000):
    groups = min(n, 1000)
    values = np.where(r.random((n, 4)) < 0.05, np.nan, r.standard_normal((n, 4)))
    return values, r.integers(-1, groups, n), groups


def noisy_trend(r, n=500_000):
    return np.log1p(np.arange(n)) + r.standard_normal(n), 0.5 + r.random(n)


CASES = [
    loop(kendall_tau, ratings, 0.9, work=square),
    loop(mixture_responsibilities, mixture, 0.9),
    loop(group_means, table_with_gaps, 0.9, parallel=False),
    loop(isotonic_regression, noisy_trend, 0.9, parallel=False),
]
