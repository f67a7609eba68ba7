"""Decoders: agreement with transformers, speed against the peers, and the cost of rounding."""

import math
import time
from functools import cache, partial

import numpy as np
import torch

from .. import timing
from . import corpus
from .engines import Tilestitch, Transformers, answers
from .isolation import Isolated, unless_crashed
from .report import report

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MIXTURE = "ibm-granite/granite-3.1-1b-a400m-instruct"
QUESTIONS = [
    "Why is the sky blue?",
    "Write a Python function that returns the n-th Fibonacci number.",
    "Explain to a ten-year-old how a bicycle stays upright, and why that is easier at speed.",
    "I have eggs, flour, milk, two ripe bananas and half an hour before my guests arrive. One of "
    "them dislikes anything very sweet. Suggest something to cook, and list the steps in order.",
]
NEW_TOKENS = 32
TITLES = {MODEL: "", MIXTURE: "Granite: "}
QUANTISED = {"int8": "Q8_0", "int4": "Q4_0"}
_PEERS = {}


@cache
def ours(model, quantize=None, activations=None):
    return Tilestitch(model, quantize, activations)


def llama_cpp(model, weights):
    from .llama_cpp_engine import LlamaCpp

    return LlamaCpp(model, weights)


def peer(model, name):
    """Those of another model are ended, since they would not all fit in memory."""
    for key in [key for key in _PEERS if key[0] != model]:
        _PEERS.pop(key).close()
    if (model, name) not in _PEERS:
        library, form = name.split()
        make = Transformers if library == "transformers" else llama_cpp
        _PEERS[model, name] = Isolated(name, make, model, form)
    return _PEERS[model, name]


def engines(model, peers, names, own=()):
    """Ours first, in the mode `own`."""
    chosen = {name: peer(model, name) for name in names if name.split()[0] in peers}
    return {"Tilestitch": ours(model, *own), **chosen}


@cache
def passages(model, count, length):
    ids = ours(model).model.encode(" ".join(corpus.words()[: count * length]), raw=True)
    return [ids[i * length : (i + 1) * length] for i in range(count)]


def whole_seconds(engine, prompts, count):
    return timing.seconds(lambda: answers(engine, prompts, count))


def decode_seconds(engine, prompts):
    """Leaves out the prefill, which gives the first token."""
    clock = [time.perf_counter() for _ in engine.steps(prompts, 1 + NEW_TOKENS)]
    return clock[-1] - clock[0]


def race(title, rivals, measure, tokens, rounds):
    """Before any timing, each engine must finish a sentence as ours does."""
    probe = [rivals["Tilestitch"].model.encode("One, two, three, four, five, six,", raw=True)]
    want = answers(rivals["Tilestitch"], probe, 4)
    for name, engine in rivals.items():
        got = unless_crashed(partial(answers, prompts=probe, count=4), engine)
        if got is not math.nan and not np.array_equal(got, want):
            raise SystemExit(f"{name} gives other tokens than Tilestitch")
    turns = {name: partial(unless_crashed, measure, engine) for name, engine in rivals.items()}
    report(title, tokens, timing.race(turns, rounds))


def check(model, _, rounds):
    """Four prompts of different lengths in one batch give the tokens of float32 transformers."""
    rivals = engines(model, ["transformers"], ["transformers float32"])
    own, reference = rivals.values()
    prompts = [own.model.encode(question) for question in QUESTIONS]
    got = answers(own, prompts, NEW_TOKENS)
    for question, prompt, row in zip(QUESTIONS, prompts, got, strict=True):
        (want,) = reference.apply(partial(answers, prompts=[prompt], count=NEW_TOKENS))
        if not np.array_equal(row, want):
            raise SystemExit(f"{question}\nTilestitch:   {row}\ntransformers: {want}")
    if (compilations := own.model.step.stats.compilations) != 1:
        raise SystemExit(f"the step was compiled {compilations} times")
    measure = partial(whole_seconds, prompts=prompts, count=NEW_TOKENS)
    race(
        f"{TITLES[model]}4 ragged prompts, 32 equal tokens each", rivals, measure, got.size, rounds
    )


def time_work(work, model, names, own, peers, rounds):
    """`work` is a number of sequences to decode, or "prefill"."""
    rivals = engines(model, peers, names, own)
    kinds = zip(("weights", "activations"), own, strict=False)
    mode = "".join(f", {form} {kind}" for kind, form in kinds if form)
    if work == "prefill":
        measure = partial(whole_seconds, prompts=passages(model, 1, 512), count=1)
        race(f"{TITLES[model]}Prefill of 512{mode}", rivals, measure, 512, rounds)
    else:
        measure = partial(decode_seconds, prompts=passages(model, work, 32))
        race(f"{TITLES[model]}Decode of {work}{mode}", rivals, measure, work * NEW_TOKENS, rounds)


def perplexity(engine, texts):
    losses = [
        torch.nn.functional.cross_entropy(
            torch.tensor(engine.all_logits(ids[:-1])), torch.tensor(ids[1:])
        ).item()
        for ids in texts
    ]
    return math.exp(np.mean(losses))


def perplexities(peers, _):
    """Of each rounded mode, beside llama.cpp's matching format."""
    measure = partial(perplexity, texts=passages(MODEL, 32, 257))
    print()
    timing.print_heading("Weights", "Activations", "Perplexity", "llama.cpp", "Its perplexity")
    for own, weights in [
        ((), None),
        ((None, "bfloat16"), "BF16"),
        *(((bits, x), kind) for bits, kind in QUANTISED.items() for x in (None, "int8")),
    ]:
        theirs = ["", ""]
        if weights and "llama.cpp" in peers:
            found = unless_crashed(measure, peer(MODEL, f"llama.cpp {weights}"))
            theirs = [weights, "crashed" if math.isnan(found) else f"{found:.2f}"]
        quantize, activations = own or (None, None)
        cells = [quantize or "bfloat16", activations or "float32"]
        timing.print_row([*cells, f"{measure(ours(MODEL, *own)):.2f}", *theirs])
