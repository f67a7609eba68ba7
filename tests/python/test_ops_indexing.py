"""Views, subscripts and stores agree with NumPy, also in what they alias."""

import itertools
import math

import numpy as np
import pytest
from conformance import agree, agree_compiled, examples, interpreted, sample, source_of
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays, basic_indices

import tilestitch as ts


def ramp(*shape):
    return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)


shapes = array_shapes(min_dims=1, max_dims=4, min_side=0, max_side=4)
bounds = st.none() | st.integers(-9, 9)


@examples
@given(shapes, st.data())
def test_constant_subscripts(shape, data):
    index = data.draw(basic_indices(shape, allow_newaxis=True))

    def read_and_write(x):
        before = x[index] + 0
        x[index] = -before
        return before, x[index]

    agree(read_and_write, ramp(*shape))


@examples
@given(st.integers(0, 7), bounds, bounds, st.none() | st.integers(-3, 3))
def test_run_time_slices(size, start, stop, step):
    agree(lambda x, a, b, c: x[a:b:c], ramp(size), start, stop, step)
    agree(lambda x, a, b: x[a:b:step], ramp(size), start, stop)


@pytest.mark.parametrize("start", range(-9, 9))
def test_windows(start):
    agree(lambda x, i: (x[i : i + 3], x[i : i + 5 : 2], x[i - 2 : i][1:]), ramp(6), start)
    agree(lambda x, i: x[i], ramp(6), start)


items = st.one_of(
    st.sampled_from([slice(None), slice(1, None), slice(None, None, -2), None, ..., 1, -1]),
    arrays(np.int8, st.sampled_from([(2,), (1,), (2, 1), ()]), elements=st.integers(-3, 2)),
    arrays(bool, st.sampled_from([(3,), (3, 3)])),
)


@examples
@given(st.lists(items, min_size=1, max_size=4).map(tuple))
def test_index_arrays_mix_with_other_items(index):
    def read_and_write(x):
        before = x[index] + 0
        x[index] = np.arange(before.size).reshape(before.shape)
        np.add.at(x, index, before)
        return before

    agree(read_and_write, ramp(3, 3, 4, 3))


VIEWS = [
    lambda x: x.T,
    lambda x: x.transpose(1, -1, 0),
    lambda x: np.swapaxes(x, 0, -1),
    lambda x: np.moveaxis(x, 0, 2),
    lambda x: x.reshape(-1),
    lambda x: x.reshape(6, -1, 2),
    lambda x: x.reshape(len(x), -1),
    lambda x: x.reshape(4, 9, 2)[1:, ::-2].T,
    lambda x: x[..., ::2].reshape(len(x), 2, 2, (x.shape[2] + 1) // 2),
    lambda x: x[1:].ravel()[5:40:3],
    lambda x: x[:, :1].squeeze(1),
    lambda x: np.expand_dims(x, (0, -1)),
    lambda x: np.flip(x, (0, 2)),
    lambda x: np.split(x, 2, axis=1)[1],
    lambda x: np.split(x, [1, 4, 9], axis=-1)[1],
    lambda x: x.view(np.uint32)[1],
    lambda x: np.einsum("ijk->kij", x),
    lambda x: np.einsum("iji->ij", x[..., :3]),
]


@pytest.mark.parametrize("view", VIEWS, ids=source_of)
def test_views_write_through(view):
    def write(x):
        v = view(x)
        v += np.arange(v.size).reshape(v.shape).astype(v.dtype)
        return v.copy()

    agree(write, ramp(3, 4, 6))
    agree(view, ramp(3, 4, 6))


@pytest.mark.parametrize("view", VIEWS, ids=source_of)
def test_views_of_strided_arguments(view):
    agree(view, make_args=lambda: (ramp(6, 8, 3).T[:, ::-2],))


@examples
@given(shapes, st.lists(st.sampled_from([-1, 0, 1, 2, 3, 4, 6]), max_size=3), st.booleans())
def test_reshape(shape, lengths, transposed):
    agree(lambda x: (x.T if transposed else x).reshape(lengths) + 1, ramp(*shape))
    agree(lambda x: (x.T if transposed else x).reshape(shape[::-1]), ramp(*shape))


def test_a_reshape_that_numpy_copies_is_a_copy():
    def write(x):
        flat, spaced = x.T.reshape(-1), x[0, ::2].ravel()
        flat += 1
        x *= 2
        return flat, spaced

    agree(write, ramp(3, 4), dynamic=[False])


def test_a_write_that_could_tell_a_copy_from_a_view_is_refused():
    def to_copy(x):
        x.view(np.uint8)[0] = 1

    def to_source(x):
        halves = x.view(np.int16)
        for i in range(2):
            x[i] = halves.sum()

    for function in (to_copy, to_source):
        with pytest.raises(ts.CompileError, match=r"view of x as .*\.copy\(\)"):
            interpreted(function, ramp(4))


def test_a_write_that_cannot_tell_is_allowed():
    def f(x, n):
        for i in range(3):
            flat = (x * 2)[:, :n].reshape(-1)
            flat += 1
            x[i] = x[:, :n].reshape(-1).sum() + flat.sum()

    agree(f, ramp(3, 4), 2)


READS = [
    lambda x, i: x[i],
    lambda x, i: x[:, i],
    lambda x, i: x[i, :, i],
    lambda x, i: x[i[:, None], i],
    lambda x, i: x[[0, -1]],
    lambda x, i: x[x > 0],
    lambda x, i: x[:, x[0, :, 0] > 0, 1:],
    lambda x, i: x[i + 9],
    lambda x, i: x[:0][i],
    lambda x, i: x[:0][i[:0]],
    lambda x, i: x[i * 0.5],
    lambda x, i: x[i, i[1:]],
    lambda x, i: x[i > 0],
    lambda x, i: x[0, 0, 0, 0],
    lambda x, i: np.take(x, i),
    lambda x, i: np.take(x, i[0], axis=1),
    lambda x, i: x.take(i.reshape(2, 3), axis=-1),
    lambda x, i: np.take_along_axis(x, i[None, :, None], axis=1),
    lambda x, i: np.take_along_axis(x, i, axis=None),
    lambda x, i: np.take_along_axis(x, i, axis=1),
    lambda x, i: np.flatnonzero(x),
    lambda x, i: np.nonzero(x > 2),
    lambda x, i: np.flatnonzero(x[:0]),
    lambda x, i: np.broadcast_to(x[0, :1], (2, 4, 5)),
    lambda x, i: np.broadcast_to(x, (2, 4, 5)),
    lambda x, i: np.lib.stride_tricks.sliding_window_view(x, (2, 3, 1)),
    lambda x, i: np.lib.stride_tricks.sliding_window_view(x[0, ::-1], (2, 2), (-1, 1)).sum(-1),
    lambda x, i: np.lib.stride_tricks.sliding_window_view(x.T, len(i) - 4, 0)[::2].ravel(),
    lambda x, i: np.lib.stride_tricks.sliding_window_view(x, 0, axis=1),
    lambda x, i: np.lib.stride_tricks.sliding_window_view(x, 6, axis=2),
    lambda x, i: np.lib.stride_tricks.sliding_window_view(x, -1, axis=2),
    lambda x, i: np.lib.stride_tricks.sliding_window_view(x, 2),
    lambda x, i: (x.view(np.uint8), x.view(np.int32), x[..., :4].view(np.uint64)),
    lambda x, i: x.view(np.float64),
    lambda x, i: x.T.view(np.uint8),
    lambda x, i: np.split(x, 2),
    lambda x, i: x.squeeze(0),
    lambda x, i: x.transpose(0, 0, 1),
]
INDICES = np.array([2, -3, 0, 0, 1, -1], np.int32)


@pytest.mark.parametrize("case", READS, ids=source_of)
def test_reads(case):
    agree(case, sample(3, 4, 5), INDICES)


def test_compiled_reads():
    agree_compiled(READS, sample(3, 4, 5), INDICES)


def stores(x, i):
    x[i] = np.arange(6)[:, None]
    x[x > 3] = -1.5
    x[x[:, 0] < 0] *= 2
    x[i, i] += 10
    x[1:, ::2] = x[None, :-1, ::-2]
    x[x < 0] = np.arange((x < 0).sum())
    np.maximum.at(x, (i, i[::-1]), np.arange(6.0))
    np.add.at(i, i[::-1], 1)
    i[i] = i[::-1]


@pytest.mark.parametrize("interpret", [True, False])
def test_stores(interpret):
    agree(stores, sample(3, 5), INDICES, dynamic=[True], interpret=interpret)


def test_a_huge_unsigned_index_does_not_count_from_the_end():
    huge = np.array([2**64 - 1], np.uint64)
    agree(lambda x, i: x[: i[0]], ramp(3), huge)
    with pytest.raises(IndexError):
        interpreted(lambda x, i: x[i[0]], ramp(3), huge)


def test_a_broadcast_view_is_read_only():
    def write(x):
        np.broadcast_to(x, (2, 3))[0] = 1

    agree(write, ramp(3))


@pytest.mark.parametrize(
    ("case", "error", "message"),
    [
        (lambda x, i: x[0, i[0] + 5], IndexError, "index 7 .* axis 1 of x with size 4"),
        (lambda x, i: x[i * 2], IndexError, "index 4 .* axis 0 of x with size 3"),
        (lambda x, i: x + i, ValueError, r"x is \[3, 4\] and i is \[6\]"),
        (lambda x, i: x @ x, ValueError, r"x is \[3, 4\] but x is \[3, 4\]; the inner sizes"),
        (lambda x, i: x.reshape(5, -1), ValueError, r"x is \[3, 4\], which .* \[5, -1\]"),
        (lambda x, i: x[:: i[2]], ValueError, "step cannot be zero"),
        (lambda x, i: np.zeros(i[1]), ValueError, "negative dimensions .* -3"),
    ],
)
@pytest.mark.parametrize("dynamic", [None, True])
def test_errors_name_the_place_and_the_values(case, error, message, dynamic):
    with pytest.raises(error, match=rf"test_ops_indexing\.py:\d+: .*{message}"):
        interpreted(case, ramp(3, 4), INDICES, dynamic=dynamic)


@pytest.mark.parametrize("interpret", [True, False])
def test_slices_clamp_the_ends_of_int64(interpret):
    def slices(x, a, b):
        return x[a:b] * 1, x[a:b:-2] * 1, x[a::b] * 1, x[:a:b] * 1, x[a : a + 3] * 1

    f, x, ends = ts.jit(slices, dynamic=True), ramp(8), (1, -4, 2**63 - 1, -(2**63), 2**62)
    with ts.options(interpret=interpret):
        for a, b in itertools.product(ends, ends):
            assert [part.tolist() for part in f(x, a, b)] == [p.tolist() for p in slices(x, a, b)]
