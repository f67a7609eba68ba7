"""Steps of a model with SmolLM2-135M's shape and random `bfloat16` weights: nothing to download."""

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
def weights():
    rng = np.random.default_rng(0)

    def linear(outputs, inputs, layers=LAYERS):
        one = rng.standard_normal((outputs, inputs), np.float32) * inputs**-0.5
        stack = np.broadcast_to(one.astype(ml_dtypes.bfloat16), (layers, outputs, inputs))
        return Linear(ts.constant(stack))

    return Weights(
        embedding=linear(VOCABULARY, HIDDEN, layers=1),
        attention_norm=np.ones((LAYERS, HIDDEN), np.float32),
        qkv=linear((HEADS + 2 * KV_HEADS) * DIM, HIDDEN),
        output=linear(HIDDEN, HIDDEN),
        mlp_norm=np.ones((LAYERS, HIDDEN), np.float32),
        gate=linear(INNER, HIDDEN),
        up=linear(INNER, HIDDEN),
        down=linear(HIDDEN, INNER),
        final_norm=np.ones(HIDDEN, np.float32),
        head=None,
        frequencies=(1e5 ** -(np.arange(0, DIM, 2) / DIM)).astype(np.float32),
        eps=EPS,
    )


def step_call(name):
    """A function that makes one of the `STEPS`."""
    new, sequences, length = STEPS[name]
    rng = np.random.default_rng(0)
    tokens = rng.integers(0, VOCABULARY, (sequences, length)).tolist()
    requests = [Request(i, row, length + 1, cached=length - new) for i, row in enumerate(tokens)]
    scheduler = Scheduler(requests, sequences, CONTEXT)
    pages = LAYERS, scheduler.page_count, KV_HEADS
    keys, values = (rng.random((*pages, *page), np.float32) for page in ((DIM, PAGE), (PAGE, DIM)))
    return partial(compiled_step, weights(), Cache(keys, values), scheduler.next_step()[0])
