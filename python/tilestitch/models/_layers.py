"""Layers that the models share. Each is plain NumPy, inlined into the function that calls it."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import numpy.typing as npt
from ml_dtypes import bfloat16

import tilestitch as ts
from tilestitch._packed import GROUP

Array = npt.NDArray[Any]
Activations = Literal["bfloat16", "int8"] | None

#: Attention takes at most this many query rows, and this many keys, at a time.
BLOCK = 64


@dataclass(frozen=True)
class Linear:
    """One projection of every layer, stacked so that a single loop serves all the layers."""

    weight: ts.Packed | Array  # [layers, outputs, inputs]
    scale: Array | None = None  # [layers, outputs], for int8 weights that are not packed
    bias: Array | None = None  # [layers, outputs]
    activations: Activations = None  # What its input is rounded to.
    # A rank's inputs among those of `weight`, if they begin or end inside a group with one scale.
    inputs: range | None = None


class Rounded(NamedTuple):
    """An input, as one projection or several will take it."""

    values: Array
    scales: Array | None = None  # [rows, groups, 1], and `values` is then [rows, groups, GROUP].


def rounded(x: Array, activations: Activations) -> Rounded:
    if activations != "int8":
        return Rounded(x if activations is None else x.astype(bfloat16))
    if x.shape[1] % GROUP:
        x = np.pad(x, ((0, 0), (0, -x.shape[1] % GROUP)))
    groups = x.reshape(len(x), x.shape[1] // GROUP, GROUP)
    peaks = np.abs(groups).max(axis=2, keepdims=True)
    scales = np.maximum(peaks * (1 / 127), np.finfo(np.float32).tiny)
    return Rounded(np.rint(groups * (1 / scales)).astype(np.int8), scales)


def project(x: Array | Rounded, linear: Linear, layer: int) -> Array:
    if not isinstance(x, Rounded):
        own = linear.inputs
        if own is not None:
            x = np.pad(x, ((0, 0), (own.start, linear.weight.shape[2] - own.stop)))
        x = rounded(x, linear.activations)
    values, scales = x
    if scales is not None:
        values = (values * scales).reshape(len(values), values.shape[1] * GROUP)
        values = values[:, : linear.weight.shape[2]]
    if linear.scale is None:
        y: Array = values @ linear.weight[layer].T
    else:
        y = (values @ linear.weight[layer].T.astype(np.float32)) * linear.scale[layer]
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
