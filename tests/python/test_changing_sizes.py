"""A function that works at one size works at the next, and is never refused by its data."""

import math

import numpy as np
import pytest
from conformance import agree, flatten

import tilestitch as ts


def halves_in_place(x):
    x *= 2 ** -len(x)


def guards_against_size(x):
    if len(x) > 100:
        raise KeyError(len(x))
    return x


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x[range(len(x))],
        lambda x: np.array(range(len(x))),
        lambda x: range(len(x)),
        lambda x: len(x).bit_length(),
        lambda x: x * np.hanning(len(x)),
        lambda x: x * 10 ** -len(x),
        lambda x: (1 << len(x)) - 1,
        lambda x: math.comb(len(x), len(x) // 2) / 2,
        lambda x: x[:: len(x)] * x,
        lambda x: x[:2] - x[1:3],
        halves_in_place,
        guards_against_size,
    ],
)
@pytest.mark.usefixtures("interpreting")
def test_an_axis_that_became_dynamic_changes_nothing(f):
    compiled = ts.jit(f)
    for n in (3, 4, 2, 70, 2):
        ours, theirs = np.arange(1.0, n + 1), np.arange(1.0, n + 1)
        assert repr(flatten([compiled(ours), ours])) == repr(flatten([f(theirs), theirs]))


@pytest.mark.usefixtures("interpreting")
def test_a_mistake_is_still_an_error_and_costs_no_compilation():
    f = ts.jit(lambda x, y: x + y)
    for n in (2, 3):
        f(np.ones(n), np.ones(n))
    with pytest.raises(ValueError, match="cannot be broadcast"):
        f(np.ones(4), np.ones(5))
    f(np.ones(6), np.ones(6))
    assert f.stats.compilations == 2


def filters(x):
    for _ in range(2):
        x = x[x > 0] - 1
    return x


def slices_by_data(x):
    for i in range(2):
        x = x[: int(x[i]) + 4] * 2
    return x


def folds(x):
    x = x[x != 0]
    while len(x) > 1:
        half = len(x) // 2
        x = x[:half] + x[half : 2 * half]
    return x


def filters_in_a_loop_of_tasks(x):
    out = np.zeros(len(x))
    for i in range(len(x)):
        y = x * 1
        for k in range(i):
            if x[k] > 0:
                y = y[y > k] * 1.5
        out[i] = y.sum()
    return out


def chooses(x):
    y = x * 2
    if x[0] > 0:
        y = np.zeros(3)
    return y + 1


@pytest.mark.parametrize("f", [filters, slices_by_data, folds, filters_in_a_loop_of_tasks, chooses])
def test_a_length_may_depend_on_the_path(f):
    x = np.array([1.0, -1, 3, 4, 0.5, 7, 8, 2])
    agree(f, x, dynamic=[True], interpret=False)
    agree(f, x)
    agree(f, -x)


@pytest.mark.usefixtures("interpreting")
def test_lengths_that_the_arguments_give_are_checked():
    @ts.jit(dynamic=True)
    def f(w, h):
        for _ in range(1):
            h = w @ h
        return h

    assert f(np.eye(2), np.ones(2)).tolist() == [1, 1]
    with pytest.raises(ValueError, match=r"h is float64\[2\] on one path and float64\[3\]"):
        f(np.ones((3, 2)), np.ones(2))
