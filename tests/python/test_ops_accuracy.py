"""Sweeps of each transcendental ufunc, as native code, against extended precision."""

import numpy as np
import pytest

import tilestitch as ts

UNARY = [
    *(np.exp, np.exp2, np.expm1, np.log, np.log2, np.log10, np.log1p, np.cbrt),
    *(np.sin, np.cos, np.tan, np.arcsin, np.arccos, np.arctan),
    *(np.sinh, np.cosh, np.tanh, np.arcsinh, np.arccosh, np.arctanh),
]
BINARY = [np.power, np.arctan2, np.hypot]


def every_function(x, y):
    return [f(x) for f in UNARY] + [f(x, y) for f in BINARY]


def sweep(dtype, rng):
    """Any bit pattern, and then the ranges in which the functions vary."""
    anything = np.frombuffer(rng.bytes(4000 * dtype.itemsize), dtype)
    ranges = [rng.uniform(-end, end, 4000) for end in (0.01, 1.1, 10, 100, 750)]
    return rng.permutation(np.concatenate([anything, *ranges], dtype=dtype))


@pytest.mark.parametrize("dtype", [np.dtype(np.float32), np.dtype(np.float64)], ids=str)
def test_each_function_is_within_four_ulps(dtype):
    rng = np.random.default_rng(0)
    x, y = sweep(dtype, rng), sweep(dtype, rng)
    with np.errstate(all="ignore"):
        exact = every_function(x.astype(np.longdouble), y.astype(np.longdouble))
        for f, got, want in zip(UNARY + BINARY, ts.jit(every_function)(x, y), exact, strict=True):
            rounded = want.astype(dtype)
            finite = np.isfinite(rounded)
            np.testing.assert_array_equal(got[~finite], rounded[~finite], f.__name__)
            ulps = np.abs(got - want)[finite] / np.spacing(np.abs(rounded[finite]))
            assert ulps.max() <= 4, f.__name__
