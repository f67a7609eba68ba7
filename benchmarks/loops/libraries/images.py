"""Images."""

import math

import numpy as np
from loops import loop, outer, square


def warp_affine(image, matrix, fill):
    """Bilinear sampling of a colour image."""
    height, width, channels = image.shape
    out = np.empty_like(image)
    for row in outer(height):
        for column in range(width):
            x = matrix[0, 0] * column + matrix[0, 1] * row + matrix[0, 2]
            y = matrix[1, 0] * column + matrix[1, 1] * row + matrix[1, 2]
            if x < 0 or y < 0 or x > width - 1 or y > height - 1:
                out[row, column, :] = fill
                continue
            x0, y0 = int(x), int(y)
            x1, y1 = min(x0 + 1, width - 1), min(y0 + 1, height - 1)
            fx, fy = x - x0, y - y0
            for c in range(channels):
                top = (1 - fx) * image[y0, x0, c] + fx * image[y0, x1, c]
                bottom = (1 - fx) * image[y1, x0, c] + fx * image[y1, x1, c]
                out[row, column, c] = int((1 - fy) * top + fy * bottom + 0.5)
    return out


def median_filter(image, radius):
    """Sorts each neighbourhood by insertion. The edges are repeated."""
    height, width = image.shape
    size = 2 * radius + 1
    out = np.empty_like(image)
    for y in outer(height):
        window = np.empty(size * size, image.dtype)
        for x in range(width):
            filled = 0
            for dy in range(-radius, radius + 1):
                for dx in range(-radius, radius + 1):
                    value = image[min(max(y + dy, 0), height - 1), min(max(x + dx, 0), width - 1)]
                    k = filled
                    while k > 0 and window[k - 1] > value:
                        window[k] = window[k - 1]
                        k -= 1
                    window[k] = value
                    filled += 1
            out[y, x] = window[filled // 2]
    return out


def chamfer_distance(mask):
    """The distance to the nearest set pixel, by one pass down and one up."""
    height, width = mask.shape
    diagonal = math.sqrt(2.0)
    distance = np.where(mask, 0.0, float(height + width))
    for y in range(height):
        for x in range(width):
            best = distance[y, x]
            if x > 0:
                best = min(best, distance[y, x - 1] + 1)
            if y > 0:
                best = min(best, distance[y - 1, x] + 1)
                if x > 0:
                    best = min(best, distance[y - 1, x - 1] + diagonal)
                if x < width - 1:
                    best = min(best, distance[y - 1, x + 1] + diagonal)
            distance[y, x] = best
    for y in range(height - 1, -1, -1):
        for x in range(width - 1, -1, -1):
            best = distance[y, x]
            if x < width - 1:
                best = min(best, distance[y, x + 1] + 1)
            if y < height - 1:
                best = min(best, distance[y + 1, x] + 1)
                if x < width - 1:
                    best = min(best, distance[y + 1, x + 1] + diagonal)
                if x > 0:
                    best = min(best, distance[y + 1, x - 1] + diagonal)
            distance[y, x] = best
    return distance


def oriented_gradients(image, cell, n_bins):
    """A histogram of the gradient's directions for each cell, weighted by its magnitude."""
    height, width = image.shape
    histograms = np.zeros((height // cell, width // cell, n_bins))
    for cy in outer(height // cell):
        for cx in range(width // cell):
            for y in range(max(cy * cell, 1), min((cy + 1) * cell, height - 1)):
                for x in range(max(cx * cell, 1), min((cx + 1) * cell, width - 1)):
                    gx = image[y, x + 1] - image[y, x - 1]
                    gy = image[y + 1, x] - image[y - 1, x]
                    angle = math.degrees(math.atan2(gy, gx)) % 180
                    which = min(int(angle * n_bins / 180), n_bins - 1)
                    histograms[cy, cx, which] += math.hypot(gx, gy)
            block = histograms[cy, cx]
            block /= math.sqrt(np.sum(block**2) + 1e-10)
    return histograms


def scene(r, n):
    """Smooth shapes and some noise, from 0 to 1."""
    y, x = np.ogrid[:n, :n]
    return 0.4 + 0.2 * (np.sin(x / 17) + np.cos((x + 2 * y) / 41)) + 0.2 * r.random((n, n))


def rotated_photograph(r, n=1000):
    c, s = math.cos(0.3), math.sin(0.3)
    matrix = np.array([[c, -s, n / 2 * (1 - c + s)], [s, c, n / 2 * (1 - c - s)]])
    return (255 * np.stack([scene(r, n) for _ in range(3)], axis=2)).astype(np.uint8), matrix, 0


CASES = [
    loop(warp_affine, rotated_photograph, 0.9, tolerance=1e-4, work=square),
    loop(median_filter, lambda r, n=400: (scene(r, n).astype(np.float32), 1), 0.9, work=square),
    loop(chamfer_distance, lambda r, n=800: (scene(r, n) > 0.85,), 0.9, False, work=square),
    loop(oriented_gradients, lambda r, n=512: (scene(r, n), min(n, 8), 9), 0.9, work=square),
]
