"""Symmetric arrays, and `put`, `get`, `signal` and `wait_until`."""

import random
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilestitch as ts


@ts.jit(dynamic=True)
def pass_around(group, inbox, x, steps):
    """Each step hands the value to the next rank, through one box that is used again and again."""
    after, before = (group.rank + 1) % group.size, (group.rank - 1) % group.size
    for step in range(steps):
        group.wait_until("free", step, inbox, source=after)
        group.put(inbox, x, after)
        group.signal("full", after, inbox)
        group.wait_until("full", step + 1, inbox)
        x = inbox + 1
        group.signal("free", before, inbox)
    return x


@pytest.mark.parametrize("length", [0, 5, 3000])
def test_a_box_is_reused_after_its_acknowledgement(group, mode, length):
    inbox = group.zeros(length)
    for steps in (0, 1, 9, 9, 9):
        got = pass_around(group, inbox, np.arange(length) + 100.0 * group.rank, steps)
        assert_array_equal(
            got, np.arange(length) + 100 * ((group.rank - steps) % group.size) + steps
        )


@ts.jit
def scatter_and_fetch(group, board, x):
    for peer in range(group.size):
        group.put(board[group.rank, ::-2].T, x[:, 1:], peer)
        group.put(board[group.rank, 0], 7, peer)
        group.signal("written", peer, board[group.rank])
    group.wait_until("written", group.size, board)
    board[:, 2] = group.rank
    after, before = (group.rank + 1) % group.size, (group.rank - 1) % group.size
    group.signal("marked", before, board)
    group.wait_until("marked", 1, board)
    return group.get(board[:, 2, ::3], after), group.get(board.view(np.uint16)[::-1], after)


@pytest.mark.parametrize("width", [4, 900])
def test_views(group, mode, width):
    def x_of(rank):
        return np.arange(width * 4, dtype=np.int16).reshape(width, 4) + rank

    board = group.zeros((group.size, 6, width), np.int16)
    expected = np.zeros_like(board)
    for rank in range(group.size):
        expected[rank, ::-2].T[...] = x_of(rank)[:, 1:]
    expected[:, 0], expected[:, 2] = 7, (group.rank + 1) % group.size
    for _ in range(3):
        board[...] = 0
        marks, whole = scatter_and_fetch(group, board, x_of(group.rank))
        assert_array_equal(marks, expected[:, 2, ::3])
        assert_array_equal(whole, expected.view(np.uint16)[::-1], strict=True)


def test_a_put_to_oneself_reads_first(group):
    @ts.jit
    def shift(group, a):
        first = a[1]
        group.put(a[1:], a[:-1], group.rank)
        return first, a[1]

    a = group.zeros(6)
    a[...] = np.arange(6)
    assert shift(group, a) == (1, 0)
    assert a.tolist() == [0, 0, 1, 2, 3, 4]


def test_a_ring_of_pairs(group, several, new_group, world):
    """Each rank has one group with the rank before it, and one with the rank after."""

    @ts.jit
    def hand_on(before, inbox, after, outbox):
        after.put(outbox, 1 + group.rank, 1)
        after.signal("sent", 1, outbox)
        before.wait_until("sent", 1, inbox)
        return np.arange(inbox[0])

    pairs = {}
    for first in range(group.size):
        place = (group.rank - first) % group.size
        comm = world.Split(int(place > 1), place)
        if place <= 1:
            pair = new_group(comm)
            pairs[place] = pair, pair.zeros(1, np.int64)
    for _ in range(3):
        assert len(hand_on(*pairs[1], *pairs[0])) == 1 + (group.rank - 1) % group.size


@ts.jit
def mixture(group, inbox, x, w):
    x = pass_around(group, inbox, x, 2)
    return group.all_reduce(x @ w), group.broadcast(x, group.size - 1)


def test_a_thousand_calls_with_one_rank_delayed(group):
    """All ranks draw the same delays. Between calls, each scribbles on its symmetric array."""
    draws = random.Random(0)
    inbox, w = group.zeros((3, 8)), np.eye(8) * 2
    for call in range(1000):
        late, delay = draws.randrange(group.size), draws.choice([0, 1e-5, 1e-4, 1e-3])
        inbox[...] = -1
        if group.rank == late:
            time.sleep(delay)
        assert (inbox == -1).all()
        with ts.options(replay=(call + group.rank) % 7 > 0):
            total, last = mixture(group, inbox, np.full((3, 8), call + group.rank, float), w)
        assert (total == 2 * (group.size * (call + 2) + sum(range(group.size)))).all()
        assert (last == call + (group.size - 3) % group.size + 2).all()


def test_window_space(new_group):
    with new_group(window_bytes=4096) as small:
        first, second = small.zeros(256), small.zeros(256)
        second[...] = 1
        full = r"out of window space: zeros of int8 \[1\] needs 1 bytes.* is 4096.* hold 4096"
        with pytest.raises(MemoryError, match=full):
            small.zeros(1, np.int8)
        kept = second[3:] if small.rank == 0 else None
        del second
        with pytest.raises(MemoryError, match="out of window space"):
            small.zeros(256)
        del kept
        assert not small.zeros(256).any()
        with pytest.raises(MemoryError, match="out of window space"):
            small.zeros((2**40, 2**40))
    first[...] = 2  # It outlives the group.
    with pytest.raises(ValueError, match="has been closed"):
        small.all_reduce(1)
    with pytest.raises(MemoryError, match="which a node cannot give"):
        new_group(window_bytes=2**49)
