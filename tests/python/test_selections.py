"""Array code that searches, selects and scatters takes its quick form only where that is right."""

import numpy as np
import pytest
from oracle import check

import tilestitch as ts

F32 = np.float32
SMALL_GRAIN = ({"grain": 16},)
DYNAMIC = pytest.mark.parametrize("dynamic", [False, True])


def noise(*shape, dtype=np.float64, seed=0):
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(dtype)


@pytest.fixture
def ir_of(tmp_path):
    """The IR of a function after a stage."""

    def dump(f, args, stage, dynamic=False):
        with ts.options(dump_dir=str(tmp_path), stop_after=stage):
            ts.jit(f, dynamic=dynamic).compile(*args)
        return max(tmp_path.glob("*/*.ir")).read_text()

    return dump


def stats_of(f, *args, **options):
    with ts.options(verify=True, **options):
        f(*args)
    return f.stats


def statistics(x, y):
    m = x > 0
    return (x[m] * y[m]).std(), x[x > 0].max(), len(y[m])


def guarded_mean(x, y):
    chosen = y[x > 2]
    return chosen.mean() if len(chosen) else 0.0


def updates(x, y):
    x[x > 0] += 1
    y[x < 0] = 2 * x[x < 0]


def ends(x, y):
    found = np.flatnonzero(x > 3)
    if found.size == 0:
        return -1, -1, 0.0
    return found[0], found[-1], y[x > 3][0]


@DYNAMIC
@pytest.mark.parametrize("shape", [(301,), (7, 43)])
@pytest.mark.parametrize("f", [statistics, guarded_mean, updates, ends])
def test_a_selection_that_needs_no_elements_is_masked(f, shape, dynamic, ir_of):
    args = noise(*shape), noise(*shape, seed=1)
    text = ir_of(f, args, "find-searches", dynamic)
    assert not any(word in text for word in ("compress", "scan", "scatter"))
    assert f is not ends or " add " not in text
    check(ts.jit(f, dynamic=dynamic), args, 1e-12, SMALL_GRAIN)


def source_changes(x, y):
    chosen = y[x > 0]
    y[:] = 7
    return chosen.sum()


def mask_changes(x, y):
    m = x > 0
    first = y[m]
    m[::2] = False
    return first.sum(), y[m].sum()


def mask_source_changes(x, y):
    first = y[x > 0]
    x -= 1
    return first, y[x > 0]


def stores_overlap(x, y):
    m = y[1:] > 0
    x[1:][m] = x[:-1][m]


def positions_change(x, y):
    at = np.flatnonzero(x[:-1] > 0)
    at[::2] += 1
    return y[at].sum(), at[0]


def positions_collide(x, y):
    np.add.at(y, np.flatnonzero(x > 0) // 2, 1)


def order_matters(x, y):
    chosen = y[x > 0]
    return chosen.argmax(), chosen[1], chosen[1:].sum(), np.count_nonzero(x) > 1


@pytest.mark.parametrize(
    "f",
    [
        source_changes,
        mask_changes,
        mask_source_changes,
        stores_overlap,
        positions_change,
        positions_collide,
        order_matters,
    ],
)
def test_a_selection_keeps_what_it_saw(f):
    check(ts.jit(f), (noise(301), noise(301, seed=1)), grains=SMALL_GRAIN)


def test_only_selected_elements_raise():
    f = ts.jit(lambda table, at: (table[at[at < 3]].sum(), at[at > 100].max()), dynamic=True)
    with pytest.raises(ValueError, match="zero-size"):
        f(np.ones(0), np.arange(3, 100))
    with pytest.raises(IndexError, match="index 2 is out"):
        f(np.ones(2), np.arange(200))
    with pytest.raises(IndexError, match="size 0"):
        ts.jit(lambda x: np.flatnonzero(x)[0])(np.zeros(100))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float16, F32, np.int64])
def test_compression_at_the_edges_of_vectors_and_parts(dtype):
    f = ts.jit(lambda x, m: (x[m], np.flatnonzero(m), x[::-1][m]), dynamic=True)
    for n in (0, 1, 63, 64, 65, 200, 1000):
        for density in (0, 0.03, 0.5, 1):
            m = np.random.default_rng(n).random(n) < density
            check(f, (noise(n, dtype=dtype), m), grains=({"grain": 100},))


@DYNAMIC
def test_a_long_selection_is_parallel_and_has_no_temporary(dynamic):
    f = ts.jit(lambda x: x[x > 0], dynamic=dynamic)
    x = noise(1000, 1000, dtype=F32)
    check(f, (x,), grains=[{}])
    stats = stats_of(f, x)
    assert stats.tasks > 8
    assert stats.critical_path <= 2
    assert stats.peak_bytes < x.nbytes * 0.6


def test_selections_of_rows_and_of_strided_arrays():
    def f(x):
        inner = x[1:, 1:]
        return x[x[:, 0] > 0].sum(axis=0), inner[inner > 0], x.T[x.T < 0].sum(), *np.where(x > 1)

    check(ts.jit(f, dynamic=True), (noise(30, 17),), grains=SMALL_GRAIN)


def test_searches_and_selections_in_a_kernel():
    @ts.jit(dynamic=True)
    def f(x):
        out = np.zeros((len(x), 3))
        for i in range(len(x)):
            row = x[i, i:]
            out[i, 0] = (row > 3).argmax() + (row > -4).argmin()
            out[i, 1] = (row == 4).any() + 2 * (row < 4).all()
            out[i, 2] = row[row > 0][::2].sum()
        return out

    x = noise(150, 150)
    check(f, (x,), grains=[{}])
    assert stats_of(f, x).tasks < 20


@DYNAMIC
def test_the_work_of_a_search_follows_the_distance_to_its_hit(dynamic):
    f = ts.jit(lambda x: ((x > 0).any(), (x > 0).argmax(), (x <= 0).all()), dynamic=dynamic)
    tasks = []
    for hit in (5, 1023, 1024, 20_000, None):
        x = np.zeros((500, 100))
        x.reshape(-1)[hit or x.size :: 7] = 1
        check(f, (x,), grains=({"grain": 256},))
        tasks.append(stats_of(f, x, grain=256).tasks)
    assert tasks[0] * 8 < tasks[-1]


@DYNAMIC
def test_the_position_of_an_extreme_is_sought_in_one_part(dynamic, ir_of):
    def f(x):
        return x.argmax(), x.argmin(), x.T.argmax(), x.argmax(axis=1)

    x = noise(40, 70)
    for nan in (False, True):
        x[30:32, 5] = np.nan if nan else 9
        check(ts.jit(f, dynamic=dynamic), (x,), grains=SMALL_GRAIN)
    assert "extremes" in ir_of(f, (noise(1000, 1000),), "split-searches", dynamic)


def accumulations(h, at, w):
    np.add.at(h[0], at, w)
    np.maximum.at(h[1, 2:], at, w)
    np.subtract.at(h[2:].T, at, 1)
    return np.bincount(at + 4), np.bincount(at + 4, w, 12)


@DYNAMIC
@pytest.mark.parametrize("dtype", [F32, np.int16])
def test_accumulating_scatters_have_private_copies(dtype, dynamic):
    args = noise(4, 9, dtype=dtype), noise(5000, dtype=np.int8), noise(5000, dtype=dtype, seed=1)
    f = ts.jit(accumulations, dynamic=dynamic)
    check(f, args, grains=({"grain": 256},))
    stats = stats_of(f, *args, grain=256)
    assert stats.critical_path * 4 < stats.tasks


def last_wins(h, at):
    h[at] = at


def narrowing_maximum(h, at):
    np.maximum.at(h, at, at * 100)


@pytest.mark.parametrize("f", [last_wins, narrowing_maximum])
def test_other_scatters_keep_their_order(f, ir_of):
    args = noise(9, dtype=np.int8), noise(100_000, dtype=np.int64)
    assert "launch" not in ir_of(f, args, "privatise-scatters")
    check(ts.jit(f), args, grains=[{}])


def test_a_large_target_is_not_copied(ir_of):
    args = np.zeros(50_000), noise(100_000, dtype=np.int64)
    assert "launch" not in ir_of(lambda h, at: np.add.at(h, at, 1), args, "privatise-scatters")


@pytest.mark.parametrize("dtype", [F32, np.float64, np.int32])
def test_histograms_count_as_numpy_does_beside_every_edge(dtype):
    def f(x, edges):
        return (
            np.histogram(x, 37, (0.1, 9.3))[0],
            np.histogram(x[np.abs(x) < 99], 23)[0],
            np.histogram(x, edges)[0],
        )

    edges = np.linspace(0.1, 9.3, 38)
    near = np.concatenate([edges, np.linspace(-3, 11, 24)]).astype(dtype)
    if dtype != np.int32:
        near = np.concatenate(
            [near, np.nextafter(near, 4), np.nextafter(near, 5), [np.nan, np.inf]]
        )
    for dynamic in (False, True):
        check(ts.jit(f, dynamic=dynamic), (near.astype(dtype), edges), grains=SMALL_GRAIN)


def test_a_histogram_has_no_large_temporary(ir_of):
    def f(x):
        return np.histogram(x, 50)

    x = noise(1000, 1000, dtype=F32)
    assert stats_of(ts.jit(f), x).peak_bytes < x.nbytes / 20
    assert "staged" in ir_of(f, (x,), "stage-scatters")


def either_side(a, b, flag):
    total = 0.0
    for k in range(len(flag)):
        side = a[1:] if flag[k] > 0 else b[::-1]
        total += side[k]
    return total


def one_of_three(a, b, flag):
    total = 0.0
    for k in range(len(flag)):
        if flag[k] > 0:
            side = a[flag[k] :]
        elif flag[k] < 0:
            side = b[-flag[k] :]
        else:
            side = b
        total += side[k] + side[:3].sum() + len(side)
    return total


def writes_either(a, b, flag):
    for k in range(len(flag)):
        side = a if flag[k] > 0 else b
        side[k] += a[k + 1]


@DYNAMIC
@pytest.mark.parametrize("f", [either_side, one_of_three, writes_either])
def test_a_chosen_view_is_not_copied(f, dynamic, ir_of):
    args = noise(60), noise(60, seed=1), noise(50, dtype=np.int64, seed=2)
    assert "rebind" not in ir_of(f, args, "forward-views", dynamic)
    check(ts.jit(f, dynamic=dynamic), args, grains=[{}])


def test_a_view_that_is_not_chosen_may_be_short():
    f = ts.jit(either_side, dynamic=True)
    for short in (0, 3):
        check(f, (noise(60), noise(short), np.ones(50)), grains=[{}])
    with pytest.raises(IndexError, match="index 3 is out"):
        f(noise(60), noise(3), np.zeros(50))


def test_a_chosen_copy_keeps_what_it_saw():
    @ts.jit
    def f(a, b, flag):
        for k in range(len(flag)):
            side = a[1:].copy() if flag[k] > 0 else b[1:].copy()
            a[k + 1] += 1
            b[k] = side[k]

    check(f, (noise(60), noise(60, seed=1), noise(50, seed=2)), grains=[{}])
