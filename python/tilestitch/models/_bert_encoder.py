"""BERT over packed texts, with no padding, as a single compiled function."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import tilestitch as ts

from ._layers import BLOCK, Array, Linear, attend, look_up, project, start_attention

#: By `hidden_act`.
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": ts.gelu,
    "gelu_new": lambda x: ts.gelu(x, approximate="tanh"),
    "gelu_pytorch_tanh": lambda x: ts.gelu(x, approximate="tanh"),
    "relu": lambda x: np.maximum(x, 0),
    "silu": ts.silu,
}


@dataclass(frozen=True)
class Norm:
    weight: Array  # [layers, hidden]
    bias: Array  # [layers, hidden]
    eps: float


@dataclass(frozen=True)
class Weights:
    words: Linear
    positions: Linear
    token_types: Linear
    embedding_norm: Norm
    qkv: Linear
    output: Linear
    attention_norm: Norm
    up: Linear
    down: Linear
    mlp_norm: Norm
    activation: str


@dataclass(frozen=True)
class Batch:
    tokens: Array  # [tokens]
    positions: Array  # [tokens], each within its own text
    starts: Array  # [texts + 1], into tokens


def normalize(x: Array, norm: Norm, layer: int) -> Array:
    return ts.layer_norm(x, norm.weight[layer], norm.bias[layer], eps=norm.eps)


def self_attention(qkv: Array, starts: Array, heads: int) -> Array:
    """Every token attends to all of its own text."""
    tokens, dim = len(qkv), qkv.shape[1] // (3 * heads)
    qkv = qkv.reshape(tokens, 3, heads, dim)
    q, k, v = qkv[:, 0], qkv[:, 1], qkv[:, 2]
    out = np.empty((tokens, heads, dim), np.float32)
    for text in range(len(starts) - 1):
        first, last = starts[text], starts[text + 1]
        for h in range(heads):
            for i in range(first, last, BLOCK):
                end = min(i + BLOCK, last)
                peak, mass, mixed = start_attention(end - i, dim)
                for j in range(first, last, BLOCK):
                    stop = min(j + BLOCK, last)
                    scores = q[i:end, h] @ k[j:stop, h].T * dim**-0.5
                    peak, mass, mixed = attend(scores, v[j:stop, h], peak, mass, mixed)
                out[i:end, h] = mixed / mass
    return out.reshape(tokens, heads * dim)


def pool(x: Array, starts: Array, pooling: str, skipped: int) -> Array:
    """Leaves out the first `skipped` tokens of each text, but never its last."""
    firsts = np.minimum(starts[:-1] + skipped, starts[1:] - 1) if skipped else starts[:-1]
    if pooling == "cls":
        return x[firsts]
    means = np.empty((len(starts) - 1, x.shape[1]), np.float32)
    for text in range(len(means)):
        means[text] = x[firsts[text] : starts[text + 1]].mean(axis=0)
    return means


def encode(
    weights: Weights, batch: Batch, heads: int, pooling: str, skipped: int, unit_length: bool
) -> Array:
    """One vector for each text."""
    x = look_up(weights.words, batch.tokens) + look_up(weights.positions, batch.positions)
    x = normalize(x + weights.token_types.weight[0, 0], weights.embedding_norm, 0)
    for layer in range(len(weights.qkv.weight)):
        h = self_attention(project(x, weights.qkv, layer), batch.starts, heads)
        x = normalize(x + project(h, weights.output, layer), weights.attention_norm, layer)
        h = ACTIVATIONS[weights.activation](project(x, weights.up, layer))
        x = normalize(x + project(h, weights.down, layer), weights.mlp_norm, layer)
    vectors = pool(x, batch.starts, pooling, skipped)
    if unit_length:
        lengths = np.sqrt((vectors * vectors).sum(axis=1, keepdims=True))
        vectors = vectors / np.maximum(lengths, 1e-12)
    return vectors
