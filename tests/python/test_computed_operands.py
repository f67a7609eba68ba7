"""Operands that a product computes tile by tile, and look-alikes that it must leave as they are."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import tilestitch as ts

F32 = np.float32
rng = np.random.default_rng(0)


def integers(*shape, dtype=F32, low=-4, high=5):
    """Small, so that their products are exact in any order."""
    return rng.integers(low, high, shape).astype(dtype)


def channels_last(x, w):
    return np.tensordot(sliding_window_view(x, w.shape[1:3], axis=(1, 2)), w, axes=3)


def channels_first_with_a_stride(x, w):
    windows = sliding_window_view(x.transpose(0, 3, 1, 2).copy(), (3, 3), axis=(2, 3))
    return np.einsum("ncyxij,cijo->nyxo", windows[:, :, ::2, ::2], w)


def shifted_copies(x, w):
    height, width = x.shape[1] - 2, x.shape[2] - 2
    taps = [x[:, i : i + height, j : j + width] for i in (0, 1, 2) for j in (0, 1, 2)]
    columns = np.concatenate(taps, axis=-1)
    return columns.reshape(-1, columns.shape[-1]) @ w.transpose(1, 2, 0, 3).reshape(-1, w.shape[3])


def sum_over_taps(x, w):
    height, width = x.shape[1] - 2, x.shape[2] - 2
    out = np.zeros((len(x), height, width, w.shape[3]), F32)
    for i in range(3):
        for j in range(3):
            out += x[:, i : i + height, j : j + width] @ w[:, i, j]
    return out


@pytest.mark.parametrize(
    "convolve", [channels_last, channels_first_with_a_stride, shifted_copies, sum_over_taps]
)
def test_a_convolution_never_holds_its_windows(convolve):
    compiled = ts.jit(convolve, dynamic={"x": 0})
    w = integers(24, 3, 3, 5)
    for images in (0, 1, 40):
        x = integers(images, 31, 35, 24)
        with ts.options(memory_limit=2 * x.nbytes + (1 << 20)):
            np.testing.assert_array_equal(compiled(x, w), convolve(x, w), strict=True)


def test_windows_of_any_size():
    compiled = ts.jit(channels_last, dynamic=True)
    for channels, side in [(1, 1), (3, 2), (17, 3)]:
        x, w = integers(2, 9, 40, channels), integers(channels, side, side + 1, 70)
        np.testing.assert_array_equal(compiled(x, w), channels_last(x, w), strict=True)


def neighbours_in_a_byte(x, q, scales):
    w = np.stack([q & 15, q >> 4], -1).reshape(len(q), -1, 32).astype(F32)
    return x @ ((w - 8) * scales[:, :, None]).reshape(len(q), -1).T


def halves_of_a_group(x, q, scales):
    groups = q.reshape(len(q), -1, 16)
    w = np.concatenate([groups & 15, groups >> 4], axis=-1) * scales[:, :, None]
    return (w.reshape(len(q), -1) @ x.T).T


def repeated_scales(x, q, scales):
    return x[:, ::2] @ (q.view(np.int8) * np.repeat(scales, 16, axis=1)).T


@pytest.mark.parametrize("product", [neighbours_in_a_byte, halves_of_a_group, repeated_scales])
def test_quantised_weights_are_never_unpacked_whole(product):
    compiled = ts.jit(product, dynamic={"x": 0})
    q, scales = integers(3001, 256, dtype=np.uint8, low=0, high=256), integers(3001, 16)
    for rows in (0, 1, 3, 4, 50):
        x = integers(rows, 512)
        with ts.options(memory_limit=3 * q.nbytes):
            np.testing.assert_array_equal(compiled(x, q, scales), product(x, q, scales))


def test_quantised_rows_are_read_whole():
    q, scales = integers(2048, 2048, dtype=np.uint8, low=0, high=256), integers(2048, 128)
    program = ts.jit(neighbours_in_a_byte).compile(integers(1, 4096), q, scales)
    assert "cut along its inner axis" not in program.explain()


def changes_its_input_first(x, w):
    columns = sliding_window_view(x, (3, 3), axis=(1, 2)).copy().reshape(-1, w[..., 0].size)
    x[0] = 0
    return columns @ w.reshape(-1, w.shape[3])


def stores_into_its_input(x, w):
    x[:, 1:-1, 1:-1, :5] = channels_last(x, w)
    return x


def also_returns_the_windows(x, w):
    columns = sliding_window_view(x, (3, 3), axis=(1, 2)).copy().reshape(-1, w[..., 0].size)
    return np.append(columns @ w.reshape(-1, w.shape[3]), columns[7])


def joins_unequal_pieces(x, w):
    columns = np.concatenate([x[:, 1:, :, :8], x[:, :-1, :, 8:]], axis=-1)
    return columns.reshape(-1, len(w)) @ w[:, 0, 0]


@pytest.mark.parametrize(
    "function",
    [
        changes_its_input_first,
        stores_into_its_input,
        also_returns_the_windows,
        joins_unequal_pieces,
    ],
)
def test_look_alikes(function):
    x, w = integers(2, 31, 35, 24), integers(24, 3, 3, 5)
    np.testing.assert_array_equal(ts.jit(function)(x.copy(), w), function(x, w), strict=True)


def test_windows_are_read_only():
    def write(x):
        sliding_window_view(x, 2)[0] = 1

    with pytest.raises(ValueError, match="read-only"):
        ts.jit(write)(np.zeros(4))


@pytest.mark.parametrize("rows", [1, 4])
def test_a_batch_shares_the_unpacking_of_its_weights(rows):
    q, scales = integers(600, 256, dtype=np.uint8, low=0, high=256), integers(600, 16)
    arguments = integers(30, rows, 512), q, scales
    compiled = ts.jit(neighbours_in_a_byte)
    np.testing.assert_array_equal(compiled(*arguments), neighbours_in_a_byte(*arguments))
    is_whole = "float32[600, 16, 32]" in compiled.compile(*arguments).explain()
    assert is_whole == (rows > 1)


def test_windows_are_not_copied_to_match_unpacked_weights():
    def filtered(x, q):
        taps = np.stack([q & 15, q >> 4], -1).reshape(len(q), -1).astype(F32)
        return sliding_window_view(x, taps.shape[1]) @ taps.T

    x, q = integers(5000), integers(16, 512, dtype=np.uint8, low=0, high=256)
    with ts.options(memory_limit=2 << 20):
        np.testing.assert_array_equal(ts.jit(filtered, dynamic={"x": 0})(x, q), filtered(x, q))
