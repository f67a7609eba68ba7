"""Time series and finance."""

import math

import numpy as np
from loops import loop, outer, square


def rolling_variance(values, window, min_periods):
    """Welford's updates, over a window that skips missing values."""
    out = np.zeros(len(values))
    count = 0
    mean = 0.0
    squares = 0.0
    for i in range(len(values)):
        if i >= window:
            old = values[i - window]
            if not np.isnan(old):
                count -= 1
                if count > 0:
                    delta = old - mean
                    mean -= delta / count
                    squares -= delta * (old - mean)
                else:
                    mean = squares = 0.0
        new = values[i]
        if not np.isnan(new):
            count += 1
            delta = new - mean
            mean += delta / count
            squares += delta * (new - mean)
        if count >= min_periods and count > 1:
            out[i] = max(squares, 0.0) / (count - 1)
    return out


def time_warp(a, b, radius):
    """Dynamic time warping of two multivariate series, within a band."""
    n, m = a.shape[0], b.shape[0]
    cost = np.full((n + 1, m + 1), np.inf)
    cost[0, 0] = 0.0
    for i in range(n):
        for j in range(max(0, i - radius), min(m, i + radius + 1)):
            distance = 0.0
            for d in range(a.shape[1]):
                difference = a[i, d] - b[j, d]
                distance += difference * difference
            cost[i + 1, j + 1] = distance + min(cost[i, j + 1], cost[i + 1, j], cost[i, j])
    return math.sqrt(cost[n, m])


def matrix_profile(series, width, means, deviations):
    """Each window's nearest other window, found diagonal by diagonal."""
    count = len(series) - width + 1
    correlation = np.full(count, -1.0)
    neighbour = np.full(count, -1, np.int64)
    for lag in range(width // 4 + 1, count):
        product = 0.0
        for k in range(width):
            product += series[k] * series[lag + k]
        for i in range(count - lag):
            j = i + lag
            if i > 0:
                product += series[i + width - 1] * series[j + width - 1]
                product -= series[i - 1] * series[j - 1]
            rho = (product / width - means[i] * means[j]) / (deviations[i] * deviations[j])
            if rho > correlation[i]:
                correlation[i] = rho
                neighbour[i] = j
            if rho > correlation[j]:
                correlation[j] = rho
                neighbour[j] = i
    return np.sqrt(np.abs(2 * width * (1 - correlation))), neighbour


def garch_likelihood(parameters, residuals, p, q, backcast):
    """The conditional variances of a GARCH(p, q) model, and their Gaussian log-likelihood."""
    variance = np.empty(len(residuals))
    for t in range(len(residuals)):
        variance[t] = parameters[0]
        at = 1
        for j in range(p):
            if t - 1 - j < 0:
                variance[t] += parameters[at] * backcast
            else:
                variance[t] += parameters[at] * residuals[t - 1 - j] ** 2
            at += 1
        for j in range(q):
            if t - 1 - j < 0:
                variance[t] += parameters[at] * backcast
            else:
                variance[t] += parameters[at] * variance[t - 1 - j]
            at += 1
        if variance[t] < 1e-8:
            variance[t] = 1e-8
    terms = np.log(2 * np.pi) + np.log(variance) + residuals**2 / variance
    return -0.5 * terms.sum(), variance


def backtest(close, entries, exits, fee, stop_loss):
    """Trades each asset on its signals, and gives its final value and its deepest drawdown."""
    n_bars, n_assets = close.shape
    final = np.empty(n_assets)
    drawdown = np.zeros(n_assets)
    for asset in outer(n_assets):
        cash, shares, entry_price, peak = 100.0, 0.0, 0.0, 100.0
        for bar in range(n_bars):
            price = close[bar, asset]
            if shares == 0:
                if entries[bar, asset]:
                    shares = cash * (1 - fee) / price
                    cash = 0.0
                    entry_price = price
            elif exits[bar, asset] or price < entry_price * (1 - stop_loss):
                cash = shares * price * (1 - fee)
                shares = 0.0
            value = cash + shares * price
            peak = max(peak, value)
            drawdown[asset] = max(drawdown[asset], 1 - value / peak)
        final[asset] = cash + shares * close[-1, asset]
    return final, drawdown


def with_gaps(r, n=1_000_000):
    return np.where(r.random(n) < 0.02, np.nan, r.standard_normal(n)), min(n // 2, 100), 2


def two_walks(r, n=1500):
    return *r.standard_normal((2, n, 3)).cumsum(axis=1), n // 4 + 1


def walk_and_moments(r, n=2500):
    width = min(n, 50)
    series = r.standard_normal(n + width - 1).cumsum()
    windows = np.lib.stride_tricks.sliding_window_view(series, width)
    return series, width, windows.mean(axis=1), windows.std(axis=1)


def returns(r, n=500_000):
    return np.array([0.05, 0.1, 0.85]), r.standard_normal(n), 1, 1, 1.0


def prices_and_signals(r, n=5000):
    shape = n, min(n, 300)
    close = 100 * np.exp(0.01 * r.standard_normal(shape).cumsum(axis=0))
    return close, r.random(shape) < 0.03, r.random(shape) < 0.03, 0.001, 0.05


CASES = [
    loop(rolling_variance, with_gaps, 0.9, parallel=False),
    loop(time_warp, two_walks, 0.9, parallel=False, work=square, table=square),
    loop(matrix_profile, walk_and_moments, 0.9, parallel=False, work=square),
    loop(garch_likelihood, returns, 0.9, parallel=False),
    loop(backtest, prices_and_signals, 0.9, work=lambda n: n * min(n, 300)),
]
