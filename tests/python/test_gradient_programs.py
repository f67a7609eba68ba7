"""Gradients through control flow, aliases and lists, compiled, against finite differences."""

import numpy as np
import pytest
import workloads
from differences import check_gradients, noise

import tilestitch as ts


def early_exits(x):
    total = 0.0
    for i in range(len(x)):
        if x[i, 0] < -1:
            continue
        for v in x[i]:
            if v > 1.2:
                break
            total = np.sin(total + v)
        if total > 0.99:
            return total * x[i, 1]
    return total * 2


def heat_in_its_arguments(a, b):
    workloads.heat(a, b, 5)
    return np.sum(a * a * b)


def written_under_two_names(x, y):
    held = x
    for i in range(5):
        held *= np.cos(y)
        if i % 2:
            held = np.tanh(held + x)
    return np.sum(held * x)


def waves(u, c):
    before, now = u.copy(), u * 0.9
    for _ in range(9):
        after = 2 * now - before
        after[1:-1] += c[1:-1] ** 2 * (now[2:] - 2 * now[1:-1] + now[:-2]) / 9
        before, now = now, after
    return now @ now


def stack_of_numbers(x):
    stack = []
    for v in x:
        while stack and stack[-1] > v:
            v = v * np.cos(stack.pop())
        stack.append(v)
    return np.sum(np.array(stack) ** 2)


def list_of_numbers(x):
    seen = [0.5]
    for v in x:
        seen.append(np.tanh(seen[-1] * v + 1))
        seen[-2] = np.exp(seen[-1] * seen[-2])
    return np.sum(np.array(seen) ** 2)


def list_of_arrays(x, w):
    states = [x[0] * 1]
    for row in x[1:]:
        states.append(np.tanh(states[-1] @ w + row))
    return np.sum(np.stack(states) ** 2)


def shrinking(x):
    while len(x) > 3:
        x = np.sin(x[x > x.min()]) * 1.1
    return np.sum(x * x)


def moving_writes(x, places):
    y = x.copy()
    for i in range(len(places)):
        if places[i] != 2:
            y[places[i]] *= np.tanh(y[i % len(y)])
    return y.sum()


def ragged_in_place(x, starts):
    for s in range(len(starts) - 1):
        rows = x[starts[s] : starts[s + 1]]
        rows *= np.cos(rows.sum(axis=0) + x[0])
    return np.sum(x**2)


def rows_of_a_recurrence(x, w):
    h = np.zeros_like(x)
    for t in range(1, len(x)):
        h[t] = np.tanh(h[t - 1] @ w + x[t])
    return np.sum(h * x)


def backwards_in_steps(x):
    for i in range(len(x) - 1, 1, -2):
        x[i - 2] *= np.sin(x[i])
    return x @ x


def through_complex_numbers(x):
    return np.abs(np.exp(1j * x[1:]) * x[:-1] + 1).sum()


def blocked_solve(a, b):
    return np.sum(np.linalg.solve(a + 9 * np.eye(len(a)), b) ** 2)


def blocked_cholesky(a):
    return np.sum(np.sin(np.linalg.cholesky(a @ a.T + np.eye(len(a)))))


def long_recurrence(x, steps):
    for _ in range(steps):
        x = x + 1e-3 * np.sin(x[::-1])
    return x @ x


def long_while(x):
    taken = 0
    while taken < 700:
        x[1:] += 1e-3 * np.sin(x[:-1])
        taken += 1
    return x @ x


PROGRAMS = [
    (early_exits, noise(9, 4)),
    (heat_in_its_arguments, noise(7, 6), noise(7, 6, seed=1)),
    (written_under_two_names, noise(5), noise(5, seed=1)),
    (waves, noise(20), noise(20, seed=1)),
    (stack_of_numbers, noise(40)),
    (list_of_numbers, noise(7)),
    (list_of_arrays, noise(6, 3), noise(3, 3)),
    (shrinking, noise(12)),
    (moving_writes, noise(5), np.array([1, 1, 2, 4, 0, 1, 3])),
    (ragged_in_place, noise(9, 2), np.array([0, 3, 3, 4, 9])),
    (rows_of_a_recurrence, noise(12, 4), noise(4, 4)),
    (backwards_in_steps, noise(11)),
    (through_complex_numbers, noise(9)),
    (blocked_solve, noise(70, 70) / 3, noise(70)),
    (blocked_cholesky, noise(70, 70)),
    (long_recurrence, noise(4000), 1000),
    (long_while, noise(4000)),
]


@pytest.mark.parametrize("case", PROGRAMS, ids=lambda case: case[0].__name__)
def test_program(case):
    check_gradients(*case)


@pytest.mark.parametrize("name", ["swiglu", "paged_decode", "ragged_prefill", "moe", "delta_rule"])
def test_a_workload_has_the_same_bits_on_any_threads(name):
    workload = workloads.WORKLOADS[name]
    args = workload.inputs(np.random.default_rng(0), True)

    def loss(*args):
        return np.sum(np.sin(workload.function(*args)), dtype=np.float64)

    real = tuple(i for i, x in enumerate(args) if x.dtype.kind == "f")
    gradient = ts.jit(ts.grad(loss, real))
    with ts.options(threads=1):
        first = gradient(*args)
    with ts.options(threads=5, verify=True):
        np.testing.assert_equal(gradient(*args), first)
    for position, found in zip(real, first, strict=True):
        ends = []
        for step in (2e-3, -2e-3):
            moved = list(args)
            moved[position] = args[position] + found * np.float32(step / np.linalg.norm(found))
            ends.append(loss(*moved))
        assert (ends[0] - ends[1]) / 4e-3 == pytest.approx(np.linalg.norm(found), rel=0.02)


def test_one_compilation_serves_every_size():
    compiled = ts.jit(ts.grad(rows_of_a_recurrence, (0, 1)), dynamic=True)
    for steps, width in [(5, 3), (0, 2), (1, 4), (30, 7)]:
        x, w = compiled(noise(steps, width), noise(width, width))
        assert (x.shape, w.shape) == ((steps, width), (width, width))
    assert compiled.stats.compilations == 1


def test_a_long_recurrence_keeps_checkpoints():
    def loss(x, steps):
        for _ in range(steps):
            x = x + 1e-6 * x * x
        return x.sum()

    x = np.linspace(-1, 1, 8192)
    with ts.options(memory_limit=128 << 20):
        gradient = ts.grad(loss)(x, 100_000)
    np.testing.assert_allclose(gradient, 1 / (1 - 0.1 * x) ** 2, rtol=1e-5)


def test_what_is_not_taken_gives_no_nan():
    def by_branch(x):
        total = 0.0
        for v in x:
            total += v * np.sqrt(v) if v > 0 else v
        return total

    x = np.array([-1.0, 0, 4])
    assert ts.grad(by_branch)(x).tolist() == [1, 1, 3]
    assert ts.grad(lambda x: np.where(x > 0, x * np.sqrt(x), x).sum())(x).tolist() == [1, 1, 3]
