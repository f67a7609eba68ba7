"""Layers that the models share. Each is plain NumPy, inlined into the function that calls it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]

#: Attention takes at most this many query rows, and this many keys, at a time.
BLOCK = 64


@dataclass(frozen=True)
class Linear:
    """One projection of every layer, stacked so that a single loop serves all the layers."""

    weight: Array  # [layers, outputs, inputs], in the checkpoint's dtype or int8
    scale: Array | None = None  # [layers, outputs], for int8 weights
    bias: Array | None = None  # [layers, outputs]


def project(x: Array, linear: Linear, layer: int) -> Array:
    if linear.scale is None:
        y: Array = x @ linear.weight[layer].T
    else:
        y = (x @ linear.weight[layer].T.astype(np.float32)) * linear.scale[layer]
    if linear.bias is not None:
        y = y + linear.bias[layer]
    return y


def look_up(table: Linear, rows: Array) -> Array:
    """Rows of an embedding table, which is a stack of one so that it can be the output head."""
    x: Array = table.weight[0][rows].astype(np.float32)
    if table.scale is not None:
        x = x * table.scale[0][rows][:, None]
    return x


def start_attention(rows: int, dim: int) -> tuple[Array, Array, Array]:
    """Each query's largest score, sum of weights and weighted sum of values, before any key."""
    peak = np.full((rows, 1), np.finfo(np.float32).min)  # Finite, in case all keys are masked.
    return peak, np.zeros((rows, 1), np.float32), np.zeros((rows, dim), np.float32)


def attend(
    scores: Array, values: Array, peak: Array, mass: Array, mixed: Array
) -> tuple[Array, Array, Array]:
    """Folds a block of keys into the online softmax, whose result is `mixed / mass`."""
    new_peak = np.maximum(peak, np.max(scores, axis=1, keepdims=True))
    weights = np.exp(scores - new_peak)
    fade = np.exp(peak - new_peak)
    new_mass = mass * fade + weights.sum(axis=1, keepdims=True)
    return new_peak, new_mass, mixed * fade + weights @ values


def merge_attention(peaks: Array, masses: Array, mixtures: Array) -> Array:
    """The result of several online softmaxes, along axis -2, each over a share of the keys."""
    fades = np.exp(peaks - np.max(peaks, axis=-2, keepdims=True))
    merged: Array = (fades * mixtures).sum(axis=-2) / (fades * masses).sum(axis=-2)
    return merged
