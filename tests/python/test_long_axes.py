"""Reductions, products, scans and sorts along a long axis: how they are cut and fused."""

import numpy as np
import pytest
from oracle import check

import tilestitch as ts

F32 = np.float32
SHARED = "several operations read each part"
SMALL_GRAINS = [{}, {"grain": 64}]


def noise(*shape, dtype=np.float64):
    return np.random.default_rng(0).integers(-4, 5, shape).astype(dtype)


def explain(f, *args):
    return f.compile(*args).explain()


def tasks_of(f, *args):
    with ts.options(verify=True):
        f(*args)
    return f.stats.tasks


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("axis", "shape"), [(1, (3, 70_001)), (0, (701, 301)), (None, (5, 40_001))]
)
def test_statistics_of_one_array_share_a_kernel_and_its_loops(axis, shape, dynamic):
    f = ts.jit(lambda x: (x.mean(axis), x.std(axis), x.max(axis)), dynamic=dynamic)
    x = noise(*shape)
    check(f, (x,), 1e-12, grains=[{}])
    text = explain(f, x)
    assert text.count(SHARED) == 1
    assert "2 reductions over" in text


def test_a_variance_in_parts_is_as_accurate_as_two_passes():
    x = (1e4 + np.linspace(0, 1, 1_000_000)).astype(F32)
    f = ts.jit(lambda x: x.var())
    assert SHARED in explain(f, x)
    assert abs(f(x) / x.var(dtype=np.float64) - 1) < 2e-5
    x[5] = np.inf
    assert np.isnan(f(x))
    x[:] = 3e38
    assert f(x) == np.inf


def test_distances_from_anything_but_the_mean_take_a_second_pass():
    f = ts.jit(lambda x: ((x - x.min()) ** 2).sum())
    x = noise(300_000)
    assert SHARED not in explain(f, x)
    x[7] = np.inf
    assert f(x) == np.inf


def test_reductions_do_not_pass_a_write_that_moves_elements():
    @ts.jit
    def f(x, y):
        low = x.min()
        x[:] = y[::-1]
        first = (x * y).sum()
        y[:] = x - low
        return first, x[::-1] @ y, x.max()

    check(f, (noise(200_001), noise(200_001) + 9), grains=SMALL_GRAINS)


def test_a_difference_that_only_reductions_read_is_never_whole():
    @ts.jit
    def f(x, y):
        d = x - y
        return (d * d).sum(), np.abs(d).max()

    args = noise(1_000_000), noise(1_000_000)[::-1].copy()
    check(f, args, grains=[{}])
    assert f.stats.peak_bytes < 1_000_000


@pytest.mark.parametrize("dynamic", [False, True])
def test_products_with_one_matrix_and_its_transpose_read_it_once(dynamic):
    f = ts.jit(lambda a, x: np.maximum(a @ x, 0) @ a, dynamic=dynamic)
    assert SHARED in explain(f, noise(403, 1001), noise(1001))
    for shape in [(403, 1001), (3, 100_003), (1, 1), (0, 4)] if dynamic else [(403, 1001)]:
        check(f, (noise(*shape), noise(shape[1])), grains=[{}])


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("axis", [None, 0])
def test_a_total_over_normalised_rows_needs_no_whole_temporary(axis, dynamic):
    @ts.jit(dynamic=dynamic)
    def f(x):
        e = np.exp(x - x.max(axis=1, keepdims=True))
        p = e / e.sum(axis=1, keepdims=True)
        return (p * p).sum(axis), p.max(axis)

    x = noise(2003, 301)
    check(f, (x,), 1e-12, grains=[{}])
    assert f.stats.peak_bytes < x.nbytes
    for shape in [(3, 100_003), (70_001, 3), (1, 1)] if dynamic else []:
        check(f, (noise(*shape),), 1e-11, grains=[{}])


def test_a_product_that_needs_all_of_another_waits_for_it():
    f = ts.jit(lambda a, x: a @ (x @ a))
    args = noise(500, 500), noise(500)
    check(f, args, grains=[{}])
    assert SHARED not in explain(f, *args)


@pytest.mark.parametrize(
    "program",
    [lambda x: x.sum(axis=1), lambda x: x @ x.T, lambda x: np.sort(x), lambda x: x.cumsum(axis=1)],
    ids=["sum", "product", "sort", "scan"],
)
def test_sizes_decide_at_run_time_whether_rows_are_cut(program):
    constant, dynamic = ts.jit(program), ts.jit(program, dynamic=True)
    for x in noise(2, 400_000), noise(300, 1000):
        assert tasks_of(dynamic, x) == tasks_of(constant, x)
        np.testing.assert_array_equal(dynamic(x), program(x))
    assert tasks_of(dynamic, noise(2, 400_000)) > 8
    assert dynamic.stats.compilations == 1


@pytest.mark.parametrize("dtype", [np.float64, F32, np.int8, np.uint64])
def test_a_long_sort_is_merged_from_runs_and_stays_stable(dtype):
    f = ts.jit(lambda x: (np.sort(x), np.argsort(-x)), dynamic=True)
    rng = np.random.default_rng(0)
    close = 1 + rng.integers(0, 900, 300_000) * 2.0**-52
    for x in (
        rng.uniform(0, 100, 70_001),
        noise(50_000) + 4,
        np.r_[close, 0, 99],
        np.arange(4e4) % 99,
    ):
        x = x.astype(dtype)
        if x.dtype.kind == "f":
            x[::777], x[1::555] = np.nan, -0.0
        keys, order = f(x)
        assert keys.tobytes() == np.sort(x, kind="stable").tobytes()
        np.testing.assert_array_equal(order, np.argsort(-x, kind="stable"))
        assert f.stats.tasks >= 16


def test_sorts_and_scans_are_cut_along_any_axis():
    f = ts.jit(lambda x: (np.sort(x, 0), np.argsort(x, 0, kind="stable"), np.exp(x).cumsum(0)))
    x = noise(1001, 3)
    check(f, (x,), 1e-12, grains=[{"grain": 64}])
    with ts.options(grain=64, stop_after="release-buffers"):
        np.testing.assert_array_equal(f(x)[1], np.argsort(x, 0, kind="stable"))


@pytest.mark.parametrize("dtype", [np.float64, F32])
def test_a_running_sum_in_parts_is_accurate_and_never_falls(dtype):
    rng = np.random.default_rng(0)
    x = (rng.random(1_000_003) * (rng.random(1_000_003) < 0.5)).astype(dtype)
    f = ts.jit(lambda x: np.cumsum(x))
    steps = np.diff(f(x))
    assert f.stats.tasks > 8
    assert "scan over" in explain(f, x)
    assert (steps >= 0).all()
    assert (steps[x[1:] == 0] == 0).all()
    np.testing.assert_allclose(f(x), np.cumsum(x, dtype=np.longdouble), 20 * np.finfo(dtype).eps)


def test_a_running_product_of_floats_keeps_its_order():
    x = np.r_[0, np.full(300_000, 1e200)]
    f = ts.jit(lambda x: np.cumprod(x))
    assert not f(x).any()
    assert f.stats.tasks == 1


@pytest.mark.parametrize("columns", [3, 33, 100, 128])
def test_a_product_with_its_own_transpose_has_the_bits_of_one_with_a_copy(columns):
    f = ts.jit(lambda x, y: x.T @ y, dynamic=True)
    x = np.random.default_rng(0).random((9001, columns))
    np.testing.assert_array_equal(f(x, x), f(x, x.copy()))
    np.testing.assert_allclose(f(x, x), x.T @ x, 1e-12)


def test_totals_of_columns_stay_in_registers_for_a_band_of_rows():
    f = ts.jit(lambda x: (x.sum(0), x.max(0, initial=0), x.cumsum(0)), dynamic=True)
    assert "in bands" in explain(f, noise(2, 2))
    for shape in (0, 5), (5, 0), (1, 1), (65, 3), (9, 101), (17, 32):
        check(f, (noise(*shape),), grains=[{}])
