"""Ufuncs, promotion, casts and scalars agree with NumPy and Python."""

import itertools
import math
import operator

import numpy as np
import pytest
from conformance import (
    BF16,
    DTYPES,
    FLOATS,
    FUZZING,
    INTEGERS,
    agree,
    agree_compiled,
    examples,
    extremes,
    interpreted,
    sample,
    source_of,
)
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

import tilestitch as ts

UNARY = [
    *(np.negative, np.positive, np.abs, np.sign, np.invert, np.square, np.sqrt, np.floor, np.ceil),
    *(np.rint, np.trunc, np.isnan, np.isinf, np.isfinite, np.logical_not, np.exp, np.exp2),
    *(np.expm1, np.log, np.log2, np.log10, np.log1p, np.sin, np.cos, np.tan, np.tanh),
    *(np.arcsin, np.arccos, np.arctan, np.sinh, np.cosh, np.arcsinh, np.arccosh, np.arctanh),
    *(np.cbrt, np.fabs, np.signbit),
]
BINARY = [
    *(np.add, np.subtract, np.multiply, np.divide, np.floor_divide, np.remainder, np.power),
    *(np.arctan2, np.maximum, np.minimum, np.bitwise_and, np.bitwise_or, np.bitwise_xor),
    *(np.left_shift, np.right_shift, np.equal, np.not_equal, np.less, np.less_equal, np.greater),
    *(np.greater_equal, np.logical_and, np.logical_or, np.logical_xor),
    *(np.hypot, np.fmod, np.copysign, np.logaddexp, np.fmax, np.fmin),
]
OPERATORS = [
    lambda a, b: a + b,
    lambda a, b: a - b,
    lambda a, b: a * b,
    lambda a, b: a / b,
    lambda a, b: a // b,
    lambda a, b: a % b,
    lambda a, b: a & b,
    lambda a, b: a >> b,
    lambda a, b: (a < b, a >= b, a == b, a != b),
]


@pytest.mark.parametrize("ufunc", UNARY, ids=operator.attrgetter("__name__"))
def test_unary(ufunc):
    for dtype in DTYPES:
        agree(lambda x: ufunc(x), extremes(dtype), ulps=4, dynamic=[False])


@pytest.mark.parametrize("ufunc", BINARY, ids=operator.attrgetter("__name__"))
def test_binary(ufunc):
    for dtype in DTYPES:
        x = extremes(dtype)
        if FUZZING and ufunc is np.logaddexp:  # Compiled, its terms may cancel: see the next test.
            x = np.delete(x, np.abs(x.astype(float) + 0.4) < 0.35)
        agree(lambda a, b: ufunc(a, b), x[:, None], x, ulps=2, dynamic=[False])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_logaddexp_is_as_exact_as_its_terms_where_they_cancel(dtype):
    a = np.linspace(-0.75, 0, 76, dtype=dtype)[:, None]
    b = np.linspace(-5, 0, 101, dtype=dtype)
    got = ts.jit(lambda a, b: np.logaddexp(a, b))(a, b)
    exact = np.logaddexp(a.astype(np.longdouble), b.astype(np.longdouble))
    assert np.abs(got - exact).max() <= 2 * np.finfo(dtype).eps


@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64", "float16", "float32"])
def test_compiled_ufuncs(dtype):
    x = extremes(np.dtype(dtype))
    binary = [f for f in BINARY if f is not np.logaddexp]  # Its terms may cancel.
    cases = [lambda a, b, f=f: f(b) for f in UNARY] + [lambda a, b, f=f: f(a, b) for f in binary]
    agree_compiled(cases, np.repeat(x, len(x)), np.tile(x, len(x)), ulps=5)


@pytest.mark.parametrize("first", DTYPES, ids=str)
def test_mixed_dtypes(first):
    def mixed(a, b):
        return a + b, a / b, a < b, a == b, np.where(a > 1, a, b), np.arctan2(a, b)

    for second in DTYPES:
        agree(mixed, extremes(first)[:, None], extremes(second), ulps=2, dynamic=[False])


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if dtype != BF16], ids=str)
def test_python_scalars_are_weak(dtype):
    for case, number in itertools.product(OPERATORS[2:], [True, 3, -1, 1000, 2**40, 0.1]):
        agree(case, extremes(dtype), number, dynamic=[False])


def test_bfloat16_with_a_python_float_is_float32():
    x = sample(5, dtype=BF16)
    assert [y.dtype for y in interpreted(lambda x: (x * 2, x * 0.5), x)] == [BF16, np.float32]


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_casts(source):
    targets = DTYPES if source not in FLOATS else [np.dtype(bool), *FLOATS]
    agree(lambda x: [x.astype(target) for target in targets], extremes(source))
    in_range = np.array([0, 0.9, 1.5, 127.5]).astype(source)
    agree(lambda x: [x.astype(target) for target in INTEGERS], in_range)


def test_rounding_to_half_precision():
    halfway = np.arange(0x3300_0000, 0x4780_2000, 0x0004_1000, dtype=np.uint32).view(np.float32)
    agree(lambda x: (x.astype(np.float16), x.astype(BF16)), halfway, dynamic=[False])


def test_constant_powers():
    def powers(x):
        return [x**exponent for exponent in (0, 1, 2, 3, 4, 5, -1, 0.5, -0.5, 1.5)]

    agree(powers, extremes(np.dtype(np.float32)), ulps=3)
    agree(lambda x: (x**2, x**3, x**7), extremes(np.dtype(np.int16)))
    agree(lambda x: x**-1, sample(3, dtype=int))


@examples
@given(array_shapes(min_dims=0, min_side=0, max_side=3), array_shapes(min_side=0, max_side=3))
def test_broadcasting(first, second):
    def update(a, b):
        b += a

    a, b = np.asarray(sample(*first)), sample(*second)
    agree(lambda a, b: np.where(a > b, a * b + a, b), a, b)
    agree(update, a, b)


def test_a_run_time_slice_does_not_broadcast():
    with pytest.raises(ValueError, match=r"is \[1\] and y is \[4\]"):
        interpreted(lambda x, y, n: x[:n] + y, sample(4), sample(4), 1)


def test_a_slice_of_at_most_one_element_broadcasts():
    agree(lambda x, i: x - x[:, :1] + x[-1:] * x[i : i + 1], sample(3, 4), 1)


@pytest.mark.parametrize("target", DTYPES, ids=str)
def test_in_place_casts_keep_their_kind(target):
    def update(a, b):
        a *= b

    for source in (bool, np.uint8, np.int64, np.float64):
        agree(update, sample(4, dtype=target), sample(4, dtype=source), dynamic=[False])


OTHERS = [
    lambda x, y: np.clip(x, -1, 2),
    lambda x, y: np.clip(x, y, None),
    lambda x, y: x.clip(-1000, 1000),
    lambda x, y: np.clip(x, 0.5, 1),
    lambda x, y: np.where(x, 1, 2.5),
    lambda x, y: np.where(y > 0, x, 0),
    lambda x, y: np.where(x[0] > 0, x[1], 2),
    lambda x, y: (x > 0) ** 2,
    lambda x, y: np.subtract.outer(x, y),
    lambda x, y: np.add(x, y, dtype=np.float64),
    lambda x, y: np.add(x, y, dtype=np.int16),
    lambda x, y: np.multiply(x[::-1], y, out=x),
    lambda x, y: np.exp(x * 0, out=y),
    lambda x, y: divmod(x, y),
    lambda x, y: (x[0] * y[1], -x[1], abs(y[0]), x[2] > 0),
    lambda x, y: (int(x[0]), float(y[0]), bool(x[1]), x[0].item()),
    lambda x, y: bool(x),
]


@pytest.mark.parametrize("case", OTHERS, ids=source_of)
@pytest.mark.parametrize("dtype", ["int8", "int32", "float32"])
def test_other_forms(case, dtype):
    agree(case, sample(7, dtype=dtype), sample(8, dtype=dtype)[1:])


numbers = st.integers(-(2**31), 2**31) | st.integers(-3, 3) | st.floats()


@examples
@given(st.sampled_from([*OPERATORS, lambda a, b: divmod(a, b)]), numbers, numbers)
def test_python_arithmetic(case, a, b):
    agree(case, a, b, dynamic=[False])


@pytest.mark.parametrize("x", [0.0, -1.0, 0.5, 1000.0, math.inf, math.nan, 7])
def test_math_functions_check_their_domain(x):
    for name in ("sqrt", "exp", "log", "log10", "sin", "erf", "floor", "ceil", "isnan"):
        function = getattr(math, name)
        agree(lambda x, f=function: f(x), x, ulps=2, dynamic=[False])
    agree(lambda x: int(x), x, dynamic=[False])
    agree(lambda x: (x**2, x**-1, min(x * 1.0, 1.0), max(0.0, x * 1.0)), x, ulps=2)


@pytest.mark.parametrize("interpret", [True, False])
def test_int64_scalars_wrap(interpret):
    def hashes(x):
        state, text, results = x[0], x[0], []
        for i in (1, 2, 3):
            state = state * 6364136223846793005 + 1442695040888963407
            text = text * 31 + x[i]
            results += [state % 1000, state < 0, state >> 33, text % 31, text // 31, text > x[i]]
        return results

    agree(hashes, np.array([2**62 + 12345, -5, 2**63 - 1, -(2**63)]), interpret=interpret)


def test_an_int32_scalar_is_computed_in_64_bits():
    assert interpreted(lambda x: x[0] * x[0] // x[0], np.array([2**20], np.int32)) == 2**20


def test_a_python_integer_must_fit():
    def store(x, n):
        x[0] = n

    with pytest.raises(OverflowError, match="300 is out of bounds for uint8"):
        interpreted(store, np.zeros(2, np.uint8), 300)
    for number in (math.nan, -3.9, np.int64(2**40), np.int64(-5), np.float32(1e30)):
        agree(store, np.zeros(2, np.int8), number)
    agree(store, np.zeros(2, np.uint8), np.int64(-5))
    with pytest.raises(OverflowError, match="out of bounds for int64"):
        interpreted(lambda x: int(x[0]), np.array([2**63], np.uint64))


@pytest.mark.parametrize("dtype", ["uint64", "int64", "float32"])
def test_a_constant_may_fill_a_uint64(dtype):
    agree(lambda x: (x * 0x9E3779B97F4A7C15, x < 2**63), extremes(np.dtype(dtype)))


def test_an_int64_scalar_can_be_tested_for_overflow():
    agree(lambda x: (x[0] + 1 > x[0], max(x[0] + 1, x[0])), np.array([2**63 - 1]))


def test_clipping_bfloat16():
    agree(lambda x: (np.clip(x, -1, 1), np.clip(x, None, 1)), extremes(BF16))
