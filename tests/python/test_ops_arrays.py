"""Creation, reductions, products, order and statistics agree with NumPy."""

import numpy as np
import pytest
from conformance import (
    BF16,
    DTYPES,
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
from hypothesis.extra.numpy import array_shapes, mutually_broadcastable_shapes

import tilestitch as ts

CREATION = [
    lambda x, n: (np.zeros((n, 2)), np.ones(n, np.int8), np.zeros(()), np.ones_like(x, bool)),
    lambda x, n: (np.full(n, 2.5), np.full((2, n), n), np.full_like(x, 7.5), np.full(2, x.sum())),
    lambda x, n: np.full((n, 5), x[0]),
    lambda x, n: (np.arange(n), np.arange(n, -9, -2), np.arange(1, n, dtype=np.float32)),
    lambda x, n: np.arange(-5, 9, n),
    lambda x, n: (np.arange(0.1, n, 0.3), np.arange(n, 0, -0.25, dtype=np.float32)),
    lambda x, n: (np.linspace(0, 1, n), np.linspace(-3, 9, n, endpoint=False, dtype=int)),
    lambda x, n: (np.eye(n), np.eye(3, n, k=n - 2, dtype=bool)),
    lambda x, n: (np.concatenate([x, x[:n], x > 0]), np.concatenate([x, x * 0.5], axis=-1)),
    lambda x, n: np.concatenate([x, x[0]], axis=None),
    lambda x, n: np.concatenate([x, x[:n]], axis=1),
    lambda x, n: (np.stack([x, -x], axis=-1), np.array([x[0, 0], x[1, 1]])),
    lambda x, n: np.stack([x, x[:n]]),
    lambda x, n: (np.hstack([x[0], n]), np.hstack([x, x]), np.vstack([x, x[0]])),
    lambda x, n: (np.repeat(x, n), x.repeat(n, axis=0)),
    lambda x, n: (np.tril(x, n), np.triu(x, -n), np.tril(x[0])),
    lambda x, n: (np.pad(x, n), np.pad(x, ((0, n), (2, 1)), constant_values=9)),
    lambda x, n: [np.pad(x, (n, 9), mode=mode) for mode in ("edge", "reflect", "wrap")],
    lambda x, n: (np.float32(n), np.uint8(n), np.int64(x[0, 0]), np.bool(n)),
]


@pytest.mark.parametrize("case", CREATION, ids=source_of)
@pytest.mark.parametrize("n", [-1, 0, 1, 4])
def test_creation(case, n):
    agree(case, sample(4, 5, dtype=np.int16), n, ulps=2)


@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.float64, np.float32, np.int8])
def test_a_constant_vector_whose_upper_lanes_are_zero_is_no_broadcast(dtype):
    def steps():
        return [(np.arange(n) < n // part).astype(dtype) for n in (4, 8, 16, 64) for part in (2, 4)]

    np.testing.assert_equal(ts.jit(steps)(), steps())


def test_compiled_creation():
    agree_compiled(CREATION, sample(4, 5), 3, ulps=2)


REDUCTIONS = [np.sum, np.prod, np.mean, np.var, np.std, np.max, np.min, np.any, np.all]
REDUCTIONS += [np.argmax, np.argmin]


@examples
@given(
    st.sampled_from(REDUCTIONS),
    array_shapes(min_side=0, max_side=4),
    st.none() | st.integers(-3, 2) | st.sampled_from([(), (0, -1), (1, 0)]),
    st.booleans(),
)
def test_reduction_axes(reduction, shape, axis, keepdims):
    agree(lambda x: reduction(x, axis=axis, keepdims=keepdims), sample(*shape), ulps=8)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_reduction_dtypes(dtype):
    agree(
        lambda x: [f(x, axis=1) for f in (*REDUCTIONS, np.cumsum)],
        sample(3, 4, dtype=dtype),
        ulps=4,
    )

    def order_statistics(x):
        return x.max(), x.argmin(), x.argmax(), x[:-1].min(), x[:-1].argmax(), x.any(), x.all()

    agree(order_statistics, extremes(dtype))


ALONG_AXES = [
    lambda x: (x.sum(dtype=np.int8), x.sum(0, bool), x.mean(1, np.float64), x.prod(1, np.uint8)),
    lambda x: (x.var(ddof=1), x.std(0, ddof=2), x.var(1, ddof=99)),
    lambda x: (x.argmax(0), x.argmin(1), x.argmax(), x.T.argmin()),
    lambda x: (x.max(0), x.min(1, keepdims=True), (x > 3).any(0), x.all(1)),
    lambda x: (x.cumsum(), x.T.cumsum(), x.cumsum(0, np.int16), np.cumprod(x[:, :5], -1)),
    lambda x: (np.sort(x), np.sort(x, 0), np.sort(x, None), np.sort(x > 0)),
    lambda x: (np.argsort(x, kind="stable"), x.argsort(0, kind="stable")),
    lambda x: [np.searchsorted(np.sort(x, None), x, side) for side in ("left", "right")],
    lambda x: (np.searchsorted(np.arange(len(x)), 2.5), np.searchsorted(x[:0, 0], x)),
    lambda x: (np.bincount(x.ravel() + 4), np.bincount(np.arange(3), np.ones(3) * len(x), 5)),
    lambda x: np.bincount(x.ravel()),
    lambda x: (np.histogram(x), np.histogram(x, 4, (-2, 2)), np.histogram(x, 3, weights=x)),
    lambda x: np.histogram(x, np.array([-3, 0, 0.5, 4])),
]


@pytest.mark.parametrize("case", ALONG_AXES, ids=source_of)
@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (5, 17)])
def test_along_axes(case, shape):
    agree(case, sample(*shape, dtype=np.int32), ulps=16)


def test_compiled_along_axes():
    agree_compiled(ALONG_AXES, sample(19, 37, dtype=np.int32), ulps=64)


def test_nan_sorts_last():
    x = extremes(np.dtype(np.float32))[::-1]
    agree(lambda x: (np.argsort(x, kind="stable"), np.searchsorted(np.sort(x), x, "right")), x)
    assert np.isnan(interpreted(lambda x: np.sort(x), x.astype(BF16))[-1])


def test_covariance():
    x = np.random.default_rng(0).uniform(size=(3, 9)) + np.arange(9)
    agree(lambda x: (np.cov(x), np.cov(x[0]), np.cov(x.T, rowvar=False, ddof=0)), x, ulps=16)


@examples
@given(
    mutually_broadcastable_shapes(signature=np.matmul.signature, min_side=0, max_side=7, max_dims=2)
)
def test_matmul_shapes(shapes):
    agree(lambda a, b: a @ b, *(sample(*shape) for shape in shapes.input_shapes))


@pytest.mark.parametrize("first", DTYPES, ids=str)
def test_product_dtypes(first):
    def products(a, b):
        return a @ b, a[0] @ b[:, 0], np.dot(a, b), np.outer(a, b[0]), np.matmul(a, b, dtype=float)

    for second in (first, np.uint8, np.float32):
        agree(products, sample(6, 7, dtype=first), sample(7, 5, dtype=second), dynamic=[False])


PRODUCTS = [
    lambda a, b: (a @ b, a[0, 0] @ b, a @ b[0, :, 0], a[0] @ b),
    lambda a, b: (np.dot(a, b), np.dot(a[0, 0], b), np.dot(a, 2)),
    lambda a, b: np.matmul(a, b, out=np.empty((3, 4, 6))),
    lambda a, b: b @ a,
    lambda a, b: a @ a[0, 0, 0],
    lambda a, b: np.einsum("bij,bjk->bik", a, b),
    lambda a, b: np.einsum("bij,bjk", a, b),
    lambda a, b: np.einsum("bij,cjk->kcib", a, b),
    lambda a, b: np.einsum("...j,...jk->...k", a[:, 0], b),
    lambda a, b: np.einsum("bij,bjk->", a, b),
    lambda a, b: np.einsum("bij,bij->b", a, a[:, :1]),
    lambda a, b: np.einsum("bij, bjk, bik -> j", a, b, a @ b),
    lambda a, b: np.einsum("i,j->ji", a[0, 0], b[0, 0]),
    lambda a, b: (np.einsum("iji", a[..., :3]), np.einsum("ii", a[0, :, :4])),
    lambda a, b: np.einsum("bij,bjk->bz", a, b),
    lambda a, b: np.einsum("bij,bik->b", a, b),
    lambda a, b: np.einsum("ij,jk", a, b),
    lambda a, b: np.einsum("ijk", a, b),
]


@pytest.mark.parametrize("case", PRODUCTS, ids=source_of)
@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_products(case, dtype):
    agree(case, sample(3, 4, 5, dtype=dtype), sample(3, 5, 6, dtype=dtype))


def test_compiled_products():
    agree_compiled(PRODUCTS, sample(3, 4, 5), sample(3, 5, 6))


EXTRAS = [
    lambda x, w: (ts.erf(x), ts.sigmoid(x), ts.silu(x)),
    lambda x, w: (ts.gelu(x + 4), ts.gelu(x + 4, approximate="tanh")),
    lambda x, w: (ts.softmax(x), ts.softmax(x * 1000, axis=0)),
    lambda x, w: (ts.rms_norm(x, eps=1e-5), ts.rms_norm(x, w, eps=0.5)),
    lambda x, w: (ts.layer_norm(x, eps=1e-5), ts.layer_norm(x, w, w * 8, eps=0.5)),
    lambda x, w: (ts.topk(x, 3), ts.topk(x, len(x), axis=0), ts.topk(x, 0)),
    lambda x, w: ts.topk(x, 99),
]


@pytest.mark.parametrize("case", EXTRAS, ids=source_of)
@pytest.mark.parametrize("dtype", [BF16, np.float32, np.float64], ids=str)
def test_extras_match_their_plain_forms(case, dtype):
    agree(case, sample(3, 21, dtype=dtype), sample(21, dtype=dtype), ulps=2 if dtype is BF16 else 8)
