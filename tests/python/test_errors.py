"""Each error gives the user's file and line, names and values.

A case marks its failing line with a comment, which holds a pattern for the rest of the message.
"""

import inspect
import math
import re

import numpy as np
import pytest

import tilestitch as ts

AT_RUN_TIME, REFUSED = [], []
LOG = []


def raises(error):
    return lambda f: AT_RUN_TIME.append(pytest.param(f, error, id=f.__name__))


def refused(f):
    REFUSED.append(f)


def arguments(n=7):
    return np.ones((4, 3), np.float32), np.array([0, 2, n]), n


def expected_message(function):
    lines, first = inspect.getsourcelines(function)
    ((number, line),) = [(n, line) for n, line in enumerate(lines, first) if "  # " in line]
    return rf"^test_errors\.py:{number}: .*{line.partition('  # ')[2].strip()}"


@raises(IndexError)
def a_scalar_index(x, ids, n):
    return x[0, -n]  # index -7 is out of bounds for axis 1 of x with size 3


@raises(IndexError)
def an_index_array(x, ids, n):
    return x[ids].sum()  # index 7 is out of bounds for axis 0 of x with size 4


@raises(IndexError)
def a_store_in_a_loop(x, ids, n):
    for i in ids:
        x[i] = 0  # index 7 is out of bounds for axis 0 of x with size 4


@raises(IndexError)
def an_unused_index(x, ids, n):
    _ = x[ids]  # index 7 is out of bounds


@raises(IndexError)
def a_mask(x, ids, n):
    return x[ids > 0]  # ids > 0 is \[3\], which does not match axis 0 of x with size 4


@raises(IndexError)
def the_earliest_of_several(x, ids, n):
    y = x[ids + 1]  # index 8 is out of bounds
    assert n < 0
    return y / (1 // (n - 7))


@raises(IndexError)
def inside_a_helper(x, ids, n):
    def pick(rows, i):
        return rows[i]  # index 7 is out of bounds for axis 0 of rows with size 4

    return pick(x, n)


@raises(ValueError)
def operands(x, ids, n):
    return x.T + ids[:2]  # x\.T is \[3, 4\] and ids\[:2\] is \[2\]


@raises(ValueError)
def a_product(x, ids, n):
    return x @ x[:n]  # x is \[4, 3\] but x\[:n\] is \[4, 3\]; the inner sizes must match


@raises(ValueError)
def a_store(x, ids, n):
    x[: ids[1]] = x  # x is \[4, 3\] but a view of x is \[2, 3\]


@raises(ValueError)
def a_reshape(x, ids, n):
    return x.reshape(n, 2)  # x is \[4, 3\], which does not fit \[7, 2\]


@raises(ValueError)
def the_maximum_of_nothing(x, ids, n):
    return x[n:].max()  # max of a zero-size array: x\[n:\] is \[0, 3\]


@raises(ValueError)
def a_range_step(x, ids, n):
    for i in range(0, 4, ids[0]):  # step of a range must not be zero
        x[i] = 0


@raises(ValueError)
def a_slice_step(x, ids, n):
    return x[:: n - 7]  # slice step cannot be zero


@raises(ValueError)
def a_negative_length(x, ids, n):
    return np.zeros(-n)  # negative dimensions are not allowed, but one is -7


@raises(ValueError)
def the_truth_of_an_array(x, ids, n):
    return 1 if x > 0 else 2  # needs a single element, but x > 0 is \[4, 3\]


@raises(ValueError)
def a_domain(x, ids, n):
    return math.sqrt(-n)  # math.sqrt: math domain error


@raises(ValueError)
def a_raise(x, ids, n):
    if n > len(x):
        raise ValueError(f"{n} rows of {x.shape}")  # 7 rows of \(4, 3\)


@raises(AssertionError)
def an_assertion(x, ids, n):
    for i in ids:
        assert x[:i].sum() < 10, "too much"  # too much


@raises(TypeError)
def a_cast_in_place(x, ids, n):
    ids += x[0]  # ids: cannot cast float64 to int64


@raises(TypeError)
def a_float_bound(x, ids, n):
    return x[: n / 2]  # an integer is needed, but n / 2 is a float64


@raises(ZeroDivisionError)
def a_division(x, ids, n):
    return x * (1 / (n - 7))  # division by zero: n - 7 is 0


@raises(OverflowError)
def a_large_integer(x, ids, n):
    return ids.astype(np.int8) + n * 100  # Python integer 700 is out of bounds for int8


@pytest.mark.parametrize("options", [{"interpret": True}, {"grain": 1}], ids=["ir", "native"])
@pytest.mark.parametrize(("function", "error"), AT_RUN_TIME)
def test_an_error_of_numpys(function, error, options):
    with pytest.raises(error):
        function(*arguments())
    with ts.options(**options), pytest.raises(error, match=expected_message(function)):
        ts.jit(function, dynamic="interpret" in options)(*arguments())


@refused
def an_unknown_function(x, ids, n):
    return np.histogramdd(x)  # np.histogramdd is not supported on run-time values. Compose it


@refused
def an_unknown_parameter(x, ids, n):
    return np.sort(x, order="a")  # np.sort: .*'order'; it supports a, axis


@refused
def an_unknown_dtype(x, ids, n):
    return x.astype(np.longdouble)  # the dtype float128 is not supported; use bool


@refused
def a_list_of_strings_that_grows_in_a_loop(x, ids, n):
    names = []
    for _ in range(ids[0]):
        names.append("row")  # cannot change a Python list under run-time control.*ts.unroll


@refused
def a_global_list(x, ids, n):
    LOG.append(1)  # cannot change a Python list from outside the function


@refused
def a_list_of_arrays_at_a_run_time_index(x, ids, n):
    return [x, x.T][n]  # n is known only at run time.*ts.unroll


@refused
def a_dtype_that_changes(x, ids, n):
    if n > 0:  # x is float64\[4, 3\] on one path and float32\[4, 3\].*Give it its final dtype
        x = x + ids
    return x


@refused
def a_scalar_that_becomes_an_array(x, ids, n):
    total = 0
    for row in x:  # total is a scalar of int64 on one path and float32\[3\] on another
        total = total + row
    return total


@refused
def results_that_differ(x, ids, n):
    if n > 0:
        return x, ids
    return x  # the result is a tuple of 2 on one path and an array on another


@refused
def an_iterator_as_the_result(x, ids, n):
    return zip(x, x, strict=True)  # the result may hold arrays, numbers, constants and containers


@refused
def a_finally(x, ids, n):
    try:  # `finally` is not supported; put it around the call
        return x[n]
    finally:
        x[0] = 0


@refused
def a_global_statement(x, ids, n):
    global LOG  # `global` is not supported; return the value
    LOG = x


@refused
def a_generator(x, ids, n):
    yield x  # generators are not supported


@pytest.mark.parametrize("function", REFUSED)
def test_a_refusal(function):
    message = expected_message(function)
    with ts.options(interpret=True), pytest.raises(ts.CompileError, match=message):
        ts.jit(function)(*arguments())
    assert LOG == []


def test_an_error_on_a_path_that_is_not_taken_is_not_raised():
    @ts.jit
    def f(x, ids, n):
        for _ in range(n):
            x[9] = (x @ x).sum() // 0
        return x[n:].max() if n < 0 else x[0, 0]

    assert f(*arguments(0)) == 1
    with pytest.raises(ValueError, match="inner sizes"):
        f(*arguments(1))


def test_a_read_only_array():
    def f(x, ids, n):
        if n > 0:
            x[0] = 1  # x is read-only
        return x.sum()

    x, ids, _ = arguments()
    with pytest.raises(ValueError, match=expected_message(f)):
        ts.jit(f)(ts.constant(x), ids, 1)


def test_a_memory_limit_gives_the_size_needed():
    def f(x):
        return np.sort(x)  # .*8000 bytes

    with ts.options(memory_limit=1000), pytest.raises(MemoryError, match=expected_message(f)):
        ts.jit(f)(np.ones(1000))


@pytest.mark.parametrize(
    ("argument", "error", "message"),
    [
        (np.ones(2, np.longdouble), TypeError, "x has the dtype float128"),
        (np.ones(2, ">f4"), TypeError, "x has the dtype >f4"),
        (np.ma.ones(2), TypeError, "x is a MaskedArray"),
        ([np.ones(2, object)], TypeError, "x[0] has the dtype object"),
        (2**70, OverflowError, f"x: the integer {2**70} does not fit in 64 bits"),
    ],
)
def test_an_argument_of_the_wrong_kind(argument, error, message):
    def f(x):
        return x

    place = f"test_errors.py:{f.__code__.co_firstlineno}: "
    with pytest.raises(error, match=re.escape(place + message)):
        ts.jit(f)(argument)
