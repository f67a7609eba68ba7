"""Functions that call themselves until a run-time value says to stop."""

import numpy as np
import pytest
from conformance import agree, interpreted, sample

import tilestitch as ts


def fibonacci(x, n):
    return n if n < 2 else fibonacci(x, n - 1) + fibonacci(x, n - 2)


def ackermann(x, n, m=2):
    if m == 0:
        return n + 1
    if n == 0:
        return ackermann(x, 1, m - 1)
    return ackermann(x, m=m - 1, n=ackermann(x, n - 1, m))


def quicksort(x, high, low=0):
    if low >= high:
        return
    end = low
    for i in range(low, high):
        if x[i] < x[high]:
            x[i], x[end] = x[end], x[i]
            end += 1
    x[end], x[high] = x[high], x[end]
    quicksort(x, end - 1, low)
    quicksort(x, high, end + 1)


def subsets(x, n, total=0.0):
    count = int(total == 2)
    for i in range(n - 1, -1, -1):
        if x[i] == 0:
            continue
        count += subsets(x, i, total + x[i])
        if count > 20:
            break
    return count


def reachable(x, n):
    return n == 0 or (n > 0 and (reachable(x, n - 4) or reachable(x, n - 7)))


def fibonacci_pair(x, n):
    if n == 0:
        return 0, 1
    a, b = fibonacci_pair(x, n // 2)
    c, d = a * (2 * b - a), a * a + b * b
    return (d, c + d) if n % 2 else (c, d)


def order_of_effects(x, n):
    x[0] += 1
    return 0.0 if n == 0 else x[0] * 2 + order_of_effects(x, n - 1) * x[0]


def halving_sum(x, n):
    if len(x) <= 2:
        return x.sum()
    return halving_sum(x[: len(x) // 2], n) + halving_sum(x[len(x) // 2 :], n)


CASES = [
    fibonacci,
    ackermann,
    quicksort,
    subsets,
    reachable,
    fibonacci_pair,
    order_of_effects,
    halving_sum,
]


@pytest.mark.parametrize("f", CASES)
def test_recursion(f):
    agree(f, sample(12, dtype=float), 11)
    agree(
        lambda x, n: [f(x, n - i) for i in (1, 2)],
        sample(12, dtype=float),
        11,
        dynamic=[True],
        interpret=False,
    )


def test_a_method():
    class Forest:
        def __init__(self, parents):
            self.parents = parents

        def root(self, i):
            if self.parents[i] != i:
                self.parents[i] = self.root(self.parents[i])
            return self.parents[i]

    agree(lambda parents, i: Forest(parents).root(i), np.array([0, 0, 1, 2, 3]), np.int64(4))


def test_a_recursion_with_no_end():
    def down(n):
        return 0 if n == 0 else 1 + down(n - 1)

    compiled = ts.jit(down)
    assert compiled(50_000) == 50_000
    with pytest.raises(RuntimeError, match="maximum recursion depth"):
        compiled(-1)


def test_two_functions_that_call_each_other_are_refused():
    def is_even(n):
        return n == 0 or is_odd(n - 1)

    def is_odd(n):
        return n != 0 and is_even(n - 1)

    with pytest.raises(ts.CompileError, match="not through another"):
        interpreted(is_even, 5)
