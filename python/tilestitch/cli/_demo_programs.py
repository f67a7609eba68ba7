"""The demo's programs, in plain NumPy, and their batches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import tilestitch as ts

from ..models._layers import Array, attend, start_attention

Batch = tuple[str, tuple[Any, ...]]
Batches = Iterator[Batch]


@dataclass(frozen=True)
class Program:
    title: str
    function: Callable[..., Array]
    dynamic: dict[str, int]
    batches: Callable[[np.random.Generator], Batches]


def paged_attention(q: Array, keys: Array, values: Array, pages: Array, lengths: Array) -> Array:
    """Each sequence has its own length, and its own pages of one shared cache."""
    _, heads, page_size, dim = keys.shape
    out = np.empty_like(q)
    for s in range(len(q)):
        for h in range(heads):
            peak, mass, mixed = start_attention(q.shape[2], dim)
            for done in range(0, lengths[s], page_size):
                page, n = pages[s, done // page_size], min(page_size, lengths[s] - done)
                scores = q[s, h] @ keys[page, h, :n].T * dim**-0.5
                peak, mass, mixed = attend(scores, values[page, h, :n], peak, mass, mixed)
            out[s, h] = mixed / mass
    return out


def mixture_of_experts(x: Array, router: Array, gate: Array, up: Array, down: Array) -> Array:
    """Each token goes to its two best experts, so the data decide the size of every product."""
    logits, experts = ts.topk(x @ router.T, 2)
    choices = experts.reshape(-1)
    order = np.argsort(choices, kind="stable")
    starts = np.searchsorted(choices[order], np.arange(len(router) + 1))
    answers = np.empty((len(order), x.shape[1]), np.float32)
    for e in range(len(router)):
        rows = x[order[starts[e] : starts[e + 1]] // 2]
        hidden = ts.silu(rows @ gate[e].T) * (rows @ up[e].T)
        answers[starts[e] : starts[e + 1]] = hidden @ down[e].T
    by_token = answers[np.argsort(order, kind="stable")].reshape(len(x), 2, x.shape[1])
    mixture: Array = (by_token * ts.softmax(logits)[:, :, None]).sum(axis=1)
    return mixture


def attention_batches(rng: np.random.Generator) -> Batches:
    page_size, most_pages = 16, 128
    keys, values = rng.standard_normal((2, 2048, 2, page_size, 64), np.float32)
    for count, longest in [(1, 1500), (5, 300), (16, 2048), (48, 600)]:
        lengths = rng.integers(1, longest, count)
        pages = rng.integers(0, len(keys), (count, most_pages))
        q = rng.standard_normal((count, 2, 4, 64), np.float32)
        sizes = f"{lengths.min()} to {lengths.max()}" if count > 1 else lengths[0]
        yield f"{count} x {sizes} tokens", (q, keys, values, pages, lengths)


def expert_batches(rng: np.random.Generator) -> Batches:
    def weights(*shape: int) -> Array:
        return rng.standard_normal(shape, np.float32) / np.float32(np.sqrt(shape[-1]))

    experts, hidden, inner = 16, 256, 512
    gate, up = weights(2, experts, inner, hidden)
    layer = weights(experts, hidden), gate, up, weights(experts, hidden, inner)
    for tokens in (3, 37, 150, 400):
        yield f"{tokens} tokens", (rng.standard_normal((tokens, hidden), np.float32), *layer)


PROGRAMS = (
    Program(
        "Paged attention",
        paged_attention,
        {"q": 0, "pages": 0, "lengths": 0},
        attention_batches,
    ),
    Program("Mixture of experts", mixture_of_experts, {"x": 0}, expert_batches),
)
