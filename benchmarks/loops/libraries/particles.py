"""Molecules, plasmas and fluids."""

import math

import numpy as np
from loops import loop, outer, square
from numba.extending import register_jitable


@register_jitable
def nearest_image(distance, box):
    return distance - box * np.rint(distance / box)


def lennard_jones(positions, box, cutoff):
    """Forces and energy in a periodic box. Each pair is visited once."""
    n = positions.shape[0]
    forces = np.zeros((n, 3))
    energy = 0.0
    for i in range(n - 1):
        for j in range(i + 1, n):
            dx = nearest_image(positions[i, 0] - positions[j, 0], box)
            dy = nearest_image(positions[i, 1] - positions[j, 1], box)
            dz = nearest_image(positions[i, 2] - positions[j, 2], box)
            r2 = dx * dx + dy * dy + dz * dz
            if r2 < cutoff * cutoff:
                inverse6 = 1.0 / r2**3
                energy += 4.0 * inverse6 * (inverse6 - 1.0)
                f = 48.0 * inverse6 * (inverse6 - 0.5) / r2
                forces[i, 0] += f * dx
                forces[i, 1] += f * dy
                forces[i, 2] += f * dz
                forces[j, 0] -= f * dx
                forces[j, 1] -= f * dy
                forces[j, 2] -= f * dz
    return forces, energy


@register_jitable
def interpolate(grid, i, j, wx, wy):
    return (1 - wx) * ((1 - wy) * grid[i, j] + wy * grid[i, j + 1]) + wx * (
        (1 - wy) * grid[i + 1, j] + wy * grid[i + 1, j + 1]
    )


def boris_push(x, y, ux, uy, ex, ey, bz, dt):
    """Gathers the fields at each relativistic particle, and advances it by one step."""
    new_x, new_y = np.empty_like(x), np.empty_like(y)
    new_ux, new_uy = np.empty_like(ux), np.empty_like(uy)
    width, height = ex.shape[0] - 1, ex.shape[1] - 1
    for p in outer(len(x)):
        i, j = math.floor(x[p]), math.floor(y[p])
        wx, wy = x[p] - i, y[p] - j
        kick_x = 0.5 * dt * interpolate(ex, i, j, wx, wy)
        kick_y = 0.5 * dt * interpolate(ey, i, j, wx, wy)
        vx, vy = ux[p] + kick_x, uy[p] + kick_y
        t = 0.5 * dt * interpolate(bz, i, j, wx, wy) / math.sqrt(1 + vx**2 + vy**2)
        s = 2 * t / (1 + t**2)
        new_ux[p] = vx + (vy - vx * t) * s + kick_x
        new_uy[p] = vy - (vx + vy * t) * s + kick_y
        inverse_gamma = 1 / math.sqrt(1 + new_ux[p] ** 2 + new_uy[p] ** 2)
        new_x[p] = (x[p] + dt * new_ux[p] * inverse_gamma) % width
        new_y[p] = (y[p] + dt * new_uy[p] * inverse_gamma) % height
    return new_x, new_y, new_ux, new_uy


def radial_distribution(positions, box, n_bins):
    """A histogram of the distances between pairs, relative to that of an ideal gas."""
    n, dimensions = positions.shape
    width = box / 2 / n_bins
    counts = np.zeros(n_bins, np.int64)
    for i in range(n):
        for j in range(i + 1, n):
            r2 = 0.0
            for d in range(dimensions):
                delta = abs(positions[i, d] - positions[j, d])
                if delta > box / 2:
                    delta = box - delta
                r2 += delta * delta
            which = int(math.sqrt(r2) / width)
            if which < n_bins:
                counts[which] += 2
    edges = width * np.arange(n_bins + 1)
    shells = 4 / 3 * np.pi * (edges[1:] ** 3 - edges[:-1] ** 3)
    return counts / (shells * n * n / box**3)


def smoothed_density(positions, masses, h, cells):
    """The density at each particle of a fluid, with its neighbours found through linked cells."""
    n = len(positions)
    head = np.full((cells, cells), -1, np.int64)
    following = np.empty(n, np.int64)
    for i in range(n):
        cx, cy = int(positions[i, 0] / (2 * h)), int(positions[i, 1] / (2 * h))
        following[i] = head[cx, cy]
        head[cx, cy] = i
    density = np.zeros(n)
    norm = 10 / (7 * np.pi * h * h)
    for i in outer(n):
        column, row = int(positions[i, 0] / (2 * h)), int(positions[i, 1] / (2 * h))
        for gx in range(max(column - 1, 0), min(column + 2, cells)):
            for gy in range(max(row - 1, 0), min(row + 2, cells)):
                j = head[gx, gy]
                while j >= 0:
                    dx = positions[i, 0] - positions[j, 0]
                    dy = positions[i, 1] - positions[j, 1]
                    q = math.sqrt(dx * dx + dy * dy) / h
                    if q < 1:
                        density[i] += masses[j] * norm * (1 - 1.5 * q**2 + 0.75 * q**3)
                    elif q < 2:
                        density[i] += masses[j] * norm * 0.25 * (2 - q) ** 3
                    j = following[j]
    return density


def liquid(r, n):
    """A shaken lattice, so that no two atoms are very close."""
    side = math.ceil(n ** (1 / 3))
    sites = np.stack(np.unravel_index(r.permutation(side**3)[:n], (side,) * 3), axis=1)
    return 1.1 * (sites + 0.2 * r.random((n, 3))), 1.1 * side


def plasma(r, n=400_000):
    side = min(math.isqrt(n), 128)
    fields = r.standard_normal((3, side + 1, side + 1))
    return *side * r.random((2, n)), *r.standard_normal((2, n)), *fields, 0.1


def fluid(r, n=30_000):
    cells = math.isqrt(n // 6) + 1
    return cells * r.random((n, 2)), 0.5 + r.random(n), 0.5, cells


CASES = [
    loop(lennard_jones, lambda r, n=2000: (*liquid(r, n), 2.5), 0.9, parallel=False, work=square),
    loop(boris_push, plasma, 0.9),
    loop(radial_distribution, lambda r, n=1500: (*liquid(r, n), 100), 0.9, False, work=square),
    loop(smoothed_density, fluid, 0.9),
]
