"""One forward step of a decoder over a ragged batch, as a single compiled function.

The decoder is Llama's. What another family adds is None in `Weights` for those that lack it, and
then leaves nothing in the compiled step.
"""

from dataclasses import dataclass

import numpy as np

import tilestitch as ts

from ._layers import (
    BLOCK,
    Array,
    Linear,
    attend,
    look_up,
    merge_attention,
    project,
    rounded,
    start_attention,
)

#: Tokens in a page of the KV cache.
PAGE = 64
#: On a GPU, a step of few tokens shares each sequence's pages among up to so many tasks, and so
#: comes to about so many tasks for each KV head.
MOST_SHARES, WANTED_TASKS = 8, 128


@dataclass(frozen=True)
class Multipliers:
    embedding: float | None = None
    attention: float | None = None  # Of the scores, in place of dim ** -0.5.
    residual: float | None = None  # Of what attention and the MLP add to their input.
    logits: float | None = None


@dataclass(frozen=True)
class Weights:
    embedding: Linear
    attention_norm: Array  # [layers, hidden]
    qkv: Linear
    output: Linear
    mlp_norm: Array  # [layers, hidden]
    gate: Linear
    up: Linear
    down: Linear
    final_norm: Array  # [hidden]
    head: Linear | None  # None where the embedding is the head
    frequencies: Array  # [dim / 2], of the rotary embedding
    eps: float
    query_norm: Array | None = None  # [layers, dim]
    key_norm: Array | None = None  # [layers, dim]
    # With a router, `gate`, `up` and `down` are stacks of layers * own experts.
    router: Linear | None = None
    own_experts: range | None = None  # None stands for all.
    experts_per_token: int = 1
    multipliers: Multipliers = Multipliers()
    # With a group, the projections and `head` hold only this rank's share.
    group: ts.dist.Group | None = None
    on_gpu: bool = False


@dataclass(frozen=True)
class Cache:
    """Keys are stored transposed, so that both products of attention run along whole rows."""

    keys: Array  # [layers, pages, KV heads, dim, PAGE]
    values: Array  # [layers, pages, KV heads, PAGE, dim]


@dataclass(frozen=True)
class Batch:
    """The new tokens of several sequences, packed: one of a decode, many of a prefill."""

    tokens: Array  # [tokens]
    positions: Array  # [tokens], each within its own sequence
    pages: Array  # [tokens], the page that receives each token's key and value
    starts: Array  # [sequences + 1], into tokens
    lengths: Array  # [sequences], cached and new tokens together
    table: Array  # [sequences, most pages], each sequence's pages in order


def scaled(x: Array, multiplier: float | None) -> Array:
    return x if multiplier is None else x * multiplier


def rotate(x: Array, cos: Array, sin: Array) -> Array:
    half = x.shape[-1] // 2
    low, high = x[..., :half], x[..., half:]
    return np.concatenate([low * cos - high * sin, high * cos + low * sin], axis=-1)


def paged_attention(
    q: Array, keys: Array, values: Array, batch: Batch, group: int, scale: float, on_gpu: bool
) -> Array:
    """Causal attention. q is [KV heads, tokens * group, dim]: queries that share keys are rows."""
    heads, rows, dim = q.shape
    if on_gpu:
        shares = max(1, min(MOST_SHARES, WANTED_TASKS // max(len(batch.tokens), 1)))
        peaks = np.empty((heads, rows, shares, 1), np.float32)
        masses, mixtures = np.empty_like(peaks), np.empty((heads, rows, shares, dim), np.float32)
    else:
        shares, out = 1, np.empty_like(q)
    for s in range(len(batch.lengths)):
        first, last = batch.starts[s] * group, batch.starts[s + 1] * group
        shift = batch.lengths[s] - batch.starts[s + 1]  # Row r is at position r // group + shift.
        for task in range(shares * heads):
            share, h = divmod(task, heads) if on_gpu else (0, task)
            for i in range(first, last, BLOCK):
                end = min(i + BLOCK, last)
                seen = (end - 1) // group + shift + 1
                queries = q[h, i:end]
                peak, mass, mixed = start_attention(len(queries), dim)
                for at in range(share * PAGE, seen, shares * PAGE):
                    page = batch.table[s, at // PAGE]
                    n = min(PAGE, seen - at)
                    scores = queries @ keys[page, h, :, :n] * scale
                    if at + n - 1 > i // group + shift:
                        position = (i + np.arange(len(queries)))[:, None] // group + shift
                        scores = np.where(position >= at + np.arange(n), scores, -np.inf)
                    peak, mass, mixed = attend(scores, values[page, h, :n], peak, mass, mixed)
                if on_gpu:
                    peaks[h, i:end, share], masses[h, i:end, share] = peak, mass
                    mixtures[h, i:end, share] = mixed
                else:
                    out[h, i:end] = mixed / mass
    return merge_attention(peaks, masses, mixtures) if on_gpu else out


def self_attention(
    weights: Weights, layer: int, qkv: Array, cos: Array, sin: Array, cache: Cache, batch: Batch
) -> Array:
    """Adds the batch's keys and values to one layer's cache, then attends to that cache."""
    keys, values = cache.keys[layer], cache.values[layer]
    tokens = len(qkv)
    _, kv_heads, dim, _ = keys.shape
    if kv_heads == 0:  # There are more ranks than KV heads.
        return qkv
    heads = qkv.shape[1] // dim - 2 * kv_heads
    group = heads // kv_heads
    qkv = qkv.reshape(tokens, heads + 2 * kv_heads, dim)
    q, k = qkv[:, :heads], qkv[:, heads : heads + kv_heads]
    if weights.query_norm is not None and weights.key_norm is not None:
        q = ts.rms_norm(q, weights.query_norm[layer], eps=weights.eps)
        k = ts.rms_norm(k, weights.key_norm[layer], eps=weights.eps)
    offsets = batch.positions % PAGE
    keys[batch.pages, :, :, offsets] = rotate(k, cos, sin)
    values[batch.pages, :, offsets] = qkv[:, heads + kv_heads :]
    q = rotate(q, cos, sin).reshape(tokens, kv_heads, group, dim)
    rows = q.swapaxes(0, 1).copy().reshape(kv_heads, tokens * group, dim)
    scale = dim**-0.5 if weights.multipliers.attention is None else weights.multipliers.attention
    out = paged_attention(rows, keys, values, batch, group, scale, weights.on_gpu)
    out = out.reshape(kv_heads, tokens, group * dim)
    return out.swapaxes(0, 1).copy().reshape(tokens, heads * dim)


def mlp(weights: Weights, index: int, x: Array) -> Array:
    shared = rounded(x, weights.gate.activations)
    h = ts.silu(project(shared, weights.gate, index)) * project(shared, weights.up, index)
    return project(h, weights.down, index)


def mixture_of_experts(weights: Weights, router: Linear, layer: int, x: Array) -> Array:
    """Sorts the tokens by expert, so that an expert's weights are read once, or not at all."""
    tokens, hidden = x.shape
    experts, each = router.weight.shape[1], weights.experts_per_token
    scores, chosen = ts.topk(project(x, router, layer), each)
    wanted = chosen.reshape(tokens * each)
    order = np.argsort(wanted, kind="stable")
    starts = np.searchsorted(wanted[order], np.arange(experts + 1))
    rows = x[order // each]
    own = range(experts) if weights.own_experts is None else weights.own_experts
    # The ranks' sum fills in the answers of the others' experts.
    answers = np.empty_like(rows) if len(own) == experts else np.zeros_like(rows)
    if len(own) > 0:
        for index in range(len(own)):
            first, last = starts[own.start + index], starts[own.start + index + 1]
            if first < last:
                answers[first:last] = mlp(weights, layer * len(own) + index, rows[first:last])
    places = np.empty_like(order)
    places[order] = np.arange(tokens * each)
    by_token = answers[places].reshape(tokens, each, hidden)
    mixed: Array = (by_token * ts.softmax(scores)[:, :, None]).sum(axis=1)
    return mixed


def summed(weights: Weights, part: Array) -> Array:
    """A projection, of which each rank has computed the terms of its own inputs."""
    return part if weights.group is None else weights.group.all_reduce(part)


def logits_of(weights: Weights, x: Array) -> Array:
    own = project(x, weights.embedding if weights.head is None else weights.head, 0)
    if weights.group is None:
        return own
    vocabulary = weights.embedding.weight.shape[1]
    padded = np.zeros((len(x), -(-vocabulary // weights.group.size)), np.float32)
    padded[:, : own.shape[1]] = own
    logits: Array = weights.group.all_gather(padded, axis=1)[:, :vocabulary]
    return logits


def step(weights: Weights, cache: Cache, batch: Batch) -> Array:
    """Extends the cache, and returns the logits of each sequence's last token."""
    angles = batch.positions.astype(np.float32)[:, None, None] * weights.frequencies
    cos, sin = np.cos(angles), np.sin(angles)
    multipliers = weights.multipliers
    x = scaled(look_up(weights.embedding, batch.tokens), multipliers.embedding)
    for layer in range(len(cache.keys)):
        h = ts.rms_norm(x, weights.attention_norm[layer], eps=weights.eps)
        h = self_attention(weights, layer, project(h, weights.qkv, layer), cos, sin, cache, batch)
        x = x + scaled(summed(weights, project(h, weights.output, layer)), multipliers.residual)
        h = ts.rms_norm(x, weights.mlp_norm[layer], eps=weights.eps)
        if weights.router is None:
            h = mlp(weights, layer, h)
        else:
            h = mixture_of_experts(weights, weights.router, layer, h)
        x = x + scaled(summed(weights, h), multipliers.residual)
    last = ts.rms_norm(x[batch.starts[1:] - 1], weights.final_norm, eps=weights.eps)
    return logits_of(weights, scaled(last, multipliers.logits))
