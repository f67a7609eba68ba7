"""After a rank skips a call, later calls meet their own partners again."""

import contextlib
import time

import pytest

import tilestitch as ts

pytestmark = pytest.mark.usefixtures("several")


@ts.jit
def total(group, x):
    return group.all_reduce(x)


@ts.jit
def greatest(group, x):
    return group.all_reduce(x, "max")


@pytest.fixture(autouse=True)
def in_step(group):
    """Each call has a number of its own, so that one which meets another is seen."""
    total(group, 0), greatest(group, 0)
    yield
    group.timeout = 60
    for step in range(3):
        assert total(group, step) == step * group.size


@pytest.fixture
def skips(group):
    return group.rank == group.size - 1


@contextlib.contextmanager
def timing_out(group):
    group.timeout = 0.05
    with pytest.raises(TimeoutError):
        yield
    group.timeout = 60


@pytest.mark.parametrize("calls", [1, 3])
@pytest.mark.parametrize("then", [total, greatest, ts.dist.Group.all_reduce])
def test_the_next_call_works(group, world, skips, calls, then):
    for _ in range(0 if skips else calls):
        with timing_out(group):
            total(group, 100)
    world.Barrier()
    assert then(group, 7) == (7 if then is greatest else 7 * group.size)


def test_only_one_rank_makes_the_call(group, world):
    if group.rank == 0:
        with timing_out(group):
            group.zeros(3)
    world.Barrier()


def test_ranks_that_call_from_different_lines(group, world, skips):
    if not skips:
        with timing_out(group):
            total(group, 100)
    world.Barrier()
    if skips:
        assert greatest(group, 1) == 2
    else:
        assert greatest(group, 2) == 2


def test_a_late_rank_on_another_line_has_not_skipped(group, world, skips):
    if skips:
        world.Barrier()
        with pytest.raises(TimeoutError):
            total(group, 100)
    else:
        with timing_out(group):
            total(group, 100)
        world.Barrier()


def test_a_skip_that_nobody_waits_out(group, skips):
    """The next call meets the skipped one, so it fails: on every rank."""
    if not skips:
        with pytest.raises(ValueError, match="different programs"):
            total(group, 100)
    with pytest.raises(ValueError, match="different programs" if skips else "has skipped"):
        greatest(group, 100)


def test_a_rank_that_sleeps_through_a_call(group, skips, own_folder, world):
    """Between nodes it hears nothing meanwhile, and so may lose one more call, as all then do."""
    flag = world.bcast(own_folder) / "timed out"
    while skips and not flag.exists():
        time.sleep(0.01)
    if not skips:
        with timing_out(group):
            total(group, 100)
        flag.touch()
    got = None
    with contextlib.suppress(TimeoutError, ValueError):
        got = total(group, 1)
    assert total(group, 2) == 2 * group.size
    assert set(world.allgather(got)) in ({None}, {group.size})


def test_another_kind_of_call_ends_a_skip_in_a_loop(group, world, skips):
    """To the rank that skips step 1, step 2 looks as if it were late for that."""
    totals = {}
    for step in range(5):
        world.Barrier()
        group.timeout = 0.05 if step in (1, 2) else 60
        with contextlib.suppress(TimeoutError):
            if step != 1 or not skips:
                totals[step] = total(group, step)
        if step == 2:
            world.Barrier()
            group.timeout = 60
            group.all_reduce(0)
    assert totals == {step: step * group.size for step in (0, 3, 4)}
