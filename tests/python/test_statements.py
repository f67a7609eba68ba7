"""Each form of statement, against what Python does with it."""

import functools
import itertools
import operator
import sys

import numpy as np
import pytest
from conformance import agree, interpreted, sample

import tilestitch as ts

X = sample(5, 4, dtype=np.float64)
CASES = []


def case(function):
    """Takes a matrix, and an integer that is tried with several values."""
    CASES.append(function)
    return function


@case
def ranges_of_either_sign(x, n):
    total = 0
    for i in range(n, -n, -2 if n > 0 else 3):
        total = total * 3 + i
    for i in reversed(range(n, 4)):
        total += int(x[i, 0])
    return total


@case
def a_range_without_an_end(x, n):
    for i in range(n, sys.maxsize, 7):
        if i > 20:
            return i
    return -1


@case
def rows_are_views(x, n):
    for row in x[n:]:
        row += 1
    for column in reversed(x.T):
        column[0] = column[n]


@case
def the_loop_variable_outlives_the_loop(x, n):
    i = -7
    for i in range(n):
        i += 10
    return i


@case
def a_bound_is_read_once(x, n):
    for i in range(int(x[0, 0]) % 3 + n):
        x[0, 0] += i
        n += 1
    return n


@case
def unrolled_loops(x, n):
    steps = [np.negative, np.abs, lambda v: v + n]
    for k in ts.unroll(3):
        x = steps[k](x)
    for k, (step, scale) in enumerate(zip(steps, (1, 2, 3), strict=True), start=n):
        if x[0, 0] > k:
            continue
        x = step(x) * scale
    for i, j in itertools.product(range(2), repeat=2):
        x[i, j] += i
    return x


@case
def comprehensions(x, n):
    rows = {f"row{i}": x[i] * j for i in range(3) for j in (n, 2) if i}
    return rows, [v + 1 for v in rows.values()], functools.reduce(operator.mul, rows.values())


@case
def chains_of_branches(x, n):
    if n < 0:
        y, k = -x, 1
    elif x[n, 0] > 0:
        y, k = x * 2, n
    elif x.sum() > n:
        y, k = x.copy(), 3
    else:
        y, k = x, 4
    y[0] += 1
    return y, k


@case
def conditions_short_circuit(x, n):
    far = n + 3
    inside = far < len(x) and x[far, 0] > 0
    return bool(inside), bool(far >= len(x) or x[far, 1] < 0), not 0 < n <= 2 < 6 // n, n or 5


@case
def conditional_expressions(x, n):
    return x * 2 if n > 1 else x - 1, 12 // n if n else -1, x[0] if n else x[1]


@case
def while_with_break_continue_and_else(x, n):
    i, found = 0, False
    while i < len(x):
        i += 1
        if i % 2:
            continue
        if i > n * 2:
            found = True
            break
    else:
        i = -1
    return i, found is True


@case
def returns_from_anywhere(x, n):
    if n == 0:
        return x[:0], -1
    for i in range(len(x)):
        for j in range(x.shape[1]):
            if x[i, j] > n + 1:
                return x[i:, j:], i
    return np.zeros((2, 2)), n


@case
def rebinding_is_not_writing(x, n):
    y = z = x
    y = y + 1
    z += n
    y[...] = y[::-1]
    return y, z


@case
def tuple_assignment_is_simultaneous(x, n):
    q, k, v = x[:3]
    first, *rest = x[:, 0] if n is None else (q, k, v)
    x[0, 0], x[n, 1] = x[n, 1], x[0, 0]
    x[1], x[2] = x[2], x[1]
    a, b = 0, 1
    for _ in range(n):
        a, b = b, a + b
    return first, rest, a


@case
def carried_containers(x, n):
    state = {"mean": np.zeros(x.shape[1]), "more": (0, [x[0] * 1])}
    for row in x[n:]:
        count, (last,) = state["more"]
        state = {"mean": state["mean"] + last, "more": (count + 1, [row * 2])}
    return state


@case
def a_carried_row_that_nothing_writes(x, n):
    out, previous = np.empty_like(x), x[n]
    for t in range(len(x)):
        out[t] = x[t] - previous
        previous = x[t]
    return out


@case
def a_carried_reshape(x, n):
    h = x * 1
    for _ in range(n):
        h[0] += 1
        h = (h.reshape(-1) * 2).reshape(x.shape)
    return h


@case
def shapes_that_differ_between_iterations(x, n):
    total = np.zeros(x.shape[1])
    for i in range(n, 5):
        part = np.ones((abs(i), 1)) * x[i]
        total += part.sum(axis=0)
    return total


def clamp(value, high):
    if value > high:
        return high
    while value < 0:
        value += high
    return value


@ts.jit
def row_at(x, i=0):
    return x[clamp(i, len(x) - 1)]


def power(x, exponent):
    return x if exponent == 1 else x * power(x, exponent - 1)


@case
def helpers_are_inlined(x, n):
    def shifted(v, by=2):
        return v + by * n

    row_at(x, i=n * 3)[...] = shifted(power(x[0], 3))
    return row_at(x)


def leading_rows(x, n):
    if n <= 0:
        return np.zeros((1, x.shape[1]))
    return x[: int(abs(x[n, 0]))] * 2


@case
def a_helper_returns_arrays_of_different_lengths(x, n):
    total = leading_rows(x, n).sum(axis=0)
    for i in range(3):
        total += leading_rows(x, i).sum(axis=0)
    return total, leading_rows(x, n - 1)


@case
def assertions(x, n):
    assert x.ndim == 2
    assert x[n].max() < 100, "too large"
    return n


@case
def tables_of_numbers(x, n):
    rows, columns = (0, 1, 0, -1), [1, 0, -1, 0]
    for k in range(4):
        x[n + rows[k], columns[k]] += k


@case
def a_helper_that_is_one_loop_returns_from_it(x, n):
    def sink(i):
        while x[i, 0] < 9:
            if x[i, 1] > 3:
                return
            x[i] += 1

    sink(n)
    sink(0)


@case
def a_list_grows_after_an_early_return(x, n):
    rows = [x[0]]
    if n < 0:
        return x
    rows.append(x[n])
    return np.stack(rows)


@case
def a_stored_closure_sees_a_carried_variable(x, n):
    def scaled(v):
        return v * scale

    scale, shift, steps = 1, 0, []
    steps.append(lambda v: v + shift)
    alias = scaled
    for i in range(n):
        scale, shift = i + 2, i
    return alias(steps[0](x))


@pytest.mark.parametrize("function", CASES)
def test_a_form_of_statement(function):
    for n in (-2, 0, 1, 3):
        agree(function, X, n)


@pytest.mark.parametrize("function", CASES[::3])
def test_a_compiled_form_of_statement(function):
    agree(function, X, 3, dynamic=[True], interpret=False)


def test_an_argument_whose_only_write_is_dead_needs_no_boxes():
    def f(x, n):
        for i in range(n, n):
            x[i] = 0
        return x + 1

    with ts.options(stop_after="release-buffers"):
        np.testing.assert_array_equal(ts.jit(f)(X, 1), X + 1)


def test_a_long_enumeration_is_a_real_loop_unless_it_needs_constants():
    def weighted(x, y):
        total = 0.0
        for i, (a, b) in enumerate(zip(x, y, strict=False)):
            total += i * a * b
        return total

    def collected(x):
        rows = []
        for i, row in enumerate(x):
            rows.append(row * i)
        return np.stack(rows)

    agree(weighted, np.arange(5000.0), np.ones(5001), dynamic=[False])
    agree(collected, sample(40, 2), dynamic=[False])


def test_a_scalar_whose_type_depends_on_the_path_is_promoted():
    def f(x):
        total = 0
        for value in x:
            total += value
        return total, min(16, x[:2].sum())

    assert [type(value) for value in interpreted(f, sample(0), dynamic=True)] == [np.float32] * 2
