"""Code as people write it for NumPy and Numba: lists, random numbers, FFTs and the like."""

import numba
import numpy as np
import scipy.fft
import scipy.linalg
from race import Case


def peaks(x):
    found = []
    for i in range(1, len(x) - 1):
        if x[i - 1] < x[i] and x[i] > x[i + 1]:
            found.append(i)
    return np.array(found)


def next_greater(x):
    waiting, out = [0], np.full(len(x), -1)
    for i in range(1, len(x)):
        while len(waiting) > 0 and x[waiting[-1]] < x[i]:
            out[waiting.pop()] = i
        waiting.append(i)
    return out


def gaps_between_repeats(keys):
    latest, gaps = {}, np.zeros(len(keys), np.int64)
    for i in range(len(keys)):
        if keys[i] in latest:
            gaps[i] = i - latest[keys[i]]
        latest[keys[i]] = i
    return gaps


def distinct_in_rows(keys):
    counts = np.zeros(len(keys), np.int64)
    for i in range(len(keys)):
        seen = set()
        for key in keys[i]:
            seen.add(key)
        counts[i] = len(seen)
    return counts


def kalman_filter(readings, motion, sensor):
    mean, cov = np.zeros(4), np.eye(4)
    for z in readings:
        mean, cov = motion @ mean, motion @ cov @ motion.T + 0.01 * np.eye(4)
        gain = cov @ sensor.T @ np.linalg.inv(sensor @ cov @ sensor.T + np.eye(2))
        mean, cov = mean + gain @ (z - sensor @ mean), cov - gain @ sensor @ cov
    return mean


def points_in_circle(n, seed):
    np.random.seed(seed)
    inside = 0
    for _ in range(n):
        x, y = np.random.random(), np.random.random()
        if x * x + y * y < 1:
            inside += 1
    return inside


def metropolis(n, seed):
    np.random.seed(seed)
    chain, x = np.empty(n), 0.0
    for i in range(n):
        proposed = x + np.random.normal(0.0, 1.0)
        if np.random.random() < np.exp((x * x - proposed * proposed) / 2):
            x = proposed
        chain[i] = x
    return chain


def random_walk(n, generator):
    path, x = np.empty(n), 0.0
    for i in range(n):
        x = 0.99 * x + generator.standard_normal() * generator.random()
        path[i] = x
    return path


def mandelbrot(xs, ys):
    steps = np.zeros((len(ys), len(xs)), np.int64)
    for i in numba.prange(len(ys)):
        for j in range(len(xs)):
            c, z, n = complex(xs[j], ys[i]), 0j, 0
            while abs(z) <= 2 and n < 200:
                z = z * z + c
                n += 1
            steps[i, j] = n
    return steps


def mandelbrot_by_parts(xs, ys):
    steps = np.full((len(ys), len(xs)), 200)
    for i in numba.prange(len(ys)):
        for j in range(len(xs)):
            c, z = xs[j] + 1j * ys[i], 0j
            for n in range(200):
                z = z**2 + c
                if z.real * z.real + z.imag * z.imag > 4:
                    steps[i, j] = n
                    break
    return steps


def fft2(x):
    return np.fft.fft2(x)


def fft_rows(x):
    return np.fft.fft(x)


def rfft_rows(x):
    return np.fft.rfft(x)


def solve(a, b):
    return np.linalg.solve(a, b)


def cholesky(a):
    return np.linalg.cholesky(a)


def qr(a):
    return np.linalg.qr(a, mode="r")


def eigenvalues(a):
    values, vectors = np.linalg.eigh(a)
    return values, np.abs(vectors)


def small_eigenvalues(a):
    return eigenvalues(a)


def fit(a, b):
    return np.linalg.lstsq(a, b)[0]


def loop(program, arguments, target, dynamic=True):
    return Case(program, arguments, target, {"numba": numba.njit(program)}, dynamic=dynamic)


def dense(program, arguments, lapack):
    return Case(program, arguments, 1, {"numpy": program, "lapack": lapack})


def parallel_loop(program, arguments, target):
    peers = {"numba": numba.njit(program), "numba parallel": numba.njit(program, parallel=True)}
    return Case(program, arguments, target, peers)


def spectral(program, arguments, transform):
    return Case(program, arguments, 1.5, {"scipy": lambda x: transform(x, workers=2)})


def waves(r, *shape):
    return (r.standard_normal(shape) + 1j * r.standard_normal(shape),)


def plane(r):
    return np.linspace(-2, 0.6, 700), np.linspace(-1.2, 1.2, 500)


# The transposes are in LAPACK's order, so its copy of them is a plain one.
def lapack_solve(a, b):
    factors, pivots, _ = scipy.linalg.lapack.dgetrf(a.T)
    return scipy.linalg.lapack.dgetrs(factors, pivots, b, trans=1)[0]


def lapack_cholesky(a):
    return scipy.linalg.lapack.dpotrf(a.T, lower=True)[0]


def lapack_qr(a):
    return scipy.linalg.qr(a, mode="r", check_finite=False)[0][: a.shape[1]]


def tracking(r):
    return r.standard_normal((20_000, 2)), np.eye(4) + np.eye(4, k=2), np.eye(2, 4)


def positive(r, n):
    a = r.standard_normal((n, n))
    return a @ a.T + n * np.eye(n)


CASES = [
    loop(peaks, lambda r: (r.standard_normal(2_000_000),), 0.9),
    loop(next_greater, lambda r: (r.standard_normal(2_000_000),), 0.9),
    loop(gaps_between_repeats, lambda r: (r.integers(0, 50_000, 1_000_000),), 0.9),
    loop(distinct_in_rows, lambda r: (r.integers(0, 12, (100_000, 12)),), 0.9),
    loop(kalman_filter, tracking, 3, {"readings": 0}),
    loop(points_in_circle, lambda r: (2_000_000, 1), 0.9),
    loop(metropolis, lambda r: (1_000_000, 1), 0.9),
    loop(random_walk, lambda r: (2_000_000, np.random.default_rng(1)), 0.9),
    parallel_loop(mandelbrot, plane, 2),
    parallel_loop(mandelbrot_by_parts, plane, 2),
    spectral(fft2, lambda r: waves(r, 1024, 1024), scipy.fft.fft2),
    spectral(fft_rows, lambda r: waves(r, 4096, 400), scipy.fft.fft),
    spectral(rfft_rows, lambda r: (r.standard_normal((4096, 400)),), scipy.fft.rfft),
    dense(solve, lambda r: (r.standard_normal((2048, 2048)), r.random(2048)), lapack_solve),
    dense(cholesky, lambda r: (positive(r, 2048),), lapack_cholesky),
    dense(qr, lambda r: (r.standard_normal((1000, 500)),), lapack_qr),
    Case(eigenvalues, lambda r: (positive(r, 500),), 1, {"numpy": eigenvalues}),
    Case(small_eigenvalues, lambda r: (r.random((20_000, 3, 3)),), 1, {"numpy": eigenvalues}),
    Case(fit, lambda r: (r.standard_normal((20_000, 30)), r.random(20_000)), 1, {"numpy": fit}),
]
