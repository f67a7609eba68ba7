"""What library code does around its arithmetic: `try`, settings, and results that may be None."""

import decimal
import math

import numpy as np
import pytest
from conformance import agree, interpreted, sample

import tilestitch as ts

X = sample(5, 4)
CODES = {"begin": 1, "end": 0}


def code_of(when):
    return CODES[when]


def with_fallbacks(x, when):
    try:
        x[0] = 7
        code = code_of(when)
        x[1] = 8
    except (KeyError, TypeError):
        code = -1
    except IndexError:
        code = -2
    else:
        x[2] = code
    try:
        if code < 0:
            raise ValueError("unknown")
        width = x.shape[2]
    except IndexError:
        width = 1
    except ValueError:
        if when is None:
            raise
        width = 0
    return x * code + width


@pytest.mark.parametrize("when", ["begin", "never", None])
def test_a_handler_runs_for_what_is_known_while_compiling(when):
    agree(with_fallbacks, X, when)


def test_a_run_time_error_is_not_caught():
    def f(x, i):
        try:
            return x[i, 0]
        except IndexError:
            return x[0, 0]

    assert interpreted(f, X, 1) == X[1, 0]
    with pytest.raises(RuntimeError, match=r"index 9 .*catches only what is known while compiling"):
        interpreted(f, X, 9)


def test_what_try_cannot_do_is_refused():
    def writes_and_fails(x):
        x[0] = 1
        return code_of("never")

    def half_done(x):
        try:
            return writes_and_fails(x)
        except KeyError:
            return 0

    def floating(x):
        try:
            return 1 / x
        except FloatingPointError:
            return x

    for f, message in ((half_done, "already written"), (floating, "raises no FloatingPointError")):
        with pytest.raises(ts.CompileError, match=message):
            interpreted(f, X.copy())


def test_only_the_scalars_that_must_be_constants_are():
    def f(x, axis, scale, digits):
        places = int(decimal.Decimal(digits).quantize(decimal.Decimal(1), decimal.ROUND_HALF_UP))
        return np.round(x.sum(axis) * scale, places)

    compiled = ts.jit(f)
    with ts.options(interpret=True):
        for args, compilations in (((0, 0.37, 0.5), 1), ((0, 0.11, 0.5), 1), ((1, 0.11, 0.5), 2)):
            np.testing.assert_allclose(compiled(X, *args), f(X, *args))
            assert compiled.stats.compilations == compilations


@pytest.mark.parametrize("interpret", [True, False])
def test_a_result_may_be_none(interpret, tmp_path):
    def first_above(x, limit):
        for i in range(len(x)):
            if x[i, 0] > limit:
                return i
        return None

    def rows_above(x, limit):
        if x.max() <= limit:
            return None
        return x[x[:, 0] > limit], limit

    for limit in (0, 9):
        agree(first_above, X, limit, interpret=interpret)
        agree(rows_above, X, limit, interpret=interpret)
    with pytest.raises(TypeError, match="is None is known only at run time"):
        ts.jit(first_above).compile(X, 0).save(tmp_path / "f.tsp")


def test_rounding_goes_by_the_exact_value():
    compiled = ts.jit(lambda x, digits: round(x, digits))
    numbers = [i / 1000 for i in range(-3000, 3000, 5)] + [
        25.0,
        35.0,
        1e300,
        math.inf,
        -0.0,
        15,
        25,
        -26,
    ]
    for digits in (2, 1, 0, -1):
        assert [compiled(x, digits) for x in numbers] == [round(x, digits) for x in numbers]


def test_the_parts_of_a_float():
    for x in (0.0, -3.5, 5e-324, math.inf):
        agree(lambda x, n: (math.frexp(x), math.ldexp(x, n), math.nextafter(x, 1)), x, 3)
