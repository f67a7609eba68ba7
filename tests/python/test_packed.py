"""`ts.pack`, and the packed forms that products keep of a `ts.constant`."""

import gc
import pickle
import threading
import weakref

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tilestitch as ts

F32 = np.float32
FORMS = [(F32, None), (bfloat16, None), (np.float16, None), (F32, 8), (np.float64, 4)]
KERNEL = "product on packed weights"
every_form = pytest.mark.parametrize(("dtype", "bits"), FORMS)


def normal(*shape, dtype=F32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def assert_close(got, want):
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    assert got.flags.c_contiguous
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)


@every_form
def test_it_gives_the_array_that_it_stands_for(dtype, bits):
    source = normal(2, 37, 70, dtype=dtype)
    for axis in (-1, 1):
        w = ts.pack(source, bits=bits, axis=axis)
        got = np.asarray(w)
        assert (w.shape, w.ndim, len(w), w.bits) == (source.shape, 3, 2, bits)
        assert got.dtype == w.dtype == (F32 if bits else dtype)
        error = np.linalg.norm(got.astype(float) - source) / np.linalg.norm(source.astype(float))
        assert error <= {None: 0, 8: 0.006, 4: 0.1}[bits]
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(w)).mT.unpack(), got.mT)


def test_it_holds_only_the_packed_form():
    sizes = [ts.pack(normal(64, 256), bits=bits).nbytes * 8 / (64 * 256) for bits in (None, 8, 4)]
    assert sizes == [32, 8.5, 4.5]


@every_form
def test_products_use_the_kernels_at_every_size(dtype, bits):
    w = ts.pack(normal(3, 150, 70, dtype=dtype), bits=bits)
    f = ts.jit(lambda x, w, layer: x @ w[layer].T, dynamic=True)
    for rows in (1, 0, 2, 7, 37, 130):
        x = normal(rows, 70)
        assert_close(f(x, w, rows % 3), x @ w.unpack()[rows % 3].T.astype(F32))
    assert f.stats.compilations == 1
    assert KERNEL in f.compile(x, w, 0).explain()
    with pytest.raises(IndexError, match=r"test_packed\.py:\d+: .*3"):
        f(x, w, 3)
    with pytest.raises(ValueError, match="inner sizes must match"):
        f(normal(2, 64), w, 0)


def spellings(x, w, across, i, rows):
    return (
        x @ w[1].T,
        x[0] @ w[-1].mT,
        x @ w.mT,
        x[:, None] @ w[i].T,
        np.matmul(x, across),
        w[i] @ x.T,
        w[i] @ x[0],
        w @ x.T,
        x[:, ::-1] @ w[0][5:40].T,
        x @ w[1:][::-1].mT,
        x @ w[rows % 3].mT,
        x @ w[0, i : i + 9].T,
        np.tanh(x) @ w[i].T + 1,
        x.astype(np.float64) @ w[0].T,
        x[:, :50] @ w[0],
        across @ x.T[:50],
        w[0] @ w[1].T,
    )


def lookups(x, w, across, i, rows):
    return (
        w[0][rows],
        w[i, rows[:, None]],
        w[2][-1],
        w[0][10:][[0, -1]],
        w[1][::-3],
        w[..., 3],
        w[0][rows, rows],
        w[0][x[0, :50] > 0],
        across[i],
        np.abs(w[i]) + w[0],
        np.asarray(w[0][7:3]),
        np.asarray(w[i]) * len(w) * w.shape[1],
    )


@pytest.mark.parametrize("grain", [40, None])
@pytest.mark.parametrize("bits", [None, 4])
def test_every_spelling_of_a_product(bits, grain):
    w, across = ts.pack(normal(3, 50, 96), bits=bits), ts.pack(normal(96, 50), bits=bits, axis=0)
    x, rest = normal(9, 96), (2, np.array([4, -1, 30]))
    with ts.options(**({"grain": grain} if grain else {})):
        results = ts.jit(spellings)(x, w, across, *rest)
    for got, want in zip(results, spellings(x, w.unpack(), across.unpack(), *rest), strict=True):
        assert_close(got, want)


def test_products_outside_jit():
    w, x = ts.pack(normal(3, 50, 96), bits=8), normal(9, 96)
    dense = w.unpack()
    assert_close(x @ w[1].T, x @ dense[1].T)
    assert_close(w[::2] @ x[0], dense[::2] @ x[0])
    assert_close(x.tolist() @ w[0][3:].T, x.tolist() @ dense[0][3:].T)


@pytest.mark.parametrize("bits", [None, 8, 4])
def test_lookups_inside_and_outside_jit(bits):
    w, across = ts.pack(normal(3, 50, 70), bits=bits), ts.pack(normal(96, 50), bits=bits, axis=0)
    x, rest = normal(9, 96), (2, np.array([4, -1, 30]))
    want = lookups(x, w.unpack(), across.unpack(), *rest)
    for f in (lookups, ts.jit(lookups)):
        for got, expected in zip(f(x, w, across, *rest), want, strict=True):
            np.testing.assert_array_equal(got, expected, strict=True)
        with pytest.raises(IndexError, match="50"):
            f(x, w, across, 0, np.array([1, 2, 50]))


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("terms", [32, 70, 2112])
def test_integer_rows_with_a_scale_for_each_group_are_read_as_they_are(bits, terms):
    def f(values, scales, w):
        return (values * scales).reshape(len(values), -1)[:, :terms] @ w.T

    w, groups = ts.pack(normal(150, terms) / 50, bits=bits), -(-terms // 32)
    jitted = ts.jit(f, dynamic={"values": 0, "scales": 0})
    for rows in (1, 5, 80):
        values = np.random.default_rng(0).integers(-128, 128, (rows, groups, 32), np.int8)
        scales = normal(rows, groups, 1) / 100
        assert_close(jitted(values, scales, w), f(values, scales, w.unpack()))


def test_a_branch_may_choose_the_weights():
    def f(x, a, b, count):
        for i in range(count):
            x = x @ (a if i % 2 else b).T / 8
        return x

    a, b, x = ts.pack(normal(64, 64), bits=8), ts.pack(-normal(64, 64), bits=8), normal(3, 64)
    assert_close(ts.jit(f)(x, a, b, 3), f(x, a.unpack(), b.unpack(), 3))


@every_form
@pytest.mark.parametrize("rows", [1, 50])
def test_infinities_nan_and_subnormals(dtype, bits, rows):
    w = ts.pack(normal(40, 64, dtype=dtype) / 64, bits=bits)
    for value in (np.inf, np.nan, 1e-41, 3e38):
        x = np.zeros((rows, 64), F32)
        x[0, 3] = value
        with np.errstate(all="ignore"):
            want = x @ w.unpack().astype(F32).T
        np.testing.assert_allclose(x @ w.T, want, rtol=1e-6, atol=3e-45)


@pytest.mark.parametrize("bits", [8, 4])
def test_groups_of_any_magnitude_are_rounded_alike(bits):
    sizes = np.array([0, 2.0**-120, 1, 2.0**120], F32)[:, None]
    got = ts.pack(normal(32) * sizes, bits=bits).unpack()
    np.testing.assert_allclose(got, got[2] * sizes, rtol=1e-1 if bits == 8 else 0)


@pytest.mark.parametrize("shape", [(0, 40), (40, 0), (0, 3, 3), (1, 1)])
def test_empty_and_tiny_weights(shape):
    w, x = ts.pack(normal(*shape), bits=8), normal(5, shape[-1])
    assert_close(x @ w.mT, x @ w.unpack().mT)


def test_bad_arguments():
    for error, message, array, options in [
        (ValueError, "a matrix", normal(4), {}),
        (TypeError, "not float64", normal(4, 4, dtype=float), {}),
        (TypeError, "not int8", np.ones((4, 4), np.int8), {"bits": 8}),
        (ValueError, "bits must be", normal(4, 4), {"bits": 2}),
        (ValueError, "last two", normal(2, 4, 4), {"axis": 0}),
        (ValueError, "finite", np.full((4, 4), np.inf), {"bits": 4}),
    ]:
        with pytest.raises(error, match=message):
            ts.pack(array, **options)
    w = ts.pack(normal(2, 4, 4))
    with pytest.raises(ValueError, match=r"use \.mT"):
        _ = w.T
    with pytest.raises(TypeError, match="item assignment"):
        w[0] = 1
    with pytest.raises(TypeError, match="cannot be changed"):
        np.negative(w, out=w)
    with pytest.raises(ValueError, match=r"^matmul: .* have 4 .* has 5"):
        normal(5) @ w[0].T

    def change(w):
        w[0] = 1

    with pytest.raises((TypeError, ts.CompileError), match=r"test_packed\.py:\d+: "):
        ts.jit(change)(w)


def keeper_of(constant):
    return constant.base.base.obj.keeper


@pytest.mark.parametrize("dtype", [F32, np.float64, bfloat16, np.float16])
def test_a_constant_is_packed_once_and_gives_the_same_bits(dtype):
    plain = normal(2, 200, 600, dtype=dtype)
    w, x = ts.constant(plain), normal(300, 600, dtype=np.result_type(dtype, F32))
    f = ts.jit(lambda x, w: (x @ w[1].T, x[:, :200] @ w[0]), dynamic={"x": 0})
    np.testing.assert_equal(f(x, w), f(x, plain))
    kept = keeper_of(w).kept_bytes
    assert w.nbytes <= kept < 1.4 * w.nbytes
    np.testing.assert_equal(f(x[:70], w), f(x[:70], plain))
    assert keeper_of(w).kept_bytes == kept


def test_what_is_kept_is_bounded_and_goes_with_the_constant():
    plain, x = normal(256, 512), normal(60, 512)
    w, f = ts.constant(plain), ts.jit(lambda x, w, first: x[:, first:] @ w[:, first:].T)
    threads = [threading.Thread(target=f, args=(x, w, 0)) for _ in range(4)]
    for thread in threads:
        thread.start()
    for first in range(20):
        np.testing.assert_array_equal(f(x, w, first), f(x, plain, first))
    for thread in threads:
        thread.join()
    assert keeper_of(w).kept_bytes < 3 * w.nbytes
    memory = weakref.ref(w.base.base.obj)
    del w
    gc.collect()
    assert memory() is None
    # The next may well lie at the same address.
    np.testing.assert_array_equal(f(x, ts.constant(-plain), 0), f(x, -plain, 0))
