"""The ways in which a reverse saves work, each at sizes on both sides of where it applies."""

import numpy as np
import pytest
from differences import check_gradients, noise

import tilestitch as ts


def five_points(u, rate):
    around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
    return np.sum(np.sin(rate[1:-1, 1:-1] * (around - 4 * u[1:-1, 1:-1])))


def lopsided_in_place(u, rate):
    for _ in range(3):
        u[:, 5:] += rate[:, 5:] * (u[:, :-5] - 2 * u[:, 1:-4] + 0.5 * u[:, 4:-1]) / 4
    return np.sum(u * u)


def products_of_neighbours(u, rate):
    for _ in range(2):
        u = np.pad(np.tanh(u[:-1, :-1] * u[1:, :-1] + u[:-1, 1:] * u[1:, 1:]), (0, 1)) + rate
    return np.sum(u * u)


def swapped_grids(u, rate):
    for step in range(5):
        rate[1:-1] = 0.3 * (u[:-2] + u[1:-1] + u[2:])
        if step != 2:
            u, rate = rate, u
    return np.sum(u * u * rate)


def from_row_to_row(u, rate):
    for t in range(1, len(u)):
        u[t, 1:-1] += rate[t, 1:-1] * (u[t - 1, :-2] + u[t - 1, 1:-1] + u[t - 1, 2:]) / 3
    return np.sum(np.sin(u))


STENCILS = [five_points, lopsided_in_place, products_of_neighbours, swapped_grids, from_row_to_row]


@pytest.mark.parametrize("f", STENCILS)
def test_a_stencil_on_grids_narrower_than_its_borders(f):
    for shape in [(1, 5), (2, 6), (3, 7), (4, 9), (13, 21)]:
        check_gradients(f, noise(*shape), noise(*shape, seed=1))


@pytest.mark.parametrize("f", STENCILS)
def test_a_stencil_of_fixed_size(f):
    check_gradients(f, noise(12, 70), noise(12, 70, seed=1), dynamic=False)


def recurrent(x, w):
    h = x[0] * 1
    for row in x[1:]:
        h = np.tanh(w @ h + row)
    return h @ h


def sometimes_recurrent(x, w):
    h = x[0] * 1
    for row in x[1:]:
        h = np.tanh(h @ w + row) if row[0] > 0 else np.sin(h + w @ row)
    return h @ h


def recurrent_until(x, w):
    h = x[0] * 1
    for row in x[1:]:
        if row[0] > 1.5:
            break
        h = np.tanh(w @ h + row)
    return h @ h


def changing_matrix(x, w):
    h = x[0] * 1
    for row in x[1:]:
        w *= 0.9
        h = np.tanh(w @ h + row)
        w[0] += h / 9
    return h @ h


def matrix_chosen_in_the_loop(x, w):
    both, which, h = np.stack([w, w.T]), np.zeros(1, np.int64), x[0] * 1
    for row in x[1:]:
        which[0] = row[0] > 0
        h = np.tanh(both[which[0]] @ h + row)
    return h @ h


def independent_rows(x, w):
    out = np.empty_like(x)
    for i in range(len(x)):
        h = np.tanh(w @ x[i])
        for _ in range(i % 3):
            h = np.sin(h @ w)
        out[i] = h * h
    return out.sum()


def growing_rows(x, w):
    total = 0.0
    for i in range(len(x)):
        total += np.sin(x[:i] @ w).sum() ** 2
    return total


def recurrent_pairs(x, w):
    h = x[:2] * 1
    for row in x:
        h = np.tanh(h @ w.T + row)
    return np.sum(h * h)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "f",
    [
        recurrent,
        sometimes_recurrent,
        recurrent_until,
        changing_matrix,
        matrix_chosen_in_the_loop,
        independent_rows,
        growing_rows,
        recurrent_pairs,
    ],
)
def test_products_in_a_loop(f, dynamic):
    for steps in [9, 2, 1] if dynamic else [9]:
        check_gradients(f, noise(steps, 70), noise(70, 70) / 9, dynamic=dynamic)


def test_products_in_a_loop_with_checkpoints():
    def damped(x, w):
        h = x[0] * 1
        for row in x[1:]:
            h = h + (np.tanh(w @ h + row) if row[0] > 0 else -h) / 2000
        return h @ h

    check_gradients(damped, noise(9000, 70), noise(70, 70) / 9)


def experts(x, w, ends):
    out = np.zeros_like(x)
    for e in range(len(w)):
        rows = slice(ends[e], ends[e + 1])
        out[rows] = np.tanh(x[rows] @ w[e]) * np.sin(x[rows] @ w[e].T)
    return np.sum(out * out)


def experts_in_turn(x, w, ends):
    h = x[0] * 1
    for e in range(len(w)):
        y = x[ends[e] : ends[e + 1]] * h
        for _ in ts.unroll(6):
            y = np.tanh(y @ w[e])
        h = np.cos(h + y.sum(axis=0))
    return h @ h


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("f", [experts, experts_in_turn])
def test_a_ragged_product_is_kept_only_in_the_iterations_where_it_fits(f, dynamic):
    # A share of the room holds 23 rows.
    ends = np.cumsum([0, 3, 0, 23, 24, 50])
    check_gradients(f, noise(100, 72), noise(5, 72, 72) / 9, ends, dynamic=dynamic)


def test_results_too_large_to_keep_are_computed_again():
    @ts.jit(dynamic=True)
    @ts.grad
    def gradient(a, b, times):
        total = 0.0
        for i in range(times):
            total += np.sum((a @ b + i) ** 2)
        return total

    a, b = noise(400, 2), noise(2, 400)
    for times in (3, 200):  # The products take 4 MB, and 256.
        with ts.options(memory_limit=100 << 20):
            found = gradient(a, b, times)
        np.testing.assert_allclose(found, 2 * (times * a @ b + sum(range(times))) @ b.T)
