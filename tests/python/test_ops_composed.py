"""The functions that the front end composes from others, and Python's own."""

import math

import numpy as np
import pytest
from conformance import agree, agree_compiled, interpreted, sample, source_of

import tilestitch as ts

ON_ARRAYS = [
    lambda x: (np.atleast_1d(x[0, 0]), np.atleast_2d(x[0]), np.flipud(x), np.fliplr(x)),
    lambda x: np.moveaxis(x[None], (0, 1), (-1, 0)),
    lambda x: (x[np.ix_(x[:, 0] > 0, [0, -1])], np.argwhere(x > 0)),
    lambda x: (np.unravel_index(x.argmax(), x.shape), np.unravel_index(x.argmax(0), (2, 3))),
    lambda x: np.put_along_axis(x, x.argmax(1)[:, None], 0, 1),
    lambda x: np.fill_diagonal(x, 7),
    lambda x: (np.diag(x), np.diag(x, 1), np.diag(x[0], -2), x.trace(), np.trace(x, -1)),
    lambda x: np.tri(*x.shape, 1, x.dtype),
    lambda x: (np.roll(x, 7), np.roll(x, -1, 1), np.roll(x, (1, int(x[0, 0])), (0, 1))),
    lambda x: (np.tile(x, 2), np.tile(x[0], (2, 3)), np.tile(x, (2, 1, 0))),
    lambda x: (np.repeat(x, x[0] > 0, 1), np.repeat(x[0], x[0].astype(int) ** 2), x.repeat([2], 0)),
    lambda x: (np.append(x, 1), np.append(x, x[:1], 0), np.column_stack([x[:, 0], x])),
    lambda x: (np.meshgrid(x[0], x[:, 0]), np.meshgrid(x[0], x[0], [1, 2], indexing="ij")),
    lambda x: (np.round(x), np.round(x / 3, 2), (x * 9).round(-1), np.round(x[0, 0] / 3)),
    lambda x: (np.reciprocal(x * x + 1), np.nan_to_num(x / 0), np.nan_to_num(x[0, 0] / 0, nan=1)),
    lambda x: (np.isclose(x, x[0], atol=1), np.allclose(x, 1), np.array_equal(x, x[::-1])),
    lambda x: (np.diff(x), np.diff(x, 2, 0), np.diff(x > 0)),
    lambda x: (np.count_nonzero(x, 0), np.count_nonzero(x), np.ptp(x, 1)),
    lambda x: (np.linalg.norm(x), np.linalg.norm(x, 1, 0), np.linalg.norm(x[0], np.inf)),
    lambda x: (np.vdot(x, x), np.inner(x, x), np.inner(x[0], x[0]), np.tensordot(x, x)),
    lambda x: (np.tensordot(x, x, (0, 0)), np.tensordot(x, x.T, 1), np.tensordot(x, x[0], 0)),
    lambda x: (np.add.reduce(x), np.maximum.reduce(x, 1), np.logical_or.reduce(x > 0)),
    lambda x: (np.add.accumulate(x), np.maximum.accumulate(x), np.minimum.accumulate(x > 0, 1)),
    lambda x: (x.sum(where=x > 0), x.max(1, initial=1), x.min(0, initial=3, where=x > 0)),
    lambda x: (x[:0].max(initial=2), np.add(x, 1, out=x, where=x > 0)),
    lambda x: (np.copyto(x, x[::-1]), np.copyto(x, 3, where=x < 0)),
    lambda x: (np.concatenate([x, x], dtype=float), np.einsum("ij,ij", x, x, dtype=float)),
    lambda x: (np.ndarray(x.shape, x.dtype).shape, np.isscalar(x[0, 0]), np.isscalar(x)),
    lambda x: (np.pad(x, 7, "symmetric"), np.histogram(x, 3, (-1, 5), density=True)),
    lambda x: np.cov(x[0], x[0] * 2 + x[-1]),
    lambda x: (x.item(0, 1), x.item(2), x[0, [0, 1]].tolist()),
    lambda x: (max(x[0]), min(x[0]), sum(x[0]), sum(x, 0.5), any(x[0] > 3), all(x[0] < 9)),
]


@pytest.mark.parametrize("case", ON_ARRAYS, ids=source_of)
def test_functions_of_arrays(case):
    for x in (sample(5, 4, dtype=np.int32), sample(1, 3), sample(3, 6, dtype=np.float64)):
        agree(case, x, ulps=8)


def test_compiled_functions_of_arrays():
    agree_compiled(ON_ARRAYS[::4], sample(5, 4), ulps=8)


@pytest.mark.parametrize("x", [[np.nan, 1, 2], [1, np.nan, 2], []])
def test_builtin_extremes_treat_nan_as_python_does(x):
    agree(lambda x: (max(x), min(x)), np.array(x))


def test_an_error_names_the_callers_line_and_variables():
    with pytest.raises(ValueError, match=r"^test_ops_composed\.py:\d+: .*rows is \[0, 3\]"):
        interpreted(lambda rows: np.ptp(rows), sample(0, 3))


UNARY_MATH = [
    *(math.acos, math.acosh, math.asin, math.asinh, math.atan, math.atanh, math.cbrt, math.ceil),
    *(math.cosh, math.degrees, math.erfc, math.fabs, math.gamma, math.lgamma, math.modf),
    *(math.radians, math.sinh),
]


@pytest.mark.parametrize("function", UNARY_MATH)
def test_math_of_a_float(function):
    for x in (0.0, -1.0, 1.0, 0.3, -2.5, 7.25, 1000.0, math.inf, math.nan):
        agree(lambda x: function(x), x, ulps=64, dynamic=[False])


@pytest.mark.parametrize("name", ["atan2", "copysign", "fmod", "hypot", "isclose", "pow"])
def test_math_of_two_floats(name):
    function, numbers = getattr(math, name), (-0.0, -2.5, 7.0, math.inf)
    for a in numbers:
        for b in numbers:
            agree(lambda a, b: function(a, b), a, b, ulps=2, dynamic=[False])


ON_INTEGERS = [
    lambda a, b: (math.gcd(a, b), math.lcm(a, b, 4), math.dist((a, 1), (b, 1))),
    lambda a, b: (math.isqrt(a), math.isqrt(a * 3037000 * a * 3037000 + b + 99)),
    lambda a, b: (math.comb(a, b), math.perm(a, b), math.factorial(b)),
    lambda a, b: (round(a / 4), round(a), a in range(b, 40, 3), a in (b, 12), 4 in range(a, 0, -2)),
    lambda a, b: ((3, 1, 4)[b], [a, 2, 3, 4][b]),
]


@pytest.mark.parametrize("case", ON_INTEGERS, ids=source_of)
def test_functions_of_integers(case):
    for a, b in [(12, 9), (0, 0), (40, 2), (-6, 3), (5, -1), (3, 7)]:
        agree(case, a, b, dynamic=[False])


def test_compiled_math():
    x = 0.3
    functions = [getattr(math, name) for name in ("erfc", "gamma", "lgamma", "asinh")]
    agree(lambda x: [f(x) for f in functions], x, ulps=8, dynamic=[False], interpret=False)
    with pytest.raises(OverflowError, match="64 bits"):
        ts.jit(lambda n: math.factorial(n))(21)
