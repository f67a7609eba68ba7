"""The collectives, compiled, against MPI's own and against sums in rank order."""

import functools
import json
import time

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilestitch as ts

DTYPES = [
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", ml_dtypes.bfloat16, "float32", "float64"),
]
UFUNCS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


def whole_numbers(rank, shape, dtype=np.float32):
    """Their sums are exact, so any order gives the same."""
    return np.random.default_rng(rank).integers(-9, 9, shape).astype(dtype)


def assert_same(got, expected):
    assert type(got) is type(expected)
    if isinstance(got, tuple | list):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    elif np.asarray(got).dtype == ml_dtypes.bfloat16:
        assert_same(got.astype(np.float32), expected.astype(np.float32))
    else:
        assert_array_equal(got, expected, strict=True)


def agrees_with_mpi(jitted, *args, calls=3):
    """The third call is replayed."""
    expected = jitted.__wrapped__(*args)
    for _ in range(calls):
        assert_same(jitted(*args), expected)


@ts.jit(dynamic=True)
def each_collective(group, x, root):
    tiled = np.broadcast_to(x, (group.size, *x.shape)) * np.arange(group.size)[:, None, None]
    return (
        group.all_reduce(x),
        group.all_gather(x),
        group.all_gather(x, axis=-1),
        group.reduce_scatter(tiled),
        group.reduce_scatter(group.all_gather(x, axis=1), "max", axis=1),
        group.broadcast(x, root),
    )


def test_sizes_at_the_edges_of_tiles(group, mode):
    shapes = [(0, 3), (3, 0), (1, 1), (1, 6), (1, 7), (8, 1), (5, 9), (70, 11)]
    if not mode:
        shapes += [(1, 16383), (1, 16384), (1, 16385), (129, 257), (40000, 1), (700, 1100)]
    for root, shape in enumerate(shapes):
        x = whole_numbers(group.rank, shape)
        agrees_with_mpi(each_collective, group, x, root % group.size)
        stats = each_collective.stats
        assert stats.replayed_tasks == stats.tasks


@ts.jit
def each_op(group, arrays):
    return [[group.all_reduce(x, op) for op in UFUNCS] + [group.all_gather(x)] for x in arrays]


def test_every_dtype_and_op(group):
    def arrays_of(rank):
        rng = np.random.default_rng(rank)
        arrays = [rng.integers(0, 256, (1100, 8), np.uint8).view(np.int64)[:, 0] for _ in DTYPES]
        arrays = [x.astype(dtype) for x, dtype in zip(arrays[:9], DTYPES, strict=False)]
        arrays[0] = rng.random(1100) < 0.5
        floats = rng.integers(-3, 4, 1100).astype(np.float32)
        floats[rank], floats[9 + rank] = np.nan, np.inf
        return arrays + [floats.astype(dtype) for dtype in DTYPES[9:]]

    own, everyone = arrays_of(group.rank), [arrays_of(rank) for rank in range(group.size)]
    with np.errstate(invalid="ignore"):
        expected = [
            [functools.reduce(ufunc, xs) for ufunc in UFUNCS.values()] + [np.concatenate(xs)]
            for xs in zip(*everyone, strict=True)
        ]
    assert_same(each_op(group, own), expected)
    assert_same(each_op.__wrapped__(group, own), expected)


@ts.jit(dynamic=True)
def sums(group, x):
    return group.all_reduce(x), group.reduce_scatter(x)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("length", [12, 120000])
def test_sums_are_in_rank_order(group, dtype, length):
    scales = [1e-3, 1, -1e3, 30]
    xs = [np.random.default_rng(r).normal(0, abs(scales[r]), length) for r in range(group.size)]
    xs = [x.astype(dtype) for x in xs]
    expected = functools.reduce(np.add, [x.astype(np.float32) for x in xs]).astype(dtype)
    for threads in (1, 2, 1):
        with ts.options(threads=threads):
            total, part = sums(group, xs[group.rank])
        assert total.tobytes() == expected.tobytes()
        assert part.tobytes() == np.split(expected, group.size)[group.rank].tobytes()


@ts.jit
def views_and_scalars(group, x, strided, n):
    order = np.argsort(x[0], kind="stable")
    return (
        group.all_reduce(x.T[::-2, 1:]),
        group.all_reduce(strided),
        group.all_gather(strided, axis=1),
        group.broadcast(np.broadcast_to(x[0], (2, 6)), group.size - 1),
        group.all_gather(x.view(np.int32)[1]),
        group.all_gather(order) + order[0],
        group.all_reduce(x.sum()),
        group.all_reduce(x[1, 2, ...]),
        group.all_reduce(n + group.rank, "max"),
        group.broadcast(0.5 * group.rank),
        group.all_gather(group.rank),
    )


def test_views_and_scalars(group, mode):
    x = whole_numbers(group.rank, (4, 6))
    agrees_with_mpi(views_and_scalars, group, x, whole_numbers(group.rank, (9, 8, 3))[::-2].T, 5)


@ts.jit(dynamic=True)
def iterate(group, x, steps):
    for step in range(steps):
        if step % 3 == 0:
            x = group.all_reduce(x) % 17
        elif step % 3 == 1:
            x += group.broadcast(x, step % group.size) + group.rank
        else:
            x[1:] = group.all_reduce(x[:-1], "min")
    if group.rank == 0:
        x = group.broadcast(x + 1)
    else:
        x += group.broadcast(x)
    rounds = 0
    while group.all_reduce(x.max(), "max") > 1:
        x = x // 2
        rounds += 1
    return x, rounds


def test_loops_and_branches(group, mode):
    for steps in (0, 1, 8):
        x = np.abs(whole_numbers(group.rank, 30, np.int64))
        expected = iterate.__wrapped__(group, x.copy(), steps)
        for _ in range(3):
            assert_same(iterate(group, x.copy(), steps), expected)


def test_more_tasks_than_are_ever_in_flight(group):
    x = np.abs(whole_numbers(group.rank, 30, np.int64))
    steps = 6000 if group.size == 2 else 300
    assert_same(iterate(group, x.copy(), steps), iterate.__wrapped__(group, x, steps))


@ts.jit(dynamic={"x": 0, "keys": 0})
def shuffle(group, x, keys):
    homes = keys % group.size
    counts = (homes[:, None] == np.arange(group.size)).sum(axis=0)
    rows, received = group.all_to_all(x[np.argsort(homes, kind="stable")], counts)
    back, returned = group.all_to_all(rows * 2, received)
    return rows, received, back, returned


def test_ragged_all_to_all(group, mode):
    rng = np.random.default_rng(group.rank)
    cases = [(0, 5), (group.rank, 5), (20 + 7 * group.rank, 50), (30, 1)]
    for rows, spread in cases + ([] if mode else [(60000 * (group.rank % 2), 3)]):
        x, keys = whole_numbers(group.rank, (rows, 10)), rng.integers(0, spread, rows)
        agrees_with_mpi(shuffle, group, x, keys)
        assert shuffle.stats.replayed_tasks > 0 or "interpret" in mode


def test_several_groups_at_once(group, new_group, world, mode):
    @ts.jit
    def on_a_grid(groups, x):
        row, column = groups
        part = column.all_gather(row.all_reduce(x))
        return part, group.all_reduce(part.sum()), (row.rank, row.size, column.rank, column.size)

    halves, alternate = world.Split(world.rank // 2), world.Split(world.rank % 2)
    with new_group(halves) as row, new_group(alternate) as column:
        x = whole_numbers(group.rank, 40)
        agrees_with_mpi(on_a_grid, (row, column), x)
        agrees_with_mpi(on_a_grid, (column, row), x)
        assert on_a_grid.stats.compilations == 1
        agrees_with_mpi(on_a_grid, (row, row), x)


def test_a_group_is_an_object(group, new_group):
    @ts.jit
    def questions(other):
        same = other is group, other == group, other in [None, group]
        return *same, isinstance(other, ts.dist.Group), hasattr(other, "put"), hasattr(other, "no")

    with new_group() as second, ts.options(interpret=True):
        for other in (group, second, group, None):
            assert questions(other) == questions.__wrapped__(other)


def test_a_bound_method(group):
    total = group.all_reduce
    assert ts.jit(lambda x: total(x))(np.ones(2)).tolist() == [group.size] * 2


def test_in_the_least_memory(group):
    x = whole_numbers(group.rank, (300, 300))
    needed = each_collective.compile(group, x, 0).memory_needed(group, x, 0)
    with ts.options(memory_limit=needed):
        agrees_with_mpi(each_collective, group, x, 0)


def test_saving(group, own_folder):
    x, path = whole_numbers(group.rank, (3, 4)), own_folder / "each.tsp"
    each_collective.compile(group, x, 0).save(path)
    expected = each_collective.__wrapped__(group, x, 0)
    assert_same(ts.load(path)(group, x, 0), expected)
    with ts.options(interpret=True):
        assert_same(ts.load(path)(group, x, 0), expected)

    bias = np.ones(4, np.float32)
    ts.jit(lambda x, ranks: ranks.all_reduce(bias + x)).compile(x, group).save(path)
    assert_same(ts.load(path)(x, group), group.all_reduce(bias + x))
    with pytest.raises(ValueError, match="cannot save the group group in the file; pass it"):
        ts.jit(lambda x: group.all_reduce(x)).compile(x).save(path)


@ts.jit
def overlapping(group, x, w):
    total = group.all_reduce(x)
    y = w
    for _ in range(4):
        y = np.tanh(y @ w)
    return total, y


def test_compute_runs_while_a_wait_is_pending(group, several, own_folder, capsys):
    """Rank 0 has one thread, and the others come only once it has had time to compute."""
    x, w = np.ones((64, 300), np.float32), np.eye(200, dtype=np.float32)
    overlapping(group, x, w)
    path = own_folder / "trace.json"
    with ts.options(threads=1), ts.trace(path):
        time.sleep(0 if group.rank == 0 else 0.3)
        overlapping(group, x, w)
    if group.rank > 0:
        return
    events = json.loads(path.read_text())["traceEvents"]
    pending = [event for event in events if event.get("cat") == "pending"]
    spans = [(b["ts"], e["ts"]) for b, e in zip(pending[::2], pending[1::2], strict=True)]
    tiles = [e for e in events if e.get("cat") == "task" and e["args"]["kernel"] is not None]
    assert any(
        b <= tile["ts"] and tile["ts"] + tile["dur"] <= e for b, e in spans for tile in tiles
    )

    from tilestitch.cli import main

    assert main(["report", str(path), "--html"]) == main(["simulate", str(path)]) == 0
    assert "all_reduce" in capsys.readouterr().out
