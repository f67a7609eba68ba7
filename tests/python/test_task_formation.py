"""Programs are cut into the tasks that the architecture page describes, and stay right."""

import numpy as np
import pytest
from oracle import check

import tilestitch as ts

F32 = np.float32


def noise(*shape, dtype=F32):
    return np.random.default_rng(0).integers(-4, 5, shape).astype(dtype)


def stats_of(f, *args, **options):
    with ts.options(verify=True, **options):
        f(*args)
    return f.stats


def test_a_softmax_is_one_kernel_with_no_temporary():
    @ts.jit
    def f(x):
        e = np.exp(x - x.max(axis=1, keepdims=True))
        return e / e.sum(axis=1, keepdims=True)

    x = noise(512, 512)
    stats = stats_of(f, x)
    assert stats.tasks > 4
    assert stats.critical_path == 1
    assert stats.peak_bytes <= x.nbytes


def test_a_product_of_few_rows_splits_by_columns_and_keeps_its_epilogue():
    f = ts.jit(lambda x, w, bias: np.maximum(x @ w.T + bias, 0))
    args = noise(2, 512), noise(2000, 512), noise(2000)
    check(f, args, grains=[{}])
    stats = stats_of(f, *args)
    assert stats.tasks > 8
    assert stats.critical_path == 1


def test_scaled_weights_are_never_materialised():
    f = ts.jit(lambda x, w, scale: x @ (w.astype(F32) * scale[:, None]).T)
    args = noise(3, 512), noise(1000, 512, dtype=np.int8), noise(1000)
    check(f, args, grains=[{}])
    assert stats_of(f, *args).peak_bytes < 100_000


def test_a_scalar_recurrence_is_one_task():
    @ts.jit
    def f(x):
        total = 0.0
        for i in range(len(x)):
            total = total * 0.5 + x[i]
        return total

    x = noise(100_000, dtype=np.float64)
    check(f, (x,), 1e-12, grains=[{}])
    assert stats_of(f, x).tasks <= 3


def test_one_compilation_chunks_short_rows_and_splits_long_ones():
    @ts.jit(dynamic=True)
    def f(x):
        for i in range(len(x)):
            x[i] = x[i] * 2 + i

    assert stats_of(f, noise(10_000, 8)).tasks < 20
    assert stats_of(f, noise(2, 1_000_000)).tasks > 20
    for shape in [(10_000, 8), (2, 1_000_000), (0, 5)]:
        check(f, (noise(*shape),), grains=[{}])
    assert f.stats.compilations == 1


def test_ragged_segments_share_a_task_unless_they_are_long():
    @ts.jit(dynamic=True)
    def f(x, starts):
        for s in range(len(starts) - 1):
            x[starts[s] : starts[s + 1]] += s

    starts = np.cumsum([0, *[3] * 500, 2_000_000, 0, *[5] * 500])
    check(f, (noise(starts[-1]), starts), grains=[{}])
    stats = stats_of(f, noise(starts[-1]), starts)
    assert 10 < stats.tasks < 100
    assert stats.critical_path == 1


@pytest.mark.parametrize("axis", [None, 0])
def test_a_reduction_with_few_results_is_cut_along_its_axis(axis):
    f = ts.jit(lambda x: x.sum(axis=axis))
    x = noise(100_003, 9)
    check(f, (x,), grains=[{}])
    assert stats_of(f, x).tasks > 8


def test_a_product_with_a_long_inner_axis_is_cut_along_it():
    f = ts.jit(lambda x: x.T @ x)
    x = noise(50_001, 12)
    check(f, (x,), grains=[{}])
    assert stats_of(f, x).tasks > 8


@pytest.mark.parametrize("steps", [0, 1, 50])
def test_a_carried_argument_is_returned_itself_only_if_the_loop_is_empty(steps):
    @ts.jit
    def f(h, steps):
        for _ in range(steps):
            h = h[::-1] + 1
        return h

    h = noise(20)
    check(f, (h, steps))
    assert np.shares_memory(f(h, steps), h) == (steps == 0)
    assert f.stats.tasks <= 2


@pytest.mark.parametrize("n", [0, 1, 15, 16, 17, 64])
def test_full_tiles_and_tails_agree(n):
    @ts.jit(dynamic={"x": 0})
    def f(x, w):
        best = np.zeros(len(w), F32)
        for i in range(0, len(x), 16):
            best = np.maximum(best, (w @ x[i : i + 16].T).sum(axis=1))
        return best

    check(f, (noise(n, 24), noise(5, 24)), grains=[{}])


def solve_panel(a, k):
    k %= 1000  # From a negative one, the panel could overlap the block.
    d, panel = a[k : k + 96, k : k + 96], a[k + 96 : k + 224, k : k + 96]
    for j in range(len(d)):
        panel[:, j] = (panel[:, j] - panel[:, :j] @ d[j, :j]) / d[j, j]


@pytest.mark.parametrize("rows", [96, 97, 127, 128, 129, 200, 300])
def test_independent_rows_of_a_sequential_loop_are_cut_into_bands(rows):
    f = ts.jit(solve_panel, dynamic=True)
    a = noise(rows, 256, dtype=np.float64) / 100 + np.eye(rows, 256)
    check(f, (a, 0), 1e-12, grains=[{}, {"grain": 256}])
    stats = stats_of(f, a, 0)
    assert stats.critical_path == 1
    assert stats.tasks >= (rows > 200) * 4


def test_rows_that_need_each_other_stay_together():
    @ts.jit
    def f(a):
        for j in range(1, 128):
            a[:, j] += a[::-1, :j] @ a[0, :j] / 1e4

    a = noise(128, 128, dtype=np.float64)
    check(f, (a,), 1e-12, grains=[{}])
    assert "cut into bands" not in f.compile(a).explain()


def factorise_block(stack, which, k):
    d = stack[which, k : k + 64, k : k + 64]
    for j in range(len(d)):
        d[j:, j] -= d[j:, :j] @ d[j, :j]
        d[j:, j] /= np.sqrt(d[j, j])


@pytest.mark.parametrize(
    ("shape", "k"), [((128, 128), 0), ((100, 128), 64), ((70, 70), 70), ((80, 90), 30)]
)
def test_a_block_that_a_loop_revisits_is_staged(shape, k, tmp_path):
    stack = noise(2, *shape, dtype=np.float64) / 100 + np.eye(*shape)
    f = ts.jit(lambda stack, k: factorise_block(stack, 1, abs(k) % 1000), dynamic=True)
    check(f, (stack, k), 1e-12, grains=[{}])
    with ts.options(dump_dir=tmp_path):
        f.compile(stack, k)
    [listing] = tmp_path.glob("*/*stage-blocks.ir")
    assert "allocate stack" in listing.read_text()


def test_a_scatter_is_cut_where_its_points_cannot_collide():
    @ts.jit
    def store(cache, pages, offsets, new):
        cache[pages, :, :, offsets] = new

    index = np.random.default_rng(0).integers(0, 4, (2, 300))
    args = noise(4, 8, 64, 32), *index, noise(300, 8, 64)
    check(store, args)
    stats = stats_of(store, *args)
    assert stats.tasks >= 8
    assert stats.critical_path <= 2


def test_barriers_put_the_kernels_in_a_row():
    f = ts.jit(lambda x, y: (x + 1, y[::-1] * 2))
    x, y = noise(9000, 1000), noise(300_000)
    for barriers in (False, True) * 3:
        assert stats_of(f, x, y, barriers=barriers).critical_path == 1 + barriers
