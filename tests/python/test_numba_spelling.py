"""Functions that were written for Numba run with only the decorator changed."""

import numpy as np
import pytest
from conformance import sample

import tilestitch as ts

numba = pytest.importorskip("numba")
X = sample(30, dtype=float)


@numba.njit(fastmath=True)
def gap(a, b):
    return (a - b) ** 2


def spread(x):
    total = 0.0
    for i in numba.prange(len(x)):
        total += gap(x[i], x[0])
    return total


@pytest.mark.parametrize(
    "decorator",
    [
        ts.jit(nopython=True, parallel=True, fastmath={"nsz"}, cache=True, locals={"i": numba.i8}),
        ts.jit("float64(float64[:])", nogil=True),
        ts.jit(["f8(f8[:])", numba.float32(numba.float32[:])]),
        ts.jit((numba.float64[:],)),
        lambda f: ts.jit(numba.njit(f)),
    ],
)
def test_options_and_signatures_change_nothing(decorator):
    with ts.options(interpret=True):
        assert decorator(spread)(X) == spread(X)


def test_a_misspelt_option_or_a_non_function_is_refused():
    with pytest.raises(TypeError, match="'dynamc'"):
        ts.jit(spread, dynamc=True)
    with pytest.raises(TypeError, match="takes a function"):
        ts.jit("spread")


def test_types_are_dtypes():
    def with_numba(x):
        return np.zeros(3, numba.int32), x.astype(numba.boolean), numba.types.uint8(x[0] + 9)

    def with_numpy(x):
        return np.zeros(3, np.int32), x.astype(bool), np.uint8(x[0] + 9)

    with ts.options(interpret=True):
        for got, want in zip(ts.jit(with_numba)(X), with_numpy(X), strict=True):
            np.testing.assert_array_equal(got, want, strict=True)


def test_typed_containers_are_pythons():
    def f(x):
        items, seen = numba.typed.List(), numba.typed.Dict.empty(numba.int64, numba.float64)
        for value in x:
            items.append(value)
            seen[int(value)] = value
        return len(items), len(seen), sum(k for k in numba.literal_unroll((1, 2.5)))

    with ts.options(interpret=True):
        assert ts.jit(f)(X) == (len(X), len(set(X)), 3.5)


def test_a_helper_that_is_replaced_is_followed():
    helper = gap

    def f(x):
        return helper(x[0], 100.0)

    jitted = ts.jit(f)
    with ts.options(interpret=True):
        assert jitted(X) == f(X)
        helper = numba.njit(lambda a, b: a + b)
        assert jitted(X) == X[0] + 100


def test_vectorised_helpers_object_mode_and_narrow_results():
    hinge = numba.vectorize(lambda a, b: a - b if a > b else 0.0)
    low_word = numba.njit("i4(i8)")(lambda n: n * 3)

    def f(x, n):
        with numba.objmode(y="float64[:]"):
            y = np.cumsum(x)
        return hinge(y[:, None], x[:3]), hinge(x[1], -9.0), hinge(x[:0], 1.0), low_word(n)

    with ts.options(interpret=True):
        for got, want in zip(ts.jit(f)(X, 2**30), f(X, 2**30), strict=True):
            np.testing.assert_allclose(got, want, strict=True)


def test_the_rest_is_refused_by_name():
    with pytest.raises(ts.CompileError, match=r"test_numba_spelling\.py:\d+: Numba's typeof"):
        ts.jit(lambda x: numba.typeof(x))(X)
