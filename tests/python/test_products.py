"""Products and sorts that the tile library takes over, at shapes that reach each of its paths."""

import ml_dtypes
import numpy as np
import pytest
from oracle import check

import tilestitch as ts

F32 = np.float32
rng = np.random.default_rng(0)


def integers(*shape, dtype=F32):
    """Small, so that their products are exact in any order."""
    return rng.integers(-4, 5, shape).astype(dtype)


def test_int8_products_accumulate_in_int32():
    def products(a, b):
        return np.matmul(a, b, dtype=np.int32), b.T.astype(np.int32) @ a.T.astype(np.int32)

    compiled = ts.jit(products, dynamic=True)
    for m, n, k in [(0, 3, 5), (1, 70, 33), (7, 5, 0), (130, 125, 2100)]:
        a, b = (rng.integers(-128, 128, shape, np.int8) for shape in [(m, k), (k, n)])
        for got, want in zip(compiled(a, b), products(a, b), strict=True):
            np.testing.assert_array_equal(got, want, strict=True)


def test_bfloat16_products_read_both_operands_as_they_are():
    def products(x, w, wide):
        half = ml_dtypes.bfloat16
        return x @ w.T, x @ w.T.copy(), wide.astype(half) @ w.T, x[:, 1:-1] @ w.T[1:-1], w @ x[0]

    compiled = ts.jit(products, dynamic=True)
    for m, n, k in [(1, 70, 33), (7, 5, 2), (16, 40, 96), (130, 125, 1100)]:
        x, w = (integers(rows, k, dtype=ml_dtypes.bfloat16) for rows in (m, n))
        arguments = x, w, integers(m, k) * F32(1.001)
        for got, want in zip(compiled(*arguments), products(*arguments), strict=True):
            np.testing.assert_array_equal(got, want, strict=True)


def test_bfloat16_products_keep_subnormal_terms():
    x, w = (np.full((20, 64), v, ml_dtypes.bfloat16) for v in (2.0**-130, 2.0**100))
    assert (ts.jit(lambda x, w: x @ w.T)(x, w) == 2.0**-24).all()


def test_a_product_spelled_by_broadcasting():
    def spelled(x, w):
        return (x[:, :, None] * w).sum(axis=1), (w.T[:, None] * x).sum(axis=-1)

    check(ts.jit(spelled), (integers(37, 50), integers(50, 21)))


@pytest.mark.parametrize("dtype", [F32, np.float16, ml_dtypes.bfloat16, np.int8])
def test_streamed_constants_of_every_weight_type(dtype):
    def layer(x, w, bias):
        return np.maximum(x @ w.T.astype(F32) + bias, 0)

    compiled = ts.jit(layer, dynamic={"x": 0})
    w, bias = ts.constant(integers(150, 200, dtype=dtype), stream=True), integers(150)
    for rows in (0, 1, 5, 16, 41, 400):
        x = integers(rows, 200)
        np.testing.assert_array_equal(compiled(x, w, bias), layer(x, w, bias), strict=True)
    assert compiled.stats.compilations == 1


def test_a_constant_is_an_immutable_copy():
    source = integers(3, 4)
    constant = ts.constant(source.T)
    np.testing.assert_array_equal(constant, source.T, strict=True)
    assert constant.flags.c_contiguous and not np.shares_memory(constant, source)
    with pytest.raises(ValueError, match="WRITEABLE"):
        constant.flags.writeable = True


def test_a_scaled_operand_is_never_held_whole():
    def gradient(x, error):
        return 0.5 * x.T @ error + (-x @ x[0]).sum()

    x, error = integers(4000, 1000), integers(4000)
    compiled = ts.jit(gradient)
    with ts.options(memory_limit=x.nbytes // 8):
        np.testing.assert_array_equal(compiled(x, error), gradient(x, error))


def test_sorts_of_which_only_an_end_is_read():
    def ends(x):
        least = np.argsort(x, axis=1, kind="stable")[:, :3] + 0
        greatest = np.argsort(-x, axis=1, kind="stable")[:, -5:] + 0
        both = np.argsort(2 * x, axis=1, kind="stable")
        return least, greatest, both[:, 0] + both[:, -1], *ts.topk(x, 7)

    x = rng.integers(0, 300, (6, 3000)).astype(F32)
    x[1, ::700] = np.nan
    x[2] = 1
    check(ts.jit(ends), (x,))
