"""Generators and iterators compute an item when Python would."""

import itertools

import numpy as np
import pytest
from conformance import agree

import tilestitch as ts

CASES = []


def case(function):
    CASES.append(function)


@case
def items_see_earlier_writes(x, n):
    doubled = map(lambda v: v * 2, (x[i] for i in range(4)))  # noqa: C417
    for k, (a, b) in enumerate(zip(doubled, filter(None, (1, 0, 2, 3, 4)), strict=True)):
        x[k + 1] += a * b
    for k, v in enumerate(itertools.chain(map(float, x[:2]), (x[i] for i in (2, 3)))):
        x[k + 1] += v


@case
def variables_are_read_late(x, n):
    scale = 1
    items = (v * scale for v in x[:3])
    for i in range(n):
        scale = i + 2
    return sum(items)


@case
def a_variable_that_the_loop_changes(x, n):
    scale, total = 1, 0.0
    for v in (x[i] * scale for i in range(4)):
        total += float(v)
        if total > n:
            scale = 10
    return total


@case
def a_wrapped_generator_sees_it_too(x, n):
    scale, total = 1, 0.0
    items = (x[i] * scale for i in range(4))
    pairs = enumerate(items)
    for k, v in pairs:
        total += float(v)
        if k > n:
            scale = 10
    return total


@case
def the_first_iterable_is_read_at_once(x, n):
    rows = [x[0], x[1]]
    items = (v for v in rows)
    rows = [x[2]]
    return sum(items)


@case
def items_that_are_not_taken_are_not_computed(x, n):
    first = next(x[i] for i in (0, 99))
    for v in (x[i] for i in (1, n * 4)):
        if v > n - 1:
            break
    return first, v, list(itertools.islice((x[i] for i in itertools.count()), 2))


@case
def any_and_all_stop_early(x, n):
    return (
        any(x[i] > n for i in (0, 5, 99)),
        all(d != 0 and 6 // d > 0 for d in (n, 1)),
        all(x[i] < n for i in (0, 5, 99)),
        n + 1 in (x[i] for i in (0, 1, 2, 3, 99)),
        any(k == 1 for k in itertools.count()),
    )


@case
def an_iterator_is_shared(x, n):
    items = (v + n for v in x)
    return next(items), list(zip(items, items, strict=False)), next(items, None)


@pytest.mark.parametrize("function", CASES)
def test_an_iterator_is_lazy(function):
    for n in (0, 1, 3):
        agree(function, np.arange(1.0, 7), n, dynamic=[False])


def test_a_narrow_scalar_does_not_narrow_python_ints():
    u = np.array([255, 3], np.uint8)
    agree(lambda u: [i for i, _ in enumerate(u, u[0])], u, dynamic=[False])
    with pytest.raises(OverflowError, match="1000"):
        ts.jit(lambda u, k: [1000, u[0]][k])(u, 0)


def test_what_is_left_after_a_run_time_break_is_refused():
    def f(x):
        items = iter([1, 2, 3])
        for k, _ in enumerate(items):
            if x[k] > 0:
                break
        return sum(items)

    with pytest.raises(ts.CompileError, match="iterator under run-time control"):
        ts.jit(f)(np.ones(3))
