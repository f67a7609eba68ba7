"""Steps of a model with SmolLM2-135M's shape and random `bfloat16` weights: nothing to download."""

import itertools
from dataclasses import replace
from functools import cache, partial

import ml_dtypes
import numpy as np

import tilestitch as ts
from tilestitch.models._batching import Request, Scheduler
from tilestitch.models._layers import Linear
from tilestitch.models._llama_step import PAGE, Cache, Weights, step

LAYERS, HIDDEN, INNER, HEADS, KV_HEADS, DIM = 30, 576, 1536, 9, 3, 64
VOCABULARY, CONTEXT, EPS = 49152, 8192, 1e-5
#: New tokens of each sequence, sequences, and tokens of each in all.
STEPS = {"prefill": (256, 1, 256), "decode": (1, 8, 128), "decode1": (1, 1, 128)}

compiled_step = ts.jit(step, dynamic={"batch": 0, "cache": 1})


@cache
def weights(*, on_gpu=False, activations=None, layers=LAYERS):
    """In the form in which `Llama` holds them."""
    rng = np.random.default_rng(0)

    def linear(outputs, inputs, layers=layers):
        one = rng.standard_normal((outputs, inputs), np.float32) * inputs**-0.5
        stack = np.broadcast_to(one.astype(ml_dtypes.bfloat16), (layers, outputs, inputs))
        return Linear((ts.constant if on_gpu else ts.pack)(stack), activations=activations)

    return Weights(
        embedding=linear(VOCABULARY, HIDDEN, layers=1),
        attention_norm=np.ones((layers, HIDDEN), np.float32),
        qkv=linear((HEADS + 2 * KV_HEADS) * DIM, HIDDEN),
        output=linear(HIDDEN, HIDDEN),
        mlp_norm=np.ones((layers, HIDDEN), np.float32),
        gate=linear(INNER, HIDDEN),
        up=linear(INNER, HIDDEN),
        down=linear(HIDDEN, INNER),
        final_norm=np.ones(HIDDEN, np.float32),
        head=None,
        frequencies=(1e5 ** -(np.arange(0, DIM, 2) / DIM)).astype(np.float32),
        eps=EPS,
        on_gpu=on_gpu,
    )


def step_arguments(name, layers=LAYERS):
    """The cache and the batch of one of the `STEPS`."""
    new, sequences, length = STEPS[name]
    rng = np.random.default_rng(0)
    tokens = rng.integers(0, VOCABULARY, (sequences, length)).tolist()
    requests = [Request(i, row, length + 1, cached=length - new) for i, row in enumerate(tokens)]
    scheduler = Scheduler(requests, sequences, CONTEXT)
    pages = layers, scheduler.page_count, KV_HEADS
    keys, values = (rng.random((*pages, *page), np.float32) for page in ((DIM, PAGE), (PAGE, DIM)))
    return Cache(keys, values), scheduler.next_step()[0]


def _decode(kv, batch, shortfalls):
    """The sequences grow through their last page, again and again."""
    short = next(shortfalls)
    grown = replace(batch, positions=batch.positions - short, lengths=batch.lengths - short)
    return compiled_step(weights(), kv, grown)


def step_call(name):
    """A function that makes one of the `STEPS`. As in real use, no two calls in a row are alike."""
    kv, batch = step_arguments(name)
    if STEPS[name][0] == 1:
        return partial(_decode, kv, batch, itertools.cycle(range(PAGE - 1, -1, -1)))

    def prefill():
        with ts.options(replay=False):
            return compiled_step(weights(), kv, batch)

    return prefill
