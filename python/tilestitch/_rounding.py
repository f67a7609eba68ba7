"""Rounds groups of weights to small integers and a scale. It is written in the language."""

import numpy as np
from ml_dtypes import bfloat16

from tilestitch._packed import Array

_STEPS_TO_THE_PEAK = (8.0, 7.0, 7.25, 7.5, 7.75, 8.25, 8.5)


def _rounded(groups: Array, scales: Array, low: int, high: int) -> Array:
    steps = np.where(scales == 0, np.float32(1), scales.astype(np.float32))
    return np.clip(np.rint(groups / steps[:, None]), low, high)


def round_to_bytes(groups: Array) -> tuple[Array, Array]:
    scales = (np.abs(groups).max(axis=1) / 127).astype(bfloat16)
    return _rounded(groups, scales, -127, 127).astype(np.int8), scales


def round_to_nibbles(groups: Array) -> tuple[Array, Array]:
    """The peak goes to the negative side, which has one more step. Of several sizes of step, each
    group takes that of the least error, in which its large weights count for more."""
    low, high = groups.min(axis=1), groups.max(axis=1)
    peak = np.where(-low > high, low, high)
    shares = groups / np.where(peak == 0, np.float32(1), peak)[:, None]
    importance = shares * shares
    best, best_fit = np.zeros_like(peak), np.zeros_like(peak)
    for count in _STEPS_TO_THE_PEAK:
        steps = np.clip(np.rint(shares * -count), -8, 7)
        overlap = (importance * steps * shares).sum(axis=1)
        size = overlap / np.maximum((importance * steps * steps).sum(axis=1), 1)
        best = np.where(size * overlap > best_fit, size, best)
        best_fit = np.maximum(size * overlap, best_fit)
    scales = (best * peak).astype(bfloat16)
    nibbles = (_rounded(groups, scales, -8, 7) + 8).astype(np.uint8).reshape(len(groups), 4, 2, 4)
    return nibbles[:, :, 0] | nibbles[:, :, 1] << 4, scales
