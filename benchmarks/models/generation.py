"""SmolLM2: agreement with transformers, speed against the peers, and the cost of int8."""

import math
import time
from functools import cache, partial

import numpy as np
import torch

from tilestitch.models._batching import pages_for
from tilestitch.models._llama_step import PAGE, Batch

from .. import timing
from . import corpus
from .engines import Tilestitch, Transformers, answers
from .report import report

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = [
    "Why is the sky blue?",
    "Write a Python function that returns the n-th Fibonacci number.",
    "Explain to a ten-year-old how a bicycle stays upright, and why that is easier at speed.",
    "I have eggs, flour, milk, two ripe bananas and half an hour before my guests arrive. One of "
    "them dislikes anything very sweet. Suggest something to cook, and list the steps in order.",
]
NEW_TOKENS = 32


@cache
def ours(quantize=None):
    return Tilestitch(MODEL, quantize)


@cache
def transformers_in(dtype):
    return Transformers(MODEL, getattr(torch, dtype))


@cache
def llama_cpp_in(weights):
    from .llama_cpp_engine import LlamaCpp

    return LlamaCpp(MODEL, weights)


def engines(peers):
    """Ours first. Peers run both in the checkpoint's dtype and in the other that they favour."""
    chosen = {"Tilestitch": ours()}
    if "transformers" in peers:
        chosen |= {f"transformers {t}": transformers_in(t) for t in ("float32", "bfloat16")}
    if "llama.cpp" in peers:
        chosen |= {f"llama.cpp {t}": llama_cpp_in(t) for t in ("F16", "BF16")}
    return chosen


@cache
def passages(count, length):
    ids = ours().model.encode(" ".join(corpus.words()[: count * length]), raw=True)
    return [ids[i * length : (i + 1) * length] for i in range(count)]


def whole_seconds(engine, prompts, count):
    return timing.seconds(lambda: answers(engine, prompts, count))


def decode_seconds(engine, prompts):
    """Leaves out the prefill, which gives the first token."""
    clock = [time.perf_counter() for _ in engine.steps(prompts, 1 + NEW_TOKENS)]
    return clock[-1] - clock[0]


def race(title, rivals, measure, tokens, rounds):
    """Before any timing, each engine must finish a sentence as ours does."""
    probe = [ours().model.encode("One, two, three, four, five, six,", raw=True)]
    want = answers(ours(), probe, 4)
    for name, engine in rivals.items():
        if not np.array_equal(answers(engine, probe, 4), want):
            raise SystemExit(f"{name} gives other tokens than Tilestitch")
    times = timing.race({name: partial(measure, e) for name, e in rivals.items()}, rounds)
    report(title, tokens, times)


def check(_, rounds):
    """Four prompts of different lengths in one batch give the tokens of float32 transformers."""
    model, reference = ours().model, transformers_in("float32")
    prompts = [model.encode(question) for question in QUESTIONS]
    got = answers(ours(), prompts, NEW_TOKENS)
    for question, prompt, row in zip(QUESTIONS, prompts, got, strict=True):
        (want,) = answers(reference, [prompt], NEW_TOKENS)
        if not np.array_equal(row, want):
            raise SystemExit(f"{question}\nTilestitch:   {row}\ntransformers: {want}")
    if (compilations := model.step.stats.compilations) != 1:
        raise SystemExit(f"the step was compiled {compilations} times")
    rivals = {"Tilestitch": ours(), "transformers float32": reference}
    measure = partial(whole_seconds, prompts=prompts, count=NEW_TOKENS)
    race("4 ragged prompts, 32 equal tokens each", rivals, measure, got.size, rounds)


def decode(sequences, peers, rounds):
    measure = partial(decode_seconds, prompts=passages(sequences, 32))
    race(f"Decode of {sequences}", engines(peers), measure, sequences * NEW_TOKENS, rounds)


def prefill(peers, rounds):
    measure = partial(whole_seconds, prompts=passages(1, 512), count=1)
    race("Prefill of 512", engines(peers), measure, 512, rounds)


def int8(peers, rounds):
    rivals = {"Tilestitch int8": ours("int8"), "Tilestitch bfloat16": ours()}
    if "llama.cpp" in peers:
        rivals["llama.cpp Q8_0"] = llama_cpp_in("Q8_0")
    change = perplexity(ours("int8").model) / perplexity(ours().model) - 1
    measure = partial(decode_seconds, prompts=passages(1, 32))
    race(f"Decode of 1 in int8, perplexity {change:+.2%}", rivals, measure, NEW_TOKENS, rounds)


def perplexity(model):
    """The step gives only a sequence's last logits, so each prefix is a sequence of its own."""
    length = 256
    at, pages = np.arange(length), pages_for(length)
    table = np.zeros((length, pages_for(model._sizes.context)), np.int64)
    table[:, :pages] = np.arange(pages)
    losses = []
    for ids in np.array(passages(8, length + 1)):
        batch = Batch(ids[:-1], at, at // PAGE, np.arange(length + 1), at + 1, table)
        logits = model.step(model._weights, model._new_cache(pages), batch)
        loss = torch.nn.functional.cross_entropy(torch.tensor(logits), torch.tensor(ids[1:]))
        losses.append(loss.item())
    return math.exp(np.mean(losses))
