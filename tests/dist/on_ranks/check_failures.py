"""Whatever goes wrong on one rank is raised on all, and the group goes on working."""

import functools
import os
import signal
import threading
import types

import numpy as np
import pytest

import tilestitch as ts


@ts.jit(dynamic=True)
def total_of(group, x, index):
    return group.all_reduce(x[index])


@pytest.fixture(autouse=True)
def still_works(group):
    yield
    group.timeout = 60
    assert total_of(group, np.ones(3), np.arange(2)).tolist() == [group.size] * 2


def is_last(group):
    return group.rank == group.size - 1


def from_last(group, message):
    """What each rank sees of an error of the last."""
    return ("" if is_last(group) else f"^rank {group.size - 1} failed: .*") + message


def test_an_error_in_a_task(group, mode):
    for _ in range(4):
        with pytest.raises(IndexError, match=from_last(group, r"check_failures.py:\d+: .*7")):
            total_of(group, np.ones(3), np.array([0, 7 if is_last(group) else 1]))
        total_of(group, np.ones(3), np.array([0, 1]))


def test_an_error_after_the_last_collective(group, mode):
    @ts.jit
    def late(group, x):
        total = group.all_reduce(x)
        assert total[0] < 0 or group.rank < group.size - 1, "too late"

    with pytest.raises(AssertionError, match=from_last(group, "too late")):
        late(group, np.ones(1))


def test_errors_before_any_task(group):
    @ts.jit
    def project(x, w):
        x[...] = group.all_reduce(x @ w)

    x = np.ones((2, 3))
    with pytest.raises(ValueError, match=from_last(group, "inner sizes")):
        project(x, np.ones((3 + is_last(group), 3)))
    x.flags.writeable = not is_last(group)
    with pytest.raises(ValueError, match=from_last(group, "x is read-only")):
        project(x, np.ones((3, 3)))
    with (
        ts.options(memory_limit=0 if is_last(group) else None),
        pytest.raises(MemoryError, match=from_last(group, "memory_limit is 0")),
    ):
        total_of(group, np.ones(3), np.arange(2))


def test_wrong_arguments_on_one_rank(group, own_folder):
    """The next call of that rank must not be taken for the one that failed."""
    x, index = np.ones(3), np.arange(2)
    program = total_of.compile(group, x, index)
    program.save(own_folder / "total.tsp")
    for function in (total_of, program, ts.load(own_folder / "total.tsp")):
        for wrong in [(x,), (x.astype(np.longdouble), index)]:
            with pytest.raises(TypeError, match=from_last(group, "")):
                function(group, *(wrong if is_last(group) else (x, index)))
        with pytest.raises(IndexError, match=from_last(group, "")):
            function(group, x, index + 5 * is_last(group))
        assert function(group, x, index).tolist() == [group.size] * 2


def test_a_scalar_that_is_too_large_on_one_rank(group):
    scaled = ts.jit(lambda n: group.all_reduce(n))
    for _ in range(2):
        assert scaled(2) == 2 * group.size
        for _ in range(2):
            with pytest.raises(OverflowError, match=from_last(group, "does not fit")):
                scaled(2**70 if is_last(group) else 2)


def test_a_failed_call_finds_its_group_anywhere(group):
    parallel = types.ModuleType("parallel")
    parallel.world = group
    parallel.total = lambda x: parallel.world.all_reduce(x)

    class Base:
        ranks = group

        def summed(self, x):
            return self.ranks.all_reduce(x)

    class Layer(Base):
        def __call__(self, x):
            return self.summed(x)

    layer, partial = Layer(), functools.partial(group.all_reduce, op="sum")
    for function in (lambda x: parallel.total(x), lambda x: layer(x), lambda x: partial(x)):
        with (
            pytest.raises(TypeError, match=from_last(group, "float128")),
            ts.options(interpret=True),
        ):
            ts.jit(function)(np.ones(1, np.longdouble if is_last(group) else float))


def test_a_call_that_does_not_communicate_fails_alone(group):
    if is_last(group):
        with pytest.raises(IndexError), ts.options(interpret=True):
            ts.jit(lambda x: x[group.rank + 1])(np.ones(1))


def test_a_closed_group_does_not_hide_an_error(group, new_group):
    with new_group() as closed:
        symmetric = group.zeros(2)
    fetch = ts.jit(lambda groups, x: groups[0].get(x, 0))
    with pytest.raises(TypeError, match=from_last(group, "float128")):
        fetch((group, closed), symmetric.view(np.longdouble) if is_last(group) else symmetric)


def test_an_error_crosses_groups(group, new_group, world):
    @ts.jit
    def on_a_grid(row, column, x, index):
        total = column.all_reduce(row.all_reduce(x))
        return total[index]

    row, column = new_group(world.Split(world.rank // 2)), new_group(world.Split(world.rank % 2))
    with pytest.raises(IndexError, match="5"):
        on_a_grid(row, column, np.ones(2), 5 * (group.rank == 0))
    assert on_a_grid(row, column, np.zeros(2), 0) == 0
    row.close()
    column.close()


def test_an_error_ends_the_work_of_the_others(group, several):
    @ts.jit
    def endless(group, x):
        assert group.rank > 0, "stop"
        while x[0] > 0:
            x[1] += 1
        return group.all_reduce(x)

    with pytest.raises(AssertionError, match="stop"):
        endless(group, np.ones(2))


@pytest.mark.parametrize("compiled", [True, False])
def test_bad_arguments(group, compiled):
    def run(f, *args):
        return (ts.jit(f) if compiled else f)(*args)

    x, odd = np.ones(4), is_last(group)
    with pytest.raises(
        IndexError, match=f"the root is 9, but the group has ranks 0 to {group.size - 1}"
    ):
        run(lambda root: group.broadcast(x, root), 9 * odd)
    with pytest.raises(ValueError, match="op must be 'sum', 'prod', 'max', 'min', not 'mean'"):
        run(lambda: group.all_reduce(x, "mean"))

    def send(counts):
        return group.all_to_all(x, counts)

    for first, problem in [(3, "add up to 3, but the array has 4 rows"), (-1, "a count is -1")]:
        counts = np.zeros(group.size, np.int32)
        counts[0] = first if odd else 4
        with pytest.raises(ValueError, match=problem):
            run(send, counts)
    with pytest.raises(TypeError, match="is a MaskedArray"):
        run(lambda x: group.all_reduce(x), np.ma.array(x) if odd else x)
    if group.size > 1:
        with pytest.raises(ValueError, match=f"does not divide among {group.size} ranks"):
            run(lambda: group.reduce_scatter(np.ones(5)))


def test_misused_primitives(group):
    @ts.jit
    def put(target, to):
        group.put(target, 1, to)

    symmetric = group.zeros(2)
    with pytest.raises(ValueError, match="its target is not a view of a symmetric array"):
        put(np.zeros(2) if is_last(group) else symmetric, 0)
    with pytest.raises(IndexError, match="put: the rank is -1"):
        put(symmetric, -1)
    with pytest.raises(TypeError, match="its box must be an array, not a scalar"):
        ts.jit(lambda: group.signal("a", 0, symmetric[0])).compile()
    with pytest.raises(ts.CompileError, match=r"a group's \.zeros cannot be used"):
        ts.jit(lambda: group.zeros(3)).compile()
    with pytest.raises(ts.CompileError, match="the result may hold arrays"):
        ts.jit(lambda: [group]).compile()
    with pytest.raises(ts.CompileError, match="a group cannot be a key"):
        ts.jit(lambda names: group in names).compile({group: "all"})
    with pytest.raises(RuntimeError, match=r"put works only inside ts\.jit"):
        group.put(symmetric, 1, 0)


def test_different_programs(group, several):
    @ts.jit
    def other(group, x):
        return group.all_reduce(x)

    x = np.ones(3)
    told = "the ranks run different programs: rank . runs .*, but rank . runs "
    for odd in (lambda: other(group, x), lambda: group.all_reduce(x), lambda: group.zeros(3)):
        with pytest.raises(ValueError, match=told) as raised:
            odd() if is_last(group) else total_of(group, x, np.arange(3))
        assert "total_of (all_reduce of float64 at check_failures.py:" in str(raised.value)
    with pytest.raises(ValueError, match=told):
        total_of(group, x.astype(np.float32 if is_last(group) else np.float64), np.arange(3))


def test_ranks_that_disagree(group, several, mode):
    @ts.jit
    def diverge(group, x, way):
        if way == 0:
            return group.broadcast(x, group.rank)
        if way == 1:
            return group.all_reduce(x)
        if way == 3:
            return group.all_reduce(x, "max")
        return x.copy()

    with pytest.raises(ValueError, match=r"ranks disagree: .*all_reduce at .* of float64 \[0\]"):
        total_of(group, np.ones(3), np.arange(0 if is_last(group) else 2))
    with pytest.raises(ValueError, match=r"ranks disagree: .* from root \d, but .* from root \d"):
        diverge(group, np.ones(2), 0)
    with pytest.raises(ValueError, match=r"ranks disagree: .*broadcast"):
        diverge(group, np.ones(2), int(is_last(group)))
    with pytest.raises(ValueError, match=r"ranks disagree: .* by max"):
        diverge(group, np.ones(2), 1 + 2 * is_last(group))
    with pytest.raises(ValueError, match=r"all_reduce on rank \d would wait for ever"):
        diverge(group, np.ones(2), 1 + is_last(group))


@ts.jit
def wait_for(group, box, count):
    group.signal('it\'s "late"', (group.rank + 1) % group.size, box)
    group.wait_until('it\'s "late"', count, box, source=(group.rank - 1) % group.size)


def test_a_wait_times_out(group, several, mode):
    box = np.zeros(1)
    wait_for(group, box, 1)
    group.timeout = 0.2
    message = (
        r"check_failures.py:\d+: wait_until on rank \d timed out after 0.2 s: "
        r"""the signal 'it's "late"' from rank \d is [01], but must reach 3"""
    )
    with pytest.raises(TimeoutError, match=message):
        wait_for(group, box, 3)


def test_a_wait_that_nobody_can_end(group):
    box = np.zeros(1)
    with pytest.raises(ValueError, match=r"would wait for ever.* is 1, but must reach 2"):
        wait_for(group, box, 1 + is_last(group))


@pytest.mark.parametrize("calls", [1, 3])
def test_a_rank_that_comes_late(group, several, world, calls):
    """It stays away until the others have timed out, and then learns of each call that they did."""
    if is_last(group):
        world.Barrier()
    else:
        group.timeout = 0.1
    for call in range(calls):
        why = "has not ended the call before" if call else r"rank \d has not begun this call"
        with pytest.raises(TimeoutError, match=None if is_last(group) else why):
            total_of(group, np.ones(3), np.arange(2))
    if not is_last(group):
        world.Barrier()


def test_ctrl_c_ends_a_wait(group, several):
    box = np.zeros(1)
    wait_for(group, box, 1)
    if is_last(group):
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        wait_for(group, box, 2)


def test_a_rank_that_leaves(new_group, several, world):
    short_lived = new_group()
    if is_last(short_lived):
        with pytest.raises(KeyError), short_lived:
            raise KeyError
    else:
        with pytest.raises(RuntimeError, match=f"rank {world.size - 1} has left the group"):
            total_of(short_lived, np.ones(3), np.arange(2))


def test_a_rank_that_makes_its_group_too_late(new_group, several, world):
    abandoned = world.Dup()
    is_late = world.rank == world.size - 1
    if is_late:
        world.Barrier()
    with pytest.raises(TimeoutError, match=r"making a group timed out after 0\.2 s"):
        new_group(abandoned, timeout=0.2)
    if not is_late:
        world.Barrier()


def test_bad_options(new_group, group):
    with pytest.raises(ValueError, match="timeout must be more than 0"):
        new_group(timeout=-1 if is_last(group) else 1)
    with pytest.raises(TypeError, match="an mpi4py communicator, not str"):
        new_group("world")
    if group.size > 1:
        with pytest.raises(ValueError, match="the ranks differ in window_bytes, from 0 to"):
            new_group(window_bytes=group.rank)
