"""The stated limits: a program at one works, and a program past it is refused by name."""

import runpy
import sys

import numpy as np
import pytest
from conformance import agree, interpreted

import tilestitch as ts


@pytest.fixture
def define(tmp_path):
    def define(*lines):
        path = tmp_path / f"generated{len(lines)}.py"
        path.write_text("\n".join(["def f(x, n):", *(f"    {line}" for line in lines)]))
        return runpy.run_path(path)["f"]

    return define


def test_rank():
    x = np.ones((2, 2) + (1,) * 13 + (3,))
    agree(lambda x: (x.T * 2).sum(axis=-1), x, dynamic=[False], interpret=False)
    with pytest.raises(ValueError, match="at most 16 axes"):
        interpreted(lambda x: x[None], x)
    with pytest.raises(TypeError, match="at most 16 axes"):
        interpreted(lambda x: x, x[None])


def test_iterations_of_an_unrolled_loop():
    def f(x, n):
        return sum(x * i for i in ts.unroll(n))

    assert interpreted(f, np.ones(1), 4096, static="n") == 4096 * 4095 // 2
    with pytest.raises(ts.CompileError, match="cannot unroll more than 4096 iterations"):
        interpreted(f, np.ones(1), 10**12, static="n")


def test_operations_of_an_unrolled_program():
    def f(x):
        return [np.var(x, 0) for _ in ts.unroll(4000) for _ in ts.unroll(4000)]

    with pytest.raises(ts.CompileError, match="more than 50000 operations"):
        interpreted(f, np.ones((2, 2)))


def test_nesting(define):
    def chain(length):
        tests = [f"{'el' * (i > 0)}if n == {i}: x[0] = {i}" for i in range(length)]
        return define(*tests)

    limit = sys.getrecursionlimit()
    agree(chain(100), np.zeros(1), 99, dynamic=[False], interpret=False)
    with pytest.raises(ts.CompileError, match="nested more than 100 deep"):
        interpreted(chain(101), np.zeros(1), 0)
    assert sys.getrecursionlimit() == limit


def test_as_many_nested_loops_as_python_allows(define):
    loops = [f"{' ' * i}for i{i} in range(n + {i % 7 == 0}):" for i in range(20)]
    f = define("total = 0", *loops, " " * 20 + "total += x[i0 + i7 + i14]", "return total")
    agree(f, np.arange(9.0), 1, dynamic=[True], interpret=False)


def test_a_long_expression(define):
    f = define("return " + " + ".join(f"x * {i}" for i in range(400)))
    agree(f, np.arange(3), 0, dynamic=[True], interpret=False)


def test_depth_of_calls():
    def f(x, n):
        return g(x + 1, n - 1) if n else x

    def g(x, n):
        return f(x, n)

    assert interpreted(f, 0, 12, static="n") == 12
    with pytest.raises(ts.CompileError, match="nested more than 24 deep"):
        interpreted(f, 0, 13, static="n")


def test_a_container_that_holds_itself():
    loop = []
    loop.append(loop)
    with pytest.raises(ts.CompileError, match="a container holds itself"):
        interpreted(lambda x: x, loop)
