"""What MPI itself limits: the size of a message, and the threads that call it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilestitch as ts
from tilestitch._ranks import plain


class Measured:
    """A communicator that notes the bytes of each buffer that it is given."""

    def __init__(self, comm):
        self.comm, self.size, self.sizes = comm, comm.size, []

    def __getattr__(self, name):
        def call(*arguments):
            self.sizes += [each.nbytes for each in arguments if isinstance(each, np.ndarray)]
            return getattr(self.comm, name)(*arguments)

        return call


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float64])
def test_plain_collectives_go_in_pieces(group, world, monkeypatch, dtype):
    def array_of(rank):
        return np.random.default_rng(rank).integers(0, 9, (group.size * 5, 23)).astype(dtype)

    monkeypatch.setattr(plain, "LARGEST_BYTES", 100)
    comm, x = Measured(world), array_of(group.rank)
    every = np.stack([array_of(rank) for rank in range(group.size)])
    own = slice(5 * group.rank, 5 * group.rank + 5)
    assert_array_equal(plain.all_reduce(comm, x, "sum"), every.sum(0))
    assert_array_equal(plain.reduce_scatter(comm, x, "max", 0), every.max(0)[own])
    assert_array_equal(plain.all_gather(comm, x, 1), np.hstack(every))
    assert_array_equal(plain.broadcast(comm, x, group.size - 1), every[-1])
    out, counts = np.empty_like(x), np.full(group.size, 5)
    plain.all_to_all(comm, x, counts, out, counts)
    assert_array_equal(out, np.vstack(every[:, own]))
    assert 90 < max(comm.sizes) <= 100


@ts.jit
def total(group, x):
    return group.all_reduce(x)


def test_two_groups_on_two_threads(group, new_group, world):
    """MPI is at MPI_THREAD_SERIALIZED, and each rank's threads run in an order of their own."""

    def use(comm, scale):
        with new_group(comm, window_bytes=1 << 10) as own:
            for step in range(20):
                x = np.full(1000, scale * step)
                assert_array_equal(total(own, x), x * own.size)
                assert_array_equal(own.all_reduce(x), x * own.size)
                assert not own.zeros(3).any()

    total(group, np.full(1000, 0))
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(use, [world.Dup(), world.Dup()], [1, -1]))
