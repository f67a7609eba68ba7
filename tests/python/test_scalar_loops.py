"""Loops of scalars that become vector operations, beside look-alikes that must not."""

import numpy as np
from oracle import assert_same

import tilestitch as ts


def totals(x, y):
    total, count, most, left = 0.0, 0, -99, 1.0
    for i in range(len(x)):
        if x[i] > 0:
            total += x[i] * y[i]
            count += 1
        most = max(most, int(y[i]))
        left = left - x[i] - y[i]
    return total, count, most, left


def branches(x, y):
    for i in range(len(x) - 1, 0, -2):
        if x[i] > 1:
            y[i] = x[i] * x[i - 1]
        elif x[i] < -1:
            y[i] += i
    return y


def recurrences(x, y):
    for i in range(1, len(x)):
        x[i] = np.minimum(x[i - 1] + 1, x[i])
    for i in range(len(x)):
        x[i], y[i] = y[i], x[i]
    total = 0.0
    for i in range(len(x)):
        total += x[i]
        y[i] = total
    for i in range(len(x)):
        total = x[i] - total
    for i in range(len(x)):
        x[0] += x[i]
    for i in range(len(x) - 1):
        y[i] = 1
        y[i + 1] += 2
    return total


def short_circuit(x, y):
    """The guard keeps the index in range."""
    for i in range(len(x)):
        if i + 5 < len(x):
            y[i] = x[i + 5]


def compensated(x, y):
    total, lost = 0.0, 0.0
    for i in range(len(x)):
        term = x[i] / 3 - lost
        following = total + term
        lost = (following - total) - term
        total = following
    return total, lost


def test_each_agrees_exactly_with_numpy():
    rng = np.random.default_rng(0)
    for function in (totals, branches, recurrences, short_circuit, compensated):
        compiled = ts.jit(function, dynamic=True)
        for length in (1, 7, 8, 37, 20000):
            want = rng.integers(-4, 5, (2, length)).astype(np.float64)
            got = want.copy()
            results = compiled(got[0], got[1]), function(want[0], want[1])
            np.testing.assert_array_equal(*results, err_msg=function.__name__)
            assert_same(got, want)


def test_a_product_with_two_uses_is_rounded_for_both():
    def error_of_product(x, product, difference):
        for i in range(len(x)):
            p = x[i] * x[i]
            product[i] = p
            difference[i] = p - 1

    x, product, difference = np.full((3, 64), 1 + 2.0**-30)
    ts.jit(error_of_product)(x, product, difference)
    np.testing.assert_array_equal(difference, x * x - 1)
